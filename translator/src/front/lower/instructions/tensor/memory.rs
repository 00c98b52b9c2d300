//! Tensor memory, and the `tcgen05` instructions that allocate it and move data.
//!
//! It is 512 columns of 128 lanes, and lies at shared addresses that nothing else has. An address in it has
//! the lane in its high half. A word after it has a bit for each 32 columns that are taken.

use super::descriptor::Matrix;
use super::tensor_core;
use crate::front::lower::instructions::mbarrier::Barrier;
use crate::front::lower::{Fit, Inst, Lowering, Modifier as M, Row, Type, row};
use crate::front::syntax::ast::Operand;
use crate::ir::windows::TENSOR_MEMORY;
use crate::ir::{
    Access, Agent, AtomicOp, Build, Builder, Mark, Op, Order, Scope, Space, Value, Values,
};

#[rustfmt::skip]
pub(in crate::front::lower) const ROWS: &[Row] = &[
    row("tcgen05", "alloc cta_group::1 sync aligned [shared::cta] b32", 2, allocate),
    row("tcgen05", "dealloc cta_group::1 sync aligned b32", 2, free),
    row("tcgen05", "relinquish_alloc_permit cta_group::1 sync aligned", 0, |_, _| {}),
    row("tcgen05", "ld sync aligned 32x32b|16x64b|16x128b|16x256b x1|x2|x4|x8|x16|x32|x64|x128 [pack::16b] b32", 2, load),
    row("tcgen05", "ld sync aligned 16x32bx2 x1|x2|x4|x8|x16|x32|x64|x128 [pack::16b] b32", 3, load),
    row("tcgen05", "st sync aligned 32x32b|16x64b|16x128b|16x256b x1|x2|x4|x8|x16|x32|x64|x128 [unpack::16b] b32", 2, store),
    row("tcgen05", "st sync aligned 16x32bx2 x1|x2|x4|x8|x16|x32|x64|x128 [unpack::16b] b32", 3, store),
    row("tcgen05", "wait::ld|wait::st sync aligned", 0, |l, _| l.sync_aligned()),
    row("tcgen05", "fence::before_thread_sync|fence::after_thread_sync", 0, |_, _| {}),
    row("tcgen05", "cp cta_group::1 128x256b|128x128b", 2, copy),
    row("tcgen05", "cp cta_group::1 64x128b warpx2::02_13|warpx2::01_23", 2, copy),
    row("tcgen05", "cp cta_group::1 32x128b warpx4", 2, copy),
    row("tcgen05", "mma cta_group::1 kind::f16|kind::tf32|kind::f8f6f4|kind::i8 [$collector]", 5, tensor_core::multiply).up_to(7).taking_guard(),
    row("tcgen05", "mma cta_group::1 kind::mxf8f6f4 block_scale [scale_vec::1X|block32] [$collector]", 7, tensor_core::multiply).taking_guard(),
    row("tcgen05", "mma cta_group::1 kind::mxf4 block_scale [scale_vec::2X|block32] [$collector]", 7, tensor_core::multiply).taking_guard(),
    row("tcgen05", "mma cta_group::1 kind::mxf4nvf4 block_scale scale_vec::2X|scale_vec::4X|block16|block32 [$collector]", 7, tensor_core::multiply).taking_guard(),
    row("tcgen05", "commit cta_group::1 mbarrier::arrive::one [shared::cluster] b64", 1, commit),
    row("tcgen05", "commit cta_group::1 mbarrier::arrive::one [shared::cluster] multicast::cluster b64", 2, commit),
];

pub(super) const WORD: Access = Access::of(Space::Shared, 4);
const TAKEN: u32 = TENSOR_MEMORY.end - 16;

/// The shared address of the word so many lanes and columns from an address in tensor memory.
pub(super) fn cell(b: &mut Builder, start: Value, lanes: Value, columns: Value) -> Value {
    let first = b.shr_u(start, 16);
    let (lane, column) = (b.add(first, lanes), b.add(start, columns));
    let (lane, column) = (b.and(lane, 127), b.and(column, 511));
    let (within, before) = (b.shl(lane, 2), b.shl(column, 9));
    let offset = b.add(before, within);
    b.add(offset, u64::from(TENSOR_MEMORY.start))
}

