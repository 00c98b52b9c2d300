//! Instructions on integers and bits.
//!
//! The IR has words of 32 and 64 bits, and leaves undefined what Vulkan does. So narrow and packed
//! values are extended first, and every shift and division is guarded; the guards fold away where
//! an operand's known bits allow.

pub(super) mod arithmetic;
pub(super) mod bits;
pub(super) mod compare;
pub(super) mod logic;
pub(super) mod multiply;
pub(super) mod video;

use crate::front::lower::Type;
use crate::ir::{Build, Builder, Ty, Value, low_mask};

/// Operand bits from `start` up, extended to the whole word.
fn extract(b: &mut Builder, word: Value, start: u32, bits: u32, signed: bool) -> Value {
    if signed { b.signed_field(word, start, bits) } else { b.field(word, start, bits) }
}

/// A value of a scalar type, with its sign over the whole word.
fn extend(b: &mut Builder, value: Value, ty: Type) -> Value {
    extract(b, value, 0, ty.bits, ty.is_signed())
}

/// A `B32` as a `B64`.
fn widen(b: &mut Builder, word: Value, signed: bool) -> Value {
    if signed { b.sign_extend(word) } else { b.resize(word, Ty::B64) }
}

/// Clamps a signed value to the range of a narrower type.
fn saturate(b: &mut Builder, value: Value, bits: u32, signed: bool) -> Value {
    let greatest = low_mask(bits - u32::from(signed));
    let below = b.min_s(value, greatest);
    b.max_s(below, if signed { !greatest } else { 0 })
}

/// `word` with its `bits` bits from `start` up replaced by the low bits of `part`.
fn insert(b: &mut Builder, word: Value, part: Value, start: u32, bits: u32) -> Value {
    let kept = b.and(word, !(low_mask(bits) << start));
    let part = b.and(part, low_mask(bits));
    let placed = b.shl(part, u64::from(start));
    b.or(kept, placed)
}

fn absolute(b: &mut Builder, value: Value) -> Value {
    let negated = b.neg(value);
    b.max_s(value, negated)
}

/// A shift by any amount: past the word's width, nothing is left.
fn shift_out(
    b: &mut Builder,
    shift: fn(&mut Builder, Value, Value) -> Value,
    value: Value,
    amount: Value,
) -> Value {
    let top_bit = u64::from(b.ty(value).bits() - 1);
    let in_range = b.le_u(amount, top_bit);
    let wrapped = b.and(amount, top_bit);
    let shifted = shift(b, value, wrapped);
    b.select(in_range, shifted, 0)
}

fn shift_left(b: &mut Builder, value: Value, amount: Value) -> Value {
    shift_out(b, Builder::shl, value, amount)
}

fn shift_right(b: &mut Builder, value: Value, amount: Value, signed: bool) -> Value {
    if !signed {
        return shift_out(b, Builder::shr_u, value, amount);
    }
    let top_bit = u64::from(b.ty(value).bits() - 1);
    let amount = b.min_u(amount, top_bit);
    b.shr_s(value, amount)
}

/// A count of bits in the mode of `.clamp`, up to 32, or of `.wrap`, modulo 32.
fn bit_count(b: &mut Builder, count: Value, clamp: bool) -> Value {
    if clamp { b.min_u(count, 32) } else { b.and(count, 31) }
}

/// `constant - value`.
fn subtract_from(b: &mut Builder, constant: u32, value: Value) -> Value {
    let constant = b.word(constant);
    b.sub(constant, value)
}
