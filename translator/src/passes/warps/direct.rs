//! Expands collectives that the whole block reaches together.
//!
//! A warp operation is a subgroup operation as far as the subgroups reach. The rest goes through an
//! exchange buffer:
//!
//! ```text
//! y = shuffle(x, lane)     becomes     buffer[tid] = x; barrier; y = buffer[warp + lane]
//! ```
//!
//! Two buffers take turns. A thread can write one again only after the barrier of the other, by when all
//! have read it, so no barrier is needed after reading.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::batches::{Exchange, add_posts, blocks_of_collectives, drop_idle_barriers};
use super::exchange_buffer::{ExchangeBuffer, WORD, combine_lanes, existing_lanes};
use super::rounds::has_bit;
use crate::analysis::lanes::LaneBits;
use crate::front::Kernel;
use crate::ir::*;
use crate::passes::optimize::vars_to_values;

/// Two counters for barriers that reduce come before the buffers.
pub(super) const BUFFERS_START: u32 = 16;
/// What one buffer may grow to, so that exchanges can share a barrier.
const BATCH_BYTES: u32 = 4 << 10;

/// The size of the subgroups, if the block fills them.
pub(super) fn subgroup_size(kernel: &Kernel) -> Option<u32> {
    let fills = |size: &u32| {
        (4..=128).contains(size)
            && size.is_power_of_two()
            && kernel.threads().is_some_and(|threads| threads % size == 0)
    };
    kernel.target.subgroup_size.filter(fills).filter(|_| kernel.folded_threads() == 1)
}

pub(super) fn is_in_own_subgroup(function: &Function, lane: Value, size: Option<u32>) -> bool {
    size.is_some_and(|size| 31 & !u64::from(size - 1) & !LaneBits::of(function, lane).own == 0)
}

struct Expander<'a> {
    kernel: &'a Kernel<'a>,
    size: Option<u32>,
    rows: u32,
    /// The first byte of the buffer that was posted on last.
    buffer: Var,
    /// The byte of the counter to use next, and what it and the other one were left at.
    counter: Var,
    totals: [Var; 2],
    counts: bool,
    uses_subgroups: bool,
    exchange_bytes: u32,
    /// The words of the last `Post`, and the reads made in this block, by the old values.
    posted: Values,
    reads: FxHashMap<(usize, Value, Value, u8), Values>,
    optional_barriers: FxHashSet<Value>,
}

pub(super) struct Expanded {
    pub(super) function: Function,
    /// The size of the subgroups, if any operation relies on it.
    pub(super) subgroup_size: Option<u32>,
    pub(super) exchange_bytes: u32,
}

/// Needs each collective to be predicated. Expands those that are `wanted`.
pub(super) fn expand(
    kernel: &Kernel,
    mut function: Function,
    wanted: impl Fn(Collective) -> bool,
) -> Expanded {
    let size = subgroup_size(kernel);
    let batch = (BATCH_BYTES / ExchangeBuffer::row_bytes(kernel)).clamp(1, 16) as usize;
    add_posts(&mut function, batch, |function, lane| !is_in_own_subgroup(function, lane, size));
    let posts = function.placed().filter(|(_, inst)| inst.op == Op::Post);
    let rows = posts.map(|(_, inst)| inst.args.len() as u32).max().unwrap_or(1);
    let [buffer, counter, first, second] = [(); 4].map(|()| function.vars.push(Ty::B32));
    let blocks = blocks_of_collectives(&function);
    let mut expander = Expander {
        kernel,
        size,
        rows,
        buffer,
        counter,
        totals: [first, second],
        counts: false,
        uses_subgroups: false,
        exchange_bytes: 0,
        posted: Values::new(),
        reads: FxHashMap::default(),
        optional_barriers: FxHashSet::default(),
    };
    let expanded = rewrite(&function, |b, old, args| match function[old].op {
        Op::Post => {
            expander.posted = function[old].args.clone();
            expander.post(b, args);
            Some(Values::new())
        }
        Op::Predicated(Collective::Warp(WarpOp::Exchange { .. }, _)) => Some(
            expander.exchange(b, &function, old, blocks[&old], args).expect("each word was posted"),
        ),
        Op::Predicated(collective) if wanted(collective) => {
            Some(expander.collective(b, collective, args))
        }
        _ => None,
    });
    expander.finish(expanded)
}

