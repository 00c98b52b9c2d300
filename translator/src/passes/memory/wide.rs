//! Keeps ordered accesses of 16 bytes whole.
//!
//! An NVIDIA GPU makes such an access in one piece, and scans rely on that to pass a status with its
//! value. Vulkan has no atomic so wide, so the two halves are moved under a lock that the address picks:
//!
//! ```text
//! st.relaxed.v2.u64 [p], {a, b}     becomes     lock(p); p[0] = a; p[1] = b; unlock(p)
//! ```
//!
//! Where the kernel has no such write to a space, its reads of that space can meet none, and need no lock.

use smallvec::smallvec;

use crate::ir::*;

fn is_wide(op: Op) -> bool {
    op.access().is_some_and(|access| {
        access.count > 1 && (access.order != Order::Weak || matches!(op, Op::Atomic(..)))
    })
}

/// Needs each access to have its space.
pub(crate) fn lock_wide_accesses(function: Function) -> Function {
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
            return Some(in_halves(b, op, Access { count: 1, ..whole }, args));
        }
        // The lock gives the order.
        let half = Access { count: 1, order: Order::Relaxed, ..whole };
        let low = b.resize(args[0], Ty::B32);
        let key = b.shr_u(low, 4);
        let results: &[Ty] = if matches!(op, Op::Store(_)) { &[] } else { &[Ty::B64; 2] };
        Some(b.locked(key, results, |b| in_halves(b, op, half, args)))
    })
}

fn in_halves(b: &mut Builder, op: Op, half: Access, args: &[Value]) -> Values {
    let addresses = [args[0], b.add(args[0], 8)];
    let store = |b: &mut Builder, halves: &[Value]| {
        addresses.iter().zip(halves).for_each(|(&address, &value)| b.store(half, address, &[value]))
    };
    if let Op::Store(_) = op {
        store(b, &args[1..]);
        return Values::new();
    }
    let old = addresses.map(|address| b.load(half, address)[0]);
    match op {
        Op::Load(_) => {}
        Op::Atomic(_, AtomicOp::Swap) => store(b, &args[1..]),
        Op::Atomic(_, AtomicOp::CompareSwap) => {
            let [low, high] = [0, 1].map(|index| b.eq(old[index], args[1 + index]));
            let matches = b.and(low, high);
            b.when(matches, |b| store(b, &args[3..]));
        }
        other => unreachable!("{other:?} has no form of 16 bytes"),
    }
    smallvec![old[0], old[1]]
}
