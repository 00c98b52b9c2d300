//! The memory that a batch uses again and again.

use std::sync::Arc;

use crate::Error;
use crate::vulkan::{Gpu, RawBuffer, Residence, Span};

/// No device asks more of the offset of a storage buffer or a texel buffer.
const ALIGNMENT: u64 = 256;
const FIRST_ARENA_BYTES: u64 = 64 << 10;
const MAX_ARENA_BYTES: u64 = 32 << 20;
/// So many bytes of temporaries outlast the work that needed them.
const KEPT_TEMPORARY_BYTES: u64 = 128 << 20;

/// Mapped memory that is handed out piece by piece, and from its start again once no piece is held.
pub(super) struct Arena {
    residence: Residence,
    buffer: Option<Arc<RawBuffer>>,
    used: u64,
}

impl Arena {
    pub(super) fn new(residence: Residence) -> Self {
        Self { residence, buffer: None, used: 0 }
    }

    pub(super) fn take(&mut self, gpu: &Arc<Gpu>, bytes: u64) -> Result<Span, Error> {
        if self.buffer.as_ref().is_some_and(|buffer| Arc::strong_count(buffer) == 1) {
            self.used = 0;
        }
        let buffer = match &mut self.buffer {
            Some(buffer) if self.used + bytes <= buffer.size => buffer,
            full => {
                let doubled = full.as_ref().map_or(FIRST_ARENA_BYTES, |full| 2 * full.size);
                self.used = 0;
                full.insert(RawBuffer::new(
                    gpu,
                    doubled.min(MAX_ARENA_BYTES).max(bytes),
                    self.residence,
                )?)
            }
        };
        let span = buffer.span(self.used, bytes);
        self.used += bytes.next_multiple_of(ALIGNMENT);
        Ok(span)
    }
}

/// The start of a buffer on the device. Once this is dropped, later steps of its batch may use the buffer,
/// since they run after those that were given it.
pub(crate) struct Temporary {
    pub(crate) span: Span,
    _lease: Arc<()>,
}

/// Buffers, from the smallest, each with a token that its [`Temporary`] shares.
#[derive(Default)]
pub(super) struct Temporaries(Vec<(Arc<RawBuffer>, Arc<()>)>);

impl Temporaries {
    pub(super) fn take(&mut self, gpu: &Arc<Gpu>, bytes: u64) -> Result<Temporary, Error> {
        let first = self.0.partition_point(|(buffer, _)| buffer.size < bytes);
        let free = (first..self.0.len()).find(|&number| Arc::strong_count(&self.0[number].1) == 1);
        let number = match free {
            Some(number) => number,
            None => {
                let size =
                    if bytes < KEPT_TEMPORARY_BYTES { bytes.next_power_of_two() } else { bytes };
                let buffer = RawBuffer::new(gpu, size, Residence::Device)?;
                let number = self.0.partition_point(|(other, _)| other.size < buffer.size);
                self.0.insert(number, (buffer, Arc::default()));
                number
            }
        };
        let (buffer, lease) = &self.0[number];
        Ok(Temporary { span: buffer.span(0, bytes), _lease: lease.clone() })
    }

    /// Keeps the largest buffers that fit, since those also serve small needs.
    pub(super) fn trim(&mut self) {
        let mut room = KEPT_TEMPORARY_BYTES;
        self.0.reverse();
        self.0
            .retain(|(buffer, _)| room.checked_sub(buffer.size).map(|left| room = left).is_some());
        self.0.reverse();
    }
}
