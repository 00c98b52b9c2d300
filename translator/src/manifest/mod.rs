//! The interface of a translated kernel: all that a Vulkan program needs to load it.
//!
//! Its JSON form is stored beside the `.spv` file, and described in `docs/manifest.md`.

pub mod malloc;
pub mod status;
mod variables;

use serde::{Deserialize, Serialize};

pub use self::status::Status;
pub use self::variables::{Relocation, Variable, Variables};
use crate::{Arithmetic, DriverFaults, Feature, Options, Shape};

/// The version of the JSON form that this release writes.
pub const VERSION: u32 = 1;
/// The version of a manifest that has a [`variables_file`](Manifest::variables_file) or a
/// [`cluster`](Workgroup::cluster). A loader of the first would overlook those, and run the kernel wrongly.
pub const EXTENDED_VERSION: u32 = 2;

/// The interface of one translated kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of this format.
    pub version: u32,
    /// The kernel's name in the PTX.
    pub kernel: String,
    /// The SPIR-V entry point.
    pub entry_point: String,
    /// Bits in a pointer: 32 or 64.
    pub address_bits: u32,
    /// The options in force. `memory` is the mode that the kernel really uses.
    pub options: Options,
    /// The features that the device must have enabled.
    pub features: Vec<Feature>,
    /// What else must hold for right results.
    pub assumptions: Assumptions,
    /// How barriers and warp instructions run.
    pub scheme: Scheme,
    /// How a block becomes a workgroup.
    pub workgroup: Workgroup,
    /// Specialization constants, each a `u32`.
    pub specialization: Vec<Specialization>,
    /// The descriptors, all of set 0.
    pub bindings: Vec<Binding>,
    /// Bytes of push constants: hidden inputs, then arguments.
    pub push_constant_bytes: u32,
    /// Push constants that are not arguments.
    pub hidden_inputs: Vec<HiddenInput>,
    /// The kernel's arguments.
    pub arguments: Arguments,
    /// Shared memory, and the scratch buffer.
    pub memory: Memory,
    /// What the kernel may write in the status buffer.
    pub status: Status,
    /// The `.global` and `.const` variables of the kernel's module.
    pub variables: Variables,
    /// The file beside this one that has [`variables`](Self::variables) with their initial bytes. A manifest
    /// that names one has the version [`EXTENDED_VERSION`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variables_file: Option<String>,
}

/// What a module takes for granted about the device and the launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Assumptions {
    /// The [named target](crate::Target::named) that it was translated for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The launch.
    pub shape: Shape,
    /// The pipeline must have full subgroups of this size.
    pub subgroup_size: Option<u32>,
    /// Each subgroup must run in [lockstep](crate::Target::lockstep).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lockstep: bool,
    /// The device's float operations are at least this good.
    pub arithmetic: Arithmetic,
    /// The driver has no faults but these.
    pub faults: DriverFaults,
}

/// How barriers and warp instructions run, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scheme {
    /// The cheapest scheme that is right for the kernel.
    pub kind: SchemeKind,
    /// The PTX line that ruled out a cheaper one.
    pub forced_by_line: Option<u32>,
    /// A loop waits on global memory. Unless the kernel is resumable, it ends only if the blocks
    /// that it waits for are running.
    pub waits_on_other_blocks: bool,
    /// The kernel is scheduled, and whole warps take turns.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_warps: bool,
}

/// The ways of running barriers and warp instructions, from the cheapest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SchemeKind {
    /// All threads reach each barrier and warp instruction together.
    Direct,
    /// The whole block walks through code that only some of its threads take.
    Predicated,
    /// Threads run in rounds, each to its next barrier or warp instruction.
    Scheduled,
}

/// A workgroup has one dimension: the block's threads, rounded up to a multiple.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Workgroup {
    /// The number of invocations is a multiple of this.
    pub multiple_of: u32,
    /// The kernel's `.reqntid`.
    pub required_block: Option<[u32; 3]>,
    /// The product of the kernel's `.maxntid`.
    pub max_threads: Option<u32>,
    /// If warps are [packed](crate::Packing), or the block is larger than a workgroup can be, each invocation
    /// runs this many threads. The module then fixes the workgroup's size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threads_per_invocation: Option<u32>,
    /// The blocks of a cluster, if there are several. Each dispatch must then hold whole clusters, and the
    /// scratch buffer must be zero at first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<[u32; 3]>,
}

/// A specialization constant that the loader sets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Specialization {
    /// Its `SpecId`.
    pub id: u32,
    /// What it holds.
    pub kind: SpecializationKind,
}

