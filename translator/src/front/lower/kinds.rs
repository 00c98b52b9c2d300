//! Which kinds of register and constant an operand of a given type may be, as `ptxas` has it.
//!
//! Untyped bits go with anything, signed and unsigned integers with each other, and a float only
//! with its own type. So `mov.f32 %f, 0x3f800000` and `add.u32` on `.f32` registers are refused.

use super::{Kind, Lowering, Type};
use crate::front::syntax::ast::{Constant, Operand, OperandKind};

/// How closely an operand must match its type.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fit {
    Exact,
    /// The register may be wider, as in `ld`, `st` and `cvt`.
    OrWider,
    /// As [`Self::Exact`], but of any kind.
    ExactSize,
    /// As [`Self::OrWider`], but of any kind.
    WideEnough,
}

impl Fit {
    pub(super) fn of_any_kind(self) -> Self {
        match self {
            Self::Exact | Self::ExactSize => Self::ExactSize,
            Self::OrWider | Self::WideEnough => Self::WideEnough,
        }
    }

    fn takes_any_kind(self) -> bool {
        self == self.of_any_kind()
    }

    /// Whether a register that was declared with the type `declared` can stand for a `wanted`.
    pub(super) fn takes_register(self, declared: Type, wanted: Type) -> bool {
        let may_be_wider = matches!(self, Self::OrWider | Self::WideEnough);
        let size_fits =
            declared.bits == wanted.bits || (may_be_wider && declared.bits > wanted.bits);
        size_fits
            && (declared.kind == Kind::Predicate) == (wanted.kind == Kind::Predicate)
            && self.takes_kind(declared, wanted)
    }

    pub(super) fn takes_kind(self, given: Type, wanted: Type) -> bool {
        match (given.kind, wanted.kind) {
            _ if self.takes_any_kind() => true,
            (Kind::Bits, _) | (_, Kind::Bits) => true,
            // No register is declared with a packed integer type, so those need untyped ones.
            (Kind::Signed | Kind::Unsigned, Kind::Signed | Kind::Unsigned) => {
                !wanted.name.contains('x')
            }
            // `ptxas` lets a pair of halves pass for an integer, but no other float.
            (Kind::Float, Kind::Signed | Kind::Unsigned) => given == Type::F16X2,
            (Kind::Float, _) | (_, Kind::Float) => given == wanted,
            _ => true,
        }
    }

    /// The bits of a constant that stands for a `wanted`, if it can.
    pub(super) fn constant(self, constant: Constant, wanted: Type) -> Option<u64> {
        if self.takes_any_kind() && !wanted.admits(constant) {
            return Type::of_bits(wanted.bits).encode(constant);
        }
        // In an initializer `.b64` takes the bits of an f32, but in an instruction it does not.
        let is_short = matches!(constant, Constant::F32(_)) && wanted == Type::B64;
        wanted.encode(constant).filter(|_| wanted.admits(constant) && !is_short)
    }
}

impl Lowering<'_, '_> {
    /// How the elements of a vector must match `wanted`. A vector has one type for them all: it is
    /// untyped if any of its registers is, and a vector of integers passes for one of floats.
    pub(crate) fn fit_of_elements(&self, vector: &Operand, wanted: Type, fit: Fit) -> Fit {
        let elements = match &vector.kind {
            _ if wanted.kind == Kind::Bits => return fit,
            OperandKind::Vector(elements) => &elements[..],
            OperandKind::Name(_) if self.lanes_of(vector) > 1 => std::slice::from_ref(vector),
            _ => return fit,
        };
        let (mut has_integers, mut has_others) = (false, false);
        for declared in elements.iter().filter_map(|element| self.register_type(element)) {
            match declared.kind {
                Kind::Bits => return fit.of_any_kind(),
                Kind::Signed | Kind::Unsigned if declared.bits == wanted.bits => {
                    has_integers = true
                }
                _ => has_others = true,
            }
        }
        if has_integers
            && !has_others
            && matches!(wanted, Type::F32 | Type::F64 | Type::F16 | Type::F16X2)
        {
            fit.of_any_kind()
        } else {
            fit
        }
    }
}
