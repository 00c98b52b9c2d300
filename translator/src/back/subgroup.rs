//! Subgroup operations, and the clock.

use spirv::{Capability, GroupOperation, Op, Scope};

use super::body::Body;
use super::writer::Id;
use crate::Feature;
use crate::ir::{Combine, SubgroupOp, Ty, Value};

impl Body<'_, '_> {
    pub(super) fn subgroup(&mut self, op: SubgroupOp, args: &[Value]) -> Id {
        let mut operands = vec![self.e.w.word(Scope::Subgroup as u32)];
        let (code, capability, ty) = match op {
            SubgroupOp::Shuffle => {
                (Op::GroupNonUniformShuffle, Capability::GroupNonUniformShuffle, self.ty(Ty::B32))
            }
            SubgroupOp::Ballot => {
                (Op::GroupNonUniformBallot, Capability::GroupNonUniformBallot, self.e.w.words(4))
            }
            SubgroupOp::Reduce(combine) => {
                operands.push(GroupOperation::Reduce as u32);
                (reduction(combine), Capability::GroupNonUniformArithmetic, self.ty(Ty::B32))
            }
        };
        self.e.w.capabilities.insert(capability);
        operands.extend(args.iter().map(|&arg| self.bits(arg)));
        self.op(code, ty, &operands)
    }

    pub(super) fn clock(&mut self) -> Id {
        self.e.w.enable(Capability::ShaderClockKHR, Feature::ShaderDeviceClock);
        self.e.w.extensions.insert("SPV_KHR_shader_clock");
        let (scope, pair) = (self.e.w.word(Scope::Device as u32), self.e.w.words(2));
        let words = self.op(Op::ReadClockKHR, pair, &[scope]);
        if self.has_pairs() { words } else { self.typed(Op::Bitcast, Ty::B64, &[words]) }
    }
}

fn reduction(combine: Combine) -> Op {
    match combine {
        Combine::Add => Op::GroupNonUniformIAdd,
        Combine::MinU => Op::GroupNonUniformUMin,
        Combine::MinS => Op::GroupNonUniformSMin,
        Combine::MaxU => Op::GroupNonUniformUMax,
        Combine::MaxS => Op::GroupNonUniformSMax,
        Combine::And => Op::GroupNonUniformBitwiseAnd,
        Combine::Or => Op::GroupNonUniformBitwiseOr,
        Combine::Xor => Op::GroupNonUniformBitwiseXor,
    }
}
