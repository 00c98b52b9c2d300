//! Shuffles, votes, matches and reductions, each made of the IR's few warp operations.

use super::atomics::operation;
use super::moves::split;
use crate::front::lower::{Inst, Lowering, Modifier as M, Row, Type, row};
use crate::ir::numbers::Format;
use crate::ir::{
    AtomicOp, Build, Builder, Collective, Combine, Convergence, Op, Space, Ty, Value, Values,
    WarpOp,
};

pub(super) const ROWS: &[Row] = &[
    row("shfl", "sync up|down|bfly|idx b32", 5, shuffle),
    row("shfl", "up|down|bfly|idx b32", 4, shuffle),
    row("vote", "sync all|any|uni pred", 3, vote),
    row("vote", "sync ballot b32", 3, vote),
    row("vote", "all|any|uni pred", 2, vote),
    row("vote", "ballot b32", 2, vote),
    row("match", "any sync b32|b64", 3, match_any),
    row("match", "all sync b32|b64", 3, match_all),
    row("redux", "sync add|min|max u32|s32", 3, reduce),
    row("redux", "sync and|or|xor b32", 3, reduce),
    row("redux", "sync min|max [abs] [NaN] f32", 3, reduce_floats),
    row("activemask", "b32", 1, |l, inst| {
        let present = Party::of(l, inst).present(l);
        l.define(inst, Type::B32, present);
    }),
    row("elect", "sync", 2, elect),
    row("bar", "warp sync", 1, |l, inst| {
        let party = Party::of(l, inst);
        party.collective(l, WarpOp::Sync, Ty::Unit, &[]);
    }),
];

/// The lanes that an instruction brings together.
#[derive(Clone, Copy)]
struct Party {
    mask: Value,
    convergence: Convergence,
}

impl Party {
    fn of(l: &mut Lowering, inst: &Inst) -> Self {
        if !inst.has(M::Sync) {
            return Self { mask: l.word(u32::MAX), convergence: Convergence::Converged };
        }
        let mask = l.source(inst, inst.operands.len() - 1, Type::U32);
        // Before `sm_70`, all members must run the same instruction.
        Self {
            mask,
            convergence: if l.arch() < 70 { Convergence::Aligned } else { Convergence::Members },
        }
    }

    fn op_and_args(self, op: WarpOp, operands: &[Value]) -> (Op, Values) {
        (
            Op::Collective(Collective::Warp(op, self.convergence)),
            std::iter::once(self.mask).chain(operands.iter().copied()).collect(),
        )
    }

    fn collective(self, l: &mut Lowering, op: WarpOp, ty: Ty, operands: &[Value]) -> Value {
        let (op, args) = self.op_and_args(op, operands);
        l.push(op, ty, &args)
    }

    fn ballot(self, l: &mut Lowering, truth: Value) -> Value {
        self.collective(l, WarpOp::Ballot, Ty::B32, &[truth])
    }

    /// The members that have not exited.
    fn present(self, l: &mut Lowering) -> Value {
        let always = l.boolean(true);
        self.ballot(l, always)
    }

    fn exchange(self, l: &mut Lowering, words: &[Value], lanes: &[Value], span: u8) -> Values {
        let (op, args) = self.op_and_args(
            WarpOp::Exchange { words: words.len() as u8, span },
            &[words, lanes].concat(),
        );
        l.push_parts(op, &args, Ty::B32, words.len() * lanes.len() * usize::from(span))
    }
}

fn shuffle(l: &mut Lowering, inst: &Inst) {
    let party = Party::of(l, inst);
    let [value, amount, control] = l.sources(inst, Type::B32);
    let (lane, amount) = (l.lane_id(), l.and(amount, 31));
    let (clamp, segment_mask) = (l.and(control, 31), l.field(control, 8, 5));
    let within = l.xor(segment_mask, 31);
    let (first, clamp) = (l.and(lane, segment_mask), l.and(clamp, within));
    let bound = l.or(first, clamp);
    let (wanted, in_range) = match inst.which(&[M::Up, M::Idx, M::Down, M::Bfly]) {
        M::Up => {
            let wanted = l.sub(lane, amount);
            (wanted, l.ge_s(wanted, bound))
        }
        M::Idx => {
            let offset = l.and(amount, within);
            (l.or(first, offset), l.le_u(offset, clamp))
        }
        M::Down => {
            let wanted = l.add(lane, amount);
            (wanted, l.le_u(wanted, bound))
        }
        M::Bfly => {
            let (wanted, crossing) = (l.xor(lane, amount), l.and(amount, segment_mask));
            let stays_in_segment = clamp == within && l.as_constant(crossing) == Some(0);
            (wanted, if stays_in_segment { l.boolean(true) } else { l.le_u(wanted, bound) })
        }
        _ => inst.outside_its_row(),
    };
    let source = l.select(in_range, wanted, lane);
    let source = l.and(source, 31);
    let read = party.exchange(l, &[value], &[source], 1)[0];
    write_pair(l, inst, Type::B32, read, in_range);
}

/// Writes `d` or `d|p`.
fn write_pair(l: &mut Lowering, inst: &Inst, ty: Type, word: Value, truth: Value) {
    let (first, second) = l.pair(&inst.operands[0]);
    l.write(first, ty, word);
    if let Some(second) = second {
        l.write(second, Type::PRED, truth);
    }
}

