//! `cp.async` and its bulk forms. Each copy is done at once, so there is nothing to wait for.

use super::atomics::{self, operation};
use super::mbarrier::Barrier;
use super::memory;
use crate::front::lower::{Inst, Lowering, Modifier as M, Row, Type, row};
use crate::front::syntax::ast::{Operand, OperandKind};
use crate::ir::{
    Access, Agent, Build, Builder, Event, Mark, Order, Scope, Space, Ty, Value, Values,
};

pub(super) const ROWS: &[Row] = &[
    row("cp", "async ca|cg shared|shared::cta global [L2::cache_hint] [$prefetch]", 3, copy)
        .up_to(4),
    row("cp", "async [bulk] commit_group|wait_all", 0, close_groups),
    row("cp", "async [bulk] wait_group [read]", 1, close_groups),
    row("cp", "async mbarrier arrive [noinc] [shared|shared::cta] b64", 1, arrive_after_copies),
    row(
        "cp",
        "async bulk shared::cta|shared::cluster global|shared::cta mbarrier::complete_tx::bytes [L2::cache_hint]",
        4,
        copy_bulk,
    ),
    row(
        "cp",
        "async bulk shared::cluster global mbarrier::complete_tx::bytes multicast::cluster [L2::cache_hint]",
        5,
        copy_bulk,
    ),
    row("cp", "async bulk global shared::cta bulk_group [L2::cache_hint]", 3, copy_bulk),
    row(
        "cp",
        "reduce async bulk shared::cluster shared::cta mbarrier::complete_tx::bytes and|or|xor|add|inc|dec|min|max b32|u32|s32|u64",
        4,
        copy_bulk,
    ),
    row(
        "cp",
        "reduce async bulk global shared::cta bulk_group [L2::cache_hint] and|or|xor|add|inc|dec|min|max b32|b64|u32|s32|u64|s64",
        3,
        copy_bulk,
    ),
    row(
        "cp",
        "reduce async bulk global shared::cta bulk_group [L2::cache_hint] add f32|f64",
        3,
        copy_bulk,
    ),
    row(
        "cp",
        "reduce async bulk global shared::cta bulk_group [L2::cache_hint] add|min|max [noftz] f16|bf16",
        3,
        copy_bulk,
    ),
    row("cp", "async bulk prefetch L2 global [L2::cache_hint]", 2, prefetch),
    row(
        "st",
        "async [weak|cluster] [shared::cluster] mbarrier::complete_tx::bytes [v2|v4] b32|b64|u32|u64|s32|s64|f32|f64",
        3,
        |l, inst| signal_after(l, inst, memory::store),
    ),
    row(
        "red",
        "async relaxed cluster [shared::cluster] mbarrier::complete_tx::bytes and|or|xor|add|inc|dec|min|max b32|u32|s32|u64",
        3,
        |l, inst| signal_after(l, inst, atomics::atomic),
    ),
    row("st", "async [mmio] release gpu|sys [global] $data", 2, memory::store),
    row("red", "async [mmio] release $scope [global] add u32|s32|u64|s64", 2, atomics::atomic),
    row("st", "bulk [weak] [shared::cta]", 3, clear),
];

fn close_groups(l: &mut Lowering, inst: &Inst) {
    let left = inst.operands.first().map_or(0, |left| l.immediate(left));
    let left = l.word(left as u32);
    let agents: &[Agent] = match (inst.has(M::Bulk), inst.has(M::Read)) {
        (true, true) => &[Agent::BulkRead],
        (true, false) => &[Agent::BulkRead, Agent::BulkWrite],
        (false, _) => &[Agent::Copy],
    };
    for &agent in agents {
        if !inst.has(M::WaitGroup) {
            l.event(Event::Commit(agent), &[]);
        }
        if !inst.has(M::CommitGroup) {
            l.event(Event::Wait(agent), &[left]);
        }
    }
}

/// `st.async` and `red.async`: an access, whose bytes are then counted on an `mbarrier`.
fn signal_after(l: &mut Lowering, inst: &Inst, access: fn(&mut Lowering, &Inst)) {
    l.mark(Mark::Async(Agent::SignallingCopy));
    access(l, inst);
    let barrier = Barrier::at(l, &inst.operands[2], l.space_of(inst));
    let (none, bytes) = (l.word(0), l.word(inst.ty().bytes() * inst.lanes() as u32));
    barrier.retire(l, none, bytes);
}

fn clear(l: &mut Lowering, inst: &Inst) {
    let start = l.shared_address(&inst.operands[0], l.space_of(inst));
    let size = l.source(
        inst,
        1,
        l.register_type(&inst.operands[1]).map_or(Type::U64, |ty| Type::unsigned(ty.bits)),
    );
    if l.immediate(&inst.operands[2]) != 0 {
        l.invalid("`st.bulk` can only store zeros", inst.operands[2].span);
    }
    let (size, zero) = (l.resize(size, Ty::B32), l.word(0));
    for_each_unit(l, size, 8, [start; 2], |b, [to, _]| {
        b.store(Access::of(Space::Shared, 4).times(2), to, &[zero; 2])
    });
}

/// Only checks its operands.
fn prefetch(l: &mut Lowering, inst: &Inst) {
    l.address(&inst.operands[0], Space::Global);
    l.source(inst, 1, Type::U32);
}

