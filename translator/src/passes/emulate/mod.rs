//! Stands in for what a target lacks. Each pass does nothing if the target has it.

mod threads;
mod words;

use smallvec::smallvec;

pub(crate) use self::threads::fold_threads;
pub(crate) use self::words::split_into_words;
use crate::Feature;
use crate::front::Kernel;
use crate::ir::numbers::soft;
use crate::ir::{Build, Builder, Function, Native, Op, Scalar, Ty, Value, rewrite};

/// Replaces the device's operations on f64, and its conversions of 64-bit integers, with integer ones.
pub(crate) fn soften_floats(kernel: &Kernel, function: Function) -> Function {
    let (has_f64, is_uncontrolled) =
        (kernel.target.has_f64(), kernel.target.arithmetic.f32.needs_no_controls);
    if has_f64 && !is_uncontrolled {
        return function;
    }
    rewrite(&function, |b, old, args| {
        let Op::Scalar(Scalar::Float(op)) = function[old].op else { return None };
        let (from, to) = (function[function[old].args[0]].ty, function[old].ty);
        let is_lacking = match op {
            Native::FromUnsigned(Ty::B32) if from == Ty::B32 && is_uncontrolled => {
                return Some(smallvec![from_unsigned_word(b, args[0])]);
            }
            Native::FromSigned(Ty::B32) | Native::FromUnsigned(Ty::B32) => {
                from == Ty::B64 && !kernel.target.has(Feature::ShaderInt64)
            }
            Native::ToSigned(_) | Native::ToUnsigned(_) if from == Ty::B32 => {
                to == Ty::B64 && !kernel.target.has(Feature::ShaderInt64)
            }
            _ => (from == Ty::B64 || to == Ty::B64) && !has_f64,
        };
        is_lacking.then(|| smallvec![soft::native(b, op, args)])
    })
}

/// A driver that promises no rounding may convert a large number in two steps, and round twice. Each half of
/// a word converts exactly, which leaves the one rounding to a sum.
fn from_unsigned_word(b: &mut Builder, x: Value) -> Value {
    let [low, high] = [0, 16].map(|start| {
        let half = b.field(x, start, 16);
        b.native(Native::FromSigned(Ty::B32), &[half])
    });
    let scale = b.word(65_536f32.to_bits());
    let high = b.native(Native::Mul, &[high, scale]);
    b.native(Native::Add, &[high, low])
}
