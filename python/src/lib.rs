//! `ptx2spv._native`: the runner and the command line, for the package's Python half.
//!
//! That half knows Python's types, and this one the device. No call into the runner holds the GIL.

mod dlpack;
mod errors;
mod host;
mod launch;
mod library;
mod memory;
mod session;

use std::ffi::OsString;
use std::path::PathBuf;

use command_line::Invocation;
use command_line::array::{Array, Type};
use command_line::compare::{Tolerance, differences};
use pyo3::prelude::*;

use crate::errors::{Raised, Result};

/// Runs the command line. `program` and `preamble` start it again.
#[pyfunction]
fn main(
    py: Python,
    program: PathBuf,
    preamble: Vec<OsString>,
    arguments: Vec<OsString>,
    libraries: PathBuf,
) {
    let libraries = Some(libraries);
    py.detach(|| command_line::main(Invocation { program, preamble, arguments, libraries }));
}

/// How two arrays of one type and length differ, in the words of `ptx2spv test`.
#[pyfunction]
fn compare(
    name: &str,
    type_name: &str,
    arrays: [Vec<u8>; 2],
    tolerance: [Option<f64>; 3],
) -> Result<Option<String>> {
    let known = Type::names().iter().find(|(name, _)| *name == type_name);
    let &(_, ty) =
        known.ok_or_else(|| Raised::value(format!("arrays of {type_name} cannot be compared")))?;
    let ([got, wanted], [ulp, atol, rtol]) = (arrays.map(|bytes| Array { ty, bytes }), tolerance);
    Ok(differences(name, &got, &wanted, Tolerance { ulp, atol, rtol }))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::dlpack::read_dlpack;
    #[pymodule_export]
    use super::launch::encode_tensor_map;
    #[pymodule_export]
    use super::library::{Kernel, Library};
    #[pymodule_export]
    use super::memory::{Buffer, Handle, Image};
    #[pymodule_export]
    use super::session::{check_flags, device_name};
    #[pymodule_export]
    use super::{compare, main};

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
