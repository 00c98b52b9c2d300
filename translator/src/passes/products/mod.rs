//! Expands matrix products. Neighbouring ones become one loop over `k`, so that the code stays small.
//!
//! A product waits until something other than arithmetic or another product needs its result. One that
//! only adds to the sums of another joins that one's *chain*. Chains that do not depend on each other
//! make a *tile*:
//!
//! ```text
//! d0 = product(a0, b0, c0); d0 = product(a1, b2, d0);     becomes     store a0, a1, b0, b1, b2, b3;
//! d1 = product(a0, b1, c1); d1 = product(a1, b3, d1);                 for each link, for each k: ...
//! ```
//!
//! Every sum is made in the same order either way, so the results have the same bits.

mod tile;

use rustc_hash::FxHashMap;

use self::tile::{Chain, Tile};
use super::optimize::simplify;
use crate::front::Kernel;
use crate::ir::*;

/// The operands of waiting products stay in registers.
const MAX_WAITING: usize = 128;
const MAX_LINKS: usize = 8;
/// Fewer products than this do not pay for a tile's two barriers and its loop.
const MIN_TILE: usize = 4;

/// What waits at one depth of dependence: chains, and the arithmetic on their results.
#[derive(Default)]
struct Level {
    chains: Vec<Chain>,
    arithmetic: Vec<Value>,
}

struct Gatherer<'a> {
    kernel: &'a Kernel<'a>,
    b: Builder,
    uses: IdMap<Value, u32>,
    levels: Vec<Level>,
    level_of: FxHashMap<Value, usize>,
    waiting: usize,
    results: FxHashMap<Value, Values>,
    /// The bytes of fragments for each warp, and a value that becomes that constant once it is known.
    warp_bytes: (u32, Value),
}

/// Also gives the bytes of `Space::Fragments`.
pub(crate) fn expand_products(kernel: &Kernel, mut function: Function) -> (Function, u32) {
    let is_product = |value: &Value| matches!(function[*value].op, Op::Product(_));
    let blocks: Vec<Block> = function
        .blocks
        .ids()
        .filter(|&block| function[block].insts.iter().any(is_product))
        .collect();
    if blocks.is_empty() {
        return (function, 0);
    }
    let unknown = function.create(Op::Undef, Ty::B32, &[], 0);
    let mut uses = function.insts.table(0);
    let operands = function.placed().flat_map(|(_, inst)| inst.args.iter().copied());
    let at_ends = function.blocks.iter().flat_map(|(_, block)| block.end.operands());
    operands.chain(at_ends).for_each(|value| uses[value] += 1);
    let mut gatherer = Gatherer {
        kernel,
        b: Builder::resume(function),
        uses,
        levels: Vec::new(),
        level_of: FxHashMap::default(),
        waiting: 0,
        results: FxHashMap::default(),
        warp_bytes: (0, unknown),
    };
    blocks.into_iter().for_each(|block| gatherer.gather(block));
    let mut function = gatherer.b.function;
    function.replace_parts(&gatherer.results);
    let (warp_bytes, _) = gatherer.warp_bytes;
    function.insts[unknown].op = Op::Const(warp_bytes.into());
    (simplify(function), warp_bytes * kernel.max_warps())
}

