//! The device's own f32 arithmetic, with constants as operands.

use crate::ir::{Build, Builder, Native, Ty, Value};

pub(super) trait FloatOperand {
    fn value(self, b: &mut Builder) -> Value;
}

impl FloatOperand for Value {
    fn value(self, _: &mut Builder) -> Value {
        self
    }
}

impl FloatOperand for f32 {
    fn value(self, b: &mut Builder) -> Value {
        b.word(self.to_bits())
    }
}

pub(super) fn unary(b: &mut Builder, op: Native, x: Value) -> Value {
    b.native(op, &[x])
}

pub(super) fn binary(
    b: &mut Builder,
    op: Native,
    x: impl FloatOperand,
    y: impl FloatOperand,
) -> Value {
    let operands = [x.value(b), y.value(b)];
    b.native(op, &operands)
}

pub(super) fn from_integer(b: &mut Builder, x: Value) -> Value {
    unary(b, Native::FromSigned(Ty::B32), x)
}

/// The greatest integer that is not above `x`, which must be in range.
pub(super) fn floor(b: &mut Builder, x: Value) -> Value {
    let whole = unary(b, Native::Floor, x);
    unary(b, Native::ToSigned(Ty::B32), whole)
}

/// The integer nearest to `x`, which must be in range. Ties go up.
pub(super) fn nearest(b: &mut Builder, x: Value) -> Value {
    let raised = binary(b, Native::Add, x, 0.5);
    floor(b, raised)
}

/// `x` within `low..=high`, which holds zero. NaN becomes zero.
pub(super) fn limit(b: &mut Builder, x: Value, low: f32, high: f32) -> Value {
    let (is_nan, zero) = (unary(b, Native::IsNan, x), b.word(0));
    let number = b.select(is_nan, zero, x);
    let raised = binary(b, Native::Max, number, low);
    binary(b, Native::Min, raised, high)
}
