//! Gathers float operations into runs that share one check for denormals.

use crate::front::Kernel;
use crate::ir::numbers::runs::{Run, Source, floor, native_for};
use crate::ir::numbers::{Device, Routine};
use crate::ir::*;

/// A run's operands stay in registers until its end.
const MAX_STEPS: usize = 32;
/// So many like steps are shorter as a loop.
const LEAST_TRIPS: usize = 4;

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
            false if self.may_loop => redo_in_loops(b, &run, &inputs),
            false => run.evaluate(&inputs, |routine, operands| b.number(routine, operands)).into(),
        });
        for ((value, _), result) in self.pending.drain(..).zip(results) {
            b.function.make_copy(value, result);
            b.place(value);
        }
    }
}

/// The rare path of a run. Steps of one routine that do not depend on each other share one copy of it.
fn redo_in_loops(b: &mut Builder, run: &Run, inputs: &[Value]) -> Values {
    let mut depths: Vec<usize> = Vec::new();
    for (_, sources) in &run.steps {
        let depth =
            |source: &Source| if let Source::Step(step) = *source { depths[step] + 1 } else { 0 };
        depths.push(sources.iter().map(depth).max().unwrap_or(0));
    }
    let kind = |&step: &usize| (depths[step], run.steps[step].0);
    let mut pending: Vec<usize> = (0..run.steps.len()).collect();
    pending.sort_by_key(|&step| depths[step]);
    let mut results = Values::from_elem(inputs[0], pending.len());
    while let Some(first) = pending.first().map(kind) {
        let steps: Vec<usize> = pending.extract_if(.., |step| kind(step) == first).collect();
        let operands = |&step: &usize| {
            run.steps[step].1.iter().map(|source| source.read(inputs, &results)).collect()
        };
        let lists: Vec<Values> = steps.iter().map(operands).collect();
        for (step, result) in steps.into_iter().zip(apply_to_each(b, first.1, &lists)) {
            results[step] = result;
        }
    }
    results
}

/// Each trip takes the first list of operands, and shifts the rest up. The results are shifted in
/// behind the first operands, whose type they have.
fn apply_to_each(b: &mut Builder, routine: Routine, lists: &[Values]) -> Vec<Value> {
    if lists.len() < LEAST_TRIPS {
        return lists.iter().map(|operands| b.number(routine, operands)).collect();
    }
    let width = lists[0].len();
    let last = b.count_to(
        lists.len() as u32,
        &lists.iter().flatten().copied().collect::<Vec<_>>(),
        |b, _, all| {
            let mut next = all.to_vec();
            next[0] = b.number(routine, &all[..width]);
            next.rotate_left(width);
            next
        },
    );
    last.into_iter().step_by(width).collect()
}
