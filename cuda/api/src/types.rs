//! The structures and numbers of the driver API, laid out as C has them.

use std::ffi::c_char;

use bytemuck::{Pod, Zeroable};

use crate::{In, Status};

/// A context, stream, event, module or other object. To a program it is a pointer that it never follows.
pub type Handle = usize;
/// A pointer to memory of any kind.
pub type Address = u64;
pub type HostFunction = Option<extern "C" fn(data: usize)>;
pub type StreamCallback = Option<extern "C" fn(stream: Handle, status: Status, data: usize)>;
/// A pointer to each of a kernel's arguments.
pub type Arguments<'a> = In<'a, In<'a, u8>>;

/// The version of CUDA whose interface the driver has.
pub const DRIVER_VERSION: i32 = 13000;

/// `CUmemorytype`.
pub mod memory_type {
    pub const HOST: u32 = 1;
    pub const DEVICE: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const UNIFIED: u32 = 4;
}

/// `CUmemLocation`.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    pub const DEVICE: Self = Self { kind: 1, id: 0 };
    pub const HOST: Self = Self { kind: 2, id: 0 };

    /// The location that older calls give as a device's number, or as -1 for the host.
    pub fn of_device(id: i32) -> Self {
        if id == -1 { Self::HOST } else { Self { id, ..Self::DEVICE } }
    }
}

/// One side of a [`Copy3D`].
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Side {
    /// In bytes, rows and slices.
    pub origin: [u64; 3],
    pub level: u64,
    pub memory_type: u32,
    pub host: Address,
    pub device: Address,
    pub array: Handle,
    pub context: Handle,
    pub pitch: u64,
    /// The rows from one slice to the next.
    pub height: u64,
}

impl Side {
    pub fn linear(memory_type: u32, address: Address) -> Self {
        Self { memory_type, host: address, device: address, ..Self::default() }
    }

    pub fn array(array: Handle, origin: [u64; 3]) -> Self {
        Self { memory_type: memory_type::ARRAY, array, origin, ..Self::default() }
    }

    pub fn address(&self) -> Address {
        if self.memory_type == memory_type::HOST { self.host } else { self.device }
    }
}

/// `CUDA_MEMCPY3D`, and its form between peers.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Copy3D {
    pub from: Side,
    pub to: Side,
    pub extent: [u64; 3],
}

impl Copy3D {
    pub fn line(to: Side, from: Side, bytes: u64) -> Self {
        Self { from, to, extent: [bytes, 1, 1] }
    }
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Fill {
    pub address: Address,
    pub pitch: u64,
    pub value: u32,
    pub element_bytes: u32,
    /// In elements.
    pub width: u64,
    pub height: u64,
}

/// `CUarray_format`.
pub mod format {
    pub const U8: u32 = 0x01;
    pub const U16: u32 = 0x02;
    pub const U32: u32 = 0x03;
    pub const S8: u32 = 0x08;
    pub const S16: u32 = 0x09;
    pub const S32: u32 = 0x0a;
    pub const F16: u32 = 0x10;
    pub const F32: u32 = 0x20;
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ArrayShape {
    /// An axis that it lacks is 0. The last counts any layers and faces.
    pub extent: [u64; 3],
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

impl ArrayShape {
    pub const LAYERED: u32 = 1;
    pub const SURFACE: u32 = 2;
    pub const CUBE: u32 = 4;
    pub const GATHER: u32 = 8;

    pub fn texel_bytes(&self) -> u64 {
        let channel = match self.format {
            format::U8 | format::S8 => 1,
            format::U16 | format::S16 | format::F16 => 2,
            _ => 4,
        };
        channel * u64::from(self.channels)
    }

    /// The shape of a mipmap's level.
    pub fn level(mut self, level: u32) -> Self {
        let axes = if self.flags & (Self::LAYERED | Self::CUBE) == 0 { 3 } else { 2 };
        for side in self.extent[..axes].iter_mut().filter(|side| **side > 0) {
            *side = (*side >> level).max(1);
        }
        self
    }

    /// Its extent as a copy gives it: in bytes, rows and slices.
    pub fn copied_extent(&self) -> [u64; 3] {
        let [width, height, depth] = self.extent;
        [width * self.texel_bytes(), height.max(1), depth.max(1)]
    }
}

/// `CUDA_RESOURCE_DESC`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Resource {
    pub kind: u32,
    /// The handle of an array, or the address of linear memory.
    pub of: u64,
    pub format: u32,
    pub channels: u32,
    /// The bytes of linear memory, or the texels in a row of pitched memory.
    pub width: u64,
    pub height: u64,
    pub pitch: u64,
    pub reserved: [u64; 11],
    pub flags: u32,
}

impl Resource {
    pub const ARRAY: u32 = 0;
    pub const MIPMAP: u32 = 1;
    pub const LINEAR: u32 = 2;
    pub const PITCHED: u32 = 3;
}

/// `CUDA_TEXTURE_DESC`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Sampler {
    /// Wrap, clamp, mirror or border, from 0.
    pub address: [u32; 3],
    /// Point or linear, from 0.
    pub filter: u32,
    pub flags: u32,
    pub max_anisotropy: u32,
    pub mipmap_filter: u32,
    pub level_bias: f32,
    pub level_range: [f32; 2],
    pub border: [f32; 4],
    pub reserved: [u32; 12],
}

impl Sampler {
    pub const READ_AS_INTEGER: u32 = 1;
    pub const NORMALIZED: u32 = 2;
    pub const SRGB: u32 = 0x10;
    pub const FULL_TRILINEAR: u32 = 0x20;
    pub const SEAMLESS: u32 = 0x40;
}

/// `CUlaunchAttributeValue`.
pub type AttributeValue = [u64; 8];

/// `CUlaunchAttribute`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LaunchAttribute {
    pub id: u32,
    pub value: AttributeValue,
}

