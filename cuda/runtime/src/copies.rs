//! The calls that copy, each as the driver's copy of a box.

use cuda_api::types::memory_type::{ARRAY, DEVICE, HOST, UNIFIED};
use cuda_api::types::{Address, Copy3D, Handle, Side};
use cuda_api::{In, Result, Status, call, driver, require};

use crate::arrays::shape_of;
use crate::memory::{Extent, Pitched};
use crate::{device, registry};

/// The types of the target and of the source, by `cudaMemcpyKind`.
const KINDS: [[u32; 2]; 5] =
    [[HOST, HOST], [DEVICE, HOST], [HOST, DEVICE], [DEVICE, DEVICE], [UNIFIED, UNIFIED]];
const DEVICE_TO_DEVICE: u32 = 3;
const DEFAULT: u32 = 4;

/// One side of a [`BoxCopy`]. With an array, the first axis counts texels.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct BoxSide {
    array: Handle,
    origin: [u64; 3],
    memory: Pitched,
}

/// `cudaMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BoxCopy {
    from: BoxSide,
    to: BoxSide,
    extent: Extent,
    kind: u32,
}

/// `cudaMemcpy3DPeerParms`.
#[repr(C)]
#[derive(Clone, Copy)]
struct PeerCopy {
    from: BoxSide,
    from_device: i32,
    to: BoxSide,
    to_device: i32,
    extent: Extent,
}

fn types(kind: u32) -> Result<[u32; 2]> {
    KINDS.get(kind as usize).copied().ok_or(Status::INVALID_MEMCPY_DIRECTION)
}

/// Gives each side its type. One that is known to be on the device must not be said to be on the host.
fn directed(mut to: Side, mut from: Side, extent: [u64; 3], kind: u32) -> Result<Copy3D> {
    for (side, stated) in [&mut to, &mut from].into_iter().zip(types(kind)?) {
        match (side.memory_type, stated) {
            (ARRAY | DEVICE, HOST) => return Err(Status::INVALID_MEMCPY_DIRECTION),
            (UNIFIED, _) if extent[1] > 1 && side.pitch < extent[0] => {
                return Err(Status::INVALID_PITCH_VALUE);
            }
            (UNIFIED, stated) => side.memory_type = stated,
            _ => {}
        }
    }
    Ok(Copy3D { from, to, extent })
}

fn rows(address: Address, pitch: u64) -> Side {
    Side { pitch, ..Side::linear(UNIFIED, address) }
}

fn array(array: Handle, x: u64, y: u64) -> Side {
    Side::array(array, [x, y, 0])
}

fn symbol(symbol: usize, offset: u64, bytes: u64) -> Result<Side> {
    let (address, size) = registry::variable(symbol)?;
    require(offset.saturating_add(bytes) <= size).map(|()| Side::linear(DEVICE, address + offset))
}

pub fn line(to: Address, from: Address, bytes: u64, kind: u32) -> Result<Copy3D> {
    directed(rows(to, 0), rows(from, 0), [bytes, 1, 1], kind)
}

pub fn to_symbol(to: usize, from: Address, bytes: u64, offset: u64, kind: u32) -> Result<Copy3D> {
    directed(symbol(to, offset, bytes)?, rows(from, 0), [bytes, 1, 1], kind)
}

pub fn from_symbol(to: Address, from: usize, bytes: u64, offset: u64, kind: u32) -> Result<Copy3D> {
    directed(rows(to, 0), symbol(from, offset, bytes)?, [bytes, 1, 1], kind)
}

/// The bytes that a unit of the first axis stands for: a texel if there is an array.
fn unit(arrays: &[Handle]) -> Result<u64> {
    arrays
        .iter()
        .find(|&&array| array != 0)
        .map_or(Ok(1), |&array| Ok(shape_of(array)?.texel_bytes()))
}

pub fn of_box(copy: In<BoxCopy>) -> Result<Copy3D> {
    let BoxCopy { from, to, extent: Extent([width, height, depth]), kind } = copy.get()?;
    let side = |BoxSide { array, origin: [x, y, z], memory }| {
        require((array == 0) != (memory.address == 0))?;
        let origin = [x.saturating_mul(unit(&[array])?), y, z];
        Ok(if array == 0 {
            Side { origin, height: memory.height, ..rows(memory.address, memory.pitch) }
        } else {
            Side::array(array, origin)
        })
    };
    directed(
        side(to)?,
        side(from)?,
        [width.saturating_mul(unit(&[from.array, to.array])?), height, depth],
        kind,
    )
}

pub fn as_box(Copy3D { from, to, extent: [width, height, depth] }: Copy3D) -> Result<BoxCopy> {
    let side = |side: Side| {
        let [x, y, z] = side.origin;
        let memory =
            Pitched { address: side.address(), pitch: side.pitch, width, height: side.height };
        match side.memory_type {
            ARRAY => Ok(BoxSide {
                array: side.array,
                origin: [x / unit(&[side.array])?, y, z],
                memory: Pitched::default(),
            }),
            _ => Ok(BoxSide { array: 0, origin: side.origin, memory }),
        }
    };
    let stated =
        [to, from].map(|side| if side.memory_type == ARRAY { DEVICE } else { side.memory_type });
    let kind = KINDS.iter().position(|&types| types == stated).map_or(DEFAULT, |kind| kind as u32);
    let (from, to) = (side(from)?, side(to)?);
    Ok(BoxCopy {
        from,
        to,
        extent: Extent([width / unit(&[from.array, to.array])?, height, depth]),
        kind,
    })
}

