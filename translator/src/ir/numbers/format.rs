//! The float formats, and what can be read from their bits with integer operations alone.

use crate::ir::{Build, Ty, low_mask};

/// A binary float format. A number is held in the low bits of its word, the rest being zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    F64,
    F32,
    /// Its 19 bits. PTX keeps them at the top of a word.
    Tf32,
    F16,
    Bf16,
    E5m2,
    /// No infinity; the largest magnitude is NaN.
    E4m3,
    /// No infinity or NaN, as for the next two.
    E3m2,
    E2m3,
    E2m1,
}

impl Format {
    /// The format that a PTX type holds, packed or not.
    pub(crate) fn named(ty: &str) -> Option<Self> {
        Some(match ty.split('x').next()? {
            "f64" => Self::F64,
            "f32" => Self::F32,
            "tf32" => Self::Tf32,
            "f16" => Self::F16,
            "bf16" => Self::Bf16,
            "e5m2" => Self::E5m2,
            "e4m3" => Self::E4m3,
            "e3m2" => Self::E3m2,
            "e2m3" => Self::E2m3,
            "e2m1" => Self::E2m1,
            _ => return None,
        })
    }

    pub(crate) const fn exponent_bits(self) -> u32 {
        match self {
            Self::F64 => 11,
            Self::F32 | Self::Tf32 | Self::Bf16 => 8,
            Self::F16 | Self::E5m2 => 5,
            Self::E4m3 => 4,
            Self::E3m2 => 3,
            Self::E2m3 | Self::E2m1 => 2,
        }
    }

    /// The stored bits of the significand, without the leading one.
    pub(crate) const fn mantissa_bits(self) -> u32 {
        match self {
            Self::F64 => 52,
            Self::F32 => 23,
            Self::Tf32 | Self::F16 => 10,
            Self::Bf16 => 7,
            Self::E4m3 | Self::E2m3 => 3,
            Self::E5m2 | Self::E3m2 => 2,
            Self::E2m1 => 1,
        }
    }

    pub(crate) const fn bits(self) -> u32 {
        1 + self.exponent_bits() + self.mantissa_bits()
    }

    pub(crate) const fn ty(self) -> Ty {
        Ty::holding(self.bits())
    }

    pub(super) const fn bias(self) -> i32 {
        (1 << (self.exponent_bits() - 1)) - 1
    }

    pub(crate) const fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub(crate) const fn min_normal(self) -> u64 {
        1 << self.mantissa_bits()
    }

    /// The bits of a normal power of two.
    pub(crate) const fn power_of_two(self, exponent: i32) -> u64 {
        ((self.bias() + exponent) as u64) << self.mantissa_bits()
    }

    pub(crate) const fn one(self) -> u64 {
        self.power_of_two(0)
    }

    pub(super) const fn has_infinity(self) -> bool {
        self.exponent_bits() >= 5
    }

    /// The exponent field, all ones: infinity where the format has it.
    pub(crate) const fn infinity(self) -> u64 {
        low_mask(self.exponent_bits()) << self.mantissa_bits()
    }

    /// PTX's canonical NaN. A format without NaN has its largest number there.
    pub(crate) const fn nan(self) -> u64 {
        self.sign_bit() - 1
    }

    pub(super) const fn max_finite(self) -> u64 {
        match self {
            _ if self.has_infinity() => self.infinity() - 1,
            Self::E4m3 => self.nan() - 1,
            _ => self.nan(),
        }
    }

    pub(crate) fn magnitude<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        b.and(x, self.sign_bit() - 1)
    }

    /// The sign bit, in its place.
    pub(crate) fn sign<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        b.and(x, self.sign_bit())
    }

    pub(crate) fn negate<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        b.xor(x, self.sign_bit())
    }

    /// `magnitude`, whose sign bit is clear, with the sign of `x`.
    pub(crate) fn with_sign_of<B: Build>(
        self,
        b: &mut B,
        magnitude: B::Value,
        x: B::Value,
    ) -> B::Value {
        let sign = self.sign(b, x);
        b.or(magnitude, sign)
    }

    /// Whether the sign bit is set.
    pub(super) fn is_negative<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        b.ge_u(x, self.sign_bit())
    }

    pub(crate) fn is_nan<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        let magnitude = self.magnitude(b, x);
        b.gt_u(magnitude, self.max_finite() + u64::from(self.has_infinity()))
    }

    /// Whether `x` is zero or denormal.
    pub(super) fn is_tiny<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        let field = b.and(x, self.infinity());
        b.eq(field, 0)
    }

    pub(crate) fn is_denormal<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        self.is_within(b, x, 1..self.min_normal())
    }

    /// Whether `x` is finite and not zero.
    pub(super) fn is_regular<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        self.is_within(b, x, 1..self.infinity())
    }

    /// Whether the bits of `x`'s magnitude lie in `range`.
    pub(super) fn is_within<B: Build>(
        self,
        b: &mut B,
        x: B::Value,
        range: std::ops::Range<u64>,
    ) -> B::Value {
        let magnitude = self.magnitude(b, x);
        let offset = b.sub(magnitude, range.start);
        b.lt_u(offset, range.end - range.start)
    }

    /// The biased exponent, as a `B32`.
    pub(super) fn exponent_field<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        let (word, below) = if self == Self::F64 { (b.high(x), 32) } else { (x, 0) };
        b.field(word, self.mantissa_bits() - below, self.exponent_bits())
    }

    /// A `B32` moved to the place of the exponent field.
    pub(super) fn at_exponent<B: Build>(self, b: &mut B, exponent: B::Value) -> B::Value {
        let exponent = b.resize(exponent, self.ty());
        b.shl(exponent, u64::from(self.mantissa_bits()))
    }

    /// `.ftz`: a denormal becomes the zero of its sign.
    pub(crate) fn flush<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        let (tiny, zero) = (self.is_tiny(b, x), self.sign(b, x));
        b.select(tiny, zero, x)
    }

    /// `.sat`: `x` clamped to [+0, 1], and +0 for NaN.
    pub(crate) fn saturate<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        let (positive, limited) = (b.le_u(x, self.infinity()), b.min_u(x, self.one()));
        b.select(positive, limited, 0)
    }

    /// `.relu`: +0 for a negative number, and the canonical NaN for any.
    pub(crate) fn rectify<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        let positive = b.lt_u(x, self.sign_bit());
        let (rectified, is_nan) = (b.select(positive, x, 0), self.is_nan(b, x));
        self.nan_if(b, is_nan, rectified)
    }

    /// The canonical NaN if `condition` holds, else `x`.
    pub(crate) fn nan_if<B: Build>(self, b: &mut B, condition: B::Value, x: B::Value) -> B::Value {
        let nan = b.constant(self.ty(), self.nan());
        b.select(condition, nan, x)
    }
}

/// An integer type of a conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Integer {
    pub(crate) bits: u32,
    pub(crate) signed: bool,
}

impl Integer {
    pub(crate) const fn ty(self) -> Ty {
        Ty::holding(self.bits)
    }

    /// The bits that hold the magnitude of a positive number.
    pub(crate) const fn value_bits(self) -> u32 {
        self.bits - self.signed as u32
    }

    pub(crate) const fn max(self) -> u64 {
        low_mask(self.value_bits())
    }

    /// The least number, sign-extended.
    pub(crate) const fn min(self) -> u64 {
        if self.signed { !self.max() } else { 0 }
    }

    /// `x`, which is held zero-extended, extended to its word as its sign asks.
    pub(crate) fn extend<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        if self.signed && self.bits < 32 { b.signed_field(x, 0, self.bits) } else { x }
    }
}
