//! The exchange buffer: memory in which each thread posts words for the other lanes of its warp to read.

use crate::front::Kernel;
use crate::ir::{Access, Build, Builder, Combine, Space, Value, Values};

pub(super) const WORD: Access = Access::of(Space::Exchange, 4);

/// Rows of one word for each thread, from `start` on.
#[derive(Clone, Copy)]
pub(super) struct ExchangeBuffer {
    start: Value,
    thread: Value,
    row_bytes: u32,
}

impl ExchangeBuffer {
    pub(super) fn row_bytes(kernel: &Kernel) -> u32 {
        4 * 32 * kernel.max_warps()
    }

    pub(super) fn at(kernel: &Kernel, b: &mut Builder, start: Value) -> Self {
        Self { start, thread: kernel.thread_index(b), row_bytes: Self::row_bytes(kernel) }
    }

    fn address(self, b: &mut Builder, row: u32, thread: Value) -> Value {
        let column = b.shl(thread, 2);
        let within = b.add(column, u64::from(row * self.row_bytes));
        b.add(within, self.start)
    }

    pub(super) fn post(self, b: &mut Builder, row: u32, word: Value) {
        let address = self.address(b, row, self.thread);
        b.store(WORD, address, &[word]);
    }

    /// Posts in the place of a lane of this thread's warp.
    pub(super) fn post_for(self, b: &mut Builder, row: u32, lane: Value, word: Value) {
        let warp = b.and(self.thread, !31);
        let thread = b.add(warp, lane);
        Self { thread, ..self }.post(b, row, word);
    }

    /// The words of `span` lanes from `lane` on.
    pub(super) fn read(self, b: &mut Builder, row: u32, lane: Value, span: u8) -> Values {
        let (warp, lane) = (b.and(self.thread, !31), b.and(lane, 31));
        let thread = b.add(warp, lane);
        let address = self.address(b, row, thread);
        b.load(WORD.times(span), address)
    }

    /// The words of all 32 lanes.
    pub(super) fn read_row(self, b: &mut Builder, row: u32) -> Vec<Value> {
        self.read_first(b, row, 32)
    }

    /// The words of so many lanes, a power of two, from lane 0 on.
    pub(super) fn read_first(self, b: &mut Builder, row: u32, lanes: u32) -> Vec<Value> {
        let quad = |first: u32| {
            let lane = b.word(first);
            self.read(b, row, lane, lanes.min(4) as u8)
        };
        (0..lanes).step_by(4).flat_map(quad).collect()
    }
}

/// The lanes that this thread's warp has: fewer than 32 in the last warp of some blocks.
pub(super) fn existing_lanes(kernel: &Kernel, b: &mut Builder) -> Value {
    let all = b.word(u32::MAX);
    match kernel.threads() {
        Some(threads) if threads % 32 == 0 => return all,
        Some(threads @ ..32) => return b.word((1 << threads) - 1),
        _ => {}
    }
    let (thread, threads) = (kernel.thread_index(b), kernel.thread_count(b));
    let last_lane = b.or(thread, 31);
    let end = b.add(last_lane, 1);
    let present_end = b.min_u(end, threads);
    let missing = b.sub(end, present_end);
    b.shr_u(all, missing)
}

/// Combines words that stand for evenly spaced lanes, of those lanes that are among the `members`.
pub(super) fn combine_lanes(
    b: &mut Builder,
    combine: Combine,
    words: &[Value],
    members: Value,
) -> Value {
    let identity = b.word(combine.identity());
    let lanes = (0..32).step_by(32 / words.len());
    lanes.zip(words).fold(identity, |so_far, (lane, &word)| {
        let bit = b.and(members, 1 << lane);
        let is_member = b.ne(bit, 0);
        let word = b.select(is_member, word, identity);
        if so_far == identity { word } else { b.scalar(combine.scalar(), &[so_far, word]) }
    })
}
