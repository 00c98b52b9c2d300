//! Exact scaling into and out of the denormal range, which gives the device no denormal to flush.

use super::Format;
use super::device::Floats;
use crate::ir::Build;

/// The even power of two by which small numbers are scaled.
pub(super) const fn scale(format: Format) -> i32 {
    if matches!(format, Format::F64) { 128 } else { 64 }
}

/// The bits to add to a normal number to scale it.
const fn step(format: Format) -> u64 {
    (scale(format) as u64) << format.mantissa_bits()
}

/// A small number, scaled up.
pub(super) fn enlarge<B: Build>(b: &mut B, format: Format, x: B::Value) -> B::Value {
    let magnitude = format.magnitude(b, x);
    let if_normal = b.add(magnitude, step(format));
    // A denormal has gained a leading one, and lost half of its weight.
    let doubled = b.add(if_normal, format.min_normal());
    let leading_one = b.constant(format.ty(), format.min_normal() + step(format));
    let if_denormal = b.fsub(doubled, leading_one);
    let enlarged = b.min_u(if_normal, if_denormal);
    format.with_sign_of(b, enlarged, x)
}

/// A finite number scaled down, and rounded to nearest.
pub(super) fn shrink<B: Build>(b: &mut B, format: Format, x: B::Value) -> B::Value {
    let magnitude = format.magnitude(b, x);
    let leading_one = b.constant(format.ty(), format.min_normal() + step(format));
    let doubled = b.fadd(magnitude, leading_one);
    let if_denormal = b.sub(doubled, format.min_normal());
    let larger = b.max_u(magnitude, if_denormal);
    let shrunk = b.sub(larger, step(format));
    format.with_sign_of(b, shrunk, x)
}

/// Whether `x` is zero or denormal, and `x`, scaled up if so.
pub(super) fn enlarge_if_tiny<B: Build>(
    b: &mut B,
    format: Format,
    x: B::Value,
) -> (B::Value, B::Value) {
    let (tiny, enlarged) = (format.is_tiny(b, x), enlarge(b, format, x));
    (tiny, b.select(tiny, enlarged, x))
}

/// `x`, times 2 to the `exponent` if `condition` holds.
pub(super) fn scale_if<B: Build>(
    b: &mut B,
    condition: B::Value,
    x: B::Value,
    exponent: i32,
) -> B::Value {
    let scaled = b.fmul(x, 2f64.powi(exponent));
    b.select(condition, scaled, x)
}
