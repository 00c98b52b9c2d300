//! The code that writes the status buffer.

mod faults;
mod format;
mod print;

pub(crate) use self::faults::{expand_faults, report_deadlock};
pub(crate) use self::print::{Prints, expand_prints};
use crate::ir::{Access, Area, AtomicOp, Build, Builder, Combine, Order, Scope, Space, Value};

/// An access to one word of the status buffer.
const WORD: Access = Access::of(Space::Array(Area::Status), 4);
const ATOMIC_WORD: Access = WORD.ordered(Order::Relaxed, Scope::Device);

/// Sets bits in a word of the status buffer.
pub(crate) fn set_bits(b: &mut Builder, word: Value, bits: Value) {
    b.atomic(ATOMIC_WORD, AtomicOp::Combine(Combine::Or), word, bits);
}

/// Sets one of the `FLAG_` bits.
pub(crate) fn set_flag(b: &mut Builder, flag: u32) {
    let (word, flag) = (b.word(crate::manifest::status::FLAGS), b.word(flag));
    set_bits(b, word, flag);
}
