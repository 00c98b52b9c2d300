//! Runs one translation over the whole grid.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ptx2spv_translator::Manifest;
use ptx2spv_translator::manifest::status::SiteKind;
use ptx2spv_translator::manifest::{Hidden, Resource};

use super::grid::{self, Piece, Pieces};
use super::{Plan, Prepared, Printed};
use crate::batch::Temporary;
use crate::images::SavedImages;
use crate::kernel::Kernel;
use crate::status::StatusBuffer;
use crate::vulkan::{Descriptor, DescriptorSet, Span};
use crate::{Batch, Error, cache};

/// Scratch memory for one dispatch, unless a single block needs more.
const SCRATCH_BYTES: u64 = 128 << 20;
/// A longer dispatch would save nothing, and would put off the look at faults and at the clock.
const MAX_DISPATCH_BLOCKS: u64 = 1 << 22;

/// Turns without an end after which the open pieces are taken to wait for later ones.
const PATIENCE: u32 = 4;

/// How often a launch of many dispatches asks whether it is interrupted.
const INTERRUPT_PERIOD: Duration = Duration::from_millis(100);

/// What a launch's dispatches share.
struct Inputs<'a> {
    plan: &'a Plan,
    manifest: &'a Manifest,
    arguments: Vec<u8>,
    /// The table of allocations, if accesses are checked.
    allocations: Option<Arc<[[u64; 2]]>>,
    extent: [u32; 3],
    status: StatusBuffer,
    scratch: Vec<Temporary>,
    /// The surfaces that the kernel sees as buffers.
    packed: SavedImages,
}

/// What one open piece of the grid has to itself.
struct Set {
    descriptors: Arc<DescriptorSet>,
    scratch: Option<Span>,
}

impl Prepared {
    /// Records a launch of one dispatch, and does not submit it.
    pub(super) fn record(&self, batch: &mut Batch, plan: &Plan) -> Result<StatusBuffer, Error> {
        let mut inputs = self.inputs(batch, plan)?;
        let (set, whole) =
            (self.bind(batch, &mut inputs)?, Piece { base: [0; 3], extent: inputs.extent });
        batch.commands.dispatch(
            &set.descriptors,
            &self.push_constants(&inputs, whole, false)?,
            whole.extent,
        )?;
        inputs.packed.restore(batch)?;
        Ok(inputs.status)
    }

    /// Runs a launch to its end or its first failure, and adds the device's time to `time`.
    pub(super) fn dispatch(
        &self,
        batch: &mut Batch,
        plan: &Plan,
        deadline: Option<Instant>,
        time: Option<&mut Duration>,
    ) -> Result<StatusBuffer, Error> {
        let mut inputs = self.inputs(batch, plan)?;
        self.run_pieces(batch, &mut inputs, deadline, time)?;
        inputs.packed.restore(batch)?;
        Ok(inputs.status)
    }

