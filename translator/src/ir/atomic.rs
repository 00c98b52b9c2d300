//! The values that atomic operations leave in memory.

use super::numbers::{Host, Routine};
use super::{Access, AtomicOp, Build, Native, low_mask};

impl AtomicOp {
    /// `number` builds a float routine.
    pub(crate) fn apply<B: Build>(
        self,
        b: &mut B,
        old: B::Value,
        operands: &[B::Value],
        mut number: impl FnMut(&mut B, Routine, &[B::Value]) -> B::Value,
    ) -> B::Value {
        let operand = operands[0];
        match self {
            AtomicOp::Combine(combine) => b.scalar(combine.scalar(), &[old, operand]),
            AtomicOp::Swap => operand,
            AtomicOp::CompareSwap => {
                let matches = b.eq(old, operand);
                b.select(matches, operands[1], old)
            }
            AtomicOp::Increment => {
                let (is_below, next) = (b.lt_u(old, operand), b.add(old, 1));
                b.select(is_below, next, 0)
            }
            // From zero, the step down wraps to the greatest number.
            AtomicOp::Decrement => {
                let previous = b.sub(old, 1);
                b.min_u(previous, operand)
            }
            AtomicOp::Number { routine, packed: false } => number(b, routine, &[old, operand]),
            AtomicOp::Number { routine, packed: true } => {
                let [low, high] = [0, 16].map(|start| {
                    let halves = [old, operand].map(|both| b.field(both, start, 16));
                    number(b, routine, &halves)
                });
                let high = b.shl(high, 16);
                b.or(low, high)
            }
            AtomicOp::NativeFloatAdd => b.native(Native::Add, &[old, operand]),
        }
    }

    pub(crate) fn on_host(self, access: Access, old: u64, operands: &[u64]) -> u64 {
        let mut host = Host::default();
        let old = host.constant(access.ty(), old);
        let operands: smallvec::SmallVec<[_; 2]> =
            operands.iter().map(|&bits| host.constant(access.ty(), bits)).collect();
        self.apply(&mut host, old, &operands, Host::number).bits
            & low_mask(8 * u32::from(access.bytes))
    }
}
