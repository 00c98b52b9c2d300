//! Conversions to and from tf32, and pairs of narrow numbers.

use super::{clamp, format_of, pack, rounding_of, unpack};
use crate::front::lower::{Inst, Lowering, Modifier as M, Row, Type, row};
use crate::ir::numbers::{Arithmetic, Format, Integer, Operation, Routine};
use crate::ir::{Build, Builder, Value, Values, low_mask};

pub(crate) const ROWS: &[Row] = &[
    row("cvt", "rna [satfinite] tf32 f32", 2, to_tf32),
    row("cvt", "rn|rz [relu] [satfinite] tf32 f32", 2, to_tf32),
    row("cvt", "rn|rz [relu] [satfinite] f16x2|bf16x2 f32", 3, convert_pair),
    row("cvt", "rs [relu] [satfinite] f16x2|bf16x2 f32", 4, convert_pair),
    row("cvt", "rn satfinite [relu] $small f32", 3, convert_pair),
    row("cvt", "rn satfinite [relu] $small f16x2|bf16x2", 2, convert_pair),
    row("cvt", "rn [relu] f16x2 $small", 2, convert_pair),
    row("cvt", "rn [relu] [satfinite] bf16x2 $small|s2f6x2", 2, convert_pair),
    row("cvt", "rn [relu] [satfinite] scaled::n2::ue8m0 bf16x2 $small|s2f6x2", 3, convert_pair),
    row("cvt", "rn satfinite [relu] s2f6x2 f32", 3, convert_pair),
    row("cvt", "rn satfinite [relu] s2f6x2 bf16x2", 2, convert_pair),
    row("cvt", "rn satfinite [relu] scaled::n2::ue8m0 s2f6x2 f32", 4, convert_pair),
    row("cvt", "rn satfinite [relu] scaled::n2::ue8m0 s2f6x2 bf16x2", 3, convert_pair),
    row("cvt", "rz|rp [satfinite] ue8m0x2 f32", 3, convert_pair),
    row("cvt", "rz|rp [satfinite] ue8m0x2 bf16x2", 2, convert_pair),
    row("cvt", "rn bf16x2 ue8m0x2", 2, convert_pair),
];

/// An s2f6 is a signed byte that counts steps of this size.
const S2F6_STEP: i32 = -6;
const SIGNED_BYTE: Integer = Integer { bits: 8, signed: true };

/// Rounds and clamps as the instruction says.
fn convert(b: &mut Builder, inst: &Inst, from: Format, to: Format, operands: &[Value]) -> Value {
    let operation = Operation::Convert { to, finite: inst.has(M::Satfinite) };
    let routine = Routine { rounding: rounding_of(inst), ..Routine::new(operation, from) };
    let result = b.number(routine, operands);
    clamp(b, inst, to, result)
}

fn to_tf32(l: &mut Lowering, inst: &Inst) {
    let x = l.source(inst, 1, Type::F32);
    let rounded = convert(l, inst, Format::F32, Format::Tf32, &[x]);
    let at_top = l.shl(rounded, u64::from(32 - Format::Tf32.bits()));
    l.define(inst, Type::TF32, at_top);
}

fn convert_pair(l: &mut Lowering, inst: &Inst) {
    let [to, from] = [inst.types[0], inst.types[1]];
    let sources = if from == Type::F32 {
        l.sources::<2>(inst, from).into_iter().rev().collect()
    } else {
        let pair = l.source(inst, 1, if to == Type::UE8M0X2 { Type::B32 } else { from });
        unpack(l, from, pair)
    };
    // The last operand may hold random bits, or a scale, for each element.
    let extra_ty = inst.choose(&[(M::Rs, to), (M::Scaled, Type::UE8M0X2)]);
    let extras = extra_ty.map(|ty| {
        let pair = l.source(inst, inst.operands.len() - 1, ty);
        unpack(l, ty, pair)
    });
    let element = |half: usize| {
        convert_element(l, inst, sources[half], extras.as_ref().map(|extras| extras[half]))
    };
    let elements: Values = (0..2).map(element).collect();
    let result = pack(l, to, &elements);
    l.define(inst, to, result);
}

fn convert_element(b: &mut Builder, inst: &Inst, x: Value, extra: Option<Value>) -> Value {
    let [to, from] = [inst.types[0], inst.types[1]];
    let (format, x) = match from {
        Type::UE8M0X2 => return from_scale(b, x),
        Type::S2F6X2 => {
            let steps =
                b.number(Routine::new(Operation::FromInteger(SIGNED_BYTE), Format::F32), &[x]);
            (Format::F32, times_power_of_two(b, steps, S2F6_STEP))
        }
        _ => (format_of(from), b.and(x, low_mask(format_of(from).bits()))),
    };
    match (to, extra) {
        (Type::UE8M0X2, _) => {
            let operation = Operation::ToScale { finite: inst.has(M::Satfinite) };
            let single = to_f32(b, format, x);
            b.number(
                Routine { rounding: rounding_of(inst), ..Routine::new(operation, Format::F32) },
                &[single],
            )
        }
        (Type::S2F6X2, scale) => {
            let single = scaled(b, format, x, Arithmetic::Div, scale);
            to_s2f6(b, inst, single)
        }
        (_, None) => convert(b, inst, format, format_of(to), &[x]),
        (_, Some(random)) if inst.has(M::Rs) => {
            let random =
                b.and(random, low_mask(format.mantissa_bits() - format_of(to).mantissa_bits()));
            convert(b, inst, format, format_of(to), &[x, random])
        }
        (_, scale) => {
            let single = scaled(b, format, x, Arithmetic::Mul, scale);
            convert(b, inst, Format::F32, format_of(to), &[single])
        }
    }
}

fn to_f32(b: &mut Builder, from: Format, x: Value) -> Value {
    b.number(Routine::convert(from, Format::F32), &[x])
}

/// A bf16.
fn from_scale(b: &mut Builder, scale: Value) -> Value {
    b.number(Routine::new(Operation::FromScale, Format::Bf16), &[scale])
}

/// `x` as an f32, times or over its scale if it has one.
fn scaled(
    b: &mut Builder,
    format: Format,
    x: Value,
    op: Arithmetic,
    scale: Option<Value>,
) -> Value {
    let single = to_f32(b, format, x);
    let Some(scale) = scale else { return single };
    let factor = from_scale(b, scale);
    let factor = to_f32(b, Format::Bf16, factor);
    b.number(Routine::arithmetic(op, Format::F32), &[single, factor])
}

fn times_power_of_two(b: &mut Builder, x: Value, exponent: i32) -> Value {
    let factor = b.word(Format::F32.power_of_two(exponent) as u32);
    b.number(Routine::arithmetic(Arithmetic::Mul, Format::F32), &[x, factor])
}

/// NaN gives the largest number.
fn to_s2f6(b: &mut Builder, inst: &Inst, x: Value) -> Value {
    let x = clamp(b, inst, Format::F32, x);
    let steps = times_power_of_two(b, x, -S2F6_STEP);
    let rounded = b.number(Routine::new(Operation::ToInteger(SIGNED_BYTE), Format::F32), &[steps]);
    let (is_nan, largest) = (Format::F32.is_nan(b, x), b.word(SIGNED_BYTE.max() as u32));
    b.select(is_nan, largest, rounded)
}
