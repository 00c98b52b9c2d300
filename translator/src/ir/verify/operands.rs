//! What each operation takes and gives.

use super::Rules;
use crate::ir::Ty::{B32, B64, Bool, Unit};
use crate::ir::image::{Action, ImageOp, Level, TexelOp};
use crate::ir::numbers::{Arithmetic, Operation, Routine};
use crate::ir::*;

impl Rules<'_> {
    pub(super) fn has_right_operands(&self, inst: &Inst) -> bool {
        let (function, ty) = (self.function, inst.ty);
        let types: Vec<Ty> = inst.args.iter().map(|&arg| function[arg].ty).collect();
        let is = |operands: &[Ty], result: Ty| types == operands && ty == result;
        match inst.op {
            Op::Const(bits) => types.is_empty() && ty != Unit && bits <= ty.mask(),
            Op::Undef | Op::Param => types.is_empty() && ty != Unit,
            Op::Input(_) => is(&[], B32),
            Op::Address(Symbol::Variable(_)) => is(&[], self.pointer),
            Op::Address(Symbol::Shared(index)) => {
                is(&[], B32) && (index as usize) < function.shared.variables.len()
            }
            Op::Address(Symbol::Slot(slot)) => is(&[], B32) && function.slots.get(slot).is_some(),
            Op::Address(Symbol::DynamicShared | Symbol::LocalEnd) => is(&[], B32),
            Op::Scalar(op) => {
                suits_scalar(op, &types) && ty == op.result_ty(types[0], types[types.len() - 1])
            }
            Op::Number(routine) => suits_routine(routine, &types) && ty == routine.result_ty(),
            Op::Part(part) => {
                types == [Unit]
                    && parts(&function[inst.args[0]])
                        .is_some_and(|(count, each)| usize::from(part) < count && ty == each)
            }
            Op::Get(var) => function.vars.get(var).is_some_and(|&held| is(&[], held)),
            Op::Set(var) => function.vars.get(var).is_some_and(|&held| is(&[held], Unit)),
            Op::ToGeneric(Space::Global) => is(&[self.pointer], self.pointer),
            Op::ToGeneric(space) => windows::WINDOWED.contains(&space) && is(&[B32], self.pointer),
            Op::Load(access) => self.suits_access(access, &types, 0) && ty == loaded(access),
            Op::Store(access) => self.suits_access(access, &types, 1) && ty == Unit,
            Op::Atomic(access, op) => {
                let operands = if op == AtomicOp::CompareSwap { 2 } else { 1 };
                self.suits_access(access, &types, operands)
                    && ty == loaded(access)
                    && (access.count == 1
                        || (access.bytes == 8
                            && matches!(op, AtomicOp::Swap | AtomicOp::CompareSwap)))
            }
            Op::Fence(_) | Op::Barrier(_) => is(&[], Unit),
            Op::Print => is(&[self.pointer; 2], B32),
            Op::Fault => {
                ty == Unit
                    && (2..=9).contains(&types.len())
                    && types[0] == Bool
                    && all(&types[1..], B32)
            }
            Op::Event(Event::Commit(_) | Event::ProxyFence) => is(&[], Unit),
            Op::Event(Event::Wait(_) | Event::Arrive(_) | Event::EndPhase) => is(&[B32], Unit),
            Op::Event(Event::SeePhase) => is(&[B32, Bool], Unit),
            Op::Event(Event::Issue) => is(&[B32], B32),
            Op::Clock => is(&[], B64),
            Op::Collective(collective) => suits_collective(collective, &types, ty),
            Op::Predicated(collective) => {
                matches!(&types[..], [own @ .., Bool] if suits_collective(collective, own, ty))
            }
            Op::Product(product) => is(&vec![B32; product.factors() + product.sums()], Unit),
            Op::Post => all(&types, B32) && ty == Unit,
            Op::Yield { .. } => is(&[Bool], Unit),
            Op::Subgroup(SubgroupOp::Shuffle) => is(&[B32, B32], B32),
            Op::Subgroup(SubgroupOp::Ballot) => is(&[Bool], Unit),
            Op::Subgroup(SubgroupOp::Reduce(_)) => is(&[B32], B32),
            Op::Image(op) => suits_image(op, &types) && ty == Unit,
            Op::Texel(op, _) if op.is_query() => is(&[], B32),
            Op::Texel(..) => !types.is_empty() && all(&types, B32) && ty == Unit,
        }
    }

    /// Whether `types` are an address, then the access's elements so many times over.
    fn suits_access(&self, access: Access, types: &[Ty], times: usize) -> bool {
        let address = match access.space {
            Space::Generic | Space::Global => self.pointer,
            Space::Device => B64,
            Space::Shared
            | Space::Local
            | Space::Param
            | Space::Exchange
            | Space::Fragments
            | Space::Bytes(_)
            | Space::Array(_) => B32,
        };
        matches!((access.bytes, access.count), (1 | 2, 1) | (4, 1 | 2 | 4) | (8, 1 | 2))
            && types.len() == 1 + times * usize::from(access.count)
            && types[0] == address
            && all(&types[1..], access.ty())
    }
}

fn all(types: &[Ty], ty: Ty) -> bool {
    types.iter().all(|&other| other == ty)
}

