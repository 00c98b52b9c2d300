//! One module for each command: its `Arguments`, and an `execute` that takes them.

pub mod devices;
#[cfg(target_os = "linux")]
pub mod exec;
pub mod extract;
pub mod inspect;
pub mod run;
pub mod test;
pub mod translate;
