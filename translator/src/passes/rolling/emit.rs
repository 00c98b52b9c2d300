//! Builds the loops that were planned, and takes out the effects that they replace.

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::{Plan, Rule};
use super::trace::{Effect, Trace};
use crate::ir::*;

/// Gives each old result with the value that it is to become a copy of.
pub(super) fn roll(b: &mut Builder, trace: &Trace, plans: &[Plan]) -> Vec<(Value, Value)> {
    let effects = |plan: &Plan| &trace.effects[plan.start..][..plan.period * plan.trips];
    let has_no_value = |value: &Value| b.function[*value].ty == Ty::Unit;
    let dropped: FxHashSet<Value> =
        plans.iter().flat_map(effects).map(|effect| effect.value).filter(has_no_value).collect();
    let (mut copies, mut plans) = (Vec::new(), plans.iter().peekable());
    for &block in &trace.blocks {
        let old = &mut b.function.blocks[block];
        let (insts, end, position) =
            (std::mem::take(&mut old.insts), std::mem::take(&mut old.end), old.position);
        b.switch_to(block);
        for value in insts {
            if let Some(plan) = plans.next_if(|plan| trace.effects[plan.start].value == value) {
                copies.extend(build_loop(b, trace, plan));
            }
            if !dropped.contains(&value) {
                b.place(value);
            }
        }
        // A loop that starts with a guarded effect goes before the branch.
        if let Some(plan) = plans.next_if(|plan| trace.effects[plan.start].block == block) {
            copies.extend(build_loop(b, trace, plan));
        }
        b.position = position;
        b.end(end);
    }
    copies
}

/// Computes values before the loop, again if they stand later.
struct Hoister<'a> {
    trace: &'a Trace,
    start: usize,
    hoisted: FxHashMap<Value, Value>,
}

impl Hoister<'_> {
    fn hoist(&mut self, b: &mut Builder, value: Value) -> Value {
        if self.trace.precedes(value, self.start) {
            return value;
        }
        if let Some(&hoisted) = self.hoisted.get(&value) {
            return hoisted;
        }
        let (op, operands) = self.trace.operation(&b.function, value);
        let operands: Values = operands.into_iter().map(|operand| self.hoist(b, operand)).collect();
        let hoisted = b.push(op, b.ty(value), &operands);
        self.hoisted.insert(value, hoisted);
        hoisted
    }
}

fn build_loop(b: &mut Builder, trace: &Trace, plan: &Plan) -> Vec<(Value, Value)> {
    let effects = &trace.effects[plan.start..][..plan.period * plan.trips];
    let mut hoister = Hoister { trace, start: plan.start, hoisted: FxHashMap::default() };
    b.position = b.function[effects[0].value].position;
    // What each rule has before the loop. All but a fixed value goes round it, and then the outputs do.
    let (mut initial, mut fixed) = (Vec::new(), Vec::new());
    for rule in &plan.rules {
        fixed.push(if let Rule::Fixed(value) = *rule {
            Some(hoister.hoist(b, value))
        } else {
            None
        });
        match rule {
            Rule::Carried { first, .. } => initial.push(hoister.hoist(b, *first)),
            Rule::Listed(values) => {
                initial.extend(values.iter().map(|&value| hoister.hoist(b, value)))
            }
            Rule::Fixed(_) | Rule::Steps { .. } | Rule::Result { .. } | Rule::Pure(..) => {}
        }
    }
    let inputs = initial.len();
    for &(_, _, ty) in &plan.outputs {
        initial.extend(vec![b.constant(ty, 0); plan.trips]);
    }
    let last = b.count_to(plan.trips as u32, &initial, |b, number, carried| {
        Trip { plan, effects, number, values: fixed, results: Vec::new() }.build(b, carried)
    });

    let mut copies = Vec::new();
    for (index, effect) in effects.iter().enumerate() {
        for &(number, old) in &effect.results {
            let row =
                plan.outputs.iter().position(|row| (row.0, row.1) == (index % plan.period, number));
            let new = row.map(|row| last[inputs + row * plan.trips + index / plan.period]);
            copies.push((old, new.unwrap_or_else(|| b.undef(b.ty(old)))));
        }
    }
    copies
}

/// The loop's body, while it is built.
struct Trip<'a> {
    plan: &'a Plan,
    effects: &'a [Effect],
    number: Value,
    /// By rule, and by effect.
    values: Vec<Option<Value>>,
    results: Vec<Values>,
}

impl Trip<'_> {
    /// Takes what goes round the loop, and gives it for the next trip.
    fn build(mut self, b: &mut Builder, carried: &[Value]) -> Vec<Value> {
        let plan = self.plan;
        let (mut rows, mut rest) = (Vec::new(), carried);
        for (number, rule) in plan.rules.iter().enumerate() {
            let length = match rule {
                Rule::Carried { .. } => 1,
                Rule::Listed(values) => values.len(),
                Rule::Fixed(_) | Rule::Steps { .. } | Rule::Result { .. } | Rule::Pure(..) => {
                    continue;
                }
            };
            let row = rest.split_off(..length).expect("the rule has a row");
            self.values[number] = Some(row[0]);
            rows.push((rule, row));
        }
        (0..plan.period).for_each(|own| self.perform(b, own));

        let mut next = Vec::new();
        let mut shift = |row: &[Value], last: Value| next.extend(row[1..].iter().chain([&last]));
        for (rule, row) in rows {
            match *rule {
                Rule::Carried { effect, number, .. } => shift(row, self.results[effect][number]),
                _ => shift(row, row[0]),
            }
        }
        for (row, &(effect, number, _)) in rest.chunks(plan.trips).zip(&plan.outputs) {
            shift(row, self.results[effect][number]);
        }
        next
    }

    fn perform(&mut self, b: &mut Builder, own: usize) {
        let (plan, effect) = (self.plan, &self.effects[own]);
        let Inst { op, ty, position, .. } = b.function[effect.value];
        b.position = position;
        let mut operands: Values =
            plan.operands[own].iter().map(|&rule| self.value(b, rule)).collect();
        let condition = effect.guard.and_then(|(_, truth)| Some((operands.pop()?, truth)));
        let all =
            self.effects[own..].iter().step_by(plan.period).flat_map(|effect| &effect.results);
        let (count, result_ty) =
            all.fold((0, ty), |(count, _), &(number, value)| (count.max(number + 1), b.ty(value)));
        let run = |b: &mut Builder| match ty {
            Ty::Unit => b.push_parts(op, &operands, result_ty, count),
            _ => Values::from_elem(b.push(op, ty, &operands), 1),
        };
        self.results.push(match condition {
            Some((condition, truth)) => b.fork(condition, |b, found| match found == truth {
                true => run(b),
                false => (0..count).map(|_| b.constant(result_ty, 0)).collect(),
            }),
            None => run(b),
        });
    }

    fn value(&mut self, b: &mut Builder, rule: usize) -> Value {
        if let Some(value) = self.values[rule] {
            return value;
        }
        let plan = self.plan;
        let value = match plan.rules[rule] {
            Rule::Steps { ty, first, step } => {
                let number = b.resize(self.number, ty);
                let offset = b.mul(number, step);
                b.add(offset, first)
            }
            Rule::Result { effect, number } => self.results[effect][number],
            Rule::Pure(op, ty, ref operands) => {
                let operands: Values = operands.iter().map(|&rule| self.value(b, rule)).collect();
                b.push(op, ty, &operands)
            }
            Rule::Fixed(_) | Rule::Carried { .. } | Rule::Listed(_) => unreachable!("it was given"),
        };
        *self.values[rule].insert(value)
    }
}
