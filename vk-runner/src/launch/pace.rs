//! How many blocks one dispatch may have, so that it ends long before a GPU's watchdog would reset the device.
//!
//! Windows allows two seconds. A launch starts with a small piece, and sizes each next one by the time of
//! the last. The next launch goes on from there, unless its numbers differ: a count among them may make each
//! block a thousand times longer.

use std::sync::Mutex;
use std::time::Duration;

use crate::locked;

/// Enough to fill a small GPU once.
const FIRST_THREADS: u64 = 1 << 15;
const AIM: Duration = Duration::from_millis(100);
/// A piece that does not fill the device says little of one that does, and blocks may differ.
const MAX_GROWTH: f64 = 8.0;

/// A digest of the numbers of a kernel's last launch, and the blocks that its next dispatch may have.
#[derive(Default)]
pub(crate) struct Pace(Mutex<Option<(u128, u64)>>);

impl Pace {
    pub(super) fn blocks(&self, numbers: u128, threads: u64) -> u64 {
        let known = locked(&self.0).filter(|&(last, _)| last == numbers);
        known.map_or(FIRST_THREADS / threads, |(_, blocks)| blocks)
    }

    /// Notes that a piece of so many `blocks` took this long, where it could have had `allowed`.
    pub(super) fn learn(&self, numbers: u128, [blocks, allowed]: [u64; 2], time: Duration) {
        let by_time = blocks as f64 * AIM.div_duration_f64(time);
        let by_growth = (blocks as f64 * MAX_GROWTH).max(allowed as f64);
        // The last piece of a grid may be too small to say anything but that it was quick.
        let least = if time < AIM { allowed } else { 1 };
        *locked(&self.0) = Some((numbers, (by_time.min(by_growth) as u64).max(least)));
    }
}
