//! The `.approx` instructions, inside the ISA's bounds.
//!
//! Vulkan's own `Exp2`, `Log2`, `Sin` and `Cos` may be far outside them, so these are minimax
//! polynomials after a reduction of the argument, unless the target says that the device is accurate.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LOG2_E};

use super::arithmetic::Calculation;
use super::convert::{self, Conversion};
use super::device::Floats;
use super::{Arithmetic, Device, Format, denormal};
use crate::ir::{Build, Native, Ty};

const F32: Format = Format::F32;

/// Adding this rounds an f32 of moderate size to a whole number, and leaves that in the low bits.
const ROUNDER: f64 = (3 << 22) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Approximation {
    Exp2,
    Log2,
    Sin,
    Cos,
    Tanh,
    /// Also on f64.
    InverseSqrt,
    /// The device's own, for an operand that is no denormal.
    NativeSqrt,
    /// `x * (1 / y)`, where a denormal reciprocal is zero.
    Quotient,
    /// On the high word of an f64, with a result whose low word is zero, as is the next.
    CoarseReciprocal,
    CoarseInverseSqrt,
}

impl Approximation {
    /// With `flushed`, the operands hold no denormal, and the caller flushes the result.
    pub(super) fn build<B: Build>(
        self,
        b: &mut B,
        device: &Device,
        format: Format,
        flushed: bool,
        operands: &[B::Value],
    ) -> B::Value {
        let x = operands[0];
        if format.bits() == 16 {
            let single = convert::to_f32(b, device, format, x);
            let result = self.build(b, device, F32, true, &[single]);
            return Conversion::nearest(F32, format).build(b, device, &[result]);
        }
        let device = if flushed { device.ignoring_denormals() } else { *device };
        match self {
            Self::Tanh => tanh(b, x),
            Self::CoarseReciprocal | Self::CoarseInverseSqrt => {
                coarse(b, device, self == Self::CoarseInverseSqrt, x)
            }
            Self::NativeSqrt => b.native(Native::Sqrt, operands),
            Self::Exp2 if device.fast => b.native(Native::Exp2, operands),
            Self::Log2 if device.fast => b.native(Native::Log2, operands),
            Self::Sin if device.fast => b.native(Native::Sin, operands),
            Self::Cos if device.fast => b.native(Native::Cos, operands),
            Self::InverseSqrt if device.fast => b.native(Native::InverseSqrt, operands),
            Self::Quotient if device.fast => b.native(Native::Div, operands),
            Self::Exp2 | Self::Log2 | Self::InverseSqrt
                if device.arithmetic.accurate_approximations && format == F32 =>
            {
                self.by_device(b, flushed, x)
            }
            Self::Exp2 => exp2(b, device, x),
            Self::Log2 => log2(b, x),
            Self::Sin | Self::Cos => sine(b, x, self == Self::Cos),
            Self::InverseSqrt => inverse_sqrt(b, device, format, x),
            Self::Quotient => quotient(b, device, flushed, x, operands[1]),
        }
    }

    /// The device's own `Exp2`, `Log2` or `InverseSqrt`, which is accurate but may flush denormals.
    fn by_device<B: Build>(self, b: &mut B, flushed: bool, x: B::Value) -> B::Value {
        let scale = denormal::scale(F32);
        if self == Self::Exp2 {
            let plain = b.native(Native::Exp2, &[x]);
            if flushed {
                return plain;
            }
            let (is_small, raised) = (b.flt(x, -126.0), b.fadd(x, f64::from(scale)));
            return b.branch(
                is_small,
                |b| {
                    let power = b.native(Native::Exp2, &[raised]);
                    [denormal::shrink(b, F32, power)]
                },
                |_| [plain],
            )[0];
        }
        let (tiny, x) =
            if flushed { (b.boolean(false), x) } else { denormal::enlarge_if_tiny(b, F32, x) };
        if self == Self::InverseSqrt {
            let result = b.native(Native::InverseSqrt, &[x]);
            return denormal::scale_if(b, tiny, result, scale / 2);
        }
        let logarithm = b.native(Native::Log2, &[x]);
        let lowered = b.fsub(logarithm, f64::from(scale));
        b.select(tiny, lowered, logarithm)
    }
}

/// `x` with its magnitude limited, unless it is NaN.
fn limit<B: Build>(b: &mut B, x: B::Value, most: f64) -> B::Value {
    let (magnitude, most) = (F32.magnitude(b, x), b.real(x, most));
    let (too_large, limited) = (b.fgt(magnitude, most), F32.with_sign_of(b, most, x));
    b.select(too_large, limited, x)
}

