//! f64 in integers, for a device that has none. Every result is exact.
//!
//! A number is taken apart into a sign, an exponent and a significand. An operation gives a longer
//! significand whose last bit is *sticky*: it is set if anything below it was lost. That is all that
//! rounding needs to know.

use super::convert::Conversion;
use super::device::Floats;
use super::round::Unrounded;
use super::whole::bit_length;
use super::{Arithmetic, Device, Format, Relation, Rounding, compare};
use crate::ir::{Build, IsValue, Native, Ty, low_mask};

const F64: Format = Format::F64;
/// The most bits of a significand that is to be rounded.
const WIDTH: u64 = 62;
/// The NaN that an invalid operation makes on NVIDIA's GPUs.
const NEW_NAN: u64 = 0xfff8 << 48;

/// `significand` times 2 to the `exponent`, which is a signed `B32`.
#[derive(Clone, Copy)]
struct Parts<V> {
    negative: V,
    exponent: V,
    significand: V,
}

impl<V: IsValue> Parts<V> {
    /// The significand has 53 bits. A zero's exponent is so low that it yields to what it is added to.
    fn of<B: Build<Value = V>>(b: &mut B, format: Format, x: V) -> Self {
        const FAR_BELOW: i32 = -8192;
        let (field, mantissa) = (format.exponent_field(b, x), b.and(x, format.min_normal() - 1));
        let (tiny, with_one) = (b.eq(field, 0), b.or(mantissa, format.min_normal()));
        let (given, field) = (b.select(tiny, mantissa, with_one), b.max_u(field, 1));
        let given = b.resize(given, Ty::B64);
        let (length, wanted) = (bit_length(b, given), b.word(53));
        let shift = b.sub(wanted, length);
        let exponent = b.sub(field, format.bias() as u64 + u64::from(format.mantissa_bits()));
        let (exponent, is_regular) = (b.sub(exponent, shift), b.ne(length, 0));
        Self {
            negative: format.is_negative(b, x),
            exponent: b.select(is_regular, exponent, FAR_BELOW as u64),
            significand: b.shl(given, shift),
        }
    }

    /// The significand is below 2 to the [`WIDTH`]. If its last bit is sticky, it has 56 bits or more.
    fn round<B: Build<Value = V>>(self, b: &mut B, format: Format, rounding: Rounding) -> V {
        let (length, width) = (bit_length(b, self.significand), b.word(WIDTH as u32));
        let (shift, top) = (b.sub(width, length), b.add(self.exponent, length));
        let unrounded = Unrounded {
            negative: self.negative,
            exponent: b.add(top, format.bias() as u64 - 1),
            significand: b.shl(self.significand, shift),
            extra_bits: WIDTH as u32 - 1 - format.mantissa_bits(),
            random: None,
        };
        let (magnitude, is_regular) =
            (unrounded.round(b, format, rounding, false), b.ne(length, 0));
        let magnitude = b.select(is_regular, magnitude, 0);
        signed(b, format, self.negative, magnitude)
    }
}

fn signed<B: Build>(
    b: &mut B,
    format: Format,
    negative: B::Value,
    magnitude: B::Value,
) -> B::Value {
    let with_sign = b.or(magnitude, format.sign_bit());
    b.select(negative, with_sign, magnitude)
}

/// `kept`, made odd if anything was `lost`.
fn sticky<B: Build>(b: &mut B, kept: B::Value, lost: B::Value) -> B::Value {
    let is_lost = b.ne(lost, 0);
    let bit = b.resize(is_lost, Ty::B64);
    b.or(kept, bit)
}

/// Shifts right by any amount.
fn shift_sticky<B: Build>(b: &mut B, x: B::Value, amount: B::Value) -> B::Value {
    let amount = b.min_u(amount, 63);
    let kept = b.shr_u(x, amount);
    let restored = b.shl(kept, amount);
    let lost = b.xor(x, restored);
    sticky(b, kept, lost)
}

/// A number of 128 bits.
#[derive(Clone, Copy)]
struct Long<V> {
    high: V,
    low: V,
}