fn loaded(access: Access) -> Ty {
    if access.count == 1 { access.ty() } else { Unit }
}

/// How many results an operation has as parts, and their type.
fn parts(whole: &Inst) -> Option<(usize, Ty)> {
    match (whole.op, whole.op.collective()) {
        (Op::Load(access) | Op::Atomic(access, _), _) => Some((access.count.into(), access.ty())),
        (Op::Product(product), _) => Some((product.sums(), B32)),
        (Op::Image(op), _) => Some((op.results(), B32)),
        (Op::Subgroup(SubgroupOp::Ballot), _) => Some((4, B32)),
        (Op::Texel(TexelOp::Fetch | TexelOp::Sample | TexelOp::Gather | TexelOp::Read, _), _) => {
            Some((4, B32))
        }
        (op, Some(Collective::Warp(WarpOp::Exchange { words, span }, _))) => {
            let others = 1 + usize::from(words) + usize::from(matches!(op, Op::Predicated(_)));
            Some(((whole.args.len() - others) * usize::from(words) * usize::from(span), B32))
        }
        _ => None,
    }
}

fn suits_scalar(op: Scalar, types: &[Ty]) -> bool {
    use Scalar::*;
    let numbers = |count| types.len() == count && (all(types, B32) || all(types, B64));
    match op {
        Add | Sub | Mul | DivU | DivS | RemU | MinU | MinS | MaxU | MaxS | LtU | LeU | LtS
        | LeS => numbers(2),
        And | Or | Xor | Eq | Ne => numbers(2) || types == [Bool, Bool],
        Not => numbers(1) || types == [Bool],
        Shl | ShrU | ShrS => matches!(types, [B32 | B64, B32]),
        Select => matches!(*types, [Bool, a, b] if a == b && a != Unit),
        MulHighU | MulHighS | Pack => types == [B32, B32],
        PopCount | FindMsb | BitReverse | SignExtend => types == [B32],
        Low | High => types == [B64],
        Float(op) => {
            use Native::*;
            match op {
                Fma => numbers(3),
                Add | Sub | Mul | Div | Min | Max | Eq | Lt | Le => numbers(2),
                Sqrt | InverseSqrt | Abs | RoundEven | Floor | Ceil | Trunc | IsNan
                | FromSigned(_) | FromUnsigned(_) | ToSigned(_) | ToUnsigned(_) => numbers(1),
                Exp2 | Log2 | Sin | Cos | Widen | FromHalf | ToHalf => types == [B32],
                Narrow => types == [B64],
            }
        }
    }
}

fn suits_routine(routine: Routine, types: &[Ty]) -> bool {
    use Arithmetic::{Fma, Sqrt};
    let own = routine.format.ty();
    match routine.operation {
        Operation::Arithmetic(Fma) | Operation::AddShortProduct => types == [own; 3],
        Operation::Arithmetic(Sqrt) => types == [own],
        Operation::Arithmetic(_) | Operation::Compare(_) | Operation::Extremum { .. } => {
            types == [own; 2]
        }
        Operation::FromInteger(from) => types == [from.ty()],
        // A second operand is a divisor, or random bits to round by.
        _ => types == [own] || types == [own, B32],
    }
}

fn suits_collective(collective: Collective, types: &[Ty], ty: Ty) -> bool {
    let is = |operands: &[Ty], result: Ty| types == operands && ty == result;
    match collective {
        Collective::Barrier(BarrierKind::Sync | BarrierKind::Arrive) => is(&[B32, B32], Unit),
        Collective::Barrier(BarrierKind::Count) => is(&[B32, B32, Bool], B32),
        Collective::Barrier(BarrierKind::Any) => is(&[B32, B32, Bool], Bool),
        Collective::Warp(WarpOp::Sync, _) => is(&[B32], Unit),
        Collective::Warp(WarpOp::Ballot, _) => is(&[B32, Bool], B32),
        Collective::Warp(WarpOp::Reduce(_), _) => is(&[B32, B32], B32),
        Collective::Warp(WarpOp::Exchange { words, span }, _) => {
            matches!(span, 1 | 4)
                && types.len() > 1 + usize::from(words)
                && all(types, B32)
                && ty == Unit
        }
    }
}

fn suits_image(op: ImageOp, types: &[Ty]) -> bool {
    let after_handle = match op {
        ImageOp::Query(..) => 1,
        ImageOp::Lookup(lookup) => {
            let level = match lookup.level {
                Level::Base => 0,
                Level::Explicit => 1,
                Level::Gradient => 2 * lookup.coordinates(),
            };
            let offsets = if lookup.has_offsets { lookup.coordinates() } else { 0 };
            usize::from(lookup.has_sampler)
                + usize::from(lookup.geometry.is_layered())
                + lookup.coordinates()
                + level
                + offsets
        }
        ImageOp::Surface(access) => {
            let data = if access.action == Action::Load {
                0
            } else {
                usize::from(access.bytes).div_ceil(4)
            };
            access.geometry.coordinates() + data
        }
    };
    match (op, types) {
        (ImageOp::Surface(access), [words @ .., B64])
            if matches!(access.action, Action::Reduce(_) | Action::ReduceSample(_)) =>
        {
            words.len() == after_handle - 1 && all(words, B32)
        }
        _ => types.len() == 1 + after_handle && all(types, B32),
    }
}
