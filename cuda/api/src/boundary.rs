//! What every call from C goes through.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use crate::{Result, Status};

thread_local! {
    static HAS_PER_THREAD_STREAM: Cell<bool> = const { Cell::new(false) };
}

/// Runs a call, and gives its status. A panic must not reach C, so it becomes an error.
pub fn catching(call: impl FnOnce() -> Result) -> Status {
    let outcome = catch_unwind(AssertUnwindSafe(call)).unwrap_or(Err(Status::UNKNOWN));
    outcome.err().unwrap_or(Status::SUCCESS)
}

/// Runs a call that came by its name with `_ptsz` or `_ptds`.
pub fn with_per_thread_stream(call: impl FnOnce() -> Status) -> Status {
    let before = HAS_PER_THREAD_STREAM.replace(true);
    let status = call();
    HAS_PER_THREAD_STREAM.set(before);
    status
}

/// Whether stream 0 is the thread's own stream in this call, not the legacy one.
pub fn has_per_thread_stream() -> bool {
    HAS_PER_THREAD_STREAM.get()
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub fn say(message: impl Display) {
    _ = std::io::stderr().write_all(format!("ptx2spv: {message}\n").as_bytes());
}

/// The error for a call or an option that is not supported. The first time, it says so.
pub fn lacks(what: &str) -> Status {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    // A forked child may find the lock held by a thread that it does not have.
    if SAID.try_lock().is_ok_and(|mut said| said.insert(what.to_owned())) {
        say(format_args!("{what} is not supported"));
    }
    Status::NOT_SUPPORTED
}

/// Exports calls that are not supported. What follows each name is given to [`call`](crate::call).
#[macro_export]
macro_rules! lacking {
    ($($name:ident($($argument:tt)*))*) => {$(
        #[$crate::call($($argument)*)]
        fn $name() -> $crate::Result {
            Err($crate::lacks(stringify!($name)))
        }
    )*};
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        assert_eq!(catching(|| panic!("on purpose")), Status::UNKNOWN);
    }
}
