//! Frees that wait for launches.
//!
//! A kernel can reach any allocation through a pointer in memory. So an allocation is freed only when all
//! launches that were made before it was dropped have ended. Time is counted in eras, and each free ends one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use super::{Heaps, USUAL_HEAP_BYTES};
use crate::Context;

#[derive(Default)]
pub(super) struct Frees {
    era: u64,
    /// The number of launches from each era that have not ended.
    launches: BTreeMap<u64, usize>,
    /// The era, the address and the size of each allocation that waits, from the oldest.
    waiting: VecDeque<(u64, u64, u64)>,
    waiting_bytes: u64,
}

impl Heaps {
    pub(crate) fn free(&mut self, address: u64) {
        if self.frees.launches.is_empty() {
            return self.release(address);
        }
        let (size, frees) =
            (self.live.get(&address).map_or(0, |place| place.span.size), &mut self.frees);
        frees.waiting.push_back((frees.era, address, size));
        frees.waiting_bytes += size;
        frees.era += 1;
    }
}

/// Stands for a launch that has not ended.
pub(crate) struct Pin {
    context: Context,
    era: u64,
}

impl Pin {
    pub(crate) fn new(context: &Context) -> Self {
        let frees = &mut context.heaps().frees;
        *frees.launches.entry(frees.era).or_default() += 1;
        Self { context: context.clone(), era: frees.era }
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut heaps = self.context.heaps();
        let launches = &mut heaps.frees.launches;
        if launches
            .get_mut(&self.era)
            .is_some_and(|count| std::mem::replace(count, *count - 1) == 1)
        {
            launches.remove(&self.era);
        }
        let oldest = launches.first_key_value().map_or(u64::MAX, |(&era, _)| era);
        while let Some((_, address, size)) =
            heaps.frees.waiting.pop_front_if(|(era, ..)| *era < oldest)
        {
            heaps.frees.waiting_bytes -= size;
            heaps.release(address);
            self.context.0.memory_freed.notify_all();
        }
    }
}

impl Context {
    /// The heaps, once little waits to be freed. A program that allocates, launches and frees in a loop
    /// would otherwise take memory as fast as it can queue work. The wait has an end, since that work may
    /// itself be waiting for the caller.
    pub(crate) fn heaps_with_frees_done(&self) -> MutexGuard<'_, Heaps> {
        const PATIENCE: Duration = Duration::from_secs(1);
        let is_much = |heaps: &mut Heaps| {
            heaps.frees.waiting_bytes > USUAL_HEAP_BYTES / 2 && heaps.frees.waiting.len() > 1
        };
        let waited = self.0.memory_freed.wait_timeout_while(self.heaps(), PATIENCE, is_much);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