#[allow(unsafe_code)]
fn run(copy: Copy3D, stream: Option<Handle>) -> Result {
    // SAFETY: the addresses are the program's own, which answers for them.
    unsafe {
        match stream {
            Some(stream) => driver::cuMemcpy3DAsync_v2(In::from(&copy), stream),
            None => driver::cuMemcpy3D_v2(In::from(&copy)),
        }
    }
}

/// Copies bytes that run on from one row of an array to the next, as the oldest calls do.
fn run_wrapping(mut sides: [Side; 2], mut bytes: u64, kind: u32, stream: Option<Handle>) -> Result {
    let width = |side: &Side| {
        if side.memory_type == ARRAY {
            Ok(shape_of(side.array)?.copied_extent()[0])
        } else {
            Ok(u64::MAX)
        }
    };
    let widths = [width(&sides[0])?, width(&sides[1])?];
    while bytes > 0 {
        let size = (0..2)
            .map(|side| widths[side].saturating_sub(sides[side].origin[0]))
            .fold(bytes, u64::min);
        require(size > 0)?;
        run(directed(sides[0], sides[1], [size, 1, 1], kind)?, stream)?;
        for (Side { origin: [x, y, _], .. }, width) in sides.iter_mut().zip(widths) {
            (*x, *y) = ((*x + size) % width, *y + (*x + size) / width);
        }
        bytes -= size;
    }
    Ok(())
}

/// Exports a copy and its asynchronous form. The body has the stream, if there is one.
macro_rules! copies {
    ($($now:ident $($later:ident)?: $arguments:tt |$stream:ident| $body:expr;)*) => {$(
        copies!(@one $now $arguments $stream $body);
        $(copies!(@later $later $arguments $stream $body);)?
    )*};
    (@one $name:ident ($($argument:ident: $type:ty),*) $stream:ident $body:expr) => {
        #[call(ptds)]
        fn $name($($argument: $type),*) -> Result {
            let $stream = None;
            $body
        }
    };
    (@later $name:ident ($($argument:ident: $type:ty),*) $stream:ident $body:expr) => {
        #[call(ptsz)]
        fn $name($($argument: $type,)* stream: Handle) -> Result {
            let $stream = Some(stream);
            $body
        }
    };
}

copies! {
    cudaMemcpy cudaMemcpyAsync: (to: Address, from: Address, bytes: u64, kind: u32)
        |stream| run(line(to, from, bytes, kind)?, stream);
    cudaMemcpyToSymbol cudaMemcpyToSymbolAsync: (to: usize, from: Address, bytes: u64, offset: u64, kind: u32)
        |stream| run(to_symbol(to, from, bytes, offset, kind)?, stream);
    cudaMemcpyFromSymbol cudaMemcpyFromSymbolAsync: (to: Address, from: usize, bytes: u64, offset: u64, kind: u32)
        |stream| run(from_symbol(to, from, bytes, offset, kind)?, stream);
    cudaMemcpyPeer cudaMemcpyPeerAsync: (to: Address, to_device: i32, from: Address, from_device: i32, bytes: u64)
        |stream| device::check(to_device | from_device).and_then(|()| run(line(to, from, bytes, DEVICE_TO_DEVICE)?, stream));

    cudaMemcpy2D cudaMemcpy2DAsync: (to: Address, to_pitch: u64, from: Address, from_pitch: u64, width: u64, height: u64, kind: u32)
        |stream| run(directed(rows(to, to_pitch), rows(from, from_pitch), [width, height, 1], kind)?, stream);
    cudaMemcpy2DToArray cudaMemcpy2DToArrayAsync: (to: Handle, x: u64, y: u64, from: Address, pitch: u64, width: u64, height: u64, kind: u32)
        |stream| run(directed(array(to, x, y), rows(from, pitch), [width, height, 1], kind)?, stream);
    cudaMemcpy2DFromArray cudaMemcpy2DFromArrayAsync: (to: Address, pitch: u64, from: Handle, x: u64, y: u64, width: u64, height: u64, kind: u32)
        |stream| run(directed(rows(to, pitch), array(from, x, y), [width, height, 1], kind)?, stream);
    cudaMemcpy2DArrayToArray: (to: Handle, to_x: u64, to_y: u64, from: Handle, x: u64, y: u64, width: u64, height: u64, kind: u32)
        |stream| run(directed(array(to, to_x, to_y), array(from, x, y), [width, height, 1], kind)?, stream);

    cudaMemcpy3D cudaMemcpy3DAsync: (copy: In<BoxCopy>)
        |stream| run(of_box(copy)?, stream);
    cudaMemcpy3DPeer cudaMemcpy3DPeerAsync: (copy: In<PeerCopy>)
        |stream| {
            let PeerCopy { from, from_device, to, to_device, extent } = copy.get()?;
            device::check(to_device | from_device)?;
            run(of_box(In::from(&BoxCopy { from, to, extent, kind: DEVICE_TO_DEVICE }))?, stream)
        };

    cudaMemcpyToArray cudaMemcpyToArrayAsync: (to: Handle, x: u64, y: u64, from: Address, bytes: u64, kind: u32)
        |stream| run_wrapping([array(to, x, y), rows(from, 0)], bytes, kind, stream);
    cudaMemcpyFromArray cudaMemcpyFromArrayAsync: (to: Address, from: Handle, x: u64, y: u64, bytes: u64, kind: u32)
        |stream| run_wrapping([rows(to, 0), array(from, x, y)], bytes, kind, stream);
    cudaMemcpyArrayToArray: (to: Handle, to_x: u64, to_y: u64, from: Handle, x: u64, y: u64, bytes: u64, kind: u32)
        |stream| run_wrapping([array(to, to_x, to_y), array(from, x, y)], bytes, kind, stream);
}
