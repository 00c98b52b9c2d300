//! What the checks must know of memory between launches: which bytes nothing has written, and which
//! allocations have been freed.

use std::collections::VecDeque;
use std::ops::Range;

use rangemap::RangeSet;

use super::{Heaps, Place};

/// Freed memory is kept from reuse until so many bytes, or allocations, have been freed after it.
const QUARANTINE_BYTES: u64 = 256 << 20;
const QUARANTINE_LENGTH: usize = 4096;

#[derive(Default)]
pub(super) struct Watch {
    unwritten: RangeSet<u64>,
    /// From the oldest.
    freed: VecDeque<Place>,
    freed_bytes: u64,
}

impl Heaps {
    pub(crate) fn note_unwritten(&mut self, range: Range<u64>) {
        if self.checks.init && !range.is_empty() {
            self.watch.unwritten.insert(range);
        }
    }

    pub(crate) fn note_written(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.watch.unwritten.remove(range);
        }
    }

    pub(crate) fn unwritten_within(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let parts = self.watch.unwritten.overlapping(&range);
        parts.map(|part| part.start.max(range.start)..part.end.min(range.end)).collect()
    }

    /// Takes an allocation that has been freed, and gives those whose memory can now be used again.
    pub(super) fn quarantine(&mut self, place: Place) -> Vec<Place> {
        self.note_written(place.address..place.end());
        // Pages that the host has lent must be given back at once.
        let is_own = self.slots[place.slot].as_ref().is_some_and(|heap| heap.memory().is_some());
        if !(self.checks.memory && is_own) {
            return vec![place];
        }
        let Watch { freed, freed_bytes, .. } = &mut self.watch;
        *freed_bytes += place.span.size;
        freed.push_back(place);
        let oldest = || {
            let is_full = *freed_bytes > QUARANTINE_BYTES || freed.len() > QUARANTINE_LENGTH;
            freed.pop_front_if(|_| is_full).inspect(|place| *freed_bytes -= place.span.size)
        };
        std::iter::from_fn(oldest).collect()
    }

    pub(crate) fn freed_at(&self, address: u64) -> Option<&Place> {
        self.watch.freed.iter().find(|place| (place.address..place.end()).contains(&address))
    }
}
