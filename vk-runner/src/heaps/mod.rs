//! Allocations, carved from a few large Vulkan buffers, and the addresses that kernels see.

mod frees;
mod heap;
mod layout;
mod pointers;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use ptx2spv_translator::{Checks, Feature, MemoryMode, Options, Target};

use self::frees::Frees;
pub(crate) use self::frees::Pin;
use self::heap::Heap;
pub use self::heap::{Addresses, Memory};
pub(crate) use self::layout::Layout;
pub(crate) use self::pointers::{Pointers, little_endian};
use crate::Error;
use crate::vulkan::{Gpu, Pages, RawBuffer, Residence, Span};

const PAGE: u64 = 4096;
/// CUDA's alignment for an allocation.
const ALIGNMENT: u64 = 256;
/// A heap's size, unless the device, an allocation or a reservation calls for another.
const USUAL_HEAP_BYTES: u64 = 128 << 20;

/// Where an allocation lies.
#[derive(Clone)]
pub(crate) struct Place {
    /// Its bytes in its heap.
    pub(crate) span: Span,
    /// A 64-bit pointer to the first.
    pub(crate) address: u64,
    /// What messages call it.
    pub(crate) name: Option<Arc<str>>,
    slot: usize,
}

impl Place {
    pub(crate) fn end(&self) -> u64 {
        self.address + self.span.size
    }

    pub(crate) fn describe(&self) -> String {
        self.name.as_ref().map_or_else(
            || format!("the buffer at {:#x}", self.address),
            |name| format!("buffer `{name}`"),
        )
    }
}

/// The heaps of one context, and what is allocated in them.
pub(crate) struct Heaps {
    gpu: Arc<Gpu>,
    addresses: Addresses,
    by_device_address: bool,
    /// Whether kernels can reach heaps that no descriptor binds.
    has_device_addresses: bool,
    /// Bytes left free around each allocation, and their least alignment. Null is never valid,
    /// and one past an allocation's end is in no other. For checks, no two share a page.
    gap: u64,
    reserved_bytes: Option<u64>,
    /// A heap keeps its slot, which decides the high word of its pointers.
    slots: Vec<Option<Heap>>,
    /// What kernels are given for a slot that has no heap.
    vacancy: Arc<RawBuffer>,
    layout: Arc<Layout>,
    live: BTreeMap<u64, Place>,
    frees: Frees,
    checks: Checks,
    watch: watch::Watch,
    /// The last table of allocations, while it is true, and the width of its pointers.
    table: Option<(usize, Arc<[[u64; 2]]>)>,
}

/// The most bytes of a heap that one descriptor reaches.
fn binding_range(gpu: &Gpu) -> u64 {
    // SPIR-V takes the index of a byte to be signed.
    let range = u64::from(gpu.limits().max_storage_buffer_range).min(1 << 31);
    range.min(gpu.physical.max_allocation_bytes) / PAGE * PAGE
}

/// The largest allocation that kernels can reach through a descriptor.
pub(crate) fn largest_bound_allocation(gpu: &Gpu) -> u64 {
    binding_range(gpu) - 4 * PAGE
}

impl Heaps {
    pub(crate) fn new(
        gpu: &Arc<Gpu>,
        addresses: Addresses,
        options: &Options,
        target: &Target,
    ) -> Result<Self, Error> {
        let needed = [Feature::BufferDeviceAddress, Feature::ShaderInt64];
        Ok(Self {
            gpu: gpu.clone(),
            addresses,
            by_device_address: options.memory == MemoryMode::Address,
            has_device_addresses: needed.iter().all(|feature| target.features.contains(feature)),
            gap: if options.check || options.checks.any() { PAGE } else { ALIGNMENT },
            reserved_bytes: None,
            slots: Vec::new(),
            vacancy: RawBuffer::new(gpu, ALIGNMENT, Residence::Device)?,
            layout: Arc::default(),
            live: BTreeMap::new(),
            frees: Frees::default(),
            checks: options.checks,
            watch: watch::Watch::default(),
            table: None,
        })
    }

    /// Sizes the next heap to hold allocations of these sizes.
    pub(crate) fn reserve(&mut self, sizes: impl Iterator<Item = u64>) {
        let add = |total: u64, size| total.saturating_add(size).saturating_add(2 * self.gap);
        self.reserved_bytes = Some(sizes.fold(2 * PAGE, add));
    }

    fn check_size(&self, size: u64) -> Result<(), Error> {
        let most = self.gpu.physical.max_allocation_bytes;
        if self.by_device_address {
            Error::within("a buffer", size, "maxMemoryAllocationSize", most)
        } else if self.has_device_addresses {
            let most = most.min(self.addresses.max_heap_bytes()) - 4 * PAGE;
            Error::within("a buffer", size, "maxMemoryAllocationSize", most)
        } else {
            let most = largest_bound_allocation(&self.gpu);
            Error::within("a buffer in descriptor mode", size, "maxStorageBufferRange", most)
        }
    }

    pub(crate) fn allocate(
        &mut self,
        size: u64,
        align: u64,
        memory: Memory,
    ) -> Result<Place, Error> {
        self.check_size(size)?;
        let (align, room) = (align.max(self.gap), self.room(size));
        let take = |(slot, heap): (usize, &mut Option<Heap>)| {
            Some((slot, heap.as_mut()?.allocate(room, align, memory)?))
        };
        let (slot, address) = match self.slots.iter_mut().enumerate().find_map(take) {
            Some(found) => found,
            None => {
                let bytes = self.heap_bytes(room + align + self.gap);
                let slot = self.add_heap(bytes, memory)?;
                take((slot, &mut self.slots[slot])).expect("the heap was made to hold it")
            }
        };
        Ok(self.enter(slot, address, size))
    }

