//! Integer, logic and float operations.

use smallvec::SmallVec;
use spirv::{Capability, Decoration, GlslStd450Op as Glsl, Op};

use super::body::{Body, Emitted};
use super::writer::Id;
use crate::Feature;
use crate::ir::{Inst, Native, Scalar, Ty};

type Ids = SmallVec<[Id; 5]>;

/// An instruction of the core, or of the extended set.
#[derive(Clone, Copy)]
enum Code {
    Core(Op),
    Extended(Glsl),
}

use Code::{Core, Extended};

impl Body<'_, '_> {
    fn apply(&mut self, code: Code, ty: Id, operands: &[Id]) -> Id {
        match code {
            Core(op) => self.op(op, ty, operands),
            Extended(op) => {
                let operands: Ids =
                    [self.e.glsl, op as u32].iter().chain(operands).copied().collect();
                self.op(Op::ExtInst, ty, &operands)
            }
        }
    }

    pub(super) fn scalar(&mut self, op: Scalar, inst: &Inst) -> Emitted {
        use Scalar::*;
        match op {
            Float(op) => return self.native(op, inst),
            Select if self.is_float(inst.args[1]) && self.is_float(inst.args[2]) => {
                let operands =
                    [self.bits(inst.args[0]), self.float(inst.args[1]), self.float(inst.args[2])];
                let ty = self.e.w.float(inst.ty.bits());
                return Emitted { id: self.op(Op::Select, ty, &operands), is_float: true };
            }
            _ => {}
        }
        let mut operands: Ids = inst.args.iter().map(|&arg| self.bits(arg)).collect();
        let (ty, is_logical) = (self.ty(inst.ty), self.function[inst.args[0]].ty == Ty::Bool);
        let either = |logical, bitwise| Core(if is_logical { logical } else { bitwise });
        let code = match op {
            Add => Core(Op::IAdd),
            Sub => Core(Op::ISub),
            Mul => Core(Op::IMul),
            DivU => Core(Op::UDiv),
            DivS => Core(Op::SDiv),
            RemU => Core(Op::UMod),
            And => either(Op::LogicalAnd, Op::BitwiseAnd),
            Or => either(Op::LogicalOr, Op::BitwiseOr),
            Xor => either(Op::LogicalNotEqual, Op::BitwiseXor),
            Not => either(Op::LogicalNot, Op::Not),
            Eq => either(Op::LogicalEqual, Op::IEqual),
            Ne => either(Op::LogicalNotEqual, Op::INotEqual),
            Shl => Core(Op::ShiftLeftLogical),
            ShrU => Core(Op::ShiftRightLogical),
            ShrS => Core(Op::ShiftRightArithmetic),
            MinU => Extended(Glsl::UMin),
            MinS => Extended(Glsl::SMin),
            MaxU => Extended(Glsl::UMax),
            MaxS => Extended(Glsl::SMax),
            LtU => Core(Op::ULessThan),
            LeU => Core(Op::ULessThanEqual),
            LtS => Core(Op::SLessThan),
            LeS => Core(Op::SLessThanEqual),
            Select => Core(Op::Select),
            Float(_) => unreachable!("it was emitted above"),
            PopCount => Core(Op::BitCount),
            FindMsb => Extended(Glsl::FindUMsb),
            BitReverse => Core(Op::BitReverse),
            Low | High if self.has_pairs() => {
                operands.push((op == High).into());
                Core(Op::CompositeExtract)
            }
            Pack if self.has_pairs() => Core(Op::CompositeConstruct),
            Low => Core(Op::UConvert),
            SignExtend => Core(Op::SConvert),
            MulHighU | MulHighS | High => {
                let (both, pair) = match op {
                    High => (Op::Bitcast, self.e.w.words(2)),
                    _ => (
                        if op == MulHighU { Op::UMulExtended } else { Op::SMulExtended },
                        self.e.w.ty(Op::TypeStruct, &[ty, ty]),
                    ),
                };
                operands = Ids::from_slice(&[self.op(both, pair, &operands), 1]);
                Core(Op::CompositeExtract)
            }
            Pack if self.function.as_constant(inst.args[1]) == Some(0) => {
                operands.pop();
                Core(Op::UConvert)
            }
            Pack => {
                let pair = self.e.w.words(2);
                operands = Ids::from_slice(&[self.op(Op::CompositeConstruct, pair, &operands)]);
                Core(Op::Bitcast)
            }
        };
        self.apply(code, ty, &operands).into()
    }

