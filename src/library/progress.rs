//! A count of finished kernels on standard error.

use std::io::{IsTerminal, stderr};
use std::sync::Mutex;

/// Fewer kernels than this are done before anyone wonders.
const FEWEST: usize = 100;

pub struct Progress {
    done: Mutex<usize>,
    total: usize,
    on_terminal: bool,
}

impl Progress {
    pub fn new(total: usize) -> Self {
        Self { done: Mutex::new(0), total, on_terminal: stderr().is_terminal() }
    }

    /// Counts one kernel. A terminal gets one line that changes, and a log a line for each tenth.
    pub fn advance(&self) {
        let Ok(mut done) = self.done.lock() else { return };
        *done += 1;
        let line = format!("{done}/{} kernels", self.total);
        if self.on_terminal && *done == self.total {
            crate::files::print_to_stderr(format_args!("\r{:1$}\r", "", line.len()));
        } else if self.on_terminal {
            crate::files::print_to_stderr(format_args!("\r{line}"));
        } else if self.total >= FEWEST && *done % (self.total / 10) == 0 {
            say!("{line}");
        }
    }
}
