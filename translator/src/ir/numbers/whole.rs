//! Rounding to whole numbers, and conversions between floats and integers.

use super::convert::{self, Conversion};
use super::device::Floats;
use super::{Device, Format, Integer, Rounding};
use crate::ir::{Build, Native, Ty, low_mask};

/// `x` in a format that the device computes on, and that format.
fn widened<B: Build>(
    b: &mut B,
    device: &Device,
    format: Format,
    x: B::Value,
) -> (B::Value, Format) {
    match format {
        Format::F64 => (x, format),
        _ => (convert::to_f32(b, device, format, x), Format::F32),
    }
}

/// A whole number near an f32 or f64, with its sign.
///
/// Lavapipe's own `RoundEven` and `Trunc` are wrong on vectors wider than the CPU's, as f64's are
/// without AVX-512. A sum that leaves no room for a fraction costs little more.
fn round_wide<B: Build>(b: &mut B, format: Format, x: B::Value, rounding: Rounding) -> B::Value {
    let magnitude = format.magnitude(b, x);
    let least_without_fraction =
        b.constant(format.ty(), format.power_of_two(format.mantissa_bits() as i32));
    let sum = b.fadd(magnitude, least_without_fraction);
    let mut whole = b.fsub(sum, least_without_fraction);
    if rounding != Rounding::Nearest {
        // Bits are compared, which a device cannot flush.
        let (too_large, less) = (b.gt_u(whole, magnitude), b.fsub(whole, 1.0));
        let (inward, inexact) = (b.select(too_large, less, whole), b.ne(whole, magnitude));
        let negative = format.is_negative(b, x);
        let outward = rounding.goes_outward(b, negative);
        let (steps, more) = (b.and(inexact, outward), b.fadd(inward, 1.0));
        whole = b.select(steps, more, inward);
    }
    let (has_fraction, signed) =
        (b.lt_u(magnitude, least_without_fraction), format.with_sign_of(b, whole, x));
    b.select(has_fraction, signed, x)
}

/// A whole number in the same format.
pub(super) fn round<B: Build>(
    b: &mut B,
    device: &Device,
    format: Format,
    x: B::Value,
    rounding: Rounding,
) -> B::Value {
    let (x, wide) = widened(b, device, format, x);
    let whole = match rounding {
        _ if !device.fast || wide == Format::F64 => round_wide(b, wide, x, rounding),
        Rounding::Zero => b.native(Native::Trunc, &[x]),
        Rounding::Down => b.native(Native::Floor, &[x]),
        Rounding::Up => b.native(Native::Ceil, &[x]),
        _ => b.native(Native::RoundEven, &[x]),
    };
    Conversion::nearest(wide, format).build(b, device, &[whole])
}

/// Out of range, the nearest integer of the type. NaN gives 0, but the top bit alone from f64 or
/// to 64 bits.
pub(super) fn to_integer<B: Build>(
    b: &mut B,
    device: &Device,
    format: Format,
    x: B::Value,
    rounding: Rounding,
    to: Integer,
) -> B::Value {
    let ty = to.ty();
    let (x, wide) = widened(b, device, format, x);
    // The device's conversion goes toward zero.
    let whole = if rounding == Rounding::Zero { x } else { round(b, device, wide, x, rounding) };
    let limit = 2f64.powi(to.value_bits() as i32);
    let least = b.real(whole, if to.signed { -limit } else { 0.0 });
    let (high_enough, low_enough) = (b.fle(least, whole), b.flt(whole, limit));
    let in_range = b.and(high_enough, low_enough);
    let safe = b.select(in_range, whole, 0);
    let converted =
        b.native(if to.signed { Native::ToSigned(ty) } else { Native::ToUnsigned(ty) }, &[safe]);

    // NaN alone is neither high enough nor low enough.
    let for_nan = if format == Format::F64 || to.bits == 64 { 1 << (to.bits - 1) } else { 0 };
    let (min, if_high_enough) =
        (b.constant(ty, to.min()), b.select(low_enough, converted, to.max()));
    let otherwise = b.select(low_enough, min, for_nan);
    let result = b.select(high_enough, if_high_enough, otherwise);
    b.and(result, low_mask(to.bits))
}

pub(super) fn from_integer<B: Build>(
    b: &mut B,
    device: &Device,
    from: Integer,
    x: B::Value,
    rounding: Rounding,
    format: Format,
) -> B::Value {
    if format.bits() == 16 {
        // What f32 has to round overflows f16 anyway.
        let first = if format == Format::F16 { Rounding::Nearest } else { Rounding::Odd };
        let single = from_integer(b, device, from, x, first, Format::F32);
        return Conversion { rounding, ..Conversion::nearest(Format::F32, format) }.build(
            b,
            device,
            &[single],
        );
    }
    let (x, ty) = (from.extend(b, x), format.ty());
    if rounding == Rounding::Nearest || from.bits <= format.mantissa_bits() {
        let fits_signed = from.signed || from.bits < 32;
        return b.native(
            if fits_signed { Native::FromSigned(ty) } else { Native::FromUnsigned(ty) },
            &[x],
        );
    }
    let negative = if from.signed { b.lt_s(x, 0) } else { b.boolean(false) };
    let negated = b.neg(x);
    let magnitude = b.select(negative, negated, x);

    // The leading bits alone convert exactly.
    let excess = b.shr_u(magnitude, u64::from(format.mantissa_bits() + 1));
    let (dropped, one) = (bit_length(b, excess), b.constant(from.ty(), 1));
    let unit = b.shl(one, dropped);
    let kept_bits = b.neg(unit);
    let kept = b.and(magnitude, kept_bits);
    let (truncated, inexact) = (b.native(Native::FromUnsigned(ty), &[kept]), b.ne(kept, magnitude));
    let rounded = if rounding == Rounding::Odd {
        let sticky = b.resize(inexact, ty);
        b.or(truncated, sticky)
    } else {
        let outward = rounding.goes_outward(b, negative);
        let steps = b.and(inexact, outward);
        let step = b.resize(steps, ty);
        b.add(truncated, step)
    };
    let negated = format.negate(b, rounded);
    b.select(negative, negated, rounded)
}

/// How many bits `x` needs, as a `B32`.
pub(super) fn bit_length<B: Build>(b: &mut B, x: B::Value) -> B::Value {
    if b.ty(x) == Ty::B32 {
        let top = b.find_msb(x);
        return b.add(top, 1);
    }
    let (low, high) = (b.low(x), b.high(x));
    let (of_low, of_high, is_short) = (bit_length(b, low), bit_length(b, high), b.eq(high, 0));
    let of_both = b.add(of_high, 32);
    b.select(is_short, of_low, of_both)
}