impl LaunchAttribute {
    pub const COOPERATIVE: u32 = 2;
    pub const CLUSTER: u32 = 4;
    pub const PROGRAMMATIC_EVENT: u32 = 7;
    pub const PRIORITY: u32 = 8;
    pub const COMPLETION_EVENT: u32 = 12;
    pub const DEVICE_UPDATABLE: u32 = 13;
}

/// `CUlaunchConfig`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LaunchConfig<'a> {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
    pub stream: Handle,
    pub attributes: In<'a, LaunchAttribute>,
    pub attribute_count: u32,
}

/// `CUDA_KERNEL_NODE_PARAMS` of version 1, which is also the runtime's `cudaKernelNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct KernelNode<'a> {
    pub function: Handle,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
    pub arguments: Arguments<'a>,
    /// Keys and values, which may give the arguments as one buffer.
    pub extra: In<'a, usize>,
}

/// `CUDA_HOST_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HostNode {
    pub function: HostFunction,
    pub data: usize,
}

/// `CUgraphNodeType`.
pub mod node_type {
    pub const KERNEL: u32 = 0;
    pub const COPY: u32 = 1;
    pub const FILL: u32 = 2;
    pub const HOST: u32 = 3;
    pub const CHILD: u32 = 4;
    pub const EMPTY: u32 = 5;
    pub const WAIT: u32 = 6;
    pub const RECORD: u32 = 7;
    pub const ALLOCATE: u32 = 10;
    pub const FREE: u32 = 11;
    pub const MEMORY_OPERATION: u32 = 12;
}

/// `CUgraphNodeParams`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct AnyNode {
    pub kind: u32,
    pub reserved: [u32; 3],
    /// The structure for that kind. That of a copy starts two words in.
    pub parameters: [u64; 30],
}

impl AnyNode {
    pub const COPY_START: usize = 2;
}

/// `CUgraphExecUpdateResultInfo`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct UpdateResult {
    pub result: u32,
    pub node: Handle,
    pub from_node: Handle,
}

/// The name of a thing, which lasts as long as the thing.
pub type Name = *const c_char;

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes are those that C gives for CUDA 13.0's declarations.
    #[test]
    fn structures_have_their_sizes_in_c() {
        assert_eq!(
            [size_of::<Copy3D>(), size_of::<Fill>(), size_of::<ArrayShape>()],
            [200, 40, 40]
        );
        assert_eq!(
            [size_of::<Resource>(), size_of::<Sampler>(), size_of::<AnyNode>()],
            [144, 104, 256]
        );
        assert_eq!(
            [size_of::<LaunchConfig>(), size_of::<LaunchAttribute>(), size_of::<KernelNode>()],
            [56, 72, 56]
        );
    }
}