impl Lowering<'_, '_> {
    /// At the kernel's entry.
    pub(in crate::front::lower) fn start_tensor_memory(&mut self) {
        if self.function.shared.has_tensor_memory {
            let taken = self.word(TAKEN);
            self.clear_before_start(&[taken]);
        }
    }

    pub(super) fn tensor_address(&mut self, operand: &Operand) -> Value {
        self.function.shared.has_tensor_memory = true;
        self.address(operand, Space::Shared).1
    }

    pub(super) fn matrix_descriptor(&mut self, operand: &Operand) -> [Value; 2] {
        self.swizzles = true;
        let descriptor = self.read(operand, Type::B64);
        [self.low(descriptor), self.high(descriptor)]
    }
}

/// A matrix for a descriptor of `tcgen05`, which has more modes than one of `wgmma`.
pub(super) fn tensor_core_matrix(
    b: &mut Builder,
    descriptor: [Value; 2],
    is_transposed: Value,
) -> Matrix {
    let modes = b.and(descriptor[1], 1 << 29 | 1 << 20);
    let is_other = b.ne(modes, 0);
    b.refuse_if(is_other, "a swizzle with 32-byte atoms, or an absolute stride, is not supported");
    Matrix::new(b, descriptor, is_transposed)
}

/// Lets one lane change the word of taken columns. `change` takes that and a bit for each 32 of the
/// instruction's columns, and gives the new word and a result.
fn change_taken(
    l: &mut Lowering,
    inst: &Inst,
    mut change: impl FnMut(&mut Builder, Value, Value) -> [Value; 2],
) -> Value {
    l.function.shared.has_tensor_memory = true;
    let (columns, lane) = (l.source(inst, 1, Type::U32), l.lane_id());
    let (units, one, taken, zero) = (l.field(columns, 5, 5), l.word(1), l.word(TAKEN), l.word(0));
    let (past, is_first) = (l.shl(one, units), l.eq(lane, 0));
    let run = l.sub(past, 1);
    let swap = Op::Atomic(WORD.ordered(Order::AcquireRelease, Scope::Block), AtomicOp::CompareSwap);
    let retry = |b: &mut Builder| {
        let [_, result] = b.repeat([zero, zero], |b, [expected, _]| {
            let [after, result] = change(b, expected, run);
            let seen = b.memory(swap, taken, &[expected, after])[0];
            ([seen, result], b.ne(seen, expected))
        });
        [result]
    };
    l.branch(is_first, retry, |_| [zero])[0]
}

fn allocate(l: &mut Lowering, inst: &Inst) {
    const NO_ROOM: u32 = 512;
    let to = l.shared_address(&inst.operands[0], l.space_of(inst));
    let column = change_taken(l, inst, |b, taken, run| {
        let occupied = b.or(taken, 0xffff_0000);
        (0..16).rfold([taken, b.word(NO_ROOM)], |[after, column], place| {
            let (wanted, own) = (b.shl(run, place), b.word(32 * place as u32));
            let (clash, with) = (b.and(occupied, wanted), b.or(taken, wanted));
            let is_free = b.eq(clash, 0);
            [b.select(is_free, with, after), b.select(is_free, own, column)]
        })
    });
    let (is_full, lane) = (l.eq(column, u64::from(NO_ROOM)), l.lane_id());
    l.refuse_if(
        is_full,
        "the block's tensor memory has no room; waiting for some is not supported",
    );
    let is_first = l.eq(lane, 0);
    l.when(is_first, |b| b.store(WORD, to, &[column]));
    l.sync_aligned();
}

fn free(l: &mut Lowering, inst: &Inst) {
    let start = l.source(inst, 0, Type::U32);
    let place = l.field(start, 5, 4);
    change_taken(l, inst, |b, taken, run| {
        let own = b.shl(run, place);
        let others = b.not(own);
        [b.and(taken, others), place]
    });
}

