//! The video instructions: arithmetic on parts of words, then a clamp, then a merge or a sum.
//!
//! An intermediate result is exact. Those of the scalar instructions take 64 bits, and those of the
//! SIMD ones 32.

use super::compare::compare;
use super::{absolute, bit_count, extract, insert, saturate, widen};
use crate::front::lower::{Inst, Lowering, Modifier as M, Opcode, Row, Type, row};
use crate::front::syntax::ast::{Operand, OperandKind};
use crate::ir::{Build, Builder, Ty, Value};

const SCALAR: &str = "u32|s32 u32|s32 u32|s32 [sat] [add|min|max]";
const SHIFT: &str = "u32|s32 u32|s32 u32 [sat] clamp|wrap [add|min|max]";
const SIMD: &str = "u32|s32 u32|s32 u32|s32 [sat|add]";
const SIMD_SET: &str = "u32|s32 u32|s32 eq|ne|lt|le|gt|ge [add]";

pub(crate) const ROWS: &[Row] = &[
    row("vadd|vsub|vabsdiff|vmin|vmax", SCALAR, 3, scalar).up_to(4),
    row("vshl|vshr", SHIFT, 3, scalar).up_to(4),
    row("vset", "u32|s32 u32|s32 eq|ne|lt|le|gt|ge [add|min|max]", 3, scalar).up_to(4),
    row("vmad", "u32|s32 u32|s32 u32|s32 [po] [sat] [shr7|shr15]", 4, multiply_add),
    row("vadd2", SIMD, 4, |l, inst| simd(l, inst, 2)),
    row("vsub2", SIMD, 4, |l, inst| simd(l, inst, 2)),
    row("vavrg2", SIMD, 4, |l, inst| simd(l, inst, 2)),
    row("vabsdiff2", SIMD, 4, |l, inst| simd(l, inst, 2)),
    row("vmin2", SIMD, 4, |l, inst| simd(l, inst, 2)),
    row("vmax2", SIMD, 4, |l, inst| simd(l, inst, 2)),
    row("vset2", SIMD_SET, 4, |l, inst| simd(l, inst, 2)),
    row("vadd4", SIMD, 4, |l, inst| simd(l, inst, 4)),
    row("vsub4", SIMD, 4, |l, inst| simd(l, inst, 4)),
    row("vavrg4", SIMD, 4, |l, inst| simd(l, inst, 4)),
    row("vabsdiff4", SIMD, 4, |l, inst| simd(l, inst, 4)),
    row("vmin4", SIMD, 4, |l, inst| simd(l, inst, 4)),
    row("vmax4", SIMD, 4, |l, inst| simd(l, inst, 4)),
    row("vset4", SIMD_SET, 4, |l, inst| simd(l, inst, 4)),
];

/// What follows an operand's dot: `b3210` has 8 bits and the indices 0, 1, 2 and 3.
struct Selector {
    bits: u32,
    /// From the last one written.
    indices: Vec<u32>,
}

/// An operand without its selector, and the selector.
fn split(operand: &Operand) -> (Operand, Option<Selector>) {
    if let OperandKind::Member(name, member) = &operand.kind
        && let Some((letter @ ("b" | "h"), digits)) = member.split_at_checked(1)
        && let Some(indices) = digits.chars().rev().map(|digit| digit.to_digit(10)).collect()
        && !digits.is_empty()
    {
        let register = Operand { kind: OperandKind::Name(name.clone()), span: operand.span };
        return (register, Some(Selector { bits: if letter == "b" { 8 } else { 16 }, indices }));
    }
    (operand.clone(), None)
}

/// An operand of a scalar instruction, with the start and the bits of the part that it selects.
fn split_part(l: &mut Lowering, operand: &Operand) -> (Operand, u32, u32) {
    let (register, selector) = split(operand);
    let part = selector.and_then(|Selector { bits, indices }| match indices[..] {
        [index] if index * bits < 32 => Some((index * bits, bits)),
        _ => l.bad_operand("a selector from `.b0` to `.b3`, `.h0` or `.h1`", operand),
    });
    let (start, bits) = part.unwrap_or((0, 32));
    (register, start, bits)
}

