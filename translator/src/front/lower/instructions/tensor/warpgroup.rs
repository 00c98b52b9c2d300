//! `wgmma`. Each warp loads the fragments of its own 16 rows, and multiplies them as a run of `mma` would.

use super::Shape;
use super::arithmetic::{read_accumulators, register_type, terms, write_sums};
use super::descriptor::Matrix;
use super::sparse::Sparse;
use crate::front::lower::{Fit, Inst, Lowering, Modifier as M, Row, Type, row};
use crate::front::syntax::ast::{Operand, OperandKind};
use crate::ir::{Agent, Build, Event, Mark, Op, Product, Ty, Values};

#[rustfmt::skip]
pub(in crate::front::lower) const ROWS: &[Row] = &[
    row("wgmma", "mma_async sync aligned m64nNk16 f16|f32 f16 f16", 7, multiply).up_to(8),
    row("wgmma", "mma_async sync aligned m64nNk16 f32 bf16 bf16", 7, multiply).up_to(8),
    row("wgmma", "mma_async sync aligned m64nNk8 f32 tf32 tf32", 6, multiply),
    row("wgmma", "mma_async sync aligned m64nNk32 f16|f32 e4m3|e5m2 e4m3|e5m2", 6, multiply),
    row("wgmma", "mma_async sync aligned m64nNk32 [satfinite] s32 u8|s8 u8|s8", 4, multiply),
    row("wgmma", "mma_async sync aligned m64nNk256 s32 b1 b1 and popc", 4, multiply),
    row("wgmma", "mma_async sp sync aligned m64nNk32 f16|f32 f16 f16", 9, multiply).up_to(10),
    row("wgmma", "mma_async sp sync aligned m64nNk32 f32 bf16 bf16", 9, multiply).up_to(10),
    row("wgmma", "mma_async sp sync aligned m64nNk16 f32 tf32 tf32", 8, multiply),
    row("wgmma", "mma_async sp sync aligned m64nNk64 f16|f32 e4m3|e5m2 e4m3|e5m2", 8, multiply),
    row("wgmma", "mma_async sp sync aligned m64nNk64 [satfinite] s32 u8|s8 u8|s8", 6, multiply),
    row("wgmma", "fence sync aligned", 0, |_, _| {}),
    row("wgmma", "commit_group sync aligned", 0, |l, _| l.event(Event::Commit(Agent::Product), &[])),
    row("wgmma", "wait_group sync aligned", 1, |l, inst| {
        let left = l.immediate(&inst.operands[0]) as u32;
        let left = l.word(left);
        l.event(Event::Wait(Agent::Product), &[left]);
        l.wait_for_warpgroup();
    }),
];

/// Whether a constant operand is the second of the two values that it may have.
fn is_second(l: &mut Lowering, operand: Option<&Operand>, [first, second]: [i64; 2]) -> bool {
    let Some(operand) = operand else { return false };
    let given = l.immediate(operand) as i64;
    if given != first && given != second {
        l.invalid(format!("expected {first} or {second}"), operand.span);
    }
    given == second
}

fn multiply(l: &mut Lowering, inst: &Inst) {
    l.mark(Mark::Async(Agent::Product));
    let (types, columns) = ([inst.types[1], inst.types[2]], Shape::of(inst).n);
    let (bytes, has_a) = (
        types[0].bits.div_ceil(8),
        matches!(inst.operands[1].kind, OperandKind::Vector(_))
            || l.lanes_of(&inst.operands[1]) > 1,
    );
    let mut rest = inst.operands[if inst.has(M::Sp) { 5 } else { 3 }..].iter();
    let adds = l.read(rest.next().expect("the row has `scale-d`"), Type::PRED);
    let negates = is_second(l, rest.next(), [1, -1]) != is_second(l, rest.next(), [1, -1]);
    if bytes == 2 && rest.len() != 2 - usize::from(has_a) {
        l.invalid("each factor in shared memory needs one `imm-trans`", inst.syntax.span());
    }
    let mut matrix = |l: &mut Lowering, operand: usize| {
        let is_transposed = is_second(l, rest.next(), [0, 1]);
        let (descriptor, is_transposed) =
            (l.matrix_descriptor(&inst.operands[operand]), l.boolean(is_transposed));
        Matrix::new(l, descriptor, is_transposed)
    };
    let (group, member) = l.group_and_member();
    let steps = [member, l.or(member, 4)];
    let mut a = if has_a {
        l.read_vector(&inst.operands[1], register_type(types[0]), 4, Fit::Exact)
    } else {
        let (matrix, thread) = (matrix(l, 1), l.kernel.thread_index(&mut l.b));
        let warp = l.field(thread, 5, 2);
        let first = l.shl(warp, 4);
        let row = l.or(first, group);
        let rows = [row, l.or(row, 8)];
        (0..4).map(|index| matrix.word(l, rows[index % 2], steps[index / 2], bytes)).collect()
    };
    if negates {
        let signs = (u32::MAX / (u32::MAX >> (32 - 8 * bytes))) << (8 * bytes - 1);
        a.iter_mut().for_each(|word| *word = l.xor(*word, u64::from(signs)));
    }
    let (b, terms) = (matrix(l, 2), terms(inst, types[0], types[1]));
    let nothing = terms.nothing(l);
    let accumulators = read_accumulators(l, &inst.operands[0], inst.ty(), columns / 2);
    let accumulators: Values =
        accumulators.into_iter().map(|c| l.select(adds, c, nothing)).collect();
    let mut sums = Values::new();
    if inst.has(M::Sp) {
        let (sparse, even) = (Sparse::gather(l, inst, types, &a, 3), l.shl(member, 1));
        sums = sparse.sums(l, &accumulators, |builder, own, place| {
            let column = builder.add(even, (own / 2 * 8 + own % 2) as u64);
            b.element(builder, column, place, sparse.unit_bytes())
        });
    } else {
        let product = Op::Product(Product { terms, down: 2, across: 1, steps: 2 });
        for (tile, own) in accumulators.chunks(4).enumerate() {
            let column = l.or(group, 8 * tile as u64);
            let words = steps.map(|word| b.word(l, column, word, bytes));
            sums.extend(l.push_parts(product, &[&a[..], &words, own].concat(), Ty::B32, 4));
        }
    }
    if l.kernel.is_interpreted {
        sums.iter_mut().for_each(|sum| *sum = l.push(Op::Event(Event::Issue), Ty::B32, &[*sum]));
    }
    write_sums(l, inst, &sums);
}
