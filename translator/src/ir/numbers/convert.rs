//! Conversions between float formats.

use super::device::Floats;
use super::round::{Unrounded, shift_rounding};
use super::{Device, Format, Rounding};
use crate::ir::{Build, Native, Ty};

const F32: Format = Format::F32;
const F64: Format = Format::F64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Conversion {
    pub(crate) from: Format,
    pub(crate) to: Format,
    pub(crate) rounding: Rounding,
    /// `.satfinite`: whatever is too large, an infinity too, gives the largest number.
    pub(crate) finite: bool,
}

impl Conversion {
    pub(crate) const fn nearest(from: Format, to: Format) -> Self {
        Self { from, to, rounding: Rounding::Nearest, finite: false }
    }

    /// The operands are the number and, for stochastic rounding, the random bits.
    pub(super) fn build<B: Build>(
        self,
        b: &mut B,
        device: &Device,
        operands: &[B::Value],
    ) -> B::Value {
        let (x, random) = (operands[0], operands.get(1).copied());
        let is_plain = self.rounding == Rounding::Nearest && !self.finite;
        match (self.from, self.to) {
            (from, to) if from == to => x,
            (F64, F32) if is_plain && device.has_f64 => narrow_to_f32(b, device, x),
            (F64, _) => self.narrow_by_bits(b, x, random),
            (F32, F64) => to_f64(b, device, x),
            (F32, Format::F16) if is_plain => narrow_to_f16(b, device, x),
            (F32, _) => self.narrow_by_bits(b, x, random),
            (from, _) => {
                let single = to_f32(b, device, from, x);
                Self { from: F32, ..self }.build(b, device, &[single])
            }
        }
    }

    pub(super) fn narrow_by_bits<B: Build>(
        self,
        b: &mut B,
        x: B::Value,
        random: Option<B::Value>,
    ) -> B::Value {
        let Self { from, to, rounding, finite } = self;
        let (magnitude, negative) = (from.magnitude(b, x), from.is_negative(b, x));
        let extra_bits = from.mantissa_bits() - to.mantissa_bits();
        let rounded = if from.exponent_bits() == to.exponent_bits() && random.is_none() {
            // A carry runs into the exponent, and from there to infinity, as it should.
            let dropped = b.word(extra_bits);
            let rounded = shift_rounding(b, magnitude, dropped, negative, rounding);
            if finite { b.min_u(rounded, to.max_finite()) } else { rounded }
        } else {
            let field = from.exponent_field(b, x);
            let field = b.max_u(field, 1);
            let (mantissa, tiny) = (b.and(x, from.min_normal() - 1), from.is_tiny(b, x));
            let with_leading_one = b.or(mantissa, from.min_normal());
            let significand = b.select(tiny, mantissa, with_leading_one);
            let exponent = b.sub(field, (from.bias() - to.bias()) as u64);
            let rounded = Unrounded { negative, exponent, significand, extra_bits, random }
                .round(b, to, rounding, finite);
            let stays_infinite = to.has_infinity() && !finite;
            let infinity =
                b.constant(to.ty(), if stays_infinite { to.infinity() } else { to.max_finite() });
            let is_infinite = b.eq(magnitude, from.infinity());
            b.select(is_infinite, infinity, rounded)
        };
        let sign = b.shr_u(x, u64::from(from.bits() - to.bits()));
        let sign = b.resize(sign, to.ty());
        let (signed, is_nan) = (to.with_sign_of(b, rounded, sign), from.is_nan(b, x));
        to.nan_if(b, is_nan, signed)
    }
}

/// Not even `--math fast` may use an inexact one: AMD's rounds toward zero, and SwiftShader's overflows into
/// the next half.
pub(super) fn narrows_natively(device: &Device) -> bool {
    device.arithmetic.exact_f16_conversions && !device.arithmetic.slow_f16_narrowing
}

/// The f32 equal to a number in a format that is no wider.
pub(super) fn to_f32<B: Build>(b: &mut B, device: &Device, from: Format, x: B::Value) -> B::Value {
    let spare_bits = u64::from(F32.mantissa_bits() - from.mantissa_bits());
    match from {
        F32 | Format::Tf32 | Format::Bf16 => return b.shl(x, spare_bits),
        Format::F16 if device.arithmetic.exact_f16_conversions => {
            return b.native(Native::FromHalf, &[x]);
        }
        Format::E5m2 => {
            let half = b.shl(x, 8);
            return to_f32(b, device, Format::F16, half);
        }
        _ => {}
    }
    let magnitude = from.magnitude(b, x);
    let shifted = b.shl(magnitude, spare_bits);
    let normal = b.add(shifted, F32.power_of_two(-from.bias()));
    let steps = b.native(Native::FromSigned(Ty::B32), &[magnitude]);
    let denormal = b.fmul(steps, 2f64.powi(1 - from.bias() - from.mantissa_bits() as i32));
    let (tiny, is_special) = (from.is_tiny(b, x), b.gt_u(magnitude, from.max_finite()));
    let (finite, special) = (b.select(tiny, denormal, normal), b.or(shifted, F32.infinity()));
    let unsigned = b.select(is_special, special, finite);
    let sign = b.shl(x, u64::from(32 - from.bits()));
    F32.with_sign_of(b, unsigned, sign)
}

