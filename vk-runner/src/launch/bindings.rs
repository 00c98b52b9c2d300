//! The memory that a launch can reach, and a copy to go back to.

use std::rc::Rc;

use ptx2spv_translator::manifest::Resource;
use ptx2spv_translator::{Manifest, Shape};

use super::Prepared;
use crate::Error;
use crate::heaps::{Place, little_endian};
use crate::images::SavedImages;
use crate::vulkan::RawBuffer;

impl Prepared<'_> {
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
        self.module.context.0.heaps.borrow().find(address).cloned()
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

    /// The table for [`Resource::Bounds`].
    pub(super) fn bounds(&self, shape: &Shape) -> Vec<[u64; 2]> {
        let pointers = shape
            .pointers
            .iter()
            .flatten()
            .map(|&argument_offset| Resource::Pointer { argument_offset });
        let allocations = pointers.chain([Resource::Variables]).map(|resource| {
            self.allocation(&resource).map_or([0; 2], |place| [place.address, place.size])
        });
        let heaps = self.module.context.0.heaps.borrow();
        // A kernel with 32-bit pointers reads only the low words, and knows of one heap.
        let known_heaps =
            if self.module.pointers.bytes == 8 { shape.heaps.unwrap_or(1) } else { 1 };
        heaps.ranges().take(known_heaps as usize).chain(allocations).collect()
    }

    /// All that the kernel may write. An address can leave the allocation that it started in, so unless
    /// the kernel is confined that is every one.
    fn written_allocations(&self, manifest: &Manifest) -> Vec<Place> {
        let Some(written) = &manifest.status.confined_writes else {
            return self.module.context.0.heaps.borrow().allocations().cloned().collect();
        };
        let mut places: Vec<Place> =
            written.iter().filter_map(|resource| self.allocation(resource)).collect();
        places.sort_by_key(|place| place.address);
        places.dedup_by_key(|place| place.address);
        places
    }
}

/// A copy of all that a launch may write.
pub(super) struct Backup {
    allocations: Vec<(Place, Rc<RawBuffer>)>,
    images: SavedImages,
}

impl Backup {
    pub(super) fn take(launch: &Prepared, manifest: &Manifest) -> Result<Self, Error> {
        let commands = &launch.module.context.0.commands;
        let save = |place: Place| {
            let copy = RawBuffer::new(&commands.gpu, place.size)?;
            commands.copy((&place.heap, place.offset), (&copy, 0), place.size)?;
            Ok((place, copy))
        };
        let allocations = launch
            .written_allocations(manifest)
            .into_iter()
            .map(save)
            .collect::<Result<_, Error>>()?;
        Ok(Self { allocations, images: launch.images.save(manifest)? })
    }

    pub(super) fn restore(self, launch: &Prepared) -> Result<(), Error> {
        for (place, copy) in &self.allocations {
            launch.module.context.0.commands.copy(
                (copy, 0),
                (&place.heap, place.offset),
                place.size,
            )?;
        }
        self.images.restore()
    }
}
