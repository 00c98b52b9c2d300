//! The memory that kernels get from `malloc`.

use ptx2spv_translator::manifest::malloc::{HEADER_BYTES, heap_bytes};

use crate::context::Shared;
use crate::{Context, Error};

impl Context {
    /// Frees all that kernels have got from `malloc`, and lets them have so many bytes from now on.
    /// The default is 8 MB. The memory is taken when a kernel first needs it.
    pub fn reset_malloc(&self, bytes: u64) {
        self.0.malloc_limit.set(bytes);
        if let Some(place) = self.0.malloc_heap.take() {
            self.0.heaps.borrow_mut().free(place.address);
        }
    }
}

impl Shared {
    pub(crate) fn make_malloc_heap(&self) -> Result<(), Error> {
        let size = heap_bytes(self.malloc_limit.get());
        let place = self.heaps.borrow_mut().allocate(size.into(), 1)?;
        self.heaps.borrow_mut().name(place.address, "the memory of malloc".into());
        let mut header = [0; HEADER_BYTES as usize / 4];
        header[0] = size;
        self.commands.upload(&place.heap, place.offset, bytemuck::cast_slice(&header))?;
        self.malloc_heap.replace(Some(place));
        Ok(())
    }
}
