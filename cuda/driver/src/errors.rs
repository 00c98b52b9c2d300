//! The runner's errors as CUDA's codes, and the names of those.

use cuda_api::types::Name;
use cuda_api::{Names, Out, Result, Status, call, require, say};
use ptx2spv_runner::{Error, ErrorKind};

/// The code for an error whose cause that code says well enough.
pub fn status(error: Error) -> Status {
    match error.kind() {
        ErrorKind::InvalidArgument | ErrorKind::NotFound | ErrorKind::OutOfMemory => code(&error),
        _ => report(&error),
    }
}

/// The code for an error, which is also shown as `run` shows it.
pub fn report(error: &Error) -> Status {
    match error {
        Error::Translation(_) | Error::Fault(_) => say(error),
        _ => say(format_args!("error: {error}")),
    }
    code(error)
}

pub fn code(error: &Error) -> Status {
    match error.kind() {
        ErrorKind::InvalidPtx => Status::INVALID_PTX,
        ErrorKind::Unsupported => Status::NOT_SUPPORTED,
        ErrorKind::NotFound => Status::NOT_FOUND,
        ErrorKind::InvalidArgument | ErrorKind::InvalidLaunch => Status::INVALID_VALUE,
        ErrorKind::OutOfResources => Status::LAUNCH_OUT_OF_RESOURCES,
        ErrorKind::OutOfMemory => Status::OUT_OF_MEMORY,
        ErrorKind::NoDevice => Status::DEVICE_UNAVAILABLE,
        ErrorKind::Timeout => Status::LAUNCH_TIMEOUT,
        ErrorKind::IllegalAddress | ErrorKind::IllegalHandle => Status::ILLEGAL_ADDRESS,
        ErrorKind::MisalignedAddress => Status::MISALIGNED_ADDRESS,
        ErrorKind::IllegalCall => Status::INVALID_PC,
        ErrorKind::StackOverflow => Status::HARDWARE_STACK_ERROR,
        ErrorKind::Assert => Status::ASSERT,
        ErrorKind::Trap | ErrorKind::Deadlock | ErrorKind::DeviceLost => Status::LAUNCH_FAILED,
        _ => Status::UNKNOWN,
    }
}

fn give(status: Status, text: Out<Name>, pick: fn(Names) -> &'static std::ffi::CStr) -> Result {
    text.set(status.names().map_or(std::ptr::null(), |names| pick(names).as_ptr()))?;
    require(status.names().is_some())
}

#[call(6000)]
fn cuGetErrorName(status: Status, name: Out<Name>) -> Result {
    give(status, name, |names| names.driver)
}

#[call(6000)]
fn cuGetErrorString(status: Status, description: Out<Name>) -> Result {
    give(status, description, |names| names.description)
}
