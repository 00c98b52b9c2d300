//! Computes 64-bit integers as pairs of words.
//!
//! It leaves `B64` values that are only packed, taken apart and moved. The emitter makes those vectors.
//!
//! ```text
//! z = x + y     becomes     low = low(x) + low(y); z = pack(low, high(x) + high(y) + (low < low(x)))
//! ```

use smallvec::smallvec;

use crate::Feature;
use crate::front::Kernel;
use crate::ir::Scalar::*;
use crate::ir::{Build, Builder, Function, Op, Scalar, Ty, Value, rewrite};
use crate::passes::optimize::tidy;

/// The low word, and the high one.
type Pair = [Value; 2];

pub(crate) fn split_into_words(kernel: &Kernel, function: Function) -> Function {
    if kernel.target.has(Feature::ShaderInt64) {
        return function;
    }
    tidy(rewrite(&function, |b, old, args| {
        let Op::Scalar(op) = function[old].op else { return None };
        let (first, last) = (args[0], args[args.len() - 1]);
        let [low, high] = match op {
            Low | High | Pack | Float(_) => return None,
            SignExtend => [first, b.shr_s(first, 31)],
            Select if b.ty(last) == Ty::B64 => {
                let (x, y) = (words(b, args[1]), words(b, last));
                select(b, first, x, y)
            }
            _ if b.ty(first) != Ty::B64 => return None,
            Shl | ShrU | ShrS => {
                let x = words(b, first);
                shift(b, op, x, last)
            }
            _ => {
                let (x, y) = (words(b, first), words(b, last));
                if function[old].ty == Ty::Bool {
                    return Some(smallvec![compare(b, op, x, y)]);
                }
                compute(b, op, x, y)
            }
        };
        Some(smallvec![b.pack(low, high)])
    }))
}

fn words(b: &mut Builder, x: Value) -> Pair {
    [b.low(x), b.high(x)]
}

fn select(b: &mut Builder, condition: Value, x: Pair, y: Pair) -> Pair {
    [0, 1].map(|word| b.select(condition, x[word], y[word]))
}

fn compare(b: &mut Builder, op: Scalar, x: Pair, y: Pair) -> Value {
    let (by_high, by_low) = match op {
        Eq | Ne => {
            let each = [0, 1].map(|word| b.scalar(op, &[x[word], y[word]]));
            return b.scalar(if op == Eq { And } else { Or }, &each);
        }
        LtU | LeU => (LtU, op),
        LtS => (LtS, LtU),
        LeS => (LtS, LeU),
        other => unreachable!("{other:?} is no comparison"),
    };
    let (low, high) = (b.scalar(by_low, &[x[0], y[0]]), b.scalar(by_high, &[x[1], y[1]]));
    let is_tie = b.eq(x[1], y[1]);
    b.select(is_tie, low, high)
}

fn compute(b: &mut Builder, op: Scalar, x: Pair, y: Pair) -> Pair {
    match op {
        And | Or | Xor => [0, 1].map(|word| b.scalar(op, &[x[word], y[word]])),
        Not => x.map(|word| b.not(word)),
        Add | Sub => {
            let [low, high] = [0, 1].map(|word| b.scalar(op, &[x[word], y[word]]));
            let carries = if op == Add { b.lt_u(low, x[0]) } else { b.lt_u(x[0], y[0]) };
            let carry = b.resize(carries, Ty::B32);
            [low, b.scalar(op, &[high, carry])]
        }
        Mul => {
            let (first, second) = (b.mul(x[0], y[1]), b.mul(x[1], y[0]));
            let (crossed, carried) = (b.add(first, second), b.mul_high_u(x[0], y[0]));
            [b.mul(x[0], y[0]), b.add(crossed, carried)]
        }
        MinU | MinS | MaxU | MaxS => {
            let is_less = compare(b, if matches!(op, MinU | MaxU) { LtU } else { LtS }, x, y);
            if matches!(op, MinU | MinS) {
                select(b, is_less, x, y)
            } else {
                select(b, is_less, y, x)
            }
        }
        DivU => divide(b, x, y)[0],
        RemU => divide(b, x, y)[1],
        DivS => {
            let signs = [x, y].map(|operand| b.shr_s(operand[1], 31));
            let (x, y) = (negate_by(b, x, signs[0]), negate_by(b, y, signs[1]));
            let (size, sign) = (divide(b, x, y)[0], b.xor(signs[0], signs[1]));
            negate_by(b, size, sign)
        }
        other => unreachable!("{other:?} has no form of 64 bits"),
    }
}

/// `x`, negated if `sign` is all ones.
fn negate_by(b: &mut Builder, x: Pair, sign: Value) -> Pair {
    let flipped = compute(b, Xor, x, [sign; 2]);
    compute(b, Sub, flipped, [sign; 2])
}

/// The amount is below 64.
fn shift(b: &mut Builder, op: Scalar, [low, high]: Pair, amount: Value) -> Pair {
    let (is_far, within) = (b.ge_u(amount, 32), b.and(amount, 31));
    // The word that bits leave, and the one that they enter.
    let ((giver, taker), (along, back)) =
        if op == Shl { ((low, high), (Shl, ShrU)) } else { ((high, low), (ShrU, Shl)) };
    // Two steps, since a shift by 32 is undefined.
    let (one, rest) = (b.word(1), b.xor(within, 31));
    let handed = b.scalar(back, &[giver, one]);
    let (handed, own) = (b.scalar(back, &[handed, rest]), b.scalar(along, &[taker, within]));
    let (shifted, joined) = (b.scalar(op, &[giver, within]), b.or(own, handed));
    let emptied = if op == ShrS { b.shr_s(high, 31) } else { b.word(0) };
    let [giver, taker] = select(b, is_far, [emptied, shifted], [shifted, joined]);
    if op == Shl { [giver, taker] } else { [taker, giver] }
}

/// The quotient and the remainder. Most 64-bit divisions are of small numbers; the rest go a bit at a time.
fn divide(b: &mut Builder, x: Pair, y: Pair) -> [Pair; 2] {
    let (highs, zero, one) = (b.or(x[1], y[1]), b.word(0), b.word(1));
    let are_words = b.eq(highs, 0);
    let by_words = |b: &mut Builder| {
        let divisor = b.max_u(y[0], 1);
        [b.div_u(x[0], divisor), zero, b.rem_u(x[0], divisor), zero]
    };
    // The dividend moves up into the remainder, and the quotient's bits take its place.
    let step = |b: &mut Builder, _, state: &[Value]| {
        let (next, overflows) = (b.shr_u(state[1], 31), b.lt_s(state[3], 0));
        let [mut whole, mut rest] = [0, 2].map(|at| shift(b, Shl, [state[at], state[at + 1]], one));
        rest[0] = b.or(rest[0], next);
        let reaches = compare(b, LeU, y, rest);
        let (fits, less) = (b.or(overflows, reaches), compute(b, Sub, rest, y));
        let bit = b.resize(fits, Ty::B32);
        whole[0] = b.or(whole[0], bit);
        [whole, select(b, fits, less, rest)].concat()
    };
    let by_bits = |b: &mut Builder| {
        let state = b.count_to(64, &[x[0], x[1], zero, zero], step);
        std::array::from_fn(|at| state[at])
    };
    let all = b.branch(are_words, by_words, by_bits);
    [[all[0], all[1]], [all[2], all[3]]]
}
