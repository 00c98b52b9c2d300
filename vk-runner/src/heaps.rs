//! Allocations, carved from a few large Vulkan buffers, and the addresses that kernels see.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use ptx2spv_translator::{MemoryMode, Options};

use crate::Error;
use crate::vulkan::{Gpu, RawBuffer};

const PAGE: u64 = 4096;
/// CUDA's alignment for an allocation.
const ALIGNMENT: u64 = 256;
/// A heap's size, unless the device, an allocation or a reservation calls for another.
const USUAL_HEAP_BYTES: u64 = 128 << 20;
/// Higher 32-bit addresses stand for the other state spaces.
const END_OF_32_BIT_ADDRESSES: u64 = 0xC000_0000;

/// Where an allocation lies.
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) heap: Rc<RawBuffer>,
    /// Its first byte in the heap.
    pub(crate) offset: u64,
    /// A 64-bit pointer to that byte.
    pub(crate) address: u64,
    pub(crate) size: u64,
    /// What messages call it.
    pub(crate) name: Option<String>,
}

impl Place {
    fn end(&self) -> u64 {
        self.address + self.size
    }
}

struct Heap {
    buffer: Rc<RawBuffer>,
    address: u64,
}

/// The heaps of one context, and what is allocated in them.
pub(crate) struct Heaps {
    gpu: Arc<Gpu>,
    by_device_address: bool,
    /// Bytes left free around each allocation, and their least alignment. Null is never valid,
    /// and one past an allocation's end is in no other. For checks, no two share a page.
    gap: u64,
    next_heap_bytes: u64,
    heaps: Vec<Heap>,
    live: BTreeMap<u64, Place>,
}

/// The most bytes of a heap that one descriptor reaches.
fn binding_range(gpu: &Gpu) -> u64 {
    let range = u64::from(gpu.limits().max_storage_buffer_range);
    range.min(gpu.physical.max_allocation_bytes) / PAGE * PAGE
}

/// The largest allocation that kernels can reach through a descriptor.
pub(crate) fn largest_bound_allocation(gpu: &Gpu) -> u64 {
    binding_range(gpu) - 4 * PAGE
}

impl Heaps {
    pub(crate) fn new(gpu: &Arc<Gpu>, options: &Options) -> Self {
        Self {
            gpu: gpu.clone(),
            by_device_address: options.memory == MemoryMode::Address,
            gap: if options.check { PAGE } else { ALIGNMENT },
            next_heap_bytes: USUAL_HEAP_BYTES,
            heaps: Vec::new(),
            live: BTreeMap::new(),
        }
    }

    /// Sizes the next heap to hold allocations of these sizes.
    pub(crate) fn reserve(&mut self, sizes: impl Iterator<Item = u64>) {
        self.next_heap_bytes = sizes
            .fold(2 * PAGE, |total, size| total.saturating_add(size).saturating_add(2 * self.gap));
    }

    pub(crate) fn allocate(&mut self, size: u64, align: u64) -> Result<Place, Error> {
        let align = align.max(self.gap);
        if self.by_device_address {
            Error::within(
                "a buffer",
                size,
                "maxMemoryAllocationSize",
                self.gpu.physical.max_allocation_bytes,
            )?;
        } else {
            Error::within(
                "a buffer in descriptor mode",
                size,
                "maxStorageBufferRange",
                largest_bound_allocation(&self.gpu),
            )?;
        }
        let place = match self.heaps.iter().find_map(|heap| self.first_fit(heap, size, align)) {
            Some(place) => place,
            None => {
                let heap = self.new_heap(size + align + 3 * self.gap)?;
                let place =
                    self.first_fit(&heap, size, align).expect("the heap was made to hold it");
                self.heaps.push(heap);
                place
            }
        };
        self.live.insert(place.address, place.clone());
        Ok(place)
    }

    fn new_heap(&mut self, least_bytes: u64) -> Result<Heap, Error> {
        let wished = std::mem::replace(&mut self.next_heap_bytes, USUAL_HEAP_BYTES);
        let buffer =
            RawBuffer::new(&self.gpu, wished.min(binding_range(&self.gpu)).max(least_bytes))?;
        let number = self.heaps.len() as u64 + 1;
        let address = if self.by_device_address { buffer.device_address()? } else { number << 32 };
        Ok(Heap { buffer, address })
    }

    fn first_fit(&self, heap: &Heap, size: u64, align: u64) -> Option<Place> {
        let heap_end = heap.address + heap.buffer.size;
        let taken = || self.live.range(heap.address..heap_end).map(|(_, place)| place);
        let hole_starts = std::iter::once(heap.address).chain(taken().map(Place::end));
        let hole_ends = taken().map(|place| place.address).chain([heap_end]);
        let starts = hole_starts.map(|start| (start + self.gap).next_multiple_of(align));
        let (address, _) =
            starts.zip(hole_ends).find(|&(start, end)| start + size + self.gap <= end)?;
        Some(Place {
            heap: heap.buffer.clone(),
            offset: address - heap.address,
            address,
            size,
            name: None,
        })
    }

    pub(crate) fn free(&mut self, address: u64) {
        self.live.remove(&address);
    }

    pub(crate) fn name(&mut self, address: u64, name: String) {
        self.live.entry(address).and_modify(|place| place.name = Some(name));
    }

    pub(crate) fn count(&self) -> u32 {
        self.heaps.len() as u32
    }

    /// The heap with this number, from 1.
    pub(crate) fn heap(&self, number: u32) -> &Rc<RawBuffer> {
        &self.heaps[number as usize - 1].buffer
    }

    /// The start and the size of the part of each heap that an access may start in. It leaves out
    /// the addresses next to null, and opens with some bytes of the gap before the first allocation.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = [u64; 2]> {
        const WIDEST_ACCESS: u64 = 16;
        self.heaps.iter().map(|heap| {
            [heap.address + ALIGNMENT / 2, heap.buffer.size - ALIGNMENT / 2 - WIDEST_ACCESS]
        })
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
            .filter(|place| place.size > 0)
            .min_by_key(distance)
            .filter(|place| distance(place) < FAR)
    }

    /// The table that a checked kernel looks addresses up in: the bounds of each page's allocation.
    pub(crate) fn table(&self, pointers: Pointers) -> Result<Vec<[u64; 2]>, Error> {
        const ATTEMPTS: usize = 64;
        let bounds = |place: &Place| {
            pointers.narrow(place.address).ok().map(|start| [start, start + place.size])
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
        table.ok_or_else(|| Error::Invalid("the buffers are too scattered to be checked".into()))
    }
}

/// The width of a module's pointers. One of 32 bits is an offset in the first heap.
#[derive(Clone, Copy)]
pub(crate) struct Pointers {
    pub(crate) bytes: usize,
}

impl Pointers {
    const FIRST_HEAP: u64 = 1 << 32;

    /// The module's form of a 64-bit pointer.
    pub(crate) fn narrow(self, address: u64) -> Result<u64, Error> {
        match address.wrapping_sub(Self::FIRST_HEAP) {
            _ if self.bytes == 8 => Ok(address),
            offset @ ..END_OF_32_BIT_ADDRESSES => Ok(offset),
            _ => Err(Error::Invalid("under `.address_size 32`, all buffers must fit in one storage buffer of the device".into())),
        }
    }

    /// The 64-bit form of one of the module's pointers.
    pub(crate) fn widen(self, pointer: u64) -> u64 {
        if self.bytes == 8 { pointer } else { Self::FIRST_HEAP | u64::from(pointer as u32) }
    }
}

/// The number that up to eight little-endian bytes hold.
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
