//! Sums, quotients and extremes, of scalars and of packed lanes.

use super::{absolute, extend, extract, insert, saturate, widen};
use crate::front::lower::{Inst, Lowering, Modifier as M, Opcode, Row, Type, row};
use crate::ir::{Build, Builder, Ty, Value};

pub(crate) const ROWS: &[Row] = &[
    row("add", "u16|u32|u64|s16|s32|s64|u16x2|s16x2|u8x4|s8x4", 3, add_or_subtract),
    row("add", "sat u32|s32|u16x2|s16x2|u8x4|s8x4", 3, add_or_subtract),
    row("sub", "u16|u32|u64|s16|s32|s64|u8x4|s8x4", 3, add_or_subtract),
    row("sub", "sat s32|u8x4|s8x4", 3, add_or_subtract),
    row("add", "cc u32|s32|u64|s64", 3, add_or_subtract_with_carry),
    row("sub", "cc u32|s32|u64|s64", 3, add_or_subtract_with_carry),
    row("addc", "[cc] u32|s32|u64|s64", 3, add_or_subtract_with_carry),
    row("subc", "[cc] u32|s32|u64|s64", 3, add_or_subtract_with_carry),
    row("neg", "s16|s32|s64|s8x4", 2, negate),
    row("abs", "s16|s32|s64", 2, abs),
    row("min", "u16|u32|u64|s16|s32|s64|u16x2|s16x2|u8x4|s8x4", 3, extreme),
    row("min", "relu s32|s16x2|s8x4", 3, extreme),
    row("max", "u16|u32|u64|s16|s32|s64|u16x2|s16x2|u8x4|s8x4", 3, extreme),
    row("max", "relu s32|s16x2|s8x4", 3, extreme),
    row("sad", "u16|u32|u64|s16|s32|s64", 4, sum_of_absolute_difference),
    row("div", "u16|u32|u64|s16|s32|s64", 3, divide),
    row("rem", "u16|u32|u64|s16|s32|s64", 3, divide),
];

fn lane_bits(ty: Type) -> u32 {
    match ty {
        Type::U16X2 | Type::S16X2 => 16,
        Type::U8X4 | Type::S8X4 => 8,
        _ => ty.bits,
    }
}

/// Defines the result lane by lane, from the extended lanes of the sources. A scalar has one lane.
fn for_each_lane<const N: usize>(
    l: &mut Lowering,
    inst: &Inst,
    operation: impl Fn(&mut Builder, [Value; N]) -> Value,
) {
    let (ty, bits) = (inst.ty(), lane_bits(inst.ty()));
    let sources: [Value; N] = l.sources(inst, ty);
    let mut result = l.constant(ty.ty(), 0);
    for start in (0..ty.bits).step_by(bits as usize) {
        let lanes = sources.map(|source| extract(l, source, start, bits, ty.is_signed()));
        let lane = operation(l, lanes);
        result = if bits == ty.bits { lane } else { insert(l, result, lane, start, bits) };
    }
    l.define(inst, ty, result);
}

fn add_or_subtract(l: &mut Lowering, inst: &Inst) {
    let operation: fn(&mut Builder, Value, Value) -> Value =
        if inst.opcode == Opcode::Add { Builder::add } else { Builder::sub };
    let (bits, signed) = (lane_bits(inst.ty()), inst.ty().is_signed());
    if bits == inst.ty().bits && !inst.has(M::Sat) {
        // The low bits of a sum need no extension.
        let [x, y] = l.sources(inst, inst.ty());
        let result = operation(l, x, y);
        return l.define(inst, inst.ty(), result);
    }
    for_each_lane(l, inst, |b, [x, y]| match inst.has(M::Sat) {
        true => saturating(b, operation, [x, y], bits, signed),
        false => operation(b, x, y),
    });
}