impl<V: IsValue> Long<V> {
    /// The factors are below 2^63.
    fn product<B: Build<Value = V>>(b: &mut B, x: V, y: V) -> Self {
        let mut partial = |x_high: bool, y_high: bool| {
            let [x, y] =
                [(x, x_high), (y, y_high)].map(|(n, high)| if high { b.high(n) } else { b.low(n) });
            let (low, high) = (b.mul(x, y), b.mul_high_u(x, y));
            b.pack(low, high)
        };
        let [low, first, second, high] =
            [(false, false), (false, true), (true, false), (true, true)]
                .map(|(x, y)| partial(x, y));
        let middle = b.add(first, second);
        let middle = Self { high: b.shr_u(middle, 32), low: b.shl(middle, 32) };
        Self { high, low }.plus(b, middle)
    }

    fn plus<B: Build<Value = V>>(self, b: &mut B, other: Self) -> Self {
        let (low, high) = (b.add(self.low, other.low), b.add(self.high, other.high));
        let carries = b.lt_u(low, self.low);
        let carry = b.resize(carries, Ty::B64);
        Self { high: b.add(high, carry), low }
    }

    fn negated_if<B: Build<Value = V>>(self, b: &mut B, condition: V) -> Self {
        let (is_round, inverted) = (b.eq(self.low, 0), b.not(self.high));
        let carry = b.resize(is_round, Ty::B64);
        let negated = Self { high: b.add(inverted, carry), low: b.neg(self.low) };
        Self::select(b, condition, negated, self)
    }

    fn select<B: Build<Value = V>>(b: &mut B, condition: V, x: Self, y: Self) -> Self {
        Self { high: b.select(condition, x.high, y.high), low: b.select(condition, x.low, y.low) }
    }

    /// Shifts right by any amount.
    fn shift_sticky<B: Build<Value = V>>(self, b: &mut B, amount: V) -> Self {
        let (amount, zero) = (b.min_u(amount, 127), b.constant(Ty::B64, 0));
        let (is_far, within) = (b.ge_u(amount, 64), b.and(amount, 63));
        let by_a_word = Self { high: zero, low: sticky(b, self.high, self.low) };
        let Self { high, low } = Self::select(b, is_far, by_a_word, self);
        // Two steps, since a shift by 64 is undefined.
        let (doubled, rest) = (b.shl(high, 1), b.xor(within, 63));
        let (handed_down, low) = (b.shl(doubled, rest), shift_sticky(b, low, within));
        Self { high: b.shr_u(high, within), low: b.or(low, handed_down) }
    }
}

fn sum<B: Build>(b: &mut B, x: Parts<B::Value>, y: Parts<B::Value>) -> Parts<B::Value> {
    const SPARE: u64 = 8;
    let common = b.max_s(x.exponent, y.exponent);
    let [first, second] = [x, y].map(|term| {
        let (raised, gap) = (b.shl(term.significand, SPARE), b.sub(common, term.exponent));
        let aligned = shift_sticky(b, raised, gap);
        let negated = b.neg(aligned);
        b.select(term.negative, negated, aligned)
    });
    let total = b.add(first, second);
    let (is_below, negated) = (b.lt_s(total, 0), b.neg(total));
    // Two negative terms keep their sign even if both are zero.
    let both = b.and(x.negative, y.negative);
    Parts {
        negative: b.or(is_below, both),
        exponent: b.sub(common, SPARE),
        significand: b.select(is_below, negated, total),
    }
}

/// The significand is the high word of a product of 126 bits, whose low word comes second.
fn product<B: Build>(
    b: &mut B,
    x: Parts<B::Value>,
    y: Parts<B::Value>,
) -> (Parts<B::Value>, B::Value) {
    const SPARE: u64 = 10;
    let [first, second] = [x, y].map(|factor| b.shl(factor.significand, SPARE));
    let (Long { high, low }, exponent) =
        (Long::product(b, first, second), b.add(x.exponent, y.exponent));
    let exponent = b.add(exponent, 64 - 2 * SPARE);
    (Parts { negative: b.ne(x.negative, y.negative), exponent, significand: high }, low)
}

