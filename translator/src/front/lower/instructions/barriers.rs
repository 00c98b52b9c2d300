//! `bar` and `barrier`.

use crate::front::lower::cluster::CLUSTER_BARRIER;
use crate::front::lower::{Inst, Lowering, Modifier as M, Opcode, Row, Type, row};
use crate::front::syntax::ast::Operand;
use crate::ir::{BarrierKind, Build, Collective, Mark, Op, Ty, Value};

pub(super) const ROWS: &[Row] = &[
    row("bar", "[cta] sync", 1, synchronize).up_to(2),
    row("bar", "[cta] arrive", 2, synchronize),
    row("bar", "[cta] red popc u32", 3, reduce).up_to(4),
    row("bar", "[cta] red and|or pred", 3, reduce).up_to(4),
    row("barrier", "[cta] sync [aligned]", 1, synchronize).up_to(2),
    row("barrier", "[cta] arrive [aligned]", 2, synchronize),
    row("barrier", "[cta] red popc [aligned] u32", 3, reduce).up_to(4),
    row("barrier", "[cta] red and|or [aligned] pred", 3, reduce).up_to(4),
    row("barrier", "cluster arrive [release|relaxed] [aligned]", 0, |l, _| l.arrive_in_cluster()),
    row("barrier", "cluster wait [acquire] [aligned]", 0, |l, _| l.wait_in_cluster()),
];

/// The barrier's number, and the thread count: 0 for the whole block.
fn number_and_count(l: &mut Lowering, inst: &Inst, operands: &[Operand]) -> [Value; 2] {
    if inst.opcode == Opcode::Bar || inst.has(M::Aligned) {
        l.mark(Mark::AlignedBarrier);
    }
    let number = l.read(&operands[0], Type::U32);
    if l.as_constant(number).is_some_and(|number| number >= CLUSTER_BARRIER.into()) {
        l.invalid("a barrier's number is from 0 to 15", operands[0].span);
    }
    let count = match operands.get(1) {
        Some(count) => l.read(count, Type::U32),
        None => l.word(0),
    };
    [l.and(number, 15), count]
}

fn synchronize(l: &mut Lowering, inst: &Inst) {
    let args = number_and_count(l, inst, inst.operands);
    let kind = inst.pick(&[(M::Arrive, BarrierKind::Arrive), (M::Sync, BarrierKind::Sync)]);
    l.push(Op::Collective(Collective::Barrier(kind)), Ty::Unit, &args);
}

fn reduce(l: &mut Lowering, inst: &Inst) {
    let last = inst.operands.len() - 1;
    let [number, count] = number_and_count(l, inst, &inst.operands[1..last]);
    let truth = l.source(inst, last, Type::PRED);
    let kind = inst.pick(&[
        (M::Popc, BarrierKind::Count),
        (M::And, BarrierKind::Any),
        (M::Or, BarrierKind::Any),
    ]);
    // All are true when none is false.
    let flip = |l: &mut Lowering, value| if inst.has(M::And) { l.not(value) } else { value };
    let truth = flip(l, truth);
    let result =
        l.push(Op::Collective(Collective::Barrier(kind)), inst.ty().ty(), &[number, count, truth]);
    let result = flip(l, result);
    l.define(inst, inst.ty(), result);
}
