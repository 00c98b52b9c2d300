//! Operations that give a result rounded to nearest, and the side on which the exact one lies.
//!
//! They need operands far from overflow and underflow, and nothing of the device beyond Vulkan's
//! correctly rounded sums and products.

use super::Format;
use super::device::Floats;
use crate::FloatBehaviour;
use crate::ir::{Build, IsValue, Native};

#[derive(Clone, Copy)]
pub(super) struct Pair<V> {
    /// The exact result, rounded to nearest.
    pub(super) head: V,
    /// Has the sign of what the head lacks. For a sum or product, it is exactly that.
    pub(super) tail: V,
}

impl<V: IsValue> Pair<V> {
    /// Knuth's TwoSum.
    pub(super) fn sum<B: Build<Value = V>>(b: &mut B, x: V, y: V) -> Self {
        let head = b.fadd(x, y);
        let y_part = b.fsub(head, x);
        let x_part = b.fsub(head, y_part);
        let (x_error, y_error) = (b.fsub(x, x_part), b.fsub(y, y_part));
        Self { head, tail: b.fadd(x_error, y_error) }
    }

    /// Whether the head is inexact, and 1 if it is then too large in magnitude. An infinite or
    /// NaN head counts as exact.
    pub(super) fn error<B: Build<Value = V>>(self, b: &mut B, format: Format) -> (V, V) {
        let size = format.magnitude(b, self.tail);
        let signs = b.xor(self.head, self.tail);
        (b.fgt(size, 0.0), b.shr_u(signs, u64::from(format.bits() - 1)))
    }

    /// The exact result, rounded to odd.
    pub(super) fn to_odd<B: Build<Value = V>>(self, b: &mut B, format: Format) -> V {
        let (inexact, too_large) = self.error(b, format);
        let truncated = b.sub(self.head, too_large);
        let odd = b.or(truncated, 1);
        b.select(inexact, odd, self.head)
    }
}

/// f32 or f64, as one device computes on it.
#[derive(Clone, Copy)]
pub(super) struct Unit {
    pub(super) format: Format,
    pub(super) behaviour: FloatBehaviour,
}

impl Unit {
    /// By a fused operation, or else by Dekker's method.
    pub(super) fn product<B: Build>(self, b: &mut B, x: B::Value, y: B::Value) -> Pair<B::Value> {
        let head = b.fmul(x, y);
        if self.behaviour.fused_fma {
            let negated = self.format.negate(b, head);
            return Pair { head, tail: b.native(Native::Fma, &[x, y, negated]) };
        }
        let ([x_high, x_low], [y_high, y_low]) = (self.split(b, x), self.split(b, y));
        let largest = b.fmul(x_high, y_high);
        let mut tail = b.fsub(largest, head);
        for (x, y) in [(x_high, y_low), (x_low, y_high), (x_low, y_low)] {
            let partial = b.fmul(x, y);
            tail = b.fadd(tail, partial);
        }
        Pair { head, tail }
    }

    /// Two numbers of half the precision whose sum is `x`.
    fn split<B: Build>(self, b: &mut B, x: B::Value) -> [B::Value; 2] {
        let unit = 1u64 << (self.format.mantissa_bits() / 2 + 1);
        let biased = b.add(x, unit / 2);
        let high = b.and(biased, !(unit - 1));
        [high, b.fsub(x, high)]
    }

    /// `x * y + z`, after Boldo and Melquiond, "Emulation of a FMA and correctly rounded sums".
    pub(super) fn multiply_add<B: Build>(
        self,
        b: &mut B,
        [x, y, z]: [B::Value; 3],
    ) -> Pair<B::Value> {
        let product = self.product(b, x, y);
        let sum = Pair::sum(b, product.head, z);
        let rest = Pair::sum(b, sum.tail, product.tail).to_odd(b, self.format);
        let head = b.fadd(sum.head, rest);
        let taken = b.fsub(head, sum.head);
        let tail = b.fsub(rest, taken);
        // The plain sum has the infinities, the NaN and the signs of zero.
        let size = self.format.magnitude(b, rest);
        let has_rest = b.fgt(size, 0.0);
        Pair { head: b.select(has_rest, head, sum.head), tail }
    }