fn multiply_add<B: Build>(b: &mut B, [x, y, z]: [Parts<B::Value>; 3]) -> Parts<B::Value> {
    const SPARE: u64 = 8;
    let (product, low) = product(b, x, y);
    let (exponent, significand) = (b.sub(z.exponent, SPARE), b.shl(z.significand, SPARE));
    let addend = (Parts { exponent, significand, ..z }, b.constant(Ty::B64, 0));
    let common = b.max_s(product.exponent, exponent);
    let [first, second] = [(product, low), addend].map(|(term, low)| {
        let gap = b.sub(common, term.exponent);
        Long { high: term.significand, low }.shift_sticky(b, gap).negated_if(b, term.negative)
    });
    let total = first.plus(b, second);
    let (is_below, both) = (b.lt_s(total.high, 0), b.and(product.negative, z.negative));
    let size = total.negated_if(b, is_below);

    let (of_high, of_low, is_short) =
        (bit_length(b, size.high), bit_length(b, size.low), b.eq(size.high, 0));
    let of_both = b.add(of_high, 64);
    let length = b.select(is_short, of_low, of_both);
    let length = b.max_u(length, WIDTH);
    let (excess, of_low_word) = (b.sub(length, WIDTH), b.sub(common, 64));
    Parts {
        negative: b.or(is_below, both),
        exponent: b.add(of_low_word, excess),
        significand: size.shift_sticky(b, excess).low,
    }
}

/// Long division, 14 bits at a time. A digit comes from the divisor's top 16 bits, rounded up. It is less than
/// 2 too small, so the remainder stays below twice the divisor.
fn quotient<B: Build>(b: &mut B, x: Parts<B::Value>, y: Parts<B::Value>) -> Parts<B::Value> {
    const DIGIT: u64 = 14;
    const DIGITS: u64 = 4;
    const BELOW_TOP: u64 = 53 - 16;
    // What a zero divisor gives is replaced later, but must stay in range until then.
    let y = Parts { significand: b.or(y.significand, F64.min_normal()), ..y };
    let top = b.shr_u(y.significand, BELOW_TOP);
    let top = b.low(top);
    let top = b.add(top, 1);
    let (mut whole, mut rest) = (b.constant(Ty::B64, 0), x.significand);
    for _ in 0..DIGITS {
        let leading = b.shr_u(rest, BELOW_TOP - DIGIT);
        let leading = b.low(leading);
        let digit = b.div_u(leading, top);
        let digit = b.resize(digit, Ty::B64);
        let (raised, taken) = (b.shl(rest, DIGIT), b.mul(y.significand, digit));
        (whole, rest) = (b.shl(whole, DIGIT), b.sub(raised, taken));
        whole = b.add(whole, digit);
    }
    let (is_short, more, less) =
        (b.ge_u(rest, y.significand), b.add(whole, 1), b.sub(rest, y.significand));
    let (whole, rest) = (b.select(is_short, more, whole), b.select(is_short, less, rest));
    let exponent = b.sub(x.exponent, y.exponent);
    Parts {
        negative: b.ne(x.negative, y.negative),
        exponent: b.sub(exponent, DIGIT * DIGITS),
        significand: sticky(b, whole, rest),
    }
}

/// The device's f32 estimate gives 22 bits, and each of two steps of Newton's method 17 more. That is within
/// 2 of the root, so the residuals fit in 64 bits though the squares do not.
fn root<B: Build>(b: &mut B, x: Parts<B::Value>) -> Parts<B::Value> {
    let (odd, regular) = (b.and(x.exponent, 1), b.or(x.significand, F64.min_normal()));
    let (square, exponent) = (b.shl(regular, odd), b.shr_s(x.exponent, 1));
    let leading_float = |b: &mut B, n: B::Value, dropped: u64| {
        let leading = b.shr_s(n, dropped);
        let leading = b.low(leading);
        b.native(Native::FromSigned(Ty::B32), &[leading])
    };
    let whole = |b: &mut B, real: B::Value| {
        let word = b.native(Native::ToSigned(Ty::B32), &[real]);
        b.sign_extend(word)
    };
    let residual = |b: &mut B, root: B::Value, raised_by: u64| {
        let (raised, squared) = (b.shl(square, raised_by), b.mul(root, root));
        b.sub(raised, squared)
    };
    // `leading` is 2^22 times a number in [1, 4), so `inverse` is 2^-11 over that number's root.
    let leading = leading_float(b, square, 30);
    let inverse = b.native(Native::InverseSqrt, &[leading]);
    let estimate = b.fmul(leading, inverse);
    let estimate = b.fmul(estimate, 1024.0);
    let estimate = whole(b, estimate);
    let mut root = b.shl(estimate, 17);
    for (dropped, raised_by) in [(28, 0), (11, 17)] {
        let lack = residual(b, root, 24);
        let lack = leading_float(b, lack, dropped);
        let step = b.fmul(lack, inverse);
        let (step, raised) = (whole(b, step), b.shl(root, raised_by));
        root = b.add(raised, step);
    }
    root = b.sub(root, 2);
    let mut rest = residual(b, root, 58);
    for _ in 0..3 {
        let (twice, next) = (b.shl(root, 1), b.add(root, 1));
        let gap = b.or(twice, 1);
        let (is_short, less) = (b.ge_u(rest, gap), b.sub(rest, gap));
        (root, rest) = (b.select(is_short, next, root), b.select(is_short, less, rest));
    }
    Parts { exponent: b.sub(exponent, 29), significand: sticky(b, root, rest), ..x }
}

