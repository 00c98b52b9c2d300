//! What each call does first and last: finding a context, and keeping its error.

#![allow(unsafe_code, non_snake_case)]

use std::cell::Cell;
use std::sync::OnceLock;

use cuda_api::driver::{self, result};
use cuda_api::types::{DRIVER_VERSION, Handle, Name};
use cuda_api::{Out, Result, Status, Text, call, catching, has_per_thread_stream};

const VERSION: i32 = if cfg!(cuda = "12") { 12090 } else { 13000 };

static PRIMARY: OnceLock<Result<Handle>> = OnceLock::new();

thread_local! {
    static LAST_ERROR: Cell<Status> = const { Cell::new(Status::SUCCESS) };
}

/// The primary context, which is retained once and never released.
pub fn primary() -> Result<Handle> {
    driver::cuInit(0)?;
    *PRIMARY.get_or_init(|| result(|context| driver::cuDevicePrimaryCtxRetain(context, 0)))
}

pub fn has_started() -> bool {
    PRIMARY.get().is_some()
}

/// Runs a call in the thread's context, which is the primary one unless the program has set another.
pub fn enter(call: impl FnOnce() -> Result) -> Status {
    without_context(|| {
        if result(driver::cuCtxGetCurrent).unwrap_or(0) == 0 {
            driver::cuCtxSetCurrent(primary()?)?;
        }
        call()
    })
}

pub fn without_context(call: impl FnOnce() -> Result) -> Status {
    let status = catching(call);
    if status != Status::SUCCESS && status != Status::NOT_READY {
        LAST_ERROR.set(status);
    }
    status
}

/// Forgets the error of a context that has been reset.
pub fn clear_error() {
    LAST_ERROR.set(Status::SUCCESS);
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> Status {
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> Status {
    let last = LAST_ERROR.get();
    // A fault stays for as long as its context does.
    if !last.is_sticky() || result(driver::cuCtxGetFlags).is_ok() {
        clear_error();
    }
    last
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(status: Status) -> Name {
    status.names().map_or(c"unrecognized error code", |names| names.runtime).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(status: Status) -> Name {
    status.names().map_or(c"unrecognized error code", |names| names.description).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaRuntimeGetVersion(version: Out<i32>) -> Status {
    without_context(|| version.set(VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn cudaDriverGetVersion(version: Out<i32>) -> Status {
    without_context(|| version.set(driver::load().map_or(0, |()| DRIVER_VERSION)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDeviceCount(count: Out<i32>) -> Status {
    count.offer(0);
    without_context(|| driver::cuInit(0).and_then(|()| driver::cuDeviceGetCount(count)))
}

#[call(ptsz)]
fn cudaGetDriverEntryPoint(
    name: Text,
    address: Out<usize>,
    flags: u64,
    outcome: Out<u32>,
) -> Result {
    cudaGetDriverEntryPointByVersion(name, address, VERSION, flags, outcome)
}

#[call(ptsz)]
fn cudaGetDriverEntryPointByVersion(
    name: Text,
    address: Out<usize>,
    version: i32,
    flags: u64,
    outcome: Out<u32>,
) -> Result {
    const PER_THREAD_STREAM: u64 = 2;
    let flags = if flags == 0 && has_per_thread_stream() { PER_THREAD_STREAM } else { flags };
    driver::cuGetProcAddress_v2(name, address, version, flags, outcome)
}
