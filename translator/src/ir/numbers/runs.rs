//! One check for a run of operations, on a device whose only flaw in them is to flush denormals.
//!
//! Such an operation meets no denormal if each operand is zero or has a *floor* under its size, and
//! no divisor is over the reciprocal of its floor. So the run is computed by the device's own
//! operations, and again by the routines if an operand is outside those bounds.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::arithmetic::Calculation;
use super::{Arithmetic, Device, Operation, Routine};
use crate::ir::{Build, Native};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Input(usize),
    Step(usize),
}

/// Operations in one format.
pub(crate) struct Run {
    pub(crate) steps: Vec<(Routine, SmallVec<[Source; 3]>)>,
}

/// The device's own operation, if the routine may stand in a run.
pub(crate) fn native_for(routine: Routine, device: &Device) -> Option<Native> {
    let Routine { operation: Operation::Arithmetic(op), format, rounding, flush: false } = routine
    else {
        return None;
    };
    // A root's own way round denormals has no branch to share.
    let calculation = Calculation { device: *device, op, format, rounding, flushed: false };
    calculation.native_but_for_denormals().filter(|_| op != Arithmetic::Sqrt)
}

/// The least size of an operand that makes its term a whole multiple of the least normal number.
pub(crate) fn floor(routine: Routine, operand: usize) -> u64 {
    let (format, least_normal) = (routine.format, 1 - routine.format.bias());
    let is_factor = operand < 2
        && !matches!(routine.operation, Operation::Arithmetic(Arithmetic::Add | Arithmetic::Sub));
    let last_place = if is_factor { least_normal / 2 } else { least_normal };
    format.power_of_two(last_place + format.mantissa_bits() as i32)
}

pub(crate) fn is_division(routine: Routine) -> bool {
    routine.operation == Operation::Arithmetic(Arithmetic::Div)
}

/// The operands of a multiply-add that has the same result as a sum, difference or product.
pub(crate) fn as_multiply_add<B: Build>(
    b: &mut B,
    routine: Routine,
    operands: &[B::Value],
) -> [B::Value; 3] {
    let (one, sign) = (routine.format.power_of_two(0), routine.format.sign_bit());
    let mut constant = |bits| b.constant(routine.format.ty(), bits);
    match (routine.operation, operands) {
        (_, &[x, y, z]) => [x, y, z],
        (Operation::Arithmetic(Arithmetic::Add), &[x, y]) => [x, constant(one), y],
        (Operation::Arithmetic(Arithmetic::Sub), &[x, y]) => [y, constant(sign | one), x],
        // Only -0 leaves every product as it is.
        _ => [operands[0], operands[1], constant(sign)],
    }
}

impl Source {
    pub(crate) fn read<V: Copy>(self, inputs: &[V], results: &[V]) -> V {
        match self {
            Self::Input(index) => inputs[index],
            Self::Step(index) => results[index],
        }
    }
}

impl Run {
    /// The result of each step, by `compute`.
    pub(crate) fn evaluate<V: Copy>(
        &self,
        inputs: &[V],
        mut compute: impl FnMut(Routine, &[V]) -> V,
    ) -> Vec<V> {
        let mut results = Vec::new();
        for (routine, sources) in &self.steps {
            let operands: SmallVec<[V; 3]> =
                sources.iter().map(|source| source.read(inputs, &results)).collect();
            results.push(compute(*routine, &operands));
        }
        results
    }

    /// The device's own results, and whether they are all known to be right.
    pub(crate) fn attempt<B: Build>(
        &self,
        b: &mut B,
        device: &Device,
        inputs: &[B::Value],
    ) -> (Vec<B::Value>, B::Value) {
        let results = self.evaluate(inputs, |routine, operands| {
            b.native(native_for(routine, device).expect("a run holds no other routine"), operands)
        });
        let mut floors: BTreeMap<Source, u64> = BTreeMap::new();
        for (routine, sources) in &self.steps {
            for (operand, &source) in sources.iter().enumerate() {
                let highest = floors.entry(source).or_default();
                *highest = floor(*routine, operand).max(*highest);
            }
        }
        let (format, mut least) = (self.steps[0].0.format, BTreeMap::new());
        for (source, floor) in floors {
            // A zero wraps round, and passes.
            let magnitude = format.magnitude(b, source.read(inputs, &results));
            let below = b.sub(magnitude, 1);
            least.entry(floor).and_modify(|least| *least = b.min_u(*least, below)).or_insert(below);
        }
        let is_right = least.into_iter().fold(b.boolean(true), |others, (floor, least)| {
            let is_above = b.ge_u(least, floor - 1);
            b.and(is_above, others)
        });
        let divisions = self.steps.iter().filter(|(routine, _)| is_division(*routine));
        let is_right = divisions.fold(is_right, |others, (routine, sources)| {
            let magnitude = format.magnitude(b, sources[1].read(inputs, &results));
            let is_below = b.le_u(magnitude, 2 * format.power_of_two(0) - floor(*routine, 1));
            b.and(is_below, others)
        });
        (results, is_right)
    }
}
