//! What the two CUDA libraries and `--native` share: the types and codes of CUDA's documented C interface,
//! the rules of that boundary, and the calls of whichever `libcuda.so.1` is installed.

mod boundary;
pub mod driver;
mod pointers;
mod status;
pub mod types;

pub use cuda_macros::call;

pub use self::boundary::{catching, has_per_thread_stream, lacks, say, with_per_thread_stream};
pub use self::pointers::{In, Out, Text};
pub use self::status::{Names, Result, Status, require};
