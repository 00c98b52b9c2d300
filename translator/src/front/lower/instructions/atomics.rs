//! `atom`, `red`, and fences.

use super::memory::ordering;
use crate::front::lower::{Fit, Inst, Kind, Lowering, Modifier as M, Opcode, Row, Type, row};
use crate::ir::numbers::Routine;
use crate::ir::{Access, AtomicOp, Build, Combine, Event, Op, Order, Scope, Space, Ty};

/// The rows for `atom` and for `red`, which has no result, with these operations and types.
macro_rules! both {
    ($($form:literal),*; $($other:expr),* $(,)?) => {&[
        $(
            row("atom", concat!("[relaxed|acquire|release|acq_rel] [$scope] [global|$shared] [L2::cache_hint] ", $form), 3, atomic),
            row("red", concat!("[relaxed|release] [$scope] [global|$shared] [L2::cache_hint] ", $form), 2, atomic),
        )*
        $($other),*
    ]};
}

pub(super) const ROWS: &[Row] = both![
    "and|or|xor b32|b64",
    "add|min|max u32|s32|u64|s64",
    "inc|dec u32",
    "add [v2|v4] f32",
    "add f64",
    "add|min|max noftz [v2|v4|v8] f16|bf16|f16x2|bf16x2";
    row("atom", "[relaxed|acquire|release|acq_rel] [$scope] [global|$shared] [L2::cache_hint] exch b32|b64", 3, atomic),
    row("atom", "[relaxed|acquire|release|acq_rel] [$scope] [global|$shared] cas b16|b32|b64", 4, atomic),
    row("atom", "[relaxed|acquire|release|acq_rel] [$scope] [global|$shared] [L2::cache_hint] exch b128", 3, wide_atomic),
    row("atom", "[relaxed|acquire|release|acq_rel] [$scope] [global|$shared] cas b128", 4, wide_atomic),
    row("membar", "cta|gl|sys", 0, fence),
    row("fence", "[sc|acq_rel|acquire|release] [sync_restrict::shared::cta|sync_restrict::shared::cluster] [mbarrier_init] $scope", 0, fence),
    row("fence", "proxy alias|async|async::generic [acquire|release] [global|$shared|sync_restrict::shared::cta|sync_restrict::shared::cluster] [cluster]", 0, proxy_fence),
    row("fence", "proxy tensormap::generic release $scope", 0, fence),
    row("fence", "proxy tensormap::generic acquire $scope", 2, |l, inst| {
        l.accessed(inst, 0);
        l.immediate(&inst.operands[1]);
        fence(l, inst);
    }),
    row("membar", "proxy alias", 0, proxy_fence),
];

/// The operation that an instruction's modifiers name, on memory in `space`.
pub(super) fn operation(inst: &Inst, ty: Type, space: Space) -> AtomicOp {
    if ty.kind == Kind::Float {
        let element = ty.name.trim_end_matches("x2");
        let routine =
            match inst.pick(&[(M::Add, None), (M::Min, Some(false)), (M::Max, Some(true))]) {
                // Only f32 flushes denormals, and only in global memory.
                None => Routine::atomic_add(element, ty == Type::F32 && space != Space::Shared),
                Some(max) => Routine::atomic_min_max(element, max),
            };
        return AtomicOp::Number { routine, packed: element != ty.name };
    }
    let (min, max) = if ty.is_signed() {
        (Combine::MinS, Combine::MaxS)
    } else {
        (Combine::MinU, Combine::MaxU)
    };
    let combinations = [
        (M::Add, Combine::Add),
        (M::And, Combine::And),
        (M::Or, Combine::Or),
        (M::Xor, Combine::Xor),
        (M::Min, min),
        (M::Max, max),
    ];
    let others = [
        (M::Exch, AtomicOp::Swap),
        (M::Cas, AtomicOp::CompareSwap),
        (M::Inc, AtomicOp::Increment),
        (M::Dec, AtomicOp::Decrement),
    ];
    inst.choose(&combinations).map_or_else(|| inst.pick(&others), AtomicOp::Combine)
}

/// Each element of a vector is an atomic operation of its own.
pub(super) fn atomic(l: &mut Lowering, inst: &Inst) {
    let (ty, first) = (inst.ty(), usize::from(inst.opcode == Opcode::Atom));
    let (space, start) = l.accessed(inst, first);
    let (order, scope) = ordering(l, inst, Order::Relaxed);
    let access = Access::of(space, ty.bytes() as u8).ordered(order, scope);
    let op = Op::Atomic(access, operation(inst, ty, space));
    let replacement = inst.has(M::Cas).then(|| l.source(inst, 3, ty));
    let mut olds = Vec::new();
    for (index, operand) in
        (0..).zip(l.read_vector(&inst.operands[first + 1], ty, inst.lanes(), Fit::Exact))
    {
        let address = l.add(start, index * u64::from(ty.bytes()));
        let operands: Vec<_> = std::iter::once(operand).chain(replacement).collect();
        olds.extend(l.memory(op, address, &operands));
    }
    if first == 1 {
        l.write_vector(&inst.operands[0], ty, Fit::Exact, &olds);
    }
}

/// A swap of 16 bytes, each operand as two halves.
fn wide_atomic(l: &mut Lowering, inst: &Inst) {
    let (space, address) = l.accessed(inst, 1);
    let (order, scope) = ordering(l, inst, Order::Relaxed);
    let access = Access::of(space, 8).times(2).ordered(order, scope);
    let values = &inst.operands[2..if inst.has(M::Cas) { 4 } else { 3 }];
    let halves: Vec<_> =
        values.iter().flat_map(|value| l.read_parts(value, inst.ty(), Fit::Exact)).collect();
    let old = l.memory(Op::Atomic(access, operation(inst, inst.ty(), space)), address, &halves);
    l.write_parts(&inst.operands[0], inst.ty(), Fit::Exact, &old);
}

fn fence(l: &mut Lowering, inst: &Inst) {
    let (_, scope) = ordering(l, inst, Order::AcquireRelease);
    l.push(Op::Fence(scope), Ty::Unit, &[]);
}

/// Asynchronous copies are ordinary accesses here, so only aliases need ordering.
fn proxy_fence(l: &mut Lowering, inst: &Inst) {
    if inst.has(M::Alias) {
        l.push(Op::Fence(Scope::Device), Ty::Unit, &[]);
    } else {
        l.event(Event::ProxyFence, &[]);
    }
}
