//! `ldmatrix` and `stmatrix` on elements of 8 bits or fewer. Lane `r` gives the address of row `r`.

use fastrand::Rng;

use crate::kernel::{Kernel, load, registers, stage, store, unstage};

const BYTES: usize = 32 * 16;
const OWN_ROW: &str = "mad.lo.u32 %r0, %t, 16, %room;";

fn noise(seed: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    (0..BYTES).map(|_| rng.u8(..)).collect()
}

#[test]
fn loads_widen_and_transpose() {
    let image = noise(16);
    for (form, bits) in [
        ("m8n16.x4.shared.b8x16.b6x16_p32", 6),
        ("m8n16.x4.shared.b8x16.b4x16_p64", 4),
        ("m16n16.x2.trans.shared.b8", 8),
        ("m16n16.x2.trans.shared.b8x16.b6x16_p32", 6),
    ] {
        let element = |index: usize| {
            let (lane, register, along) =
                (index / 16, index / 4 % 4, index / 16 % 4 * 4 + index % 4);
            let (row, column) = match form.contains("trans") {
                true => (register / 2 * 16 + along, lane / 4 + register % 2 * 8),
                false => (register * 8 + lane / 4, along),
            };
            let packed = u128::from_le_bytes(image[16 * row..][..16].try_into().unwrap());
            (packed >> (bits * column) & ((1 << bits) - 1)) as u8
        };
        let body = format!(
            "{} {OWN_ROW} ldmatrix.sync.aligned.{form} {}, [%r0]; {}",
            stage(BYTES),
            registers("d", 4),
            store("d", 4)
        );
        let wanted = Vec::from_iter((0..BYTES).map(element));
        Kernel { shared: BYTES, body: &body, ..Kernel::WARP }.gives(
            form,
            [&[], &image, &[], &[]],
            &wanted,
        );
    }
}

#[test]
fn stores_transpose() {
    let (fragments, mut wanted) = (noise(17), vec![0; BYTES]);
    for (index, &byte) in fragments.iter().enumerate() {
        // Each register is a 16 by 8 matrix, laid out as the sums of `mma` are.
        let (row, column) =
            crate::fragments::place(crate::fragments::SUMS, "u8", index / 16, index % 4);
        wanted[(index / 4 % 4 * 8 + column) * 16 + row] = byte;
    }
    let body = format!(
        "{} {OWN_ROW} stmatrix.sync.aligned.m16n8.x4.trans.shared.b8 [%r0], {}; bar.sync 0; {}",
        load("a", 4),
        registers("a", 4),
        unstage(BYTES)
    );
    Kernel { shared: BYTES, body: &body, ..Kernel::WARP }.gives(
        "stmatrix",
        [&fragments, &[], &[], &[]],
        &wanted,
    );
}
