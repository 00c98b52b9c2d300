//! Comparisons of integers, and selection.

use super::extend;
use crate::front::lower::{Inst, Lowering, Modifier as M, Row, Type, row};
use crate::ir::{Build, Builder, Value};

pub(crate) const ROWS: &[Row] = &[
    row("setp", "eq|ne [and|or|xor] b16|b32|b64", 3, set_predicate).up_to(4),
    row("setp", "eq|ne|lt|le|gt|ge [and|or|xor] s16|s32|s64", 3, set_predicate).up_to(4),
    row("setp", "eq|ne|lt|le|gt|ge|lo|ls|hi|hs [and|or|xor] u16|u32|u64", 3, set_predicate)
        .up_to(4),
    row("set", "eq|ne [and|or|xor] u32|s32|f32|f16|bf16 b16|b32|b64", 3, set).up_to(4),
    row("set", "eq|ne|lt|le|gt|ge [and|or|xor] u32|s32|f32|f16|bf16 s16|s32|s64", 3, set).up_to(4),
    row(
        "set",
        "eq|ne|lt|le|gt|ge|lo|ls|hi|hs [and|or|xor] u32|s32|f32|f16|bf16 u16|u32|u64",
        3,
        set,
    )
    .up_to(4),
    row("selp", "b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64", 4, select),
    row("slct", "b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64 s32", 4, select_by_sign),
    row("slct", "[ftz] b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64 f32", 4, select_by_sign),
];

/// Applies the comparison that `inst` names to two extended values.
pub(super) fn compare(b: &mut Builder, inst: &Inst, x: Value, y: Value, signed: bool) -> Value {
    let relation =
        inst.which(&[M::Eq, M::Ne, M::Lt, M::Le, M::Gt, M::Ge, M::Lo, M::Ls, M::Hi, M::Hs]);
    let (x, y) = if matches!(relation, M::Gt | M::Ge | M::Hi | M::Hs) { (y, x) } else { (x, y) };
    match relation {
        M::Eq => b.eq(x, y),
        M::Ne => b.ne(x, y),
        M::Lt | M::Gt if signed => b.lt_s(x, y),
        M::Lt | M::Gt | M::Lo | M::Hi => b.lt_u(x, y),
        M::Le | M::Ge if signed => b.le_s(x, y),
        M::Le | M::Ge | M::Ls | M::Hs => b.le_u(x, y),
        _ => inst.outside_its_row(),
    }
}

fn compare_sources(l: &mut Lowering, inst: &Inst, ty: Type) -> Value {
    let [x, y] = l.sources(inst, ty).map(|source| extend(l, source, ty));
    compare(l, inst, x, y, ty.is_signed())
}

/// Combines a comparison with the fourth operand, if a modifier says how.
pub(crate) fn combine(l: &mut Lowering, inst: &Inst, truth: Value) -> Value {
    type Logic = fn(&mut Builder, Value, Value) -> Value;
    let operations: [(M, Logic); 3] =
        [(M::And, Builder::and), (M::Or, Builder::or), (M::Xor, Builder::xor)];
    match (inst.choose(&operations), inst.operands.get(3)) {
        (None, None) => truth,
        (Some(operation), Some(other)) => {
            let other = l.read(other, Type::PRED);
            operation(l, truth, other)
        }
        _ => {
            let message = "a fourth operand goes with `.and`, `.or` or `.xor`, and they with it";
            l.invalid(format!("`{}`: {message}", inst.name()), inst.syntax.span());
            truth
        }
    }
}

fn set_predicate(l: &mut Lowering, inst: &Inst) {
    let truth = compare_sources(l, inst, inst.ty());
    let opposite = l.not(truth);
    define_predicates(l, inst, [truth, opposite]);
}

/// Writes `p` or `p|q`. Both are computed first: the fourth operand may be one of them.
pub(crate) fn define_predicates(l: &mut Lowering, inst: &Inst, truths: [Value; 2]) {
    let (first, second) = l.pair(&inst.operands[0]);
    let result = combine(l, inst, truths[0]);
    if let Some(second) = second {
        let other = combine(l, inst, truths[1]);
        l.write(second, Type::PRED, other);
    }
    l.write(first, Type::PRED, result);
}

fn set(l: &mut Lowering, inst: &Inst) {
    let truth = compare_sources(l, inst, inst.types[1]);
    let truth = combine(l, inst, truth);
    let yes = l.word(match inst.ty() {
        Type::F32 => 1.0_f32.to_bits(),
        Type::F16 => half::f16::ONE.to_bits().into(),
        Type::BF16 => half::bf16::ONE.to_bits().into(),
        Type::U32 | Type::S32 => u32::MAX,
        _ => inst.outside_its_row(),
    });
    let result = l.select(truth, yes, 0);
    l.define(inst, inst.ty().untyped_if_bf16(), result);
}

fn select(l: &mut Lowering, inst: &Inst) {
    let ([x, y], condition) = (l.sources(inst, inst.ty()), l.source(inst, 3, Type::PRED));
    let result = l.select(condition, x, y);
    l.define(inst, inst.ty(), result);
}

fn select_by_sign(l: &mut Lowering, inst: &Inst) {
    let ([x, y], number) = (l.sources(inst, inst.ty()), l.source(inst, 3, inst.types[1]));
    let at_least_zero = if inst.types[1] == Type::F32 {
        // By the bits, so that a device that flushes denormals cannot change the answer. Read as
        // signed, the floats from -0 down are the integers from the least up.
        let flushes = inst.has(M::Ftz) || l.arch() < 20;
        let last_zero =
            if flushes { (-f32::MIN_POSITIVE).to_bits() - 1 } else { (-0.0_f32).to_bits() };
        let is_positive = l.le_u(number, u64::from(f32::INFINITY.to_bits()));
        let is_minus_zero = l.le_s(number, u64::from(last_zero));
        l.or(is_positive, is_minus_zero)
    } else {
        l.ge_s(number, 0)
    };
    let result = l.select(at_least_zero, x, y);
    l.define(inst, inst.ty(), result);
}
