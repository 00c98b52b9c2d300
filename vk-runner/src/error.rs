//! What can go wrong between loading a module and reading its results.

use ptx2spv_translator::{self as translator, Feature};

use crate::{Fault, Report};

const DEVICE_LOST: &str = "VK_ERROR_DEVICE_LOST";
const WATCHDOG: &str = ": most often the system's watchdog has reset a GPU that one block kept busy for \
                        seconds. Windows calls it TDR; use shorter blocks, or a GPU that drives no display";

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The PTX is bad, or is not supported.
    #[error(transparent)]
    Translation(#[from] ptx2spv_translator::Error),
    /// The request does not suit the kernel or the buffer.
    #[error("{0}")]
    Invalid(String),
    /// The kernel trapped, failed an assertion, deadlocked or made a bad access.
    #[error(transparent)]
    Fault(Box<Fault>),
    /// The launch ran to its end, but the [checks](crate::Checks) found errors in it.
    #[error("{}", .0.findings)]
    Findings(Box<Report>),
    /// The driver ended a loop early, and the launch could not be run again in a way that avoids it.
    #[error("the driver cut a loop short, so the results are wrong: {0}")]
    LoopCut(String),
    /// The launch did not end in time. Vulkan cannot stop a kernel: the device stays busy, and
    /// refuses further work, until the process ends.
    #[error("the launch timed out")]
    TimedOut,
    /// [`DeviceOptions::interrupt`](crate::DeviceOptions::interrupt) ended a wait. Unless the kernel could
    /// stop, the device is [given up](crate::Device::is_abandoned), as after a timeout.
    #[error("the launch was interrupted")]
    Interrupted,
    /// There is no device to run on.
    #[error("no usable Vulkan device: {0}")]
    NoDevice(String),
    /// The device lacks a feature.
    #[error("the device lacks the Vulkan feature `{0}`")]
    MissingFeature(Feature),
    /// The request is past one of the device's limits.
    #[error("{what} needs {needed}, but the device's `{name}` is {limit}")]
    #[non_exhaustive]
    Limit {
        /// What is too large.
        what: &'static str,
        /// How large it is.
        needed: u64,
        /// Vulkan's name for the limit.
        name: &'static str,
        /// The limit.
        limit: u64,
    },
    /// A Vulkan call failed.
    #[error("{call} failed with {result}{}", if result == DEVICE_LOST { WATCHDOG } else { "" })]
    #[non_exhaustive]
    Driver {
        /// The function.
        call: &'static str,
        /// What it returned.
        result: String,
    },
    /// Validation was asked for, and this tool is not installed.
    #[error("validation needs {0}")]
    MissingTool(&'static str),
    /// `spirv-val` or the validation layers found something.
    #[error("validation failed: {0}")]
    Validation(String),
}

/// The kind of an [`Error`], for a program to act on. Each stands for one of CUDA's result codes,
/// where CUDA has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The PTX is not valid.
    InvalidPtx,
    /// The PTX may be valid, but the translator or the device cannot run it.
    Unsupported,
    /// The module has no kernel or variable of that name.
    NotFound,
    /// An argument, a range of a buffer or the description of an image does not suit.
    InvalidArgument,
    /// The grid or the block is not one that the kernel can have.
    InvalidLaunch,
    /// The launch needs more threads, shared memory or descriptors than the device has.
    OutOfResources,
    /// The memory that was asked for cannot be had.
    OutOfMemory,
    /// There is no device, or it takes no more work.
    NoDevice,
    /// The driver has lost the device.
    DeviceLost,
    /// The driver failed in another way, or cut a loop short.
    Driver,
    /// Validation found something, or lacks its tools.
    Validation,
    /// The launch did not end in time, or was interrupted.
    Timeout,
    /// The kernel accessed memory that is not its own.
    IllegalAddress,
    /// The kernel accessed memory at an address that is not a multiple of the size.
    MisalignedAddress,
    /// The kernel called an address that is no function of that type.
    IllegalCall,
    /// The kernel used a handle that is no suitable texture, surface or sampler.
    IllegalHandle,
    /// The kernel's calls went deeper than its stack allows.
    StackOverflow,
    /// The kernel failed an assertion.
    Assert,
    /// The kernel ran `trap`, or an instruction that traps.
    Trap,
    /// Every thread of a block waits for another.
    Deadlock,
    /// The checks found errors.
    Finding,
}

