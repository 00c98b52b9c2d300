//! `mma` with block scaling. Each block of `k` is a product of its own, which is scaled and then added.

use super::arithmetic::write_sums;
use super::product;
use crate::front::lower::{Fit, Inst, Lowering, Modifier as M, Type};
use crate::ir::numbers::{Arithmetic, Format, Operation, Routine};
use crate::ir::{Build, Builder, Op, Product, Ty, Value};

/// The f32 for the scale in the low byte of a word: a ue8m0, or a ue4m3 if `has_mantissa`.
pub(super) fn scale(b: &mut Builder, word: Value, has_mantissa: Value) -> Value {
    let (exponent, small) = (b.and(word, 0xff), b.and(word, 0x7f));
    let power = b.number(Routine::new(Operation::FromScale, Format::Bf16), &[exponent]);
    let (power, small) =
        (b.shl(power, 16), b.number(Routine::convert(Format::E4m3, Format::F32), &[small]));
    b.select(has_mantissa, small, power)
}

pub(super) fn add_scaled(
    b: &mut Builder,
    sum: Value,
    scales: [Value; 2],
    accumulator: Value,
) -> Value {
    let factor = b.number(Routine::arithmetic(Arithmetic::Mul, Format::F32), &scales);
    let term = b.number(Routine::arithmetic(Arithmetic::Mul, Format::F32), &[sum, factor]);
    b.number(Routine::arithmetic(Arithmetic::Add, Format::F32), &[term, accumulator])
}

pub(super) fn multiply(l: &mut Lowering, inst: &Inst) {
    let (whole, operands) = product::read(l, inst);
    let blocks = inst.choose(&[(M::Scale4X, 4), (M::KindMxf8f6f4, 1)]).unwrap_or(2);
    let (lane, has_mantissa, zero) = (l.lane_id(), l.boolean(inst.has(M::Ue4m3)), l.word(0));
    let [row_lane, even, odd] = l.factor_lanes(lane);
    // Of the pair that has A's scales, the first lane has those of the upper tile.
    let below = l.or(row_lane, 1);
    let [rows, columns] =
        [(4, [row_lane, below], 2), (6, [even, odd], 1)].map(|(operand, lanes, apart)| {
            let data = l.source(inst, operand, Type::B32);
            let ids = l.read_vector(&inst.operands[operand + 1], Type::U16, 2, Fit::Exact);
            let (start, offset) = (l.shl(ids[0], 3), l.mul(ids[1], apart));
            let (start, offset) = (l.and(start, 24), l.and(offset, 3));
            let lanes = lanes.map(|lane| l.or(lane, offset));
            let words = l.exchange_aligned(&[data], &lanes, 1);
            [0, 1].map(|index| l.shr_u(words[index], start))
        });
    let mut sums = operands[whole.factors()..].to_vec();
    for block in 0..blocks {
        let (step, product) =
            (block * 2 / blocks, if blocks == 1 { whole } else { Product { steps: 1, ..whole } });
        let mut factors = match blocks {
            1 => operands[..whole.factors()].to_vec(),
            _ => vec![operands[2 * step], operands[2 * step + 1], operands[4 + step]],
        };
        // Half a step lies in two lanes of each group. An e2m1 is finite, so zeros stand in for the others.
        if blocks == 4 {
            let half = l.field(lane, 1, 1);
            let is_own = l.eq(half, block as u64 % 2);
            factors[..2].iter_mut().for_each(|word| *word = l.select(is_own, *word, 0));
        }
        factors.extend([zero; 4]);
        let own = l.push_parts(Op::Product(product), &factors, Ty::B32, 4);
        for (index, sum) in sums.iter_mut().enumerate() {
            let scales = [rows[index / 2], columns[index % 2]].map(|word| {
                let byte = l.shr_u(word, 8 * block as u64);
                scale(l, byte, has_mantissa)
            });
            *sum = add_scaled(l, own[index], scales, *sum);
        }
    }
    write_sums(l, inst, &sums);
}
