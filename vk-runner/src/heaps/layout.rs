//! The heaps as a kernel sees them.

use std::sync::Arc;

use super::heap::Heap;
use super::{ALIGNMENT, Addresses, Heaps, binding_range};
use crate::Error;
use crate::vulkan::RawBuffer;

/// Past this many heaps, a table is quicker to compile than a branch for each.
const MAX_BOUND_HEAPS: usize = 8;
const LEAST_TABLE_ENTRIES: usize = 64;
const WIDEST_ACCESS: u64 = 16;

/// Something for each slot. A translation depends on their number, so that is rounded up to a power of
/// two: a new heap then seldom calls for a new translation.
#[derive(Default)]
pub(crate) struct Layout {
    pub(crate) buffers: Vec<Arc<RawBuffer>>,
    /// The start and the size of the part that an access may start in.
    pub(crate) ranges: Vec<[u64; 2]>,
    /// The entries of `Shape::heap_table`. It is empty if descriptors will do.
    pub(crate) table: Vec<[u64; 2]>,
}

impl Layout {
    pub(super) fn of(heaps: &Heaps) -> Result<Self, Error> {
        let is_too_large = |heap: &Heap| heap.buffer.size > binding_range(&heaps.gpu);
        let has_table = !heaps.by_device_address
            && (heaps.addresses == Addresses::Conspicuous
                || heaps.slots.iter().flatten().any(is_too_large)
                || (heaps.slots.len() > MAX_BOUND_HEAPS && heaps.has_device_addresses));
        let least = if has_table { LEAST_TABLE_ENTRIES } else { 1 };
        let vacant_address =
            if heaps.by_device_address { heaps.vacancy.device_address()? } else { 0 };

        let mut layout = Self::default();
        for slot in 0..heaps.slots.len().next_power_of_two().max(least) {
            let heap = heaps.slots.get(slot).and_then(Option::as_ref);
            let buffer = heap.map_or(&heaps.vacancy, |heap| &heap.buffer);
            layout.buffers.push(buffer.clone());
            layout.ranges.push(heap.map_or([vacant_address, 0], range));
            if has_table {
                let first = heap.map_or(0, |heap| heap.address as u32);
                layout
                    .table
                    .push([buffer.device_address()?, u64::from(first) | (buffer.size - 1) << 32]);
            }
        }
        Ok(layout)
    }
}

/// Unless a heap is imported whole, this leaves out the addresses next to null, and opens with some bytes of
/// the gap before the first allocation.
fn range(heap: &Heap) -> [u64; 2] {
    match heap.memory() {
        Some(_) => [heap.address + ALIGNMENT / 2, heap.buffer.size - ALIGNMENT / 2 - WIDEST_ACCESS],
        None => [heap.address, heap.buffer.size],
    }
}
