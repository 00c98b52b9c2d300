//! The device's own float operations, and how far they can be trusted.

use super::Format;
use crate::ir::{Build, IsValue, Native, Ty};
use crate::{Arithmetic, FloatBehaviour, MathMode, Target};

/// What routines may rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Device {
    pub(super) arithmetic: Arithmetic,
    /// Routines on narrower formats may compute in f64. Otherwise its operations are `soft`.
    pub(super) has_f64: bool,
    /// The user prefers the device's own operations to exact results.
    pub(super) fast: bool,
}

impl Device {
    /// A device that follows IEEE 754, as the host does.
    pub(super) const EXACT: Self =
        Self { arithmetic: Arithmetic::IEEE, has_f64: true, fast: false };

    pub(crate) fn new(target: &Target, math: MathMode) -> Self {
        let (mut arithmetic, has_f64) = (target.arithmetic, target.has_f64());
        if !has_f64 {
            arithmetic.f64 = FloatBehaviour::IEEE;
        }
        Self { arithmetic, has_f64, fast: math == MathMode::Fast }
    }

    /// The behaviour of the operations that compute on `format`: f32's for a narrower one.
    pub(super) fn on(&self, format: Format) -> FloatBehaviour {
        if format == Format::F64 { self.arithmetic.f64 } else { self.arithmetic.f32 }
    }

    /// The device as a computation sees it that has no use for denormals.
    pub(super) fn ignoring_denormals(mut self) -> Self {
        self.arithmetic.f32.keeps_denormals = true;
        self.arithmetic.f64.keeps_denormals = true;
        self
    }
}

/// A float value, or a literal that takes the format of the operand beside it.
pub(super) trait Real<V>: Copy {
    fn value<B: Build<Value = V>>(self, b: &mut B, ty: Ty) -> V;
}

impl<V: IsValue> Real<V> for V {
    fn value<B: Build<Value = V>>(self, _: &mut B, _: Ty) -> V {
        self
    }
}

impl<V: IsValue> Real<V> for f64 {
    fn value<B: Build<Value = V>>(self, b: &mut B, ty: Ty) -> V {
        b.constant(ty, if ty == Ty::B64 { self.to_bits() } else { (self as f32).to_bits().into() })
    }
}

macro_rules! binary {
    ($($name:ident $op:ident),*) => {$(
        fn $name(&mut self, x: Self::Value, y: impl Real<Self::Value>) -> Self::Value {
            let y = y.value(self, self.ty(x));
            self.native(Native::$op, &[x, y])
        }
    )*};
}

/// Short names for the operations that Vulkan rounds correctly, denormals aside.
pub(super) trait Floats: Build + Sized {
    binary!(fadd Add, fsub Sub, fmul Mul, feq Eq, flt Lt, fle Le);

    /// A literal in the format of `like`.
    fn real(&mut self, like: Self::Value, literal: f64) -> Self::Value {
        literal.value(self, self.ty(like))
    }

    fn fgt(&mut self, x: Self::Value, y: impl Real<Self::Value>) -> Self::Value {
        let y = y.value(self, self.ty(x));
        self.flt(y, x)
    }

    fn fma(&mut self, x: Self::Value, y: Self::Value, z: Self::Value) -> Self::Value {
        self.native(Native::Fma, &[x, y, z])
    }

    /// The device's own `1 / x`.
    fn reciprocal(&mut self, x: Self::Value) -> Self::Value {
        let one = self.real(x, 1.0);
        self.native(Native::Div, &[one, x])
    }

    /// The polynomial with these coefficients, lowest first. Nothing is fused, so that every
    /// device gives the same bits.
    fn polynomial(&mut self, x: Self::Value, coefficients: &[f64]) -> Self::Value {
        let (&highest, rest) = coefficients.split_last().expect("a polynomial has a term");
        rest.iter().rev().fold(self.real(x, highest), |sum, &coefficient| {
            let product = self.fmul(sum, x);
            self.fadd(product, coefficient)
        })
    }
}

impl<B: Build> Floats for B {}

/// `usual` if `is_right` holds, else the result of a computation that is seldom needed.
pub(super) fn or_rarely<B: Build>(
    b: &mut B,
    is_right: B::Value,
    usual: B::Value,
    rare: impl FnOnce(&mut B) -> B::Value,
) -> B::Value {
    b.branch(is_right, |_| [usual], |b| [rare(b)])[0]
}
