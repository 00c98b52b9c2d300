//! Launches on a driver that cuts long loops short.
//!
//! The plain translation is far quicker than the resumable one, and most loops are short. So it runs first,
//! as an attempt: what it may write is saved, and put back if a loop was cut.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Plan, Prepared};
use crate::batch::Temporary;
use crate::heaps::Place;
use crate::kernel::Kernel;
use crate::status::StatusBuffer;
use crate::vulkan::Span;
use crate::{Batch, Error, cache};

/// Saving memory costs less than a resumable kernel would, up to so many bytes and so many more for each
/// thread.
const SAVED_BYTES: u64 = 32 << 20;
const SAVED_BYTES_PER_THREAD: u64 = 4 << 10;

impl Prepared {
    pub(super) fn is_worth_attempting(&self, plan: &Plan, written: &[Place]) -> bool {
        let bytes: u64 = written.iter().map(|place| place.span.size).sum();
        // Putting back memory that the host shares would undo what the host wrote meanwhile.
        !written.iter().any(|place| place.span.buffer.is_imported())
            && !self.launch.is_unconfined
            && bytes.saturating_sub(SAVED_BYTES) / SAVED_BYTES_PER_THREAD
                <= self.launch.all_threads()
            && !self.function.is_long(self.identity(plan))
    }

    fn identity(&self, plan: &Plan) -> u128 {
        cache::digest((self.launch.grid, &plan.shape, &self.arguments.bytes))
    }

    /// Runs the launch, and waits for it. Gives the kernel that ran last, and its status.
    pub(super) fn run(
        &self,
        batch: &mut Batch,
        mut plan: Plan,
        mut time: Option<&mut Duration>,
    ) -> Result<(Arc<Kernel>, StatusBuffer), Error> {
        let deadline = self.deadline();
        if let Some(to_save) = plan.to_save.take() {
            let time = time.as_deref_mut();
            match batch.alone(|batch| self.attempt(batch, &plan, &to_save, deadline, time))? {
                Some(status) => return Ok((plan.kernel, status)),
                None => plan = self.resumable(plan)?,
            }
        }
        time.iter_mut().for_each(|time| **time = Duration::ZERO);
        let status = self.dispatch(batch, &plan, deadline, time)?;
        Ok((plan.kernel, status))
    }

    /// Gives the status of the attempt, unless it had to be undone.
    fn attempt(
        &self,
        batch: &mut Batch,
        plan: &Plan,
        to_save: &[Place],
        deadline: Option<Instant>,
        time: Option<&mut Duration>,
    ) -> Result<Option<StatusBuffer>, Error> {
        let manifest = &plan.kernel.manifest;
        let copy = batch.temporary(to_save.iter().map(|place| place.span.size).sum())?;
        for (own, saved) in beside_copies(to_save, &copy) {
            batch.commands.copy(&saved, own, [[0, 0, own.size]])?;
        }
        let images = self.images.save(batch, manifest)?;
        let status = self.dispatch(batch, plan, deadline, time)?;

        // A write that the attempt dropped can be the cause of any fault.
        let confined = manifest.status.confined_writes.as_ref();
        if status.loop_was_cut() {
            self.function.note_long(self.identity(plan));
        } else if !status.has_failed() || confined.is_none_or(Vec::is_empty) {
            return Ok(Some(status));
        }
        for (own, saved) in beside_copies(to_save, &copy) {
            batch.commands.copy(own, &saved, [[0, 0, own.size]])?;
        }
        images.restore(batch)?;
        Ok(None)
    }
}

/// Each allocation that is not empty, with its part of the copy.
fn beside_copies<'a>(
    places: &'a [Place],
    copy: &'a Temporary,
) -> impl Iterator<Item = (&'a Span, Span)> {
    places.iter().filter(|place| place.span.size > 0).scan(0, |start, Place { span, .. }| {
        *start += span.size;
        Some((span, copy.span.part(*start - span.size, span.size)))
    })
}
