//! *Collectives*, which are barriers and warp operations, on a device that knows only workgroups and
//! subgroups.
//!
//! A kernel gets the cheapest scheme that is proved right for it:
//! 1. *Direct*: the whole block reaches every collective together.
//! 2. *Predicated*: the whole block walks through the regions that hold divergent collectives, each
//!    thread with a flag that says whether it is really there. Then it is as the first.
//! 3. *Scheduled*: threads may wait for one another at different places, or in a loop, so the kernel is
//!    cut there and run in rounds.
//!
//! The proofs are in `analysis`: `uniformity`, `conflicts`, `early_exits` and `waits`.

mod batches;
mod direct;
mod exchange_buffer;
mod predicated;
mod recompute;
mod rounds;
mod saved;
mod scheduled;
mod shuffles;
mod survey;

use super::regions::{make_reducible, structurize};
use crate::Feature;
use crate::analysis::uniformity::{self, Uniformities, Uniformity};
use crate::analysis::{conflicts, early_exits, waits};
use crate::front::Kernel;
use crate::ir::{BarrierKind, Cfg, Collective, Function, Op, Phase, Structured, Value, verify};
use crate::manifest::{Scheme, SchemeKind};

/// How a kernel's collectives run, and what that asks of the device.
pub(crate) struct Collectives {
    pub(crate) scheme: Scheme,
    /// The size of the full subgroups that the code relies on.
    pub(crate) subgroup_size: Option<u32>,
    /// Whether subgroup operations stand where only their own subgroup is sure to be together.
    pub(crate) relies_on_reconvergence: bool,
    /// Bytes of `Space::Exchange`.
    pub(crate) exchange_bytes: u32,
}

impl Collectives {
    fn new(kernel: &Kernel, kind: SchemeKind, forced_by: Option<u32>) -> Self {
        let forced_by_line = forced_by.map(|position| kernel.module.sources.line(position).1);
        let scheme = Scheme { kind, forced_by_line, waits_on_other_blocks: false };
        Self { scheme, subgroup_size: None, relies_on_reconvergence: false, exchange_bytes: 0 }
    }
}

/// Replaces every `Op::Collective`.
pub(crate) fn expand_collectives(kernel: &Kernel, function: Function) -> (Function, Collectives) {
    let has_collectives = function.placed().any(|(_, inst)| matches!(inst.op, Op::Collective(_)));
    let unchanged = |function| (function, Collectives::new(kernel, SchemeKind::Direct, None));
    let may_wait = || function.accesses().next().is_some() && Cfg::new(&function).has_cycle();
    if !has_collectives && !kernel.shape.resumable && !may_wait() {
        return unchanged(function);
    }
    let mut function = make_reducible(function);
    batches::drop_idle_syncs(&mut function);
    let waits = waits::find_waits(&function);
    let special_barrier = || {
        function
            .placed()
            .find(|&(value, _)| is_special_barrier(kernel, &function, value))
            .map(|(_, inst)| inst.position)
    };
    let mut forced_by = waits.first().map(|wait| wait.position).or_else(special_barrier);

    if forced_by.is_none() && !kernel.shape.resumable {
        if !has_collectives {
            return unchanged(function);
        }
        let analysed = Analysed::new(kernel, function.clone());
        forced_by = conflicts::find_conflict(&analysed.tree, &analysed.uniformity)
            .or_else(|| early_exits::find_late_exit(kernel, &analysed.tree, &analysed.uniformity));
        if forced_by.is_none() {
            let recomputed =
                recompute::recompute_exchanges(kernel, &function, &analysed.uniformity);
            let shortened =
                shuffles::shorten_shuffles(kernel, recomputed.as_ref().unwrap_or(&function));
            return match shortened.or(recomputed) {
                Some(changed) => {
                    run_in_order(kernel, Analysed::new(kernel, changed.clone()), changed)
                }
                None => run_in_order(kernel, analysed, function),
            };
        }
    }
    let mut collectives = Collectives::new(kernel, SchemeKind::Scheduled, forced_by);
    collectives.scheme.waits_on_other_blocks = waits.iter().any(|wait| wait.is_global);
    let (function, exchange_bytes) = scheduled::schedule(kernel, function, &waits);
    (
        function,
        Collectives { exchange_bytes, subgroup_size: direct::subgroup_size(kernel), ..collectives },
    )
}

struct Analysed {
    tree: Structured,
    uniformity: Uniformities,
}

impl Analysed {
    fn new(kernel: &Kernel, function: Function) -> Self {
        let tree = structurize(function);
        Self { uniformity: uniformity::find_uniformity(kernel, &tree), tree }
    }
}

/// The direct or the predicated scheme.
fn run_in_order(
    kernel: &Kernel,
    Analysed { tree, uniformity }: Analysed,
    function: Function,
) -> (Function, Collectives) {
    // Vulkan keeps a subgroup together in other than uniform control flow only by extension.
    let relies_on_reconvergence = direct::subgroup_size(kernel) == Some(32)
        && kernel.target.has(Feature::ShaderSubgroupUniformControlFlow);
    let warp_needs = if relies_on_reconvergence { Uniformity::Warp } else { Uniformity::Block };
    let divergent = predicated::first_divergent(&tree, &uniformity, warp_needs);
    let (kind, function) = match divergent {
        None => (SchemeKind::Direct, predicated::all_active(function)),
        Some(_) => (SchemeKind::Predicated, predicated::predicate(tree, &uniformity, warp_needs)),
    };
    verify(&function, Phase::Predicated, kernel.pointer, "predication");
    let direct::Expanded { function, subgroup_size, exchange_bytes } =
        direct::expand(kernel, function);
    let chosen = Collectives::new(kernel, kind, divergent);
    (function, Collectives { subgroup_size, relies_on_reconvergence, exchange_bytes, ..chosen })
}

/// Whether it is a barrier that does not simply stop the whole block.
fn is_special_barrier(kernel: &Kernel, function: &Function, value: Value) -> bool {
    let Op::Collective(Collective::Barrier(kind)) = function[value].op else { return false };
    let [number, count] = [0, 1].map(|index| function.as_constant(function[value].args[index]));
    let everyone = kernel.threads().map(|threads| u64::from(threads.next_multiple_of(32)));
    kind == BarrierKind::Arrive
        || number.is_none()
        || count.is_none()
        || (count != Some(0) && count != everyone)
}
