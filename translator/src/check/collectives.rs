//! Warp operations and barriers, and the ways in which lanes can fail to meet at them.

use super::clock::{self, Clock, Thread};
use super::code::{Action, Code, Step};
use super::grid::{BlockState, Run};
use super::lanes::{Mask, Taint, each};
use super::races::THREADS;
use super::warp::{Group, Turn, Warp};
use crate::ir::numbers::on_host;
use crate::ir::{BarrierKind, Collective, Convergence, Mark, Op, Ty, WarpOp};

/// One numbered barrier of a block.
#[derive(Default)]
pub(super) struct Barrier {
    /// The warps that it needs, or 0 for all.
    needed: u32,
    arrivals: u32,
    /// A bit for each warp that waits.
    waiting: u32,
    votes: u64,
    taint: Taint,
    known: Clock,
}

impl Warp {
    /// The step at which a lane waits.
    fn waits_at<'a>(&self, code: &'a Code, lane: usize) -> (&'a Step, Collective) {
        match &code.steps[self.at[lane] as usize] {
            step @ Step { action: Action::Other(Op::Collective(collective)), .. } => {
                (step, *collective)
            }
            _ => unreachable!("lanes wait only at collectives"),
        }
    }

    /// An operand of that step.
    fn operand(&self, code: &Code, lane: usize, arg: usize) -> (u64, Taint) {
        let register = &self.registers[code.steps[self.at[lane] as usize].args[arg] as usize];
        (register.lanes[lane], register.taint.within(1 << lane))
    }

    fn give(&mut self, code: &Code, party: Mask, bits: u64, taint: Taint) {
        for lane in each(party) {
            let result = code.steps[self.at[lane] as usize].result(0);
            self.registers[result].set_lane(lane, bits, (taint.lanes != 0).then_some(taint.origin));
        }
    }

    fn go_on(&mut self, mut party: Mask) {
        self.waiting &= !party;
        while let Some(first) = each(party).next() {
            let mask = each(party)
                .filter(|&lane| self.at[lane] == self.at[first])
                .fold(0, |mask, lane| mask | 1 << lane);
            self.ready.push(Group { step: self.at[first] + 1, mask });
            party &= !mask;
        }
    }

    /// Adds what these lanes know, and have done, to `known`.
    fn tell(&self, party: Mask, known: &mut Clock, now: clock::Time) {
        let mut last = &Clock::default();
        for clock in each(party).map(|lane| &self.knowledge[lane].clock) {
            if !std::mem::replace(&mut last, clock).is(clock) {
                known.join(clock);
            }
        }
        if party == self.live {
            known.raise(&clock::key(THREADS, self.first)[..clock::WARP], now);
        } else {
            each(party).for_each(|lane| {
                known.raise(&clock::key(THREADS, self.first + lane as Thread), now)
            });
        }
    }

    /// `known` must hold all that these lanes knew.
    fn learn(&mut self, party: Mask, known: &Clock) {
        each(party).for_each(|lane| self.knowledge[lane].clock = known.clone());
    }

    /// In a deadlock, reports lanes that wait for others of their mask.
    pub(super) fn explain_wait(&self, run: &mut Run) {
        for lane in each(self.waiting) {
            let (step, collective) = self.waits_at(run.code, lane);
            let members = match collective {
                Collective::Warp(..) => self.operand(run.code, lane, 0).0 as Mask,
                Collective::Barrier(_) => continue,
            };
            let differs = |&other: &usize| {
                self.at[other] != self.at[lane]
                    || self.operand(run.code, other, 0).0 as Mask != members
            };
            if let Some(other) = each(self.waiting & members).find(differs) {
                let places = [step.place, self.waits_at(run.code, other).0.place];
                return run.log.masks_differ(
                    places,
                    [lane, other].map(|lane| self.first + lane as Thread),
                    members,
                );
            }
        }
    }
}