    /// Makes a heap of the host's pages, which holds one allocation of `size` bytes at `offset`.
    pub(crate) fn import(&mut self, pages: Pages, offset: u64, size: u64) -> Result<Place, Error> {
        self.check_size(size)?;
        let (slot, address) = self.add_imported_heap(pages)?;
        Ok(self.enter(slot, address + offset, size))
    }

    /// The bytes that an allocation takes, with the gap after it.
    fn room(&self, size: u64) -> u64 {
        (size + self.gap).next_multiple_of(self.gap)
    }

    /// The size of the next heap. Heaps grow with the memory in use, so that they stay few.
    fn heap_bytes(&mut self, least: u64) -> u64 {
        const LARGEST_USUAL: u64 = 1 << 30;
        let in_use: u64 = self.slots.iter().flatten().map(|heap| heap.buffer.size).sum();
        let wished =
            self.reserved_bytes.take().unwrap_or(in_use.clamp(USUAL_HEAP_BYTES, LARGEST_USUAL));
        let bytes = wished.min(binding_range(&self.gpu)).max(least);
        bytes.next_multiple_of(self.gpu.physical.import_alignment)
    }

    fn enter(&mut self, slot: usize, address: u64, size: u64) -> Place {
        let heap = self.slots[slot].as_ref().expect("it has a heap");
        let span = heap.buffer.span(address - heap.address, size);
        let place = Place { span, address, name: None, slot };
        self.live.insert(address, place.clone());
        self.table = None;
        place
    }

    /// Frees an allocation that nothing uses.
    fn release(&mut self, address: u64) {
        let Some(place) = self.live.remove(&address) else { return };
        self.table = None;
        self.quarantine(place).into_iter().for_each(|place| self.reclaim(place));
    }

    /// Gives its memory back to its heap, and frees that if it is then of no more use.
    fn reclaim(&mut self, Place { span, slot, address, .. }: Place) {
        let room = self.room(span.size);
        let Some(heap) = &mut self.slots[slot] else { return };
        heap.free(address..address + room);
        if !heap.is_empty() {
            return;
        }
        // One empty heap of each kind stays, or a loop that allocates and frees would make one each time.
        let (kind, size) = (heap.memory(), heap.buffer.size);
        let is_spare = |heap: &Option<Heap>| {
            heap.as_ref().is_some_and(|heap| heap.memory() == kind && heap.is_empty())
        };
        let mut spare = (0..self.slots.len()).filter(|&other| is_spare(&self.slots[other]));
        let surplus =
            if kind.is_none() || size > USUAL_HEAP_BYTES { Some(slot) } else { spare.nth(1) };
        if let Some(slot) = surplus {
            self.remove_heap(slot);
        }
    }

    pub(crate) fn name(&mut self, address: u64, name: String) {
        self.live.entry(address).and_modify(|place| place.name = Some(name.into()));
    }

    pub(crate) fn layout(&self) -> Arc<Layout> {
        self.layout.clone()
    }

    pub(crate) fn allocations(&self) -> impl Iterator<Item = &Place> {
        self.live.values()
    }

    /// The allocation that `address` points into, or just past.
    pub(crate) fn find(&self, address: u64) -> Option<&Place> {
        let (_, place) = self.live.range(..=address).next_back()?;
        (address <= place.end()).then_some(place)
    }

    /// The allocation that a stray address most likely came from.
    pub(crate) fn nearest(&self, address: u64) -> Option<&Place> {
        const FAR: u64 = 1 << 31;
        let distance = |place: &&Place| {
            place.address.saturating_sub(address).max(address.saturating_sub(place.end()))
        };
        self.allocations()
            .filter(|place| place.span.size > 0)
            .min_by_key(distance)
            .filter(|place| distance(place) < FAR)
    }

    /// The table that a checked kernel looks addresses up in: the bounds of each page's allocation.
    pub(crate) fn table(&mut self, pointers: Pointers) -> Result<Arc<[[u64; 2]]>, Error> {
        const ATTEMPTS: usize = 64;
        if let Some((_, table)) = self.table.as_ref().filter(|(bytes, _)| *bytes == pointers.bytes)
        {
            return Ok(table.clone());
        }
        let bounds = |place: &Place| {
            pointers.narrow(place.address).ok().map(|start| [start, start + place.span.size])
        };
        let pages: Vec<_> = (self.allocations().filter_map(bounds))
            .flat_map(|[start, end]| {
                (start / PAGE..end.div_ceil(PAGE)).map(move |page| (page as u32, [start, end]))
            })
            .collect();
        let without_collisions = |entries: usize| {
            let mut table = vec![[0; 2]; entries];
            let mut fill = |&(page, bounds)| {
                std::mem::replace(&mut table[page as usize % entries], bounds) == [0; 2]
            };
            pages.iter().all(&mut fill).then_some(table)
        };
        let sizes =
            std::iter::successors(Some(pages.len() + 1), |entries| Some(entries + entries / 8 + 1));
        let table = sizes.take(ATTEMPTS).find_map(without_collisions);
        let scattered = || Error::Invalid("the buffers are too scattered to be checked".into());
        Ok(self.table.insert((pointers.bytes, table.ok_or_else(scattered)?.into())).1.clone())
    }
}