fn read_part(l: &mut Lowering, operand: &Operand, signed: bool) -> Value {
    let (register, start, bits) = split_part(l, operand);
    let word = l.read(&register, Type::U32);
    let part = extract(l, word, start, bits, signed);
    widen(l, part, signed)
}

/// Whether the result, `a` and `b` are signed. A comparison names no type for its result.
fn signs(inst: &Inst) -> [bool; 3] {
    let signed =
        |from_end: usize| inst.types.iter().nth_back(from_end).is_some_and(|ty| ty.is_signed());
    [signed(2), signed(1), signed(0)]
}

/// The first stage, on values that are extended to a signed type with room for the result.
fn primary(b: &mut Builder, inst: &Inst, x: Value, y: Value) -> Value {
    match inst.opcode {
        Opcode::Vadd | Opcode::Vadd2 | Opcode::Vadd4 => b.add(x, y),
        Opcode::Vsub | Opcode::Vsub2 | Opcode::Vsub4 => b.sub(x, y),
        Opcode::Vmin | Opcode::Vmin2 | Opcode::Vmin4 => b.min_s(x, y),
        Opcode::Vmax | Opcode::Vmax2 | Opcode::Vmax4 => b.max_s(x, y),
        Opcode::Vabsdiff | Opcode::Vabsdiff2 | Opcode::Vabsdiff4 => {
            let difference = b.sub(x, y);
            absolute(b, difference)
        }
        Opcode::Vavrg2 | Opcode::Vavrg4 => {
            // Halves round away from zero.
            let sum = b.add(x, y);
            let (is_negative, above) = (b.lt_s(sum, 0), b.add(sum, 1));
            let biased = b.select(is_negative, sum, above);
            b.shr_s(biased, 1)
        }
        Opcode::Vset | Opcode::Vset2 | Opcode::Vset4 => {
            let truth = compare(b, inst, x, y, true);
            b.resize(truth, b.ty(x))
        }
        Opcode::Vshl | Opcode::Vshr => {
            let amount = b.low(y);
            let amount = bit_count(b, amount, inst.has(M::Clamp));
            if inst.opcode == Opcode::Vshr { b.shr_s(x, amount) } else { shift_up(b, x, amount) }
        }
        _ => inst.outside_its_row(),
    }
}

/// Only a shift by 32 can overflow. It leaves no low bits, and so needs only the sign of `x`.
fn shift_up(b: &mut Builder, x: Value, amount: Value) -> Value {
    let (is_short, small) = (b.lt_u(amount, 32), saturate(b, x, 2, true));
    let x = b.select(is_short, x, small);
    b.shl(x, amount)
}

fn scalar(l: &mut Lowering, inst: &Inst) {
    let [signed, x_signed, y_signed] = signs(inst);
    let (destination, start, bits) = split_part(l, &inst.operands[0]);
    let (x, y) =
        (read_part(l, &inst.operands[1], x_signed), read_part(l, &inst.operands[2], y_signed));
    let mut result = primary(l, inst, x, y);
    if inst.has(M::Sat) {
        result = saturate(l, result, bits, signed);
    }
    type Secondary = fn(&mut Builder, Value, Value) -> Value;
    let secondary: [(M, Secondary); 3] =
        [(M::Add, Builder::add), (M::Min, Builder::min_s), (M::Max, Builder::max_s)];
    let other = inst.operands.get(3).map(|operand| {
        let word = l.read(operand, Type::U32);
        widen(l, word, signed)
    });
    match (inst.choose(&secondary), bits < 32, other) {
        (None, false, None) => {}
        (Some(operation), false, Some(other)) => result = operation(l, result, other),
        (None, true, Some(other)) => result = insert(l, other, result, start, bits),
        _ => {
            let rule =
                "takes a fourth operand with either a second operation or a selector on its result";
            l.invalid(format!("`{}` {rule}", inst.name()), inst.syntax.span());
        }
    }
    l.write(&destination, Type::U32, result);
}

