//! The phases that a function goes through on its way from PTX's terms to Vulkan's.

use super::{Access, AtomicOp, Op, Order, Space};

/// Each phase is named for what has just been done, and admits a fixed set of operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    /// As lowering leaves it, with a variable for each register.
    Lowered,
    /// There are no variables.
    Ssa,
    /// `printf`, matrix products and PTX's image instructions are gone.
    Expanded,
    /// No access is generic.
    Resolved,
    /// Each global access has its buffer, and each fault is a branch.
    Bound,
    /// Each collective is reached by a whole block or warp. A kernel that is scheduled by threads skips
    /// this phase.
    Predicated,
    /// Collectives have become barriers, subgroup operations and exchange memory. A scheduled kernel
    /// has variables again from here on.
    Synchronized,
    /// Each access is one that Vulkan has, and each symbol has its address.
    Placed,
    /// An `Op::Number` that is left stands for a call.
    Native,
}

impl Phase {
    pub(super) fn admits(self, op: Op) -> bool {
        use Phase::*;
        match op {
            Op::Const(_) | Op::Undef | Op::Input(_) | Op::Param | Op::Part(_) => true,
            Op::Scalar(_) | Op::Number(_) | Op::Fence(_) | Op::Clock => true,
            Op::Get(_) | Op::Set(_) => self == Lowered || self >= Synchronized,
            Op::Print | Op::Image(_) | Op::Product(_) => self < Expanded,
            Op::Event(_) => self <= Resolved,
            Op::Texel(..) => self >= Expanded,
            Op::ToGeneric(_) | Op::Fault => self < Bound,
            Op::Collective(_) => self <= Bound,
            Op::Predicated(_) => self == Predicated,
            Op::Yield { .. } => self == Predicated,
            // The pass that makes one also removes it.
            Op::Post => false,
            Op::Barrier(_) | Op::Subgroup(_) => self >= Synchronized,
            Op::Address(_) => self < Placed,
            // Vulkan cannot order a vector as a whole.
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)
                if self >= Bound && access.count > 1 && access.order != Order::Weak =>
            {
                false
            }
            Op::Load(access) | Op::Store(access) => self.admits_space(access),
            Op::Atomic(access, op) => {
                let is_native = match op {
                    AtomicOp::Combine(_)
                    | AtomicOp::Swap
                    | AtomicOp::CompareSwap
                    | AtomicOp::NativeFloatAdd => access.bytes >= 4,
                    AtomicOp::Increment | AtomicOp::Decrement | AtomicOp::Number { .. } => false,
                };
                self.admits_space(access) && (is_native || self < Placed)
            }
        }
    }

    fn admits_space(self, access: Access) -> bool {
        use Phase::*;
        match access.space {
            Space::Generic => self < Resolved,
            Space::Global => self < Bound,
            Space::Shared | Space::Local | Space::Param | Space::Fragments => self < Placed,
            Space::Exchange => self == Synchronized,
            Space::Bytes(_) => (Expanded..Placed).contains(&self),
            Space::Device => self >= Bound,
            Space::Array(_) => true,
        }
    }
}