impl Expander<'_> {
    fn finish(self, mut function: Function) -> Expanded {
        drop_idle_barriers(&mut function, &self.optional_barriers);
        let start = function.vacate_entry();
        let mut b = Builder::resume(function);
        let zero = b.word(0);
        for var in [self.buffer, self.counter, self.totals[0], self.totals[1]] {
            b.set(var, zero);
        }
        if self.counts {
            let thread = self.kernel.thread_index(&mut b);
            let is_first = b.eq(thread, 0);
            b.when(is_first, |b| {
                let second = b.word(4);
                [zero, second].into_iter().for_each(|counter| b.store(WORD, counter, &[zero]));
            });
            b.barrier(Scope::Block);
        }
        b.jump(start, &[]);
        vars_to_values(&mut b.function);
        Expanded {
            function: b.function,
            subgroup_size: self.size.filter(|_| self.uses_subgroups),
            exchange_bytes: self.exchange_bytes,
        }
    }

    fn collective(&mut self, b: &mut Builder, collective: Collective, args: &[Value]) -> Values {
        let active = args[args.len() - 1];
        match collective {
            Collective::Barrier(kind @ (BarrierKind::Count | BarrierKind::Any)) => {
                let truth = b.and(args[2], active);
                let count = self.count(b, truth);
                smallvec![if kind == BarrierKind::Any { b.ne(count, 0) } else { count }]
            }
            Collective::Warp(WarpOp::Ballot, _) => {
                let truth = b.and(args[1], active);
                // `elect` and `activemask` only ask who is there, and here that is everyone.
                let ballot = match b.as_constant(truth) {
                    Some(1) => existing_lanes(self.kernel, b),
                    _ => self.ballot(b, truth),
                };
                smallvec![b.and(ballot, args[0])]
            }
            Collective::Warp(WarpOp::Reduce(combine), _) => {
                let word = b.select(active, args[1], u64::from(combine.identity()));
                smallvec![self.reduce(b, combine, word, args[0])]
            }
            Collective::Warp(WarpOp::Sync, _) if self.size >= Some(32) => {
                self.uses_subgroups = true;
                b.barrier(Scope::Subgroup);
                Values::new()
            }
            Collective::Barrier(BarrierKind::Sync) | Collective::Warp(WarpOp::Sync, _) => {
                self.optional_barriers.insert(b.barrier(Scope::Block));
                Values::new()
            }
            Collective::Barrier(BarrierKind::Arrive) => {
                unreachable!("only a scheduled kernel arrives without waiting")
            }
            Collective::Warp(WarpOp::Exchange { .. }, _) => {
                unreachable!("an exchange is expanded with its post")
            }
        }
    }

    /// The counters only rise, so none is ever cleared.
    fn count(&mut self, b: &mut Builder, truth: Value) -> Value {
        self.counts = true;
        self.exchange_bytes = self.exchange_bytes.max(BUFFERS_START);
        let atomic = WORD.ordered(Order::Relaxed, Scope::Block);
        let [counter, before, other] =
            [self.counter, self.totals[0], self.totals[1]].map(|var| b.get(var));
        let counter = b.and(counter, 4);
        b.when(truth, |b| {
            let one = b.word(1);
            b.atomic(atomic, AtomicOp::Combine(Combine::Add), counter, one);
        });
        b.barrier(Scope::Block);
        let (total, next) = (b.load(WORD, counter)[0], b.xor(counter, 4));
        for (var, value) in [(self.counter, next), (self.totals[0], other), (self.totals[1], total)]
        {
            b.set(var, value);
        }
        b.sub(total, before)
    }

    fn current_buffer(&self, b: &mut Builder) -> ExchangeBuffer {
        let offset = b.get(self.buffer);
        b.assume(
            offset,
            Known::at_most(self.buffer_bytes().into()).both(Known::multiple_of(Ty::B32, 16)),
        );
        let start = b.add(offset, u64::from(BUFFERS_START));
        ExchangeBuffer::at(self.kernel, b, start)
    }

    fn buffer_bytes(&self) -> u32 {
        self.rows * ExchangeBuffer::row_bytes(self.kernel)
    }

    fn post(&mut self, b: &mut Builder, words: &[Value]) -> ExchangeBuffer {
        self.exchange_bytes = BUFFERS_START + 2 * self.buffer_bytes();
        let last = b.get(self.buffer);
        let other = b.xor(last, u64::from(self.buffer_bytes()));
        b.set(self.buffer, other);
        let buffer = self.current_buffer(b);
        (0..).zip(words).for_each(|(row, &word)| buffer.post(b, row, word));
        b.barrier(Scope::Block);
        buffer
    }

    fn subgroup(&mut self, b: &mut Builder, op: SubgroupOp, args: &[Value]) -> Values {
        self.uses_subgroups = true;
        match op {
            SubgroupOp::Ballot => b.push_parts(Op::Subgroup(op), args, Ty::B32, 4),
            _ => smallvec![b.push(Op::Subgroup(op), Ty::B32, args)],
        }
    }

    /// Reads a lane of the warp that is in this thread's subgroup.
    fn shuffle(&mut self, b: &mut Builder, word: Value, lane: Value) -> Value {
        let within = u64::from(self.size.unwrap_or(1) - 1);
        let thread = self.kernel.thread_index(b);
        let (warp, lane) = (b.and(thread, within & !31), b.and(lane, within & 31));
        let source = b.or(lane, warp);
        self.subgroup(b, SubgroupOp::Shuffle, &[word, source])[0]
    }

    fn exchange(
        &mut self,
        b: &mut Builder,
        function: &Function,
        old: Value,
        block: usize,
        args: &[Value],
    ) -> Option<Values> {
        let op = function[old].op;
        let (before, now) = (Exchange::of(op, &function[old].args)?, Exchange::of(op, args)?);
        let mut results = Values::new();
        for ((old_lane, old_word), (lane, word)) in before.reads().zip(now.reads()) {
            let key = (block, old_lane, old_word, now.span);
            if !self.reads.contains_key(&key) {
                let read = if is_in_own_subgroup(function, old_lane, self.size) {
                    let next_lanes: Values =
                        (0..now.span).map(|next| b.add(lane, u64::from(next))).collect();
                    next_lanes.into_iter().map(|lane| self.shuffle(b, word, lane)).collect()
                } else {
                    let row = self.posted.iter().position(|&posted| posted == old_word)?;
                    self.current_buffer(b).read(b, row as u32, lane, now.span)
                };
                self.reads.insert(key, read);
            }
            results.extend_from_slice(&self.reads[&key]);
        }
        Some(results)
    }

    fn ballot(&mut self, b: &mut Builder, truth: Value) -> Value {
        let thread = self.kernel.thread_index(b);
        let (bits, step) = match self.size {
            Some(size @ 32..) => {
                let (words, warp) = (
                    self.subgroup(b, SubgroupOp::Ballot, &[truth]),
                    b.and(thread, u64::from(size - 32)),
                );
                return (1..size / 32).fold(words[0], |ballot, other| {
                    let is_other = b.eq(warp, u64::from(32 * other));
                    b.select(is_other, words[other as usize], ballot)
                });
            }
            Some(size) => (self.subgroup(b, SubgroupOp::Ballot, &[truth])[0], size),
            None => (b.resize(truth, Ty::B32), 1),
        };
        let first_lane = b.and(thread, u64::from(32 - step));
        let (placed, all) = (b.shl(bits, first_lane), b.word(u32::MAX));
        self.combine_in_buffer(b, Combine::Or, placed, step, all)
    }

    fn reduce(&mut self, b: &mut Builder, combine: Combine, word: Value, mask: Value) -> Value {
        let is_whole_warp = b.as_constant(mask) == Some(u32::MAX.into());
        match self.size {
            Some(size) if size <= 32 && is_whole_warp => {
                let part = self.subgroup(b, SubgroupOp::Reduce(combine), &[word])[0];
                if size == 32 { part } else { self.combine_in_buffer(b, combine, part, size, mask) }
            }
            Some(_) if is_whole_warp => {
                [1, 2, 4, 8, 16].into_iter().fold(word, |so_far, distance| {
                    let thread = self.kernel.thread_index(b);
                    let partner = b.xor(thread, distance);
                    let theirs = self.shuffle(b, so_far, partner);
                    b.scalar(combine.scalar(), &[so_far, theirs])
                })
            }
            Some(32..) => {
                let identity = b.word(combine.identity());
                b.count_to(32, &[identity], |b, lane, so_far| {
                    let (theirs, shifted) = (self.shuffle(b, word, lane), b.shr_u(mask, lane));
                    let is_member = has_bit(b, shifted, 1);
                    let term = b.select(is_member, theirs, identity);
                    vec![b.scalar(combine.scalar(), &[so_far[0], term])]
                })[0]
            }
            _ => self.combine_in_buffer(b, combine, word, 1, mask),
        }
    }

    /// Combines the word of every `step`th lane.
    fn combine_in_buffer(
        &mut self,
        b: &mut Builder,
        combine: Combine,
        word: Value,
        step: u32,
        mask: Value,
    ) -> Value {
        let buffer = self.post(b, &[word]);
        let read = |lane: u32| {
            let lane = b.word(lane);
            buffer.read(b, 0, lane, 1)[0]
        };
        let words = if step == 1 {
            buffer.read_row(b, 0)
        } else {
            (0..32).step_by(step as usize).map(read).collect()
        };
        let existing = existing_lanes(self.kernel, b);
        let members = b.and(mask, existing);
        combine_lanes(b, combine, &words, members)
    }
}
