//! Logic, shifts and byte permutations.

use super::{bit_count, extend, insert, shift_left, shift_right, subtract_from};
use crate::front::lower::{Inst, Lowering, Modifier as M, Opcode, Row, Type, row};
use crate::ir::{Build, Builder, Value, low_mask};

pub(crate) const ROWS: &[Row] = &[
    row("and", "pred|b16|b32|b64", 3, bitwise),
    row("or", "pred|b16|b32|b64", 3, bitwise),
    row("xor", "pred|b16|b32|b64", 3, bitwise),
    row("not", "pred|b16|b32|b64", 2, not),
    row("cnot", "b16|b32|b64", 2, logical_not),
    row("lop3", "b32", 5, three_way),
    row("lop3", "and|or b32", 6, three_way),
    row("shl", "b16|b32|b64", 3, shift),
    row("shr", "b16|b32|b64|u16|u32|u64|s16|s32|s64", 3, shift),
    row("shf", "l|r clamp|wrap b32", 4, funnel_shift),
    row("prmt", "b32 [f4e|b4e|rc8|ecl|ecr|rc16]", 4, permute),
];

/// For each mode of `prmt`, the selectors that its four cases stand for, from case 3 down to 0.
const PERMUTE_MODES: &[(M, u64)] = &[
    (M::F4e, 0x6543_5432_4321_3210),
    (M::B4e, 0x0123_7012_6701_5670),
    (M::Rc8, 0x3333_2222_1111_0000),
    (M::Ecl, 0x3333_3222_3211_3210),
    (M::Ecr, 0x3210_2210_1110_0000),
    (M::Rc16, 0x3232_1010_3232_1010),
];

fn bitwise(l: &mut Lowering, inst: &Inst) {
    let [x, y] = l.sources(inst, inst.ty());
    let result = match inst.opcode {
        Opcode::And => l.and(x, y),
        Opcode::Or => l.or(x, y),
        Opcode::Xor => l.xor(x, y),
        _ => inst.outside_its_row(),
    };
    l.define(inst, inst.ty(), result);
}

fn not(l: &mut Lowering, inst: &Inst) {
    let [x] = l.sources(inst, inst.ty());
    let result = l.not(x);
    l.define(inst, inst.ty(), result);
}

fn logical_not(l: &mut Lowering, inst: &Inst) {
    let [x] = l.sources(inst, inst.ty());
    let is_zero = l.eq(x, 0);
    let result = l.resize(is_zero, inst.ty().ty());
    l.define(inst, inst.ty(), result);
}

fn three_way(l: &mut Lowering, inst: &Inst) {
    let inputs: [Value; 3] = l.sources(inst, Type::B32);
    // Compilers write tables such as `~0xf0 & 0xcc`, whose upper bits mean nothing.
    let table = l.immediate(&inst.operands[4]) & 0xff;
    let result = truth_table(l, table, &inputs);
    let Some(other) = inst.operands.get(5) else { return l.define(inst, Type::B32, result) };
    let (destination, Some(predicate)) = l.pair(&inst.operands[0]) else {
        l.bad_operand::<()>("two results, as in `d|p`", &inst.operands[0]);
        return;
    };
    let (any, other) = (l.ne(result, 0), l.read(other, Type::PRED));
    let truth = if inst.has(M::And) { l.and(any, other) } else { l.or(any, other) };
    l.write(destination, Type::B32, result);
    l.write(predicate, Type::PRED, truth);
}

/// The function of `inputs` whose values are the bits of `table`, split on the first input.
fn truth_table(b: &mut Builder, table: u64, inputs: &[Value]) -> Value {
    let Some((&first, rest)) = inputs.split_first() else {
        return b.word(if table == 0 { 0 } else { u32::MAX });
    };
    let half = 1 << rest.len();
    let (if_clear, if_set) = (table & low_mask(half), table >> half);
    if if_set == low_mask(half) && if_clear != if_set {
        let otherwise = truth_table(b, if_clear, rest);
        return b.or(first, otherwise);
    }
    let (base, change) = (truth_table(b, if_clear, rest), truth_table(b, if_clear ^ if_set, rest));
    let change = b.and(first, change);
    b.xor(base, change)
}

fn shift(l: &mut Lowering, inst: &Inst) {
    let ty = inst.ty();
    let (value, amount) = (l.source(inst, 1, ty), l.source(inst, 2, Type::U32));
    let result = if inst.opcode == Opcode::Shl {
        shift_left(l, value, amount)
    } else {
        let value = extend(l, value, ty);
        shift_right(l, value, amount, ty.is_signed())
    };
    l.define(inst, ty, result);
}

fn funnel_shift(l: &mut Lowering, inst: &Inst) {
    let ([low, high], amount) = (l.sources(inst, Type::B32), l.source(inst, 3, Type::U32));
    let amount = bit_count(l, amount, inst.has(M::Clamp));
    let rest = subtract_from(l, 32, amount);
    let (up, down) = if inst.has(M::L) { (amount, rest) } else { (rest, amount) };
    let (high, low) = (shift_left(l, high, up), shift_right(l, low, down, false));
    let result = l.or(high, low);
    l.define(inst, Type::B32, result);
}

fn permute(l: &mut Lowering, inst: &Inst) {
    let [low, high, mut selectors] = l.sources(inst, Type::B32);
    if let Some(cases) = inst.choose(PERMUTE_MODES) {
        let (odd, upper) = (l.field(selectors, 0, 1), l.field(selectors, 1, 1));
        let (is_upper, upper_cases) = (l.ne(upper, 0), l.word((cases >> 32) as u32));
        let (two_cases, start) = (l.select(is_upper, upper_cases, cases), l.shl(odd, 4));
        let case = l.shr_u(two_cases, start);
        selectors = l.and(case, 0x7777);
    }
    let result = match l.as_constant(selectors) {
        Some(selectors) if selectors & 0x8888 == 0 => move_bytes(l, [low, high], selectors),
        _ => (0..4).fold(l.word(0), |result, place| {
            let selector = l.field(selectors, 4 * place, 4);
            let byte = pick_byte(l, [low, high], selector);
            insert(l, result, byte, 8 * place, 8)
        }),
    };
    l.define(inst, Type::B32, result);
}

/// A word whose low byte is the one that a selector names, or that byte's sign.
fn pick_byte(b: &mut Builder, [low, high]: [Value; 2], selector: Value) -> Value {
    let [in_high, wants_sign] = [4, 8].map(|bit| {
        let masked = b.and(selector, bit);
        b.ne(masked, 0)
    });
    let (word, index) = (b.select(in_high, high, low), b.and(selector, 3));
    let start = b.shl(index, 3);
    let byte = b.shr_u(word, start);
    let sign = b.signed_field(byte, 7, 1);
    b.select(wants_sign, sign, byte)
}

/// A known permutation: the bytes of a word that move by the same distance move together.
fn move_bytes(b: &mut Builder, words: [Value; 2], selectors: u64) -> Value {
    let mut masks = std::collections::BTreeMap::<(usize, i64), u64>::new();
    for place in 0..4 {
        let selector = (selectors >> (4 * place) & 7) as i64;
        *masks.entry((selector as usize / 4, place - selector % 4)).or_default() |=
            0xff << (8 * place);
    }
    masks.into_iter().fold(b.word(0), |result, ((word, bytes_up), mask)| {
        let bits = 8 * bytes_up.unsigned_abs();
        let moved =
            if bytes_up < 0 { b.shr_u(words[word], bits) } else { b.shl(words[word], bits) };
        let part = b.and(moved, mask);
        b.or(result, part)
    })
}
