//! Rounding in every mode, with integer operations alone.

use super::Format;
use crate::ir::Build;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rounding {
    /// Ties go to the even neighbour.
    Nearest,
    /// Ties go away from zero.
    NearestAway,
    Zero,
    Down,
    Up,
    /// An inexact result takes its odd neighbour. Rounding that again, to two bits fewer or less,
    /// gives what one rounding of the exact result would.
    Odd,
    /// Away from zero if adding random bits, an extra operand, to the dropped bits carries.
    Stochastic,
}

impl Rounding {
    /// Whether a directed rounding increases the magnitude of a number with this sign.
    pub(super) fn goes_outward<B: Build>(self, b: &mut B, negative: B::Value) -> B::Value {
        match self {
            Self::Down => negative,
            Self::Up => b.not(negative),
            _ => b.boolean(false),
        }
    }
}

/// A finite number on its way into a format.
pub(super) struct Unrounded<V> {
    pub(super) negative: V,
    /// A signed `B32`, with the format's bias, but of any size.
    pub(super) exponent: V,
    /// Its leading one is `extra_bits` above the format's, and at least two below the top of its
    /// word. It may lack that one if the exponent is 1 or less.
    pub(super) significand: V,
    pub(super) extra_bits: u32,
    /// For [`Rounding::Stochastic`]: as many random bits as there are extra ones.
    pub(super) random: Option<V>,
}

impl<V: crate::ir::IsValue> Unrounded<V> {
    /// The bits of the rounded magnitude. With `finite`, an overflow gives the largest number.
    pub(super) fn round<B: Build<Value = V>>(
        self,
        b: &mut B,
        format: Format,
        rounding: Rounding,
        finite: bool,
    ) -> V {
        let most = u64::from(b.ty(self.significand).bits() - 1);
        let one = b.word(1);
        let shortfall = b.sub(one, self.exponent);
        let shortfall = b.max_s(shortfall, 0);
        let rounded = match self.random {
            Some(random) => {
                let shortfall = b.min_u(shortfall, most);
                let aligned = b.shr_u(self.significand, shortfall);
                let sum = b.add(aligned, random);
                b.shr_u(sum, u64::from(self.extra_bits))
            }
            None => {
                let dropped = b.add(shortfall, u64::from(self.extra_bits));
                let dropped = b.min_u(dropped, most);
                shift_rounding(b, self.significand, dropped, self.negative, rounding)
            }
        };
        let rounded = b.resize(rounded, format.ty());

        // The leading one adds 1 to the exponent field, as does a carry out of the significand.
        let field = b.max_s(self.exponent, 1);
        let field = b.min_u(field, 1 << format.exponent_bits());
        let field = b.sub(field, one);
        let field = format.at_exponent(b, field);
        let magnitude = b.add(field, rounded);

        let overflows_to_infinity = match rounding {
            _ if finite || !format.has_infinity() => b.boolean(false),
            Rounding::Nearest | Rounding::NearestAway | Rounding::Stochastic => b.boolean(true),
            _ => rounding.goes_outward(b, self.negative),
        };
        let infinity = b.constant(format.ty(), format.infinity());
        let limit = b.select(overflows_to_infinity, infinity, format.max_finite());
        b.min_u(magnitude, limit)
    }
}

/// `magnitude` over 2 to the `dropped`, which is 1 or more, rounded to a whole number.
pub(super) fn shift_rounding<B: Build>(
    b: &mut B,
    magnitude: B::Value,
    dropped: B::Value,
    negative: B::Value,
    rounding: Rounding,
) -> B::Value {
    let one = b.constant(b.ty(magnitude), 1);
    let unit = b.shl(one, dropped);
    let (under_unit, kept) = (b.sub(unit, one), b.shr_u(magnitude, dropped));
    let bias = match rounding {
        Rounding::Nearest => {
            let (under_half, odd) = (b.shr_u(under_unit, 1), b.and(kept, one));
            b.add(under_half, odd)
        }
        Rounding::NearestAway => b.shr_u(unit, 1),
        Rounding::Odd => {
            let lost = b.and(magnitude, under_unit);
            let sticky = b.min_u(lost, one);
            return b.or(kept, sticky);
        }
        _ => {
            let outward = rounding.goes_outward(b, negative);
            b.select(outward, under_unit, 0)
        }
    };
    let biased = b.add(magnitude, bias);
    b.shr_u(biased, dropped)
}
