//! Schedules a kernel by threads: each may wait at a place of its own.
//!
//! In a round, each thread whose collective is complete runs its next [piece](super::pieces); `rounds`
//! finds out which those are. A round in which nobody gets anywhere is a deadlock.
//!
//! While threads only go from one poll to the next, no collective can become complete. Those rounds skip
//! the test, and cost one barrier.

use smallvec::smallvec;

use super::batches::Exchange;
use super::exchange_buffer::{WORD, combine_lanes};
use super::pieces::{Pieces, Ways, add_yields};
use super::rounds::{self, ATOMIC_WORD, Rounds};
use crate::analysis::waits::Wait;
use crate::front::Kernel;
use crate::ir::*;

/// The block's flags for a round: some thread is alive, got somewhere, is out of fuel, or did more than
/// go from one poll to the next.
const ALIVE: u64 = 1;
const PROGRESS: u64 = 2;
const SPENT: u64 = 4;
const MOVED: u64 = 8;

struct Scheduler<'a> {
    kernel: &'a Kernel<'a>,
    pieces: Pieces<'a>,
    rounds: Rounds,
    /// Whether the last piece changed nothing.
    was_idle: Var,
    /// The byte of the flags that this round uses.
    flags: Var,
    /// The kinds of warp operation, whose places here are their tags.
    kinds: Vec<WarpOp>,
}

/// Also gives the bytes of exchange memory that the rounds need.
pub(super) fn schedule(kernel: &Kernel, mut function: Function, waits: &[Wait]) -> (Function, u32) {
    add_yields(kernel, &mut function, waits, kernel.shape.resumable);
    let words = |op| {
        if let Op::Collective(Collective::Warp(WarpOp::Exchange { words, .. }, _)) = op {
            words.into()
        } else {
            1
        }
    };
    let operands = function.placed().map(|(_, inst)| words(inst.op)).max().unwrap_or(1);
    let rounds = Rounds::new(kernel, &mut function, operands);
    let [was_idle, flags] = [Ty::Bool, Ty::B32].map(|ty| function.vars.push(ty));
    let pieces = Pieces::new(kernel, &mut function);
    let mut scheduler = Scheduler { kernel, pieces, rounds, was_idle, flags, kinds: Vec::new() };
    let cut = rewrite(&function, |b, old, args| match function[old].op {
        Op::Collective(Collective::Barrier(kind)) => Some(scheduler.barrier(b, kind, args)),
        Op::Collective(Collective::Warp(op, convergence)) => {
            Some(scheduler.warp_collective(b, op, convergence, args))
        }
        Op::Yield { pace, weight } => {
            scheduler.end_trip(b, pace, weight, args[0]);
            Some(Values::new())
        }
        _ => None,
    });
    let exchange_bytes = scheduler.rounds.exchange_bytes(kernel);
    (scheduler.assemble(cut), exchange_bytes)
}

