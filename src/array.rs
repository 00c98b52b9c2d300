//! Typed elements, held as little-endian bytes.

use std::fmt;
use std::sync::LazyLock;

use half::{bf16, f16};

/// The type of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Unsigned,
    Signed,
    Float,
    BrainFloat,
    /// A byte that is 0 for false and 1 for true.
    Boolean,
}

impl Type {
    const fn new(class: Class, bytes: usize) -> Self {
        Self { class, bytes }
    }

    /// Every type, under the name that messages give it.
    pub const ALL: [(&str, Self); 13] = [
        ("u8", Self::new(Class::Unsigned, 1)),
        ("u16", Self::new(Class::Unsigned, 2)),
        ("u32", Self::new(Class::Unsigned, 4)),
        ("u64", Self::new(Class::Unsigned, 8)),
        ("s8", Self::new(Class::Signed, 1)),
        ("s16", Self::new(Class::Signed, 2)),
        ("s32", Self::new(Class::Signed, 4)),
        ("s64", Self::new(Class::Signed, 8)),
        ("f16", Self::new(Class::Float, 2)),
        ("bf16", Self::new(Class::BrainFloat, 2)),
        ("f32", Self::new(Class::Float, 4)),
        ("f64", Self::new(Class::Float, 8)),
        ("bool", Self::new(Class::Boolean, 1)),
    ];

    /// Every name that a case file may give a type: those above, NumPy's and Rust's. Plain `int`
    /// and `float` are left out, since C and NumPy give them different sizes.
    pub fn names() -> &'static [(&'static str, Self)] {
        const OTHERS: [(&str, &[&str]); 12] = [
            ("u8", &["uint8"]),
            ("u16", &["uint16"]),
            ("u32", &["uint32"]),
            ("u64", &["uint64"]),
            ("s8", &["int8", "i8"]),
            ("s16", &["int16", "i16"]),
            ("s32", &["int32", "i32"]),
            ("s64", &["int64", "i64"]),
            ("f16", &["float16", "half"]),
            ("bf16", &["bfloat16"]),
            ("f32", &["float32", "single"]),
            ("f64", &["float64", "double"]),
        ];
        static NAMES: LazyLock<Vec<(&str, Type)>> = LazyLock::new(|| {
            let of_type = |(name, ty): (&'static str, Type)| {
                let others = OTHERS.iter().filter(move |(own, _)| *own == name);
                others.flat_map(|(_, others)| *others).map(move |&other| (other, ty))
            };
            Type::ALL.into_iter().flat_map(of_type).chain(Type::ALL).collect()
        });
        &NAMES
    }

    pub fn is_float(self) -> bool {
        matches!(self.class, Class::Float | Class::BrainFloat)
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bytes * 8 - 1)
    }

    /// The bits of an integer, if it fits. Those of a float type are its raw bits.
    pub fn integer(self, value: i128) -> Option<u64> {
        let half = i128::from(self.sign_bit());
        let range = match self.class {
            Class::Signed => -half..half,
            Class::Boolean => 0..2,
            _ => 0..2 * half,
        };
        range.contains(&value).then_some((value & (2 * half - 1)) as u64)
    }

    /// The bits of the value of this float type that is nearest to `value`, ties to even.
    pub fn rounded(self, value: f64) -> u64 {
        match (self.class, self.bytes) {
            (Class::BrainFloat, _) => bf16::from_f32(round_to_odd(value)).to_bits().into(),
            (_, 2) => f16::from_f32(round_to_odd(value)).to_bits().into(),
            (_, 4) => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    fn signed(self, bits: u64) -> i64 {
        (bits ^ self.sign_bit()).wrapping_sub(self.sign_bit()) as i64
    }

    /// The number that these bits stand for. A large integer is rounded.
    pub fn number(self, bits: u64) -> f64 {
        match (self.class, self.bytes) {
            (Class::Unsigned | Class::Boolean, _) => bits as f64,
            (Class::Signed, _) => self.signed(bits) as f64,
            (Class::BrainFloat, _) => bf16::from_bits(bits as u16).into(),
            (Class::Float, 2) => f16::from_bits(bits as u16).into(),
            (Class::Float, 4) => f32::from_bits(bits as u32).into(),
            (Class::Float, _) => f64::from_bits(bits),
        }
    }

    /// An element as a case file would have it. Read back, it has the same bits, NaNs aside.
    pub fn show(self, bits: u64) -> String {
        let number = self.number(bits);
        match self.class {
            Class::Unsigned if i64::try_from(bits).is_err() => format!("\"{bits:#x}\""),
            Class::Boolean if bits > 1 => format!("\"{bits:#x}\""),
            Class::Boolean => (bits == 1).to_string(),
            Class::Unsigned => bits.to_string(),
            Class::Signed => self.signed(bits).to_string(),
            _ if number.is_nan() => "nan".into(),
            _ => {
                let short = format!("{:?}", number as f32);
                let is_enough = short.parse().is_ok_and(|read| self.rounded(read) == bits);
                if is_enough { short } else { format!("{number:?}") }
            }
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Self::ALL.iter().filter(|(_, ty)| ty == self).try_for_each(|(name, _)| f.write_str(name))
    }
}

/// Narrows so that rounding the result to 16 bits is the same as rounding `value` once.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if value.is_nan() || f64::from(nearest) == value {
        return nearest;
    }
    let went_away_from_zero = f64::from(nearest).abs() > value.abs();
    f32::from_bits((nearest.to_bits() - u32::from(went_away_from_zero)) | 1)
}

/// Elements in a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    pub ty: Type,
    pub bytes: Vec<u8>,
}

impl Array {
    pub fn from_bits(ty: Type, elements: impl IntoIterator<Item = u64>) -> Self {
        Self {
            ty,
            bytes: elements
                .into_iter()
                .flat_map(|bits| bits.to_le_bytes().into_iter().take(ty.bytes))
                .collect(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len() / self.ty.bytes
    }

    /// The bits of each element.
    pub fn bits(&self) -> impl Iterator<Item = u64> {
        let elements = self.bytes.chunks_exact(self.ty.bytes);
        elements.map(|element| element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_floats_are_rounded_once() {
        let just_over = |tie: f64| tie + f64::EPSILON;
        let (f16, bf16) = (Type::new(Class::Float, 2), Type::new(Class::BrainFloat, 2));
        assert_eq!(f16.rounded(1.0 + 1.0 / 2048.0), 0x3c00);
        assert_eq!(f16.rounded(just_over(1.0 + 1.0 / 2048.0)), 0x3c01);
        assert_eq!(bf16.rounded(1.0 + 1.0 / 256.0), 0x3f80);
        assert_eq!(bf16.rounded(-just_over(1.0 + 1.0 / 256.0)), 0xbf81);
        assert_eq!(
            (f16.rounded(1e300), bf16.rounded(1e300), bf16.rounded(1e-300)),
            (0x7c00, 0x7f80, 0)
        );
    }

    #[test]
    fn integers_must_fit() {
        let (s8, u8) = (Type::new(Class::Signed, 1), Type::new(Class::Unsigned, 1));
        assert_eq!(
            [-129, -128, 127, 128].map(|value| s8.integer(value)),
            [None, Some(0x80), Some(0x7f), None]
        );
        assert_eq!([-1, 255, 256].map(|value| u8.integer(value)), [None, Some(0xff), None]);
        assert_eq!(s8.show(0x80), "-128");
    }
}
