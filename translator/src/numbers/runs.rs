//! One check for a run of operations, on a device whose only flaw in them is to flush denormals.
//!
//! Such an operation is right if no operand is denormal and its result is neither that nor zero. So
//! the run is computed by the device's own operations, and again by the routines if that fails.

use smallvec::SmallVec;

use super::arithmetic::Calculation;
use super::{Device, Operation, Routine};
use crate::ir::*;

/// A run's operands stay in registers until its end.
const MAX_STEPS: usize = 32;

#[derive(Clone, Copy)]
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
    Calculation { device: *device, op, format, rounding, flushed: false }.native_but_for_denormals()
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
            let read = |source: &Source| match *source {
                Source::Input(index) => inputs[index],
                Source::Step(index) => results[index],
            };
            let operands: SmallVec<[V; 3]> = sources.iter().map(read).collect();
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
        let format = self.steps[0].0.format;
        let mut least = format.magnitude(b, results[0]);
        for &result in &results[1..] {
            let magnitude = format.magnitude(b, result);
            least = b.min_u(least, magnitude);
        }
        for &input in inputs {
            // A zero wraps round, and passes.
            let magnitude = format.magnitude(b, input);
            let below = b.sub(magnitude, 1);
            least = b.min_u(least, below);
        }
        let is_right = b.ge_u(least, format.min_normal());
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
                Op::Number(routine) if native_for(routine, self.device).is_some() => {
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
