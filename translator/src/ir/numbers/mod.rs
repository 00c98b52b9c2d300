//! Float operations that give the ISA's bits on any Vulkan device.
//!
//! Vulkan promises correctly rounded sums, products and conversions to nearest, and little else:
//! a device may flush denormals, round a multiply-add twice, and be a few ulp off in a division. A
//! [`Routine`] is written once, over [`Build`], and uses no more of the device than [`Device`]
//! vouches for. The same code is emitted as IR, and runs on the host to fold constants.
//!
//! No routine has a loop. Which NaN a routine gives is left open, unless its documentation says.

mod approximate;
mod arithmetic;
mod compare;
mod convert;
mod denormal;
mod device;

mod format;
mod host;
mod pair;
mod round;
pub(crate) mod runs;
mod scaled;
pub(crate) mod soft;
#[cfg(test)]
mod tests;
mod underflow;
mod whole;

use smallvec::SmallVec;

pub(crate) use self::approximate::Approximation;
pub(crate) use self::arithmetic::Arithmetic;
use self::arithmetic::Calculation;
pub(crate) use self::compare::Relation;
pub(crate) use self::device::Device;

pub(crate) use self::format::{Format, Integer};
pub(crate) use self::host::{Host, on_host};
pub(crate) use self::round::Rounding;
use crate::ir::{Build, Ty};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    /// f16 and bf16 round to nearest only.
    Arithmetic(Arithmetic),
    /// An f32 multiply-add to nearest, whose factors came from f16 or a narrower format.
    AddShortProduct,
    Approximate(Approximation),
    Negate,
    /// An f64 NaN is left as it is.
    Abs,
    Compare(Relation),
    /// -0 is less than +0, and a number beats NaN.
    Extremum {
        max: bool,
    },
    /// To a whole number in the same format.
    Whole,
    /// With `finite`, whatever is too large gives the largest number.
    Convert {
        to: Format,
        finite: bool,
    },
    ToInteger(Integer),
    FromInteger(Integer),
    /// An f32 to a ue8m0, up or toward zero.
    ToScale {
        finite: bool,
    },
    /// A ue8m0 to bf16.
    FromScale,
}

/// A whole float operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Routine {
    pub(crate) operation: Operation,
    /// That of the operands; for a conversion from an integer or a scale, that of the result.
    pub(crate) format: Format,
    pub(crate) rounding: Rounding,
    /// `.ftz`: denormal operands and results become zero; `underflow` says which results those are.
    /// In a conversion it applies to f32 alone, and not on its way to f16.
    pub(crate) flush: bool,
}

impl Routine {
    /// Rounds to nearest, and keeps denormals.
    pub(crate) const fn new(operation: Operation, format: Format) -> Self {
        Self { operation, format, rounding: Rounding::Nearest, flush: false }
    }

    pub(crate) const fn arithmetic(op: Arithmetic, format: Format) -> Self {
        Self::new(Operation::Arithmetic(op), format)
    }

    pub(crate) const fn convert(from: Format, to: Format) -> Self {
        Self::new(Operation::Convert { to, finite: false }, from)
    }

    pub(crate) const fn multiply_add_f64() -> Self {
        Self::arithmetic(Arithmetic::Fma, Format::F64)
    }

    /// The sum that `atom.add` stores, for a PTX float type.
    pub(crate) fn atomic_add(ty: &str, flush: bool) -> Self {
        Self { flush, ..Self::arithmetic(Arithmetic::Add, atomic_format(ty)) }
    }

    pub(crate) fn atomic_min_max(ty: &str, max: bool) -> Self {
        Self::new(Operation::Extremum { max }, atomic_format(ty))
    }

    pub(crate) fn result_ty(self) -> Ty {
        match self.operation {
            Operation::Compare(_) => Ty::Bool,
            Operation::Convert { to, .. } => to.ty(),
            Operation::ToInteger(to) => to.ty(),
            _ => self.format.ty(),
        }
    }

    /// Whether it is a conversion to f16 that gives the same bits for every NaN.
    pub(crate) fn narrows_to_one_nan(self, device: &Device) -> bool {
        matches!(self.operation, Operation::Convert { to: Format::F16, .. })
            && !convert::narrows_natively(device)
    }