impl Scheduler<'_> {
    fn end_trip(&mut self, b: &mut Builder, pace: Pace, weight: u32, was_idle: Value) {
        let (stops, polls) = (self.pieces.stops(b, pace, weight), pace != Pace::Never);
        let tag = b.word(if polls { rounds::POLLING } else { rounds::PAUSING });
        b.when(stops, |b| {
            b.set(self.was_idle, was_idle);
            self.cut(b, tag, None, polls);
        });
    }

    /// Ends the piece, waiting with this tag, and goes on building in the next.
    fn cut(&mut self, b: &mut Builder, tag: Value, vote: Option<Value>, may_deadlock: bool) {
        let voted = b.or(tag, u64::from(rounds::TRUE));
        self.rounds.has_votes |= vote.is_some();
        let tag = vote.map_or(tag, |vote| b.select(vote, voted, tag));
        b.set(self.rounds.tag, tag);
        self.pieces.cut(b, may_deadlock);
    }

    fn barrier(&mut self, b: &mut Builder, kind: BarrierKind, args: &[Value]) -> Values {
        self.rounds.has_barriers = true;
        let arrives_only = if kind == BarrierKind::Arrive { rounds::ARRIVES_ONLY } else { 0 };
        let (tag, all) =
            (b.or(args[0], u64::from(rounds::BARRIER | arrives_only)), b.word(u32::MAX));
        b.set(self.rounds.mask, all);
        b.set(self.rounds.operands[0], args[1]);
        self.cut(b, tag, args.get(2).copied(), true);
        let votes = b.get(self.rounds.votes);
        match kind {
            BarrierKind::Count => smallvec![votes],
            BarrierKind::Any => smallvec![b.ne(votes, 0)],
            BarrierKind::Sync | BarrierKind::Arrive => Values::new(),
        }
    }

    fn warp_collective(
        &mut self,
        b: &mut Builder,
        op: WarpOp,
        convergence: Convergence,
        args: &[Value],
    ) -> Values {
        const PLACES: u32 = 1 << 16;
        self.rounds.has_warp_collectives = true;
        self.rounds.has_masks |= b.as_constant(args[0]) != Some(u32::MAX.into());
        self.rounds.has_converged |= convergence == Convergence::Converged;
        self.kinds.extend(Some(op).filter(|op| !self.kinds.contains(op)));
        let (place, kind) = (
            PLACES + self.pieces.number(),
            self.kinds.iter().position(|&kind| kind == op).expect("it was just added"),
        );
        let tag = b.word(match convergence {
            Convergence::Members => rounds::MEMBERS | kind as u32,
            Convergence::Aligned => rounds::MEMBERS | place,
            Convergence::Converged => rounds::CONVERGED | place,
        });
        let exchange = Exchange::of(Op::Collective(Collective::Warp(op, convergence)), args);
        let words = exchange
            .as_ref()
            .map_or(if op == WarpOp::Ballot { &[] } else { &args[1..] }, |exchange| exchange.words);
        b.set(self.rounds.mask, args[0]);
        self.rounds.operands.iter().zip(words).for_each(|(&operand, &word)| b.set(operand, word));
        self.cut(b, tag, (op == WarpOp::Ballot).then(|| args[1]), true);

        let buffer = Rounds::buffer(self.kernel, b);
        match (op, exchange) {
            (WarpOp::Ballot, _) => smallvec![b.get(self.rounds.votes)],
            (WarpOp::Reduce(combine), _) => {
                let (words, peers) =
                    (buffer.read_row(b, rounds::FIRST_OPERAND), b.get(self.rounds.peers));
                smallvec![combine_lanes(b, combine, &words, peers)]
            }
            (_, Some(Exchange { words, lanes, span })) => {
                let reads = lanes.iter().flat_map(|&lane| {
                    (0..words.len() as u32).map(move |row| (lane, rounds::FIRST_OPERAND + row))
                });
                reads.flat_map(|(lane, row)| buffer.read(b, row, lane, span)).collect()
            }
            (WarpOp::Sync, _) => Values::new(),
            (WarpOp::Exchange { .. }, None) => unreachable!("it is an exchange"),
        }
    }

    /// Builds the loop of rounds about the pieces.
    fn assemble(mut self, function: Function) -> Function {
        let (mut b, Ways { dispatch, exit, report }) = self.pieces.separate(function);
        let [round, turn, again, settle, after] = [(); 5].map(|()| b.add_block());
        b.switch_to(exit);
        let exited = b.word(rounds::EXITED);
        b.set(self.rounds.tag, exited);
        b.jump(report, &[]);

        b.switch_to(round);
        let outcome = self.rounds.decide(self.kernel, &mut b);
        b.jump(turn, &[outcome.goes_on]);
        b.switch_to(turn);
        let goes_on = b.function.add_param(turn, Ty::Bool);
        let (waits, tag_before) = (b.not(goes_on), b.get(self.rounds.tag));
        b.set(self.was_idle, waits);
        b.branch_to(goes_on, dispatch, report);

        b.switch_to(report);
        let tag = b.get(self.rounds.tag);
        let [polled, polls] = [tag_before, tag].map(|tag| b.eq(tag, u64::from(rounds::POLLING)));
        let only_polls = b.and(polled, polls);
        let is_still = b.or(waits, only_polls);
        let flags = self.gather_flags(&mut b, is_still);
        let is_quiet = b.eq(flags, ALIVE | PROGRESS);
        b.branch_to(is_quiet, again, settle);
        b.switch_to(again);
        b.jump(turn, &[polls]);
        b.switch_to(settle);
        self.rounds.settle(&mut b, &outcome);
        let goes_round = b.eq(flags, ALIVE | PROGRESS | MOVED);
        b.branch_to(goes_round, round, after);
        b.switch_to(after);
        let (tag, progress) = (b.get(self.rounds.tag), b.and(flags, PROGRESS));
        let (is_alive, is_stuck) = (b.ne(tag, u64::from(rounds::EXITED)), b.eq(progress, 0));
        self.pieces.finish(b, round, [is_alive, is_stuck], |b| {
            let first = b.word(0);
            b.set(self.flags, first);
            self.rounds.initialize(self.kernel, b);
        })
    }

    fn gather_flags(&self, b: &mut Builder, is_still: Value) -> Value {
        let (tag, was_idle) = (b.get(self.rounds.tag), b.get(self.was_idle));
        let facts = [
            (b.ne(tag, u64::from(rounds::EXITED)), ALIVE),
            (b.not(was_idle), PROGRESS),
            (self.pieces.end_round(b), SPENT),
            (b.not(is_still), MOVED),
        ];
        let (none, address) = (b.word(0), b.get(self.flags));
        let own = facts.into_iter().fold(none, |flags, (fact, bit)| {
            let with_bit = b.or(flags, bit);
            b.select(fact, with_bit, flags)
        });
        let thread = self.kernel.thread_index(b);
        let (own, within) = match self.rounds.subgroup_size {
            Some(size) => (
                b.push(Op::Subgroup(SubgroupOp::Reduce(Combine::Or)), Ty::B32, &[own]),
                b.and(thread, u64::from(size - 1)),
            ),
            None => (own, none),
        };
        let (reports, is_first) = (b.eq(within, 0), b.eq(thread, 0));
        b.when(reports, |b| {
            b.atomic(ATOMIC_WORD, AtomicOp::Combine(Combine::Or), address, own);
        });
        // The next word was last read two barriers ago, so it can be cleared now.
        let after = b.add(address, 4);
        let is_inside = b.lt_u(after, u64::from(rounds::FLAGS_END));
        let next = b.select(is_inside, after, 0);
        b.set(self.flags, next);
        b.when(is_first, |b| b.store(WORD, next, &[none]));
        b.barrier(Scope::Block);
        b.load(WORD, address)[0]
    }
}
