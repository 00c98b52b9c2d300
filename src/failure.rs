//! Why a command failed: a message and an exit status.

use std::fmt::Display;
use std::path::Path;

use ptx2spv_translator::Problem;

/// The exit statuses of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// Results differ from the expected ones.
    Differs = 1,
    /// Bad or unsupported input or usage.
    BadInput = 2,
    /// A kernel did not finish well.
    Kernel = 3,
    /// No usable device, or validation found something or lacks its tools.
    Device = 4,
}

/// A message that is ready to print, and the status to exit with.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl Failure {
    /// A failure that no file is to blame for.
    pub fn new(exit: Exit, cause: impl Display) -> Self {
        Self { exit, message: format!("error: {cause}") }
    }

    /// Bad input or usage.
    pub fn input(cause: impl Display) -> Self {
        Self::new(Exit::BadInput, cause)
    }

    /// A file that is bad, or cannot be read or written.
    pub fn file(path: &Path, cause: impl Display) -> Self {
        Self { exit: Exit::BadInput, message: format!("{}: error: {cause}", path.display()) }
    }

    /// Prints the message, and ends the process with the status.
    ///
    /// After a timeout the driver's threads are still at work. An orderly exit would run its
    /// libraries' destructors under them, and the crash would take the place of the status.
    pub fn exit(&self) -> ! {
        say!("{self}");
        signal_hook::low_level::exit(self.exit as i32)
    }
}

/// The end of a message about an unknown name, which says the `known` one that is most like it.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    nearest.map(|nearest| format!("; the nearest is `{nearest}`")).unwrap_or_default()
}

impl From<ptx2spv_translator::Error> for Failure {
    fn from(error: ptx2spv_translator::Error) -> Self {
        Self { exit: Exit::BadInput, message: error.to_string() }
    }
}

impl From<ptx2spv_runner::Error> for Failure {
    fn from(error: ptx2spv_runner::Error) -> Self {
        use ptx2spv_runner::Error;
        match error {
            Error::Translation(error) if matches!(error.problem(), Problem::MissingFeature(_)) => {
                Self { exit: Exit::Device, ..error.into() }
            }
            Error::Translation(error) => error.into(),
            Error::Invalid(_) => Self::input(error),
            Error::Fault(fault) => Self { exit: Exit::Kernel, message: fault.to_string() },
            Error::Findings(_) => Self { exit: Exit::Kernel, message: error.to_string() },
            Error::LoopCut(_) | Error::TimedOut => Self::new(Exit::Kernel, error),
            _ => Self::new(Exit::Device, error),
        }
    }
}
