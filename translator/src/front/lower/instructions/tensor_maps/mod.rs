//! `cp.async.bulk.tensor`, its reductions, and the instructions that edit tensor maps.
//!
//! A copy is done at once by the thread that issues it, 16 bytes at a time.

mod walk;

use self::walk::{Chunk, Walk};
use super::async_copy::deliver;
use super::atomics::operation;
use super::memory::ordering;
use crate::Problem;
use crate::front::lower::{Inst, Lowering, Modifier as M, Row, Type, row};
use crate::ir::{Access, Agent, Build, Builder, Mark, Op, Order, Scope, Space, Ty, Value, Values};
use crate::tensor_map::{self as map, TYPES};

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("cp", "async bulk tensor $rank shared::cta|shared::cluster global [tile|tile::gather4] mbarrier::complete_tx::bytes [cta_group::1] [L2::cache_hint]", 3, load),
    row("cp", "async bulk tensor $rank shared::cluster global [tile|tile::gather4] mbarrier::complete_tx::bytes multicast::cluster [cta_group::1] [L2::cache_hint]", 4, load),
    row("cp", "async bulk tensor 3d|4d|5d shared::cta|shared::cluster global im2col mbarrier::complete_tx::bytes [cta_group::1] [L2::cache_hint]", 4, load),
    row("cp", "async bulk tensor 3d|4d|5d shared::cluster global im2col mbarrier::complete_tx::bytes multicast::cluster [cta_group::1] [L2::cache_hint]", 5, load),
    row("cp", "async bulk tensor $rank global shared::cta [tile|tile::scatter4|im2col_no_offs] bulk_group [L2::cache_hint]", 2, store),
    row("cp", "reduce async bulk tensor $rank global shared::cta and|or|xor|add|inc|dec|min|max [tile|im2col_no_offs] bulk_group [L2::cache_hint]", 2, store),
    row("cp", "async bulk prefetch tensor $rank L2 global [tile|tile::gather4|im2col] [L2::cache_hint]", 1, |_, _| {}).up_to(2),
    row("tensormap", "replace tile global_address [global|shared::cta] b1024 b64", 2, replace),
    row("tensormap", "replace tile global_stride [global|shared::cta] b1024 b64", 3, replace),
    row("tensormap", "replace tile box_dim|global_dim|element_stride [global|shared::cta] b1024 b32", 3, replace),
    row("tensormap", "replace tile rank|elemtype|interleave_layout|swizzle_mode|swizzle_atomicity|fill_mode [global|shared::cta] b1024 b32", 2, replace),
    row("tensormap", "cp_fenceproxy global shared::cta tensormap::generic release $scope sync aligned", 3, publish),
];

/// As a half, an f32, or the high word of an f64, this is a NaN.
const NAN: u32 = 0x7ff7_7ff7;

/// Where a swizzle of `16 << mode` bytes puts a shared address. Its pattern starts at the row `base` of
/// each eight rows of 128 bytes.
pub(super) fn swizzle(b: &mut Builder, address: Value, mode: Value, base: Value) -> Value {
    let (row, one) = (b.shr_u(address, 7), b.word(1));
    let (row, period) = (b.sub(row, base), b.shl(one, mode));
    let mask = b.sub(period, 1);
    let phase = b.and(row, mask);
    let flips = b.shl(phase, 4);
    b.xor(address, flips)
}

fn quad(space: Space) -> Access {
    Access::of(space, 4).times(4)
}