    fn inputs<'a>(&self, batch: &mut Batch, plan: &'a Plan) -> Result<Inputs<'a>, Error> {
        let (manifest, module) = (&plan.kernel.manifest, &self.module);
        if let Some(workspace) = &self.workspace {
            batch.clear(&workspace.span())?;
        }
        let table = || module.context.heaps().table(module.pointers);
        Ok(Inputs {
            plan,
            manifest,
            arguments: self.arguments.located(manifest.memory.dynamic_shared_offset),
            allocations: manifest.options.check.then(table).transpose()?,
            extent: self.dispatch_extent(manifest)?,
            status: StatusBuffer::new(batch, &manifest.status)?,
            scratch: Vec::new(),
            packed: SavedImages::default(),
        })
    }

    /// What the launch printed, or why it failed.
    pub(super) fn conclude(
        &self,
        batch: &mut Batch,
        Kernel { manifest, .. }: &Kernel,
        status: StatusBuffer,
    ) -> Result<Printed, Error> {
        let concluded = status.conclude(batch, &self.module, manifest);
        concluded.map_err(|error| self.with_advice(error, manifest))
    }

    /// Cooperative groups trap where they find no workspace, and do not say why.
    pub(super) fn with_advice(&self, mut error: Error, manifest: &Manifest) -> Error {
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
    fn run_pieces(
        &self,
        batch: &mut Batch,
        inputs: &mut Inputs,
        deadline: Option<Instant>,
        mut time: Option<&mut Duration>,
    ) -> Result<(), Error> {
        let cluster = self.launch.cluster_sides();
        let mut pieces =
            Pieces::new(grid::over(self.launch.grid, cluster), grid::over(inputs.extent, cluster));
        let (kernel, numbers) = (&inputs.plan.kernel, self.numbers());
        let (mut open, mut free_sets) = (Vec::new(), Vec::new());
        let (mut width, mut idle_turns) = (1usize, 0);
        let mut last_asked = Instant::now();
        loop {
            let allowed = self.paced_blocks(kernel);
            let take = || {
                let Piece { base, extent } =
                    pieces.take(allowed.unwrap_or(u64::MAX).div_ceil(grid::blocks(cluster)))?;
                Some(Piece {
                    base: grid::times(base, cluster),
                    extent: grid::times(extent, cluster),
                })
            };
            for piece in std::iter::from_fn(take).take(width - open.len()) {
                let set = free_sets.pop().map_or_else(|| self.bind(batch, inputs), Ok)?;
                if let Some(scratch) =
                    set.scratch.as_ref().filter(|_| inputs.manifest.workgroup.cluster.is_some())
                {
                    batch.clear(scratch)?;
                }
                open.push((piece, set, false));
            }
            if open.is_empty() {
                return Ok(());
            }
            idle_turns += 1;
            for (piece, set, resume) in std::mem::take(&mut open) {
                if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    return Err(Error::TimedOut);
                }
                if last_asked.elapsed() > INTERRUPT_PERIOD {
                    if batch.commands.gpu.is_interrupted() {
                        return Err(Error::Interrupted);
                    }
                    last_asked = Instant::now();
                }
                let constants = self.push_constants(inputs, piece, resume)?;
                let start = Instant::now();
                batch.submit(|commands| match &mut time {
                    Some(time) => {
                        **time += commands.time_dispatch(
                            &set.descriptors,
                            &constants,
                            piece.extent,
                            deadline,
                        )?;
                        Ok(())
                    }
                    None => {
                        commands.dispatch(&set.descriptors, &constants, piece.extent)?;
                        commands.flush(deadline)
                    }
                })?;
                if let Some(allowed) = allowed {
                    kernel.pace.learn(
                        numbers,
                        [grid::blocks(piece.extent), allowed],
                        start.elapsed(),
                    );
                }
                if inputs.status.has_failed() {
                    return Ok(());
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

    /// The most blocks for the next dispatch, on a device that has a watchdog.
    pub(super) fn paced_blocks(&self, kernel: &Kernel) -> Option<u64> {
        let has_watchdog = !self.module.context.gpu().physical.is_cpu();
        has_watchdog.then(|| kernel.pace.blocks(self.numbers(), self.launch.threads()))
    }

    /// Stands for what may decide a block's time: the grid, and the arguments that are no pointers.
    fn numbers(&self) -> u128 {
        let mut bytes = self.arguments.bytes.clone();
        for at in self.valid_pointers() {
            bytes[at as usize..][..self.module.pointers.bytes].fill(0);
        }
        cache::digest((self.launch.grid, bytes))
    }

    fn bind(&self, batch: &mut Batch, inputs: &mut Inputs) -> Result<Set, Error> {
        let (kernel, device) = (&inputs.plan.kernel, self.module.context.device());
        let descriptors = (kernel.manifest.bindings.iter())
            .map(|binding| {
                Ok((binding.binding, self.descriptor(batch, &binding.resource, inputs)?))
            })
            .collect::<Result<_, Error>>()?;
        Ok(Set {
            descriptors: DescriptorSet::new(kernel.pipeline(device, &self.images)?, descriptors)?,
            scratch: inputs.scratch.last().map(|scratch| scratch.span.clone()),
        })
    }

    pub(super) fn dispatch_extent(&self, manifest: &Manifest) -> Result<[u32; 3], Error> {
        let limits = self.module.context.gpu().limits();
        let (scratch, range) =
            (u64::from(manifest.memory.scratch_bytes), u64::from(limits.max_storage_buffer_range));
        Error::within("a block's scratch memory", scratch, "maxStorageBufferRange", range)?;
        let blocks = SCRATCH_BYTES.min(range).checked_div(scratch).unwrap_or(u64::MAX);
        let cluster = self.launch.cluster_sides();
        let clusters = (blocks.min(MAX_DISPATCH_BLOCKS) / grid::blocks(cluster)).max(1);
        let [grid, limits] = [self.launch.grid, limits.max_compute_work_group_count]
            .map(|sides| grid::over(sides, cluster));
        Ok(grid::times(grid::largest_extent(grid, limits, clusters), cluster))
    }

    fn descriptor(
        &self,
        batch: &mut Batch,
        resource: &Resource,
        inputs: &mut Inputs,
    ) -> Result<Descriptor, Error> {
        let span = match resource {
            Resource::Pointer { .. } | Resource::Variables => {
                self.allocation(resource).expect("the shape was chosen so").span.buffer.whole()
            }
            Resource::Heap { number } => inputs.plan.heaps.buffers[*number as usize - 1].whole(),
            Resource::Arguments => batch.constants(&inputs.arguments)?,
            Resource::Allocations => batch.constants(bytemuck::cast_slice(
                inputs.allocations.as_deref().unwrap_or_default(),
            ))?,
            Resource::Bounds => batch.constants(bytemuck::cast_slice(&self.bounds(inputs.plan)))?,
            Resource::Status => inputs.status.span.clone(),
            Resource::Scratch => {
                let blocks: u64 = inputs.extent.map(u64::from).iter().product();
                let scratch =
                    batch.temporary(blocks * u64::from(inputs.manifest.memory.scratch_bytes))?;
                let span = scratch.span.clone();
                inputs.scratch.push(scratch);
                span
            }
            Resource::Image { slot, view } => {
                return self.images.descriptor(batch, &mut inputs.packed, slot, *view);
            }
            other => unreachable!("the translator of this release has no {other:?}"),
        };
        Ok(Descriptor::storage(&span))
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
                Hidden::DispatchBase { axis } => piece.base[usize::from(axis)].into(),
                Hidden::Resume => resume.into(),
                Hidden::AllocationEntries => {
                    inputs.allocations.as_ref().map_or(0, |table| table.len() as u64)
                }
                other => self.hidden(inputs.plan, other)?,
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
