//! `cuTensorMapEncode*`.

use cuda_api::types::Address;
use cuda_api::{In, Out, Result, Status, call, lacks, require, say};
use ptx2spv_runner::translator::tensor_map::{BYTES, TensorMap};

/// By `CUtensorMapDataType`. Those after these have less than a byte.
const TYPES: [&str; 13] = [
    "u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16", "f32.ftz", "tf32",
    "tf32.ftz",
];

/// What the two modes have in common. `layout` has the interleaving, the swizzle and the fill.
fn describe(
    ty: u32,
    rank: u32,
    size: In<u64>,
    strides: In<u64>,
    steps: In<u32>,
    layout: [u32; 3],
) -> Result<TensorMap> {
    let ([interleave, swizzle, fill], rank, mut map) =
        (layout, rank as usize, TensorMap::default());
    require((1..=5).contains(&rank) && ty < 16 && interleave < 3 && swizzle < 7 && fill < 2)?;
    if interleave != 0 || swizzle > 3 || ty as usize >= TYPES.len() {
        return Err(lacks(
            "a tensor map with interleaving, swizzle atoms, or elements of less than a byte",
        ));
    }
    (map.ty, map.fills_nan) = (TYPES[ty as usize].into(), fill == 1);
    (map.size, map.strides) = (size.list(rank)?.into(), strides.list(rank - 1)?.into());
    (map.element_strides, map.swizzle) =
        (steps.list(rank)?.into(), if swizzle == 0 { 0 } else { 16 << swizzle });
    Ok(map)
}

fn encode(encoded: Out<[u8; BYTES]>, map: &TensorMap, address: Address) -> Result {
    encoded.set(map.encode(address).map_err(|cause| {
        say(format_args!("error: {cause}"));
        Status::INVALID_VALUE
    })?)
}

#[call(12000)]
fn cuTensorMapEncodeTiled(
    encoded: Out<[u8; BYTES]>,
    ty: u32,
    rank: u32,
    address: Address,
    size: In<u64>,
    strides: In<u64>,
    box_size: In<u32>,
    steps: In<u32>,
    interleave: u32,
    swizzle: u32,
    _promotion: u32,
    fill: u32,
) -> Result {
    let mut map = describe(ty, rank, size, strides, steps, [interleave, swizzle, fill])?;
    map.box_size = box_size.list(rank as usize)?.into();
    encode(encoded, &map, address)
}

#[call(12000)]
fn cuTensorMapEncodeIm2col(
    encoded: Out<[u8; BYTES]>,
    ty: u32,
    rank: u32,
    address: Address,
    size: In<u64>,
    strides: In<u64>,
    lower: In<i32>,
    upper: In<i32>,
    channels: u32,
    pixels: u32,
    steps: In<u32>,
    interleave: u32,
    swizzle: u32,
    _promotion: u32,
    fill: u32,
) -> Result {
    let mut map = describe(ty, rank, size, strides, steps, [interleave, swizzle, fill])?;
    let axes = (rank as usize).saturating_sub(2);
    (map.box_size, map.corners) =
        (vec![channels, pixels], Some([lower.list(axes)?.into(), upper.list(axes)?.into()]));
    encode(encoded, &map, address)
}

/// A map starts with its tensor's address.
#[call(12000)]
fn cuTensorMapReplaceAddress(encoded: Out<Address>, address: Address) -> Result {
    require(address.is_multiple_of(16))?;
    encoded.set(address)
}