fn load(l: &mut Lowering, inst: &Inst) {
    let (_, to) = l.address(&inst.operands[0], Space::Shared);
    let walk = Walk::read(l, inst, 1);
    let fills_nan = walk.field(l, map::FILLS_NAN);
    let fill = l.mul(fills_nan, u64::from(NAN));
    let code = walk.field(l, map::TYPE);
    let is_tf32 = l.ge_u(code, TYPES.iter().take_while(|(name, _)| *name != "tf32").count() as u64);
    deliver(l, inst, to, &inst.operands[2], |l, to| {
        walk.each_chunk(l, to, |b, chunk| {
            let words = b.fork(chunk.is_whole, |b, is_whole| match is_whole {
                true => b.load(quad(Space::Global), chunk.global),
                false => load_part(b, chunk, fill),
            });
            let words: Values = words.into_iter().map(|word| round_if(b, is_tf32, word)).collect();
            b.store(quad(Space::Shared), chunk.shared, &words);
        })
    });
}

/// A map of tf32 rounds what it loads to nearest, and ties to even. An infinity or a NaN stays as it is.
fn round_if(b: &mut Builder, is_tf32: Value, word: Value) -> Value {
    let (odd, exponent) = (b.field(word, 13, 1), b.field(word, 23, 8));
    let (half, is_finite) = (b.add(odd, 0xfff), b.ne(exponent, 0xff));
    let (raised, rounds) = (b.add(word, half), b.and(is_tf32, is_finite));
    let rounded = b.and(raised, !0x1fff);
    b.select(rounds, rounded, word)
}

/// A chunk that is partly or wholly outside the tensor, or is not aligned there.
fn load_part(b: &mut Builder, chunk: &Chunk, fill: Value) -> Values {
    let words = [(); 4].map(|()| b.add_var(Ty::B32));
    words.iter().for_each(|&word| b.set(word, fill));
    chunk.each_element(b, 1, |b, offset, global| {
        let (byte, index, start) =
            (b.load(Access::of(Space::Global, 1), global)[0], b.shr_u(offset, 2), b.shl(offset, 3));
        let start = b.and(start, 24);
        for (number, word) in (0..).zip(words) {
            let (old, is_own) = (b.get(word), b.eq(index, number));
            let new = b.insert_field(old, start, 8, byte);
            let new = b.select(is_own, new, old);
            b.set(word, new);
        }
    });
    words.iter().map(|&word| b.get(word)).collect()
}

fn store(l: &mut Lowering, inst: &Inst) {
    l.mark(Mark::Async(Agent::BulkWrite));
    let (walk, (_, from)) = (Walk::read(l, inst, 0), l.address(&inst.operands[1], Space::Shared));
    let by_elements = |b: &mut Builder, chunk: &Chunk, op: Op| {
        let bytes = op.access().expect("it is an access").bytes;
        chunk.each_element(b, bytes.into(), |b, offset, global| {
            let address = b.add(chunk.shared, offset);
            let element = b.load(Access::of(Space::Shared, bytes), address);
            b.memory(op, global, &element);
        });
    };
    if !inst.has(M::Reduce) {
        walk.each_chunk(l, from, |b, chunk| {
            let whole = |b: &mut Builder| {
                let words = b.load(quad(Space::Shared), chunk.shared);
                b.store(quad(Space::Global), chunk.global, &words);
                []
            };
            b.branch(chunk.is_whole, whole, |b| {
                by_elements(b, chunk, Op::Store(Access::of(Space::Global, 1)));
                []
            });
        });
        return;
    }
    let code = walk.field(l, map::TYPE);
    let (mut reductions, mut is_other) = (Vec::<(Op, Value)>::new(), l.boolean(true));
    for (own, op) in
        (0..).zip(TYPES).filter_map(|(code, (name, _))| Some((code, reduction(inst, name)?)))
    {
        let is_own = l.eq(code, own);
        is_other = l.xor(is_other, is_own);
        match reductions.iter_mut().find(|known| known.0 == op) {
            Some((_, is_any)) => *is_any = l.or(*is_any, is_own),
            None => reductions.push((op, is_own)),
        }
    }
    l.refuse_if(is_other, "this reduction does not take the tensor map's type");
    walk.each_chunk(l, from, |b, chunk| {
        reductions.iter().for_each(|&(op, is_own)| b.when(is_own, |b| by_elements(b, chunk, op)));
    });
}

