//! Arrays, and the runtime's way to describe texels.

use cuda_api::driver::{self, result};
use cuda_api::types::{ArrayShape, Handle, format};
use cuda_api::{In, Out, Result, Status, call, lacks};

use crate::memory::Extent;

pub const FLOAT: u32 = 2;
const NONE: u32 = 3;

/// Each format, with its `cudaChannelFormatKind` and its bits.
const FORMATS: [(u32, u32, i32); 8] = [
    (format::S8, 0, 8),
    (format::S16, 0, 16),
    (format::S32, 0, 32),
    (format::U8, 1, 8),
    (format::U16, 1, 16),
    (format::U32, 1, 32),
    (format::F16, FLOAT, 16),
    (format::F32, FLOAT, 32),
];

/// `cudaChannelFormatDesc`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Channels {
    pub bits: [i32; 4],
    pub kind: u32,
}

impl Channels {
    pub fn of(format: u32, count: u32) -> Self {
        let (_, kind, bits) =
            FORMATS.into_iter().find(|known| known.0 == format).unwrap_or((0, NONE, 0));
        Self { bits: [0, 1, 2, 3].map(|channel| if channel < count { bits } else { 0 }), kind }
    }

    /// The driver's format, and the number of channels.
    pub fn format(self) -> Result<(u32, u32)> {
        if self.kind > NONE {
            return Err(lacks("a compressed, planar or normalized format of texels"));
        }
        let mut all =
            FORMATS.into_iter().flat_map(|(format, ..)| [1, 2, 4].map(|count| (format, count)));
        let is_this = |other: Self| other.bits == self.bits && other.kind == self.kind;
        all.find(|&(format, count)| is_this(Self::of(format, count)))
            .ok_or(Status::INVALID_CHANNEL_DESCRIPTOR)
    }
}

pub fn shape_of(array: Handle) -> Result<ArrayShape> {
    result(|shape| driver::cuArray3DGetDescriptor_v2(shape, array))
}

fn shape(channels: In<Channels>, Extent(extent): Extent, flags: u32) -> Result<ArrayShape> {
    channels.get()?.format().map(|(format, channels)| ArrayShape {
        extent,
        format,
        channels,
        flags,
    })
}

#[allow(unsafe_code, non_snake_case)]
#[unsafe(no_mangle)]
extern "C" fn cudaCreateChannelDesc(x: i32, y: i32, z: i32, w: i32, kind: u32) -> Channels {
    Channels { bits: [x, y, z, w], kind }
}

#[call]
fn cudaMallocArray(
    array: Out<Handle>,
    channels: In<Channels>,
    width: u64,
    height: u64,
    flags: u32,
) -> Result {
    cudaMalloc3DArray(array, channels, Extent([width, height, 0]), flags)
}

#[call]
fn cudaMalloc3DArray(
    array: Out<Handle>,
    channels: In<Channels>,
    extent: Extent,
    flags: u32,
) -> Result {
    driver::cuArray3DCreate_v2(array, In::from(&shape(channels, extent, flags)?))
}

#[call]
fn cudaMallocMipmappedArray(
    mipmap: Out<Handle>,
    channels: In<Channels>,
    extent: Extent,
    levels: u32,
    flags: u32,
) -> Result {
    driver::cuMipmappedArrayCreate(mipmap, In::from(&shape(channels, extent, flags)?), levels)
}

#[call]
fn cudaFreeArray(array: Handle) -> Result {
    if array == 0 { Ok(()) } else { driver::cuArrayDestroy(array) }
}

#[call]
fn cudaFreeMipmappedArray(mipmap: Handle) -> Result {
    if mipmap == 0 { Ok(()) } else { driver::cuMipmappedArrayDestroy(mipmap) }
}

#[call]
fn cudaArrayGetInfo(
    channels: Out<Channels>,
    extent: Out<Extent>,
    flags: Out<u32>,
    array: Handle,
) -> Result {
    let shape = shape_of(array)?;
    channels.offer(Channels::of(shape.format, shape.channels));
    extent.offer(Extent(shape.extent));
    flags.offer(shape.flags);
    Ok(())
}

#[call]
fn cudaGetChannelDesc(channels: Out<Channels>, array: Handle) -> Result {
    channels.set(shape_of(array).map(|shape| Channels::of(shape.format, shape.channels))?)
}

#[call]
fn cudaDeviceGetTexture1DLinearMaxWidth(
    texels: Out<u64>,
    channels: In<Channels>,
    device: i32,
) -> Result {
    let (format, count) = channels.get()?.format()?;
    driver::cuDeviceGetTexture1DLinearMaxWidth(texels, format, count, device)
}
