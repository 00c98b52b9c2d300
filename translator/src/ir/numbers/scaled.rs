//! Arithmetic that is right for any operands, in any rounding mode, on any device.
//!
//! Each operand is split into a fraction near 1 and an exponent. The fractions are computed on as
//! pairs, where nothing overflows or underflows, and the result is rounded into place by its bits.

use super::device::Floats;
use super::pair::{Pair, Unit};
use super::round::Unrounded;
use super::{Arithmetic, Format, Rounding};
use crate::ir::{Build, IsValue, Native};

/// `fraction` times 2 to the `exponent`.
#[derive(Clone, Copy)]
struct Scaled<V> {
    /// In ±[1, 2), or else the number itself: a zero, an infinity or NaN.
    fraction: V,
    /// A signed `B32`. A zero's is twice the least, so that it yields to what it is added to.
    exponent: V,
}

impl<V: IsValue> Scaled<V> {
    fn new<B: Build<Value = V>>(b: &mut B, format: Format, x: V) -> Self {
        // A denormal's mantissa, read as a number in [0, 1), is normalized by a subtraction.
        let (tiny, magnitude) = (format.is_tiny(b, x), format.magnitude(b, x));
        let above_one = b.or(magnitude, format.one());
        let lifted = b.fsub(above_one, 1.0);
        let normal = b.select(tiny, lifted, magnitude);
        let bias = format.bias() as u64;
        let lifted_bias = b.word(2 * bias as u32 - 1);
        let (field, bias) = (format.exponent_field(b, normal), b.select(tiny, lifted_bias, bias));

        let mantissa = b.and(normal, format.min_normal() - 1);
        let fraction = b.or(mantissa, format.one());
        let (fraction, regular) = (format.with_sign_of(b, fraction, x), format.is_regular(b, x));
        Self { fraction: b.select(regular, fraction, x), exponent: b.sub(field, bias) }
    }

    /// The fraction for the exponent `common`, which is no smaller. A term far below the other
    /// matters only by its sign, so it shrinks no further than is safe.
    fn aligned<B: Build<Value = V>>(self, b: &mut B, format: Format, common: V) -> V {
        let gap = b.sub(common, self.exponent);
        let gap = b.min_u(gap, u64::from(2 * format.mantissa_bits() + 6));
        let bias = b.word(format.bias() as u32);
        let field = b.sub(bias, gap);
        let factor = format.at_exponent(b, field);
        b.fmul(self.fraction, factor)
    }
}

/// An exact zero sum is +0 unless both terms are -0, as when rounding to nearest.
pub(super) fn compute<B: Build>(
    b: &mut B,
    unit: Unit,
    op: Arithmetic,
    operands: &[B::Value],
    rounding: Rounding,
    flush: bool,
) -> B::Value {
    let format = unit.format;
    let operand = |b: &mut B, index: usize| Scaled::new(b, format, operands[index]);
    let x = operand(b, 0);
    let (result, exponent) = match op {
        Arithmetic::Add | Arithmetic::Sub => {
            let y = operand(b, 1);
            let common = b.max_s(x.exponent, y.exponent);
            let [x, y] = [x, y].map(|term| term.aligned(b, format, common));
            let y = if op == Arithmetic::Sub { format.negate(b, y) } else { y };
            (Pair::sum(b, x, y), common)
        }
        Arithmetic::Mul => {
            let y = operand(b, 1);
            (unit.product(b, x.fraction, y.fraction), b.add(x.exponent, y.exponent))
        }
        Arithmetic::Fma => {
            let (y, z) = (operand(b, 1), operand(b, 2));
            let x = Scaled { exponent: b.add(x.exponent, y.exponent), ..x };
            let common = b.max_s(x.exponent, z.exponent);
            let [x, z] = [x, z].map(|term| term.aligned(b, format, common));
            (unit.multiply_add(b, [x, y.fraction, z]), common)
        }
        Arithmetic::Div => {
            let y = operand(b, 1);
            let plain = b.native(Native::Div, &[x.fraction, y.fraction]);
            let quotient = unit.quotient(b, x.fraction, y.fraction);
            (unless_special(b, format, plain, quotient), b.sub(x.exponent, y.exponent))
        }
        Arithmetic::Sqrt => {
            let (odd, half) = (b.and(x.exponent, 1), b.shr_s(x.exponent, 1));
            let factor = format.at_exponent(b, odd);
            let factor = b.add(factor, format.one());
            let fraction = b.fmul(x.fraction, factor);
            let (plain, root) = (b.native(Native::Sqrt, &[fraction]), unit.root(b, fraction));
            // Vulkan leaves the root of a negative number undefined.
            let negative = b.flt(fraction, 0.0);
            let plain = format.nan_if(b, negative, plain);
            (unless_special(b, format, plain, root), half)
        }
    };
    round_into_place(b, format, result, exponent, rounding, flush)
}

/// `exact`, unless the device's own result is a zero, an infinity or NaN.
fn unless_special<B: Build>(
    b: &mut B,
    format: Format,
    plain: B::Value,
    exact: Pair<B::Value>,
) -> Pair<B::Value> {
    let regular = format.is_regular(b, plain);
    Pair { head: b.select(regular, exact.head, plain), ..exact }
}

/// `result` times 2 to the `exponent`.
fn round_into_place<B: Build>(
    b: &mut B,
    format: Format,
    result: Pair<B::Value>,
    exponent: B::Value,
    rounding: Rounding,
    flush: bool,
) -> B::Value {
    // Two more bits say all that the tail can: exact, a little above, or a little below.
    let (inexact, too_large) = result.error(b, format);
    let too_large = b.select(inexact, too_large, 0);
    let truncated = b.sub(result.head, too_large);
    let mantissa = b.and(truncated, format.min_normal() - 1);
    let mut significand = b.or(mantissa, format.min_normal());
    for bit in [too_large, b.resize(inexact, format.ty())] {
        significand = b.shl(significand, 1);
        significand = b.or(significand, bit);
    }
    let field = format.exponent_field(b, truncated);
    let unrounded = Unrounded {
        negative: format.is_negative(b, result.head),
        exponent: b.add(field, exponent),
        significand,
        extra_bits: 2,
        random: None,
    };
    // Twice the result keeps its full precision just below the least normal number.
    let twice = flush.then(|| {
        let exponent = b.add(unrounded.exponent, 1);
        Unrounded { exponent, ..unrounded }.round(b, format, rounding, false)
    });
    let mut magnitude = unrounded.round(b, format, rounding, false);
    if let Some(twice) = twice {
        let is_kept = b.ge_u(twice, 2 * format.min_normal());
        magnitude = b.select(is_kept, magnitude, 0);
    }
    let rounded = format.with_sign_of(b, magnitude, result.head);
    let regular = format.is_regular(b, result.head);
    b.select(regular, rounded, result.head)
}
