//! Correctly rounded arithmetic: the cheapest way that is right on a device.
//!
//! That is the device's own operation where it is exact; the same with a check and a rare second
//! path where only denormals go wrong; f64 for an f32 result; and `scaled` for all the rest.

use super::convert::{self, Conversion};
use super::device::{Floats, or_rarely};
use super::pair::{Pair, Unit};
use super::{Device, Format, Rounding, denormal, scaled, soft, underflow};
use crate::ir::{Build, Native};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arithmetic {
    Add,
    Sub,
    Mul,
    Fma,
    Div,
    Sqrt,
}

impl Arithmetic {
    fn native(self) -> Native {
        match self {
            Self::Add => Native::Add,
            Self::Sub => Native::Sub,
            Self::Mul => Native::Mul,
            Self::Fma => Native::Fma,
            Self::Div => Native::Div,
            Self::Sqrt => Native::Sqrt,
        }
    }
}

/// One operation, on one device.
#[derive(Clone, Copy)]
pub(super) struct Calculation {
    pub(super) device: Device,
    pub(super) op: Arithmetic,
    pub(super) format: Format,
    pub(super) rounding: Rounding,
    /// The operands hold no denormal, and the result is flushed: by the caller, unless
    /// [`Self::flushes_itself`].
    pub(super) flushed: bool,
}

impl Calculation {
    pub(super) fn nearest(device: Device, op: Arithmetic, format: Format) -> Self {
        Self { device, op, format, rounding: Rounding::Nearest, flushed: false }
    }

    fn flushes_itself(self) -> bool {
        self.flushed && !self.device.fast && underflow::flushes_itself(self.op, self.format)
    }

    fn unit(self) -> Unit {
        Unit { format: self.format, behaviour: self.device.on(self.format) }
    }

    /// Whether the device rounds the operation correctly to nearest, denormals aside.
    fn is_exact(self) -> bool {
        use Arithmetic::*;
        let behaviour = self.device.on(self.format);
        match self.op {
            Add | Sub | Mul => true,
            Fma => behaviour.fused_fma,
            Div | Sqrt => behaviour.exact_div_sqrt,
        }
    }

    /// The device's operation, if flushing is all that keeps it from serving.
    pub(super) fn native_but_for_denormals(self) -> Option<Native> {
        let flushes = !self.device.fast && !self.device.on(self.format).keeps_denormals;
        let is_native = self.format.bits() > 16 && self.rounding == Rounding::Nearest;
        (flushes && is_native && self.is_exact()).then_some(self.op.native())
    }

    pub(super) fn build<B: Build>(self, b: &mut B, operands: &[B::Value]) -> B::Value {
        use Arithmetic::*;
        let (behaviour, is_exact) = (self.device.on(self.format), self.is_exact());
        match self.rounding {
            _ if self.format.bits() == 16 => self.on_halves(b, operands),
            Rounding::Down if matches!(self.op, Add | Sub | Fma) => self.mirrored(b, operands),
            _ if self.format == Format::F64 && !self.device.has_f64 => {
                soft::arithmetic(b, self.op, operands, self.rounding)
            }
            Rounding::Nearest if is_exact && behaviour.keeps_denormals && self.flushes_itself() => {
                underflow::flush_native(b, self.op.native(), operands)
            }
            Rounding::Nearest if self.device.fast || (is_exact && behaviour.keeps_denormals) => {
                b.native(self.op.native(), operands)
            }
            Rounding::Nearest if is_exact => self.minding_denormals(b, operands),
            Rounding::Nearest if self.op == Sqrt && behaviour.fused_fma => {
                self.root(b, operands[0])
            }
            Rounding::Nearest if self.op != Fma => self.refined(b, operands),
            _ => self.in_general(b, operands),
        }
    }

    /// Rounds down by rounding the negated sum up, which gives a sum that cancels its -0.
    fn mirrored<B: Build>(self, b: &mut B, operands: &[B::Value]) -> B::Value {
        let mut negated = operands.to_vec();
        for term in [0, operands.len() - 1] {
            negated[term] = self.format.negate(b, operands[term]);
        }
        let result = Self { rounding: Rounding::Up, ..self }.build(b, &negated);
        self.format.negate(b, result)
    }