// Callers match these two mistakes as `Error::Invalid`, which has no room for a kind. So each has
// an opening of its own, by which `kind` knows it.
const NO_VARIABLE: &str = "the module has no variable";
const INVALID_LAUNCH: &str = "cannot launch kernel";

impl Error {
    /// The kind of the cause.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Translation(error) => match error.kind() {
                translator::ErrorKind::InvalidPtx => ErrorKind::InvalidPtx,
                translator::ErrorKind::NotFound => ErrorKind::NotFound,
                _ => ErrorKind::Unsupported,
            },
            Self::Invalid(cause) if cause.starts_with(NO_VARIABLE) => ErrorKind::NotFound,
            Self::Invalid(cause) if cause.starts_with(INVALID_LAUNCH) => ErrorKind::InvalidLaunch,
            Self::Invalid(_) => ErrorKind::InvalidArgument,
            Self::Fault(fault) => fault.kind,
            Self::Findings(_) => ErrorKind::Finding,
            Self::LoopCut(_) => ErrorKind::Driver,
            Self::TimedOut | Self::Interrupted => ErrorKind::Timeout,
            Self::NoDevice(_) => ErrorKind::NoDevice,
            Self::MissingFeature(_) => ErrorKind::Unsupported,
            Self::Limit { name: "maxMemoryAllocationSize" | "maxStorageBufferRange", .. } => {
                ErrorKind::OutOfMemory
            }
            Self::Limit { what: "the launch", .. } => ErrorKind::OutOfResources,
            Self::Limit { .. } => ErrorKind::InvalidArgument,
            Self::Driver { result, .. } => match result.as_str() {
                "VK_ERROR_OUT_OF_HOST_MEMORY"
                | "VK_ERROR_OUT_OF_DEVICE_MEMORY"
                | "VK_ERROR_OUT_OF_POOL_MEMORY"
                | "VK_ERROR_TOO_MANY_OBJECTS" => ErrorKind::OutOfMemory,
                DEVICE_LOST => ErrorKind::DeviceLost,
                _ => ErrorKind::Driver,
            },
            Self::MissingTool(_) | Self::Validation(_) => ErrorKind::Validation,
        }
    }

    pub(crate) fn no_variable(name: &str) -> Self {
        Self::Invalid(format!("{NO_VARIABLE} `{name}`"))
    }

    /// A grid or block that `kernel` cannot have.
    pub(crate) fn invalid_launch(kernel: &str, cause: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("{INVALID_LAUNCH} `{kernel}`: {cause}"))
    }

    /// Fails if `what` needs more than the device's limit `name` allows.
    pub(crate) fn within(
        what: &'static str,
        needed: impl Into<u64>,
        name: &'static str,
        limit: impl Into<u64>,
    ) -> Result<(), Self> {
        let (needed, limit) = (needed.into(), limit.into());
        if needed <= limit { Ok(()) } else { Err(Self::Limit { what, needed, name, limit }) }
    }
}

#[cfg(test)]
mod tests {
    use ash::vk;

    use super::ErrorKind;
    use crate::vulkan::failed;

    #[test]
    fn the_driver_s_results_have_kinds() {
        for (result, kind) in [
            (vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, ErrorKind::OutOfMemory),
            (vk::Result::ERROR_OUT_OF_HOST_MEMORY, ErrorKind::OutOfMemory),
            (vk::Result::ERROR_DEVICE_LOST, ErrorKind::DeviceLost),
            (vk::Result::ERROR_UNKNOWN, ErrorKind::Driver),
        ] {
            assert_eq!(failed("vkQueueSubmit")(result).kind(), kind);
        }
    }
}