/// For each register, its word's shared address, and that of the next column if it is packed from two.
fn cells(l: &mut Lowering, inst: &Inst, address: usize) -> Vec<Values> {
    let counts = [M::X1, M::X2, M::X4, M::X8, M::X16, M::X32, M::X64, M::X128];
    let times = 1u64
        << counts
            .iter()
            .position(|&count| inst.has(count))
            .unwrap_or_else(|| inst.outside_its_row());
    let shape = inst.which(&[M::S32x32b, M::S16x64b, M::S16x128b, M::S16x256b, M::S16x32bx2]);
    let (mut start, lane, (group, member)) =
        (l.tensor_address(&inst.operands[address]), l.lane_id(), l.group_and_member());
    let (lanes, columns, registers) = match shape {
        M::S32x32b => (lane, l.word(0), times),
        M::S16x64b => {
            let odd = l.and(lane, 1);
            let lower = l.shl(odd, 3);
            (l.or(group, lower), l.shr_u(member, 1), times)
        }
        M::S16x128b => (group, member, 2 * times),
        M::S16x256b => (group, l.shl(member, 1), 4 * times),
        _ => {
            let (split, half) = (l.immediate(&inst.operands[address + 1]), l.shr_u(lane, 4));
            let offset = l.mul(half, split);
            start = l.add(start, offset);
            (l.and(lane, 15), l.word(0), times)
        }
    };
    let width = if inst.has_any(&[M::Pack16, M::Unpack16]) { 2 } else { 1 };
    let of_register = |index: u64| {
        let (down, across) = match shape {
            M::S16x64b => (0, 2 * index),
            M::S16x128b => (index % 2 * 8, index / 2 * 4),
            M::S16x256b => (index / 2 % 2 * 8, index / 4 * 8 + index % 2),
            _ => (0, index),
        };
        let (lanes, columns) = (l.add(lanes, down), l.add(columns, across));
        let first = l.mul(columns, width);
        let of_half = |half| {
            let column = l.add(first, half);
            cell(l, start, lanes, column)
        };
        (0..width).map(of_half).collect()
    };
    (0..registers).map(of_register).collect()
}

fn load(l: &mut Lowering, inst: &Inst) {
    let mut registers = Vec::new();
    for cells in cells(l, inst, 1) {
        let words: Values = cells.iter().map(|&cell| l.load(WORD, cell)[0]).collect();
        registers.push(match words[..] {
            [low, high] => {
                let start = l.word(16);
                l.insert_field(low, start, 16, high)
            }
            _ => words[0],
        });
    }
    l.write_vector(&inst.operands[0], Type::B32, Fit::Exact, &registers);
}

fn store(l: &mut Lowering, inst: &Inst) {
    let cells = cells(l, inst, 0);
    let registers =
        l.read_vector(&inst.operands[inst.operands.len() - 1], Type::B32, cells.len(), Fit::Exact);
    for (cells, register) in cells.iter().zip(registers) {
        let bits = 32 / cells.len() as u32;
        for (half, &cell) in (0..).zip(cells) {
            let word = l.field(register, half * bits, bits);
            l.store(WORD, cell, &[word]);
        }
    }
}

fn copy(l: &mut Lowering, inst: &Inst) {
    l.mark(Mark::Async(Agent::TensorCore));
    let (start, no) = (l.tensor_address(&inst.operands[0]), l.boolean(false));
    let descriptor = l.matrix_descriptor(&inst.operands[1]);
    let (matrix, words) =
        (tensor_core_matrix(l, descriptor, no), if inst.has(M::S128x256b) { 8 } else { 4 });
    l.count_to(128, &[], |b, lane, _| {
        let line = match inst.choose(&[(M::Warpx4, 31), (M::Warps0213, 63)]) {
            None if inst.has(M::Warps0123) => {
                let (pair, start) = (b.shr_u(lane, 6), b.word(5));
                b.insert_field(lane, start, 2, pair)
            }
            mask => b.and(lane, mask.unwrap_or(127)),
        };
        for word in 0..words {
            let word = b.word(word);
            let (value, to) = (matrix.word(b, line, word, 4), cell(b, start, lane, word));
            b.store(WORD, to, &[value]);
        }
        Vec::new()
    });
}

/// Products and copies are done at once, so this only arrives.
fn commit(l: &mut Lowering, inst: &Inst) {
    let (barrier, one, none) =
        (Barrier::at(l, &inst.operands[0], l.space_of(inst)), l.word(1), l.word(0));
    let arrive = |l: &mut Lowering, barrier: Barrier| {
        barrier.track(l, Some(Agent::TensorCore));
        barrier.retire(l, one, none);
    };
    let Some(mask) = inst.operands.get(1) else { return arrive(l, barrier) };
    let mask = l.read(mask, Type::U16);
    l.for_each_rank(mask, |l, rank| {
        let theirs = barrier.in_rank(l, rank);
        arrive(l, theirs);
    });
}
