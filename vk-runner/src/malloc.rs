//! The memory that kernels get from `malloc`.

use ptx2spv_translator::manifest::malloc::{DEFAULT_LIMIT, HEADER_BYTES, heap_bytes};

use crate::heaps::Place;
use crate::{Context, Error, Memory, Region, Rows, locked};

/// The bytes that `malloc` is to offer, and its memory once a kernel has needed it. That is no `Buffer`,
/// which would keep its own context alive.
pub(crate) struct MallocHeap {
    limit: u64,
    place: Option<Place>,
}

impl Default for MallocHeap {
    fn default() -> Self {
        Self { limit: DEFAULT_LIMIT, place: None }
    }
}

impl Context {
    /// Frees all that kernels have got from `malloc`, and lets them have so many bytes from now on.
    /// The default is 8 MB. The memory is taken when a kernel first needs it.
    pub fn reset_malloc(&self, bytes: u64) {
        let mut heap = locked(&self.0.malloc_heap);
        heap.limit = bytes;
        if let Some(place) = heap.place.take() {
            self.heaps().free(place.address);
        }
    }

    /// The addresses that `malloc` gives out, once a kernel has needed them.
    pub fn malloc_range(&self) -> Option<std::ops::Range<u64>> {
        locked(&self.0.malloc_heap).place.as_ref().map(|place| place.address..place.end())
    }

    /// The address of the memory for `malloc`, which the first call makes.
    pub(crate) fn make_malloc_heap(&self) -> Result<u64, Error> {
        let mut heap = locked(&self.0.malloc_heap);
        if let Some(place) = &heap.place {
            return Ok(place.address);
        }
        let size = heap_bytes(heap.limit);
        let place = self.heaps().allocate(size.into(), 1, Memory::Device)?;
        self.heaps().name(place.address, "the memory of malloc".into());
        let mut header = [0; HEADER_BYTES as usize / 4];
        header[0] = size;
        let (start, rows) =
            (place.span.part(0, HEADER_BYTES.into()), Rows::line(HEADER_BYTES.into()));
        self.device()
            .batch(|batch| batch.write(&Region::of(start), bytemuck::cast_slice(&header), rows))?;
        Ok(heap.place.insert(place).address)
    }
}
