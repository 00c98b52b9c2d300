//! Reads a DLPack capsule. NumPy could, but for types such as bf16.

#![allow(unsafe_code)]

use std::ffi::c_void;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::{Raised, Result};

const CPU: i32 = 1;
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    axes: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    manager: [*mut c_void; 2],
    flags: u64,
    tensor: Tensor,
}

/// The address, the code and the bits of the type, the shape, any strides, and whether it may be written.
type Description = (usize, u8, u8, Vec<i64>, Option<Vec<i64>>, bool);

/// The capsule is not consumed, so the memory stays for as long as the caller keeps it.
#[pyfunction]
pub fn read_dlpack(capsule: &Bound<PyCapsule>) -> Result<Description> {
    let (tensor, flags) = match capsule.pointer_checked(Some(c"dltensor_versioned")) {
        Ok(pointer) => {
            // SAFETY: a capsule of this name opens with a version, and the rest is read only under the first.
            if unsafe { pointer.cast::<u32>().read() } != 1 {
                return Err(Raised::value("only version 1 of DLPack is supported"));
            }
            // SAFETY: as above.
            let whole = unsafe { pointer.cast::<Versioned>().as_ref() };
            (&whole.tensor, whole.flags)
        }
        // SAFETY: a capsule of this name opens with a tensor.
        Err(_) => (unsafe { capsule.pointer_checked(Some(c"dltensor"))?.cast().as_ref() }, 0),
    };
    if tensor.device[0] != CPU || tensor.lanes != 1 || !tensor.bits.is_multiple_of(8) {
        return Err(Raised::value("the array must be on the CPU, with elements of whole bytes"));
    }
    let numbers = |first: *const i64| {
        // SAFETY: DLPack gives a number for each axis.
        (0..tensor.axes as usize).map(|axis| unsafe { first.add(axis).read() }).collect()
    };
    Ok((
        tensor.data as usize + tensor.byte_offset as usize,
        tensor.code,
        tensor.bits,
        numbers(tensor.shape),
        (!tensor.strides.is_null()).then(|| numbers(tensor.strides)),
        // A write to a copy would be lost.
        flags & (READ_ONLY | IS_COPIED) == 0,
    ))
}