fn exp2<B: Build>(b: &mut B, device: Device, x: B::Value) -> B::Value {
    const POWER: [f64; 7] = [
        1.0,
        0.693_147_182_5,
        0.240_226_48,
        0.055_503_6,
        0.009_618_506,
        0.001_339_080_6,
        1.532_646_1e-4,
    ];
    let x = limit(b, x, 160.0);
    let rounded = b.fadd(x, ROUNDER);
    let whole = b.fsub(rounded, ROUNDER);
    let fraction = b.fsub(x, whole);
    let power = b.polynomial(fraction, &POWER);

    // The exponent is applied in two steps, the second a fixed one, so that both are in range.
    let (negative, scale) = (F32.is_negative(b, x), denormal::scale(F32));
    let raised_one = b.constant(Ty::B32, F32.power_of_two(scale));
    let base = b.select(negative, raised_one, F32.power_of_two(-scale));
    let exponent = F32.at_exponent(b, rounded);
    let factor = b.add(base, exponent);
    let partial = b.fmul(power, factor);
    let rest = b.constant(Ty::B32, F32.power_of_two(-scale));
    let rest = b.select(negative, rest, raised_one);
    let result = b.fmul(partial, rest);
    if device.on(F32).keeps_denormals {
        return result;
    }
    let (may_be_denormal, shrunk) = (b.flt(x, -125.0), denormal::shrink(b, F32, partial));
    b.select(may_be_denormal, shrunk, result)
}

fn log2<B: Build>(b: &mut B, x: B::Value) -> B::Value {
    const RATIO: [f64; 9] = [
        LOG2_E,
        -0.721_347_4,
        0.480_908_96,
        -0.360_700_58,
        0.287_953_5,
        -0.239_014_85,
        0.215_480_76,
        -0.206_787_5,
        0.125_843_5,
    ];
    let (tiny, x) = denormal::enlarge_if_tiny(b, F32, x);
    // Split off the power of two that leaves a fraction between the roots of a half and of two.
    let least = b.real(x, FRAC_1_SQRT_2);
    let offset = b.sub(x, least);
    let (exponent, mantissa) = (b.shr_s(offset, 23), b.and(offset, F32.min_normal() - 1));
    let unscaled = b.sub(exponent, denormal::scale(F32) as u64);
    let exponent = b.select(tiny, unscaled, exponent);
    let whole = b.native(Native::FromSigned(Ty::B32), &[exponent]);
    let fraction = b.add(mantissa, least);
    let excess = b.fsub(fraction, 1.0);
    let ratio = b.polynomial(excess, &RATIO);
    let part = b.fmul(excess, ratio);
    let logarithm = b.fadd(whole, part);

    let (is_zero, is_negative) = (b.feq(x, 0.0), b.flt(x, 0.0));
    let minus_infinity = b.real(x, f64::NEG_INFINITY);
    let (special, regular) = (b.select(is_zero, minus_infinity, x), F32.is_regular(b, x));
    let result = b.select(regular, logarithm, special);
    F32.nan_if(b, is_negative, result)
}

/// The cosine is the sine a quarter turn on.
fn sine<B: Build>(b: &mut B, x: B::Value, cosine: bool) -> B::Value {
    // The first two are so short that their multiples are exact.
    const PI_PARTS: [f64; 3] = [3.140_625, 9.675_025_939_941_406e-4, 1.509_957_989_753_729_6e-7];
    const RATIO: [f64; 5] = [1.0, -0.166_666_57, 0.008_333_008, -1.980_590_5e-4, 2.598_446_1e-6];
    let mut half_turns = b.fmul(x, FRAC_1_PI);
    if cosine {
        half_turns = b.fadd(half_turns, 0.5);
    }
    let rounded = b.fadd(half_turns, ROUNDER);
    half_turns = b.fsub(rounded, ROUNDER);
    if cosine {
        half_turns = b.fsub(half_turns, 0.5);
    }
    let angle = PI_PARTS.iter().fold(x, |angle, &part| {
        let multiple = b.fmul(half_turns, part);
        b.fsub(angle, multiple)
    });
    // The reduction fails for a huge argument, whose result should still look like a sine.
    let angle = limit(b, angle, 1.58);
    let square = b.fmul(angle, angle);
    let ratio = b.polynomial(square, &RATIO);
    let unsigned = b.fmul(angle, ratio);
    let odd_half_turns = b.shl(rounded, 31);
    let result = b.xor(unsigned, odd_half_turns);
    let result = limit(b, result, 1.0);

    let near_zero = F32.is_within(b, x, 0..F32.power_of_two(-12));
    let at_zero = if cosine { b.real(x, 1.0) } else { x };
    b.select(near_zero, at_zero, result)
}

