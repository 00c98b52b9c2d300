//! Proves that a run of effects is the trips of one loop.
//!
//! The operands that stand at one place in each trip make a *column*. Each column gets a [`Rule`] that
//! gives exactly its values, trip by trip. If one has none, there is no plan.

use rustc_hash::FxHashMap;

use super::LEAST_TRIPS;
use super::trace::{Effect, Trace};
use crate::ir::*;

/// Registers that may shift on a trip, for each unit of its weight.
const SHIFTS_PER_WEIGHT: usize = 8;
/// How far arithmetic is followed, which bounds the recursion.
const MAX_DEPTH: usize = 48;

/// How a column is computed in the loop. Rules name one another by their numbers.
pub(super) enum Rule {
    /// The same on every trip.
    Fixed(Value),
    /// Constants an equal step apart.
    Steps {
        ty: Ty,
        first: u64,
        step: u64,
    },
    /// A result of this effect of the trip.
    Result {
        effect: usize,
        number: usize,
    },
    /// `first`, and from then on that result of the trip before.
    Carried {
        first: Value,
        effect: usize,
        number: usize,
    },
    Pure(Op, Ty, Vec<usize>),
    /// Values that need no effect of the run, and are shifted in.
    Listed(Vec<Value>),
}

pub(super) struct Plan {
    /// The number of the first effect, and how many a trip has.
    pub(super) start: usize,
    pub(super) period: usize,
    pub(super) trips: usize,
    pub(super) rules: Vec<Rule>,
    /// For each effect of a trip, the rules of its operands.
    pub(super) operands: Vec<Vec<usize>>,
    /// The results that are shifted out: an effect of the trip, the result's number and its type.
    pub(super) outputs: Vec<(usize, usize, Ty)>,
}

struct Planner<'a> {
    function: &'a Function,
    trace: &'a Trace,
    plan: Plan,
    known: FxHashMap<Vec<Value>, Option<usize>>,
    is_early: FxHashMap<Value, bool>,
}

impl Plan {
    /// The plan for as many of the trips as can share a loop with few shifts.
    pub(super) fn longest(
        function: &Function,
        trace: &Trace,
        start: usize,
        period: usize,
        mut trips: usize,
        trip_weight: usize,
    ) -> Option<Self> {
        while trips >= LEAST_TRIPS {
            let plan =
                Self { start, period, trips, rules: vec![], operands: vec![], outputs: vec![] };
            let (known, is_early) = Default::default();
            trips = match (Planner { function, trace, plan, known, is_early }).finish() {
                Some(plan) => match (SHIFTS_PER_WEIGHT * trip_weight).checked_div(plan.rows()) {
                    Some(most) if most < trips => most.max(trips / 2),
                    _ => return Some(plan),
                },
                None => trips / 2,
            };
        }
        None
    }

    /// The rows of registers that shift.
    fn rows(&self) -> usize {
        self.outputs.len()
            + self.rules.iter().filter(|rule| matches!(rule, Rule::Listed(_))).count()
    }
}

