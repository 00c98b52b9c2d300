//! The one device, and what it says of itself.
//!
//! Limits that a program must keep to are those of an NVIDIA GPU of the chosen capability, since the runner
//! meets them on any device. Figures that only describe hardware are fixed, so a program lays out its work alike
//! on every machine.

use cuda_api::types::{ArrayShape, Handle};
use cuda_api::{Out, Result, Status, Text, call, require};

use crate::process::{Process, process};

pub const MULTIPROCESSORS: u32 = 16;
pub const MAX_BLOCK_THREADS: u32 = 1024;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [(1 << 31) - 1, 65_535, 65_535];
/// What a block can have of shared memory, unless its kernel opts in to more.
pub const SHARED_BYTES: u32 = 48 << 10;
pub const ALIGNMENT: u64 = 256;
pub const PITCH_ALIGNMENT: u64 = 32;
const BUS_ID: &str = "0000:00:00.0";

/// What a multiprocessor of some capability holds at once.
pub struct Multiprocessor {
    pub threads: u32,
    pub blocks: u32,
    pub shared_bytes: u32,
    /// The part of that which the system takes for each block.
    pub reserved_bytes: u32,
}

impl Multiprocessor {
    pub fn of(arch: u32) -> Self {
        let (threads, blocks, kilobytes) = match arch {
            ..70 => (2048, 32, 48),
            70..75 => (2048, 32, 96),
            75..80 => (1024, 16, 64),
            80..86 => (2048, 32, 164),
            87 => (1536, 16, 164),
            86 | 88 => (1536, 16, 100),
            90..110 => (2048, 32, 228),
            _ => (1536, 24, 100),
        };
        Self {
            threads,
            blocks,
            shared_bytes: kilobytes << 10,
            reserved_bytes: if arch < 80 { 0 } else { 1024 },
        }
    }

    pub fn block_shared_bytes(&self) -> u32 {
        self.shared_bytes - self.reserved_bytes
    }
}

/// The process, if `device` is its device.
pub fn checked(device: i32) -> Result<&'static Process> {
    process()
        .and_then(|process| if device == 0 { Ok(process) } else { Err(Status::INVALID_DEVICE) })
}

/// The value of a `CUdevice_attribute`.
fn attribute(Process { capacity, settings, .. }: &Process, attribute: u32) -> Result<i32> {
    let unit = Multiprocessor::of(settings.arch);
    let ([line, rectangle, solid], layers) = (capacity.image_sides, capacity.image_layers);
    let value = match attribute {
        1 => MAX_BLOCK_THREADS,
        2..=4 => MAX_BLOCK[attribute as usize - 2],
        5..=7 => MAX_GRID[attribute as usize - 5],
        8 => SHARED_BYTES,
        9 => 64 << 10,               // constant memory
        10 => 32,                    // warp size
        11 => i32::MAX as u32,       // pitch
        12 | 82 => 64 << 10,         // registers of a block, and of a multiprocessor
        13 | 36 => 1_000_000,        // clocks, in kHz
        14 | 30 => ALIGNMENT as u32, // alignment of textures and surfaces
        16 => MULTIPROCESSORS,
        17 => settings.timeout.is_some().into(),
        37 => 64,      // bus width
        38 => 1 << 20, // L2 cache
        39 => unit.threads,
        40 => 1, // copy engines
        51 => PITCH_ALIGNMENT as u32,
        75 => settings.arch / 10,
        76 => settings.arch % 10,
        81 => unit.shared_bytes,
        87 => 2, // speed of f32 over f64
        97 => unit.block_shared_bytes(),
        106 => unit.blocks,
        111 => unit.reserved_bytes,
        120 | 127 => (settings.arch >= 90).into(), // clusters, and tensor maps
        126 => 1,                                  // memory synchronization domains
        131 | 134 => u32::MAX,                     // NUMA nodes: none
        // The extents of textures and surfaces.
        21 | 42 | 55 | 61 | 77 => line,
        22 | 23 | 27 | 28 | 45 | 46 | 52 | 53 | 56 | 57 | 63 | 64 | 66 | 67 | 70 | 71 | 73 | 74 => {
            rectangle
        }
        24..=26 | 47..=49 | 58..=60 => solid,
        29 | 43 | 62 | 65 => layers,
        54 | 68 => layers / 6 * 6,
        69 => capacity.linear_texels.min(i32::MAX as u32),
        72 => rectangle.saturating_mul(16),
        // Mapped, managed, concurrently managed and registered memory.
        19 | 83 | 89 | 99 => capacity.shares_host_memory.into(),
        // Overlap, concurrent kernels, unified addresses, gather, priorities, both L1 caches, cooperative
        // launches, pools, and streams' operations on values.
        15 | 31 | 41 | 44 | 78..=80 | 95 | 115 | 122 | 123 => 1,
        _ if (1..=147).contains(&attribute) => 0,
        _ => return Err(Status::INVALID_VALUE),
    };
    Ok(value as i32)
}

