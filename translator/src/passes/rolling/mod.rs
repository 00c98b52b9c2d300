//! Rolls runs of like operations back into loops. Compilers unroll, and a driver's time to compile
//! grows faster than the number of memory accesses.
//!
//! ```text
//! x0 = load(p);      atomic_add(q, x0);
//! x1 = load(p + 64); atomic_add(q + 4, x1);     becomes     for i: atomic_add(q + 4 * i, load(p + 64 * i))
//! ...
//! ```
//!
//! The loop has the same effects in the same order, and `plan` proves that each has the same operands.
//! A value that follows no rule goes in or out through a row of registers that shifts on each trip. That
//! costs time, so only large kernels are rolled, and only where the shifts are few beside the accesses.

mod emit;
mod plan;
mod trace;

use self::plan::Plan;
use self::trace::Trace;
use super::optimize::simplify;
use crate::ir::*;

/// A kernel of no more weight than this compiles quickly as it is.
const LARGE_KERNEL: usize = 200;
/// A trip must weigh this much, to pay for going round.
const LEAST_TRIP: usize = 8;
const LEAST_TRIPS: usize = 3;
/// The operations of one trip.
const LONGEST_PERIOD: usize = 64;
/// The plans that are tried may cover each operation this many times, which keeps the search linear.
const EFFORT: usize = 64;

/// What an operation costs a driver to compile, in accesses of one word.
fn weight(op: Op) -> usize {
    match op {
        Op::Atomic(_, AtomicOp::Number { .. } | AtomicOp::Increment | AtomicOp::Decrement) => 8,
        Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => access.count.into(),
        Op::Barrier(_) | Op::Texel(..) => 4,
        Op::Subgroup(_) => 1,
        _ => 0,
    }
}

/// Needs SSA. Leaves a function with variables as it is.
pub(crate) fn roll_loops(function: Function) -> Function {
    let ops = || function.placed().map(|(_, inst)| inst.op);
    if ops().map(weight).sum::<usize>() <= LARGE_KERNEL || ops().any(|op| matches!(op, Op::Set(_)))
    {
        return function;
    }
    let traces = Trace::all(&function);
    let plans: Vec<Vec<Plan>> = traces.iter().map(|trace| find_runs(&function, trace)).collect();
    if plans.iter().all(Vec::is_empty) {
        return function;
    }
    let mut b = Builder::resume(function);
    let copies: Vec<(Value, Value)> = traces
        .iter()
        .zip(&plans)
        .filter(|(_, plans)| !plans.is_empty())
        .flat_map(|(trace, plans)| emit::roll(&mut b, trace, plans))
        .collect();
    copies.into_iter().for_each(|(old, new)| b.function.make_copy(old, new));
    simplify(b.function)
}

/// From each effect on, takes the shortest period that makes a good loop.
fn find_runs(function: &Function, trace: &Trace) -> Vec<Plan> {
    let kinds: Vec<_> = trace.effects.iter().map(|effect| effect.kind(function)).collect();
    let (mut plans, mut start, mut effort) = (Vec::new(), 0, EFFORT * kinds.len());
    while start < kinds.len() {
        let rest = &kinds[start..];
        let mut trip_weight = 0;
        let found = (1..=LONGEST_PERIOD.min(rest.len() / LEAST_TRIPS)).find_map(|period| {
            trip_weight += weight(rest[period - 1].0);
            if trip_weight < LEAST_TRIP {
                return None;
            }
            let trips =
                rest.chunks_exact(period).take_while(|trip| **trip == rest[..period]).count();
            if trips < LEAST_TRIPS {
                return None;
            }
            effort = effort.checked_sub(period * trips)?;
            Plan::longest(function, trace, start, period, trips, trip_weight)
        });
        start += found.as_ref().map_or(1, |plan| plan.period * plan.trips);
        plans.extend(found);
    }
    plans
}