    /// `whole - x * y`, rounded once, where the product is close to `whole`.
    fn residual<B: Build>(self, b: &mut B, whole: B::Value, x: B::Value, y: B::Value) -> B::Value {
        if self.behaviour.fused_fma {
            let negated = self.format.negate(b, x);
            return b.native(Native::Fma, &[negated, y, whole]);
        }
        let product = self.product(b, x, y);
        let most = b.fsub(whole, product.head);
        b.fsub(most, product.tail)
    }

    /// Steps of Newton's method that bring the device's estimates, which Vulkan holds only to a few
    /// ulp of f32, to within a little over half an ulp.
    fn refinements(self) -> u32 {
        if self.format == Format::F64 { 2 } else { 1 }
    }

    /// `x / y`, for finite numbers other than zero.
    pub(super) fn quotient<B: Build>(self, b: &mut B, x: B::Value, y: B::Value) -> Pair<B::Value> {
        let signs = b.xor(x, y);
        let sign = self.format.sign(b, signs);
        let [x, y] = [x, y].map(|operand| self.format.magnitude(b, operand));
        let positive = if self.behaviour.exact_div_sqrt {
            let head = b.native(Native::Div, &[x, y]);
            Pair { head, tail: self.residual(b, x, head, y) }
        } else {
            let inverse = b.reciprocal(y);
            let mut estimate = b.fmul(x, inverse);
            for _ in 0..self.refinements() {
                let residual = self.residual(b, x, estimate, y);
                let step = b.fmul(residual, inverse);
                estimate = b.fadd(estimate, step);
            }
            let (residual, slope) = (self.residual(b, x, estimate, y), b.fmul(y, 0.5));
            self.nearest(b, estimate, residual, slope)
        };
        Pair { head: b.xor(positive.head, sign), tail: b.xor(positive.tail, sign) }
    }

    /// The square root of a positive, finite number.
    pub(super) fn root<B: Build>(self, b: &mut B, x: B::Value) -> Pair<B::Value> {
        if self.behaviour.exact_div_sqrt {
            let head = b.native(Native::Sqrt, &[x]);
            return Pair { head, tail: self.residual(b, x, head, head) };
        }
        let inverse = b.native(Native::InverseSqrt, &[x]);
        let (mut estimate, half_inverse) = (b.fmul(x, inverse), b.fmul(inverse, 0.5));
        for _ in 0..self.refinements() {
            let residual = self.residual(b, x, estimate, estimate);
            let step = b.fmul(residual, half_inverse);
            estimate = b.fadd(estimate, step);
        }
        let residual = self.residual(b, x, estimate, estimate);
        self.nearest(b, estimate, residual, estimate)
    }

    /// The better of a positive `estimate`, less than an ulp off, and its neighbour on the side that
    /// `residual` points to. Halfway there, the residual would be `slope` times their distance. (A
    /// root's is a quarter of the squared distance more, which only breaks ties.)
    fn nearest<B: Build>(
        self,
        b: &mut B,
        estimate: B::Value,
        residual: B::Value,
        slope: B::Value,
    ) -> Pair<B::Value> {
        let too_large = b.flt(residual, 0.0);
        let (below, above) = (b.sub(estimate, 1), b.add(estimate, 1));
        let neighbour = b.select(too_large, below, above);
        let distance = b.fsub(neighbour, estimate);
        let halfway = b.fmul(distance, slope);
        let under_halfway = b.fle(residual, halfway);
        let moves = b.eq(under_halfway, too_large);
        let opposite = self.format.negate(b, residual);
        Pair {
            head: b.select(moves, neighbour, estimate),
            tail: b.select(moves, opposite, residual),
        }
    }
}
