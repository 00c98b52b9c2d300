//! Tests that run the `ptx2spv` binary. Most need a Vulkan device.

mod about;
mod bless;
mod c_example;
mod cache;
mod cases;
mod check;
mod corpus;
#[cfg(target_os = "linux")]
mod exec;
mod extract;
mod findings;
#[cfg(target_os = "linux")]
mod gpus;
mod images;
mod inspect;
mod processes;
mod release;
mod run;
mod schemes;
mod snapshots;
mod strict;
mod support;
mod system;
mod targets;
mod test;
mod translate;
