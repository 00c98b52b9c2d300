//! Cuts a kernel at its collectives and waits, and runs the pieces in rounds.
//!
//! All threads go round one loop. In a round, each whose collective is complete jumps to where it left
//! off, and runs to its next one. A round in which nobody gets anywhere is a deadlock.
//!
//! ```text
//! a(); barrier; b();     becomes     loop {
//!                                        if (my collective is complete) switch (piece) {
//!                                            0: a(); wait at the barrier; piece = 1;
//!                                            1: b(); exit;
//!                                        }
//!                                        if (all have exited) break;
//!                                    }
//! ```
//!
//! While threads only go from one poll to the next, no collective can become complete. Those rounds skip
//! the test, and cost one barrier.
//!
//! A *resumable* kernel also counts its trips round loops. When a thread's fuel is spent, the block
//! saves its variables and ends, and the next dispatch takes them up again.

use smallvec::smallvec;

use super::batches::Exchange;
use super::exchange_buffer::{WORD, combine_lanes};
use super::rounds::{self, ATOMIC_WORD, Rounds};
use crate::analysis::waits::Wait;
use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::Hidden;
use crate::manifest::status::{FLAG_UNFINISHED, SiteKind, WAITING_SITES};
use crate::passes::optimize::demote_undominated;
use crate::passes::reports::{report_fault, set_bits, set_flag};

/// The block's flags for a round: some thread is alive, got somewhere, is out of fuel, or did more than
/// go from one poll to the next.
const ALIVE: u64 = 1;
const PROGRESS: u64 = 2;
const SPENT: u64 = 4;
const MOVED: u64 = 8;

/// Trips in one dispatch where the driver sets no cap, and of them the share of one wait on
/// another block.
const UNCAPPED_FUEL: u32 = 1 << 20;
const POLLS_IN_A_DISPATCH: u32 = 32;
/// Trips between the yields of a loop that seldom waits.
const PATIENCE: u32 = 16;

struct Scheduler<'a> {
    kernel: &'a Kernel<'a>,
    rounds: Rounds,
    /// The number of the piece to run next, and of the site that the thread waits at.
    piece: Var,
    site: Var,
    /// Whether the last piece changed nothing.
    was_idle: Var,
    fuel: Var,
    /// The byte of the flags that this round uses.
    flags: Var,

    /// Counts the trips of loops that seldom wait.
    trips: Var,
    /// The block before each cut, and the one after it.
    cuts: Vec<(Block, Block)>,
    /// The kinds of warp operation, whose places here are their tags.
    kinds: Vec<WarpOp>,
}

fn fuel_for_dispatch(kernel: &Kernel) -> u32 {
    // Lanes that loop at different times draw on one budget, and later passes add short loops.
    kernel
        .target
        .faults
        .loop_cap
        .map_or(UNCAPPED_FUEL, |cap| cap / (2 * kernel.target.subgroup_size.unwrap_or(16).max(1)))
        .clamp(1, 1 << 30)
}

/// Also gives the bytes of exchange memory that the rounds need.
pub(super) fn schedule(kernel: &Kernel, mut function: Function, waits: &[Wait]) -> (Function, u32) {
    let loop_count = add_yields(kernel, &mut function, waits);
    let words = |op| {
        if let Op::Collective(Collective::Warp(WarpOp::Exchange { words, .. }, _)) = op {
            words.into()
        } else {
            1
        }
    };
    let operands = function.placed().map(|(_, inst)| words(inst.op)).max().unwrap_or(1);
    let rounds = Rounds::new(kernel, &mut function, operands);
    let [piece, site, fuel, was_idle] =
        [Ty::B32, Ty::B32, Ty::B32, Ty::Bool].map(|ty| function.vars.push(ty));
    let (trips, flags) = (function.add_zeroed_var(Ty::B32), function.vars.push(Ty::B32));
    let mut scheduler = Scheduler {
        kernel,
        rounds,
        piece,
        site,
        was_idle,
        fuel,
        flags,
        trips,
        cuts: Vec::new(),
        kinds: Vec::new(),
    };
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
    (scheduler.assemble(cut, loop_count), exchange_bytes)
}

