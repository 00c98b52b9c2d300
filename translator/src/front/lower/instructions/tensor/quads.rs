//! `mma.m8n8k4` on f16, where a warp computes four products.
//!
//! Each takes two groups, 16 lanes apart. The first holds rows 0 to 3 of A, C and D, and columns 0
//! to 3 of B; the second holds the rest.

use super::arithmetic::{elements, read_accumulators, terms, write_sums};
use crate::front::lower::{Fit, Inst, Lowering, Modifier as M, Type};
use crate::ir::{Build, Builder, Value, Values};

pub(super) fn multiply(l: &mut Lowering, inst: &Inst) {
    let (d_type, c_type) = (inst.types[0], inst.types[3]);
    let layouts: Vec<M> =
        inst.modifiers.iter().copied().filter(|word| matches!(word, M::Row | M::Col)).collect();
    let lane = l.lane_id();
    let (own, first) = (l.and(lane, 28), l.and(lane, 12));
    let second = l.or(first, 16);
    let [a, b] =
        [1, 2].map(|operand| l.read_vector(&inst.operands[operand], Type::B32, 2, Fit::Exact));
    let rows = lines(l, &a, &[own], layouts[0] == M::Col);
    let columns = lines(l, &b, &[first, second], layouts[1] == M::Row);

    let places: Vec<_> = (0..8).map(|index| place(l, d_type, index)).collect();
    let accumulators = if c_type == d_type {
        read_accumulators(l, &inst.operands[3], c_type, 8)
    } else {
        let c = l.read_vector(&inst.operands[3], Type::B32, 4, Fit::Exact);
        let c_rows = lines(l, &c, &[own], false);
        let element = |&(row, column): &(Value, Value)| {
            let row = pick_line(l, row, &c_rows);
            l.pick(column, &row)
        };
        places.iter().map(element).collect()
    };
    let sum = |((row, column), accumulator)| {
        let (row, column) = (pick_line(l, row, &rows), pick_line(l, column, &columns));
        terms(inst, Type::F16, Type::F16).dot(l, &row, &column, accumulator)
    };
    let sums: Values = places.into_iter().zip(accumulators).map(sum).collect();
    write_sums(l, inst, &sums);
}

/// The row, among the group's four, and the column of a thread's element of D.
fn place(b: &mut Builder, ty: Type, index: u32) -> (Value, Value) {
    let lane = b.lane();
    if ty == Type::F16 {
        return (b.and(lane, 3), b.word(index));
    }
    let (row, column) = (b.and(lane, 1), b.and(lane, 2));
    (b.or(row, u64::from(index & 2)), b.or(column, u64::from(index & 5)))
}

/// The four lines of each group that starts at one of `lanes`. Each lane holds one line, or, if
/// `crosswise`, one element of each.
fn lines(l: &mut Lowering, registers: &[Value], lanes: &[Value], crosswise: bool) -> Vec<Values> {
    let mut lines = Vec::new();
    for words in l.exchange_aligned(registers, lanes, 4).chunks(4 * registers.len()) {
        let mut of_member = |member: usize| -> Values {
            words[member..]
                .iter()
                .step_by(4)
                .flat_map(|&word| elements(l, Type::F16, word))
                .collect()
        };
        let held = [0, 1, 2, 3].map(&mut of_member);
        match crosswise {
            true => lines
                .extend((0..4).map(|line| held.iter().map(|elements| elements[line]).collect())),
            false => lines.extend(held),
        }
    }
    lines
}

fn pick_line(b: &mut Builder, index: Value, lines: &[Values]) -> Values {
    let element = |k: usize| b.pick(index, &lines.iter().map(|line| line[k]).collect::<Values>());
    (0..lines[0].len()).map(element).collect()
}
