//! How the command line was started: as a program of its own, or inside Python.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone)]
pub struct Invocation {
    /// What starts the command line again.
    pub program: PathBuf,
    /// What that program needs before the command line's own arguments.
    pub preamble: Vec<OsString>,
    pub arguments: Vec<OsString>,
    /// The folder of the CUDA libraries, unless they are where Cargo leaves them.
    pub libraries: Option<PathBuf>,
}

impl Invocation {
    pub fn of_this_program() -> Self {
        Self {
            program: std::env::current_exe().unwrap_or_else(|_| "ptx2spv".into()),
            preamble: Vec::new(),
            arguments: std::env::args_os().skip(1).collect(),
            libraries: None,
        }
    }

    /// Another process of the command line, with no arguments yet.
    pub(crate) fn again(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.preamble);
        command
    }
}