impl Turn<'_, '_> {
    pub(super) fn exit(&mut self, mask: Mask) {
        self.warp.live &= !mask;
        self.block.exited_warps += u32::from(self.warp.live == 0);
        self.run.changes += 1;
        self.complete_collectives();
    }

    pub(super) fn arrive(&mut self, group: Group) {
        each(group.mask).for_each(|lane| self.warp.at[lane] = group.step);
        let (_, collective) =
            self.warp.waits_at(self.run.code, group.mask.trailing_zeros() as usize);
        match collective {
            // Lanes that are behind may yet come here too.
            Collective::Warp(_, Convergence::Converged)
                if self.warp.ready.iter().any(|other| other.step <= group.step) =>
            {
                self.warp.ready.push(group)
            }
            Collective::Warp(op, Convergence::Converged) => self.complete(op, group.mask),
            _ => {
                self.warp.waiting |= group.mask;
                self.complete_collectives();
            }
        }
    }

    fn complete_collectives(&mut self) {
        let (code, mut rest) = (self.run.code, self.warp.waiting);
        while let Some(first) = each(rest).next() {
            let warp = &*self.warp;
            // The first operand is a barrier's number, or a mask.
            let form = |lane| match warp.waits_at(code, lane) {
                (step, Collective::Warp(op, Convergence::Aligned)) => {
                    (Some(op), step.place, warp.operand(code, lane, 0).0)
                }
                (_, Collective::Warp(op, _)) => (Some(op), u32::MAX, warp.operand(code, lane, 0).0),
                (_, Collective::Barrier(_)) => (None, 0, warp.operand(code, lane, 0).0),
            };
            let own @ (op, _, operand) = form(first);
            let alike =
                each(rest).filter(|&lane| form(lane) == own).fold(0, |mask, lane| mask | 1 << lane);
            rest &= !alike;
            match op {
                Some(op) if operand as Mask & warp.live & !alike == 0 => {
                    if let Some(stranger) = each(alike & !operand as Mask).next() {
                        let place = warp.waits_at(code, stranger).0.place;
                        self.run.log.outside_own_mask(
                            place,
                            warp.first + stranger as Thread,
                            operand as Mask,
                        );
                    }
                    self.complete(op, alike);
                }
                None if warp.waiting == warp.live && !warp.is_at_barrier => {
                    let place = |lane| warp.waits_at(code, lane).0.place;
                    let strays = |&lane: &usize| {
                        let [ours, theirs] = [first, lane].map(|lane| warp.waits_at(code, lane));
                        matches!(theirs.1, Collective::Barrier(_))
                            && place(lane) != place(first)
                            && [ours, theirs]
                                .iter()
                                .any(|(step, _)| step.mark == Some(Mark::AlignedBarrier))
                    };
                    if let Some(lane) = each(warp.live).find(strays) {
                        self.run.log.divergent(
                            [first, lane].map(place),
                            [first, lane].map(|lane| warp.first + lane as Thread),
                        );
                    }
                    if alike == warp.live {
                        self.arrive_at_barrier(operand as usize);
                    }
                }
                _ => {}
            }
        }
    }

    fn complete(&mut self, op: WarpOp, party: Mask) {
        let (code, now) = (self.run.code, self.run.tick());
        let warp = &mut *self.warp;
        let operands = || each(party).map(|lane| (lane, warp.operand(code, lane, 1)));
        let taint = || operands().fold(Taint::default(), |all, (_, (_, taint))| all.with(taint));
        match op {
            WarpOp::Sync if code.checks.race => {
                let mut known = Clock::default();
                warp.tell(party, &mut known, now);
                warp.learn(party, &known);
            }
            WarpOp::Sync => {}
            WarpOp::Ballot => {
                let (ballot, taint) =
                    (operands().fold(0, |all, (lane, (truth, _))| all | truth << lane), taint());
                warp.give(code, party, ballot, taint);
            }
            WarpOp::Reduce(combine) => {
                let add = |all, (_, (word, _))| on_host(combine.scalar(), Ty::B32, [all, word, 0]);
                let (all, taint) = (operands().fold(combine.identity().into(), add), taint());
                warp.give(code, party, all, taint);
            }
            WarpOp::Exchange { words, span } => self.exchange(party, words.into(), span.into()),
        }
        if party == self.warp.live {
            self.warp.met = now;
        }
        self.warp.go_on(party);
    }

