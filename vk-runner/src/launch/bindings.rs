//! The memory that a launch can reach.

use ptx2spv_translator::Manifest;
use ptx2spv_translator::manifest::{Hidden, Resource};

use super::{Plan, Prepared};
use crate::Error;
use crate::heaps::{Place, little_endian};

impl Prepared {
    /// The allocation that a pointer binding names, or the one that holds the variables.
    pub(super) fn allocation(&self, resource: &Resource) -> Option<Place> {
        let pointers = self.module.pointers;
        let address = match *resource {
            Resource::Variables => self.module.variables.address(),
            Resource::Pointer { argument_offset } => {
                let bytes =
                    self.arguments.bytes.get(argument_offset as usize..)?.get(..pointers.bytes)?;
                pointers.widen(little_endian(bytes))
            }
            _ => return None,
        };
        self.module.context.heaps().find(address).cloned()
    }

    /// The bytes of the arguments at which a pointer into an allocation starts, however it got there.
    pub(super) fn valid_pointers(&self) -> Vec<u32> {
        // A word that looks like a 32-bit pointer is most often a plain number.
        let mut offsets = match self.module.pointers.bytes {
            8 => (0..self.arguments.bytes.len() as u32).step_by(8).collect(),
            _ => self.arguments.pointers.clone(),
        };
        offsets.retain(|&argument_offset| {
            self.allocation(&Resource::Pointer { argument_offset }).is_some()
        });
        offsets
    }

    /// The value of a hidden input. Those that belong to one dispatch are 0.
    pub(super) fn hidden(&self, plan: &Plan, kind: Hidden) -> Result<u64, Error> {
        Ok(match kind {
            Hidden::VariablesAddress => self.module.address_of(&self.module.variables)?,
            Hidden::GridSize { axis } => self.launch.grid[usize::from(axis)].into(),
            Hidden::Envreg { index } => match (index, &self.workspace) {
                (1, Some(workspace)) => self.module.address_of(workspace)? >> 32,
                (2, Some(workspace)) => self.module.address_of(workspace)?,
                _ => {
                    let side = self.launch.grid.get(usize::from(index).wrapping_sub(6));
                    self.launch.envregs.get(&index).or(side).copied().unwrap_or(0).into()
                }
            },
            Hidden::GridId => self.number.into(),
            Hidden::MallocHeap { high } => {
                let heap = plan.malloc_heap.unwrap_or_default();
                self.module.pointers.narrow(heap)? >> if high { 32 } else { 0 }
            }
            Hidden::Zero
            | Hidden::DispatchBase { .. }
            | Hidden::Resume
            | Hidden::AllocationEntries => 0,
            other => unreachable!("the translator of this release has no {other:?}"),
        })
    }

    /// The table for [`Resource::Bounds`].
    pub(super) fn bounds(&self, Plan { kernel, heaps, .. }: &Plan) -> Vec<[u64; 2]> {
        let shape = &kernel.manifest.assumptions.shape;
        let pointers = shape
            .pointers
            .iter()
            .flatten()
            .map(|&argument_offset| Resource::Pointer { argument_offset });
        let allocations = pointers.chain([Resource::Variables]).map(|resource| {
            self.allocation(&resource).map_or([0; 2], |place| [place.address, place.span.size])
        });
        // A kernel with 32-bit pointers reads only the low words, and knows of one heap.
        let known_heaps =
            if self.module.pointers.bytes == 8 { shape.heaps.unwrap_or(1) } else { 1 };
        let ranges = heaps.ranges.iter().copied().take(known_heaps as usize);
        ranges.chain(allocations).chain(heaps.table.iter().copied()).collect()
    }

    /// All that the kernel may write. An address can leave the allocation that it started in, so unless
    /// the kernel is confined that is every one.
    pub(super) fn written_allocations(&self, manifest: &Manifest) -> Vec<Place> {
        let Some(written) = &manifest.status.confined_writes else {
            return self.module.context.heaps().allocations().cloned().collect();
        };
        let mut places: Vec<Place> =
            written.iter().filter_map(|resource| self.allocation(resource)).collect();
        places.sort_by_key(|place| place.address);
        places.dedup_by_key(|place| place.address);
        places
    }
}
