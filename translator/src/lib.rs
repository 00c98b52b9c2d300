//! Translates PTX kernels into SPIR-V compute modules.
//!
//! [`extract`] finds the PTX in a file's bytes, [`Module::link`] parses it, and
//! [`Module::translate`] gives one kernel's SPIR-V with the [`Manifest`] that says how to load it.
//!
//! ```
//! use ptx2spv_translator::{Module, Options, Shape, Target, extract};
//!
//! # let bytes = include_bytes!("../../corpus/basics/saxpy.ptx");
//! let module = Module::link(extract("saxpy.ptx", bytes, None)?)?;
//! let portable = Target::default();
//! let saxpy = module.translate("saxpy", &Options::default(), &portable, &Shape::default())?;
//!
//! assert_eq!(saxpy.spirv[0], 0x0723_0203, "SPIR-V's magic number");
//! assert_eq!(saxpy.manifest.arguments.parameters.len(), 4);
//! # Ok::<(), ptx2spv_translator::Error>(())
//! ```

#![warn(missing_docs)]

mod analysis;
mod back;
#[doc(hidden)]
pub mod check;
mod error;
mod front;
pub mod images;
mod ir;
mod limits;
pub mod manifest;
mod module;
mod options;
mod passes;
mod pipeline;
mod source;
mod target;
pub mod tensor_map;
#[cfg(test)]
mod tests;

pub use back::Translation;
pub use check::{Finding, FindingKind, Findings, Participant};
pub use error::{Error, ErrorKind, Location, Problem, Severity, Warning};
pub use front::container::{extract, kernel_names, link_groups};
pub use manifest::Manifest;
pub use module::{Attributes, Module};
pub use options::{Checks, MathMode, MemoryMode, Options, Packing, Shape};
pub use source::Source;
pub use target::{Arithmetic, DriverFaults, Feature, FloatBehaviour, Target};
