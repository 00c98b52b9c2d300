//! Counting and finding bits, and bit fields.

use super::{absolute, bit_count, shift_left, shift_right, subtract_from};
use crate::front::lower::{Inst, Lowering, Modifier as M, Row, Type, row};
use crate::ir::{Build, Builder, Ty, Value, low_mask};

pub(crate) const ROWS: &[Row] = &[
    row("popc", "b32|b64", 2, count_ones),
    row("clz", "b32|b64", 2, count_leading_zeros),
    row("bfind", "[shiftamt] u32|u64|s32|s64", 2, find_highest),
    row("fns", "b32", 4, find_nth),
    row("brev", "b32|b64", 2, reverse),
    row("bfe", "u32|u64|s32|s64", 4, extract_field),
    row("bfi", "b32|b64", 5, insert_field),
    row("szext", "clamp|wrap u32|s32", 3, extend_field),
    row("bmsk", "clamp|wrap b32", 3, field_mask),
];

/// What a search gives when it finds nothing.
const NOT_FOUND: u64 = u32::MAX as u64;

/// The low and the high word. That of a `B32` is zero, and what is done with it folds away.
fn words(b: &mut Builder, value: Value) -> [Value; 2] {
    if b.ty(value) == Ty::B64 { [b.low(value), b.high(value)] } else { [value, b.word(0)] }
}

fn count_ones(l: &mut Lowering, inst: &Inst) {
    let [value] = l.sources(inst, inst.ty());
    let [low, high] = words(l, value).map(|word| l.pop_count(word));
    let count = l.add(low, high);
    l.define(inst, Type::U32, count);
}

/// The position of the highest set bit; -1 for zero.
fn highest_bit(b: &mut Builder, value: Value) -> Value {
    let [low, high] = words(b, value);
    let (in_low, in_high, is_low) = (b.find_msb(low), b.find_msb(high), b.eq(high, 0));
    let in_high = b.add(in_high, 32);
    b.select(is_low, in_low, in_high)
}

fn count_leading_zeros(l: &mut Lowering, inst: &Inst) {
    let [value] = l.sources(inst, inst.ty());
    let highest = highest_bit(l, value);
    let count = subtract_from(l, inst.ty().bits - 1, highest);
    l.define(inst, Type::U32, count);
}

fn find_highest(l: &mut Lowering, inst: &Inst) {
    let top_bit = inst.ty().bits - 1;
    let [mut value] = l.sources(inst, inst.ty());
    if inst.ty().is_signed() {
        let sign = l.shr_s(value, u64::from(top_bit));
        value = l.xor(value, sign);
    }
    let mut result = highest_bit(l, value);
    if inst.has(M::Shiftamt) {
        let (found, distance) = (l.ne(value, 0), subtract_from(l, top_bit, result));
        result = l.select(found, distance, NOT_FOUND);
    }
    l.define(inst, Type::U32, result);
}

/// A search downward is one upward in the reversed mask.
fn find_nth(l: &mut Lowering, inst: &Inst) {
    let [mask, base, offset] = l.sources(inst, Type::B32);
    let (downward, stays) = (l.lt_s(offset, 0), l.eq(offset, 0));
    let mirror = |b: &mut Builder, position| {
        let mirrored = subtract_from(b, 31, position);
        b.select(downward, mirrored, position)
    };
    let reversed = l.bit_reverse(mask);
    let (mask, start) = (l.select(downward, reversed, mask), mirror(l, base));
    let ahead = shift_right(l, mask, start, false);
    let at_start = l.and(ahead, 1);
    let ahead = l.select(stays, at_start, ahead);
    let count = absolute(l, offset);
    let count = l.max_u(count, 1);
    let (available, distance) = (l.pop_count(ahead), nth_set_bit(l, ahead, count));
    let (found, position) = (l.le_u(count, available), l.add(start, distance));
    let position = mirror(l, position);
    let result = l.select(found, position, NOT_FOUND);
    l.define(inst, Type::B32, result);
}

