//! The barriers of a kernel that is scheduled by warps, and how a round finds them complete.
//!
//! A *gate* is a barrier's number with its count, and has one bit in the word that each warp posts in a
//! round. Every subgroup reads all the words, so all come to the same conclusion with one barrier:
//! - For a gate of the whole block, the bit says that the warp is alive and has not arrived. The gate
//!   opens when no warp posts it.
//! - For a counted gate, the bit says that the warp has just arrived. Arrivals queue, in the order of
//!   rounds and then of warps, and the gate lets them go in runs of its count.

use super::rounds::has_bit;
use crate::front::Kernel;
use crate::front::lower::FIRST_WARPGROUP_BARRIER;
use crate::ir::*;

/// The bits of a word above these are free for flags.
pub(super) const MAX_GATES: usize = 24;

#[derive(Clone, Copy, PartialEq)]
struct Gate {
    number: u64,
    /// Nothing for the whole block.
    warps: Option<u64>,
}

impl Gate {
    /// The gates that a barrier may be, and what picks one of them. Only a warpgroup's barrier has several.
    fn of(
        kernel: &Kernel,
        function: &Function,
        args: &[Value],
    ) -> Option<(Vec<Self>, Option<Value>)> {
        let (numbers, choice) = match function.with_constant(args[0], Scalar::Add) {
            Some((group, first @ FIRST_WARPGROUP_BARRIER)) => {
                (first..=first + function[group].known.max.min(7), Some(group))
            }
            _ => function.as_constant(args[0]).map(|number| (number..=number, None))?,
        };
        let (warps, all) = (function.as_constant(args[1])?.div_ceil(32), kernel.max_warps().into());
        let warps = Some(warps).filter(|&warps| warps != 0 && warps != all);
        Some((numbers.map(|number| Self { number, warps }).collect(), choice))
    }
}

/// What all the warps have posted in a round, spread over the lanes of a subgroup.
pub(super) struct Posts {
    /// Lane `l` of word `i` has that of warp `i * size + l`, or zero.
    pub(super) words: Vec<Value>,
    pub(super) size: u32,
    /// Their bits together.
    pub(super) any: Value,
}

pub(super) struct Gates {
    gates: Vec<Gate>,
    /// For each counted gate: its place among all, the warps in its queue, and those ahead of this one.
    queues: Vec<(usize, Var, Var)>,
    /// Sets of gates. The warp is about to arrive there, has arrived, and waits for it to open.
    wanted: Var,
    pending: Var,
    awaited: Var,
}

impl Gates {
    /// Gives nothing unless each barrier has a constant number and count, and takes no vote.
    pub(super) fn find(
        kernel: &Kernel,
        function: &Function,
    ) -> Option<impl FnOnce(&mut Function) -> Self + use<>> {
        let mut gates = Vec::new();
        for (_, inst) in function.placed() {
            if let Some(Collective::Barrier(kind)) = inst.op.collective() {
                let is_plain = matches!(kind, BarrierKind::Sync | BarrierKind::Arrive);
                let (own, _) = Gate::of(kernel, function, &inst.args).filter(|_| is_plain)?;
                if !gates.contains(&own[0]) {
                    gates.extend(own);
                }
            }
        }
        (gates.len() <= MAX_GATES).then_some(|function: &mut Function| {
            let mut var = || function.vars.push(Ty::B32);
            let counted = (0..gates.len()).filter(|&place| gates[place].warps.is_some());
            let queues = counted.map(|place| (place, var(), var())).collect();
            Self { gates, queues, wanted: var(), pending: var(), awaited: var() }
        })
    }

    pub(super) fn initialize(&self, b: &mut Builder) {
        let (zero, queues) = (b.word(0), self.queues.iter().flat_map(|queue| [queue.1, queue.2]));
        queues.chain([self.wanted, self.pending, self.awaited]).for_each(|var| b.set(var, zero));
    }

    /// Takes the operands of a barrier.
    pub(super) fn reach(
        &self,
        kernel: &Kernel,
        b: &mut Builder,
        kind: BarrierKind,
        args: &[Value],
    ) {
        let (own, choice) = Gate::of(kernel, &b.function, args).expect("it was found before");
        let place = self.gates.iter().position(|&other| other == own[0]);
        let first = b.word(1 << place.expect("each barrier has a gate"));
        let bit = choice.map_or(first, |choice| b.shl(first, choice));
        b.set(self.wanted, bit);
        if kind == BarrierKind::Sync {
            b.set(self.awaited, bit);
        }
    }

    fn counted(&self) -> u64 {
        self.queues.iter().map(|queue| 1 << queue.0).sum()
    }

    /// Arrives, unless an earlier arrival at that gate is still pending. Gives the bits to post.
    pub(super) fn arrive(&self, b: &mut Builder, is_alive: Value) -> Value {
        let (wanted, before) = (b.get(self.wanted), b.get(self.pending));
        let (deferred, pending) = (b.and(wanted, before), b.or(wanted, before));
        b.set(self.wanted, deferred);
        b.set(self.pending, pending);
        let (arrivals, absences) = (b.xor(pending, before), b.not(pending));
        let whole = low_mask(self.gates.len() as u32) & !self.counted();
        let (arrivals, absences) = (b.and(arrivals, self.counted()), b.and(absences, whole));
        let absences = b.select(is_alive, absences, 0);
        b.or(arrivals, absences)
    }

    /// Opens the gates that are complete. Gives whether the warp is free to go on.
    pub(super) fn open(&self, b: &mut Builder, posts: &Posts, warp: Value, posted: Value) -> Value {
        let mut shut = b.and(posts.any, !self.counted());
        for &(place, length, ahead) in &self.queues {
            let (bit, run) = (1 << place, self.gates[place].warps.expect("it is counted"));
            let mut arrivals = b.word(0);
            for (first, &word) in (0..).step_by(posts.size as usize).zip(&posts.words) {
                let is_set = has_bit(b, word, bit);
                let lanes = b.subgroup_ballot(is_set);
                let warps = b.shl(lanes, first);
                arrivals = b.or(arrivals, warps);
            }
            let (all, queued) = (b.word(u32::MAX), b.get(length));
            let from_own = b.shl(all, warp);
            let lower = b.not(from_own);
            let earlier = b.and(arrivals, lower);
            let [total, if_new] = [arrivals, earlier].map(|warps| {
                let count = b.pop_count(warps);
                b.add(queued, count)
            });
            let (is_new, if_old) = (has_bit(b, posted, bit), b.get(ahead));
            let (place, left) = (b.select(is_new, if_new, if_old), b.rem_u(total, run));
            let going = b.sub(total, left);
            let (stays, still_ahead, bit) =
                (b.ge_u(place, going), b.sub(place, going), b.word(bit));
            b.set(length, left);
            b.set(ahead, still_ahead);
            let own = b.select(stays, bit, 0);
            shut = b.or(shut, own);
        }
        let [wanted, pending, awaited] =
            [self.wanted, self.pending, self.awaited].map(|var| b.get(var));
        let pending = b.and(pending, shut);
        let unfinished = b.or(pending, wanted);
        let awaited = b.and(awaited, unfinished);
        b.set(self.pending, pending);
        b.set(self.awaited, awaited);
        let obstacles = b.or(wanted, awaited);
        b.eq(obstacles, 0)
    }
}
