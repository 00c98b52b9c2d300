//! Float formats, and exact numbers to round into them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Float {
    /// As PTX spells it.
    pub name: &'static str,
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
    /// The bits of the largest finite number.
    pub max: u64,
}

const fn float(name: &'static str, exponent_bits: u32, mantissa_bits: u32, max: u64) -> Float {
    Float { name, exponent_bits, mantissa_bits, max }
}

pub const F64: Float = float("f64", 11, 52, 0x7fef_ffff_ffff_ffff);
pub const F32: Float = float("f32", 8, 23, 0x7f7f_ffff);
pub const TF32: Float = float("tf32", 8, 10, 0x3_fbff);
pub const F16: Float = float("f16", 5, 10, 0x7bff);
pub const BF16: Float = float("bf16", 8, 7, 0x7f7f);
/// The formats that PTX has only in pairs.
pub const SMALL: [Float; 5] = [
    float("e5m2", 5, 2, 0x7b),
    float("e4m3", 4, 3, 0x7e),
    float("e3m2", 3, 2, 0x1f),
    float("e2m3", 2, 3, 0x1f),
    float("e2m1", 2, 1, 0x7),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Rn,
    Rna,
    Rz,
    Rm,
    Rp,
    /// Stochastic.
    Rs,
}

/// How to round.
#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub(crate) mode: Mode,
    pub(crate) satfinite: bool,
    /// For [`Mode::Rs`], a fraction of the last place.
    pub(crate) random: f64,
}

impl From<Mode> for Rule {
    fn from(mode: Mode) -> Self {
        Self { mode, satfinite: false, random: 0.0 }
    }
}

/// `significand` times 2 to the `exponent`. One that stands for a longer number has over 60 bits,
/// and is odd.
#[derive(Clone, Copy)]
pub(crate) struct Exact {
    pub(crate) negative: bool,
    pub(crate) significand: u128,
    pub(crate) exponent: i32,
}

impl Exact {
    /// Moves the leading one to bit `top`, which is no lower.
    fn raised_to(self, top: u32) -> Self {
        let shift = top - self.significand.ilog2();
        Self {
            significand: self.significand << shift,
            exponent: self.exponent - shift as i32,
            ..self
        }
    }

    pub(crate) fn times(self, other: Self) -> Self {
        Self {
            negative: self.negative != other.negative,
            significand: self.significand * other.significand,
            exponent: self.exponent + other.exponent,
        }
    }

    pub(crate) fn plus(self, other: Self, mode: Mode) -> Self {
        let zero = Self { negative: mode == Mode::Rm, significand: 0, exponent: 0 };
        match (self.significand, other.significand) {
            (0, 0) if self.negative != other.negative => return zero,
            (_, 0) => return self,
            (0, _) => return other,
            _ => {}
        }
        let (x, y) = (self.raised_to(125), other.raised_to(125));
        let (large, small) =
            if (x.exponent, x.significand) < (y.exponent, y.significand) { (y, x) } else { (x, y) };
        let gap = (large.exponent - small.exponent).min(127);
        let kept = small.significand >> gap;
        let aligned = kept | u128::from(kept << gap != small.significand);
        match if x.negative == y.negative {
            large.significand + aligned
        } else {
            large.significand - aligned
        } {
            0 => zero,
            significand => Self { significand, ..large },
        }
    }

    /// Neither may be zero.
    pub(crate) fn over(self, divisor: Self) -> Self {
        let (dividend, divisor) = (self.raised_to(125), divisor.raised_to(62));
        let quotient = dividend.significand / divisor.significand;
        Self {
            negative: self.negative != divisor.negative,
            significand: quotient
                | u128::from(quotient * divisor.significand != dividend.significand),
            exponent: dividend.exponent - divisor.exponent,
        }
    }

    /// Of a positive number.
    pub(crate) fn root(self) -> Self {
        let raised = self.raised_to(122);
        let square = raised.significand << (raised.exponent & 1);
        let root = square.isqrt();
        Self {
            significand: root | u128::from(root * root != square),
            exponent: raised.exponent >> 1,
            ..self
        }
    }
}

impl Float {
    #[inline]
    pub fn bits(self) -> u32 {
        1 + self.exponent_bits + self.mantissa_bits
    }

    #[inline]
    pub(crate) fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    #[inline]
    pub(crate) fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The exponent of the least denormal.
    fn least_exponent(self) -> i32 {
        1 - self.bias() - self.mantissa_bits as i32
    }

    #[inline]
    fn has_infinity(self) -> bool {
        self.max + 2 < self.sign()
    }

    #[inline]
    pub(crate) fn is_finite(self, bits: u64) -> bool {
        bits & !self.sign() <= self.max
    }

