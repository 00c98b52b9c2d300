//! Pages of the host's address space, for a device to import.

use std::ptr::NonNull;

use crate::{Buffer, Context, Error};

/// A range of whole pages. Those that were mapped here are unmapped with it.
pub(crate) struct Pages {
    start: NonNull<u8>,
    size: u64,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux maps pages"))]
    is_owned: bool,
}

// SAFETY: it only names a range of addresses.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// Zeroed pages at this address, or anywhere for 0. Unless `is_accessible`, they only keep
    /// others from having the addresses. Gives nothing if the range is taken.
    #[cfg(target_os = "linux")]
    pub(crate) fn map(address: u64, size: u64, is_accessible: bool) -> Option<Self> {
        let access = if is_accessible { libc::PROT_READ | libc::PROT_WRITE } else { 0 };
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: without `MAP_FIXED` the address is a wish, and no mapping is replaced.
        let start = unsafe { libc::mmap(address as _, size as usize, access, flags, -1, 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)?;
        Some(Self { start, size, is_owned: true })
            .filter(|pages| address == 0 || pages.address() == address)
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn map(_: u64, _: u64, _: bool) -> Option<Self> {
        None
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(crate) fn address(&self) -> u64 {
        self.start.as_ptr() as u64
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }
}

#[cfg(target_os = "linux")]
impl Drop for Pages {
    fn drop(&mut self) {
        if self.is_owned {
            // SAFETY: they were mapped by `map`, and whatever imported them is gone.
            unsafe { libc::munmap(self.start.as_ptr().cast(), self.size as usize) };
        }
    }
}

impl Context {
    /// Lets kernels reach memory that the host already has. They do so at [`Buffer::address`], which
    /// is not `start`.
    ///
    /// # Safety
    ///
    /// The bytes stay allocated until the buffer is dropped and all launches made before that have
    /// ended. No reference to them is in use while a kernel or a copy is. A kernel that goes out of
    /// bounds can change the rest of their pages.
    pub unsafe fn import(&self, start: NonNull<u8>, bytes: u64) -> Result<Buffer, Error> {
        let page = self.gpu().physical.import_alignment;
        let skipped = start.as_ptr() as u64 % page;
        let size = skipped.checked_add(bytes).and_then(|end| end.checked_next_multiple_of(page));
        let first = NonNull::new(start.as_ptr().wrapping_sub(skipped as usize));
        let (Some(start), Some(size @ 1..)) = (first, size) else {
            return Err(Error::Invalid("that is no range of the host's memory".into()));
        };
        let place = self.heaps().import(Pages { start, size, is_owned: false }, skipped, bytes)?;
        Ok(Buffer::at(self, place))
    }
}
