//! `ldmatrix`, `stmatrix` and `movmatrix`, on 8 by 8 matrices of 16-bit elements.
//!
//! Lane `8 * i + r` has the address of row `r` of matrix `i`. A group holds a row in registers, two
//! elements a lane.

use crate::front::lower::{Fit, Inst, Lowering, Modifier as M, Type};
use crate::front::syntax::ast::Operand;
use crate::ir::{Access, Build, Builder, Space, Value, Values};

const WORD: Access = Access::of(Space::Shared, 4);

fn matrices(inst: &Inst) -> usize {
    inst.pick(&[(M::X1, 1), (M::X2, 2), (M::X4, 4)])
}

/// For each matrix, and each of `rows`, the address of that row's word number `word`.
fn addresses(
    l: &mut Lowering,
    inst: &Inst,
    operand: &Operand,
    rows: &[Value],
    word: Value,
) -> Values {
    let own = l.shared_address(operand, l.space_of(inst));

    let firsts = (0..matrices(inst) as u64).map(|matrix| 8 * matrix);
    let lanes: Values = firsts
        .flat_map(|first| rows.iter().map(move |&row| (row, first)))
        .map(|(row, first)| l.or(row, first))
        .collect();
    let offset = l.shl(word, 2);
    let starts = l.exchange_aligned(&[own], &lanes, 1);
    starts.into_iter().map(|start| l.add(start, offset)).collect()
}

/// Where the two elements are that a thread holds of a transposed matrix: their rows, and the word
/// in each.
fn transposed_source(l: &mut Lowering) -> ([Value; 2], Value) {
    let (group, member) = l.group_and_member();
    let even = l.shl(member, 1);
    ([even, l.or(even, 1)], l.shr_u(group, 1))
}

/// Joins the halves that this thread takes of the two words that [`transposed_source`] names.
fn join_halves(b: &mut Builder, words: [Value; 2]) -> Value {
    let lane = b.lane();
    let odd_group = b.and(lane, 4);
    let start = b.shl(odd_group, 2);
    let [low, high] = words.map(|word| b.shr_u(word, start));
    let (low, high) = (b.field(low, 0, 16), b.shl(high, 16));
    b.or(low, high)
}

fn transposed(l: &mut Lowering, registers: &[Value]) -> Values {
    let (rows, word) = transposed_source(l);
    let lanes = rows.map(|row| {
        let group_start = l.shl(row, 2);
        l.or(group_start, word)
    });
    let words = l.exchange_aligned(registers, &lanes, 1);
    let (even, odd) = words.split_at(registers.len());
    even.iter().zip(odd).map(|(&even, &odd)| join_halves(l, [even, odd])).collect()
}

pub(super) fn load(l: &mut Lowering, inst: &Inst) {
    let (group, member) = l.group_and_member();
    let (transposed_rows, transposed_word) = transposed_source(l);
    let (rows, word) = if inst.has(M::Trans) {
        (&transposed_rows[..], transposed_word)
    } else {
        (&[group][..], member)
    };
    let addresses = addresses(l, inst, &inst.operands[1], rows, word);
    l.sync_aligned();
    let mut registers: Values =
        addresses.into_iter().map(|address| l.load(WORD, address)[0]).collect();
    l.sync_aligned();
    if inst.has(M::Trans) {
        registers = registers.chunks(2).map(|pair| join_halves(l, [pair[0], pair[1]])).collect();
    }
    l.write_vector(&inst.operands[0], Type::B32, Fit::Exact, &registers);
}

pub(super) fn store(l: &mut Lowering, inst: &Inst) {
    let mut registers =
        Values::from_vec(l.read_vector(&inst.operands[1], Type::B32, matrices(inst), Fit::Exact));
    if inst.has(M::Trans) {
        registers = transposed(l, &registers);
    }
    let (group, member) = l.group_and_member();
    let addresses = addresses(l, inst, &inst.operands[0], &[group], member);
    l.sync_aligned();
    for (address, register) in addresses.into_iter().zip(registers) {
        l.store(WORD, address, &[register]);
    }
    l.sync_aligned();
}

pub(super) fn transpose(l: &mut Lowering, inst: &Inst) {
    let register = l.source(inst, 1, Type::B32);
    let result = transposed(l, &[register])[0];
    l.define(inst, Type::B32, result);
}
