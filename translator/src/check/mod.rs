//! Runs a kernel on the host, and watches it for races, uninitialized reads and bad synchronization.
//!
//! It interprets the IR from before any scheme is applied, so each instruction has the meaning that a
//! translation gives it. A warp's 32 lanes go through each operation together. Only the runner uses
//! this interface, which may change in any release.

mod access;
mod clock;
mod code;
mod collectives;
mod findings;
mod grid;
mod images;
mod lanes;
mod order;
mod pages;
mod races;
mod survey;
mod warp;

use std::ops::Range;

use self::code::Code;
pub(crate) use self::code::Parts;
pub use self::findings::{Finding, FindingKind, Findings, Participant};
use crate::front::link::Linked;
use crate::images::{Slot, View};
use crate::manifest::{Hidden, Status};

/// One kernel, ready to run in one shape.
pub struct Interpreter(Code);

/// What a launch gives its kernel.
pub struct Launch<'a> {
    pub grid: [u32; 3],
    pub arguments: &'a [u8],
    pub hidden: &'a dyn Fn(Hidden) -> u64,
    /// One for each of [`Interpreter::images`].
    pub images: Vec<usize>,
    pub texels: &'a mut [Texels],
    /// The bytes that `printf` records may take.
    pub record_bytes: u32,
}

/// A copy of an image.
pub struct Texels {
    pub size: [u32; 3],
    pub layers: u32,
    /// The bytes of each level.
    pub levels: Vec<Vec<u8>>,
    pub is_changed: bool,
}

/// Global memory, by the kernel's own pointers.
pub trait Memory {
    /// The allocation that an address points into, or just past. No two share a page of 4 KB.
    fn allocation(&self, address: u64) -> Option<Range<u64>>;
    /// What messages call that allocation.
    fn name(&self, address: u64) -> String;
    /// Gives the addresses among these that nothing has written.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Vec<Range<u64>>;
    fn write(&mut self, address: u64, bytes: &[u8]);
    /// Whether the launch is to be given up.
    fn should_stop(&mut self) -> bool;
}

/// What came of a launch.
pub struct Outcome {
    /// The status buffer, as the device would have left it, and its layout.
    pub words: Vec<u32>,
    pub status: Status,
    pub findings: Findings,
}

impl Interpreter {
    /// The most blocks in a grid. A thread's number must fit in a word.
    pub const MAX_BLOCKS: u64 = 1 << 22;

    pub(crate) fn new(kernel: &crate::front::Kernel, parts: Parts) -> Self {
        Self(Code::new(kernel, parts))
    }

    /// The images that the kernel uses.
    pub fn images(&self) -> impl Iterator<Item = (&Slot, View)> {
        self.0.images.iter().map(|descriptor| (&descriptor.slot, descriptor.view))
    }

    /// The shared address at which dynamic shared memory starts.
    pub fn dynamic_shared_offset(&self) -> u32 {
        self.0.dynamic_shared.start
    }

    pub(crate) fn run(&self, module: &Linked, launch: Launch, memory: &mut dyn Memory) -> Outcome {
        grid::run(&self.0, module, launch, memory)
    }
}
