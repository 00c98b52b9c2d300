//! What is needed of the C library.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::path::PathBuf;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
}

/// Writes to the program's own `stdout`, so that the text is in order with what it prints itself.
pub fn print(text: &str) {
    // SAFETY: the stream is the C library's, and the bytes are the string's.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}

/// Has `at_exit` called with the exit status, and `in_child` called in each child that is forked.
pub fn watch_process(at_exit: extern "C" fn(c_int, *mut c_void), in_child: extern "C" fn()) {
    // SAFETY: this library is never unloaded, so both functions stay.
    unsafe {
        on_exit(at_exit, std::ptr::null_mut());
        libc::pthread_atfork(None, None, Some(in_child));
    }
}

/// Ends the process with its streams flushed, but without the exit handlers that are left.
pub fn exit_now(status: c_int) -> ! {
    // SAFETY: null stands for all streams.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}

pub fn is_main_thread() -> bool {
    // SAFETY: neither call has preconditions.
    unsafe { libc::gettid() == libc::getpid() }
}

/// A number that no other living thread has.
pub fn this_thread() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// The program or library that has called this one.
pub fn caller() -> Option<PathBuf> {
    let mut frames = [std::ptr::null_mut(); 32];
    // SAFETY: the array has room for that many.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    let file = |&frame: &*mut c_void| {
        // SAFETY: the structure is plain data, and the name that it gets is the loader's.
        unsafe {
            let mut about: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(frame, &mut about) != 0 && !about.dli_fname.is_null())
                .then(|| PathBuf::from(&*CStr::from_ptr(about.dli_fname).to_string_lossy()))
        }
    };
    let own = file(&(caller as *mut c_void));
    frames[..count as usize].iter().filter_map(file).find(|other| Some(other) != own.as_ref())
}
