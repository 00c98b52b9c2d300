//! Goes through the box of a tensor copy, in the order in which it lies in shared memory.
//!
//! The box is made of rows along dimension 0. The other dimensions count like the wheels of an odometer: in
//! a tiled copy each wheel goes through the box, and under `im2col` through the pixels of an image.

use super::swizzle;
use crate::front::lower::{Fit, Inst, Lowering, Modifier as M, Type};
use crate::front::syntax::ast::OperandKind;
use crate::ir::{Access, Build, Builder, Op, Space, Ty, Value};
use crate::tensor_map::{self as map, TYPES};

/// One dimension after the first.
struct Wheel {
    first: Value,
    /// What it comes round to, once it has got to `end`.
    restart: Value,
    end: Value,
    step: Value,
    /// What is added to it for an access.
    offset: Value,
}

pub(super) struct Walk {
    /// The map's space and address.
    map: (Space, Value),
    pointer: Ty,
    first_column: Value,
    wheels: Vec<Wheel>,
    rows: Value,
    /// The four rows of a gather or a scatter.
    chosen_rows: Option<Vec<Value>>,
}

/// 16 bytes of a row.
pub(super) struct Chunk {
    pub(super) shared: Value,
    pub(super) global: Value,
    /// Whether all of it is inside the tensor, and aligned.
    pub(super) is_whole: Value,
    /// The first byte that is inside, and the one after the last.
    inside: [Value; 2],
}

impl Chunk {
    /// Runs `body` with the offset and the global address of each element that is inside.
    pub(super) fn each_element(
        &self,
        b: &mut Builder,
        bytes: u32,
        body: impl FnOnce(&mut Builder, Value, Value),
    ) {
        let length = b.sub(self.inside[1], self.inside[0]);
        b.for_each_below(length, bytes, |b, done| {
            let offset = b.add(self.inside[0], done);
            let wide = b.resize(offset, b.ty(self.global));
            let global = b.add(self.global, wide);
            body(b, offset, global);
        });
    }
}

impl Walk {
    /// The operand `index` is `[map, {coordinates}]`.
    pub(super) fn read(l: &mut Lowering, inst: &Inst, index: usize) -> Self {
        l.swizzles = true;
        let rank = inst.pick(&[(M::D1, 1), (M::D2, 2), (M::D3, 3), (M::D4, 4), (M::D5, 5)]);
        let (is_chosen, is_im2col) =
            (inst.has_any(&[M::Gather4, M::Scatter4]), inst.has_any(&[M::Im2col, M::Im2colNoOffs]));
        if (is_chosen && rank != 2) || (is_im2col && rank < 3) {
            l.invalid("this mode does not take a tensor of this rank", inst.syntax.span());
        }
        let (operand, count, zero) =
            (&inst.operands[index], if is_chosen { 5 } else { rank }, l.word(0));
        let (map, coordinates) = match &operand.kind {
            OperandKind::Bracketed(parts) if parts.len() == 2 => {
                (l.tensor_map(&parts[0]), l.read_vector(&parts[1], Type::S32, count, Fit::Exact))
            }
            _ => {
                l.bad_operand::<()>("`[map, {coordinates}]`", operand);
                ((Space::Shared, zero), vec![zero; count])
            }
        };
        let offsets = match inst.has(M::Im2col) {
            true => l.read_vector(&inst.operands[3], Type::U16, rank - 2, Fit::Exact),
            false => Vec::new(),
        };
        let chosen_rows = is_chosen.then(|| coordinates[1..].to_vec());
        let rows = l.word(if is_chosen { 4 } else { 1 });
        let mut walk = Self {
            map,
            pointer: l.kernel.pointer,
            first_column: coordinates[0],
            wheels: Vec::new(),
            rows,
            chosen_rows,
        };
        for (dimension, &first) in (1..rank as u32).zip(&coordinates[1..]) {
            let step = walk.field(l, map::STEPS + dimension);
            let (step, offset) =
                (l.max_u(step, 1), offsets.get(dimension as usize - 1).copied().unwrap_or(zero));
            let (restart, end) = if is_im2col && (dimension as usize) < rank - 1 {
                let bits = map::corner_bits(rank);
                let [lower, upper] = [0, 1].map(|corner| {
                    let word = walk.field(l, map::CORNERS + corner);
                    l.signed_field(word, (dimension - 1) * bits, bits)
                });
                let size = walk.field(l, map::SIZE + dimension);
                (lower, l.add(size, upper))
            } else if is_im2col || is_chosen {
                (zero, l.word(i32::MAX as u32))
            } else {
                let side = walk.box_side(l, dimension);
                let (most, end) = (l.add(side, step), l.add(first, side));
                let most = l.sub(most, 1);
                let count = l.div_u(most, step);
                walk.rows = l.mul(walk.rows, count);
                (first, end)
            };
            walk.wheels.push(Wheel { first, restart, end, step, offset });
        }
        if is_im2col {
            walk.rows = walk.box_side(l, 1);
        }
        // No box is larger than shared memory, whatever bytes are taken for a map.
        walk.rows = l.min_u(walk.rows, 1 << 14);
        walk
    }

