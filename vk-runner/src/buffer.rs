//! Device memory as the user holds it.

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;

use crate::heaps::Place;
use crate::vulkan::Span;
use crate::{Context, Error, Memory, Region, Rows};

/// Global memory, aligned to 256 bytes, or a part of it such as one of a module's variables. Clones share
/// the memory. It is freed once the last of them is gone, and the launches made before that have ended.
#[derive(Clone)]
pub struct Buffer {
    allocation: Arc<Allocation>,
    start: u64,
    size: u64,
}

struct Allocation {
    context: Context,
    place: Place,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.context.heaps().free(self.place.address);
    }
}

impl Buffer {
    pub(crate) fn allocate(
        context: &Context,
        size: u64,
        align: u64,
        memory: Memory,
    ) -> Result<Self, Error> {
        let place = context.heaps_with_frees_done().allocate(size, align, memory)?;
        Ok(Self::at(context, place))
    }

    pub(crate) fn at(context: &Context, place: Place) -> Self {
        let size = place.span.size;
        Self {
            allocation: Arc::new(Allocation { context: context.clone(), place }),
            start: 0,
            size,
        }
    }

    /// Gives a new allocation these first bytes. The rest becomes zero, and so does the padding, which a
    /// wide read of the last bytes may touch.
    pub(crate) fn initialize(&self, first: &[u8]) -> Result<(), Error> {
        let (span, given) = (self.span(), first.len() as u64);
        let rest =
            span.buffer.span(span.offset + given, (self.size + 1).next_multiple_of(16) - given);
        self.context().device().batch(|batch| {
            batch.write(&Region::of(span.part(0, given)), first, Rows::line(given))?;
            batch.fill(&Region::of(rest), &[0])
        })
    }

    /// So many bytes of it, from `offset` on.
    pub fn part(&self, offset: u64, size: u64) -> Result<Self, Error> {
        if offset.saturating_add(size) > self.size {
            return Err(Error::Invalid(format!(
                "{size} bytes at offset {offset} do not fit in {} bytes",
                self.size
            )));
        }
        Ok(Self { allocation: self.allocation.clone(), start: self.start + offset, size })
    }

    pub(crate) fn context(&self) -> &Context {
        &self.allocation.context
    }

    pub(crate) fn span(&self) -> Span {
        self.allocation.place.span.part(self.start, self.size)
    }

    /// A 64-bit pointer to its first byte. In [`Memory::Host`], the host has it there too.
    pub fn address(&self) -> u64 {
        self.allocation.place.address + self.start
    }

    /// Gives it the name that reports of bad accesses will use.
    pub fn named(self, name: impl Into<String>) -> Self {
        self.context().heaps().name(self.allocation.place.address, name.into());
        self
    }

    /// Makes the [`init` check](crate::Checks::init) take its bytes for ones that nothing has written.
    pub fn forget(&self) {
        self.context().heaps().note_unwritten(self.address()..self.address() + self.size);
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Writes `values`, starting at byte `offset`. It waits for no stream.
    pub fn write<T: Pod>(&self, offset: u64, values: &[T]) -> Result<(), Error> {
        let rows = Rows::line(size_of_val(values) as u64);
        let region = self.region(offset, rows)?;
        self.context()
            .device()
            .batch(|batch| batch.write(&region, bytemuck::cast_slice(values), rows))
    }

    /// Reads all the whole elements that it holds. It waits for no stream.
    pub fn read<T: Pod>(&self) -> Result<Vec<T>, Error> {
        let mut values =
            vec![T::zeroed(); (self.size as usize).checked_div(size_of::<T>()).unwrap_or(0)];
        let rows = Rows::line(size_of_val(&*values) as u64);
        let (region, bytes) = (self.region(0, rows)?, bytemuck::cast_slice_mut(&mut values));
        self.context().device().batch(|batch| batch.read(&region, bytes, rows))?;
        Ok(values)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes at {:#x})", self.size, self.address())
    }
}
