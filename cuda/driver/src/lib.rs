//! `libcuda.so.1`: CUDA's documented driver API, over `ptx2spv-runner`.
//!
//! The runner has the memory, the streams and the launches. What is here is CUDA's bookkeeping: handles, and
//! who owns them; which errors stick; the default stream; graphs. All of a process's contexts share one context
//! of the runner, since CUDA has one address space.

#![cfg(target_os = "linux")]

mod capture;
mod code;
mod context;
mod device;
mod entries;
mod errors;
mod event;
mod findings;
mod graph;
mod handles;
mod images;
mod lacking;
mod launch;
mod memory;
mod occupancy;
mod operation;
mod primary;
mod process;
mod record;
mod settings;
mod stream;
mod system;
mod tensor_maps;

use std::sync::{Mutex, MutexGuard, PoisonError};

use cuda_api::catching as enter;

use self::entries::entry;

/// Locks a mutex. One call's panic is no reason to fail the others.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
