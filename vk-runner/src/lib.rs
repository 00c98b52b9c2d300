//! Runs PTX kernels on Vulkan devices.
//!
//! A [`Device`] has [`Context`]s. A context has [`Buffer`]s and [`Module`]s, and a module runs
//! [`Launch`]es. A [`Stream`] queues launches and copies, and runs them while the caller goes on.
//! Threads can share all of these. Vulkan is loaded when the first device is opened.
//!
//! ```
//! use ptx2spv_runner::{Device, Launch};
//!
//! # let ptx = include_str!("../../corpus/basics/saxpy.ptx");
//! let context = Device::best()?.context()?;
//! let module = context.load_ptx(ptx)?;
//! let x = context.buffer(&[1.0f32, 2.0, 3.0])?;
//! let y = context.buffer(&[10.0f32, 20.0, 30.0])?;
//!
//! let saxpy = Launch::new("saxpy", [1, 1, 1], [32, 1, 1]);
//! module.launch(&saxpy.arg(3u32).arg(2.0f32).arg(&x).arg(&y))?;
//! assert_eq!(y.read::<f32>()?, [12.0, 24.0, 36.0]);
//! # Ok::<(), ptx2spv_runner::Error>(())
//! ```
//!
//! In the default memory mode no kernel can harm the process. With [`MemoryMode::Address`], a
//! stray pointer on a driver that runs on the CPU can, just as it would in C.

#![warn(missing_docs)]

mod batch;
mod buffer;
mod cache;
mod context;
mod device;
mod error;
#[cfg(feature = "foreign-shaders")]
mod foreign;
mod function;
mod heaps;
mod images;
mod kernel;
mod launch;
mod malloc;
mod module;
mod probe;
mod status;
mod stream;
mod vulkan;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use ptx2spv_translator as translator;
pub use ptx2spv_translator::{
    Checks, Finding, Findings, MathMode, MemoryMode, Options, Packing, Source, Target,
};

pub use crate::batch::{Batch, Region, Rows};
pub use crate::buffer::Buffer;
pub use crate::context::Context;
pub use crate::device::{Capacity, Device, DeviceInfo, DeviceOptions};
pub use crate::error::{Error, ErrorKind};
pub use crate::heaps::{Addresses, Memory};
pub use crate::images::{Handle, Image, ImageLayout, Reading};
pub use crate::launch::{Argument, Launch, Prepared, Printed, Report};
pub use crate::module::{Module, Program};
pub use crate::status::{Fault, append_findings};
pub use crate::stream::{Event, Stream};

/// Locks a mutex. One thread's panic is no reason to stop the others.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