    /// f16 and bf16, to nearest. f32 has over twice their precision, so that rounding twice does
    /// no harm to a sum or a product.
    fn on_halves<B: Build>(self, b: &mut B, operands: &[B::Value]) -> B::Value {
        let widened: Vec<_> =
            operands.iter().map(|&x| convert::to_f32(b, &self.device, self.format, x)).collect();
        let single = Self { format: Format::F32, flushed: false, ..self };
        let rounds_once = self.op == Arithmetic::Fma && !self.device.fast;
        let result = match self.format {
            Format::F16 if rounds_once => {
                let product = b.fmul(widened[0], widened[1]);
                Pair::sum(b, product, widened[2]).to_odd(b, Format::F32)
            }
            Format::F16 => {
                Self { device: self.device.ignoring_denormals(), ..single }.build(b, &widened)
            }
            _ if rounds_once => Self { rounding: Rounding::Odd, ..single }.build(b, &widened),
            _ => single.build(b, &widened),
        };
        Conversion::nearest(Format::F32, self.format).build(b, &self.device, &[result])
    }

    /// The device's operation is exact, but may take or give zero for a denormal.
    fn minding_denormals<B: Build>(self, b: &mut B, operands: &[B::Value]) -> B::Value {
        use Arithmetic::*;
        let format = self.format;
        if self.op == Sqrt && !self.flushed {
            let (tiny, x) = denormal::enlarge_if_tiny(b, format, operands[0]);
            let root = b.native(Native::Sqrt, &[x]);
            return denormal::scale_if(b, tiny, root, -denormal::scale(format) / 2);
        }
        let plain = b.native(self.op.native(), operands);
        // The least normal number itself may have been rounded up from what `.ftz` flushes.
        let least_sure = format.min_normal() + u64::from(self.flushes_itself());
        let is_right = match self.op {
            Sqrt => return plain,
            Add | Sub if self.flushed => return plain,
            Add | Sub => return self.sum_minding_denormals(b, operands, plain),
            // A flushed operand gives a zero, an infinity or NaN.
            Mul | Div => format.is_within(b, plain, least_sure..format.infinity()),
            Fma if self.flushed => {
                let magnitude = format.magnitude(b, plain);
                b.ge_u(magnitude, least_sure)
            }
            Fma => {
                let mut doubtful = format.is_tiny(b, plain);
                for &x in operands {
                    let denormal = format.is_denormal(b, x);
                    doubtful = b.or(doubtful, denormal);
                }
                b.not(doubtful)
            }
        };
        or_rarely(b, is_right, plain, |b| self.in_general(b, operands))
    }

    /// A term of half the scale or more leaves no denormal, and hides one added to it.
    fn sum_minding_denormals<B: Build>(
        self,
        b: &mut B,
        operands: &[B::Value],
        plain: B::Value,
    ) -> B::Value {
        let format = self.format;
        let threshold = (denormal::scale(format) as u64 / 2) << format.mantissa_bits();
        let both = b.or(operands[0], operands[1]);
        let high_exponent_bits = b.and(both, format.sign_bit() - threshold);
        let is_right = b.ne(high_exponent_bits, 0);
        or_rarely(b, is_right, plain, |b| {
            let terms = [operands[0], operands[1]].map(|x| denormal::enlarge(b, format, x));
            let sum = b.native(self.op.native(), &terms);
            denormal::shrink(b, format, sum)
        })
    }

    /// A root from the device's estimate. With a fused residual, only a small operand needs scaling.
    fn root<B: Build>(self, b: &mut B, x: B::Value) -> B::Value {
        let (format, scale) = (self.format, denormal::scale(self.format));
        let is_small = b.lt_u(x, format.power_of_two(scale - format.bias()));
        let enlarged = match self.device.on(format).keeps_denormals || self.flushed {
            true => b.fmul(x, 2f64.powi(scale)),
            false => denormal::enlarge(b, format, x),
        };
        let operand = b.select(is_small, enlarged, x);
        let root = self.unit().root(b, operand).head;
        let root = denormal::scale_if(b, is_small, root, -scale / 2);
        let (above_zero, is_negative) = (b.sub(x, 1), b.gt_u(x, format.sign_bit()));
        let is_regular = b.lt_u(above_zero, format.infinity() - 1);
        let special = format.nan_if(b, is_negative, x);
        b.select(is_regular, root, special)
    }

