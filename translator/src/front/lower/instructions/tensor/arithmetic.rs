//! The elements of fragments, and the sum that makes one element of a product.
//!
//! The ISA leaves the order and rounding of float sums open, but for f64. Here products, which are
//! exact in f32, are added in the order of `k`, and the accumulator last.

use crate::front::lower::instructions::moves::join;
use crate::front::lower::{Fit, Inst, Kind, Lowering, Modifier as M, Type};
use crate::front::syntax::ast::Operand;
use crate::ir::numbers::{Format, Rounding, Routine};
use crate::ir::{Build, Builder, Native, Value, Values};

/// The type of the registers that hold elements of type `ty`.
pub(super) fn register_type(ty: Type) -> Type {
    match ty {
        Type::F16 => Type::F16X2,
        _ if ty.bits < 32 => Type::B32,
        _ => ty,
    }
}

/// The elements of a register, lowest first, as f32, f64 or 32-bit integers. Bits stay packed.
pub(super) fn elements(b: &mut Builder, ty: Type, register: Value) -> Values {
    match ty {
        Type::B1 | Type::F32 | Type::S32 | Type::F64 => Values::from_elem(register, 1),
        _ => (0..32 / ty.bits).map(|index| element(b, ty, register, index * ty.bits)).collect(),
    }
}

fn element(b: &mut Builder, ty: Type, register: Value, start: u32) -> Value {
    const TF32_BITS: u64 = 0xffff_e000;
    if ty.is_signed() {
        return b.signed_field(register, start, ty.bits);
    }
    let bits = b.field(register, start, ty.bits);
    match ty {
        Type::TF32 => b.and(bits, TF32_BITS),
        _ => match Format::named(ty.name) {
            Some(format) => b.number(Routine::convert(format, Format::F32), &[bits]),
            None => bits,
        },
    }
}

/// `count` elements of C.
pub(super) fn read_accumulators(
    l: &mut Lowering,
    operand: &Operand,
    ty: Type,
    count: usize,
) -> Values {
    let registers = if ty == Type::F16 { count / 2 } else { count };
    let registers = l.read_vector(operand, register_type(ty), registers, Fit::Exact);
    registers.into_iter().flat_map(|register| elements(l, ty, register)).collect()
}

/// Writes the elements of D.
pub(super) fn write_sums(l: &mut Lowering, inst: &Inst, sums: &[Value]) {
    let ty = inst.ty();
    let mut registers = Values::from_slice(sums);
    if ty.kind == Kind::Float && inst.has(M::Satfinite) {
        let greatest = if ty == Type::F16 { half::f16::MAX.to_f32() } else { f32::MAX };
        registers = sums.iter().map(|&sum| finite(l, sum, greatest)).collect();
    }
    if ty == Type::F16 {
        let narrow = Routine::convert(Format::F32, Format::F16);
        let halves: Values = registers.iter().map(|&sum| l.number(narrow, &[sum])).collect();
        registers = halves.chunks(2).map(|pair| join(l, pair, 16)).collect();
    }
    l.write_vector(&inst.operands[0], register_type(ty), Fit::Exact, &registers);
}

/// The `.satfinite` of float sums, which ISA 6.5 removed: no infinity, and zero for NaN.
fn finite(b: &mut Builder, sum: Value, greatest: f32) -> Value {
    let [zero, low, high] = [0.0, -greatest, greatest].map(|number| b.word(number.to_bits()));
    let raised = b.native(Native::Max, &[sum, low]);
    let (limited, is_nan) =
        (b.native(Native::Min, &[raised, high]), b.native(Native::IsNan, &[sum]));
    b.select(is_nan, zero, limited)
}

/// `accumulator` plus the products of a row and a column whose elements are of type `ty`.
pub(super) fn dot(
    b: &mut Builder,
    inst: &Inst,
    ty: Type,
    row: &[Value],
    column: &[Value],
    accumulator: Value,
) -> Value {
    let pairs = row.iter().copied().zip(column.iter().copied());
    if ty == Type::F64 {
        let directed = [(M::Rz, Rounding::Zero), (M::Rm, Rounding::Down), (M::Rp, Rounding::Up)];
        let rounding = inst.choose(&directed).unwrap_or(Rounding::Nearest);
        let fma = Routine { rounding, ..Routine::multiply_add_f64() };
        return pairs.fold(accumulator, |sum, (x, y)| b.number(fma, &[x, y, sum]));
    }
    if ty.kind == Kind::Float {
        let first = b.native(Native::Mul, &[row[0], column[0]]);
        let sum = pairs.skip(1).fold(first, |sum, (x, y)| b.native(Native::Fma, &[x, y, sum]));
        return b.native(Native::Add, &[sum, accumulator]);
    }
    let is_xor = inst.has(M::Xor);
    let sum = pairs.fold(b.word(0), |sum, (x, y)| {
        let term = if ty == Type::B1 {
            let bits = if is_xor { b.xor(x, y) } else { b.and(x, y) };
            b.pop_count(bits)
        } else {
            b.mul(x, y)
        };
        b.add(sum, term)
    });
    if inst.has(M::Satfinite) {
        saturating_add(b, accumulator, sum)
    } else {
        b.add(accumulator, sum)
    }
}

fn saturating_add(b: &mut Builder, x: Value, y: Value) -> Value {
    let (rise, fall) = (b.max_s(y, 0), b.min_s(y, 0));
    let [greatest, least] = [i32::MAX, i32::MIN].map(|limit| b.word(limit as u32));
    let (high, low) = (b.sub(greatest, rise), b.sub(least, fall));
    let capped = b.min_s(x, high);
    let limited = b.max_s(capped, low);
    b.add(limited, y)
}
