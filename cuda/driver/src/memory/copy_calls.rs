//! The calls that copy. Each is a copy of a box, with less to say.

use cuda_api::types::memory_type::{DEVICE, HOST, UNIFIED};
use cuda_api::types::{Address, Copy3D, Handle, Side};
use cuda_api::{In, Result, call};

use super::copy::{later, line, now};

/// `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Copy2D {
    from: Side2D,
    to: Side2D,
    width: u64,
    height: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Side2D {
    x: u64,
    y: u64,
    memory_type: u32,
    host: Address,
    device: Address,
    array: Handle,
    pitch: u64,
}

impl From<Copy2D> for Copy3D {
    fn from(Copy2D { from, to, width, height }: Copy2D) -> Self {
        let side = |Side2D { x, y, memory_type, host, device, array, pitch }| Side {
            origin: [x, y, 0],
            memory_type,
            host,
            device,
            array,
            pitch,
            ..Side::default()
        };
        Self { from: side(from), to: side(to), extent: [width, height, 1] }
    }
}

#[call(3020, ptds, cuMemcpy3DPeer = 4000)]
fn cuMemcpy3D_v2(copy: In<Copy3D>) -> Result {
    now(&copy.get()?)
}

#[call(3020, ptsz, cuMemcpy3DPeerAsync = 4000)]
fn cuMemcpy3DAsync_v2(copy: In<Copy3D>, stream: Handle) -> Result {
    later(&copy.get()?, stream)
}

#[call(3020, ptds, cuMemcpy2DUnaligned_v2 = 3020)]
fn cuMemcpy2D_v2(copy: In<Copy2D>) -> Result {
    now(&copy.get()?.into())
}

#[call(3020, ptsz)]
fn cuMemcpy2DAsync_v2(copy: In<Copy2D>, stream: Handle) -> Result {
    later(&copy.get()?.into(), stream)
}

/// Exports a copy between linear memory of two types, and its asynchronous form.
macro_rules! linear {
    ($($since:literal $now:ident $later:ident: $to:ident from $from:ident;)*) => {$(
        #[call($since, ptds)]
        fn $now(to: Address, from: Address, bytes: u64) -> Result {
            line(Side::linear($to, to), Side::linear($from, from), bytes, None)
        }

        #[call($since, ptsz)]
        fn $later(to: Address, from: Address, bytes: u64, stream: Handle) -> Result {
            line(Side::linear($to, to), Side::linear($from, from), bytes, Some(stream))
        }
    )*};
}

linear! {
    4000 cuMemcpy cuMemcpyAsync: UNIFIED from UNIFIED;
    3020 cuMemcpyHtoD_v2 cuMemcpyHtoDAsync_v2: DEVICE from HOST;
    3020 cuMemcpyDtoH_v2 cuMemcpyDtoHAsync_v2: HOST from DEVICE;
    3020 cuMemcpyDtoD_v2 cuMemcpyDtoDAsync_v2: DEVICE from DEVICE;
}

#[call(4000, ptds)]
fn cuMemcpyPeer(
    to: Address,
    _to_context: Handle,
    from: Address,
    _from_context: Handle,
    bytes: u64,
) -> Result {
    cuMemcpyDtoD_v2(to, from, bytes)
}

#[call(4000, ptsz)]
fn cuMemcpyPeerAsync(
    to: Address,
    _to_context: Handle,
    from: Address,
    _from_context: Handle,
    bytes: u64,
    stream: Handle,
) -> Result {
    cuMemcpyDtoDAsync_v2(to, from, bytes, stream)
}

/// The copies of a batch may run in any order, and their attributes are hints.
#[call(13000, ptsz)]
fn cuMemcpyBatchAsync_v2(
    to: In<Address>,
    from: In<Address>,
    sizes: In<u64>,
    count: usize,
    _attributes: usize,
    _starts: usize,
    _attribute_count: usize,
    stream: Handle,
) -> Result {
    (0..count).try_for_each(|index| {
        cuMemcpyAsync(to.nth(index)?, from.nth(index)?, sizes.nth(index)?, stream)
    })
}

fn array(array: Handle, offset: u64) -> Side {
    Side::array(array, [offset, 0, 0])
}

#[call(3020, ptds, cuMemcpyHtoA_v2 = 3020)]
fn cuMemcpyDtoA_v2(to: Handle, offset: u64, from: Address, bytes: u64) -> Result {
    line(array(to, offset), Side::linear(UNIFIED, from), bytes, None)
}

#[call(3020, ptds, cuMemcpyAtoH_v2 = 3020)]
fn cuMemcpyAtoD_v2(to: Address, from: Handle, offset: u64, bytes: u64) -> Result {
    line(Side::linear(UNIFIED, to), array(from, offset), bytes, None)
}

#[call(3020, ptds)]
fn cuMemcpyAtoA_v2(
    to: Handle,
    to_offset: u64,
    from: Handle,
    from_offset: u64,
    bytes: u64,
) -> Result {
    line(array(to, to_offset), array(from, from_offset), bytes, None)
}

#[call(3020, ptsz)]
fn cuMemcpyHtoAAsync_v2(
    to: Handle,
    offset: u64,
    from: Address,
    bytes: u64,
    stream: Handle,
) -> Result {
    line(array(to, offset), Side::linear(HOST, from), bytes, Some(stream))
}

#[call(3020, ptsz)]
fn cuMemcpyAtoHAsync_v2(
    to: Address,
    from: Handle,
    offset: u64,
    bytes: u64,
    stream: Handle,
) -> Result {
    line(Side::linear(HOST, to), array(from, offset), bytes, Some(stream))
}
