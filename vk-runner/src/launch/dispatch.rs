//! Runs one translation over the whole grid.

use std::rc::Rc;
use std::time::{Duration, Instant};

use ptx2spv_translator::Manifest;
use ptx2spv_translator::manifest::status::SiteKind;
use ptx2spv_translator::manifest::{Hidden, Resource};

use super::grid::{self, Piece};
use super::{Prepared, Report};
use crate::Error;
use crate::kernel::Kernel;
use crate::status::StatusBuffer;
use crate::vulkan::{Descriptor, DescriptorSet, RawBuffer};

/// Scratch memory for one dispatch, unless a single block needs more.
const SCRATCH_BYTES: u64 = 128 << 20;
/// Desktop drivers reset a GPU that one submission keeps busy for about two seconds.
const MAX_DISPATCH_BLOCKS: u64 = 1 << 22;

/// Turns without an end after which the open pieces are taken to wait for later ones.
const PATIENCE: u32 = 4;

/// What a launch's dispatches share.
struct Inputs<'a> {
    manifest: &'a Manifest,
    arguments: Vec<u8>,
    /// The table of allocations, which is empty unless accesses are checked.
    allocations: Vec<[u64; 2]>,
    extent: [u32; 3],
    status: StatusBuffer,
}

impl Prepared<'_> {
    pub(super) fn dispatch(&self, kernel: &Kernel) -> Result<Report, Error> {
        let (context, manifest) = (&self.module.context.0, &kernel.manifest);
        let mut inputs = Inputs {
            manifest,
            arguments: self.arguments.located(manifest.memory.dynamic_shared_offset),
            allocations: if manifest.options.check {
                context.heaps.borrow().table(self.module.pointers)?
            } else {
                Vec::new()
            },
            extent: self.dispatch_extent(manifest)?,
            status: StatusBuffer::new(&context.commands.gpu, &manifest.status)?,
        };
        let time = self.run_pieces(kernel, &mut inputs)?;
        self.images.finish()?;
        let concluded = inputs.status.conclude(self.module, manifest);
        let (printed, printed_too_much) =
            concluded.map_err(|error| self.with_advice(error, manifest))?;
        Ok(Report { printed, printed_too_much, time, manifest: manifest.clone() })
    }

    /// Cooperative groups trap where they find no workspace, and do not say why.
    fn with_advice(&self, mut error: Error, manifest: &Manifest) -> Error {
        let reads_workspace =
            manifest.hidden_inputs.iter().any(|input| input.kind == Hidden::Envreg { index: 1 });
        if let Error::Fault(fault) = &mut error
            && fault.site.kind == SiteKind::Trap
            && reads_workspace
            && !self.launch.cooperative
        {
            fault.cause += "; to synchronize its grid, a kernel needs a cooperative launch";
        }
        error
    }

    /// Dispatches each piece of the grid, again and again if it is resumable, until all are done.
    ///
    /// One piece is open at a time, since each needs scratch memory of its own while it is. But its
    /// blocks may be waiting for later ones, as at a grid-wide barrier. So whenever the open pieces have
    /// had some turns and none has ended, twice as many are opened.
    fn run_pieces(&self, kernel: &Kernel, inputs: &mut Inputs) -> Result<Duration, Error> {
        let mut pieces = grid::pieces(self.launch.grid, inputs.extent);
        let (mut open, mut free_sets) = (Vec::new(), Vec::new());
        let (mut width, mut idle_turns, mut time) = (1usize, 0, Duration::ZERO);
        loop {
            for piece in pieces.by_ref().take(width - open.len()) {
                let set = free_sets.pop().map_or_else(|| self.bind(kernel, inputs), Ok)?;
                open.push((piece, set, false));
            }
            if open.is_empty() {
                return Ok(time);
            }
            idle_turns += 1;
            for (piece, set, resume) in std::mem::take(&mut open) {
                if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    return Err(Error::TimedOut);
                }
                let constants = self.push_constants(inputs, piece, resume)?;
                time += self.module.context.0.commands.dispatch(
                    &set,
                    &constants,
                    piece.extent,
                    self.deadline,
                )?;
                if inputs.status.has_failed() {
                    return Ok(time);
                } else if inputs.status.take_unfinished() {
                    open.push((piece, set, true));
                } else {
                    free_sets.push(set);
                    idle_turns = 0;
                }
            }
            if idle_turns == PATIENCE && inputs.manifest.scheme.waits_on_other_blocks {
                (width, idle_turns) = (width.saturating_mul(2), 0);
            }
        }
    }

    fn bind(&self, kernel: &Kernel, inputs: &Inputs) -> Result<Rc<DescriptorSet>, Error> {
        let descriptors = (inputs.manifest.bindings.iter())
            .map(|binding| Ok((binding.binding, self.descriptor(&binding.resource, inputs)?)))
            .collect::<Result<_, Error>>()?;
        kernel.bind(&self.module.context.0.device, descriptors)
    }

    fn dispatch_extent(&self, manifest: &Manifest) -> Result<[u32; 3], Error> {
        let limits = self.module.context.0.commands.gpu.limits();
        let (scratch, range) =
            (u64::from(manifest.memory.scratch_bytes), u64::from(limits.max_storage_buffer_range));
        Error::within("a block's scratch memory", scratch, "maxStorageBufferRange", range)?;
        let blocks = SCRATCH_BYTES.min(range).checked_div(scratch).unwrap_or(u64::MAX);
        let blocks = blocks.clamp(1, MAX_DISPATCH_BLOCKS);
        Ok(grid::largest_extent(self.launch.grid, limits.max_compute_work_group_count, blocks))
    }

    fn descriptor(&self, resource: &Resource, inputs: &Inputs) -> Result<Descriptor, Error> {
        let context = &self.module.context.0;
        let gpu = &context.commands.gpu;
        let buffer = match resource {
            Resource::Pointer { .. } | Resource::Variables => {
                self.allocation(resource).expect("the shape was chosen so").heap
            }
            Resource::Heap { number } => context.heaps.borrow().heap(*number).clone(),
            Resource::Arguments => self.constant_buffer(&inputs.arguments)?,
            Resource::Allocations => {
                self.constant_buffer(bytemuck::cast_slice(&inputs.allocations))?
            }
            Resource::Bounds => self.constant_buffer(bytemuck::cast_slice(
                &self.bounds(&inputs.manifest.assumptions.shape),
            ))?,
            Resource::Status => inputs.status.raw().clone(),
            Resource::Scratch => {
                let blocks: u64 = inputs.extent.map(u64::from).iter().product();
                RawBuffer::new(gpu, blocks * u64::from(inputs.manifest.memory.scratch_bytes))?
            }
            Resource::Image { slot, view } => return self.images.descriptor(slot, *view),
            other => unreachable!("the translator of this release has no {other:?}"),
        };
        Ok(Descriptor::storage(&buffer))
    }

    fn constant_buffer(&self, bytes: &[u8]) -> Result<Rc<RawBuffer>, Error> {
        let commands = &self.module.context.0.commands;
        let buffer = RawBuffer::new(&commands.gpu, bytes.len() as u64)?;
        commands.upload(&buffer, 0, bytes)?;
        Ok(buffer)
    }

    fn push_constants(
        &self,
        inputs: &Inputs,
        piece: Piece,
        resume: bool,
    ) -> Result<Vec<u8>, Error> {
        let manifest = inputs.manifest;
        let mut bytes = vec![0; manifest.push_constant_bytes.next_multiple_of(4) as usize];
        for input in &manifest.hidden_inputs {
            let value: u64 = match input.kind {
                Hidden::VariablesAddress => self.module.address_of(&self.module.variables)?,
                Hidden::GridSize { axis } => self.launch.grid[usize::from(axis)].into(),
                Hidden::DispatchBase { axis } => piece.base[usize::from(axis)].into(),
                Hidden::Envreg { index } => match (index, &self.workspace) {
                    (1, Some(workspace)) => self.module.address_of(workspace)? >> 32,
                    (2, Some(workspace)) => self.module.address_of(workspace)?,
                    _ => self.launch.envregs.get(&index).copied().unwrap_or(0).into(),
                },
                Hidden::GridId => self.number.into(),
                Hidden::MallocHeap { high } => {
                    let heap = self.module.context.0.malloc_heap.borrow();
                    let address = heap.as_ref().expect("it was made with the shape").address;
                    self.module.pointers.narrow(address)? >> if high { 32 } else { 0 }
                }
                Hidden::Zero => 0,
                Hidden::Resume => resume.into(),
                Hidden::AllocationEntries => inputs.allocations.len() as u64,
                other => unreachable!("the translator of this release has no {other:?}"),
            };
            let size = input.size as usize;
            bytes[input.offset as usize..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
        if let Some(offset) = manifest.arguments.push_constant_offset {
            bytes[offset as usize..][..inputs.arguments.len()].copy_from_slice(&inputs.arguments);
        }
        Ok(bytes)
    }
}
