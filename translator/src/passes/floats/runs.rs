//! Gathers float operations into runs that share one check for denormals.

use crate::front::Kernel;
use crate::ir::numbers::runs::{Run, Source, as_multiply_add, floor, is_division, native_for};
use crate::ir::numbers::{Arithmetic, Device, Routine};
use crate::ir::*;

/// A run's operands stay in registers until its end.
const MAX_STEPS: usize = 32;
/// So many steps are shorter as a loop.
const LEAST_TRIPS: usize = 3;

/// Gathers the operations of a block into runs. A run ends where anything else needs a result of it.
struct Gatherer<'a> {
    b: Builder,
    device: &'a Device,
    /// Whether a loop that is seldom entered is free. Under a cap it spends trips.
    may_loop: bool,

    pending: Vec<(Value, Routine)>,
}

pub(crate) fn check_in_runs(kernel: &Kernel, function: Function) -> Function {
    let device = &Device::new(kernel.target, kernel.options.math);
    let blocks: Vec<Block> = function.blocks.ids().collect();
    let may_loop = kernel.target.faults.loop_cap.is_none();
    let mut gatherer =
        Gatherer { b: Builder::resume(function), device, may_loop, pending: Vec::new() };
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
            false if self.may_loop && run.steps.len() >= LEAST_TRIPS => {
                redo_in_loop(b, &run, &inputs, &attempted)
            }
            false => run.evaluate(&inputs, |routine, operands| b.number(routine, operands)).into(),
        });
        for ((value, _), result) in self.pending.drain(..).zip(results) {
            b.function.make_copy(value, result);
            b.place(value);
        }
    }
}

/// The rare path of a run, which is built to be short, not quick: one copy of a routine, in a loop whose
/// every trip picks the operands of one step and mends its result.
fn redo_in_loop(b: &mut Builder, run: &Run, inputs: &[Value], attempted: &[Value]) -> Values {
    let (first, count) = (run.steps[0].0, run.steps.len());
    let is_alike = run.steps.iter().all(|step| step.0 == first);
    // The last result also goes round by itself, so that a chain need not keep every link.
    let initial = [attempted, &attempted[..1]].concat();
    let last = b.count_to(count as u32, &initial, |b, trip, results| {
        let lists: Vec<Values> = (run.steps.iter().enumerate())
            .map(|(step, (routine, sources))| {
                let read = |source: &Source| match *source {
                    Source::Step(before) if before + 1 == step => results[count],
                    source => source.read(inputs, results),
                };
                let operands: Values = sources.iter().map(read).collect();
                if is_alike { operands } else { as_multiply_add(b, *routine, &operands)[..].into() }
            })
            .collect();
        let operands: Values = (0..lists[0].len())
            .map(|at| pick(b, trip, lists.iter().map(|list| list[at])))
            .collect();
        let result = if is_alike {
            b.number(first, &operands)
        } else {
            let [quotient, sum] =
                [(Arithmetic::Div, 2), (Arithmetic::Fma, 3)].map(|(op, width)| {
                    b.number(Routine::arithmetic(op, first.format), &operands[..width])
                });
            pick(
                b,
                trip,
                run.steps.iter().map(|step| if is_division(step.0) { quotient } else { sum }),
            )
        };
        let mend = |(step, &old): (u64, &Value)| {
            let is_now = b.eq(trip, step);
            b.select(is_now, result, old)
        };
        (0..).zip(&results[..count]).map(mend).chain([result]).collect()
    });
    last[..count].into()
}

/// The value for this trip. Equal neighbours share one test.
fn pick(b: &mut Builder, trip: Value, values: impl Iterator<Item = Value>) -> Value {
    let mut changes: Vec<(u64, Value)> = (0..).zip(values).collect();
    changes.dedup_by_key(|change| change.1);
    changes[1..].iter().fold(changes[0].1, |earlier, &(start, value)| {
        let is_earlier = b.lt_u(trip, start);
        b.select(is_earlier, earlier, value)
    })
}