    /// A quotient or root from the device's estimate. Moderate operands need no scaling.
    fn refined<B: Build>(self, b: &mut B, operands: &[B::Value]) -> B::Value {
        let (format, x) = (self.format, operands[0]);
        let reach = format.bias() / 4;
        let moderate = format.power_of_two(-reach)..format.power_of_two(reach);
        let first = format.is_within(b, x, moderate.clone());
        let second = match *operands {
            [_, y] => format.is_within(b, y, moderate),
            _ => b.lt_u(x, format.sign_bit()),
        };
        let unscaled = |b: &mut B| match *operands {
            [_, y] => [self.unit().quotient(b, x, y).head],
            _ => [self.unit().root(b, x).head],
        };
        let are_moderate = b.and(first, second);
        b.branch(are_moderate, unscaled, |b| [self.in_general(b, operands)])[0]
    }

    fn in_general<B: Build>(self, b: &mut B, operands: &[B::Value]) -> B::Value {
        let f64_serves = match self.op {
            Arithmetic::Div | Arithmetic::Sqrt => {
                let wide = self.device.on(Format::F64);
                let can_refine = self.op == Arithmetic::Div && wide.fused_fma;
                self.rounding == Rounding::Nearest && (wide.exact_div_sqrt || can_refine)
            }
            _ => true,
        };
        if self.format == Format::F32 && self.device.has_f64 && f64_serves {
            self.through_f64(b, operands)
        } else {
            scaled::compute(b, self.unit(), self.op, operands, self.rounding, self.flushes_itself())
        }
    }

    /// In f64 a product is exact and nothing is denormal. A sum is rounded to odd.
    fn through_f64<B: Build>(self, b: &mut B, operands: &[B::Value]) -> B::Value {
        let reader = if self.flushed { self.device.ignoring_denormals() } else { self.device };
        let wide: Vec<_> = operands.iter().map(|&x| convert::to_f64(b, &reader, x)).collect();
        let terms = match self.op {
            Arithmetic::Add => Some([wide[0], wide[1]]),
            Arithmetic::Sub => Some([wide[0], Format::F64.negate(b, wide[1])]),
            Arithmetic::Fma => Some([b.fmul(wide[0], wide[1]), wide[2]]),
            _ => None,
        };
        let result = match terms {
            Some([x, y]) => Pair::sum(b, x, y).to_odd(b, Format::F64),
            None if self.op == Arithmetic::Div && !self.device.on(Format::F64).exact_div_sqrt => {
                close_quotient(b, wide[0], wide[1])
            }
            None => b.native(self.op.native(), &wide),
        };
        let narrowing =
            Conversion { rounding: self.rounding, ..Conversion::nearest(Format::F64, Format::F32) };
        let narrowed = narrowing.build(b, &self.device, &[result]);
        if self.flushes_itself() {
            underflow::flush_narrowed(b, result, narrowed, self.rounding)
        } else {
            narrowed
        }
    }
}

/// The quotient of two f32s, in f64, from an estimate with the precision of f32. It is exact if f64 can hold
/// it, and else within an ulp, which is far nearer than any such quotient comes to a tie in f32.
fn close_quotient<B: Build>(b: &mut B, x: B::Value, y: B::Value) -> B::Value {
    let (one, minus_y, inverse) = (b.real(x, 1.0), b.fmul(y, -1.0), b.reciprocal(y));
    let (plain, shortfall) = (b.fmul(x, inverse), b.fma(minus_y, inverse, one));
    let closer = b.fma(shortfall, inverse, inverse);
    let residual = b.fma(minus_y, plain, x);
    let quotient = b.fma(residual, closer, plain);
    // Zeros, infinities and NaN leave a residual that is zero or NaN.
    let size = b.native(Native::Abs, &[residual]);
    let is_inexact = b.fgt(size, 0.0);
    b.select(is_inexact, quotient, plain)
}

/// `x * y + z` to nearest in f32, where `x` and `y` came from f16 or a narrower format. Their product
/// is exact, and hides a denormal `z` unless it is zero.
pub(super) fn add_short_product<B: Build>(
    b: &mut B,
    device: &Device,
    [x, y, z]: [B::Value; 3],
) -> B::Value {
    let product = b.fmul(x, y);
    let sum = b.fadd(product, z);
    if device.fast || device.on(Format::F32).keeps_denormals {
        return sum;
    }
    let (is_zero, is_denormal) = (b.feq(product, 0.0), Format::F32.is_denormal(b, z));
    let is_lost = b.and(is_zero, is_denormal);
    b.select(is_lost, z, sum)
}
