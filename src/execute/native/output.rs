//! Catches what kernels print, which a CUDA driver writes to C's `stdout`.

#![allow(unsafe_code)]

use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use crate::failure::Failure;

/// Sends standard output to `file` from now on.
fn redirect(file: BorrowedFd) -> io::Result<()> {
    // SAFETY: null stands for all of C's streams, and both descriptors are open.
    let failed = unsafe {
        libc::fflush(std::ptr::null_mut()) != 0
            || libc::dup2(file.as_raw_fd(), libc::STDOUT_FILENO) < 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Gives the result of `work`, and what it printed.
pub(super) fn capture<T>(work: impl FnOnce() -> T) -> Result<(T, String), Failure> {
    let capture = || {
        let (original, mut file) =
            (io::stdout().as_fd().try_clone_to_owned()?, tempfile::tempfile()?);
        redirect(file.as_fd())?;
        let (result, mut printed) = (work(), Vec::new());
        redirect(original.as_fd())?;
        file.rewind()?;
        file.read_to_end(&mut printed)?;
        Ok((result, String::from_utf8_lossy(&printed).into_owned()))
    };
    capture().map_err(|error: io::Error| {
        Failure::input(format!("cannot catch what kernels print: {error}"))
    })
}
