//! The process's device, and the context that all modules and arrays share.

use std::cell::Cell;
use std::sync::{Mutex, OnceLock, PoisonError};

use command_line::flags::RunFlags;
use ptx2spv_runner::{Addresses, Context, Device, Memory, MemoryMode, Options};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::errors::{Raised, Result};

/// A session is never dropped: there is another only if its driver is still at work, or was left behind
/// by a fork.
static CURRENT: Mutex<Option<&Session>> = Mutex::new(None);

thread_local! {
    /// What a signal's handler raised while this thread waited.
    static SIGNAL: Cell<Option<PyErr>> = const { Cell::new(None) };
}

pub struct Session {
    pub context: Context,
    pub memory: MemoryMode,
    process: u32,
    on_host: OnceLock<Option<Context>>,
}

pub fn flags(words: &[String]) -> Result<RunFlags> {
    RunFlags::parse(words).map_err(|failure| Raised::new("ArgumentValueError", failure))
}

impl Session {
    pub fn current() -> Result<&'static Self> {
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        match *current {
            Some(session) if session.is_usable() => Ok(session),
            _ => Ok(*current.insert(Box::leak(Box::new(Self::open()?)))),
        }
    }

    fn open() -> Result<Self> {
        let flags = flags(&[])?;
        let mut choice = flags.device.options();
        choice.interrupt = Some(has_signal);
        let ceiling = flags.translation.target();
        let ceiling = ceiling.map_err(|failure| Raised::new("ArgumentValueError", failure))?;
        // Any module may ask for checks, which need room between allocations.
        let mut options = flags.translation.options();
        options.check = true;
        let context = Device::open(&choice)?.context_in(ADDRESSES, &options, ceiling.as_ref())?;
        let (memory, process) = (options.memory, std::process::id());
        Ok(Self { context, memory, process, on_host: OnceLock::new() })
    }

    pub fn is_usable(&self) -> bool {
        self.process == std::process::id() && !self.context.device().is_abandoned()
    }

    /// Fails if memory that was made in this session is gone.
    pub fn check_usable(&self) -> Result<()> {
        let message = "this memory is gone: its device was given up, or belongs to another process";
        self.is_usable()
            .then_some(())
            .ok_or(Raised::Own { class: "DeviceError", message: message.into() })
    }

    /// A context whose kernels can follow the host's own pointers, if the device allows one.
    pub fn on_host(&self) -> Option<&Context> {
        let make = || {
            let device =
                Some(self.context.device()).filter(|device| device.info().kind == "cpu")?;
            let mut options = Options::default();
            options.memory = MemoryMode::Address;
            let context = device.context_with(&options, None).ok()?;
            // This succeeds only if the host's address of the memory is its device address.
            context.allocate(1, Memory::Host).ok().map(|_| context.clone())
        };
        self.on_host.get_or_init(make).as_ref()
    }

    /// Notes that a launch has failed, which may have left the driver at work.
    pub fn after_failure(&self) {
        if self.context.device().is_abandoned() {
            skip_destructors_at_exit();
        }
    }
}

/// A pointer of the host's must not be taken for one of the device's.
const ADDRESSES: Addresses =
    if cfg!(target_os = "linux") { Addresses::Unified } else { Addresses::Private };

fn has_signal() -> bool {
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(|error| SIGNAL.set(Some(error))).is_some()
}

pub fn take_signal() -> PyErr {
    SIGNAL.take().unwrap_or_else(|| PyKeyboardInterrupt::new_err(()))
}

/// The destructors of a driver that is still at work would crash it, and the crash would replace the
/// exit status. Python has flushed its files by the time that they run.
#[allow(unsafe_code)]
fn skip_destructors_at_exit() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::{c_int, c_void};
        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
        }
        extern "C" fn leave(status: c_int, _: *mut c_void) {
            // SAFETY: null stands for all streams, and `_exit` has no preconditions.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(status)
            }
        }
        // SAFETY: Python never unloads an extension, so the handler stays.
        unsafe { on_exit(leave, std::ptr::null_mut()) };
    }
}

#[pyfunction]
pub fn device_name(py: Python) -> Result<String> {
    py.detach(|| Ok(Session::current()?.context.device().info().name.clone()))
}

#[pyfunction]
pub fn check_flags(words: Vec<String>) -> Result<()> {
    flags(&words).map(drop)
}
