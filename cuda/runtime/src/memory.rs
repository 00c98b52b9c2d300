//! Allocating and filling memory, and asking about pointers. Unlike the driver, the runtime takes a size of zero.

use cuda_api::types::{Address, Handle};
use cuda_api::{In, Out, Result, Status, call, driver};

use crate::registry;

/// `cudaPitchedPtr`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Pitched {
    pub address: Address,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

/// `cudaExtent`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Extent(pub [u64; 3]);

/// `cudaPointerAttributes`, up to the fields that all versions have.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct PointerAttributes {
    kind: u32,
    device: i32,
    on_device: Address,
    on_host: Address,
}

#[call]
fn cudaMalloc(address: Out<Address>, bytes: u64) -> Result {
    address.set(0)?;
    if bytes == 0 { Ok(()) } else { driver::cuMemAlloc_v2(address, bytes) }
}

#[call]
fn cudaMallocManaged(address: Out<Address>, bytes: u64, flags: u32) -> Result {
    address.set(0)?;
    if bytes == 0 { Ok(()) } else { driver::cuMemAllocManaged(address, bytes, flags) }
}

#[call]
fn cudaMallocPitch(address: Out<Address>, pitch: Out<u64>, width: u64, height: u64) -> Result {
    address.set(0).and(pitch.set(0))?;
    if width == 0 || height == 0 {
        Ok(())
    } else {
        driver::cuMemAllocPitch_v2(address, pitch, width, height, 4)
    }
}

#[call]
fn cudaMalloc3D(pitched: Out<Pitched>, extent: Extent) -> Result {
    let (Extent([width, height, depth]), mut address, mut pitch) = (extent, 0, 0);
    pitched.make(|| {
        cudaMallocPitch(
            (&mut address).into(),
            (&mut pitch).into(),
            width,
            height.saturating_mul(depth),
        )?;
        Ok(Pitched { address, pitch, width, height })
    })
}

#[call]
fn cudaGetSymbolAddress(address: Out<Address>, symbol: usize) -> Result {
    address.set(registry::variable(symbol)?.0)
}

#[call]
fn cudaGetSymbolSize(bytes: Out<u64>, symbol: usize) -> Result {
    bytes.set(registry::variable(symbol)?.1)
}

#[call]
fn cudaPointerGetAttributes(attributes: Out<PointerAttributes>, address: Address) -> Result {
    const MANAGED: u32 = 3;
    let (mut found, mut is_managed) = (PointerAttributes::default(), 0u32);
    let values = [
        (2, Out::from(&mut found.kind).cast()),
        (9, Out::from(&mut found.device).cast()),
        (3, Out::from(&mut found.on_device).cast()),
        (4, Out::from(&mut found.on_host).cast()),
        (8, Out::from(&mut is_managed).cast()),
    ];
    let (which, values) = (values.map(|(which, _)| which), values.map(|(_, value)| value));
    driver::cuPointerGetAttributes(
        which.len() as u32,
        In::from(&which[..]),
        In::from(&values[..]),
        address,
    )?;
    match (is_managed, found.kind) {
        (0, 0) => found.on_host = address,
        (0, _) => {}
        _ => found.kind = MANAGED,
    }
    attributes.set(found)
}

fn fill(
    address: Address,
    pitch: u64,
    value: i32,
    [width, height]: [u64; 2],
    stream: Option<Handle>,
) -> Result {
    match stream {
        Some(stream) => {
            driver::cuMemsetD2D8Async(address, pitch, value as u8, width, height, stream)
        }
        None => driver::cuMemsetD2D8_v2(address, pitch, value as u8, width, height),
    }
}

fn fill_box(
    memory: Pitched,
    value: i32,
    Extent([width, height, depth]): Extent,
    stream: Option<Handle>,
) -> Result {
    if depth > 1 && height > memory.height {
        return Err(Status::INVALID_VALUE);
    } else if height == memory.height {
        return fill(
            memory.address,
            memory.pitch,
            value,
            [width, height.saturating_mul(depth)],
            stream,
        );
    }
    let start = |slice: u64| {
        memory
            .address
            .saturating_add(slice.saturating_mul(memory.pitch).saturating_mul(memory.height))
    };
    (0..depth)
        .try_for_each(|slice| fill(start(slice), memory.pitch, value, [width, height], stream))
}

#[call(ptds)]
fn cudaMemset(address: Address, value: i32, bytes: u64) -> Result {
    fill(address, 0, value, [bytes, 1], None)
}

#[call(ptsz)]
fn cudaMemsetAsync(address: Address, value: i32, bytes: u64, stream: Handle) -> Result {
    fill(address, 0, value, [bytes, 1], Some(stream))
}

#[call(ptds)]
fn cudaMemset2D(address: Address, pitch: u64, value: i32, width: u64, height: u64) -> Result {
    fill(address, pitch, value, [width, height], None)
}

#[call(ptsz)]
fn cudaMemset2DAsync(
    address: Address,
    pitch: u64,
    value: i32,
    width: u64,
    height: u64,
    stream: Handle,
) -> Result {
    fill(address, pitch, value, [width, height], Some(stream))
}

#[call(ptds)]
fn cudaMemset3D(memory: Pitched, value: i32, extent: Extent) -> Result {
    fill_box(memory, value, extent, None)
}

#[call(ptsz)]
fn cudaMemset3DAsync(memory: Pitched, value: i32, extent: Extent, stream: Handle) -> Result {
    fill_box(memory, value, extent, Some(stream))
}
