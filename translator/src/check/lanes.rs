//! The registers of a warp, and scalar operations on all their lanes at once.

use crate::ir::numbers::on_host;
use crate::ir::{Native, Scalar, Ty};

pub(super) type Lanes = [u64; 32];

/// One bit for each lane.
pub(super) type Mask = u32;

pub(super) fn each(mut mask: Mask) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// Where an undefined value came from: an index into the launch's list of origins.
pub(super) type Origin = u16;

/// What is wrong with a value. That is reported only once it has an effect, since sound code often loads or
/// shuffles more than it uses.
#[derive(Clone, Copy, Default)]
pub(super) struct Taint {
    /// The lanes whose values are undefined.
    pub(super) lanes: Mask,
    pub(super) origin: Origin,
    /// If it comes from an asynchronous product, when that was issued.
    pub(super) issued: u32,
}

impl Taint {
    pub(super) fn with(self, other: Self) -> Self {
        Self {
            lanes: self.lanes | other.lanes,
            origin: if self.lanes == 0 { other.origin } else { self.origin },
            issued: self.issued.max(other.issued),
        }
    }

    pub(super) fn within(self, mask: Mask) -> Self {
        Self { lanes: self.lanes & mask, ..self }
    }

    pub(super) fn of(self, lane: usize) -> Option<Origin> {
        (self.lanes >> lane & 1 != 0).then_some(self.origin)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Register {
    pub(super) lanes: Lanes,
    pub(super) taint: Taint,
}

impl Register {
    /// The lanes that are not zero.
    pub(super) fn truths(&self) -> Mask {
        self.lanes
            .iter()
            .enumerate()
            .fold(0, |mask, (lane, &bits)| mask | u32::from(bits != 0) << lane)
    }

    pub(super) fn set_lane(&mut self, lane: usize, bits: u64, origin: Option<Origin>) {
        self.lanes[lane] = bits;
        self.taint.lanes = self.taint.lanes & !(1 << lane) | u32::from(origin.is_some()) << lane;
        self.taint.origin = origin.unwrap_or(self.taint.origin);
        self.taint.issued = 0;
    }

    pub(super) fn set(&mut self, mask: Mask, new: &Self) {
        each(mask).for_each(|lane| self.lanes[lane] = new.lanes[lane]);
        self.taint = new.taint.within(mask).with(Taint { issued: 0, ..self.taint.within(!mask) });
    }
}

/// The taint of a result. An operand that another one makes irrelevant adds none.
pub(super) fn spread(op: Scalar, ty: Ty, [x, y, z]: [&Register; 3]) -> Taint {
    let unless = |own: &Register, other: &Register, bits: u64| {
        let deciding = (0..32)
            .filter(|&lane| other.lanes[lane] == bits)
            .fold(0, |mask, lane| mask | 1 << lane);
        own.taint.within(!deciding | other.taint.lanes)
    };
    match op {
        _ if x.taint.lanes | y.taint.lanes | z.taint.lanes == 0 => {
            x.taint.with(y.taint).with(z.taint)
        }
        Scalar::Select => {
            x.taint.with(y.taint.within(x.truths())).with(z.taint.within(!x.truths()))
        }
        Scalar::And | Scalar::Mul => unless(x, y, 0).with(unless(y, x, 0)),
        Scalar::Or => unless(x, y, ty.mask()).with(unless(y, x, ty.mask())),
        _ => x.taint.with(y.taint).with(z.taint),
    }
}

pub(super) type Operation = fn([&Lanes; 3], &mut Lanes);

/// `op` on operands whose first has the type `ty`. The common ones are compiled apart, to be vectorized.
pub(super) fn operation(op: Scalar, ty: Ty) -> Option<Operation> {
    use {Native as N, Scalar::*};
    macro_rules! specialize {
        ($($op:expr),*) => {$(
            match ty {
                _ if op != $op => {}
                Ty::B64 => return Some(|operands, out| compute($op, Ty::B64, operands, out)),
                Ty::B32 => return Some(|operands, out| compute($op, Ty::B32, operands, out)),
                _ => return Some(|operands, out| compute($op, Ty::Bool, operands, out)),
            }
        )*};
    }
    specialize! {
        Add, Sub, Mul, And, Or, Xor, Not, Shl, ShrU, ShrS, Eq, Ne, LtU, LeU, LtS, LeS, Select, Low, High,
        Pack, SignExtend, Float(N::Add), Float(N::Sub), Float(N::Mul), Float(N::Fma), Float(N::IsNan),
        Float(N::FromHalf)
    }
    None
}

#[inline(always)]
pub(super) fn compute(op: Scalar, ty: Ty, [x, y, z]: [&Lanes; 3], out: &mut Lanes) {
    for lane in 0..32 {
        // A lane that is not active may hold a value of another type.
        let second = if matches!(op, Scalar::MulHighU) { y[lane] & ty.mask() } else { y[lane] };
        out[lane] = on_host(op, ty, [x[lane] & ty.mask(), second, z[lane]]);
    }
}