/// Puts a `Yield` on the back edges of the loops that wait, and of all if the kernel is resumable.
/// Gives the number of loops.
fn add_yields(kernel: &Kernel, function: &mut Function, waits: &[Wait]) -> u32 {
    let cfg = Cfg::new(function);
    let loops = Loops::new(function, &cfg);
    // A trip also spends the driver's budget on each loop inside, entered or not.
    let mut weights = function.blocks.table(0);
    loops
        .headers
        .iter()
        .flat_map(|&header| loops.around(header))
        .for_each(|outer| weights[outer] += 1);
    let truths = [0, 1].map(|bit| function.create(Op::Const(bit), Ty::Bool, &[], 0));
    for &header in &loops.headers {
        let wait = waits.iter().find(|wait| wait.header == header);
        if wait.is_none() && !kernel.shape.resumable {
            continue;
        }
        let waits_outside = wait.is_some_and(|wait| wait.is_global);
        let pace = wait.map_or(Pace::Never, |wait| wait.pace);
        let trips = POLLS_IN_A_DISPATCH * if pace == Pace::Sometimes { PATIENCE } else { 1 };
        let weight =
            weights[header] + if waits_outside { fuel_for_dispatch(kernel) / trips } else { 0 };
        let is_pure = wait.is_some_and(|wait| wait.is_pure);
        let came_round = is_pure.then(|| function.add_param(header, Ty::Bool));
        let mut sources = cfg.predecessors[header].clone();
        sources.dedup();
        for from in sources {
            let is_back_edge = cfg.dominates(header, from);
            let mut end = std::mem::take(&mut function.blocks[from].end);
            for edge in end.edges_mut().iter_mut().filter(|edge| edge.to == header) {
                edge.args.extend(came_round.map(|_| truths[usize::from(is_back_edge)]));
                if is_back_edge {
                    let op = Op::Yield { pace, weight };
                    let pause = function.create(
                        op,
                        Ty::Unit,
                        &[came_round.unwrap_or(truths[0])],
                        wait.map_or(0, |wait| wait.position),
                    );
                    let passage = function.add_block();
                    function.blocks[passage].insts.push(pause);
                    function.blocks[passage].end =
                        Terminator::Jump(std::mem::replace(edge, passage.into()));
                }
            }
            function.blocks[from].end = end;
        }
    }
    loops.headers.len() as u32
}