    fn operand_ty(self) -> Ty {
        match self.operation {
            Operation::FromInteger(from) => from.ty(),
            _ => self.format.ty(),
        }
    }

    /// The exact result on constants, unless it might differ from one host to the next.
    pub(crate) fn fold(self, operands: &[u64]) -> Option<u64> {
        let mut host = Host::default();
        let bits = self.run(&mut host, operands);
        (!host.is_doubtful).then_some(bits)
    }

    pub(crate) fn on_host(self, operands: &[u64]) -> u64 {
        self.run(&mut Host::default(), operands)
    }

    fn run(self, host: &mut Host, operands: &[u64]) -> u64 {
        let operands: SmallVec<[_; 3]> =
            operands.iter().map(|&bits| host.constant(self.operand_ty(), bits)).collect();
        host.number(self, &operands).bits
    }

    pub(crate) fn build<B: Build>(
        self,
        b: &mut B,
        device: &Device,
        operands: &[B::Value],
    ) -> B::Value {
        if !self.flush || device.fast {
            return self.compute(b, device, operands);
        }
        let single = self.format == Format::F32;
        let (of_operands, of_result) = match self.operation {
            Operation::Arithmetic(op) if underflow::flushes_itself(op, self.format) => (true, None),
            Operation::Arithmetic(_) | Operation::Approximate(_) => (true, Some(self.format)),
            Operation::Negate
            | Operation::Abs
            | Operation::Compare(_)
            | Operation::Extremum { .. } => (true, None),
            Operation::Convert { to: Format::F32, .. } if self.format == Format::F64 => {
                let narrowed = self.compute(b, device, operands);
                return underflow::flush_narrowed(b, operands[0], narrowed, self.rounding);
            }
            Operation::Convert { to: Format::F16, .. } => (false, None),
            Operation::Convert { to, .. } => (single, Some(to).filter(|&to| to == Format::F32)),
            Operation::Whole | Operation::ToInteger(_) => (single, None),
            _ => (false, None),
        };
        let operands: SmallVec<[_; 3]> = operands
            .iter()
            .map(|&x| if of_operands { self.format.flush(b, x) } else { x })
            .collect();
        let meets_no_denormal = of_operands
            && of_result.is_none()
            && !matches!(self.operation, Operation::Arithmetic(_));
        let device = if meets_no_denormal { device.ignoring_denormals() } else { *device };
        let result = self.compute(b, &device, &operands);
        of_result.map_or(result, |format| format.flush(b, result))
    }

    fn compute<B: Build>(self, b: &mut B, device: &Device, operands: &[B::Value]) -> B::Value {
        let Self { format, rounding, flush: flushed, .. } = self;
        let x = operands[0];
        match self.operation {
            Operation::Arithmetic(op) => {
                Calculation { device: *device, op, format, rounding, flushed }.build(b, operands)
            }
            Operation::AddShortProduct => {
                arithmetic::add_short_product(b, device, [x, operands[1], operands[2]])
            }
            Operation::Approximate(function) => {
                function.build(b, device, format, flushed, operands)
            }
            Operation::Negate => format.negate(b, x),
            Operation::Abs if format == Format::F64 && !device.fast => {
                let (is_nan, magnitude) = (format.is_nan(b, x), format.magnitude(b, x));
                b.select(is_nan, x, magnitude)
            }
            Operation::Abs => format.magnitude(b, x),
            Operation::Compare(relation) => {
                compare::holds(b, device, format, relation, [x, operands[1]])
            }
            Operation::Extremum { max } => {
                compare::extremum(b, device, format, max, [x, operands[1]])
            }
            Operation::Whole => whole::round(b, device, format, x, rounding),
            Operation::Convert { to, finite } => {
                convert::Conversion { from: format, to, rounding, finite }
                    .build(b, device, operands)
            }
            Operation::ToInteger(to) => whole::to_integer(b, device, format, x, rounding, to),
            Operation::FromInteger(from) => {
                whole::from_integer(b, device, from, x, rounding, format)
            }
            Operation::ToScale { finite } => {
                convert::to_scale(b, x, rounding == Rounding::Up, finite)
            }
            Operation::FromScale => convert::from_scale(b, x),
        }
    }
}

fn atomic_format(ty: &str) -> Format {
    Format::named(ty).expect("the instruction's row admits float types only")
}