fn multiply_add(l: &mut Lowering, inst: &Inst) {
    /// Far past any clamp, even after the scaling, and far from overflow.
    const HUGE: u64 = 1 << 62;

    let [(x, minus_x), (y, minus_y), (addend, minus_addend)] =
        [1, 2, 3].map(|index| match &inst.operands[index] {
            Operand { kind: OperandKind::Negated(inner), .. } => (&**inner, true),
            operand => (operand, false),
        });
    let minus_product = minus_x != minus_y;
    if u8::from(minus_product) + u8::from(minus_addend) + u8::from(inst.has(M::Po)) > 1 {
        let rule = "allows only one of `.po`, a negated product and a negated addend";
        l.invalid(format!("`{}` {rule}", inst.name()), inst.syntax.span());
    }
    let [_, x_signed, y_signed] = signs(inst);
    let signed = x_signed || y_signed || minus_product || minus_addend;
    let (x, y) = (read_part(l, x, x_signed), read_part(l, y, y_signed));
    let mut product = l.mul(x, y);
    if inst.has(M::Sat) && !x_signed && !y_signed {
        product = l.min_u(product, HUGE);
    }
    let addend = l.read(addend, Type::U32);
    let addend = widen(l, addend, signed);
    let sum = match (minus_product, minus_addend) {
        (true, _) => l.sub(addend, product),
        (_, true) => l.sub(product, addend),
        _ => l.add(product, addend),
    };
    let sum = l.add(sum, u64::from(inst.has(M::Po)));
    let scaled = l.shr_s(sum, inst.choose(&[(M::Shr7, 7), (M::Shr15, 15)]).unwrap_or(0));
    let result = if inst.has(M::Sat) { saturate(l, scaled, 32, signed) } else { scaled };
    l.define(inst, Type::U32, result);
}

/// A SIMD operand without its selector, and the lanes that it names, from lane 0 up. A source
/// names one of both sources' lanes for each; the result names some of its own.
fn split_lanes(l: &mut Lowering, inst: &Inst, index: u32, lanes: u32) -> (Operand, Vec<u32>) {
    let operand = &inst.operands[index as usize];
    let (register, selector) = split(operand);
    let chosen = selector.and_then(|Selector { bits, indices }| {
        let fits = match index {
            0 => indices.is_sorted_by(|a, b| a < b) && indices.iter().all(|&lane| lane < lanes),
            _ => indices.len() == lanes as usize && indices.iter().all(|&lane| lane < 2 * lanes),
        };
        let example =
            if lanes == 2 { "a selector such as `.h10`" } else { "a selector such as `.b3210`" };
        if fits && bits * lanes == 32 { Some(indices) } else { l.bad_operand(example, operand) }
    });
    let first = if index == 2 { lanes } else { 0 };
    (register, chosen.unwrap_or_else(|| (first..first + lanes).collect()))
}

fn simd(l: &mut Lowering, inst: &Inst, lanes: u32) {
    let bits = Ty::B32.bits() / lanes;
    let [signed, x_signed, y_signed] = signs(inst);
    let [(destination, mask), (x, x_lanes), (y, y_lanes)] =
        [0, 1, 2].map(|index| split_lanes(l, inst, index, lanes));
    let words = [x, y].map(|register| l.read(&register, Type::U32));
    let mut result = l.source(inst, 3, Type::U32);
    for lane in mask {
        let [x, y] = [(&x_lanes, x_signed), (&y_lanes, y_signed)].map(|(sources, signed)| {
            let source = sources[lane as usize];
            extract(l, words[(source / lanes) as usize], source % lanes * bits, bits, signed)
        });
        let mut part = primary(l, inst, x, y);
        if inst.has(M::Sat) {
            part = saturate(l, part, bits, signed);
        }
        result = match inst.has(M::Add) {
            true => l.add(result, part),
            false => insert(l, result, part, lane * bits, bits),
        };
    }
    l.write(&destination, Type::U32, result);
}