impl Gatherer<'_> {
    fn gather(&mut self, block: Block) {
        let old = &mut self.b.function.blocks[block];
        let (insts, end, position) =
            (std::mem::take(&mut old.insts), std::mem::take(&mut old.end), old.position);
        self.b.switch_to(block);
        for value in insts {
            let inst = &self.b.function[value];
            match (inst.op, self.deepest(&inst.args)) {
                (Op::Product(product), _) => self.hold(value, product),
                (_, None) => self.b.place(value),
                (op, Some(level)) if op.is_pure() => {
                    self.levels[level].arithmetic.push(value);
                    self.level_of.insert(value, level);
                }
                _ => {
                    self.release();
                    self.b.place(value);
                }
            }
        }
        self.release();
        self.b.position = position;
        self.b.end(end);
    }

    fn deepest(&self, values: &[Value]) -> Option<usize> {
        values.iter().filter_map(|value| self.level_of.get(value)).copied().max()
    }

    fn hold(&mut self, value: Value, product: Product) {
        if self.waiting == MAX_WAITING {
            self.release();
        }
        self.waiting += 1;
        let level = match self.chain_for(value, product) {
            Some((level, chain)) => {
                self.levels[level].chains[chain].links.push(value);
                level
            }
            None => {
                let level = self.deepest(&self.b.function[value].args).map_or(0, |level| level + 1);
                self.levels.resize_with(self.levels.len().max(level + 1), Level::default);
                self.levels[level].chains.push(Chain { product, links: vec![value] });
                level
            }
        };
        self.level_of.insert(value, level);
    }

    /// The chain whose sums this product alone takes, if its factors are ready before that chain runs.
    fn chain_for(&self, value: Value, product: Product) -> Option<(usize, usize)> {
        let function = &self.b.function;
        let (factors, sums) = function[value].args.split_at(product.factors());
        let last = *function[sums[0]].args.first()?;
        let level = *self.level_of.get(&last)?;
        let is_passed_on = |(&sum, part): (&Value, u8)| {
            function[sum].op == Op::Part(part)
                && function[sum].args[0] == last
                && self.uses[sum] == 1
        };
        let ends_there = |chain: &Chain| {
            chain.product == product
                && chain.links.last() == Some(&last)
                && chain.links.len() < MAX_LINKS
        };
        let chain = self.levels[level].chains.iter().position(ends_there)?;
        (sums.iter().zip(0..).all(is_passed_on) && self.deepest(factors) < Some(level))
            .then_some((level, chain))
    }

    fn release(&mut self) {
        for Level { chains, arithmetic } in std::mem::take(&mut self.levels) {
            let mut tiles: Vec<Tile> = Vec::new();
            for chain in chains {
                if !tiles.iter_mut().any(|tile| tile.take(&self.b.function, &chain)) {
                    tiles.push(Tile::of(&self.b.function, &chain));
                }
            }
            tiles.iter().for_each(|tile| self.expand(tile));
            arithmetic.into_iter().for_each(|value| self.b.place(value));
        }
        self.level_of.clear();
        self.waiting = 0;
    }

    fn expand(&mut self, tile: &Tile) {
        let b = &mut self.b;
        b.position = b.function[tile.chains[0].links[0]].position;
        let sums = if tile.products() < MIN_TILE {
            tile.chains.iter().flat_map(|chain| by_exchanges(self.kernel, b, chain)).collect()
        } else {
            self.warp_bytes.0 = self.warp_bytes.0.max(tile.bytes());
            tile.multiply(self.kernel, b, self.warp_bytes.1)
        };
        let mut sums = sums.into_iter();
        for chain in &tile.chains {
            // Nothing is left to use the sums of the links before the last.
            let own: Values = sums.by_ref().take(chain.product.sums()).collect();
            self.results.extend(chain.links.iter().map(|&link| (link, own.clone())));
        }
    }
}

/// In straight code: each thread gathers the rows and columns of its own sums.
fn by_exchanges(kernel: &Kernel, b: &mut Builder, chain: &Chain) -> Values {
    let Chain { product, ref links } = *chain;
    let thread = kernel.thread_index(b);
    let [row_lanes, column_lanes @ ..] = b.factor_lanes(thread);
    let mut sums = Values::from_slice(&b.function[links[0]].args[product.factors()..]);
    for &link in links {
        let operands = b.function[link].args.clone();
        let mut gather = |element: Element, registers: Values, lane: Value| -> Values {
            let words = b.exchange_aligned(&registers, &[lane], 4);
            words.into_iter().flat_map(|word| element.unpack(b, word)).collect()
        };
        let rows: Vec<Values> = (0..product.down.into())
            .map(|tile| gather(product.terms.a, product.row(&operands, tile), row_lanes))
            .collect();
        let columns: Vec<[Values; 2]> = (0..product.across.into())
            .map(|tile| {
                column_lanes
                    .map(|lane| gather(product.terms.b, product.column(&operands, tile), lane))
            })
            .collect();
        for (index, sum) in sums.iter_mut().enumerate() {
            let (down, across, parity) = product.place(index);
            *sum = product.terms.dot(b, &rows[down], &columns[across][parity], *sum);
        }
    }
    sums
}
