//! Matrices in shared memory, as the descriptors of `wgmma` and `tcgen05` lay them out.
//!
//! A *line* is a row of A or a column of B. A matrix is made of atoms of 8 rows, each as wide as the swizzle,
//! or 16 bytes without one. In a K-major matrix such a row is part of a line. In a transposed one it holds
//! one element of several lines.

use crate::front::lower::instructions::tensor_maps::swizzle;
use crate::ir::{Access, Build, Builder, Space, Value};

#[derive(Clone, Copy)]
pub(super) struct Matrix {
    start: Value,
    leading: Value,
    stride: Value,
    /// An atom is `16 << mode` bytes wide.
    mode: Value,
    /// The row of 128 bytes at which the swizzle's pattern starts.
    base: Value,
    is_transposed: Value,
}

impl Matrix {
    pub(super) fn new(b: &mut Builder, [low, high]: [Value; 2], is_transposed: Value) -> Self {
        let [start, leading, stride] = [(low, 0), (low, 16), (high, 0)].map(|(word, start)| {
            let units = b.field(word, start, 14);
            b.shl(units, 4)
        });
        // The codes 1, 2 and 3 stand for 128, 64 and 32 bytes.
        let code = b.shr_u(high, 30);
        let negated = b.neg(code);
        Self {
            start,
            leading,
            stride,
            mode: b.and(negated, 3),
            base: b.field(high, 17, 3),
            is_transposed,
        }
    }

    /// The address of a byte, by its place along the atoms' rows and the number of its row.
    fn address(self, b: &mut Builder, byte: Value, row: Value, pitches: [Value; 2]) -> Value {
        let (width_bits, in_atom, atom_down) =
            (b.add(self.mode, 4), b.and(row, 7), b.shr_u(row, 3));
        let atom_across = b.shr_u(byte, width_bits);
        let before = b.shl(atom_across, width_bits);
        let terms = [
            b.sub(byte, before),
            b.shl(in_atom, width_bits),
            b.mul(atom_across, pitches[0]),
            b.mul(atom_down, pitches[1]),
        ];
        let address = terms.into_iter().fold(self.start, |sum, term| b.add(sum, term));
        swizzle(b, address, self.mode, self.base)
    }

    /// The address of byte number `byte` of a K-major line.
    pub(super) fn along_line(self, b: &mut Builder, line: Value, byte: Value) -> Value {
        self.address(b, byte, line, [self.leading, self.stride])
    }

    /// Element `k` of a line, for elements of so many bytes.
    pub(super) fn element(self, b: &mut Builder, line: Value, k: Value, bytes: u32) -> Value {
        let address = b.fork(self.is_transposed, |b, is_transposed| {
            let byte = b.mul(if is_transposed { line } else { k }, u64::from(bytes));
            if !is_transposed {
                return smallvec::smallvec![self.along_line(b, line, byte)];
            }
            let is_plain = b.eq(self.mode, 0);
            let pitches = [
                b.select(is_plain, self.stride, self.leading),
                b.select(is_plain, self.leading, self.stride),
            ];
            smallvec::smallvec![self.address(b, byte, k, pitches)]
        });
        b.load(Access::of(Space::Shared, bytes as u8), address[0])[0]
    }

    /// Word number `word` of a line.
    pub(super) fn word(self, b: &mut Builder, line: Value, word: Value, bytes: u32) -> Value {
        let gather = |b: &mut Builder| {
            let (matrix, first) = (
                Self { is_transposed: b.boolean(true), ..self },
                b.mul(word, u64::from(4 / bytes)),
            );
            [(0..4 / bytes).fold(b.word(0), |all, index| {
                let k = b.add(first, u64::from(index));
                let element = matrix.element(b, line, k, bytes);
                let placed = b.shl(element, u64::from(8 * bytes * index));
                b.or(all, placed)
            })]
        };
        let [word] = b.branch(self.is_transposed, gather, |b| {
            let byte = b.shl(word, 2);
            let address = self.along_line(b, line, byte);
            [b.load(Access::of(Space::Shared, 4), address)[0]]
        });
        word
    }
}