    /// Without `NoContraction`, drivers reassociate and fuse.
    fn native(&mut self, op: Native, inst: &Inst) -> Emitted {
        use Native::*;
        let takes_floats = !matches!(op, FromSigned(_) | FromUnsigned(_) | FromHalf);
        let is_float = !matches!(op, Eq | Lt | Le | IsNan | ToSigned(_) | ToUnsigned(_) | ToHalf);
        let mut operands: Ids = inst
            .args
            .iter()
            .map(|&arg| if takes_floats { self.float(arg) } else { self.bits(arg) })
            .collect();
        let ty = if is_float { self.e.w.float(inst.ty.bits()) } else { self.ty(inst.ty) };
        let code = match op {
            Add => Core(Op::FAdd),
            Sub => Core(Op::FSub),
            // Such a driver makes it `fma(x, y, +0)`.
            Mul if self.e.kernel.target.faults.loses_zero_products && inst.ty == Ty::B32 => {
                operands.push(self.e.w.constant(Op::Constant, ty, &[1 << 31]));
                Extended(Glsl::Fma)
            }
            Mul => Core(Op::FMul),
            Div => Core(Op::FDiv),
            Fma => self.fused_multiply_add(inst.ty),
            Sqrt => Extended(Glsl::Sqrt),
            InverseSqrt => Extended(Glsl::InverseSqrt),
            Abs => Extended(Glsl::FAbs),
            Min => Extended(Glsl::NMin),
            Max => Extended(Glsl::NMax),
            Exp2 => Extended(Glsl::Exp2),
            Log2 => Extended(Glsl::Log2),
            Sin => Extended(Glsl::Sin),
            Cos => Extended(Glsl::Cos),
            RoundEven => Extended(Glsl::RoundEven),
            Floor => Extended(Glsl::Floor),
            Ceil => Extended(Glsl::Ceil),
            Trunc => Extended(Glsl::Trunc),
            Eq => Core(Op::FOrdEqual),
            Lt => Core(Op::FOrdLessThan),
            Le => Core(Op::FOrdLessThanEqual),
            IsNan => Core(Op::IsNan),
            Widen | Narrow => Core(Op::FConvert),
            FromSigned(_) => Core(Op::ConvertSToF),
            FromUnsigned(_) => Core(Op::ConvertUToF),
            ToSigned(_) => Core(Op::ConvertFToS),
            ToUnsigned(_) => Core(Op::ConvertFToU),
            // The packing instructions ignore float controls.
            FromHalf if self.e.kernel.target.controls_f16() => {
                let half = self.e.w.float(16);
                let pair = self.e.w.vector(half, 2);
                let both = self.op(Op::Bitcast, pair, &operands);
                operands[0] = self.op(Op::CompositeExtract, half, &[both, 0]);
                Core(Op::FConvert)
            }
            ToHalf if self.e.kernel.target.controls_f16() => {
                let half = self.e.w.float(16);
                let (pair, zero) =
                    (self.e.w.vector(half, 2), self.e.w.constant(Op::Constant, half, &[0]));
                let narrowed = self.op(Op::FConvert, half, &operands);
                self.e.w.decorate(narrowed, Decoration::NoContraction, &[]);
                let both = self.op(Op::CompositeConstruct, pair, &[narrowed, zero]);
                return self.op(Op::Bitcast, ty, &[both]).into();
            }
            FromHalf => {
                let pair = self.e.w.vector(ty, 2);
                let both = self.apply(Extended(Glsl::UnpackHalf2x16), pair, &operands);
                self.e.w.decorate(both, Decoration::NoContraction, &[]);
                return Emitted { id: self.op(Op::CompositeExtract, ty, &[both, 0]), is_float };
            }
            ToHalf => {
                let float = self.e.w.float(32);
                let (pair, zero) =
                    (self.e.w.vector(float, 2), self.e.w.constant(Op::Constant, float, &[0]));
                operands[0] = self.op(Op::CompositeConstruct, pair, &[operands[0], zero]);
                Extended(Glsl::PackHalf2x16)
            }
        };
        let id = self.apply(code, ty, &operands);
        self.e.w.decorate(id, Decoration::NoContraction, &[]);
        Emitted { id, is_float }
    }

    fn fused_multiply_add(&mut self, ty: Ty) -> Code {
        let feature =
            if ty == Ty::B64 { Feature::ShaderFmaFloat64 } else { Feature::ShaderFmaFloat32 };
        if !self.e.kernel.target.has(feature) {
            return Extended(Glsl::Fma);
        }
        self.e.w.enable(Capability::FMAKHR, feature);
        self.e.w.extensions.insert("SPV_KHR_fma");
        Core(Op::FmaKHR)
    }
}
