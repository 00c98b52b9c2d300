//! Runs PTX kernels on Vulkan devices.
//!
//! A [`Device`] has [`Context`]s. A context has [`Buffer`]s and [`Module`]s, and a module runs
//! [`Launch`]es. Vulkan is loaded when the first device is opened.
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

mod buffer;
mod cache;
mod context;
mod device;
mod error;
#[cfg(feature = "foreign-shaders")]
mod foreign;
mod heaps;
mod images;
mod kernel;
mod launch;
mod malloc;
mod module;
mod probe;
mod status;
mod vulkan;

pub use ptx2spv_translator as translator;
pub use ptx2spv_translator::{MathMode, MemoryMode, Options, Packing, Source, Target};

pub use crate::buffer::Buffer;
pub use crate::context::Context;
pub use crate::device::{Device, DeviceInfo, DeviceOptions};
pub use crate::error::{Error, ErrorKind};
pub use crate::images::{Handle, Image, ImageLayout, Reading};
pub use crate::launch::{Argument, Launch, Report};
pub use crate::module::{Module, Program};
pub use crate::status::Fault;
