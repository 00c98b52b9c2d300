//! Refuses a kernel that orders memory between blocks, on a driver that cannot.
//!
//! MoltenVK marks no buffer as coherent, so a block may read stale data whatever fences stand before it.

use crate::Problem;
use crate::error::Diagnostic;
use crate::front::Kernel;
use crate::ir::{Function, Op, Order, Scope};

/// The position of the first fence, acquire or release that reaches past the block.
pub(crate) fn first_device_ordering(function: &Function) -> Option<u32> {
    let orders = |op: Op| match op.access() {
        Some(access) => {
            access.scope == Scope::Device
                && matches!(access.order, Order::Acquire | Order::Release | Order::AcquireRelease)
        }
        None => op == Op::Fence(Scope::Device),
    };
    function.placed().find(|(_, inst)| orders(inst.op)).map(|(_, inst)| inst.position)
}

pub(crate) fn refuse_lost_ordering(kernel: &Kernel, function: &Function) -> Result<(), Diagnostic> {
    let position = kernel.target.faults.drops_ordering.then(|| first_device_ordering(function));
    position.flatten().map_or(Ok(()), |position| {
        let advice = "this driver cannot order memory between blocks, as fences, acquires, releases and \
                      64-bit atomics need";
        Err(kernel.refuse(Problem::unsupported("ordering at the device's scope", Some(advice)), position))
    })
}