    fn load(&self, b: &mut Builder, word: u32, bytes: u8) -> Value {
        let address = b.add(self.map.1, 4 * u64::from(word));
        b.load(Access::of(self.map.0, bytes), address)[0]
    }

    pub(super) fn field(&self, b: &mut Builder, word: u32) -> Value {
        self.load(b, word, 4)
    }

    fn box_side(&self, b: &mut Builder, dimension: u32) -> Value {
        let side = self.field(b, map::BOX + dimension);
        b.min_u(side, 1024)
    }

    /// Runs `body` on each chunk of a box that starts at the shared address `start`. Gives the box's bytes.
    pub(super) fn each_chunk(
        &self,
        b: &mut Builder,
        start: Value,
        body: impl FnOnce(&mut Builder, &Chunk),
    ) -> Value {
        let shifts = TYPES.iter().rfold(0, |all, (_, bytes)| all << 2 | bytes.ilog2());
        let (shifts, code, mode) =
            (b.word(shifts), self.field(b, map::TYPE), self.field(b, map::SWIZZLE));
        let (place, mode, zero) = (b.shl(code, 1), b.and(mode, 3), b.word(0));
        let place = b.and(place, 31);
        let shift = b.shr_u(shifts, place);
        let (shift, columns) = (b.and(shift, 3), self.box_side(b, 0));
        let row_bytes = b.shl(columns, shift);

        // The bytes of each row that lie inside the tensor.
        let (size, first, wide_columns) = (
            self.field(b, map::SIZE),
            b.sign_extend(self.first_column),
            b.resize(columns, Ty::B64),
        );
        let size = b.resize(size, Ty::B64);
        let inside = [b.neg(first), b.sub(size, first)].map(|edge| {
            let edge = b.max_s(edge, 0);
            let edge = b.min_s(edge, wide_columns);
            let edge = b.low(edge);
            b.shl(edge, shift)
        });
        let (tensor, skipped) = (self.load(b, map::ADDRESS, 8), b.shl(first, shift));
        let origin = b.add(tensor, skipped);
        let dimensions: Vec<_> = (1..=self.wheels.len() as u32)
            .map(|at| {
                (
                    self.field(b, map::SIZE + at),
                    self.load(b, map::STRIDES + 2 * (at - 1), 8),
                    b.add_var(Ty::B32),
                )
            })
            .collect();
        self.wheels.iter().zip(&dimensions).for_each(|(wheel, &(.., var))| b.set(var, wheel.first));

        b.for_each_below(self.rows, 1, |b, row| {
            let (mut global, mut is_inside, mut carries) =
                (origin, b.boolean(true), b.boolean(true));
            for (wheel, &(size, stride, var)) in self.wheels.iter().zip(&dimensions) {
                let now = b.get(var);
                let own = self.chosen_rows.as_ref().map_or(now, |rows| b.pick(row, rows));
                let index = b.add(own, wheel.offset);
                let (is_below, is_natural, index) =
                    (b.lt_u(index, size), b.ge_s(index, 0), b.resize(index, Ty::B64));
                let (is_within, offset) = (b.and(is_below, is_natural), b.mul(index, stride));
                (is_inside, global) = (b.and(is_inside, is_within), b.add(global, offset));

                let next = b.add(now, wheel.step);
                let comes_round = b.ge_s(next, wheel.end);
                let next = b.select(comes_round, wheel.restart, next);
                let next = b.select(carries, next, now);
                b.set(var, next);
                carries = b.and(carries, comes_round);
            }
            let inside = inside.map(|edge| b.select(is_inside, edge, 0));
            let (before, global) = (b.mul(row, row_bytes), b.resize(global, self.pointer));
            let (first, low) = (b.add(start, before), b.resize(global, Ty::B32));
            let misalignment = b.and(low, 15);
            b.for_each_below(row_bytes, 16, |b, byte| {
                let inside = inside.map(|edge| {
                    let edge = b.max_u(edge, byte);
                    let edge = b.sub(edge, byte);
                    b.min_u(edge, 16)
                });
                let (length, address, offset) =
                    (b.sub(inside[1], inside[0]), b.add(first, byte), b.resize(byte, self.pointer));
                let (length, global) = (b.sub(length, misalignment), b.add(global, offset));
                let global = b.push(Op::ToGeneric(Space::Global), self.pointer, &[global]);
                let chunk = Chunk {
                    shared: swizzle(b, address, mode, zero),
                    global,
                    is_whole: b.eq(length, 16),
                    inside,
                };
                body(b, &chunk);
            });
        });
        b.mul(self.rows, row_bytes)
    }
}
