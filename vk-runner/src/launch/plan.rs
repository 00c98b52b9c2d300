//! Chooses the translation that a launch runs.

use std::sync::Arc;

use ptx2spv_translator::manifest::Hidden;
use ptx2spv_translator::manifest::status::SiteKind;
use ptx2spv_translator::{MemoryMode, Shape};

use super::Prepared;
use crate::Error;
use crate::heaps::{Layout, Place};
use crate::kernel::Kernel;

/// A translation, and the state of the context that it suits.
pub(super) struct Plan {
    pub(super) kernel: Arc<Kernel>,
    pub(super) shape: Shape,
    pub(super) heaps: Arc<Layout>,
    /// The address of the memory for `malloc`, if the kernel calls that.
    pub(super) malloc_heap: Option<u64>,
    /// If the driver may cut the kernel's loops short, the allocations to save first.
    pub(super) to_save: Option<Vec<Place>>,
}

impl Prepared {
    pub(super) fn plan(&self) -> Result<Plan, Error> {
        let mut plan = self.plain_plan(None)?;
        let manifest = &plan.kernel.manifest;
        if self.module.options.checks.any() {
            return Ok(plan);
        }
        if manifest.scheme.waits_on_other_blocks {
            return self.resumable(plan);
        }
        if manifest.status.detects_cut_loops {
            let written = self.written_allocations(manifest);
            if !self.is_worth_attempting(&plan, &written) {
                return self.resumable(plan);
            }
            plan.to_save = Some(written);
        }
        Ok(plan)
    }

    /// The same plan, with a kernel that can stop and go on.
    pub(super) fn resumable(&self, mut plan: Plan) -> Result<Plan, Error> {
        plan.shape.resumable = true;
        let waits = plan.kernel.manifest.scheme.waits_on_other_blocks;
        let kernel =
            self.function.kernel(&self.module, &plan.shape).map_err(|error| match error {
                error if waits => error,
                error => Error::LoopCut(format!(
                    "`{}` cannot be made resumable: {error}",
                    self.launch.kernel
                )),
            })?;
        Ok(Plan { kernel, to_save: None, ..plan })
    }

    /// Translates for all that is known of the launch.
    fn plain_plan(&self, malloc_heap: Option<u64>) -> Result<Plan, Error> {
        let (module, context) = (&self.module, &self.module.context);
        let heaps = context.heaps().layout();
        let mut shape = Shape::default();
        (shape.block, shape.cluster) = (Some(self.launch.block), self.launch.cluster);
        shape.dynamic_shared = Some(self.function.room_for(module, self.arguments.dynamic_shared));
        shape.images = Some(self.images.shape(false));
        shape.pointers = (!self.launch.is_unconfined).then(|| self.valid_pointers());
        shape.packing = self.launch.chosen_packing();
        (shape.counts_launches, shape.gives_malloc_heap) = (true, true);
        // By device address, only a kernel that may be cut short needs to know the heaps.
        let needs_heaps = module.options.memory == MemoryMode::Descriptor
            || context.0.target.faults.loop_cap.is_some();
        shape.heaps = needs_heaps.then_some(heaps.buffers.len() as u32);
        shape.heap_table = !heaps.table.is_empty();

        let mut kernel = self.function.kernel(module, &shape)?;
        // Only a kernel with a handle that was traced to no argument depends on all the others.
        let mut sites = kernel.manifest.status.sites.iter();
        if self.images.has_stored() && sites.any(|site| site.kind == SiteKind::BadHandle) {
            shape.images = Some(self.images.shape(true));
            kernel = self.function.kernel(module, &shape)?;
        }

        let mut hidden = kernel.manifest.hidden_inputs.iter();
        if malloc_heap.is_none()
            && hidden.any(|input| matches!(input.kind, Hidden::MallocHeap { .. }))
        {
            // The memory for `malloc` may need a heap of its own.
            return self.plain_plan(Some(context.make_malloc_heap()?));
        }
        Ok(Plan { kernel, shape, heaps, malloc_heap, to_save: None })
    }
}
