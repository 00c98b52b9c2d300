//! Finds out whether walking the regions in order would open a barrier too soon.
//!
//! A barrier waits until the threads that miss it have exited. In the predicated walk such an
//! *early-exit* thread only idles, and does the rest of its work after the barrier has opened. That can
//! be seen if the work touches memory that threads both read and write:
//!
//! ```text
//! if (tid >= 5) { barrier; x = shared[0]; }    // must see the store of threads 0 to 4,
//! shared[tid] = 1;                             // which the walk comes to only here
//! ```

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::uniformity::{Uniformities, Uniformity, break_uniformity};
use crate::front::Kernel;
use crate::ir::image::TexelOp;
use crate::ir::{Area, Block, Cfg, Collective, Function, IdMap, Op, Space, Value};
use crate::ir::{Node, Structured};

pub(crate) fn holds_barrier(function: &Function, nodes: &[Node]) -> bool {
    nodes.iter().any(|node| match node {
        Node::Inst(value) => is_barrier(function[*value].op),
        Node::If { arms, .. } => arms.iter().any(|arm| holds_barrier(function, arm)),
        Node::Loop(body) => holds_barrier(function, body),
        Node::Break => false,
    })
}

fn is_barrier(op: Op) -> bool {
    matches!(op.collective(), Some(Collective::Barrier(_)))
}

/// The position of a barrier that the walk would pass before the threads that miss it have finished. Needs a
/// kernel without conflicts among each group of `walkers`.
pub(crate) fn find_late_exit(
    kernel: &Kernel,
    tree: &Structured,
    uniformity: &Uniformities,
    walkers: Uniformity,
) -> Option<u32> {
    let function = &tree.function;
    let mut walk = Walk {
        function,
        uniformity,
        walkers,
        times: function.insts.table(0),
        now: 0,
        divergences: Vec::new(),
    };
    walk.visit(&tree.body, false);
    let (cfg, times) = (Cfg::new(function), &walk.times);
    let contested = contested_memory(kernel, function);
    let is_contested = |op| memory_of(kernel, op).is_some_and(|memory| contested.contains(&memory));
    let first_barrier = least_ahead(function, &cfg, is_barrier, |value| times[value]);
    let last_touch = least_ahead(function, &cfg, is_contested, |value| Reverse(times[value]));
    walk.divergences.iter().find_map(|&block| {
        let [one, other] = function[block].end.edges() else { return None };
        let (barrier, leaving) = match (first_barrier[one.to], first_barrier[other.to]) {
            (Some(barrier), None) => (barrier, other.to),
            (None, Some(barrier)) => (barrier, one.to),
            _ => return None,
        };
        (times[last_touch[leaving]?] > times[barrier]).then_some(function[barrier].position)
    })
}

/// Numbers the instructions in the order of the predicated scheme.
struct Walk<'a> {
    function: &'a Function,
    uniformity: &'a Uniformities,
    walkers: Uniformity,
    times: IdMap<Value, u32>,
    now: u32,
    /// The blocks at whose branch some threads may leave while others wait.
    divergences: Vec<Block>,
}

impl Walk<'_> {
    /// `apart` says that threads which skip these nodes may be on their way to a barrier. They
    /// cannot be if the nodes hold one: that would be a conflict.
    fn visit(&mut self, nodes: &[Node], apart: bool) {
        for node in nodes {
            match node {
                Node::Inst(value) => {
                    self.now += 1;
                    self.times[*value] = self.now;
                }
                Node::If { condition, arms, origin } => {
                    let diverges = apart || self.uniformity[*condition] > self.walkers;
                    self.divergences.extend(origin.filter(|_| diverges));
                    let mut ways =
                        arms.each_ref().map(|arm| (holds_barrier(self.function, arm), arm));
                    ways.sort_by_key(|&(waits, _)| waits);
                    ways.into_iter().for_each(|(waits, arm)| self.visit(arm, diverges && !waits));
                }
                Node::Loop(body) => {
                    let diverges =
                        apart || break_uniformity(body, self.uniformity) > Some(self.walkers);
                    self.visit(body, diverges && !holds_barrier(self.function, body));
                }
                Node::Break => {}
            }
        }
    }
}

/// For each block, the least of the wanted instructions that a thread can reach from its start.
fn least_ahead<K: Ord>(
    function: &Function,
    cfg: &Cfg,
    is_wanted: impl Fn(Op) -> bool,
    key: impl Fn(Value) -> K,
) -> IdMap<Block, Option<Value>> {
    let in_block = |&block: &Block| function[block].insts.iter().map(move |&value| (value, block));
    let mut wanted: Vec<_> = cfg
        .order
        .iter()
        .flat_map(in_block)
        .filter(|&(value, _)| is_wanted(function[value].op))
        .collect();
    wanted.sort_by_key(|&(value, _)| key(value));
    let (mut least, mut pending) = (function.blocks.table(None), Vec::new());
    for (value, block) in wanted {
        pending.push(block);
        while let Some(block) = pending.pop() {
            if least[block].is_none() {
                least[block] = Some(value);
                pending.extend(&cfg.predecessors[block]);
            }
        }
    }
    least
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Memory {
    Space(Space),
    /// All as one, since two descriptors may show the same image.
    Surfaces,
}

/// What the operation touches that the kernel's other threads can too.
fn memory_of(kernel: &Kernel, op: Op) -> Option<Memory> {
    if let Op::Texel(TexelOp::Read | TexelOp::Write | TexelOp::Reduce(_), _) = op {
        return Some(Memory::Surfaces);
    }
    match op.access()?.space {
        Space::Bytes(Area::Surface(_)) => Some(Memory::Surfaces),
        Space::Bytes(_) if kernel.buffers_may_overlap() => Some(Memory::Space(Space::Global)),
        space @ (Space::Shared | Space::Bytes(_) | Space::Device) => Some(Memory::Space(space)),
        _ => None,
    }
}

/// The memory that the kernel both reads and writes.
fn contested_memory(kernel: &Kernel, function: &Function) -> FxHashSet<Memory> {
    let (mut read, mut written) = (FxHashSet::default(), FxHashSet::default());
    for (_, inst) in function.insts.iter() {
        // An atomic whose result nothing uses only writes.
        read.extend(inst.args.iter().filter_map(|&arg| memory_of(kernel, function[arg].op)));
        if !matches!(inst.op, Op::Load(_) | Op::Texel(TexelOp::Read, _)) {
            written.extend(memory_of(kernel, inst.op));
        }
    }
    &read & &written
}
