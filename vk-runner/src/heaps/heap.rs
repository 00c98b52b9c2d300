//! One heap, and the addresses that it gets.

use std::ops::Range;
use std::sync::Arc;

use range_alloc::RangeAllocator;

use super::{Heaps, Layout};
use crate::Error;
use crate::vulkan::{Pages, RawBuffer, Residence};

/// The most heaps of a context.
const MAX_SLOTS: usize = 4096;

/// Where a buffer's bytes lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Memory {
    /// On the device. The host reaches them by copies.
    Device,
    /// On the host, at the address by which kernels reach them too. It needs Linux, and
    /// `VK_EXT_external_memory_host`.
    Host,
}

/// How the pointers of a context in descriptor mode relate to the host's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Addresses {
    /// A pointer to [`Memory::Device`] may have the value of one of the host's, or of another context's.
    #[default]
    Private,
    /// No two pointers in the process are alike, as in CUDA. It needs Linux.
    Unified,
    /// Unified, and so unlike ordinary data that a search of memory finds just the pointers. Kernels need
    /// `bufferDeviceAddress`, and are slower.
    Conspicuous,
}

impl Addresses {
    /// The address of the heap in a slot.
    fn of(self, slot: usize) -> u64 {
        // As two integers, this is a huge one before a small one. As floats, 10^26 before a denormal.
        let first = if self == Self::Conspicuous { 0x3001_6b00_0000 } else { 1 << 32 };
        first + ((slot as u64) << 32)
    }

    /// All pointers into a heap have the same high word.
    pub(super) fn max_heap_bytes(self) -> u64 {
        (1 << 32) - u64::from(self.of(0) as u32)
    }
}

pub(super) struct Heap {
    pub(super) buffer: Arc<RawBuffer>,
    pub(super) address: u64,
    /// Its kind and its free addresses, unless it is the memory of one imported allocation.
    carved: Option<(Memory, RangeAllocator<u64>)>,
    /// The host's addresses that equal its own, kept from other uses.
    _reservation: Option<Pages>,
}

impl Heap {
    pub(super) fn memory(&self) -> Option<Memory> {
        self.carved.as_ref().map(|&(memory, _)| memory)
    }

    pub(super) fn allocate(&mut self, size: u64, align: u64, memory: Memory) -> Option<u64> {
        let (_, free) = self.carved.as_mut().filter(|(own, _)| *own == memory)?;
        free.allocate_range_aligned(size, align).ok().map(|range| range.start)
    }

    pub(super) fn free(&mut self, range: Range<u64>) {
        self.carved.iter_mut().for_each(|(_, free)| free.free_range(range.clone()));
    }

    /// Whether it holds nothing, once an allocation has been freed from it.
    pub(super) fn is_empty(&self) -> bool {
        self.carved.as_ref().is_none_or(|(_, free)| free.is_empty())
    }
}

impl Heaps {
    /// Makes a heap to carve allocations from, and gives its slot.
    pub(super) fn add_heap(&mut self, bytes: u64, memory: Memory) -> Result<usize, Error> {
        let is_shared = memory == Memory::Host;
        let (slot, mut pages) = self.find_slot(0, bytes, is_shared)?;
        let host_address = pages.as_ref().map(Pages::address);
        let buffer = match pages.take_if(|_| is_shared) {
            Some(pages) => RawBuffer::import(&self.gpu, pages)?,
            None => RawBuffer::new(&self.gpu, bytes, Residence::Device)?,
        };
        let address = self.address_of(slot, &buffer)?;
        if is_shared && host_address != Some(address) {
            return Err(Error::Invalid(
                "on this device, only descriptor mode has memory that the host shares".into(),
            ));
        }
        let free = RangeAllocator::new(address + self.gap..address + bytes);
        self.fill_slot(
            slot,
            Heap { buffer, address, carved: Some((memory, free)), _reservation: pages },
        )?;
        Ok(slot)
    }

    /// Makes a heap of pages that the host already uses. Gives its slot and its address.
    pub(super) fn add_imported_heap(&mut self, pages: Pages) -> Result<(usize, u64), Error> {
        // Kernels send the accesses that they refuse to the start of the first heap.
        let (slot, reservation) = self.find_slot(1, pages.size(), false)?;
        let buffer = RawBuffer::import(&self.gpu, pages)?;
        let address = self.address_of(slot, &buffer)?;
        self.fill_slot(slot, Heap { buffer, address, carved: None, _reservation: reservation })?;
        Ok((slot, address))
    }

    /// The first empty slot from `first` on, with the host's pages for it if it needs any.
    fn find_slot(
        &self,
        first: usize,
        bytes: u64,
        is_shared: bool,
    ) -> Result<(usize, Option<Pages>), Error> {
        let needs_pages =
            is_shared || (self.addresses != Addresses::Private && !self.by_device_address);
        let mut empty =
            (first..MAX_SLOTS).filter(|&slot| self.slots.get(slot).is_none_or(Option::is_none));
        let claim = |slot| match needs_pages {
            true if self.by_device_address => Some((slot, Some(Pages::map(0, bytes, true)?))),
            true => Some((slot, Some(Pages::map(self.addresses.of(slot), bytes, is_shared)?))),
            false => Some((slot, None)),
        };
        empty.find_map(claim).ok_or_else(|| Error::Driver {
            call: "finding addresses for a heap",
            result: "VK_ERROR_OUT_OF_HOST_MEMORY".into(),
        })
    }

    fn address_of(&self, slot: usize, buffer: &RawBuffer) -> Result<u64, Error> {
        if self.by_device_address { buffer.device_address() } else { Ok(self.addresses.of(slot)) }
    }

    fn fill_slot(&mut self, slot: usize, heap: Heap) -> Result<(), Error> {
        self.slots.resize_with(self.slots.len().max(slot + 1), || None);
        self.slots[slot] = Some(heap);
        self.layout = Arc::new(Layout::of(self).inspect_err(|_| self.remove_heap(slot))?);
        Ok(())
    }

    pub(super) fn remove_heap(&mut self, slot: usize) {
        self.slots[slot] = None;
        while self.slots.pop_if(|heap| heap.is_none()).is_some() {}
        // Fewer heaps ask no more of the device than these did.
        self.layout = Layout::of(self).map(Arc::new).unwrap_or_default();
    }
}
