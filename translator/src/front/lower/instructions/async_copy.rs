//! `cp.async` and its bulk forms. Each copy is done at once, so there is nothing to wait for.

use super::atomics::operation;
use super::hints::on_constant;
use super::mbarrier::Barrier;
use crate::front::lower::{Inst, Lowering, Modifier as M, Row, Type, row};
use crate::front::syntax::ast::OperandKind;
use crate::ir::{Access, Build, Builder, Order, Scope, Space, Value, Values};

pub(super) const ROWS: &[Row] = &[
    row("cp", "async ca|cg shared|shared::cta global [L2::cache_hint] [$prefetch]", 3, copy)
        .up_to(4),
    row("cp", "async [bulk] commit_group|wait_all", 0, |_, _| {}),
    row("cp", "async [bulk] wait_group [read]", 1, on_constant),
    row("cp", "async mbarrier arrive [noinc] [shared|shared::cta] b64", 1, arrive_after_copies),
    row(
        "cp",
        "async bulk shared::cta|shared::cluster global|shared::cta mbarrier::complete_tx::bytes [L2::cache_hint]",
        4,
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
];

/// Only checks its operands.
fn prefetch(l: &mut Lowering, inst: &Inst) {
    l.address(&inst.operands[0], Space::Global);
    l.source(inst, 1, Type::U32);
}

fn copy(l: &mut Lowering, inst: &Inst) {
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
    let (is_any, zero) = (b.ne(size, 0), b.word(0));
    b.when(is_any, |b| {
        b.repeat([zero], |b, [offset]| {
            let addresses = starts.map(|start| {
                let offset = b.resize(offset, b.ty(start));
                b.add(start, offset)
            });
            body(b, addresses);
            let next = b.add(offset, u64::from(step));
            ([next], b.lt_u(next, size))
        });
    });
}

/// Without `.noinc` the arrival is made up for first, which leaves nothing to do.
fn arrive_after_copies(l: &mut Lowering, inst: &Inst) {
    let barrier = Barrier::at(l, &inst.operands[0], l.space_of(inst));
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
    let starts =
        [l.address(&inst.operands[0], to_space).1, l.address(&inst.operands[1], from_space).1];
    let size = l.source(inst, 2, Type::U32);
    let reduction = inst.types.first().map(|&ty| (ty.bytes(), operation(inst, ty, to_space)));
    let unit = |space| {
        reduction.map_or(Access::of(space, 4).times(4), |(bytes, _)| Access::of(space, bytes as u8))
    };
    for_each_unit(l, size, unit(to_space).size(), starts, |b, [to, from]| {
        let values = b.load(unit(from_space), from);
        match reduction {
            Some((_, op)) => {
                b.atomic(unit(to_space).ordered(Order::Relaxed, Scope::Device), op, to, values[0]);
            }
            None => b.store(unit(to_space), to, &values),
        }
    });
    if !inst.has(M::BulkGroup) {
        let (barrier, none) = (Barrier::at(l, &inst.operands[3], Space::Shared), l.word(0));
        barrier.retire(l, none, size);
    }
}