/// The f64 equal to an f32.
pub(super) fn to_f64<B: Build>(b: &mut B, device: &Device, x: B::Value) -> B::Value {
    let plain = b.native(Native::Widen, &[x]);
    if device.fast || !device.has_f64 || device.on(F32).keeps_denormals {
        return plain;
    }
    // For a denormal, `plain` has the sign, and either no other bit or all of them.
    let (tiny, magnitude) = (F32.is_tiny(b, x), F32.magnitude(b, x));
    let steps = b.select(tiny, magnitude, 0);
    let steps = b.native(Native::FromSigned(Ty::B64), &[steps]);
    let denormal = b.fmul(steps, 2f64.powi(-149));
    b.or(plain, denormal)
}

/// To nearest. Adding a power of two whose last place is that of the f16 does the rounding, and leaves
/// the significand in the sum's low bits.
fn narrow_to_f16<B: Build>(b: &mut B, device: &Device, x: B::Value) -> B::Value {
    const F16: Format = Format::F16;
    if narrows_natively(device) {
        return b.native(Native::ToHalf, &[x]);
    }
    let (least, extra_bits) =
        (F32.power_of_two(1 - F16.bias()), F32.mantissa_bits() - F16.mantissa_bits());
    let magnitude = F32.magnitude(b, x);
    let limited = b.min_u(magnitude, F32.power_of_two(F16.bias() + 1));
    let power = b.and(limited, F32.infinity());
    let power = b.max_u(power, least);
    let rounder = b.add(power, u64::from(extra_bits) << F32.mantissa_bits());
    let sum = b.fadd(limited, rounder);
    let (significand, above_least) = (b.sub(sum, rounder), b.sub(power, least));
    // The significand's leading one adds to the exponent, as does a carry.
    let exponent = b.shr_u(above_least, u64::from(extra_bits));
    let (size, high) = (b.add(exponent, significand), b.shr_u(x, 16));
    let sign = b.and(high, F16.sign_bit());
    let (number, is_nan) = (b.or(size, sign), b.gt_u(magnitude, F32.infinity()));
    F16.nan_if(b, is_nan, number)
}

fn narrow_to_f32<B: Build>(b: &mut B, device: &Device, x: B::Value) -> B::Value {
    let plain = b.native(Native::Narrow, &[x]);
    if device.fast || device.on(F32).keeps_denormals {
        return plain;
    }
    // The sum's last place is the least denormal of f32, so its low word is the rounded result.
    let magnitude = F64.magnitude(b, x);
    let (tiny, sum) = (b.flt(magnitude, 2f64.powi(-126)), b.fadd(magnitude, 2f64.powi(52 - 149)));
    let steps = b.low(sum);
    let denormal = b.select(tiny, steps, 0);
    b.or(plain, denormal)
}

/// The ue8m0, a bare exponent, for the magnitude of an f32, rounded up or toward zero.
pub(super) fn to_scale<B: Build>(b: &mut B, x: B::Value, up: bool, finite: bool) -> B::Value {
    const NAN: u64 = 0xff;
    let magnitude = F32.magnitude(b, x);
    let biased = b.add(magnitude, if up { F32.min_normal() - 1 } else { 0 });
    let code = b.shr_u(biased, u64::from(F32.mantissa_bits()));
    let code = b.min_u(code, NAN - u64::from(finite));
    let above_least = b.gt_u(magnitude, F32.min_normal() / 2);
    let (code, is_number) = (b.select(above_least, code, 0), b.le_u(magnitude, F32.infinity()));
    b.select(is_number, code, NAN)
}

/// The bf16 equal to a ue8m0.
pub(super) fn from_scale<B: Build>(b: &mut B, code: B::Value) -> B::Value {
    let power = Format::Bf16.at_exponent(b, code);
    let (power, is_nan) = (b.max_u(power, Format::Bf16.min_normal() / 2), b.eq(code, 0xff));
    Format::Bf16.nan_if(b, is_nan, power)
}
