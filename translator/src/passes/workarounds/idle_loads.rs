//! Works round a driver that loads from a device address once for the whole subgroup when its lanes
//! agree on it, and does so even while no lane is active. A loop that stops at a null pointer then
//! reads through that pointer, and the process crashes.
//!
//! The driver does test each lane if it thinks that their addresses differ:
//!
//! ```text
//! load(p)     becomes     load(p + (lane & zero))
//! ```

use crate::front::Kernel;
use crate::ir::*;

pub(crate) fn spread_device_loads(kernel: &Kernel, function: Function) -> Function {
    let is_device_load = |op| matches!(op, Op::Load(Access { space: Space::Device, .. }));
    if !kernel.target.faults.loads_for_no_lane
        || !function.placed().any(|(_, inst)| is_device_load(inst.op))
    {
        return function;
    }
    rewrite(&function, |b, old, args| {
        let op = Some(function[old].op).filter(|&op| is_device_load(op))?;
        let zero = b.input(Input::DivergentZero);
        let nothing = b.resize(zero, Ty::B64);
        let address = b.add(args[0], nothing);
        Some(b.memory(op, address, &[]))
    })
}
