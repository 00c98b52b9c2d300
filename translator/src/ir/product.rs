//! Matrix products, and the sum that makes one element of one.
//!
//! The ISA leaves the order and rounding of float sums open, but for f64. Here products, which are
//! exact in f32, are added in the order of `k`, and the accumulator last.

use super::numbers::{Format, Routine};
use super::{Build, Builder, Native, Value, Values};

/// D = A × B + C, by a whole warp. It takes the registers of A, those of B, and the elements of C,
/// and gives those of D as parts.
///
/// A matrix is cut into tiles of 8 rows or columns. In a tile, the four lanes of a *group* share one
/// row (of B, one column). Along `k` they hold it in *steps* of four registers, one in each lane.
/// - A's registers go through the tiles, then the steps.
/// - B's go through the steps, then the tiles.
/// - C's elements are columns `2 * member` and `2 * member + 1` of each tile, down and then across.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Product {
    pub(crate) terms: Terms,
    /// The tiles of D.
    pub(crate) down: u8,
    pub(crate) across: u8,
    pub(crate) steps: u8,
}

impl Product {
    pub(crate) fn sums(self) -> usize {
        2 * usize::from(self.down * self.across)
    }

    /// The registers of A and B together.
    pub(crate) fn factors(self) -> usize {
        usize::from((self.down + self.across) * self.steps)
    }

    /// The registers of one tile of A, along `k`.
    pub(crate) fn row(self, operands: &[Value], tile: usize) -> Values {
        operands[tile..].iter().step_by(self.down.into()).take(self.steps.into()).copied().collect()
    }

    /// The registers of one tile of B, along `k`.
    pub(crate) fn column(self, operands: &[Value], tile: usize) -> Values {
        let steps = usize::from(self.steps);
        operands[(usize::from(self.down) + tile) * steps..][..steps].into()
    }

    /// For an element of D: its tile down and across, and whether its column is odd.
    pub(crate) fn place(self, index: usize) -> (usize, usize, usize) {
        let down = usize::from(self.down);
        (index / 2 % down, index / 2 / down, index % 2)
    }
}

/// What the registers of a matrix hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Element {
    Float(Format),
    /// One in each byte. An e2m1 starts at its third bit.
    Padded(Format),
    /// Of so many bits.
    Signed(u8),
    Unsigned(u8),
    /// Single bits, which stay packed.
    Bit,
}

impl Element {
    /// The elements of a word, lowest first, as f32 or 32-bit integers.
    pub(crate) fn unpack(self, b: &mut Builder, word: Value) -> Values {
        const TF32_BITS: u64 = 0xffff_e000;
        let starts = |bits: u32| (0..32).step_by(bits as usize);
        match self {
            Element::Bit | Element::Signed(32) | Element::Float(Format::F32) => {
                Values::from_elem(word, 1)
            }
            Element::Float(Format::Tf32) => Values::from_elem(b.and(word, TF32_BITS), 1),
            Element::Float(format) => starts(format.bits())
                .map(|start| {
                    let bits = b.field(word, start, format.bits());
                    b.number(Routine::convert(format, Format::F32), &[bits])
                })
                .collect(),
            Element::Padded(format) => starts(8)
                .map(|start| {
                    let bits = b.field(
                        word,
                        start + if format == Format::E2m1 { 2 } else { 0 },
                        format.bits(),
                    );
                    b.number(Routine::convert(format, Format::F32), &[bits])
                })
                .collect(),
            Element::Signed(bits) => {
                starts(bits.into()).map(|start| b.signed_field(word, start, bits.into())).collect()
            }
            Element::Unsigned(bits) => {
                starts(bits.into()).map(|start| b.field(word, start, bits.into())).collect()
            }
        }
    }
}

/// The arithmetic of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Terms {
    pub(crate) a: Element,
    pub(crate) b: Element,
    /// Whether bits are combined by exclusive or, and not by and.
    pub(crate) is_xor: bool,
    /// Whether an integer sum saturates.
    pub(crate) saturates: bool,
}

impl Terms {
    fn is_float(self) -> bool {
        matches!(self.a, Element::Float(_) | Element::Padded(_))
    }

    /// The sum of no terms. Of floats, only -0 leaves every term as it is.
    pub(crate) fn nothing(self, b: &mut Builder) -> Value {
        b.word(if self.is_float() { 1 << 31 } else { 0 })
    }

    /// `sum` plus the products of unpacked elements.
    pub(crate) fn add(self, b: &mut Builder, sum: Value, row: &[Value], column: &[Value]) -> Value {
        let nothing = self.nothing(b);
        row.iter().zip(column).fold(sum, |sum, (&x, &y)| match self.a {
            Element::Float(_) | Element::Padded(_) if sum == nothing => {
                b.native(Native::Mul, &[x, y])
            }
            Element::Float(_) | Element::Padded(_) => b.native(Native::Fma, &[x, y, sum]),
            Element::Bit => {
                let bits = if self.is_xor { b.xor(x, y) } else { b.and(x, y) };
                let term = b.pop_count(bits);
                b.add(sum, term)
            }
            Element::Signed(_) | Element::Unsigned(_) => {
                let term = b.mul(x, y);
                b.add(sum, term)
            }
        })
    }

    /// Adds the sum of all the products to an element of C.
    pub(crate) fn accumulate(self, b: &mut Builder, sum: Value, accumulator: Value) -> Value {
        match (self.is_float(), self.saturates) {
            (true, _) => b.native(Native::Add, &[sum, accumulator]),
            (false, true) => saturating_add(b, accumulator, sum),
            (false, false) => b.add(accumulator, sum),
        }
    }

    /// One element of D, from a whole row and column of unpacked elements.
    pub(crate) fn dot(self, b: &mut Builder, row: &[Value], column: &[Value], c: Value) -> Value {
        let nothing = self.nothing(b);
        let sum = self.add(b, nothing, row, column);
        self.accumulate(b, sum, c)
    }
}

fn saturating_add(b: &mut Builder, x: Value, y: Value) -> Value {
    let (rise, fall) = (b.max_s(y, 0), b.min_s(y, 0));
    let [greatest, least] = [i32::MAX, i32::MIN].map(|limit| b.word(limit as u32));
    let (high, low) = (b.sub(greatest, rise), b.sub(least, fall));
    let capped = b.min_s(x, high);
    let limited = b.max_s(capped, low);
    b.add(limited, y)
}
