//! Runs one warp until all its lanes have ended, wait for others, or are spinning.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::clock::{Thread, Time};
use super::code::{Action, Place, Step, Target, ZERO};
use super::grid::{BlockState, ClusterState, Run, Stop};
use super::lanes::{self, Mask, Register, Taint, each};
use super::order::Knowledge;
use crate::ir::{Agent, Mark, Op, Scalar, Space, windows};

/// After so many trips round loops, lanes let others run: the fewer if they have polled memory.
const POLLING_TRIPS: u32 = 1 << 12;
const TRIPS: u32 = 1 << 16;

/// Lanes that are at one step.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub(super) step: u32,
    pub(super) mask: Mask,
}

#[derive(Default)]
pub(super) struct Warp {
    pub(super) registers: Vec<Register>,
    /// The thread of lane 0.
    pub(super) first: Thread,
    pub(super) live: Mask,
    pub(super) ready: Vec<Group>,
    /// Groups that go on in the next turn, each with whether only another thread can end its loop.
    pub(super) paused: Vec<(Group, bool)>,
    /// The lanes at collectives, and the step of each.
    pub(super) waiting: Mask,
    pub(super) at: [u32; 32],
    pub(super) is_at_barrier: bool,
    pub(super) knowledge: [Knowledge; 32],
    /// When all its lanes last met.
    pub(super) met: Time,
    /// The asynchronous products issued before this time have been waited for.
    pub(super) products_done: Time,
    pub(super) last_product: Place,
    /// Digests of what it has polled on this trip round a loop, and on the one before.
    polls: [u64; 2],
    trips: u32,
    has_polled: bool,
}

impl Warp {
    pub(super) fn new(registers: Vec<Register>, first: Thread, live: Mask) -> Self {
        Self {
            registers,
            first,
            live,
            ready: vec![Group { step: 0, mask: live }],
            ..Self::default()
        }
    }

    pub(super) fn set(&mut self, register: usize, mask: Mask, value: &Register) {
        if mask == self.live {
            self.registers[register] = *value;
        } else {
            self.registers[register].set(mask, value);
        }
    }

    pub(super) fn note_poll(&mut self, address: u64, bits: u64) {
        self.polls[0] = FxBuildHasher.hash_one((self.polls[0], address, bits)) | 1;
        self.has_polled = true;
    }

    /// Takes out the lanes at the earliest step.
    fn next_group(&mut self) -> Option<Group> {
        let step = self.ready.iter().map(|group| group.step).min()?;
        let alike = self.ready.extract_if(.., |group| group.step == step);
        Some(Group { step, mask: alike.fold(0, |mask, group| mask | group.mask) })
    }

    fn follow(&mut self, from: u32, target: &Target, mask: Mask, moved: &mut Vec<Register>) {
        moved.clear();
        moved.extend(target.moves.iter().map(|&(_, arg)| self.registers[arg as usize]));
        for (&(param, _), value) in target.moves.iter().zip(&*moved) {
            self.set(param as usize, mask, value);
        }
        let group = Group { step: target.step, mask };
        if target.step <= from {
            let repeats = self.polls[0] != 0 && self.polls[0] == self.polls[1];
            (self.polls, self.trips) = ([0, self.polls[0]], self.trips + 1);
            if repeats || self.trips > if self.has_polled { POLLING_TRIPS } else { TRIPS } {
                (self.trips, self.has_polled) = (0, false);
                return self.paused.push((group, target.only_waits));
            }
        }
        self.ready.push(group);
    }
}

/// A warp, with all that it can reach.
pub(super) struct Turn<'a, 'run> {
    pub(super) run: &'a mut Run<'run>,
    pub(super) cluster: &'a mut ClusterState,
    pub(super) block: &'a mut BlockState,
    pub(super) warp: &'a mut Warp,
}

impl Turn<'_, '_> {
    pub(super) fn take(&mut self) -> Result<(), Stop> {
        self.warp.ready.extend(self.warp.paused.drain(..).map(|(group, _)| group));
        while let Some(group) = self.warp.next_group() {
            self.run_group(group)?;
            self.run.look_up()?;
        }
        Ok(())
    }