/// A sum that cancels is +0, as when rounding to nearest.
pub(super) fn arithmetic<B: Build>(
    b: &mut B,
    op: Arithmetic,
    operands: &[B::Value],
    rounding: Rounding,
) -> B::Value {
    let mut terms = operands.to_vec();
    if op == Arithmetic::Sub {
        terms[1] = F64.negate(b, terms[1]);
    }
    let parts: Vec<_> = terms.iter().map(|&x| Parts::of(b, F64, x)).collect();
    // Infinities and invalid operations depend only on each operand's kind, so f32 can find them.
    let kinds: Vec<_> = terms.iter().map(|&x| stand_in(b, x)).collect();
    let (exact, kind) = match op {
        Arithmetic::Add | Arithmetic::Sub => {
            (sum(b, parts[0], parts[1]), b.fadd(kinds[0], kinds[1]))
        }
        Arithmetic::Mul => {
            let (high, low) = product(b, parts[0], parts[1]);
            let significand = sticky(b, high.significand, low);
            (Parts { significand, ..high }, b.fmul(kinds[0], kinds[1]))
        }
        Arithmetic::Fma => {
            let product = b.fmul(kinds[0], kinds[1]);
            (multiply_add(b, [parts[0], parts[1], parts[2]]), b.fadd(product, kinds[2]))
        }
        Arithmetic::Div => {
            let inverse = inverse_kind(b, kinds[1]);
            (quotient(b, parts[0], parts[1]), b.fmul(kinds[0], inverse))
        }
        Arithmetic::Sqrt => {
            let is_negative = b.gt_u(kinds[0], Format::F32.sign_bit());
            (root(b, parts[0]), Format::F32.nan_if(b, is_negative, kinds[0]))
        }
    };
    let mut result = exact.round(b, F64, rounding);
    let (size, sign) = (Format::F32.magnitude(b, kind), Format::F32.sign(b, kind));
    let none = b.word(0);
    let zero = b.pack(none, sign);
    if matches!(op, Arithmetic::Div | Arithmetic::Sqrt) {
        let is_zero = b.eq(size, 0);
        result = b.select(is_zero, zero, result);
    }
    let (is_finite, is_infinite) =
        (b.lt_u(size, Format::F32.infinity()), b.eq(size, Format::F32.infinity()));
    let infinity = b.or(zero, F64.infinity());
    let special = b.select(is_infinite, infinity, NEW_NAN);
    let special = operands.iter().rfold(special, |later, &x| {
        let (is_nan, quiet) = (F64.is_nan(b, x), b.or(x, F64.min_normal() / 2));
        b.select(is_nan, quiet, later)
    });
    b.select(is_finite, result, special)
}

/// An f32 with the sign of `x`: zero, infinity or NaN if `x` is, and else 1.
fn stand_in<B: Build>(b: &mut B, x: B::Value) -> B::Value {
    let (high, magnitude) = (b.high(x), F64.magnitude(b, x));
    let (is_regular, one) = (b.ne(magnitude, 0), b.word(Format::F32.one() as u32));
    let (finite, is_finite) = (b.select(is_regular, one, 0), b.lt_u(magnitude, F64.infinity()));
    let (size, is_nan) = (b.select(is_finite, finite, Format::F32.infinity()), F64.is_nan(b, x));
    let kind = Format::F32.with_sign_of(b, size, high);
    Format::F32.nan_if(b, is_nan, kind)
}

/// The reciprocal of a stand-in. Vulkan leaves a division by zero open.
fn inverse_kind<B: Build>(b: &mut B, kind: B::Value) -> B::Value {
    let (keeps, swapped) = (Format::F32.is_regular(b, kind), b.xor(kind, Format::F32.infinity()));
    let is_nan = Format::F32.is_nan(b, kind);
    let keeps = b.or(keeps, is_nan);
    b.select(keeps, kind, swapped)
}

