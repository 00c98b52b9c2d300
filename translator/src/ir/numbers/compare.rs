//! Comparisons, minima and maxima. Where the device may flush a denormal, they compare bits.

use super::device::Floats;
use super::{Device, Format};
use crate::ir::{Build, Native};

/// A relation that is false if either operand is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Relation {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    /// Any two numbers.
    Ordered,
}

#[cfg(test)]
impl Relation {
    /// By the name that `setp` gives it.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "eq" => Self::Equal,
            "ne" => Self::Unequal,
            "lt" => Self::Less,
            "le" => Self::AtMost,
            "gt" => Self::Greater,
            "ge" => Self::AtLeast,
            "num" => Self::Ordered,
            _ => return None,
        })
    }
}

fn compares_natively(device: &Device, format: Format) -> bool {
    (format == Format::F32 || (format == Format::F64 && device.has_f64))
        && (device.fast || device.on(format).keeps_denormals)
}

pub(super) fn holds<B: Build>(
    b: &mut B,
    device: &Device,
    format: Format,
    relation: Relation,
    [x, y]: [B::Value; 2],
) -> B::Value {
    use Relation::*;
    if compares_natively(device, format) {
        return match relation {
            Equal => b.feq(x, y),
            Less => b.flt(x, y),
            AtMost => b.fle(x, y),
            Greater => b.flt(y, x),
            AtLeast => b.fle(y, x),
            Unequal | Ordered => {
                let greater = b.flt(y, x);
                let rest = if relation == Ordered { b.fle(x, y) } else { b.flt(x, y) };
                b.or(greater, rest)
            }
        };
    }
    let magnitudes = [x, y].map(|operand| format.magnitude(b, operand));
    let larger = b.max_u(magnitudes[0], magnitudes[1]);
    let ordered = b.le_u(larger, format.infinity());
    let [x, y] = [(x, magnitudes[0]), (y, magnitudes[1])].map(|(operand, magnitude)| {
        let (negative, negated) = (format.is_negative(b, operand), b.neg(magnitude));
        b.select(negative, negated, magnitude)
    });
    let related = match relation {
        Equal => b.eq(x, y),
        Unequal => b.ne(x, y),
        Less => b.lt_s(x, y),
        AtMost => b.le_s(x, y),
        Greater => b.gt_s(x, y),
        AtLeast => b.ge_s(x, y),
        Ordered => ordered,
    };
    b.and(ordered, related)
}

/// The greater or lesser operand, with -0 below +0. A number beats NaN.
pub(super) fn extremum<B: Build>(
    b: &mut B,
    device: &Device,
    format: Format,
    max: bool,
    [x, y]: [B::Value; 2],
) -> B::Value {
    if compares_natively(device, format) {
        let plain = b.native(if max { Native::Max } else { Native::Min }, &[x, y]);
        if device.fast {
            return plain;
        }
        let (equal, of_equals) = (b.feq(x, y), if max { b.and(x, y) } else { b.or(x, y) });
        return b.select(equal, of_equals, plain);
    }
    // The order of the bits is that of the numbers, but reversed if either is negative.
    let signs = b.or(x, y);
    let (reversed, below) = (format.is_negative(b, signs), b.lt_u(x, y));
    let y_is_better = if max { b.ne(below, reversed) } else { b.eq(below, reversed) };
    let better = b.select(y_is_better, y, x);
    let [x_is_nan, y_is_nan] = [x, y].map(|operand| format.is_nan(b, operand));
    let unless_x_is_nan = b.select(y_is_nan, x, better);
    let y = format.nan_if(b, y_is_nan, y);
    b.select(x_is_nan, y, unless_x_is_nan)
}