fn copy(l: &mut Lowering, inst: &Inst) {
    l.mark(Mark::Async(Agent::Copy));
    let ((_, to), (_, from)) =
        (l.address(&inst.operands[0], Space::Shared), l.address(&inst.operands[1], Space::Global));
    let size = l.immediate(&inst.operands[2]);
    if !matches!(size, 4 | 8 | 16) {
        return l.invalid("`cp.async` copies 4, 8 or 16 bytes", inst.operands[2].span);
    }
    let (whole, zero) = (l.word(size as u32), l.word(0));
    let source_size = match inst.operands.get(3) {
        None => whole,
        Some(ignore)
            if l.register_type(ignore) == Some(Type::PRED)
                || matches!(ignore.kind, OperandKind::Not(_)) =>
        {
            let ignore = l.read(ignore, Type::PRED);
            l.select(ignore, zero, whole)
        }
        Some(source_size) => l.read(source_size, Type::U32),
    };
    let access = |space| Access::of(space, 4).times(size as u8 / 4);
    let is_whole = l.ge_u(source_size, whole);
    let words = l.fork(is_whole, |b, is_whole| match is_whole {
        true => b.load(access(Space::Global), from),
        false => Values::from_elem(zero, size as usize / 4),
    });
    l.store(access(Space::Shared), to, &words);

    // Compilers mostly copy all or nothing, which the known bits then prove.
    let part = l.and(source_size, size - 1);
    let byte = |space| Access::of(space, 1);
    for_each_unit(l, part, 1, [to, from], |b, [to, from]| {
        let value = b.load(byte(Space::Global), from);
        b.store(byte(Space::Shared), to, &value);
    });
}

/// Runs `body` with both addresses at each `step` bytes up to `size`.
fn for_each_unit(
    b: &mut Builder,
    size: Value,
    step: u32,
    starts: [Value; 2],
    body: impl FnOnce(&mut Builder, [Value; 2]),
) {
    b.for_each_below(size, step, |b, offset| {
        let addresses = starts.map(|start| {
            let offset = b.resize(offset, b.ty(start));
            b.add(start, offset)
        });
        body(b, addresses);
    });
}

/// Without `.noinc` the arrival is made up for first, which leaves nothing to do.
fn arrive_after_copies(l: &mut Lowering, inst: &Inst) {
    let barrier = Barrier::at(l, &inst.operands[0], l.space_of(inst));
    barrier.track(l, Some(Agent::Copy));
    if inst.has(M::Noinc) {
        let (one, none) = (l.word(1), l.word(0));
        barrier.retire(l, one, none);
    }
}

fn copy_bulk(l: &mut Lowering, inst: &Inst) {
    let (to_space, from_space) = match (inst.has(M::BulkGroup), inst.has(M::Global)) {
        (true, _) => (Space::Global, Space::Shared),
        (false, true) => (Space::Shared, Space::Global),
        (false, false) => (Space::Shared, Space::Shared),
    };
    let [to, from] = [(0, to_space), (1, from_space)]
        .map(|(index, space)| l.address(&inst.operands[index], space).1);
    let size = l.source(inst, 2, Type::U32);
    let reduction = inst.types.first().map(|&ty| (ty.bytes(), operation(inst, ty, to_space)));
    let unit = |space| {
        reduction.map_or(Access::of(space, 4).times(4), |(bytes, _)| Access::of(space, bytes as u8))
    };
    let copy = |l: &mut Lowering, to| {
        for_each_unit(l, size, unit(to_space).size(), [to, from], |b, [to, from]| {
            let values = b.load(unit(from_space), from);
            match reduction {
                Some((_, op)) => {
                    b.atomic(
                        unit(to_space).ordered(Order::Relaxed, Scope::Device),
                        op,
                        to,
                        values[0],
                    );
                }
                None => b.store(unit(to_space), to, &values),
            }
        });
        size
    };
    if inst.has(M::BulkGroup) {
        l.mark(Mark::Async(Agent::BulkWrite));
        copy(l, to);
    } else {
        deliver(l, inst, to, &inst.operands[3], copy);
    }
}

/// Runs `copy`, which gives its bytes, for the shared address `to`, and counts them on an `mbarrier`. A
/// multicast does both in each block of the mask, which is its last operand.
pub(super) fn deliver(
    l: &mut Lowering,
    inst: &Inst,
    to: Value,
    barrier: &Operand,
    copy: impl FnOnce(&mut Lowering, Value) -> Value,
) {
    l.mark(Mark::Async(Agent::SignallingCopy));
    let (barrier, none) = (Barrier::at(l, barrier, Space::Shared), l.word(0));
    let copy = |l: &mut Lowering, to, barrier: Barrier| {
        let bytes = copy(l, to);
        barrier.retire(l, none, bytes);
    };
    if !inst.has(M::Multicast) {
        return copy(l, to, barrier);
    }
    let mask = l.source(inst, inst.operands.len() - 1, Type::U16);
    l.for_each_rank(mask, |l, rank| {
        let (to, barrier) = (l.in_rank(to, rank), barrier.in_rank(l, rank));
        copy(l, to, barrier);
    });
}