/// The instruction's atomic for elements of this type, if it takes them.
fn reduction(inst: &Inst, name: &str) -> Option<Op> {
    let types: &[&str] =
        match inst.which(&[M::Add, M::Min, M::Max, M::Inc, M::Dec, M::And, M::Or, M::Xor]) {
            M::Add => &["u32", "s32", "u64", "f32", "f32.ftz", "f16", "bf16"],
            M::Min | M::Max => &["u32", "s32", "u64", "s64", "f16", "bf16"],
            M::Inc | M::Dec => &["u32"],
            _ => &["u32", "s32", "u64", "s64"],
        };
    let ty = Type::named(name.trim_end_matches(".ftz")).filter(|_| types.contains(&name))?;
    // A sum in shared memory is the one that keeps denormals.
    let op =
        operation(inst, ty, if name.ends_with(".ftz") { Space::Global } else { Space::Shared });
    Some(Op::Atomic(
        Access::of(Space::Global, ty.bytes() as u8).ordered(Order::Relaxed, Scope::Device),
        op,
    ))
}

fn replace(l: &mut Lowering, inst: &Inst) {
    let (space, start) = l.accessed(inst, 0);
    let (given, bytes) = (&inst.operands[inst.operands.len() - 1], inst.ty().bytes());
    // Each field has its first word, its length if it is a list, and the number of its codes that we know.
    let (first, length, codes) = inst.pick(&[
        (M::GlobalAddress, (Some(map::ADDRESS), 1, None)),
        (M::GlobalStride, (Some(map::STRIDES), 4, None)),
        (M::BoxDim, (Some(map::BOX), 5, None)),
        (M::GlobalDim, (Some(map::SIZE), 5, None)),
        (M::ElementStride, (Some(map::STEPS), 5, None)),
        (M::Rank, (Some(map::LAST_DIMENSION), 1, None)),
        (M::Elemtype, (Some(map::TYPE), 1, Some(TYPES.len() as u64))),
        (M::SwizzleMode, (Some(map::SWIZZLE), 1, Some(4))),
        (M::FillMode, (Some(map::FILLS_NAN), 1, Some(2))),
        (M::InterleaveLayout, (None, 1, Some(1))),
        (M::SwizzleAtomicity, (None, 1, Some(1))),
    ]);
    if codes.is_some_and(|codes| l.immediate(given) >= codes) {
        let advice =
            "interleaving, types of less than a byte, and the newer swizzles are not supported";
        l.refuse(Problem::unsupported(inst.name(), Some(advice)), given.span);
    }
    let (index, value) =
        (if length > 1 { l.immediate(&inst.operands[1]) } else { 0 }, l.read(given, inst.ty()));
    // Libraries set the stride after the last too.
    if let Some(first) = first.filter(|_| index < length) {
        let address = l.add(start, 4 * u64::from(first) + index * u64::from(bytes));
        l.store(Access::of(space, bytes as u8), address, &[value]);
    }
}

/// Each lane copies one word of a map to global memory.
fn publish(l: &mut Lowering, inst: &Inst) {
    let lane = l.lane_id();
    let offset = l.shl(lane, 2);
    let [to, from] = [(0, Space::Global), (1, Space::Shared)].map(|(index, space)| {
        let (_, start) = l.address(&inst.operands[index], space);
        let offset = l.b.resize(offset, l.ty(start));
        l.add(start, offset)
    });
    if l.immediate(&inst.operands[2]) != map::BYTES as u64 {
        l.invalid("a tensor map has 128 bytes", inst.operands[2].span);
    }
    l.sync_aligned();
    let word = l.load(Access::of(Space::Shared, 4), from);
    l.store(Access::of(Space::Global, 4), to, &word);
    l.sync_aligned();
    let (_, scope) = ordering(l, inst, Order::Release);
    l.push(Op::Fence(scope), Ty::Unit, &[]);
}