/// A sum or difference of two extended words, clamped to the range of `bits` bits.
pub(super) fn saturating(
    b: &mut Builder,
    operation: fn(&mut Builder, Value, Value) -> Value,
    words: [Value; 2],
    bits: u32,
    signed: bool,
) -> Value {
    let [x, y] = words.map(|word| if bits == 32 { widen(b, word, signed) } else { word });
    let exact = operation(b, x, y);
    let clamped = saturate(b, exact, bits, signed);
    b.resize(clamped, Ty::B32)
}

/// As on NVIDIA's hardware, a difference is `x + !y + 1`: its carry is set where nothing is
/// borrowed. A chain of `sub.cc` and `subc` gives what the ISA says.
fn add_or_subtract_with_carry(l: &mut Lowering, inst: &Inst) {
    let [x, y] = l.sources(inst, inst.ty());
    let subtracts = matches!(inst.opcode, Opcode::Sub | Opcode::Subc);
    let y = if subtracts { l.not(y) } else { y };
    let carry = if matches!(inst.opcode, Opcode::Addc | Opcode::Subc) {
        l.carry()
    } else {
        l.boolean(subtracts)
    };
    define_sum(l, inst, x, y, carry);
}

/// Defines the result as `x + y + carry`, and with `.cc` the carry out of it.
pub(super) fn define_sum(l: &mut Lowering, inst: &Inst, x: Value, y: Value, carry: Value) {
    let partial = l.add(x, y);
    let carry = l.resize(carry, inst.ty().ty());
    let sum = l.add(partial, carry);
    if inst.has(M::Cc) {
        let (first, second) = (l.lt_u(partial, x), l.lt_u(sum, partial));
        let either = l.or(first, second);
        l.set_carry(either);
    }
    l.define(inst, inst.ty(), sum);
}

fn negate(l: &mut Lowering, inst: &Inst) {
    for_each_lane(l, inst, |b, [x]| b.neg(x));
}

fn abs(l: &mut Lowering, inst: &Inst) {
    for_each_lane(l, inst, |b, [x]| absolute(b, x));
}

fn least_and_greatest(b: &mut Builder, x: Value, y: Value, signed: bool) -> [Value; 2] {
    if signed { [b.min_s(x, y), b.max_s(x, y)] } else { [b.min_u(x, y), b.max_u(x, y)] }
}

fn extreme(l: &mut Lowering, inst: &Inst) {
    for_each_lane(l, inst, |b, [x, y]| {
        let [least, greatest] = least_and_greatest(b, x, y, inst.ty().is_signed());
        let chosen = if inst.opcode == Opcode::Min { least } else { greatest };
        if inst.has(M::Relu) { b.max_s(chosen, 0) } else { chosen }
    });
}

fn sum_of_absolute_difference(l: &mut Lowering, inst: &Inst) {
    for_each_lane(l, inst, |b, [x, y, addend]| {
        let [least, greatest] = least_and_greatest(b, x, y, inst.ty().is_signed());
        let difference = b.sub(greatest, least);
        b.add(addend, difference)
    });
}

/// The ISA leaves the result for a zero divisor open: here it is all ones. The least number over
/// -1 wraps to itself.
fn divide(l: &mut Lowering, inst: &Inst) {
    let (ty, remainder) = (inst.ty(), inst.opcode == Opcode::Rem);
    let [dividend, divisor] = l.sources(inst, ty).map(|source| extend(l, source, ty));
    let is_defined = l.ne(divisor, 0);
    let result = if ty.is_signed() {
        let (above_least, not_minus_one) =
            (l.ne(dividend, 1 << (ty.ty().bits() - 1)), l.ne(divisor, u64::MAX));
        let fits = l.or(above_least, not_minus_one);
        let is_safe = l.and(is_defined, fits);
        let divisor = l.select(is_safe, divisor, 1);
        let quotient = l.div_s(dividend, divisor);
        let multiple = l.mul(quotient, divisor);
        if remainder { l.sub(dividend, multiple) } else { quotient }
    } else {
        let divisor = l.max_u(divisor, 1);
        if remainder { l.rem_u(dividend, divisor) } else { l.div_u(dividend, divisor) }
    };
    let result = l.select(is_defined, result, u64::MAX);
    l.define(inst, ty, result);
}
