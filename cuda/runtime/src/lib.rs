//! `libcudart.so.13` and `.so.12`: CUDA's runtime API, written on the documented calls of `libcuda.so.1`.
//!
//! Handles and codes are the driver's. This adds the implicit context, the last error, and the kernels and
//! variables that compilers register.

#![cfg(target_os = "linux")]

mod arrays;
mod copies;
mod device;
mod forwarded;
mod graphs;
mod kernels;
mod lacking;
mod memory;
mod properties;
mod registry;
mod state;
mod textures;

use self::state::enter;
