//! Matrices in shared memory, in the ISA's "canonical layouts".

use fastrand::Rng;

use crate::matrix::{Matrix, bits_of, pack, transposed};

/// Where a swizzle of so many bytes puts an address.
pub fn swizzled(address: usize, swizzle: usize) -> usize {
    address ^ (address / 128 % (swizzle / 16).max(1) * 16)
}

/// Appends a matrix to an image of shared memory, and gives its descriptor for `wgmma`, as if the image were
/// at address 0. `lines` are the rows of A, or the columns of B.
pub fn append(
    rng: &mut Rng,
    image: &mut Vec<u8>,
    (ty, lines): (&str, &Matrix),
    swizzle: usize,
    is_transposed: bool,
) -> u64 {
    let rows = if is_transposed { &transposed(lines) } else { lines };
    let (start, width) = (image.len(), swizzle.max(16));
    let atoms_across = (rows[0].len() * bits_of(ty) / 8).div_ceil(width);
    let across = 8 * width * rng.usize(1..3);
    let down = across * atoms_across;
    let end = start + down * rows.len() / 8;
    image.resize_with(end.next_multiple_of(1024), || rng.u8(..));
    for (row, elements) in rows.iter().enumerate() {
        for (at, byte) in pack(ty, elements.iter().copied()).into_iter().enumerate() {
            let address =
                start + row / 8 * down + row % 8 * width + at / width * across + at % width;
            image[swizzled(address, swizzle)] = byte;
        }
    }
    let [leading, stride] =
        if is_transposed && swizzle == 0 { [down, across] } else { [across, down] };
    let mode = [0, 128, 64, 32].iter().position(|&bytes| bytes == swizzle).unwrap();
    (start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | mode << 62) as u64
}

/// Puts a descriptor in `%wide{register}`, moved to where the image lies.
pub fn relocate(register: usize, descriptor: u64) -> String {
    format!("shr.u32 %r0, %room, 4; mad.wide.u32 %wide{register}, %r0, 1, {descriptor:#x};")
}
