//! Runs a case, on a Vulkan device or through CUDA's driver.

#[cfg(target_os = "linux")]
mod native;
mod objects;
mod programs;
mod vulkan;

use std::time::Duration;

use ptx2spv_runner as runner;

pub use self::programs::Programs;
use crate::array::Array;
use crate::case::{Argument, Case, Place, Pointer};
use crate::failure::Failure;
use crate::flags::RunFlags;

/// What one run of a case's launches gave.
pub struct Outcome {
    /// The final contents of each object.
    pub results: Vec<Array>,
    /// The bytes of a pointer to each.
    pub addresses: Vec<Vec<u8>>,
    pub printed: String,
    /// The fault that ended the launches early, and the errors that the checks found.
    pub fault: Option<Failure>,
    pub findings: runner::Findings,
    /// Whether that is in the words that a case's `fault` quotes. CUDA's driver gives only a code.
    pub has_own_messages: bool,
}

impl Outcome {
    /// Saves the findings, and shows them if they are only notes.
    pub fn tell_findings(&self, flags: &RunFlags) -> Result<(), Failure> {
        if !self.findings.is_empty() && !self.findings.has_errors() {
            say!("{}", self.findings);
        }
        flags.translation.save_findings(&self.findings)
    }
}

/// A case whose modules and memory are on a device. Each method is given that case.
pub trait Session {
    fn device_name(&self) -> String;

    /// Runs the launches from the initial memory, until one faults. Gives the time of each.
    fn run(&mut self, case: &Case) -> Result<Vec<Duration>, Failure>;

    /// What the last run gave.
    fn outcome(&self, case: &Case) -> Result<Outcome, Failure>;
}

pub fn open(case: &Case, flags: &RunFlags) -> Result<Box<dyn Session>, Failure> {
    let programs = Programs::read(case, flags.input.arch, flags.native)?;
    if flags.native {
        #[cfg(target_os = "linux")]
        return Ok(Box::new(native::Native::new(case, programs, flags.timeout)?));
        #[cfg(not(target_os = "linux"))]
        return Err(Failure::input("`--native` needs Linux"));
    }
    Ok(Box::new(vulkan::OnVulkan::new(case, programs, flags)?))
}

/// Fails if no case could run. This also probes the device, once for all of them.
///
/// Gives whether it is a Vulkan GPU.
pub fn check_device(flags: &RunFlags) -> Result<bool, Failure> {
    #[cfg(target_os = "linux")]
    if flags.native {
        return native::start().map(|()| false);
    }
    let device = flags.device.open()?;
    device.target()?;
    Ok(device.info().kind != "cpu")
}

/// An argument for the runner, given what its pointers and handles become.
pub fn argument(
    written: &Argument,
    pointer: &dyn Fn(Pointer) -> runner::Argument,
    handle: &dyn Fn(usize) -> runner::Argument,
) -> runner::Argument {
    match written {
        Argument::Scalar(bytes) => runner::Argument::Scalar(bytes.clone()),
        Argument::Pointer(to) => pointer(*to),
        Argument::Handle(view) => handle(*view),
        Argument::Shared(bytes) => runner::Argument::Shared(*bytes),
        Argument::Struct(fields) => runner::Argument::Struct(
            fields.iter().map(|(at, field)| (*at, argument(field, pointer, handle))).collect(),
        ),
    }
}

/// Points at the case file, unless the error has a place in the PTX.
pub fn blame(error: runner::Error, place: &Place) -> Failure {
    match error {
        runner::Error::Translation(_) => error.into(),
        _ => Failure { message: place.error(&error).message, ..error.into() },
    }
}
