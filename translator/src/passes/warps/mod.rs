//! *Collectives*, which are barriers and warp operations, on a device that knows only workgroups and
//! subgroups.
//!
//! A kernel gets the cheapest scheme that is proved right for it:
//! 1. *Direct*: the whole block reaches every collective together.
//! 2. *Predicated*: the whole block walks through the regions that hold divergent collectives, each
//!    thread with a flag that says whether it is really there. Then it is as the first.
//! 3. *Scheduled*: threads may wait for one another at different places, or in a loop, so the kernel is
//!    cut there and run in rounds: by warps if each stays together, and else by threads.
//!
//! Under the first two, warps may also be `packed`. The proofs are in `analysis`: `uniformity`,
//! `conflicts`, `early_exits` and `waits`.

mod batches;
mod by_threads;
mod by_warps;
mod carried;
mod direct;
mod exchange_buffer;
mod gates;
mod packed;
mod pieces;
mod polls;
mod predicated;
mod recompute;
mod rounds;
mod saved;
mod shuffles;
mod survey;

pub(crate) use self::carried::carry_values;
use self::predicated::Walkers;
use super::optimize::simplify;
use super::regions::{make_reducible, structurize};
use super::rolling::roll_loops;
use crate::Feature;
use crate::analysis::uniformity::{self, Uniformities, Uniformity};
use crate::analysis::waits::{self, Wait};
use crate::analysis::{conflicts, early_exits};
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
    /// The threads that an invocation runs.
    pub(crate) packed: u32,
    /// Bytes of `Space::Exchange`.
    pub(crate) exchange_bytes: u32,
}

impl Collectives {
    fn new(kernel: &Kernel, kind: SchemeKind, forced_by: Option<u32>) -> Self {
        let forced_by_line = forced_by.map(|position| kernel.module.sources.line(position).1);
        Self {
            scheme: Scheme { kind, forced_by_line, waits_on_other_blocks: false, by_warps: false },
            subgroup_size: None,
            relies_on_reconvergence: false,
            packed: 1,
            exchange_bytes: 0,
        }
    }

    /// Whether threads pass words through exchange memory alone.
    pub(crate) fn avoids_subgroups(&self) -> bool {
        self.subgroup_size.is_none() && self.exchange_bytes > direct::BUFFERS_START
    }

    fn in_order(kernel: &Kernel, divergent: Option<u32>) -> Self {
        let kind = if divergent.is_some() { SchemeKind::Predicated } else { SchemeKind::Direct };
        Self::new(kernel, kind, divergent)
    }
}

/// Replaces every `Op::Collective`.
pub(crate) fn expand_collectives(kernel: &Kernel, function: Function) -> (Function, Collectives) {
    let has_collectives = function.placed().any(|(_, inst)| matches!(inst.op, Op::Collective(_)));
    let unchanged = |function| (function, Collectives::in_order(kernel, None));
    let may_wait = || function.accesses().next().is_some() && Cfg::new(&function).has_cycle();
    if !has_collectives && !kernel.shape.resumable && !may_wait() {
        return unchanged(function);
    }
    let mut function = make_reducible(batches::share_aligned_exchanges(function));
    batches::drop_idle_syncs(&mut function);
    let waits = waits::find_waits(&function);
    let special_barrier = (function.placed())
        .find(|&(value, _)| is_special_barrier(kernel, &function, value))
        .map(|(_, inst)| inst.position);
    let mut forced_by = waits.first().map(|wait| wait.position).or(special_barrier);

    if special_barrier.is_none() && !kernel.shape.resumable {
        let without_waits = match waits[..] {
            [] if !has_collectives => return unchanged(function),
            [] => Some(function.clone()),
            _ => polls::poll_as_block(kernel, &function, &waits).map(simplify),
        };
        if let Some(analysed) = without_waits.map(|function| Analysed::new(kernel, function)) {
            match analysed.find_obstacle(kernel, Uniformity::Block) {
                None => return run_in_order(kernel, analysed.shorten(kernel)),
                obstacle => forced_by = forced_by.or(obstacle),
            }
        }
    }
    if kernel.shape.resumable {
        return schedule(kernel, function, &waits, forced_by);
    }
    // Once it is cut into pieces, it has variables and cannot be rolled.
    let function = roll_loops(function);
    let waits = waits::find_waits(&function);
    schedule(kernel, function, &waits, forced_by)
}

/// Whether a subgroup meets again after a branch even where the workgroup has parted. Vulkan promises
/// that only by extension.
fn reconverges(kernel: &Kernel) -> bool {
    kernel.target.lockstep || kernel.target.has(Feature::ShaderSubgroupUniformControlFlow)
}

