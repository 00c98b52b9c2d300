//! Which thread holds which element, where each warp has 16 rows. These are the formulas of the ISA's
//! "Matrix Fragments" sections.

use crate::matrix::{Matrix, bits_of, pack};

pub const A: usize = 0;
pub const B: usize = 1;
pub const SUMS: usize = 2;

/// The row and column of a thread's element `i`. `ty` is that of the factors.
pub fn place(operand: usize, ty: &str, thread: usize, i: usize) -> (usize, usize) {
    let (row, member) = (thread / 32 * 16 + thread % 32 / 4, thread % 4);
    let per_register = (32 / bits_of(ty)).max(1);
    let (register, along) = (i / per_register, member * per_register + i % per_register);
    match operand {
        A => (row + register % 2 * 8, along + register / 2 * 4 * per_register),
        B => (along + register * 4 * per_register, row),
        _ => (row + i / 2 % 2 * 8, i / 4 * 8 + member * 2 + i % 2),
    }
}

/// The fragments of all threads, one after the other, and the registers that each takes.
pub fn fragments(operand: usize, ty: &str, matrix: &Matrix) -> (Vec<u8>, usize) {
    let threads = if operand == B { 32 } else { 2 * matrix.len() };
    let own = matrix.len() * matrix[0].len() / threads;
    let element = |index: usize| {
        let (row, column) = place(operand, ty, index / own, index % own);
        matrix[row][column]
    };
    (pack(ty, (0..threads * own).map(element)), own * bits_of(ty) / 32)
}