impl Planner<'_> {
    fn finish(mut self) -> Option<Plan> {
        let Plan { start, period, trips, .. } = self.plan;
        let end = start + period * trips;
        for own in 0..period {
            let effects = self.trace.effects[start + own..end].iter().step_by(period);
            let lists: Vec<Values> =
                effects.clone().map(|effect| effect.operands(self.function)).collect();
            let rules = self.rules_for(&lists, MAX_DEPTH)?;
            self.plan.operands.push(rules);
            // Only the parts of a whole can be shifted out.
            let is_whole = |effect: &Effect| self.function[effect.value].ty == Ty::Unit;
            if effects
                .clone()
                .any(|effect| is_whole(effect) && self.trace.outlasts(effect.value, end))
            {
                return None;
            }
            for &(number, value) in effects.flat_map(|effect| &effect.results) {
                let output = (own, number, self.function[value].ty);
                if self.trace.outlasts(value, end) && !self.plan.outputs.contains(&output) {
                    self.plan.outputs.push(output);
                }
            }
        }
        Some(self.plan)
    }

    /// Takes each trip's operands.
    fn rules_for(&mut self, lists: &[Values], depth: usize) -> Option<Vec<usize>> {
        let column = |index: usize| lists.iter().map(|operands| operands[index]).collect();
        (0..lists[0].len()).map(|index| self.rule_for(column(index), depth)).collect()
    }

    fn rule_for(&mut self, column: Vec<Value>, depth: usize) -> Option<usize> {
        if let Some(&known) = self.known.get(&column) {
            return known;
        }
        let ty = self.function[column[0]].ty;
        if column.iter().any(|&value| self.function[value].ty != ty) {
            return None;
        }
        let rule = self.leaf(&column).or_else(|| self.computed(&column, depth.checked_sub(1)?));
        let number = rule.map(|rule| self.add(rule));
        self.known.insert(column, number);
        number
    }

    fn add(&mut self, rule: Rule) -> usize {
        self.plan.rules.push(rule);
        self.plan.rules.len() - 1
    }

    fn leaf(&mut self, column: &[Value]) -> Option<Rule> {
        let (first, Plan { start, period, .. }) = (column[0], &self.plan);
        // The result that all these are, if they come from the first trips in turn.
        let result = |values: &[Value]| {
            let mut sources = values.iter().enumerate().map(|(trip, value)| {
                let (effect, number) = *self.trace.sources.get(value)?;
                Some((
                    effect.checked_sub(start + trip * period).filter(|own| own < period)?,
                    number,
                ))
            });
            let first = sources.next()??;
            sources.all(|other| other == Some(first)).then_some(first)
        };
        match (result(column), result(&column[1..])) {
            (Some((effect, number)), _) => Some(Rule::Result { effect, number }),
            (_, Some((effect, number))) if self.is_early(first, MAX_DEPTH) => {
                Some(Rule::Carried { first, effect, number })
            }
            _ if column.iter().all(|&value| value == first) => {
                self.is_early(first, MAX_DEPTH).then_some(Rule::Fixed(first))
            }
            _ => {
                let constants = column.iter().map(|&value| self.function.as_constant(value));
                steps(self.function[first].ty, &constants.collect::<Option<Vec<_>>>()?)
            }
        }
    }

    /// Follows arithmetic, unless one row of early values would stand for several.
    fn computed(&mut self, column: &[Value], depth: usize) -> Option<Rule> {
        let (rules, rows) = (self.plan.rules.len(), self.plan.rows());
        let followed = self.offsets(column, depth).or_else(|| self.alike(column, depth));
        let is_good = followed.is_some() && self.plan.rows() <= rows + 1;
        if is_good || !column.iter().all(|&value| self.is_early(value, MAX_DEPTH)) {
            return followed;
        }
        if self.plan.rules.len() > rules {
            self.plan.rules.truncate(rules);
            self.known.retain(|_, rule| rule.is_none_or(|rule| rule < rules));
        }
        Some(Rule::Listed(column.to_vec()))
    }

    /// Sums with constants in steps, of which the folder has dropped a zero.
    fn offsets(&mut self, column: &[Value], depth: usize) -> Option<Rule> {
        let ty = self.function[column[0]].ty;
        let (op, offsets, bases) = [Scalar::Add, Scalar::Or].into_iter().find_map(|op| {
            let split =
                |&value: &Value| self.function.with_constant(value, op).unwrap_or((value, 0));
            let (bases, offsets): (Vec<Value>, Vec<u64>) = column.iter().map(split).unzip();
            Some((op, steps(ty, &offsets).filter(|_| bases != column)?, bases))
        })?;
        let operands = vec![self.rule_for(bases, depth)?, self.add(offsets)];
        Some(Rule::Pure(Op::Scalar(op), ty, operands))
    }

    fn alike(&mut self, column: &[Value], depth: usize) -> Option<Rule> {
        let (ops, lists): (Vec<Op>, Vec<Values>) =
            column.iter().map(|&value| self.trace.operation(self.function, value)).unzip();
        let is_alike = matches!(ops[0], Op::Scalar(_) | Op::Number(_))
            && ops
                .iter()
                .zip(&lists)
                .all(|(&op, list)| op == ops[0] && list.len() == lists[0].len());
        let operands = self.rules_for(is_alike.then_some(&lists)?, depth)?;
        Some(Rule::Pure(ops[0], self.function[column[0]].ty, operands))
    }

    /// Whether a value can be computed before the loop.
    fn is_early(&mut self, value: Value, depth: usize) -> bool {
        if self.trace.precedes(value, self.plan.start) {
            return true;
        }
        if let Some(&known) = self.is_early.get(&value) {
            return known;
        }
        let is_early = depth > 0
            && !self.trace.sources.contains_key(&value)
            && self
                .trace
                .operation(self.function, value)
                .1
                .iter()
                .all(|&arg| self.is_early(arg, depth - 1));
        self.is_early.insert(value, is_early);
        is_early
    }
}

fn steps(ty: Ty, constants: &[u64]) -> Option<Rule> {
    let difference = |pair: &[u64]| pair[1].wrapping_sub(pair[0]) & ty.mask();
    let step = difference(constants);
    (ty != Ty::Bool && constants.windows(2).all(|pair| difference(pair) == step))
        .then_some(Rule::Steps { ty, first: constants[0], step })
}
