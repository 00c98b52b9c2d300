//! `wgmma.wait_group`.
//!
//! Each warp computes its own rows of a product at once, so a warp has nothing of its own to wait for. But
//! on NVIDIA's GPUs the wait covers the whole warpgroup, and one thread may then tell a producer that the
//! factors can be overwritten. So the wait is a barrier of the warpgroup, unless every path from it comes to
//! another barrier before it can tell or overwrite anything.

use rustc_hash::FxHashSet;

use super::Lowering;
use super::cluster::CLUSTER_BARRIER;
use crate::ir::{BarrierKind, Block, Build, Collective, Function, Op, Order, Space, Ty, Value};

const THREADS: u32 = 128;
pub(crate) const FIRST_WARPGROUP_BARRIER: u64 = CLUSTER_BARRIER as u64 + 1;

impl Lowering<'_, '_> {
    pub(super) fn wait_for_warpgroup(&mut self) {
        let thread = self.kernel.thread_index(&mut self.b);
        let group = self.div_u(thread, u64::from(THREADS));
        let args = [self.add(group, FIRST_WARPGROUP_BARRIER), self.word(THREADS)];
        let barrier =
            self.push(Op::Collective(Collective::Barrier(BarrierKind::Sync)), Ty::Unit, &args);
        self.warpgroup_waits.push((self.b.block(), barrier));
    }

    pub(super) fn drop_idle_warpgroup_waits(&mut self) {
        for (block, barrier) in std::mem::take(&mut self.warpgroup_waits) {
            let index = self.function[block]
                .insts
                .iter()
                .position(|&value| value == barrier)
                .expect("it was put there");
            if !may_release(&self.function, block, index + 1) {
                self.function.blocks[block].insts.remove(index);
            }
        }
    }
}

fn may_release(function: &Function, block: Block, first: usize) -> bool {
    let verdict = |&value: &Value| match function[value].op {
        Op::Collective(Collective::Barrier(BarrierKind::Arrive)) => Some(true),
        Op::Collective(Collective::Barrier(_)) => {
            let count = function.as_constant(function[value].args[1]);
            Some(count.is_none_or(|count| count % u64::from(THREADS) != 0))
        }
        Op::Store(access) | Op::Atomic(access, _) => (access.order != Order::Weak
            || matches!(access.space, Space::Shared | Space::Generic))
        .then_some(true),
        _ => None,
    };
    let (mut pending, mut seen) = (vec![(block, first)], FxHashSet::default());
    while let Some((block, first)) = pending.pop() {
        match function[block].insts[first..].iter().find_map(verdict) {
            Some(true) => return true,
            Some(false) => {}
            None => {
                let next = function[block].end.edges().iter().filter(|edge| seen.insert(edge.to));
                pending.extend(next.map(|edge| (edge.to, 0)));
            }
        }
    }
    false
}