#[call(2000)]
fn cuDeviceGetAttribute(value: Out<i32>, which: u32, device: i32) -> Result {
    value.set(attribute(checked(device)?, which)?)
}

#[call(2000)]
fn cuDeviceGetProperties(properties: Out<i32>, device: i32) -> Result {
    let process = checked(device)?;
    let mut fields = (1..=14).map(|which| attribute(process, which)).enumerate();
    fields.try_for_each(|(index, value)| properties.set_nth(index, value?))
}

#[call(2000)]
fn cuDeviceComputeCapability(major: Out<i32>, minor: Out<i32>, device: i32) -> Result {
    cuDeviceGetAttribute(major, 75, device)?;
    cuDeviceGetAttribute(minor, 76, device)
}

#[call(2000)]
fn cuDeviceGetCount(count: Out<i32>) -> Result {
    process()?;
    count.set(1)
}

#[call(2000)]
fn cuDeviceGet(device: Out<i32>, number: i32) -> Result {
    checked(number)?;
    device.set(number)
}

#[call(2000)]
fn cuDeviceGetName(name: Out<u8>, room: i32, device: i32) -> Result {
    let own = &checked(device)?.space.device().info().name;
    name.set_text(&format!("ptx2spv on {own}"), room.max(0) as usize).map(drop)
}

#[call(11040, cuDeviceGetUuid = 9020)]
fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, device: i32) -> Result {
    uuid.set(checked(device)?.space.device().uuid())
}

#[call(3020)]
fn cuDeviceTotalMem_v2(bytes: Out<u64>, device: i32) -> Result {
    bytes.set(checked(device)?.capacity.memory_bytes)
}

#[call(11010)]
fn cuDeviceGetTexture1DLinearMaxWidth(
    texels: Out<u64>,
    format: u32,
    channels: u32,
    device: i32,
) -> Result {
    let capacity = &checked(device)?.capacity;
    crate::images::texel_type(&ArrayShape { format, channels, ..ArrayShape::default() })?;
    texels.set(capacity.linear_texels.into())
}

#[call(4010)]
fn cuDeviceGetPCIBusId(id: Out<u8>, room: i32, device: i32) -> Result {
    checked(device)?;
    id.set_text(BUS_ID, room.max(0) as usize).map(drop)
}

#[call(4010)]
fn cuDeviceGetByPCIBusId(device: Out<i32>, id: Text) -> Result {
    let is_ours = id.str()?.chars().all(|c| "0:.".contains(c)) && id.str()?.contains(':');
    cuDeviceGet(device, if is_ours { 0 } else { -1 })
}

#[call(11040)]
fn cuDeviceGetExecAffinitySupport(is_supported: Out<i32>, _kind: u32, device: i32) -> Result {
    checked(device)?;
    is_supported.set(0)
}

// A device is not its own peer, and there is no other.

#[call(4000)]
fn cuDeviceCanAccessPeer(can: Out<i32>, device: i32, peer: i32) -> Result {
    checked(device).and(checked(peer))?;
    can.set(0)
}

#[call(8000)]
fn cuDeviceGetP2PAttribute() -> Result {
    process().and(Err(Status::INVALID_DEVICE))
}

#[call(4000)]
fn cuCtxEnablePeerAccess(peer: Handle, flags: u32) -> Result {
    crate::context::named(peer)?;
    require(flags == 0).and(Err(Status::PEER_ACCESS_UNSUPPORTED))
}

#[call(4000)]
fn cuCtxDisablePeerAccess(peer: Handle) -> Result {
    crate::context::named(peer).and(Err(Status::PEER_ACCESS_NOT_ENABLED))
}
