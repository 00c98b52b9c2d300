//! Cuts a scheduled kernel into *pieces* at its collectives and waits, to be run in rounds.
//!
//! All threads go round one loop. Each that may go on jumps to where it left off, and runs to its next cut.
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
//! A *resumable* kernel also counts its trips round loops. When a thread's fuel is spent, the block
//! saves its variables and ends, and the next dispatch takes them up again.

use super::carried::carry_values;
use super::saved::State;
use crate::analysis::waits::Wait;
use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::Hidden;
use crate::manifest::status::{FLAG_UNFINISHED, SiteKind};

use crate::passes::reports::{report_deadlock, set_flag};

/// Trips in one dispatch where the driver sets no cap.
const UNCAPPED_FUEL: u32 = 1 << 20;
/// Trips between the yields of a loop that seldom waits.
const PATIENCE: u32 = 16;

fn fuel_for_dispatch(kernel: &Kernel) -> u32 {
    // Lanes that loop at different times draw on one budget, and later passes add short loops.
    kernel
        .target
        .faults
        .loop_cap
        .map_or(UNCAPPED_FUEL, |cap| cap / (2 * kernel.target.subgroup_size.unwrap_or(16).max(1)))
        .div_ceil(kernel.folded_threads())
        .clamp(1, 1 << 30)
}

/// A CPU runs few blocks at once, so the one that is awaited has seldom started. On a GPU it most often has,
/// and a dispatch costs as much as a thousand polls.
fn polls_in_a_dispatch(kernel: &Kernel) -> u32 {
    if kernel.target.lockstep || kernel.target.faults.loop_cap.is_some() { 32 } else { 1024 }
}

/// Puts a `Yield` on the back edges of the loops that wait, or of `all`.
pub(super) fn add_yields(kernel: &Kernel, function: &mut Function, waits: &[Wait], all: bool) {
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
        if wait.is_none() && !all {
            continue;
        }
        let waits_outside = wait.is_some_and(|wait| wait.is_global);
        let pace = wait.map_or(Pace::Never, |wait| wait.pace);
        let trips =
            polls_in_a_dispatch(kernel) * if pace == Pace::Sometimes { PATIENCE } else { 1 };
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
}

pub(super) struct Pieces<'a> {
    kernel: &'a Kernel<'a>,
    /// The number of the piece to run next, and of the site that the thread waits at.
    piece: Var,
    site: Var,
    fuel: Var,
    /// What a round costs in fuel: each loop spends the driver's budget, entered or not.
    round_weight: u32,
    /// Counts the trips of loops that seldom wait.
    trips: Var,
    /// The block before each cut, and the one after it.
    cuts: Vec<(Block, Block)>,
    /// The graph before it was taken apart, with no instructions.
    uncut: Function,
}

/// The blocks by which the loop of rounds enters and leaves the pieces. The last two are still empty.
pub(super) struct Ways {
    /// Jumps to the thread's next piece.
    pub(super) dispatch: Block,
    /// Where a thread comes when it exits, and when it reaches a cut.
    pub(super) exit: Block,
    pub(super) report: Block,
}

impl<'a> Pieces<'a> {
    pub(super) fn new(kernel: &'a Kernel<'a>, function: &mut Function) -> Self {
        let round_weight = 2 + Loops::new(function, &Cfg::new(function)).headers.len() as u32;
        let [piece, site, fuel] = [(); 3].map(|()| function.vars.push(Ty::B32));
        let trips = function.add_zeroed_var(Ty::B32);
        Self {
            kernel,
            piece,
            site,
            fuel,
            round_weight,
            trips,
            cuts: Vec::new(),
            uncut: Function::default(),
        }
    }

    /// The number of the piece that is being built.
    pub(super) fn number(&self) -> u32 {
        self.cuts.len() as u32
    }

    /// Ends the piece, and goes on building in the next.
    pub(super) fn cut(&mut self, b: &mut Builder, may_deadlock: bool) {
        let next = b.word(self.number() + 1);
        b.set(self.piece, next);
        if may_deadlock {
            let site = b.site(SiteKind::Wait);
            let site = b.word(site);
            b.set(self.site, site);
        }
        self.cuts.push(b.split());
    }

    /// Whether the thread stops at a `Yield`.
    pub(super) fn stops(&self, b: &mut Builder, pace: Pace, weight: u32) -> Value {
        let is_spent = self.burn(b, weight);
        match pace {
            Pace::Never => is_spent,
            Pace::Always => b.boolean(true),
            Pace::Sometimes => {
                let before = b.get(self.trips);
                let (now, place) = (b.add(before, 1), b.rem_u(before, u64::from(PATIENCE)));
                b.set(self.trips, now);
                let is_due = b.eq(place, u64::from(PATIENCE - 1));
                b.or(is_due, is_spent)
            }
        }
    }

    /// Gives whether the fuel is spent.
    pub(super) fn end_round(&self, b: &mut Builder) -> Value {
        self.burn(b, self.round_weight)
    }

    fn burn(&self, b: &mut Builder, amount: u32) -> Value {
        if !self.kernel.shape.resumable {
            return b.boolean(false);
        }
        let fuel = b.get(self.fuel);
        let left = b.sub(fuel, u64::from(amount));
        b.set(self.fuel, left);
        b.le_s(left, 0)
    }

    /// Takes the function apart at its cuts.
    pub(super) fn separate(&mut self, mut function: Function) -> (Builder, Ways) {
        let first_piece = function.vacate_entry();
        function.blocks[Block::entry()].end = Terminator::Jump(first_piece.into());
        self.uncut = function.edges_alone();
        let moved = |block| if block == Block::entry() { first_piece } else { block };
        let old_blocks = function.blocks.ids().skip(1);
        let mut b = Builder::resume(function);
        let [dispatch, exit, report] = [(); 3].map(|()| b.add_block());
        b.function.redirect_returns(old_blocks, exit);
        for &(before, _) in &self.cuts {
            b.function.blocks[moved(before)].end = Terminator::Jump(report.into());
        }
        b.switch_to(dispatch);
        let starts = std::iter::once(first_piece).chain(self.cuts.iter().map(|cut| cut.1));
        let piece = b.get(self.piece);
        b.jump_table(piece, &starts.map(Edge::from).collect::<Vec<_>>());
        (b, Ways { dispatch, exit, report })
    }

    /// Builds what follows the last round, where `b` stands, and what comes before the first `round`.
    /// A thread that is still alive is deadlocked, or is to be resumed.
    pub(super) fn finish(
        &self,
        mut b: Builder,
        round: Block,
        [is_alive, is_stuck]: [Value; 2],
        initialize: impl FnOnce(&mut Builder),
    ) -> Function {
        b.when(is_alive, |b| {
            b.fork(is_stuck, |b, is_stuck| {
                if is_stuck {
                    let site = b.get(self.site);
                    report_deadlock(self.kernel, b, site);
                } else {
                    set_flag(b, FLAG_UNFINISHED);
                }
                Values::new()
            });
        });
        let last = b.block();

        // The variables are all known only once values no longer cross the cuts.
        b.switch_to(Block::entry());
        b.jump(round, &[]);
        carry_values(&mut b.function, &self.uncut);
        let start = |b: &mut Builder| {
            let first = b.word(0);
            b.set(self.piece, first);
            initialize(b);
            []
        };
        b.switch_to(Block::entry());
        if self.kernel.shape.resumable {
            let state = State::new(&mut b);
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
            state.save(&mut b);
        } else {
            start(&mut b);
            b.jump(round, &[]);
        }
        b.function
    }
}