impl Scheduler<'_> {
    fn end_trip(&mut self, b: &mut Builder, pace: Pace, weight: u32, was_idle: Value) {
        let (is_spent, polls) = (self.burn(b, weight), pace != Pace::Never);
        let tag = b.word(if polls { rounds::POLLING } else { rounds::PAUSING });
        let stops = match pace {
            Pace::Never => is_spent,
            Pace::Always => b.boolean(true),
            Pace::Sometimes => {
                let before = b.get(self.trips);
                let (now, place) = (b.add(before, 1), b.rem_u(before, u64::from(PATIENCE)));
                b.set(self.trips, now);
                let is_due = b.eq(place, u64::from(PATIENCE - 1));
                b.or(is_due, is_spent)
            }
        };
        b.when(stops, |b| {
            b.set(self.was_idle, was_idle);
            self.cut(b, tag, None, polls);
        });
    }

    /// Gives whether the fuel is spent.
    fn burn(&self, b: &mut Builder, amount: u32) -> Value {
        if !self.kernel.shape.resumable {
            return b.boolean(false);
        }
        let fuel = b.get(self.fuel);
        let left = b.sub(fuel, u64::from(amount));
        b.set(self.fuel, left);
        b.le_s(left, 0)
    }

    /// Ends the piece, waiting with this tag, and goes on building in the next.
    fn cut(&mut self, b: &mut Builder, tag: Value, vote: Option<Value>, may_deadlock: bool) {
        let voted = b.or(tag, u64::from(rounds::TRUE));
        self.rounds.has_votes |= vote.is_some();
        let tag = vote.map_or(tag, |vote| b.select(vote, voted, tag));
        let piece = b.word(self.cuts.len() as u32 + 1);
        b.set(self.rounds.tag, tag);
        b.set(self.piece, piece);
        if may_deadlock {
            let site = b.site(SiteKind::Wait);
            let site = b.word(site);
            b.set(self.site, site);
        }
        self.cuts.push(b.split());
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
            PLACES + self.cuts.len() as u32,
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
    fn assemble(self, mut function: Function, loop_count: u32) -> Function {
        let first_piece = function.vacate_entry();
        let moved = |block| if block == Block::entry() { first_piece } else { block };
        let old_blocks = function.blocks.ids().skip(1);
        let mut b = Builder::resume(function);
        let [round, turn, dispatch, exit, report, again, settle, after] =
            [(); 8].map(|()| b.add_block());
        b.function.redirect_returns(old_blocks, exit);
        for &(before, _) in &self.cuts {
            b.function.blocks[moved(before)].end = Terminator::Jump(report.into());
        }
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
        b.switch_to(dispatch);
        let pieces: Vec<Edge> = std::iter::once(first_piece)
            .chain(self.cuts.iter().map(|cut| cut.1))
            .map(Edge::from)
            .collect();
        let piece = b.get(self.piece);
        b.jump_table(piece, &pieces);

        b.switch_to(report);
        let tag = b.get(self.rounds.tag);
        let [polled, polls] = [tag_before, tag].map(|tag| b.eq(tag, u64::from(rounds::POLLING)));
        let only_polls = b.and(polled, polls);
        let is_still = b.or(waits, only_polls);
        let flags = self.gather_flags(&mut b, is_still, 2 + loop_count);
        let is_quiet = b.eq(flags, ALIVE | PROGRESS);
        b.branch_to(is_quiet, again, settle);
        b.switch_to(again);
        b.jump(turn, &[polls]);
        b.switch_to(settle);
        self.rounds.settle(&mut b, &outcome);
        let goes_round = b.eq(flags, ALIVE | PROGRESS | MOVED);
        b.branch_to(goes_round, round, after);
        b.switch_to(after);
        self.conclude(&mut b, flags);
        let last = b.block();

        // The variables are all known only once values no longer cross the cuts.
        b.switch_to(Block::entry());
        b.jump(round, &[]);
        demote_undominated(&mut b.function);
        self.start_and_save(&mut b, round, last);
        b.function
    }

    fn gather_flags(&self, b: &mut Builder, is_still: Value, round_weight: u32) -> Value {
        let (tag, was_idle) = (b.get(self.rounds.tag), b.get(self.was_idle));
        let facts = [
            (b.ne(tag, u64::from(rounds::EXITED)), ALIVE),
            (b.not(was_idle), PROGRESS),
            (self.burn(b, round_weight), SPENT),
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

    /// A thread that is still alive after the last round is deadlocked, or is to be resumed.
    fn conclude(&self, b: &mut Builder, flags: Value) {
        let (tag, progress) = (b.get(self.rounds.tag), b.and(flags, PROGRESS));
        let (is_alive, is_stuck) = (b.ne(tag, u64::from(rounds::EXITED)), b.eq(progress, 0));
        b.when(is_alive, |b| {
            let report_deadlock = |b: &mut Builder| {
                let (site, one) = (b.get(self.site), b.word(1));
                let (word, place) = (b.shr_u(site, 5), b.and(site, 31));
                let (word, bit) = (b.add(word, u64::from(WAITING_SITES)), b.shl(one, place));
                set_bits(b, word, bit);
                report_fault(self.kernel, b, site, &[]);
                []
            };
            b.branch(is_stuck, report_deadlock, |b| {
                set_flag(b, FLAG_UNFINISHED);
                []
            });
        });
    }

    fn start_and_save(&self, b: &mut Builder, round: Block, last: Block) {
        let start = |b: &mut Builder| {
            let first = b.word(0);
            b.set(self.piece, first);
            b.set(self.flags, first);
            self.rounds.initialize(self.kernel, b);
            []
        };
        b.switch_to(Block::entry());
        if self.kernel.shape.resumable {
            let state = super::saved::State::new(b);
            let resume = b.input(Input::Hidden(Hidden::Resume));
            let is_first = b.eq(resume, 0);
            b.branch(is_first, start, |b| {
                state.restore(b);
                []
            });
            let fuel = b.word(fuel_for_dispatch(self.kernel));
            b.set(self.fuel, fuel);
            b.jump(round, &[]);
            b.switch_to(last);
            state.save(b);
        } else {
            start(b);
            b.jump(round, &[]);
        }
    }
}