/// A device's operation on f64, or between a float and an integer of which either has 64 bits.
pub(crate) fn native<B: Build>(b: &mut B, op: Native, operands: &[B::Value]) -> B::Value {
    let (x, device) = (operands[0], Device { has_f64: false, ..Device::EXACT });
    let format_of = |ty| if ty == Ty::B64 { F64 } else { Format::F32 };
    let nearest = |b: &mut B, op| arithmetic(b, op, operands, Rounding::Nearest);
    let holds = |b: &mut B, relation| compare::holds(b, &device, F64, relation, [x, operands[1]]);
    match op {
        Native::Add => nearest(b, Arithmetic::Add),
        Native::Sub => nearest(b, Arithmetic::Sub),
        Native::Mul => nearest(b, Arithmetic::Mul),
        Native::Fma => nearest(b, Arithmetic::Fma),
        Native::Div => nearest(b, Arithmetic::Div),
        Native::Sqrt => nearest(b, Arithmetic::Sqrt),
        Native::InverseSqrt => {
            let (one, root) = (b.real(x, 1.0), nearest(b, Arithmetic::Sqrt));
            arithmetic(b, Arithmetic::Div, &[one, root], Rounding::Nearest)
        }
        Native::Abs => F64.magnitude(b, x),
        Native::Eq => holds(b, Relation::Equal),
        Native::Lt => holds(b, Relation::Less),
        Native::Le => holds(b, Relation::AtMost),
        Native::IsNan => F64.is_nan(b, x),
        Native::Narrow => Conversion::nearest(F64, Format::F32).narrow_by_bits(b, x, None),
        Native::Widen => widen(b, x),
        Native::FromSigned(to) => from_integer(b, x, true, format_of(to)),
        Native::FromUnsigned(to) => from_integer(b, x, false, format_of(to)),
        Native::ToSigned(to) | Native::ToUnsigned(to) => {
            let whole = to_integer(b, format_of(b.ty(x)), x);
            b.resize(whole, to)
        }
        other => unreachable!("no routine has {other:?} on a device without f64"),
    }
}

fn widen<B: Build>(b: &mut B, x: B::Value) -> B::Value {
    let Parts { negative, exponent, significand } = Parts::of(b, Format::F32, x);
    let (field, is_finite) =
        (b.add(exponent, 52 + 1023), Format::F32.is_within(b, x, 0..Format::F32.infinity()));
    let field = b.max_s(field, 0);
    let field = b.select(is_finite, field, low_mask(F64.exponent_bits()));
    let (field, mantissa) = (F64.at_exponent(b, field), b.and(significand, F64.min_normal() - 1));
    let (magnitude, is_nan) = (b.or(field, mantissa), Format::F32.is_nan(b, x));
    let quiet = b.or(magnitude, F64.min_normal() / 2);
    let magnitude = b.select(is_nan, quiet, magnitude);
    signed(b, F64, negative, magnitude)
}

fn from_integer<B: Build>(b: &mut B, x: B::Value, is_signed: bool, to: Format) -> B::Value {
    let negative = if is_signed { b.lt_s(x, 0) } else { b.boolean(false) };
    let negated = b.neg(x);
    let size = b.select(negative, negated, x);
    let size = b.resize(size, Ty::B64);
    let (is_long, excess) = (b.ge_u(size, 1 << WIDTH), b.word(64 - WIDTH as u32));
    let exponent = b.select(is_long, excess, 0);
    let significand = shift_sticky(b, size, exponent);
    Parts { negative, exponent, significand }.round(b, to, Rounding::Nearest)
}

/// Toward zero, for a number that fits.
fn to_integer<B: Build>(b: &mut B, from: Format, x: B::Value) -> B::Value {
    const SPARE: u64 = 64 - 53;
    let Parts { negative, exponent, significand } = Parts::of(b, from, x);
    let (at_top, spare) = (b.shl(significand, SPARE), b.word(SPARE as u32));
    let dropped = b.sub(spare, exponent);
    let (is_whole, limited) = (b.lt_u(dropped, 64), b.and(dropped, 63));
    let size = b.shr_u(at_top, limited);
    let size = b.select(is_whole, size, 0);
    let negated = b.neg(size);
    b.select(negative, negated, size)
}
