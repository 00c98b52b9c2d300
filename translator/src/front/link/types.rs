//! PTX's types, and the bits of its constants.

use crate::front::syntax::ast::Constant;
use crate::ir::{Ty, low_mask};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    /// Of the whole, for a packed type.
    pub(crate) bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float,
}

macro_rules! types {
    ($($kind:ident: $($constant:ident $name:literal $bits:literal),*;)*) => {
        impl Type {
            $($(pub(crate) const $constant: Type = Type { name: $name, kind: Kind::$kind, bits: $bits };)*)*

            pub(crate) fn named(name: &str) -> Option<Type> {
                match name {
                    $($($name => Some(Type::$constant),)*)*
                    _ => None,
                }
            }
        }
    };
}

types! {
    Predicate: PRED "pred" 1;
    Bits: B1 "b1" 1, B8 "b8" 8, B16 "b16" 16, B32 "b32" 32, B64 "b64" 64, B128 "b128" 128;
    Unsigned: U2 "u2" 2, U4 "u4" 4, U8 "u8" 8, U16 "u16" 16, U32 "u32" 32, U64 "u64" 64,
        U16X2 "u16x2" 32, U8X4 "u8x4" 32;
    Signed: S2 "s2" 2, S4 "s4" 4, S8 "s8" 8, S16 "s16" 16, S32 "s32" 32, S64 "s64" 64,
        S16X2 "s16x2" 32, S8X4 "s8x4" 32;
    Float: F16 "f16" 16, F16X2 "f16x2" 32, BF16 "bf16" 16, BF16X2 "bf16x2" 32, TF32 "tf32" 32,
        F32 "f32" 32, F32X2 "f32x2" 64, F64 "f64" 64, E4M3 "e4m3" 8, E5M2 "e5m2" 8,
        E3M2 "e3m2" 8, E2M3 "e2m3" 8, E2M1 "e2m1" 4,
        E4M3X2 "e4m3x2" 16, E5M2X2 "e5m2x2" 16, E2M3X2 "e2m3x2" 16, E3M2X2 "e3m2x2" 16,
        E2M1X2 "e2m1x2" 8, UE8M0X2 "ue8m0x2" 16, E4M3X4 "e4m3x4" 32, E5M2X4 "e5m2x4" 32,
        E2M3X4 "e2m3x4" 32, E3M2X4 "e3m2x4" 32, E2M1X4 "e2m1x4" 16, S2F6X2 "s2f6x2" 16;
}

impl Type {
    /// Untyped bits of this width: 8, 16, 32, 64 or 128.
    pub(crate) fn of_bits(bits: u32) -> Type {
        match bits {
            ..=8 => Type::B8,
            9..=16 => Type::B16,
            17..=32 => Type::B32,
            33..=64 => Type::B64,
            _ => Type::B128,
        }
    }

    /// The unsigned integer of this width: 8, 16, 32 or 64.
    pub(crate) fn unsigned(bits: u32) -> Type {
        match bits {
            ..=8 => Type::U8,
            9..=16 => Type::U16,
            17..=32 => Type::U32,
            _ => Type::U64,
        }
    }

    /// Untyped bits in place of bf16, for the few operands where `ptxas` takes any register for it.
    pub(crate) fn untyped_if_bf16(self) -> Type {
        if matches!(self, Type::BF16 | Type::BF16X2) { Type::of_bits(self.bits) } else { self }
    }

    pub(crate) fn is_signed(self) -> bool {
        self.kind == Kind::Signed
    }

    pub(crate) fn bytes(self) -> u32 {
        self.bits.div_ceil(8)
    }

    /// The IR type that holds it; of each half, for `b128`.
    pub(crate) fn ty(self) -> Ty {
        if self.kind == Kind::Predicate { Ty::Bool } else { Ty::holding(self.bits) }
    }

    /// Whether a constant is of this type's kind: no integer is an f32 or f64, and no float is an
    /// integer.
    pub(crate) fn admits(self, constant: Constant) -> bool {
        match constant {
            Constant::Integer(_) => self != Type::F32 && self != Type::F64,
            Constant::F32(_) | Constant::F64(_) => matches!(self.kind, Kind::Float | Kind::Bits),
        }
    }

    /// For a message that says what was expected.
    pub(crate) fn describe_constant(self) -> String {
        let example = match self {
            Type::F32 => ", such as `1.0` or `0f3F800000`",
            Type::F64 => ", such as `1.0` or `0d3FF0000000000000`",
            _ => "",
        };
        format!("a constant of type `.{}`{example}", self.name)
    }

    /// The bits of a constant as this type, if it can be one.
    pub(crate) fn encode(self, constant: Constant) -> Option<u64> {
        let number = match (constant, self.kind) {
            (Constant::Integer(bits), Kind::Predicate) => return Some((bits != 0).into()),
            (Constant::Integer(bits), _) => return Some(bits & low_mask(self.bits)),
            // Where 64 bits are wanted, `ptxas` keeps those of the f32, and does not convert it.
            (Constant::F32(bits), _) if self.bits >= 32 => return Some(bits.into()),
            (Constant::F32(bits), _) => f32::from_bits(bits).into(),
            (Constant::F64(bits), _) => f64::from_bits(bits),
        };
        match self.name {
            "f64" | "b64" => Some(number.to_bits()),
            "f32" | "b32" => Some((number as f32).to_bits().into()),
            "f16" => Some(half::f16::from_f64(number).to_bits().into()),
            _ => None,
        }
    }
}
