//! Barriers and warp operations, on a device that knows only workgroups and subgroups.
//!
//! A kernel gets the cheapest scheme that is right for it:
//! 1. *Direct*: every meeting is reached by the whole block together.
//! 2. *Predicated*: the whole block walks through the regions that hold meetings, each thread with a
//!    flag that says whether it is really there. Then it is as the first.
//! 3. *Scheduled*: threads may wait for one another at different places, so the kernel is cut at
//!    its meetings and run in rounds.

mod batches;
mod board;
mod conflicts;
mod demand;
mod leavers;
mod polling;
mod predicated;
mod rounds;
mod saved;
mod scheduled;
#[cfg(test)]
mod tests;
mod together;
pub(crate) mod uniformity;

use self::uniformity::{Level, Levels};
use crate::Feature;
use crate::ir::{BarrierKind, Function, Meeting, Op, Order, Value};
use crate::job::Job;
use crate::manifest::SchemeKind;
use crate::regions::{Structured, make_reducible, structurize};

/// Replaces every `Meet`, and records the scheme.
pub(crate) fn run_meetings(job: &mut Job, function: Function) -> Function {
    let meets = function.placed().any(|(_, inst)| matches!(inst.op, Op::Meet(_)));
    let may_poll = function.placed().any(|(_, inst)| {
        matches!(inst.op, Op::Fence(_))
            || inst.op.access().is_some_and(|access| access.order != Order::Weak)
    });
    if !meets && !may_poll && !job.shape.resumable {
        return function;
    }
    let function = make_reducible(function);
    let polls = polling::find_polls(&function);
    job.scheme.waits_on_other_blocks = polls.iter().any(|poll| poll.is_global);
    let special_barrier = || {
        function
            .placed()
            .find(|&(value, _)| is_special_barrier(job, &function, value))
            .map(|(_, inst)| inst.position)
    };
    let mut forced_by = polls.first().map(|poll| poll.position).or_else(special_barrier);

    if forced_by.is_none() && !job.shape.resumable {
        if !meets {
            return function;
        }
        let analysed = Analysed::new(job, function.clone());
        forced_by = conflicts::find_conflict(&analysed.tree, &analysed.levels)
            .or_else(|| leavers::find_late_leaver(&analysed.tree, &analysed.levels));
        if forced_by.is_none() {
            return match demand::shorten_shuffles(job, &function) {
                Some(shortened) => {
                    run_in_order(job, Analysed::new(job, shortened.clone()), shortened)
                }
                None => run_in_order(job, analysed, function),
            };
        }
    }
    record(job, SchemeKind::Scheduled, forced_by);
    scheduled::schedule(job, function, &polls)
}

struct Analysed {
    tree: Structured,
    levels: Levels,
}

impl Analysed {
    fn new(job: &Job, function: Function) -> Self {
        let tree = structurize(function);
        Self { levels: uniformity::find_levels(job, &tree), tree }
    }
}

/// The direct or the predicated scheme.
fn run_in_order(
    job: &mut Job,
    Analysed { tree, levels }: Analysed,
    function: Function,
) -> Function {
    // Vulkan keeps a subgroup together in other than uniform control flow only by extension.
    job.relies_on_subgroup_reconvergence = together::subgroup_size(job) == Some(32)
        && job.target.has(Feature::ShaderSubgroupUniformControlFlow);
    let warp_needs = if job.relies_on_subgroup_reconvergence { Level::Warp } else { Level::Block };
    let function = match predicated::first_stray(&tree, &levels, warp_needs) {
        None => predicated::all_active(function),
        Some(position) => {
            record(job, SchemeKind::Predicated, Some(position));
            predicated::predicate(tree, &levels, warp_needs)
        }
    };
    together::expand(job, function)
}

fn record(job: &mut Job, kind: SchemeKind, position: Option<u32>) {
    job.scheme.kind = kind;
    job.scheme.forced_by_line = position.map(|position| job.module.sources.line(position).1);
}

/// Whether it is a barrier that does not simply stop the whole block.
fn is_special_barrier(job: &Job, function: &Function, value: Value) -> bool {
    let Op::Meet(Meeting::Barrier(kind)) = function[value].op else { return false };
    let [number, count] = [0, 1].map(|index| function.as_constant(function[value].args[index]));
    let everyone = job.threads().map(|threads| u64::from(threads.next_multiple_of(32)));
    kind == BarrierKind::Arrive
        || number.is_none()
        || count.is_none()
        || (count != Some(0) && count != everyone)
}