fn vote(l: &mut Lowering, inst: &Inst) {
    let party = Party::of(l, inst);
    let yes = l.source(inst, 1, Type::PRED);
    let no = l.not(yes);
    let nobody = |l: &mut Lowering, truth| {
        let ballot = party.ballot(l, truth);
        l.eq(ballot, 0)
    };
    let result = match inst.which(&[M::Ballot, M::All, M::Any, M::Uni]) {
        M::Ballot => party.ballot(l, yes),
        M::All => nobody(l, no),
        M::Any => {
            let none = nobody(l, yes);
            l.not(none)
        }
        M::Uni => {
            let (none, all) = (nobody(l, yes), nobody(l, no));
            l.or(none, all)
        }
        _ => inst.outside_its_row(),
    };
    l.define(inst, inst.ty(), result);
}

fn words_of(l: &mut Lowering, inst: &Inst) -> Vec<Value> {
    let value = l.source(inst, 1, inst.ty());
    split(l, value, 32, inst.ty().bits as usize / 32)
}

fn all_equal(l: &mut Lowering, ours: &[Value], theirs: impl Iterator<Item = Value>) -> Value {
    let always = l.boolean(true);
    ours.iter().zip(theirs).fold(always, |so_far, (&our, their)| {
        let equal = l.eq(our, their);
        l.and(so_far, equal)
    })
}

fn match_any(l: &mut Lowering, inst: &Inst) {
    let (party, words) = (Party::of(l, inst), words_of(l, inst));
    let present = party.present(l);
    let quads: Vec<Value> = (0..8).map(|quad| l.word(4 * quad)).collect();
    let read = party.exchange(l, &words, &quads, 4);
    let mut matching = l.word(0);
    for lane in 0..32 {
        let theirs =
            (0..words.len()).map(|word| read[(lane / 4 * words.len() + word) * 4 + lane % 4]);
        let (equal, bit) = (all_equal(l, &words, theirs), l.word(1 << lane));
        let bit = l.select(equal, bit, 0);
        matching = l.or(matching, bit);
    }
    let matching = l.and(matching, present);
    l.define(inst, Type::U32, matching);
}

fn lowest_lane(l: &mut Lowering, mask: Value) -> Value {
    let negated = l.neg(mask);
    let lowest = l.and(mask, negated);
    let lane = l.find_msb(lowest);
    l.and(lane, 31)
}

fn match_all(l: &mut Lowering, inst: &Inst) {
    let (party, words) = (Party::of(l, inst), words_of(l, inst));
    let present = party.present(l);
    let leader = lowest_lane(l, present);
    let theirs = party.exchange(l, &words, &[leader], 1);
    let equal = all_equal(l, &words, theirs.into_iter());
    let agreeing = party.ballot(l, equal);
    let all_agree = l.eq(agreeing, present);
    let mask = l.select(all_agree, present, 0);
    write_pair(l, inst, Type::U32, mask, all_agree);
}

fn reduce(l: &mut Lowering, inst: &Inst) {
    let (party, value) = (Party::of(l, inst), l.source(inst, 1, Type::U32));
    let AtomicOp::Combine(combine) = operation(inst, inst.ty(), Space::Shared) else {
        inst.outside_its_row()
    };
    let result = party.collective(l, WarpOp::Reduce(combine), Ty::B32, &[value]);
    l.define(inst, Type::U32, result);
}

/// Flips the other bits of a negative f32, so that signed integers order as the floats do, with
/// -0 below +0. Doing it again undoes it.
fn ordered_bits(b: &mut Builder, x: Value) -> Value {
    let sign = b.shr_s(x, 31);
    let flipped = b.shr_u(sign, 1);
    b.xor(x, flipped)
}

/// One reduction of integers. NaN takes the end of their range that wins under `.NaN`, and
/// otherwise the end that loses. Both ends are NaN as floats.
fn reduce_floats(l: &mut Lowering, inst: &Inst) {
    const F32: Format = Format::F32;
    let (party, mut x) = (Party::of(l, inst), l.source(inst, 1, Type::F32));
    if inst.has(M::Abs) {
        x = F32.magnitude(&mut **l, x);
    }
    let combine = inst.pick(&[(M::Min, Combine::MinS), (M::Max, Combine::MaxS)]);
    let nan_is_greatest = inst.has(M::Max) == inst.has(M::PropagateNan);
    let end = l.word(if nan_is_greatest { i32::MAX } else { i32::MIN } as u32);
    let (is_nan, key) = (F32.is_nan(&mut **l, x), ordered_bits(l, x));
    let key = l.select(is_nan, end, key);
    let best = party.collective(l, WarpOp::Reduce(combine), Ty::B32, &[key]);
    let (is_nan, number) = (l.eq(best, end), ordered_bits(l, best));
    let result = F32.nan_if(&mut **l, is_nan, number);
    l.define(inst, Type::F32, result);
}

fn elect(l: &mut Lowering, inst: &Inst) {
    let present = Party::of(l, inst).present(l);
    let (leader, lane) = (lowest_lane(l, present), l.lane_id());
    let is_leader = l.eq(lane, leader);
    write_pair(l, inst, Type::U32, leader, is_leader);
}
