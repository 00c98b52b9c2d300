//! Sparse factors, and `mma.sp`.

use fastrand::Rng;

use crate::fragments::{A, B, SUMS, fragments};
use crate::kernel::{Kernel, load, registers, store};
use crate::matrix::{self, Matrix, bits_of, dimensions, stored, words};

pub struct Sparse {
    /// With zeros for the elements that are left out.
    pub dense: Matrix,
    pub kept: Matrix,
    /// A word for each thread. Those that the selector passes by are noise.
    pub metadata: Vec<u8>,
    pub selector: usize,
}

impl Sparse {
    pub fn random(rng: &mut Rng, ty: &str, rows: usize, k: usize) -> Self {
        let (bits, unit) = (bits_of(ty), bits_of(ty).clamp(8, 16));
        let (chunk, mut dense) = (4 * unit / bits, matrix::random(rng, ty, rows, k));
        let lanes = k / chunk / 4;
        let selector = rng.usize(..4 / lanes);
        let mut metadata: Vec<u32> = (0..2 * rows).map(|_| rng.u32(..)).collect();
        let mut kept = vec![Vec::new(); rows];
        for (row, elements) in dense.iter_mut().enumerate() {
            for (number, elements) in elements.chunks_mut(chunk).enumerate() {
                // A tf32 is two units.
                let pairs = [[0, 1], [2, 3], [0, 2], [0, 3], [1, 2], [1, 3]];
                let units = pairs[rng.usize(..if bits == 32 { 2 } else { 6 })];
                for (index, element) in elements.iter_mut().enumerate() {
                    match units.contains(&(index * bits / unit)) {
                        true => kept[row].push(*element),
                        false => *element = 0,
                    }
                }
                let (lane, nibble) = match unit {
                    16 => (number / 4, row / 8 % 2 * 4 + number % 4),
                    _ => (number / 8 * 2 + row / 8 % 2, number % 8),
                };
                let word = &mut metadata[row / 16 * 32 + row % 8 * 4 + selector * lanes + lane];
                *word = *word & !(15 << (4 * nibble))
                    | ((units[0] | units[1] << 2) as u32) << (4 * nibble);
            }
        }
        Self { dense, kept, metadata: words(metadata), selector }
    }
}

#[test]
fn each_shape_and_type() {
    let mut rng = Rng::with_seed(2);
    for form in [
        "m16n8k16.row.col.f16.f16.f16.f16",
        "m16n8k32.row.col.f32.bf16.bf16.f32",
        "m16n8k8.row.col.f32.tf32.tf32.f32",
        "m16n8k16.row.col.f32.tf32.tf32.f32",
        "m16n8k64.row.col.f32.e4m3.e5m2.f32",
        "m16n8k64.row.col.f32.e2m1.e3m2.f32.kind::f8f6f4",
        "m16n8k32.row.col.s32.s8.u8.s32.satfinite",
        "m16n8k64.row.col.s32.u8.s8.s32",
        "m16n8k64.row.col.s32.s4.u4.s32",
        "m16n8k128.row.col.s32.u4.s4.s32",
    ] {
        let parts: Vec<_> = form.split('.').map(|part| stored(form, part)).collect();
        let [m, n, k] = dimensions(parts[0]);
        let a = Sparse::random(&mut rng, parts[4], m, k);
        let (b, c) =
            (matrix::random(&mut rng, parts[5], k, n), matrix::random(&mut rng, parts[6], m, n));
        let (wanted, _) = fragments(SUMS, parts[3], &matrix::product(form, &a.dense, &b, &c));
        let operands = [
            fragments(A, parts[4], &a.kept),
            fragments(B, parts[5], &b),
            fragments(SUMS, parts[6], &c),
        ];
        let counts = [("a", operands[0].1), ("b", operands[1].1), ("c", operands[2].1), ("e", 1)];
        let [ra, rb, rc, _] = counts.map(|(name, count)| registers(name, count));
        let body = format!(
            "{} mma.sp::ordered_metadata.sync.aligned.{form} {rc}, {ra}, {rb}, {rc}, %e0, {}; {}",
            counts.map(|(name, count)| load(name, count)).concat(),
            a.selector,
            store("c", operands[2].1),
        );
        let inputs = [&operands[0].0[..], &operands[1].0, &operands[2].0, &a.metadata];
        Kernel { body: &body, ..Kernel::WARP }.gives(form, inputs, &wanted);
    }
}