/// The direct or the predicated scheme.
fn run_in_order(kernel: &Kernel, analysed: Analysed) -> (Function, Collectives) {
    if let Some(packed) = run_packed(kernel, &analysed) {
        return packed;
    }
    let is_subgroup = direct::subgroup_size(kernel) == Some(32) && reconverges(kernel);
    let warp_operations = if is_subgroup { Uniformity::Warp } else { Uniformity::Block };
    let (function, divergent) =
        analysed.predicate(kernel, Walkers { barriers: Uniformity::Block, warp_operations });
    let direct::Expanded { function, subgroup_size, exchange_bytes } =
        direct::expand(kernel, function, |_| true);
    let relies_on_reconvergence = is_subgroup && subgroup_size.is_some();
    let chosen = Collectives::in_order(kernel, divergent);
    (function, Collectives { subgroup_size, relies_on_reconvergence, exchange_bytes, ..chosen })
}

fn run_packed(kernel: &Kernel, analysed: &Analysed) -> Option<(Function, Collectives)> {
    const WALKERS: Walkers =
        Walkers { barriers: Uniformity::Block, warp_operations: Uniformity::Warp };
    let packed = packed::threads_per_invocation(kernel, &analysed.function)
        .filter(|_| reconverges(kernel))?;
    let (function, divergent) =
        Analysed::new(kernel, analysed.function.clone()).predicate(kernel, WALKERS);
    // Predication leaves no divergent collective, but the analysis must see that again.
    let Analysed { tree, uniformity, .. } = Analysed::new(kernel, function);
    if predicated::first_divergent(&tree, &uniformity, WALKERS).is_some() {
        return None;
    }
    let direct::Expanded { function, exchange_bytes, .. } =
        direct::expand(kernel, packed::pack(kernel, &tree, &uniformity, packed), |_| true);
    let collectives = Collectives {
        subgroup_size: direct::subgroup_size(kernel),
        relies_on_reconvergence: true,
        packed,
        exchange_bytes,
        ..Collectives::in_order(kernel, divergent)
    };
    Some((function, collectives))
}

fn schedule(
    kernel: &Kernel,
    function: Function,
    waits: &[Wait],
    forced_by: Option<u32>,
) -> (Function, Collectives) {
    let by_warps =
        reconverges(kernel).then(|| by_warps::schedule(kernel, &function, waits)).flatten();
    let mut collectives = Collectives {
        subgroup_size: direct::subgroup_size(kernel),
        relies_on_reconvergence: by_warps.is_some(),
        ..Collectives::new(kernel, SchemeKind::Scheduled, forced_by)
    };
    collectives.scheme.by_warps = by_warps.is_some();
    collectives.scheme.waits_on_other_blocks = waits.iter().any(|wait| wait.is_global);
    let (function, exchange_bytes) =
        by_warps.unwrap_or_else(|| by_threads::schedule(kernel, function, waits));
    (function, Collectives { exchange_bytes, ..collectives })
}

/// A function with its region tree, in which the instructions keep their numbers.
struct Analysed {
    function: Function,
    tree: Structured,
    uniformity: Uniformities,
}

impl Analysed {
    fn new(kernel: &Kernel, function: Function) -> Self {
        let tree = structurize(function.clone());
        Self { uniformity: uniformity::find_uniformity(kernel, &tree), tree, function }
    }

    fn reach(&self) -> Uniformities {
        uniformity::find_reach(&self.tree, &self.uniformity)
    }

    /// The position of a collective that keeps each group of `walkers` from going through the regions in order.
    fn find_obstacle(&self, kernel: &Kernel, walkers: Uniformity) -> Option<u32> {
        conflicts::find_conflict(&self.tree, &self.uniformity, walkers)
            .or_else(|| early_exits::find_late_exit(kernel, &self.tree, &self.uniformity, walkers))
    }

    /// Leaves fewer exchanges to cross subgroups.
    fn shorten(self, kernel: &Kernel) -> Self {
        let recomputed = recompute::recompute_exchanges(kernel, &self.function, &self.uniformity);
        let shortened =
            shuffles::shorten_shuffles(kernel, recomputed.as_ref().unwrap_or(&self.function));
        shortened.or(recomputed).map_or(self, |changed| Self::new(kernel, changed))
    }

    /// Also gives the position of the first collective that needed it.
    fn predicate(self, kernel: &Kernel, walkers: Walkers) -> (Function, Option<u32>) {
        let divergent = predicated::first_divergent(&self.tree, &self.uniformity, walkers);
        let function = match divergent {
            None => predicated::all_active(self.function),
            Some(_) => predicated::predicate(self.tree, &self.uniformity, walkers),
        };
        verify(&function, Phase::Predicated, kernel.pointer, "predication");
        (function, divergent)
    }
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
