//! From one coordinate to the texels that it names, by the formulas of CUDA's programming guide.

use super::float::{self, binary, unary};
use super::view::clamp_index;
use crate::images::Address;
use crate::ir::{Build, Builder, Native, Value};

/// The fraction bits of a filter's weights, as in NVIDIA's texture units.
const WEIGHT_BITS: u32 = 8;
const WEIGHT_ONE: f32 = (1 << WEIGHT_BITS) as f32;
/// Beyond any image, and still an `i32` when it has a weight's bits.
const FAR: f32 = (1 << 30) as f32;

/// One axis of one level.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) size: Value,
    /// `Wrap` and `Mirror` need `normalized`.
    pub(super) address: Address,
    pub(super) normalized: bool,
    /// Texels to add.
    pub(super) offset: Option<Value>,
}

/// An index inside the image, and whether it stands for the texel there and not the border.
#[derive(Clone, Copy)]
pub(super) struct Tap {
    pub(super) index: Value,
    pub(super) inside: Value,
}

/// The two texels whose centres lie either side of a coordinate.
pub(super) struct Span {
    axis: Axis,
    first: Value,
    /// Of the second.
    pub(super) weight: Value,
}

impl Span {
    pub(super) fn taps(&self, b: &mut Builder) -> [Tap; 2] {
        [self.first, b.add(self.first, 1)].map(|index| self.axis.tap(b, index))
    }

    /// The normalized coordinate between the two, where no rounding makes a sampler take others.
    pub(super) fn middle(&self, b: &mut Builder) -> Value {
        let second = b.add(self.first, 1);
        let moved = self.axis.offset.map_or(second, |offset| b.add(second, offset));
        let [edge, size] = [moved, self.axis.size].map(|number| float::from_integer(b, number));
        let pitch = binary(b, Native::Div, 1.0, size);
        binary(b, Native::Mul, edge, pitch)
    }
}

/// Splits a number with a weight's fraction bits into its whole part and the weight.
pub(super) fn split_fixed(b: &mut Builder, fixed: Value) -> (Value, Value) {
    let fraction = b.field(fixed, 0, WEIGHT_BITS);
    let fraction = float::from_integer(b, fraction);
    (b.shr_s(fixed, u64::from(WEIGHT_BITS)), binary(b, Native::Mul, fraction, 1.0 / WEIGHT_ONE))
}

/// The nearest number with a weight's fraction bits.
pub(super) fn to_fixed(b: &mut Builder, x: Value) -> Value {
    let scaled = binary(b, Native::Mul, x, WEIGHT_ONE);
    let limited = float::limit(b, scaled, -FAR, FAR);
    float::nearest(b, limited)
}

impl Axis {
    /// The texel that holds the coordinate.
    pub(super) fn nearest(mut self, b: &mut Builder, x: Value) -> Tap {
        let x = self.in_texels(b, x);
        let limited = float::limit(b, x, -FAR, FAR);
        let index = float::floor(b, limited);
        self.tap(b, index)
    }

    pub(super) fn span(mut self, b: &mut Builder, x: Value) -> Span {
        let x = self.in_texels(b, x);
        let mut fixed = to_fixed(b, x);
        if self.address == Address::HalfBorder {
            let offset = self.offset.take().unwrap_or_else(|| b.word(0));
            let [offset, edge] = [offset, self.size].map(|n| b.shl(n, u64::from(WEIGHT_BITS)));
            let (moved, positions) = (b.add(fixed, offset), b.add(edge, 1));
            fixed = clamp_index(b, moved, positions);
            self.address = Address::Border;
        }
        let from_centre = b.sub(fixed, 1 << (WEIGHT_BITS - 1));
        let (first, weight) = split_fixed(b, from_centre);
        Span { axis: self, first, weight }
    }

    /// The texel with this index. If the texture repeats, the index is at most 1 past a period.
    pub(super) fn tap(self, b: &mut Builder, index: Value) -> Tap {
        let index = self.offset.map_or(index, |offset| b.add(index, offset));
        let mut inside = b.boolean(true);
        let index = match self.address {
            Address::Clamp | Address::HalfBorder => clamp_index(b, index, self.size),
            Address::Border => {
                inside = b.lt_u(index, self.size);
                b.select(inside, index, 0)
            }
            Address::Wrap => self.within_period(b, index, self.size),
            Address::Mirror => {
                let period = b.shl(self.size, 1);
                let (forward, last) = (self.within_period(b, index, period), b.sub(period, 1));
                let backward = b.sub(last, forward);
                b.min_u(forward, backward)
            }
        };
        Tap { index, inside }
    }

    fn within_period(self, b: &mut Builder, index: Value, period: Value) -> Value {
        if self.offset.is_some() {
            // An offset is at least -8.
            let periods = b.shl(period, 4);
            let positive = b.add(index, periods);
            return b.rem_u(positive, period);
        }
        // Read without a sign, the one that is in the period is the least of the three.
        let (above, below) = (b.add(index, period), b.sub(index, period));
        let moved = b.min_u(above, below);
        b.min_u(index, moved)
    }

    fn in_texels(&mut self, b: &mut Builder, x: Value) -> Value {
        if !self.normalized {
            return x;
        }
        let x = match self.address {
            Address::Wrap => fraction(b, x),
            Address::Mirror => {
                let half = binary(b, Native::Mul, x, 0.5);
                let fraction = fraction(b, half);
                binary(b, Native::Add, fraction, fraction)
            }
            _ => x,
        };
        let size = float::from_integer(b, self.size);
        binary(b, Native::Mul, x, size)
    }
}

/// `x - floor(x)`, kept below 1 where that would round up.
fn fraction(b: &mut Builder, x: Value) -> Value {
    let floor = unary(b, Native::Floor, x);
    let fraction = binary(b, Native::Sub, x, floor);
    float::limit(b, fraction, 0.0, 1f32.next_down())
}
