//! `mma` with block scaling.

use fastrand::Rng;

use crate::fragments::{A, B, SUMS, fragments};
use crate::kernel::{Kernel, load, store};
use crate::matrix::{self, dimensions, pack, scaled, stored};

/// A scale of 1, 2 or 4, or for a ue4m3 up to 7, and its byte.
pub fn random_scale(rng: &mut Rng, ty: &str) -> (i64, u8) {
    let (power, number) = (rng.u8(..3), rng.i64(1..8));
    if ty == "ue8m0" {
        (1 << power, 127 + power)
    } else {
        (number, pack("e4m3", [number].into_iter())[0])
    }
}

#[test]
fn each_kind_and_selector() {
    let mut rng = Rng::with_seed(3);
    for (form, blocks) in [
        ("m16n8k32.row.col.f32.e4m3.e2m1.f32.ue8m0.kind::mxf8f6f4", 1),
        ("m16n8k64.row.col.f32.e2m1.e2m1.f32.ue8m0.kind::mxf4", 2),
        ("m16n8k64.row.col.f32.e2m1.e2m1.f32.ue4m3.kind::mxf4nvf4", 4),
    ] {
        let parts: Vec<_> = form.split('.').map(|part| stored(form, part)).collect();
        let [m, n, k] = dimensions(parts[0]);
        let [a, b, c] = [(4, m, k), (5, k, n), (6, m, n)]
            .map(|(ty, rows, columns)| matrix::random(&mut rng, parts[ty], rows, columns));
        // Each lane has four bytes for A, then four for B.
        let (scales, bytes): (Vec<_>, Vec<_>) =
            (0..32 * 8).map(|_| random_scale(&mut rng, parts[7])).unzip();
        let [byte_a, byte_b] = [(); 2].map(|()| rng.usize(..4 / blocks) * blocks);
        let (pair, member) = (rng.usize(..2), rng.usize(..4));
        let block = |along: usize| along * blocks / k;
        let full_a = scaled(&a, |row, along| {
            scales[8 * (row % 8 * 4 + 2 * pair + row / 8) + byte_a + block(along)]
        });
        let full_b = scaled(&b, |along, column| {
            scales[8 * (column * 4 + member) + 4 + byte_b + block(along)]
        });
        let (wanted, _) = fragments(SUMS, "f32", &matrix::product(form, &full_a, &full_b, &c));
        let body = format!(
            "{} mma.sync.aligned.{form}.block_scale.scale_vec::{blocks}X {{%c0, %c1, %c2, %c3}},
                {{%a0, %a1, %a2, %a3}}, {{%b0, %b1}}, {{%c0, %c1, %c2, %c3}},
                %e0, {{{byte_a}, {pair}}}, %e1, {{{byte_b}, {member}}}; {}",
            [load("a", 4), load("b", 2), load("c", 4), load("e", 2)].concat(),
            store("c", 4),
        );
        let [a, b, c] =
            [fragments(A, parts[4], &a), fragments(B, parts[5], &b), fragments(SUMS, "f32", &c)];
        Kernel { body: &body, ..Kernel::WARP }.gives(form, [&a.0, &b.0, &c.0, &bytes], &wanted);
    }
}