/// The bound is loose enough for the device's own `Exp2` and division, away from zero.
fn tanh<B: Build>(b: &mut B, x: B::Value) -> B::Value {
    const RATIO: [f64; 4] = [1.0, -0.333_282_65, 0.132_067_19, -0.044_789_59];
    let limited = limit(b, x, 10.0);
    let magnitude = F32.magnitude(b, limited);
    let exponent = b.fmul(magnitude, 2.0 * LOG2_E);
    let power = b.native(Native::Exp2, &[exponent]);
    let (two, divisor) = (b.real(x, 2.0), b.fadd(power, 1.0));
    let (one, shortfall) = (b.real(x, 1.0), b.native(Native::Div, &[two, divisor]));
    let far = b.fsub(one, shortfall);
    let far = F32.with_sign_of(b, far, x);

    let square = b.fmul(x, x);
    let ratio = b.polynomial(square, &RATIO);
    let (near, tiny) = (b.fmul(x, ratio), F32.is_tiny(b, x));
    let (near, is_far) = (b.select(tiny, x, near), b.fgt(magnitude, 0.5));
    b.select(is_far, far, near)
}

fn inverse_sqrt<B: Build>(b: &mut B, device: Device, format: Format, x: B::Value) -> B::Value {
    let behaviour = device.on(format);
    if !behaviour.keeps_denormals {
        let (tiny, x) = denormal::enlarge_if_tiny(b, format, x);
        let result = inverse_sqrt(b, device.ignoring_denormals(), format, x);
        return denormal::scale_if(b, tiny, result, denormal::scale(format) / 2);
    }
    if behaviour.exact_div_sqrt || format == Format::F64 {
        let root = Calculation::nearest(device, Arithmetic::Sqrt, format).build(b, &[x]);
        let one = b.real(x, 1.0);
        return Calculation::nearest(device, Arithmetic::Div, format).build(b, &[one, root]);
    }
    // One step of Newton's method. Its roundings add up to 2^-23.
    let estimate = b.native(Native::InverseSqrt, &[x]);
    let root = b.fmul(x, estimate);
    let near_one = b.fmul(root, estimate);
    let (excess, half) = (b.fsub(near_one, 1.0), b.fmul(estimate, 0.5));
    let step = b.fmul(excess, half);
    let (refined, regular) = (b.fsub(estimate, step), format.is_regular(b, x));
    let (result, negative) = (b.select(regular, refined, estimate), b.flt(x, 0.0));
    format.nan_if(b, negative, result)
}

fn quotient<B: Build>(
    b: &mut B,
    device: Device,
    flushed: bool,
    x: B::Value,
    y: B::Value,
) -> B::Value {
    let is_huge = F32.is_within(b, y, F32.power_of_two(126) + 1..F32.infinity());
    let infinity = b.real(y, f64::INFINITY);
    let infinity = F32.with_sign_of(b, infinity, y);
    let y = b.select(is_huge, infinity, y);
    if flushed && device.arithmetic.accurate_approximations {
        let inverse = b.reciprocal(y);
        return b.fmul(x, inverse);
    }
    Calculation::nearest(device, Arithmetic::Div, F32).build(b, &[x, y])
}

/// Twenty bits of the reciprocal of `x`, or of its root. Even Vulkan's loosest f64 has more.
fn coarse<B: Build>(b: &mut B, device: Device, of_root: bool, x: B::Value) -> B::Value {
    const HIGH_WORD: u64 = !0 << 32;
    let format = Format::F64;
    let x = b.and(x, HIGH_WORD);
    let x = format.flush(b, x);
    let fine = if of_root {
        let (result, negative) = (b.native(Native::InverseSqrt, &[x]), b.flt(x, 0.0));
        format.nan_if(b, negative, result)
    } else {
        let one = b.real(x, 1.0);
        Calculation::nearest(device.ignoring_denormals(), Arithmetic::Div, format)
            .build(b, &[one, x])
    };
    let (flushed, is_nan) = (format.flush(b, fine), format.is_nan(b, fine));
    let rounded = b.add(flushed, 1 << 31);
    let result = format.nan_if(b, is_nan, rounded);
    b.and(result, HIGH_WORD)
}
