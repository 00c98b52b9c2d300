//! Products with a sparse A: `mma.sp`, and the sums of `wgmma.mma_async.sp`.
//!
//! A stores two of each four *units*: halves of a word for elements of 16 or 32 bits, else bytes. Two bits of
//! metadata give each one's place. For each word of A, the units of B at those places are gathered into a
//! word too. Filling A with zeros instead would turn an infinity of B that is never picked into a NaN.

use super::Shape;
use super::arithmetic::{read_accumulators, register_type, stored, terms, write_sums};
use crate::front::lower::{Fit, Inst, Lowering, Type};
use crate::ir::{Build, Builder, Terms, Value, Values};

pub(super) struct Sparse {
    terms: Terms,
    unit_bits: u32,
    /// For each of the thread's two rows: its stored words, and the metadata of each.
    rows: [(Values, Values); 2],
}

impl Sparse {
    /// `a` holds the registers of A. The operand `metadata` comes before the selector.
    pub(super) fn gather(
        l: &mut Lowering,
        inst: &Inst,
        types: [Type; 2],
        a: &[Value],
        metadata: usize,
    ) -> Self {
        let (unit_bits, steps) = (types[0].bits.clamp(8, 16), a.len() / 2);
        let lanes_used = steps * 16 / unit_bits as usize;
        let (data, selector) = (l.source(inst, metadata, Type::B32), &inst.operands[metadata + 1]);
        let mut first = l.immediate(selector).min(4) as usize * lanes_used;
        if first >= 4 {
            l.invalid(format!("this shape's selector is below {}", 4 / lanes_used), selector.span);
            first = 0;
        }
        let lane = l.lane_id();
        let group = l.and(lane, 28);
        let all = l.exchange_aligned(&[data], &[group], 4);
        let rows = [0, 1].map(|tile| {
            let own: Values = a[tile..].iter().step_by(2).copied().collect();
            let places = (0..4 * steps as u32).map(|word| match unit_bits {
                16 => l.field(all[first + word as usize / 4], 16 * tile as u32 + word % 4 * 4, 4),
                _ => l.field(all[first + word as usize / 4 * 2 + tile], word % 4 * 8, 8),
            });
            let places = places.collect();
            (l.exchange_aligned(&own, &[group], 4), places)
        });
        Self { terms: terms(inst, types[0], types[1]), unit_bits, rows }
    }

    pub(super) fn unit_bytes(&self) -> u32 {
        self.unit_bits / 8
    }

    /// The elements of D. `unit` gives, from the thread's own column of this number, the unit at a place.
    pub(super) fn sums(
        &self,
        b: &mut Builder,
        accumulators: &[Value],
        mut unit: impl FnMut(&mut Builder, usize, Value) -> Value,
    ) -> Values {
        let (terms, units) = (self.terms, 32 / self.unit_bits);
        let nothing = vec![terms.nothing(b); accumulators.len()];
        let sums = b.count_to(self.rows[0].0.len() as u32, &nothing, |b, word, sums| {
            let rows = self.rows.each_ref().map(|(words, metadata)| {
                let (own, metadata, first) = (
                    b.pick(word, words),
                    b.pick(word, metadata),
                    b.mul(word, 2 * u64::from(units)),
                );
                let places = (0..units).map(|index| {
                    let (chunk, within) =
                        (b.add(first, u64::from(index / 2 * 4)), b.field(metadata, 2 * index, 2));
                    b.add(chunk, within)
                });
                (Values::from_iter(places), terms.a.unpack(b, own))
            });
            let add = |(index, &sum): (usize, &Value)| {
                let (places, row) = &rows[index / 2 % 2];
                let gathered = (0..).zip(places).fold(b.word(0), |all, (number, &place)| {
                    let own = unit(b, index / 4 * 2 + index % 2, place);
                    let placed = b.shl(own, number * u64::from(self.unit_bits));
                    b.or(all, placed)
                });
                let column = terms.b.unpack(b, gathered);
                terms.add(b, sum, row, &column)
            };
            sums.iter().enumerate().map(add).collect()
        });
        sums.into_iter().zip(accumulators).map(|(sum, &c)| terms.accumulate(b, sum, c)).collect()
    }
}

pub(super) fn multiply(l: &mut Lowering, inst: &Inst) {
    let types = [1, 2].map(|index| stored(inst, inst.types[index]));
    // A has half the steps of B, in two tiles.
    let registers = super::product::steps(Shape::of(inst), types[0]);
    let [a, b] = [0, 1].map(|side| {
        l.read_vector(&inst.operands[side + 1], register_type(types[side]), registers, Fit::Exact)
    });
    let (sparse, lane) = (Sparse::gather(l, inst, types, &a, 4), l.lane_id());
    let [_, column_lanes @ ..] = l.factor_lanes(lane);
    let columns = column_lanes.map(|lane| l.exchange_aligned(&b, &[lane], 4));
    let (accumulators, bits) =
        (read_accumulators(l, &inst.operands[3], inst.types[3], 4), sparse.unit_bits);
    let sums = sparse.sums(l, &accumulators, |b, column, place| {
        let start = b.mul(place, u64::from(bits));
        let (index, start) = (b.shr_u(start, 5), b.and(start, 31));
        let word = b.pick(index, &columns[column]);
        let shifted = b.shr_u(word, start);
        b.field(shifted, 0, bits)
    });
    write_sums(l, inst, &sums);
}
