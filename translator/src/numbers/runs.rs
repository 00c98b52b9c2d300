//! One check for a run of operations, on a device whose only flaw in them is to flush denormals.
//!
//! Such an operation meets no denormal if each operand is zero or has a *floor* under its size. So
//! the run is computed by the device's own operations, and again by the routines if one is below it.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::arithmetic::Calculation;
use super::{Arithmetic, Device, Operation, Routine};
use crate::ir::*;

/// A run's operands stay in registers until its end.
const MAX_STEPS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Input(usize),
    Step(usize),
}

/// Operations in one format.
pub(super) struct Run {
    pub(super) steps: Vec<(Routine, SmallVec<[Source; 3]>)>,
}

/// The device's own operation, if the routine may stand in a run.
fn native_for(routine: Routine, device: &Device) -> Option<Native> {
    let Routine { operation: Operation::Arithmetic(op), format, rounding, flush: false } = routine
    else {
        return None;
    };
    // A quotient can be denormal however large its operands are.
    let calculation = Calculation { device: *device, op, format, rounding, flushed: false };
    calculation.native_but_for_denormals().filter(|_| op != Arithmetic::Div)
}

/// The least size of an operand that makes its term a whole multiple of the least normal number.
fn floor(routine: Routine, operand: usize) -> u64 {
    let (format, least_normal) = (routine.format, 1 - routine.format.bias());
    let is_factor = operand < 2
        && matches!(routine.operation, Operation::Arithmetic(Arithmetic::Mul | Arithmetic::Fma));
    let last_place = if is_factor { least_normal / 2 } else { least_normal };
    format.power_of_two(last_place + format.mantissa_bits() as i32)
}

impl Source {
    fn read<V: Copy>(self, inputs: &[V], results: &[V]) -> V {
        match self {
            Self::Input(index) => inputs[index],
            Self::Step(index) => results[index],
        }
    }
}

impl Run {
    /// The result of each step, by `compute`.
    fn evaluate<V: Copy>(
        &self,
        inputs: &[V],
        mut compute: impl FnMut(Routine, &[V]) -> V,
    ) -> Vec<V> {
        let mut results = Vec::new();
        for (routine, sources) in &self.steps {
            let operands: SmallVec<[V; 3]> =
                sources.iter().map(|source| source.read(inputs, &results)).collect();
            results.push(compute(*routine, &operands));
        }
        results
    }

    /// The device's own results, and whether they are all known to be right.
    pub(super) fn attempt<B: Build>(
        &self,
        b: &mut B,
        device: &Device,
        inputs: &[B::Value],
    ) -> (Vec<B::Value>, B::Value) {
        let results = self.evaluate(inputs, |routine, operands| {
            b.native(native_for(routine, device).expect("a run holds no other routine"), operands)
        });
        let mut floors: BTreeMap<Source, u64> = BTreeMap::new();
        for (routine, sources) in &self.steps {
            for (operand, &source) in sources.iter().enumerate() {
                let highest = floors.entry(source).or_default();
                *highest = floor(*routine, operand).max(*highest);
            }
        }
        let (format, mut least) = (self.steps[0].0.format, BTreeMap::new());
        for (source, floor) in floors {
            // A zero wraps round, and passes.
            let magnitude = format.magnitude(b, source.read(inputs, &results));
            let below = b.sub(magnitude, 1);
            least.entry(floor).and_modify(|least| *least = b.min_u(*least, below)).or_insert(below);
        }
        let is_right = least.into_iter().fold(b.boolean(true), |others, (floor, least)| {
            let is_above = b.ge_u(least, floor - 1);
            b.and(is_above, others)
        });
        (results, is_right)
    }
}

/// Gathers the operations of a block into runs. A run ends where anything else needs a result of it.
struct Gatherer<'a> {
    b: Builder,
    device: &'a Device,
    pending: Vec<(Value, Routine)>,
}

pub(super) fn check_in_runs(function: Function, device: &Device) -> Function {
    let blocks: Vec<Block> = function.blocks.ids().collect();
    let mut gatherer = Gatherer { b: Builder::resume(function), device, pending: Vec::new() };
    blocks.into_iter().for_each(|block| gatherer.gather(block));
    gatherer.b.function
}

impl Gatherer<'_> {
    fn gather(&mut self, block: Block) {
        let old = &mut self.b.function.blocks[block];
        let (insts, end) = (std::mem::take(&mut old.insts), std::mem::take(&mut old.end));
        self.b.switch_to(block);
        for value in insts {
            match self.b.function[value].op {
                Op::Number(routine) if self.may_join(value, routine) => {
                    let other_format = self
                        .pending
                        .first()
                        .is_some_and(|(_, first)| first.format != routine.format);
                    if other_format || self.pending.len() == MAX_STEPS {
                        self.end_run();
                    }
                    self.pending.push((value, routine));
                }
                _ => {
                    if self.b.function[value].args.iter().any(|&arg| self.step_of(arg).is_some()) {
                        self.end_run();
                    }
                    self.b.place(value);
                }
            }
        }
        self.end_run();
        self.b.end(end);
    }

    /// A constant below its floor would fail the check every time.
    fn may_join(&self, value: Value, routine: Routine) -> bool {
        let fails = |(operand, &arg)| {
            let size = self.b.as_constant(arg).map(|bits| bits & !routine.format.sign_bit());
            size.is_some_and(|size| (1..floor(routine, operand)).contains(&size))
        };
        native_for(routine, self.device).is_some()
            && !self.b.function[value].args.iter().enumerate().any(fails)
    }

    fn step_of(&self, value: Value) -> Option<usize> {
        self.pending.iter().position(|&(step, _)| step == value)
    }

    /// The pending operations as a run, and its inputs.
    fn describe(&self) -> (Run, Vec<Value>) {
        let mut inputs = Vec::new();
        let mut source =
            |&arg: &Value| match (self.step_of(arg), inputs.iter().position(|&input| input == arg))
            {
                (Some(step), _) => Source::Step(step),
                (_, Some(input)) => Source::Input(input),
                _ => {
                    inputs.push(arg);
                    Source::Input(inputs.len() - 1)
                }
            };
        let step = |&(value, routine): &(Value, Routine)| {
            (routine, self.b.function[value].args.iter().map(&mut source).collect())
        };
        (Run { steps: self.pending.iter().map(step).collect() }, inputs)
    }

    fn end_run(&mut self) {
        if self.pending.len() < 2 {
            return self.pending.drain(..).for_each(|(value, _)| self.b.place(value));
        }
        let ((run, inputs), b) = (self.describe(), &mut self.b);
        b.position = b.function[self.pending[0].0].position;
        let (attempted, is_right) = run.attempt(b, self.device, &inputs);
        let results = b.fork(is_right, |b, is_right| match is_right {
            true => Values::from_slice(&attempted),
            false => run.evaluate(&inputs, |routine, operands| b.number(routine, operands)).into(),
        });
        // Each old instruction becomes a copy, which the next rewrite folds away.
        for ((value, _), result) in self.pending.drain(..).zip(results) {
            let inst = &mut b.function.insts[value];
            (inst.op, inst.args) = (Op::Scalar(Scalar::Or), Values::from_slice(&[result, result]));
            b.place(value);
        }
    }
}
