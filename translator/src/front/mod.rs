//! The front end: from a file's bytes to the IR of one kernel.
//!
//! [`container`] finds the text, [`syntax`] parses it, [`link`] joins the units, and [`lower`] turns a
//! [`Kernel`] into a function.

pub(crate) mod container;
mod kernel;
pub(crate) mod link;
pub(crate) mod lower;
pub(crate) mod references;
pub(crate) mod syntax;

pub(crate) use self::kernel::{Kernel, extents};