    /// Runs to the end of a block, or to a collective.
    fn run_group(&mut self, Group { step: first, mask }: Group) -> Result<(), Stop> {
        let code = self.run.code;
        for (index, step) in (first..).zip(&code.steps[first as usize..]) {
            match &step.action {
                &Action::Scalar(op, ty, operation) => self.scalar(step, mask, (op, ty, operation)),
                &Action::Access(op, facts) => self.access(step, op, facts, mask)?,
                Action::Other(Op::Collective(_)) => {
                    self.arrive(Group { step: index, mask });
                    break;
                }
                &Action::Other(op) => self.other(step, op, mask)?,
                Action::Jump(target) => {
                    self.warp.follow(index, target, mask, &mut self.run.moved);
                    break;
                }
                Action::Branch(targets) => {
                    let truths = self.used(step, 0, mask, "decides a branch").truths();
                    for (target, mask) in targets.iter().zip([mask & truths, mask & !truths]) {
                        if mask != 0 {
                            self.warp.follow(index, target, mask, &mut self.run.moved);
                        }
                    }
                    break;
                }
                Action::Return => {
                    self.exit(mask);
                    break;
                }
            }
        }
        Ok(())
    }

    fn scalar(
        &mut self,
        step: &Step,
        mask: Mask,
        (op, ty, operation): (Scalar, crate::ir::Ty, Option<lanes::Operation>),
    ) {
        let operands = [0, 1, 2]
            .map(|arg| &self.warp.registers[step.args.get(arg).copied().unwrap_or(ZERO) as usize]);
        let mut result = Register { lanes: [0; 32], taint: lanes::spread(op, ty, operands) };
        let values = operands.map(|operand| &operand.lanes);
        match operation {
            Some(operation) => operation(values, &mut result.lanes),
            None => lanes::compute(op, ty, values, &mut result.lanes),
        }
        // Integer operations may only be repacking the halves of a sum.
        if result.taint.issued != 0 && matches!(op, Scalar::Float(_)) {
            self.check_product_is_done(step, mask, std::mem::take(&mut result.taint.issued));
        }
        self.warp.set(step.result(0), mask, &result);
    }

    pub(super) fn check_product_is_done(&mut self, step: &Step, mask: Mask, issued: Time) {
        if issued > self.warp.products_done && step.mark != Some(Mark::Async(Agent::Product)) {
            let thread = self.warp.first + mask.trailing_zeros();
            self.run.log.early_result([self.warp.last_product, step.place], thread);
        }
    }

    /// An operand whose value has an effect, so that it must be defined.
    pub(super) fn used(
        &mut self,
        step: &Step,
        arg: usize,
        mask: Mask,
        effect: &'static str,
    ) -> &Register {
        let register = &self.warp.registers[step.args[arg] as usize];
        for lane in each(register.taint.lanes & mask) {
            self.run.log.undefined(
                register.taint.origin,
                step.place,
                self.warp.first + lane as Thread,
                effect,
            );
        }
        register
    }

    fn other(&mut self, step: &Step, op: Op, mask: Mask) -> Result<(), Stop> {
        let mut result = Register::default();
        let operands = || step.args.iter().map(|&arg| &self.warp.registers[arg as usize]);
        result.taint = operands().fold(Taint::default(), |all, operand| all.with(operand.taint));
        match op {
            Op::Number(routine) => {
                for lane in each(mask) {
                    let values: smallvec::SmallVec<[u64; 3]> =
                        operands().map(|operand| operand.lanes[lane]).collect();
                    result.lanes[lane] = routine.on_host(&values);
                }
                self.check_product_is_done(step, mask, std::mem::take(&mut result.taint.issued));
            }
            Op::ToGeneric(space) => {
                let start = if space == Space::Global {
                    0
                } else {
                    windows::start(space, self.run.code.pointer)
                };
                let addresses = self.warp.registers[step.args[0] as usize].lanes;
                result.lanes = addresses
                    .map(|address| address.wrapping_add(start) & self.run.code.pointer.mask());
            }
            Op::Fence(scope) => self.fence(mask, scope),
            Op::Event(event) => {
                self.event(step, event, mask);
                return Ok(());
            }
            Op::Texel(op, image) => {
                self.texel(step, op, image, mask);
                return Ok(());
            }
            Op::Fault => {
                if let Some(lane) =
                    each(self.used(step, 0, mask, "decides a fault").truths() & mask).next()
                {
                    let word = |&arg: &u32| self.warp.registers[arg as usize].lanes[lane] as u32;
                    let (site, detail) =
                        (word(&step.args[1]), step.args[2..].iter().map(word).collect());
                    return Err(Stop::Fault {
                        site,
                        thread: self.warp.first + lane as Thread,
                        detail,
                    });
                }
            }
            other => unreachable!("the passes leave no {other:?} to interpret"),
        }
        self.warp.set(step.result(0), mask, &result);
        Ok(())
    }
}
