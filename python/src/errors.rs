//! Failures, as the classes of `ptx2spv.errors` with the command line's messages.

use std::fmt::Display;

use command_line::failure::Failure;
use ptx2spv_runner::{self as runner, ErrorKind};
use pyo3::prelude::*;

pub type Result<T> = std::result::Result<T, Raised>;

/// An exception that can be made without the GIL.
pub enum Raised {
    Own { class: &'static str, message: String },
    Python(PyErr),
}

impl Raised {
    pub fn new(class: &'static str, failure: Failure) -> Self {
        let message = failure.message.strip_prefix("error: ").unwrap_or(&failure.message).into();
        Self::Own { class, message }
    }

    pub fn value(cause: impl Display) -> Self {
        Self::Own { class: "ArgumentValueError", message: cause.to_string() }
    }
}

impl From<runner::Error> for Raised {
    fn from(error: runner::Error) -> Self {
        let class = match (&error, error.kind()) {
            (runner::Error::Interrupted, _) => return Self::Python(crate::session::take_signal()),
            (runner::Error::Fault(_) | runner::Error::LoopCut(_), _) => "KernelError",
            (_, ErrorKind::Timeout) => "KernelTimeout",
            (_, ErrorKind::NotFound) => "NotFoundError",
            (runner::Error::Translation(_), _) => "TranslationError",
            (_, ErrorKind::InvalidArgument | ErrorKind::InvalidLaunch) => "ArgumentValueError",
            _ => "DeviceError",
        };
        Self::new(class, error.into())
    }
}

impl From<ptx2spv_translator::Error> for Raised {
    fn from(error: ptx2spv_translator::Error) -> Self {
        runner::Error::from(error).into()
    }
}

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Raised> for PyErr {
    fn from(raised: Raised) -> Self {
        match raised {
            Raised::Python(error) => error,
            Raised::Own { class, message } => Python::attach(|py| {
                let made =
                    py.import("ptx2spv.errors").and_then(|all| all.call_method1(class, (message,)));
                made.map_or_else(|error| error, PyErr::from_value)
            }),
        }
    }
}

/// Gives each message to Python's `warnings`.
pub fn warn(py: Python, messages: impl IntoIterator<Item = String>) -> PyResult<()> {
    messages.into_iter().try_for_each(|message| {
        py.import("ptx2spv.errors")?.call_method1("warn", (message,)).map(drop)
    })
}
