//! `mma` and `wmma.mma`: each thread gathers the rows and columns of its own sums.
//!
//! Along `k`, a group holds a row in *steps* of four registers, one in each lane.
//! - A's registers go through the tiles, then the steps.
//! - B's go through the steps, then the tiles.
//! - C's elements are columns `2 * member` and `2 * member + 1` of each tile, down and then across.

use super::Shape;
use super::arithmetic::{dot, elements, read_accumulators, register_type, write_sums};
use crate::front::lower::{Fit, Inst, Lowering, Opcode, Type};
use crate::ir::{Build, Value, Values};

/// The steps in a row of A or a column of B.
pub(super) fn steps(shape: Shape, ty: Type) -> usize {
    shape.k * ty.bits as usize / (4 * register_type(ty).bits as usize)
}

/// The registers that an instruction names for A or B, of which `needed` differ.
pub(super) fn named_registers(inst: &Inst, ty: Type, needed: usize) -> usize {
    if inst.opcode == Opcode::Wmma && ty == Type::F16 { 8 } else { needed }
}

pub(super) fn multiply(l: &mut Lowering, inst: &Inst) {
    let (a_type, b_type, c_type) = match inst.types[..] {
        [_, a, b, c] => (a, b, c),
        [_, c] => (Type::F16, Type::F16, c),
        _ => inst.outside_its_row(),
    };
    let shape = Shape::of(inst);
    let (down, across, steps) = (shape.m / 8, shape.n / 8, steps(shape, a_type));
    let [a, b] =
        [(1, a_type, down * steps), (2, b_type, across * steps)].map(|(operand, ty, needed)| {
            let named = named_registers(inst, ty, needed);
            let mut registers =
                l.read_vector(&inst.operands[operand], register_type(ty), named, Fit::Exact);
            registers.truncate(needed);
            registers
        });
    let accumulators = read_accumulators(l, &inst.operands[3], c_type, 2 * down * across);

    let (group, member) = l.group_and_member();
    let (own_lanes, even_lanes) = (l.shl(group, 2), l.shl(member, 3));
    let odd_lanes = l.or(even_lanes, 4);
    let a = gather(l, a_type, &a, &[own_lanes]);
    let b = gather(l, b_type, &b, &[even_lanes, odd_lanes]);
    let sum = |(index, accumulator): (usize, Value)| {
        let (parity, tile_down, tile_across) = (index % 2, index / 2 % down, index / 2 / down);
        let row: Values = a[tile_down..].iter().step_by(down).flatten().copied().collect();
        let column = b[(parity * across + tile_across) * steps..][..steps].concat();
        dot(l, inst, a_type, &row, &column, accumulator)
    };
    let sums: Values = accumulators.into_iter().enumerate().map(sum).collect();
    write_sums(l, inst, &sums);
}

/// For each group that starts at one of `lanes`, and each register, the elements of its step.
fn gather(l: &mut Lowering, ty: Type, registers: &[Value], lanes: &[Value]) -> Vec<Vec<Value>> {
    if ty != Type::F64 {
        let words = l.exchange_aligned(registers, lanes, 4);
        let mut step =
            |words: &[Value]| words.iter().flat_map(|&word| elements(l, ty, word)).collect();
        return words.chunks(4).map(&mut step).collect();
    }
    let halves: Values =
        registers.iter().flat_map(|&register| [l.low(register), l.high(register)]).collect();
    let words = l.exchange_aligned(&halves, lanes, 4);
    words
        .chunks(8)
        .map(|words| (0..4).map(|member| l.pack(words[member], words[4 + member])).collect())
        .collect()
}
