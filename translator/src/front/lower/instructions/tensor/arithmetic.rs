//! The elements of fragments.

use crate::front::lower::instructions::moves::join;
use crate::front::lower::{Fit, Inst, Kind, Lowering, Modifier as M, Type};
use crate::front::syntax::ast::Operand;
use crate::ir::numbers::{Format, Routine};
use crate::ir::{Build, Builder, Element, Native, Terms, Value, Values};

/// The type of the registers that hold elements of type `ty`.
pub(super) fn register_type(ty: Type) -> Type {
    match ty {
        Type::F16 => Type::F16X2,
        _ if ty.bits < 32 => Type::B32,
        _ => ty,
    }
}

/// The type as it lies in registers: beside 8-bit elements, each takes a byte.
pub(super) fn stored(inst: &Inst, ty: Type) -> Type {
    if inst.has_any(&[M::KindF8f6f4, M::KindMxf8f6f4]) { Type { bits: 8, ..ty } } else { ty }
}

fn element(ty: Type) -> Element {
    match Format::named(ty.name) {
        Some(format) if format.bits() < 8 && ty.bits == 8 => Element::Padded(format),
        Some(format) => Element::Float(format),
        None if ty == Type::B1 => Element::Bit,
        None if ty.is_signed() => Element::Signed(ty.bits as u8),
        None => Element::Unsigned(ty.bits as u8),
    }
}

/// The elements of a register, lowest first, as f32, f64 or 32-bit integers.
pub(super) fn elements(b: &mut Builder, ty: Type, register: Value) -> Values {
    if ty == Type::F64 { Values::from_elem(register, 1) } else { element(ty).unpack(b, register) }
}

pub(super) fn terms(inst: &Inst, a: Type, b: Type) -> Terms {
    Terms {
        a: element(a),
        b: element(b),
        is_xor: inst.has(M::Xor),
        saturates: inst.has(M::Satfinite),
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
