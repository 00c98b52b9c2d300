//! Plain matrices, and the bits of their elements.

use fastrand::Rng;
use half::{bf16, f16};

pub type Matrix = Vec<Vec<i64>>;

/// An e2m1 in the middle of a byte.
const PADDED_E2M1: &str = "padded e2m1";

/// The type as this instruction stores it.
pub fn stored<'a>(instruction: &str, ty: &'a str) -> &'a str {
    if ty == "e2m1" && instruction.contains("f8f6f4") { PADDED_E2M1 } else { ty }
}

pub fn bits_of(ty: &str) -> usize {
    match ty {
        "e4m3" | "e5m2" | "e3m2" | "e2m3" | PADDED_E2M1 => 8,
        "e2m1" => 4,
        _ => ty.trim_start_matches(char::is_alphabetic).parse().unwrap(),
    }
}

/// The `m`, `n` and `k` of a name such as `m16n8k8`.
pub fn dimensions(shape: &str) -> [usize; 3] {
    let numbers: Vec<usize> =
        shape[1..].split(['n', 'k']).map(|number| number.parse().unwrap()).collect();
    numbers.try_into().unwrap()
}

/// Integers fill their type's range. Floats are small and whole, so that sums are exact.
pub fn random(rng: &mut Rng, ty: &str, rows: usize, columns: usize) -> Matrix {
    let range = match (ty, 1 << (bits_of(ty).min(32) - 1)) {
        ("b1" | "u4" | "u8", half) => 0..2 * half,
        // Near the ends, so that sums overflow.
        ("s32", half) => half - 400..half + 400,
        ("s4" | "s8", half) => -half..half,
        ("f64", _) => -(1 << 24)..1 << 24,
        ("e2m1" | PADDED_E2M1, _) => -4..5,
        _ => -7..8,
    };
    (0..rows)
        .map(|_| (0..columns).map(|_| i64::from(rng.i64(range.clone()) as i32)).collect())
        .collect()
}

/// `A * B + C`, as the modifiers in `instruction` ask.
pub fn product(instruction: &str, a: &Matrix, b: &Matrix, c: &Matrix) -> Matrix {
    let term = |x: i64, y: i64| if instruction.contains(".xor") { x ^ y } else { x * y };
    let element = |row: usize, column: usize| {
        let sum = c[row][column] + (0..b.len()).map(|k| term(a[row][k], b[k][column])).sum::<i64>();
        if instruction.contains(".satfinite") {
            sum.clamp(i32::MIN.into(), i32::MAX.into())
        } else {
            sum
        }
    };
    (0..c.len()).map(|row| (0..c[0].len()).map(|column| element(row, column)).collect()).collect()
}

fn encode(ty: &str, number: i64) -> u64 {
    let single = (number as f32).to_bits();
    let narrow = |exponent: u32, mantissa: u32| {
        let rebiased = ((single & !(1 << 31)) >> (23 - mantissa))
            - ((128 - (1 << (exponent - 1))) << mantissa);
        u64::from(single >> 31 << (exponent + mantissa) | rebiased)
    };
    match ty {
        "f64" => (number as f64).to_bits(),
        "f32" => single.into(),
        // The bits that tf32 lacks must be ignored.
        "tf32" => (single | 0x1fff).into(),
        "f16" => f16::from_f32(number as f32).to_bits().into(),
        "bf16" => bf16::from_f32(number as f32).to_bits().into(),
        "e5m2" => (f16::from_f32(number as f32).to_bits() >> 8).into(),
        _ if number == 0 => 0,
        "e4m3" => narrow(4, 3),
        "e3m2" => narrow(3, 2),
        "e2m3" => narrow(2, 3),
        "e2m1" => narrow(2, 1),
        PADDED_E2M1 => narrow(2, 1) << 2,
        _ => number as u64,
    }
}

/// The elements one after the other, from the lowest bit.
pub fn pack(ty: &str, elements: impl Iterator<Item = i64>) -> Vec<u8> {
    let bits_of_element =
        |number| (0..bits_of(ty)).map(move |bit| (encode(ty, number) >> bit & 1) as u8);
    let bits: Vec<u8> = elements.flat_map(bits_of_element).collect();
    bits.chunks(8).map(|bits| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit)).collect()
}

pub fn transposed(matrix: &Matrix) -> Matrix {
    (0..matrix[0].len()).map(|column| matrix.iter().map(|row| row[column]).collect()).collect()
}

/// Each element times what `factor` gives for its row and column.
pub fn scaled(matrix: &Matrix, factor: impl Fn(usize, usize) -> i64) -> Matrix {
    let row = |(row, elements): (usize, &Vec<i64>)| {
        elements.iter().enumerate().map(|(column, x)| x * factor(row, column)).collect()
    };
    matrix.iter().enumerate().map(row).collect()
}

pub fn words(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
