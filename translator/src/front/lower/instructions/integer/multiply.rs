//! Products, and sums of products.

use super::arithmetic::{define_sum, saturating};
use super::{extend, extract, widen};
use crate::front::lower::{Inst, Lowering, Modifier as M, Opcode, Row, Type, row};
use crate::ir::{Build, Builder, Ty, Value};

pub(crate) const ROWS: &[Row] = &[
    row("mul", "hi|lo u16|u32|u64|s16|s32|s64", 3, multiply),
    row("mul", "wide u16|u32|s16|s32", 3, multiply),
    row("mad", "hi|lo u16|u32|u64|s16|s32|s64", 4, multiply),
    row("mad", "wide u16|u32|s16|s32", 4, multiply),
    row("mad", "hi sat s32", 4, multiply),
    row("mul24", "hi|lo u32|s32", 3, multiply),
    row("mad24", "hi|lo u32|s32", 4, multiply),
    row("mad24", "hi sat s32", 4, multiply),
    row("mad", "hi|lo cc u32|s32|u64|s64", 4, multiply_with_carry),
    row("madc", "hi|lo [cc] u32|s32|u64|s64", 4, multiply_with_carry),
    row("dp4a", "u32|s32 u32|s32", 4, dot_product),
    row("dp2a", "hi|lo u32|s32 u32|s32", 4, dot_product),
    row("clmad", "hi|lo u64", 4, carryless),
];

fn multiply(l: &mut Lowering, inst: &Inst) {
    let ty = if inst.has(M::Wide) { Type::unsigned(2 * inst.ty().bits) } else { inst.ty() };
    let mut result = product(l, inst);
    if inst.operands.len() == 4 {
        let addend = l.source(inst, 3, ty);
        result = match inst.has(M::Sat) {
            true => saturating(l, Builder::add, [result, addend], ty.bits, true),
            false => l.add(result, addend),
        };
    }
    l.define(inst, ty, result);
}

fn multiply_with_carry(l: &mut Lowering, inst: &Inst) {
    let (product, addend) = (product(l, inst), l.source(inst, 3, inst.ty()));
    let carry = if inst.opcode == Opcode::Madc { l.carry() } else { l.boolean(false) };
    define_sum(l, inst, product, addend, carry);
}

/// The part of the product of operands 1 and 2 that `.lo`, `.hi` or `.wide` names.
fn product(l: &mut Lowering, inst: &Inst) -> Value {
    let (ty, signed) = (inst.ty(), inst.ty().is_signed());
    let sources @ [x, y] = l.sources(inst, ty);
    if matches!(inst.opcode, Opcode::Mul24 | Opcode::Mad24) {
        let [x, y] = sources.map(|source| extract(l, source, 0, 24, signed));
        return if inst.has(M::Lo) { l.mul(x, y) } else { bits_16_to_47(l, x, y, signed) };
    }
    if inst.has(M::Lo) {
        return l.mul(x, y);
    }
    let [x, y] = sources.map(|source| extend(l, source, ty));
    match (ty.bits, inst.has(M::Wide)) {
        (16, wide) => {
            let whole = l.mul(x, y);
            if wide { whole } else { l.shr_u(whole, 16) }
        }
        (32, true) => {
            let [x, y] = [x, y].map(|word| widen(l, word, signed));
            l.mul(x, y)
        }
        (32, false) => high_word(l, x, y, signed),
        _ => high_double_word(l, x, y, signed),
    }
}

fn high_word(b: &mut Builder, x: Value, y: Value, signed: bool) -> Value {
    if signed { b.mul_high_s(x, y) } else { b.mul_high_u(x, y) }
}

fn bits_16_to_47(b: &mut Builder, x: Value, y: Value, signed: bool) -> Value {
    let (low, high) = (b.mul(x, y), high_word(b, x, y, signed));
    let (low, high) = (b.shr_u(low, 16), b.shl(high, 16));
    b.or(low, high)
}

/// Long multiplication in words. No partial sum overflows 64 bits.
fn high_double_word(b: &mut Builder, x: Value, y: Value, signed: bool) -> Value {
    let halves = |b: &mut Builder, value| [b.field(value, 0, 32), b.field(value, 32, 32)];
    let multiply_add = |b: &mut Builder, x, y, addend| {
        let product = b.mul(x, y);
        b.add(product, addend)
    };
    let ([x0, x1], [y0, y1]) = (halves(b, x), halves(b, y));
    let lowest = b.mul(x0, y0);
    let carry = b.shr_u(lowest, 32);
    let first = multiply_add(b, x1, y0, carry);
    let [first_low, first_high] = halves(b, first);
    let second = multiply_add(b, x0, y1, first_low);
    let second_high = b.shr_u(second, 32);
    let carries = b.add(first_high, second_high);
    let mut high = multiply_add(b, x1, y1, carries);
    if signed {
        // A negative factor was read as 2^64 too large.
        for (factor, other) in [(x, y), (y, x)] {
            let sign = b.shr_s(factor, 63);
            let excess = b.and(sign, other);
            high = b.sub(high, excess);
        }
    }
    high
}

fn dot_product(l: &mut Lowering, inst: &Inst) {
    let [x, y, mut sum] = l.sources(inst, Type::U32);
    let lanes = if inst.opcode == Opcode::Dp4a { 4 } else { 2 };
    let (x_bits, first_byte) = (32 / lanes, if inst.has(M::Hi) { 2 } else { 0 });
    for lane in 0..lanes {
        let x = extract(l, x, lane * x_bits, x_bits, inst.types[0].is_signed());
        let y = extract(l, y, (first_byte + lane) * 8, 8, inst.types[1].is_signed());
        let product = l.mul(x, y);
        sum = l.add(sum, product);
    }
    l.define(inst, Type::U32, sum);
}

/// Multiplies polynomials over GF(2).
fn carryless(l: &mut Lowering, inst: &Inst) {
    let [x, y, mut sum] = l.sources(inst, Type::U64);
    for bit in 0..Ty::B64.bits() {
        let shifted = match (inst.has(M::Hi), u64::from(bit)) {
            (true, 0) => continue,
            (true, bit) => l.shr_u(y, 64 - bit),
            (false, bit) => l.shl(y, bit),
        };
        let ones_if_set = l.signed_field(x, bit, 1);
        let term = l.and(shifted, ones_if_set);
        sum = l.xor(sum, term);
    }
    l.define(inst, Type::U64, sum);
}
