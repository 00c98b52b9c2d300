//! Which f32 results `.ftz` turns into zero.
//!
//! NVIDIA's GPUs round to 24 bits as if exponents had no lower limit, and flush what is then below
//! the least normal number. IEEE 754 rounds such a result to fewer bits, which can carry it up to
//! that number. So `2^-126 * (1 - 2^-24)` is 2^-126 without `.ftz`, and zero with it.

use super::device::{Floats, or_rarely};
use super::{Arithmetic, Format, Rounding};
use crate::ir::{Build, Native, Ty};

const F32: Format = Format::F32;

/// Whether the operation needs this rule, and so flushes its own result. A sum that small is exact,
/// and a root is never that small.
pub(super) fn flushes_itself(op: Arithmetic, format: Format) -> bool {
    format == F32 && matches!(op, Arithmetic::Mul | Arithmetic::Fma | Arithmetic::Div)
}

/// `narrowed`, the f32 that the f64 `wide` rounds to, or its zero if `wide` underflows.
pub(super) fn flush_narrowed<B: Build>(
    b: &mut B,
    wide: B::Value,
    narrowed: B::Value,
    rounding: Rounding,
) -> B::Value {
    // The least normal f32, and the step down from it at 24 bits, in the bits of an f64.
    let (least_normal, step) = (Format::F64.power_of_two(1 - F32.bias()), 1 << (52 - 23));
    let least_kept = if rounding == Rounding::Nearest {
        b.constant(Ty::B64, least_normal - step / 2)
    } else {
        let negative = F32.is_negative(b, narrowed);
        let (outward, above_step) =
            (rounding.goes_outward(b, negative), b.constant(Ty::B64, least_normal - step + 1));
        b.select(outward, above_step, least_normal)
    };
    let magnitude = Format::F64.magnitude(b, wide);
    let (underflows, zero) = (b.flt(magnitude, least_kept), F32.sign(b, narrowed));
    b.select(underflows, zero, narrowed)
}

/// The flushed result of an operation to nearest, on a device that follows IEEE 754. Twice the
/// result still has 24 bits where the two rules differ.
pub(super) fn flush_native<B: Build>(b: &mut B, op: Native, operands: &[B::Value]) -> B::Value {
    let plain = b.native(op, operands);
    let is_doubtful = F32.is_within(b, plain, 1..F32.min_normal() + 1);
    let is_right = b.not(is_doubtful);
    or_rarely(b, is_right, plain, |b| {
        let mut doubled = operands.to_vec();
        // The first factor or the dividend, and any addend.
        doubled.iter_mut().step_by(2).for_each(|x| *x = b.fadd(*x, *x));
        let twice = b.native(op, &doubled);
        let (underflows, zero) =
            (F32.is_within(b, twice, 0..2 * F32.min_normal()), F32.sign(b, plain));
        b.select(underflows, zero, plain)
    })
}
