//! Conversions between the integers, f16, bf16, f32 and f64.

use super::{clamp, format_of, routine};
use crate::front::lower::{Fit, Inst, Kind, Lowering, Modifier as M, Row, Type, row};
use crate::ir::numbers::{Integer, Operation};
use crate::ir::{Build, Builder, Ty, Value, low_mask};

pub(crate) const ROWS: &[Row] = &[
    row("cvt", "[sat] $int $int", 2, between_integers),
    row("cvt", "pack sat u16|s16 s32", 3, pack_saturated),
    row("cvt", "pack sat u8|s8|u4|s4|u2|s2 s32 b32", 4, pack_saturated),
    row("cvt", "$rnd [ftz] [sat] f32 $int|f64", 2, with_floats),
    row("cvt", "$rnd [sat] f16|f64 $int", 2, with_floats),
    row("cvt", "$rnd bf16 $int|f64", 2, with_floats),
    row("cvt", "$irnd [ftz] [sat] $int f32", 2, with_floats),
    row("cvt", "$irnd [sat] $int f16|f64", 2, with_floats),
    row("cvt", "$irnd $int bf16", 2, with_floats),
    row("cvt", "[$irnd] [ftz] [sat] f32 f32", 2, with_floats),
    row("cvt", "[$irnd] [sat] f64 f64", 2, with_floats),
    row("cvt", "[$irnd] [sat] f16 f16", 2, with_floats),
    row("cvt", "[$irnd] bf16 bf16", 2, with_floats),
    row("cvt", "[ftz] [sat] f64 f32", 2, with_floats),
    row("cvt", "[ftz] [sat] f32 f16", 2, with_floats),
    row("cvt", "[sat] f64 f16", 2, with_floats),
    row("cvt", "[$rnd] [ftz] f32 bf16", 2, with_floats),
    row("cvt", "[$rnd] f16|f64 bf16", 2, with_floats),
    row("cvt", "[$rnd] bf16 f16", 2, with_floats),
    row("cvt", "$rnd [sat] f16 f64", 2, with_floats),
    row("cvt", "$rnd [ftz] [sat] f16 f32", 2, with_floats),
    row("cvt", "$rnd [ftz] bf16 f32", 2, with_floats),
    row("cvt", "rn|rz [relu] [satfinite] f16|bf16 f32", 2, with_floats),
];

fn integer(ty: Type) -> Integer {
    Integer { bits: ty.bits, signed: ty.is_signed() }
}

/// `x`, which is extended to its word, clamped to the range of `to`.
fn saturate(b: &mut Builder, mut x: Value, from: Integer, to: Integer) -> Value {
    if from.signed && (!to.signed || to.bits < from.bits) {
        x = b.max_s(x, to.min());
    }
    if to.max() < from.max() {
        x = if from.signed { b.min_s(x, to.max()) } else { b.min_u(x, to.max()) };
    }
    x
}

fn between_integers(l: &mut Lowering, inst: &Inst) {
    let [to, from] = [inst.types[0], inst.types[1]];
    let x = l.read_as(&inst.operands[1], from, Fit::OrWider);
    let mut x = integer(from).extend(&mut **l, x);
    if inst.has(M::Sat) {
        x = saturate(l, x, integer(from), integer(to));
    }
    if from.is_signed() && (from.ty(), to.ty()) == (Ty::B32, Ty::B64) {
        x = l.sign_extend(x);
    }
    l.write_as(&inst.operands[0], to, Fit::OrWider, x);
}

fn pack_saturated(l: &mut Lowering, inst: &Inst) {
    let to = integer(inst.ty());
    let mut packed =
        if inst.operands.len() == 4 { l.source(inst, 3, Type::B32) } else { l.word(0) };
    for source in l.sources::<2>(inst, Type::S32) {
        let clamped = saturate(l, source, integer(Type::S32), to);
        let (element, raised) =
            (l.and(clamped, low_mask(to.bits)), l.shl(packed, u64::from(to.bits)));
        packed = l.or(raised, element);
    }
    l.define(inst, Type::U32, packed);
}

fn with_floats(l: &mut Lowering, inst: &Inst) {
    let [to, from] = [inst.types[0], inst.types[1]];
    let (operation, float) = match (to.kind, from.kind) {
        (Kind::Float, Kind::Float) if inst.has_any(&[M::Rni, M::Rzi, M::Rmi, M::Rpi]) => {
            (Operation::Whole, from)
        }
        (Kind::Float, Kind::Float) => {
            (Operation::Convert { to: format_of(to), finite: inst.has(M::Satfinite) }, from)
        }
        (Kind::Float, _) => (Operation::FromInteger(integer(from)), to),
        _ => (Operation::ToInteger(integer(to)), from),
    };
    let mut routine = routine(l, inst, operation, format_of(float));
    if l.unit().version <= (1, 4) && (to.bits == 64 || from == Type::F64) {
        // In these versions sm_1x does not flush on its way to 64 bits, or from f64.
        routine.flush = inst.has(M::Ftz);
    }
    let x = l.read_as(&inst.operands[1], from, Fit::OrWider);
    let mut result = l.number(routine, &[x]);
    if to.kind == Kind::Float {
        result = clamp(l, inst, format_of(to), result);
    }
    l.write_as(&inst.operands[0], to, Fit::OrWider, result);
}