/// The greatest position that has fewer than `count` set bits below it, found by halving.
fn nth_set_bit(b: &mut Builder, mask: Value, count: Value) -> Value {
    [16, 8, 4, 2, 1].into_iter().fold(b.word(0), |position, step| {
        let further = b.add(position, step);
        let below = low_bits(b, Ty::B32, further);
        let below = b.and(mask, below);
        let passed = b.pop_count(below);
        let too_few = b.lt_u(passed, count);
        b.select(too_few, further, position)
    })
}

fn reverse(l: &mut Lowering, inst: &Inst) {
    let [value] = l.sources(inst, inst.ty());
    let [low, high] = words(l, value).map(|word| l.bit_reverse(word));
    let result = if inst.ty().bits == 64 { l.pack(high, low) } else { low };
    l.define(inst, inst.ty(), result);
}

/// A mask of `count` bits, or of all.
fn low_bits(b: &mut Builder, ty: Ty, count: Value) -> Value {
    let ones = b.constant(ty, u64::MAX);
    let above = shift_left(b, ones, count);
    b.not(above)
}

/// A field that may reach past the word, where it has zeros or the word's sign.
fn field(b: &mut Builder, word: Value, start: Value, length: Value, signed: bool) -> Value {
    let ty = b.ty(word);
    if !signed {
        let (shifted, mask) = (shift_right(b, word, start, false), low_bits(b, ty, length));
        return b.and(shifted, mask);
    }
    let end = b.add(start, length);
    let end = b.min_u(end, u64::from(ty.bits()));
    let above = subtract_from(b, ty.bits(), end);
    let (at_top, down) = (shift_left(b, word, above), b.add(above, start));
    let (extended, has_bits) = (shift_right(b, at_top, down, true), b.ne(length, 0));
    b.select(has_bits, extended, 0)
}

/// A field's start and length. The ISA takes the low byte of each operand, but NVIDIA's GPUs do
/// that for 32 bits only: for 64 they take the whole operand.
fn bounds(l: &mut Lowering, inst: &Inst, first: usize) -> [Value; 2] {
    [first, first + 1].map(|index| {
        let operand = l.source(inst, index, Type::U32);
        if inst.ty().bits == 64 {
            l.min_u(operand, low_mask(8))
        } else {
            l.and(operand, low_mask(8))
        }
    })
}

fn extract_field(l: &mut Lowering, inst: &Inst) {
    let ([word], [start, length]) = (l.sources(inst, inst.ty()), bounds(l, inst, 2));
    let result = field(l, word, start, length, inst.ty().is_signed());
    l.define(inst, inst.ty(), result);
}

fn insert_field(l: &mut Lowering, inst: &Inst) {
    let ([part, word], [start, length]) = (l.sources(inst, inst.ty()), bounds(l, inst, 3));
    let mask = low_bits(l, inst.ty().ty(), length);
    let [part, mask] = [part, mask].map(|value| shift_left(l, value, start));
    let outside = l.not(mask);
    let (part, kept) = (l.and(part, mask), l.and(word, outside));
    let result = l.or(part, kept);
    l.define(inst, inst.ty(), result);
}

fn extend_field(l: &mut Lowering, inst: &Inst) {
    let [word, length] = l.sources(inst, Type::U32);
    let (start, length) = (l.word(0), bit_count(l, length, inst.has(M::Clamp)));
    let result = field(l, word, start, length, inst.ty().is_signed());
    l.define(inst, Type::U32, result);
}

fn field_mask(l: &mut Lowering, inst: &Inst) {
    let [start, length] =
        l.sources(inst, Type::U32).map(|bits| bit_count(l, bits, inst.has(M::Clamp)));
    let mask = low_bits(l, Ty::B32, length);
    let result = shift_left(l, mask, start);
    l.define(inst, Type::U32, result);
}