    fn exchange(&mut self, party: Mask, words: usize, span: usize) {
        let (code, warp) = (self.run.code, &mut *self.warp);
        for lane in each(party) {
            let step = &code.steps[warp.at[lane] as usize];
            for (part, &result) in step.results.iter().enumerate() {
                let (first, doubt) = warp.operand(code, lane, 1 + words + part / span / words);
                let (source, word) = ((first as usize + part % span) % 32, 1 + part / span % words);
                let (bits, origin) = if party >> source & 1 != 0 {
                    let (bits, taint) = warp.operand(code, source, word);
                    (bits, taint.of(source).or(doubt.of(lane)))
                } else if span > 1 {
                    // Only a shuffle names one lane. `match` reads them all, and masks out the absent.
                    (0, None)
                } else {
                    (0, self.run.log.inactive_lane(step.place, source))
                };
                warp.registers[result as usize].set_lane(lane, bits, origin);
            }
        }
    }

    fn arrive_at_barrier(&mut self, number: usize) {
        let (code, now, warp) = (self.run.code, self.run.tick(), &mut *self.warp);
        let (barrier, first) =
            (&mut self.block.barriers[number % 32], warp.live.trailing_zeros() as usize);
        barrier.needed = (warp.operand(code, first, 1).0 as u32).div_ceil(32);
        barrier.arrivals += 1;
        for lane in each(warp.live).filter(|&lane| warp.waits_at(code, lane).0.args.len() > 2) {
            let (truth, taint) = warp.operand(code, lane, 2);
            (barrier.votes, barrier.taint) = (barrier.votes + truth, barrier.taint.with(taint));
        }
        if code.checks.race {
            warp.tell(warp.live, &mut barrier.known, now);
        }
        self.run.arrivals += 1;
        warp.is_at_barrier = true;
        if warp.waits_at(code, first).1 == Collective::Barrier(BarrierKind::Arrive) {
            // It goes on in its next turn, so that it cannot arrive twice in one phase.
            warp.is_at_barrier = false;
            warp.go_on(warp.live);
            warp.paused.extend(warp.ready.drain(..).map(|group| (group, false)));
        } else {
            barrier.waiting |= 1 << (warp.first >> 5 & 31);
        }
    }
}

/// Lets warps go from the barriers that are complete. Nobody waits for a warp that has exited.
pub(super) fn open_barriers(run: &mut Run, block: &mut BlockState, warps: &mut [Warp]) {
    let all = warps.len() as u32;
    for barrier in block.barriers.iter_mut().filter(|barrier| barrier.arrivals > 0) {
        let is_for_all = barrier.needed == 0 || barrier.needed >= all;
        let is_everyone = barrier.waiting.count_ones() + block.exited_warps == all;
        if !is_everyone && barrier.arrivals < if is_for_all { all } else { barrier.needed } {
            continue;
        }
        if is_everyone && !is_for_all && barrier.arrivals < barrier.needed {
            continue;
        }
        let Barrier { waiting, votes, taint, mut known, .. } = std::mem::take(barrier);
        if is_everyone && run.code.checks.race {
            block.met = run.tick();
            known.raise(&clock::key(THREADS, warps[0].first)[..clock::BLOCK], block.met);
        }
        for index in each(waiting) {
            let warp = &mut warps[index];
            let counts = warp.waits_at(run.code, warp.live.trailing_zeros() as usize).1
                == Collective::Barrier(BarrierKind::Count);
            warp.give(run.code, warp.live, if counts { votes } else { votes.min(1) }, taint);
            warp.learn(warp.live, &known);
            warp.is_at_barrier = false;
            warp.go_on(warp.live);
        }
    }
}
