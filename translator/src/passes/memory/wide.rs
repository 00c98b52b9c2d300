//! Keeps ordered accesses of 16 bytes whole, and those of 8 on a device without 64-bit atomics.
//!
//! An NVIDIA GPU makes such an access in one piece, and scans rely on that to pass a status with its
//! value. Vulkan has no atomic so wide, so the two halves are moved under a lock that the address picks:
//!
//! ```text
//! st.relaxed.v2.u64 [p], {a, b}     becomes     lock(p); p[0] = a; p[1] = b; unlock(p)
//! ```
//!
//! Where the kernel has no such write to a space, its reads of that space can meet none, and need no lock.

use super::atomics::apply;
use crate::Feature;
use crate::front::Kernel;
use crate::ir::*;

/// Needs each access to have its space.
pub(crate) fn lock_wide_accesses(kernel: &Kernel, function: Function) -> Function {
    let has_atomics = kernel.target.has(Feature::ShaderInt64)
        && kernel.target.has(Feature::ShaderBufferInt64Atomics);
    let is_wide = |op: Op| {
        op.access().is_some_and(|access| {
            (access.count > 1 || (access.bytes == 8 && !has_atomics))
                && (access.order != Order::Weak || matches!(op, Op::Atomic(..)))
        })
    };
    let wide = || function.accesses().filter(|(inst, _)| is_wide(inst.op));
    if wide().next().is_none() {
        return function;
    }
    let is_written = |space| {
        wide().any(|(inst, access)| access.space == space && !matches!(inst.op, Op::Load(_)))
    };
    let locked: Vec<Space> =
        [Space::Global, Space::Shared].into_iter().filter(|&space| is_written(space)).collect();
    rewrite(&function, |b, old, args| {
        let op = Some(function[old].op).filter(|&op| is_wide(op))?;
        let whole = op.access()?;
        if !locked.contains(&whole.space) {
            return Some(in_halves(kernel, b, op, Access { count: 1, ..whole }, args));
        }
        // The lock gives the order.
        let half = Access { count: 1, order: Order::Relaxed, ..whole };
        let low = b.resize(args[0], Ty::B32);
        let key = b.shr_u(low, 4);
        let count = if matches!(op, Op::Store(_)) { 0 } else { whole.count.into() };
        Some(b.locked(key, &[Ty::B64; 2][..count], |b| in_halves(kernel, b, op, half, args)))
    })
}

/// An access of 8 bytes has only one half.
fn in_halves(kernel: &Kernel, b: &mut Builder, op: Op, half: Access, args: &[Value]) -> Values {
    let count = op.access().map_or(0, |whole| u64::from(whole.count));
    let addresses: Values = (0..count).map(|index| b.add(args[0], 8 * index)).collect();
    let store = |b: &mut Builder, halves: &[Value]| {
        addresses.iter().zip(halves).for_each(|(&address, &value)| b.store(half, address, &[value]))
    };
    if let Op::Store(_) = op {
        store(b, &args[1..]);
        return Values::new();
    }
    let old: Values = addresses.iter().map(|&address| b.load(half, address)[0]).collect();
    match op {
        Op::Load(_) => {}
        Op::Atomic(_, op) if count == 1 => {
            let new = apply(kernel, b, op, old[0], &args[1..]);
            store(b, &[new]);
        }
        Op::Atomic(_, AtomicOp::Swap) => store(b, &args[1..]),
        Op::Atomic(_, AtomicOp::CompareSwap) => {
            let [low, high] = [0, 1].map(|index| b.eq(old[index], args[1 + index]));
            let matches = b.and(low, high);
            b.when(matches, |b| store(b, &args[3..]));
        }
        other => unreachable!("{other:?} has no form of 16 bytes"),
    }
    old
}
