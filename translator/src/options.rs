//! What the user chooses about a translation, and what a launch fixes.

use serde::{Deserialize, Serialize};

/// Choices that hold for every kernel of a translation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Options {
    /// How global memory is reached.
    pub memory: MemoryMode,
    /// Whether float instructions give the ISA's bits.
    pub math: MathMode,
    /// Reports accesses that are out of bounds or misaligned.
    pub check: bool,
    /// Keeps register names and PTX lines in the SPIR-V.
    pub debug_info: bool,
    /// With any of these, the runner interprets kernels on the host. A translation ignores them.
    #[serde(skip)]
    pub checks: Checks,
    /// Findings to leave out, each as `KERNEL:LINE` or `KERNEL:FILE:LINE`.
    #[serde(skip)]
    pub suppressed: Vec<String>,
}

/// What a launch is watched for. It is written as `all`, or as a list such as `race,init`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Checks {
    /// Accesses that leave the buffer or variable that their pointer came from, or use freed memory.
    pub memory: bool,
    /// Races, and asynchronous work that is not waited for.
    pub race: bool,
    /// Reads of memory that nothing wrote.
    pub init: bool,
    /// Shuffles from inactive lanes, wrong masks and divergent barriers.
    pub sync: bool,
}

impl Checks {
    /// Every check.
    pub const ALL: Self = Self { memory: true, race: true, init: true, sync: true };

    /// Whether any is on.
    pub fn any(self) -> bool {
        self != Self::default()
    }
}

impl Options {
    /// Takes a value of `--check`: a yes or a no for [`check`](Self::check), or [`Checks`], which imply it.
    pub fn set_check(&mut self, value: &str) -> Result<(), String> {
        let (mut checks, mut check) = (Checks::default(), true);
        for word in value.to_lowercase().split(',') {
            match word.trim() {
                "all" => checks = Checks::ALL,
                "memory" => checks.memory = true,
                "race" => checks.race = true,
                "init" => checks.init = true,
                "sync" => checks.sync = true,
                "1" | "true" | "t" | "yes" | "y" | "on" => {}
                "" | "0" | "false" | "f" | "no" | "n" | "off" => check = false,
                other => {
                    return Err(format!("`{other}` is none of all, memory, race, init and sync"));
                }
            }
        }
        (self.checks, self.check) = (checks, check || checks.any());
        Ok(())
    }
}

/// How a kernel reaches global memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MemoryMode {
    /// Storage buffers. A pointer's low word is a byte offset, its high word a heap's number.
    #[default]
    Descriptor,
    /// Buffer device addresses. A module with `.address_size 32` uses descriptors all the same.
    Address,
}

/// How float instructions are translated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MathMode {
    /// The bits that the ISA defines, by routines where the device's own operations fall short.
    #[default]
    Exact,
    /// The device's own operations.
    Fast,
}

/// What a launch fixes and the code depends on. The default suits most launches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Shape {
    /// Threads in a block. Without it or `.reqntid`, specialization constants give the size.
    pub block: Option<[u32; 3]>,
    /// Bytes of dynamic shared memory. Without it, they are assumed to fit the device.
    pub dynamic_shared: Option<u32>,
    /// Binds this many whole heaps, not a buffer for each pointer argument. A launch needs it
    /// when two arguments name one allocation, or when the manifest binds a heap and there are
    /// several.
    pub heaps: Option<u32>,
    /// Lets the kernel stop, and go on in the next dispatch.
    pub resumable: bool,
    /// The textures, surfaces and samplers. Without them, each is taken to be the plainest that
    /// suits the instructions on it, and the manifest lists what was assumed.
    pub images: Option<Vec<crate::images::Bound>>,
    /// The bytes of the arguments at which a pointer into an allocation starts. With this list the
    /// kernel takes nothing on trust: it reaches all [`heaps`](Self::heaps), lets pointers alias, and
    /// reports an access through a pointer that names no heap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pointers: Option<Vec<u32>>,
    /// Takes `%gridid` from a hidden input. Otherwise it is 0.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub counts_launches: bool,
    /// Takes the memory for `malloc` from a hidden input. Otherwise it is one more variable.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gives_malloc_heap: bool,
    /// In descriptor mode with [`pointers`](Self::pointers), binds no heap, but looks up its device
    /// address in the `bounds` binding. Heaps can then be larger and more than descriptors allow.
    /// [`heaps`](Self::heaps) must be a power of two above 4.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub heap_table: bool,
    /// Whether an invocation may run several threads. It needs a known [`block`](Self::block).
    #[serde(skip_serializing_if = "Packing::is_never")]
    pub packing: Packing,
    /// Blocks in a cluster. Without it or `.reqnctapercluster`, each block is its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<[u32; 3]>,
}

/// When a warp is packed into one subgroup of fewer than 32 lanes. Its shuffles then need no barrier,
/// but the code is copied for each thread of an invocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Packing {
    /// One invocation runs one thread.
    #[default]
    Never,
    /// If that saves barriers, and the copies are quick to compile.
    IfCheap,
    /// Whenever the kernel and the device allow it.
    Always,
}

impl Packing {
    fn is_never(&self) -> bool {
        *self == Self::Never
    }
}
