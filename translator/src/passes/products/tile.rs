//! Many products as one loop over `k`, with their sums in registers.
//!
//! Each thread stores its registers in `Space::Fragments` once, however many products use them. A trip
//! then loads one word of each row and column that the thread's sums need. Words of four rows lie side
//! by side, so one access loads them all.

use crate::front::Kernel;
use crate::ir::*;

/// The words that a thread stores, and the sums that it carries round the loop.
const MAX_WORDS: usize = 128;
const MAX_SUMS: usize = 128;

/// Products of one form, each of which adds to the sums of the one before.
#[derive(Clone)]
pub(super) struct Chain {
    pub(super) product: Product,
    pub(super) links: Vec<Value>,
}

/// The registers of one tile of A or B, along `k` through all the links.
type Line = Vec<Value>;

/// Chains of one form and length that do not depend on each other.
#[derive(Clone)]
pub(super) struct Tile {
    pub(super) chains: Vec<Chain>,
    rows: Vec<Line>,
    columns: Vec<Line>,
    /// For each sum: its row, its column, and the column's parity.
    places: Vec<(usize, usize, usize)>,
}

fn index_in(lines: &mut Vec<Line>, line: Line) -> usize {
    lines.iter().position(|other| *other == line).unwrap_or_else(|| {
        lines.push(line);
        lines.len() - 1
    })
}

impl Tile {
    pub(super) fn of(function: &Function, chain: &Chain) -> Self {
        let mut tile = Self { chains: vec![], rows: vec![], columns: vec![], places: vec![] };
        tile.add(function, chain);
        tile
    }

    /// Adds the chain, if it is of this tile's kind and there is room.
    pub(super) fn take(&mut self, function: &Function, chain: &Chain) -> bool {
        let first = &self.chains[0];
        if (first.product, first.links.len()) != (chain.product, chain.links.len()) {
            return false;
        }
        let mut grown = self.clone();
        grown.add(function, chain);
        let fits = grown.words() <= MAX_WORDS && grown.places.len() <= MAX_SUMS;
        if fits {
            *self = grown;
        }
        fits
    }

    fn add(&mut self, function: &Function, chain: &Chain) {
        let operands = || chain.links.iter().map(|&link| &function[link].args);
        for index in 0..chain.product.sums() {
            let (down, across, parity) = chain.product.place(index);
            let row = operands().flat_map(|all| chain.product.row(all, down)).collect();
            let column = operands().flat_map(|all| chain.product.column(all, across)).collect();
            let (row, column) =
                (index_in(&mut self.rows, row), index_in(&mut self.columns, column));
            self.places.push((row, column, parity));
        }
        self.chains.push(chain.clone());
    }

    pub(super) fn products(&self) -> usize {
        self.chains.len() * self.chains[0].links.len()
    }

    fn words(&self) -> usize {
        (self.rows.len() + self.columns.len()) * self.rows[0].len()
    }

    /// What one warp stores.
    pub(super) fn bytes(&self) -> u32 {
        4 * 32 * self.words() as u32
    }

    /// Gives the sums of each chain in turn. Each warp has `warp_bytes` to itself, the same in every
    /// tile, since another warp may be at another tile.
    pub(super) fn multiply(
        &self,
        kernel: &Kernel,
        b: &mut Builder,
        warp_bytes: Value,
    ) -> Vec<Value> {
        let Chain { product: product @ Product { terms, steps, .. }, ref links } = self.chains[0];
        let thread = kernel.thread_index(b);
        let (warp, lane) = (b.shr_u(thread, 5), b.and(thread, 31));
        let mut end = b.mul(warp, warp_bytes);
        // The warp may still be reading the tile before.
        b.sync_aligned();

        let [rows, columns] =
            [&self.rows, &self.columns].map(|lines| Shelf::fill(b, lines, lane, &mut end));
        b.sync_aligned();

        let [row_lane, column_lanes @ ..] = b.factor_lanes(thread);
        let first_sums = |chain: &Chain| &b.function[chain.links[0]].args[product.factors()..];
        let accumulators: Vec<Value> = self.chains.iter().flat_map(first_sums).copied().collect();
        b.count_to(links.len() as u32, &accumulators, |b, link, accumulators| {
            let first_step = b.mul(link, u64::from(steps));
            let nothing = vec![terms.nothing(b); accumulators.len()];
            let sums = b.count_to(4 * u32::from(steps), &nothing, |b, word, sums| {
                let (step, member) = (b.shr_u(word, 2), b.and(word, 3));
                let step = b.add(step, first_step);
                let step_start = b.mul(step, 32);
                let offset = b.add(step_start, member);
                let mut read = |shelves: &[Shelf], element: Element, lane: Value| -> Vec<Values> {
                    let slot = b.add(offset, lane);
                    let words: Values =
                        shelves.iter().flat_map(|shelf| shelf.load(b, slot)).collect();
                    words.into_iter().map(|word| element.unpack(b, word)).collect()
                };
                let rows = read(&rows, terms.a, row_lane);
                let columns = column_lanes.map(|lane| read(&columns, terms.b, lane));
                let add = |(&sum, &(row, column, parity)): (&Value, &(usize, usize, usize))| {
                    terms.add(b, sum, &rows[row], &columns[parity][column])
                };
                sums.iter().zip(&self.places).map(add).collect()
            });
            sums.into_iter()
                .zip(accumulators)
                .map(|(sum, &c)| terms.accumulate(b, sum, c))
                .collect()
        })
    }
}

/// Where up to four lines lie. Slot `step * 32 + lane` has that lane's word of each.
struct Shelf {
    start: Value,
    access: Access,
}

impl Shelf {
    /// Stores the lines on shelves from the byte `end` on, and moves that past them.
    fn fill(b: &mut Builder, mut lines: &[Line], lane: Value, end: &mut Value) -> Vec<Self> {
        let mut shelves = Vec::new();
        while !lines.is_empty() {
            let (own, rest) = lines.split_at(1 << lines.len().min(4).ilog2());
            let access = Access::of(Space::Fragments, 4).times(own.len() as u8);
            let shelf = Self { start: *end, access };
            for step in 0..own[0].len() {
                let slot = b.add(lane, 32 * step as u64);
                let (address, words) = (shelf.address(b, slot), own.iter().map(|line| line[step]));
                b.store(access, address, &words.collect::<Values>());
                *end = b.add(*end, 32 * u64::from(access.size()));
            }
            shelves.push(shelf);
            lines = rest;
        }
        shelves
    }

    fn address(&self, b: &mut Builder, slot: Value) -> Value {
        let offset = b.mul(slot, u64::from(self.access.size()));
        b.add(offset, self.start)
    }

    fn load(&self, b: &mut Builder, slot: Value) -> Values {
        let address = self.address(b, slot);
        b.load(self.access, address)
    }
}
