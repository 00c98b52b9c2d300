//! Comparisons and tests of floats.

use super::{elements_of_sources, format_of, is_pair, pack, routine};
use crate::front::lower::instructions::integer::compare::{combine, define_predicates};
use crate::front::lower::{Inst, Kind, Lowering, Modifier as M, Row, Type, row};
use crate::ir::numbers::{Operation, Relation};
use crate::ir::{Build, Value, Values, low_mask};

pub(crate) const ROWS: &[Row] = &[
    row("setp", "$order [and|or|xor] [ftz] f32|f16|f16x2", 3, set_predicate).up_to(4),
    row("setp", "$order [and|or|xor] f64|bf16|bf16x2", 3, set_predicate).up_to(4),
    row("set", "$order [and|or|xor] [ftz] u32|s32|f32|f16 f32", 3, set).up_to(4),
    row("set", "$order [and|or|xor] u32|s32|f32|f16 f64", 3, set).up_to(4),
    row("set", "$order [and|or|xor] [ftz] u16|s16|u32|s32|f16 f16", 3, set).up_to(4),
    row("set", "$order [and|or|xor] u16|s16|u32|s32 bf16", 3, set).up_to(4),
    row("set", "$order [and|or|xor] bf16 f16|bf16|f32|f64", 3, set).up_to(4),
    row("set", "$order [and|or|xor] [ftz] u32|s32|f16x2 f16x2", 3, set).up_to(4),
    row("set", "$order [and|or|xor] u32|s32|bf16x2 bf16x2", 3, set).up_to(4),
    row("testp", "finite|infinite|number|notanumber|normal|subnormal f32|f64", 2, test),
];

/// The comparisons that are false of NaN.
const ORDERED: &[(M, Relation)] = &[
    (M::Eq, Relation::Equal),
    (M::Ne, Relation::Unequal),
    (M::Lt, Relation::Less),
    (M::Le, Relation::AtMost),
    (M::Gt, Relation::Greater),
    (M::Ge, Relation::AtLeast),
    (M::Num, Relation::Ordered),
];

/// Each comparison that is true of NaN, and the one that it denies.
const UNORDERED: &[(M, Relation)] = &[
    (M::Equ, Relation::Unequal),
    (M::Neu, Relation::Equal),
    (M::Ltu, Relation::AtLeast),
    (M::Leu, Relation::Greater),
    (M::Gtu, Relation::AtMost),
    (M::Geu, Relation::Less),
    (M::Nan, Relation::Ordered),
];

/// The comparison of each element of the two sources.
fn compare_sources(l: &mut Lowering, inst: &Inst, ty: Type) -> Values {
    let denied = inst.choose(UNORDERED);
    let operation = Operation::Compare(denied.unwrap_or_else(|| inst.pick(ORDERED)));
    let mut routine = routine(l, inst, operation, format_of(ty));
    // An f32 destination is no reason for sm_1x to flush f64.
    routine.flush &= ty != Type::F64;
    let elements = elements_of_sources(l, inst, ty, 2);
    let compare = |operands: Values| {
        let holds = l.number(routine, &operands);
        if denied.is_some() { l.not(holds) } else { holds }
    };
    elements.into_iter().map(compare).collect()
}

fn set_predicate(l: &mut Lowering, inst: &Inst) {
    let truths = compare_sources(l, inst, inst.ty());
    let second = if is_pair(inst.ty()) { truths[1] } else { l.not(truths[0]) };
    define_predicates(l, inst, [truths[0], second]);
}

fn set(l: &mut Lowering, inst: &Inst) {
    let (ty, truths) = (inst.ty(), compare_sources(l, inst, inst.types[1]));
    let yes = if ty.kind == Kind::Float {
        format_of(ty).one()
    } else {
        low_mask(ty.bits / truths.len() as u32)
    };
    let element = |truth: Value| {
        let (truth, yes) = (combine(l, inst, truth), l.constant(ty.ty(), yes));
        l.select(truth, yes, 0)
    };
    let elements: Values = truths.into_iter().map(element).collect();
    let result = pack(l, ty, &elements);
    l.define(inst, ty.untyped_if_bf16(), result);
}

/// Zero counts as normal.
fn test(l: &mut Lowering, inst: &Inst) {
    let (format, x) = (format_of(inst.ty()), l.source(inst, 1, inst.ty()));
    let b = &mut **l;
    let (magnitude, infinity) = (format.magnitude(b, x), format.infinity());
    let (finite, denormal) = (b.lt_u(magnitude, infinity), format.is_denormal(b, x));
    let truth = match inst.modifiers[0] {
        M::Finite => finite,
        M::Infinite => b.eq(magnitude, infinity),
        M::Number => b.le_u(magnitude, infinity),
        M::Notanumber => b.gt_u(magnitude, infinity),
        M::Subnormal => denormal,
        M::Normal => b.xor(finite, denormal),
        _ => inst.outside_its_row(),
    };
    l.define(inst, Type::PRED, truth);
}
