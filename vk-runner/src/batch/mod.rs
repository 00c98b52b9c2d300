//! Launches and copies that go to the device together.

mod copies;
mod pools;
mod region;

use std::sync::{Arc, PoisonError, RwLock};

pub(crate) use self::pools::Temporary;
use self::pools::{Arena, Temporaries};
pub use self::region::{Region, Rows};
use crate::launch::Dispatched;
use crate::vulkan::{Commands, Residence, Span};
use crate::{Buffer, Device, Error, locked};

/// A batch is submitted once it has so many steps, threads or staged bytes. More would save little, and a
/// desktop's driver resets a GPU that one submission keeps busy for seconds.
const MAX_STEPS: usize = 64;
const MAX_THREADS: u64 = 1 << 22;
const MAX_STAGED_BYTES: u64 = 16 << 20;
/// So many batches are kept for reuse.
const SPARE_BATCHES: usize = 8;

/// Work that runs in the order in which it is added, each step seeing all that went before. It is submitted
/// when there is enough of it, when a step's result is needed, or at the end. A [`Stream`](crate::Stream)
/// lends one to its work.
pub struct Batch {
    pub(crate) commands: Commands,
    turn: Arc<RwLock<()>>,
    /// Whether it holds `turn` for writing.
    is_alone: bool,
    staging: Arena,
    constants: Arena,
    temporaries: Temporaries,
    /// A status buffer of zeros, with room for `printf`.
    pub(crate) print_buffer: Option<Span>,
    launches: Vec<Dispatched>,
    /// The buffers that recorded copies use.
    buffers: Vec<Buffer>,
    threads: u64,
    staged_bytes: u64,
}

impl Device {
    /// Lends a batch to `work`, and waits for all that it adds, even if it fails. It waits for no stream.
    pub fn batch<T>(&self, work: impl FnOnce(&mut Batch) -> Result<T, Error>) -> Result<T, Error> {
        let spare = locked(&self.0.spare_batches).pop();
        let mut batch = spare.map_or_else(|| Batch::new(self), Ok)?;
        let outcome = work(&mut batch);
        // What fails here was added before the step that failed above, and may be its cause.
        if let Err(error) = batch.finish() {
            return Err(outcome.err().filter(|_| self.is_abandoned()).unwrap_or(error));
        }
        batch.temporaries.trim();
        let mut spare = locked(&self.0.spare_batches);
        if outcome.is_ok() && spare.len() < SPARE_BATCHES {
            spare.push(batch);
        }
        outcome
    }
}

impl Batch {
    fn new(device: &Device) -> Result<Self, Error> {
        Ok(Self {
            commands: Commands::new(&device.0.gpu)?,
            turn: device.0.turn.clone(),
            is_alone: false,
            staging: Arena::new(Residence::Host),
            constants: Arena::new(Residence::Constants),
            temporaries: Temporaries::default(),
            print_buffer: None,
            launches: Vec::new(),
            buffers: Vec::new(),
            threads: 0,
            staged_bytes: 0,
        })
    }

    /// Submits what has been added, and waits for it. It fails with the first fault.
    pub fn finish(&mut self) -> Result<(), Error> {
        let submitted = match self.commands.steps() {
            0 => self.commands.usable(),
            _ => self.submit(|commands| commands.flush(None)),
        };
        (self.threads, self.staged_bytes) = (0, 0);
        self.buffers.clear();
        let launches = std::mem::take(&mut self.launches);
        submitted?;
        launches.into_iter().try_for_each(|launch| launch.check(self))
    }

    fn finish_if_full(&mut self) -> Result<(), Error> {
        let is_full = self.commands.steps() >= MAX_STEPS
            || self.threads >= MAX_THREADS
            || self.staged_bytes >= MAX_STAGED_BYTES;
        if is_full { self.finish() } else { Ok(()) }
    }

    /// Leaves a launch of so many threads to be checked once the batch has run.
    pub(crate) fn defer(&mut self, launch: Dispatched, threads: u64) -> Result<(), Error> {
        self.launches.push(launch);
        self.threads = self.threads.saturating_add(threads);
        self.finish_if_full()
    }

    /// Does something that touches global memory, at a time when no other batch is [alone](Self::alone).
    pub(crate) fn submit<T>(&mut self, work: impl FnOnce(&mut Commands) -> T) -> T {
        let _turn =
            (!self.is_alone).then(|| self.turn.read().unwrap_or_else(PoisonError::into_inner));
        work(&mut self.commands)
    }

    /// Runs `work` to its end while no other batch touches global memory, so that it can undo its writes
    /// without undoing theirs.
    pub(crate) fn alone<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let turn = self.turn.clone();
        let _turn = turn.write().unwrap_or_else(PoisonError::into_inner);
        self.is_alone = true;
        let outcome = work(self).and_then(|value| self.commands.flush(None).map(|()| value));
        self.is_alone = false;
        outcome
    }

    pub(crate) fn check_device(&self, device: &Device) -> Result<(), Error> {
        match Arc::ptr_eq(&self.commands.gpu, &device.0.gpu) {
            true => Ok(()),
            false => {
                Err(Error::Invalid("the work belongs to another device than its stream".into()))
            }
        }
    }

    /// So many bytes that the host reads and writes quickly, with any contents.
    pub(crate) fn staging(&mut self, bytes: u64) -> Result<Span, Error> {
        self.staged_bytes += bytes;
        self.staging.take(&self.commands.gpu, bytes)
    }

    /// A copy of `bytes` for a kernel to read.
    pub(crate) fn constants(&mut self, bytes: &[u8]) -> Result<Span, Error> {
        let size = (bytes.len() as u64).max(1).next_multiple_of(16);
        self.staged_bytes += size;
        let span = self.constants.take(&self.commands.gpu, size)?;
        span.write(0, bytes);
        Ok(span)
    }

    /// So many bytes on the device, with any contents.
    pub(crate) fn temporary(&mut self, bytes: u64) -> Result<Temporary, Error> {
        self.temporaries.take(&self.commands.gpu, bytes)
    }
}