    #[inline]
    pub fn is_nan(self, bits: u64) -> bool {
        bits & !self.sign() > self.max + u64::from(self.has_infinity())
    }

    #[inline]
    pub(crate) fn flushed(self, bits: u64) -> u64 {
        if (bits & !self.sign()) >> self.mantissa_bits == 0 { bits & self.sign() } else { bits }
    }

    /// Of a finite number.
    #[inline(always)]
    pub(crate) fn exact(self, bits: u64) -> Exact {
        let magnitude = bits & !self.sign();
        let binades = (magnitude >> self.mantissa_bits).saturating_sub(1);
        Exact {
            negative: bits != magnitude,
            significand: (magnitude - (binades << self.mantissa_bits)).into(),
            exponent: self.least_exponent() + binades as i32,
        }
    }

    #[inline(always)]
    pub(crate) fn value(self, bits: u64) -> f64 {
        if self.mantissa_bits == 52 {
            return f64::from_bits(bits);
        }
        let magnitude = bits & !self.sign();
        // A denormal is read as the least binade, less its leading one.
        let is_denormal = magnitude >> self.mantissa_bits == 0;
        let rebias = ((1023 - self.bias()) as u64 + u64::from(is_denormal)) << 52;
        let excess = if is_denormal { f64::from_bits(rebias) } else { 0.0 };
        let finite = f64::from_bits((magnitude << (52 - self.mantissa_bits)) + rebias) - excess;
        let special = if self.is_nan(bits) { f64::NAN } else { f64::INFINITY };
        let size = if self.is_finite(bits) { finite } else { special };
        f64::from_bits(size.to_bits() | (bits ^ magnitude) << (64 - self.bits()))
    }

    /// Has no branches, so that a loop around it is vectorized.
    #[inline(always)]
    pub(crate) fn round_value(self, value: f64, rule: impl Into<Rule>) -> u64 {
        if self.mantissa_bits == 52 {
            return if value.is_nan() { self.sign() - 1 } else { value.to_bits() };
        }
        let (rule, negative) = (rule.into(), value.is_sign_negative());
        let least = 1 - i64::from(self.bias());
        let exponent = ((value.abs().to_bits() >> 52) as i64 - 1023).clamp(least, 1000);
        let per_last_place = (1023 + i64::from(self.mantissa_bits) - exponent) << 52;
        let places = value.abs() * f64::from_bits(per_last_place as u64);
        let steps = (places.floor() + 2f64.powi(52)).to_bits() & ((1 << 52) - 1);
        let magnitude =
            self.place(rule, negative, (exponent - least) as u64, steps, places - places.floor());
        let infinity = self.max + u64::from(!rule.satfinite);
        let magnitude = if value.is_infinite() { infinity } else { magnitude };
        if value.is_nan() {
            self.sign() - 1
        } else {
            magnitude | u64::from(negative) << (self.bits() - 1)
        }
    }

    pub(crate) fn round(self, number: Exact, mode: Mode) -> u64 {
        let sign = if number.negative { self.sign() } else { 0 };
        if number.significand == 0 {
            return sign;
        }
        let number = number.raised_to(127);
        let last_place =
            (number.exponent + 127 - self.mantissa_bits as i32).max(self.least_exponent());
        let shift = (last_place - number.exponent - 8).min(127);
        let fixed = number.significand >> shift;
        let rest = f64::from(fixed as u8 | u8::from(fixed << shift != number.significand)) / 256.0;
        let binades = (last_place - self.least_exponent()).min(2047) as u64;
        sign | self.place(mode.into(), number.negative, binades, (fixed >> 8) as u64, rest)
    }

    /// The bits of a magnitude of `steps` last places and `rest` of one more, whose last place is
    /// that of a denormal doubled `binades` times.
    #[inline(always)]
    fn place(self, rule: Rule, negative: bool, binades: u64, steps: u64, rest: f64) -> u64 {
        let is = |mode| rule.mode == mode;
        let outward = (is(Mode::Rm) & negative) | (is(Mode::Rp) & !negative);
        let goes_up = (is(Mode::Rn) & ((rest > 0.5) | ((rest == 0.5) & (steps % 2 == 1))))
            | (is(Mode::Rna) & (rest >= 0.5))
            | (is(Mode::Rs) & (rest + rule.random >= 1.0))
            | (outward & (rest > 0.0));
        let reaches_infinity =
            !rule.satfinite & (outward | is(Mode::Rn) | is(Mode::Rna) | is(Mode::Rs));
        ((binades << self.mantissa_bits) + steps + u64::from(goes_up))
            .min(self.max + u64::from(reaches_infinity))
    }
}