/// What a specialization constant holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SpecializationKind {
    /// Invocations in the workgroup.
    Invocations,
    /// `%ntid.x`.
    BlockX,
    /// `%ntid.y`.
    BlockY,
    /// `%ntid.z`.
    BlockZ,
    /// Bytes of dynamic shared memory.
    DynamicSharedBytes,
}

/// One descriptor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Binding {
    /// Its number in set 0.
    pub binding: u32,
    /// What to bind.
    #[serde(flatten)]
    pub resource: Resource,
    /// Whether the kernel may write to it.
    pub writable: bool,
}

/// What a descriptor holds. Each is a storage buffer unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resource {
    /// The buffer that a pointer argument points into: its low word is an offset there.
    Pointer {
        /// Where the pointer lies in the arguments' bytes.
        argument_offset: u32,
    },
    /// The buffer that holds the module's variables, from [`Hidden::VariablesAddress`] on.
    Variables,
    /// A whole heap.
    Heap {
        /// The high word of pointers into it, from 1.
        number: u32,
    },
    /// The arguments' bytes, where they are not push constants.
    Arguments,
    /// [`Memory::scratch_bytes`] for each workgroup of a dispatch.
    Scratch,
    /// The status buffer; see [`status`].
    Status,
    /// With [`Options::check`], a table of `[start, end]` addresses, each a `u64`. The entry for
    /// an address is `(address >> 12) as u32 % entries`; an unused entry is zero.
    Allocations,
    /// A texture or surface among the [`Shape::images`] of the assumptions.
    Image {
        /// Which one.
        slot: crate::images::Slot,
        /// The kind of descriptor, and its format.
        view: crate::images::View,
    },
    /// With [`Shape::pointers`], a table of `[start, bytes]`, each a `u64`. It has an entry for each
    /// heap, then for the allocation of each of those pointers, then for the variables. The first 16
    /// bytes of the first entry, and of each heap, belong to no allocation.
    ///
    /// With [`Shape::heap_table`], a pointer's heap is its high word less 1, modulo the number of heaps.
    /// One more entry follows for each heap: its device address as a `u64`, then as two `u32` the low word
    /// of a pointer to its first byte, and the offset of its last byte. Its size is a multiple of 256.
    Bounds,
}

/// A push constant that the loader supplies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HiddenInput {
    /// What it holds.
    #[serde(flatten)]
    pub kind: Hidden,
    /// Its first byte among the push constants.
    pub offset: u32,
    /// Its bytes.
    pub size: u32,
}

/// What a hidden input holds. Each is a `u32` unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Hidden {
    /// A pointer to the module's variables, a `u64`.
    VariablesAddress,
    /// Blocks in the whole grid.
    GridSize {
        /// 0 for x, 1 for y, 2 for z.
        axis: u8,
    },
    /// The `%ctaid` of this dispatch's first workgroup.
    DispatchBase {
        /// 0 for x, 1 for y, 2 for z.
        axis: u8,
    },
    /// One of `%envreg0` to `%envreg31`.
    Envreg {
        /// The register's number.
        index: u8,
    },
    /// Zero, which the driver's compiler cannot see.
    Zero,
    /// 0 in a resumable kernel's first dispatch, and 1 in those that go on with it.
    Resume,
    /// Entries in [`Resource::Allocations`].
    AllocationEntries,
    /// With [`Shape::counts_launches`], `%gridid`.
    GridId,
    /// With [`Shape::gives_malloc_heap`], a word of the pointer to that memory; see [`malloc`].
    MallocHeap {
        /// Whether it is the high word.
        high: bool,
    },
}

/// The arguments, laid out as CUDA does: in order, each at its alignment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Arguments {
    /// Bytes in all.
    pub size: u32,
    /// Where they start among the push constants. Without it they go in [`Resource::Arguments`].
    pub push_constant_offset: Option<u32>,
    /// One for each `.param`.
    pub parameters: Vec<Parameter>,
}

/// One `.param` of a kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name in the PTX.
    pub name: String,
    /// Its type in the PTX, or that of its elements, without the dot: `u64`, `b8`, `texref`.
    #[serde(rename = "type")]
    pub ty: String,
    /// The state space that its `.ptr` attribute names: `global`, `shared`, `generic`.
    pub points_to: Option<String>,
    /// Its first byte among the arguments.
    pub offset: u32,
    /// Its bytes.
    pub size: u32,
}

/// Memory that a launch provides beside its buffers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Memory {
    /// The shared address at which dynamic shared memory starts, after the static variables.
    pub dynamic_shared_offset: u32,
    /// Bytes of workgroup memory. Add the dynamic bytes if a specialization constant gives them.
    pub workgroup_bytes: u32,
    /// Bytes of [`Resource::Scratch`] for each workgroup. It needs no initial contents.
    pub scratch_bytes: u32,
}
