//! Runs routines on the host, to fold constants and to interpret kernels.

use half::f16;

use super::{Device, Routine};
use crate::ir::{Build, IsValue, Native, Scalar, Ty};

#[derive(Clone, Copy)]
pub(crate) struct Bits {
    pub(crate) bits: u64,
    ty: Ty,
}

impl IsValue for Bits {}

/// A device that follows IEEE 754.
#[derive(Default)]
pub(crate) struct Host {
    /// Some result was undefined, or might differ from one host to the next.
    pub(super) is_doubtful: bool,
}

impl Host {
    pub(crate) fn number(&mut self, routine: Routine, operands: &[Bits]) -> Bits {
        routine.build(self, &Device::EXACT, operands)
    }
}

/// Any scalar operation, where `ty` is the first operand's type. What is undefined gives zero.
#[inline(always)]
pub(crate) fn on_host(op: Scalar, ty: Ty, bits: [u64; 3]) -> u64 {
    let function = |function: fn(f64) -> f64| Some(encode(ty, function(decode(ty, bits[0]))));
    let result = match op {
        Scalar::Float(Native::Exp2) => function(f64::exp2),
        Scalar::Float(Native::Log2) => function(f64::log2),
        Scalar::Float(Native::Sin) => function(f64::sin),
        Scalar::Float(Native::Cos) => function(f64::cos),
        Scalar::Float(native) => evaluate(native, ty, bits),
        _ => op.evaluate(ty, bits),
    };
    result.unwrap_or(0)
}

impl Build for Host {
    type Value = Bits;

    fn ty(&self, value: Bits) -> Ty {
        value.ty
    }

    fn constant(&mut self, ty: Ty, bits: u64) -> Bits {
        Bits { bits: bits & ty.mask(), ty }
    }

    fn scalar(&mut self, op: Scalar, operands: &[Bits]) -> Bits {
        let (first, last) = (operands[0].ty, operands[operands.len() - 1].ty);
        let bits = std::array::from_fn(|i| operands.get(i).map_or(0, |operand| operand.bits));
        let result = match op {
            Scalar::Float(native) => evaluate(native, first, bits),
            _ => op.evaluate(first, bits),
        };
        self.is_doubtful |= result.is_none();
        self.constant(op.result_ty(first, last), result.unwrap_or_else(|| on_host(op, first, bits)))
    }

    fn branch<const N: usize>(
        &mut self,
        condition: Bits,
        then: impl FnOnce(&mut Self) -> [Bits; N],
        otherwise: impl FnOnce(&mut Self) -> [Bits; N],
    ) -> [Bits; N] {
        if condition.bits != 0 { then(self) } else { otherwise(self) }
    }
}

/// `value` rounded to the float of type `ty`. Hosts differ in the NaN that they make.
#[inline(always)]
pub(super) fn encode(ty: Ty, value: f64) -> u64 {
    match ty {
        _ if value.is_nan() => ty.mask() >> 1,
        Ty::B64 => value.to_bits(),
        _ => (value as f32).to_bits().into(),
    }
}

#[inline(always)]
pub(super) fn decode(ty: Ty, bits: u64) -> f64 {
    if ty == Ty::B64 { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() }
}

/// What IEEE 754 gives, where `ty` is the first operand's type; `None` where it does not say.
///
/// An f32 operation is done in f64, which is wide enough for the second rounding to do no harm.
#[inline(always)]
pub(super) fn evaluate(op: Native, ty: Ty, bits: [u64; 3]) -> Option<u64> {
    use Native::*;
    let [x, y, z] = [decode(ty, bits[0]), decode(ty, bits[1]), decode(ty, bits[2])];
    let value = match op {
        Add => x + y,
        Sub => x - y,
        Mul => x * y,
        Div => x / y,
        Fma if ty == Ty::B32 => (x as f32).mul_add(y as f32, z as f32).into(),
        Fma => x.mul_add(y, z),
        Sqrt => x.sqrt(),
        InverseSqrt => 1.0 / x.sqrt(),
        Abs => x.abs(),
        Min => x.min(y),
        Max => x.max(y),
        RoundEven => x.round_ties_even(),
        Floor => x.floor(),
        Ceil => x.ceil(),
        Trunc => x.trunc(),
        Widen | Narrow => x,
        FromHalf => f16::from_bits(bits[0] as u16).into(),
        FromSigned(Ty::B32) => (ty.signed(bits[0]) as f32).into(),
        FromSigned(_) => ty.signed(bits[0]) as f64,
        FromUnsigned(Ty::B32) => (bits[0] as f32).into(),
        FromUnsigned(_) => bits[0] as f64,
        Exp2 | Log2 | Sin | Cos => return None,
        Eq => return Some((x == y).into()),
        Lt => return Some((x < y).into()),
        Le => return Some((x <= y).into()),
        IsNan => return Some(x.is_nan().into()),
        ToHalf if x.is_nan() => return Some(0x7fff),
        ToHalf => return Some(f16::from_f32(x as f32).to_bits().into()),
        ToSigned(to) => {
            let limit = (1u64 << (to.bits() - 1)) as f64;
            return (-limit..limit).contains(&x.trunc()).then_some(x as i64 as u64 & to.mask());
        }
        ToUnsigned(to) => {
            let limit = 2.0 * (1u64 << (to.bits() - 1)) as f64;
            return (0.0..limit).contains(&x.trunc()).then_some(x as u64);
        }
    };
    Some(encode(Scalar::Float(op).result_ty(ty, ty), value))
}
