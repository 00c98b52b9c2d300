//! The memory that `malloc` gives out, which lasts from one launch to the next.
//!
//! By default it is the last of the module's variables, and a loader need not know of it. A loader
//! that gives it instead zeroes its first [`HEADER_BYTES`], and writes its size, a `u32`, at its start.

/// The bytes at the start that hold the allocator's state.
pub const HEADER_BYTES: u32 = 512;

/// The bytes that `malloc` can give out by default: 8 MB, as in CUDA.
pub const DEFAULT_LIMIT: u64 = 8 << 20;

/// The size of the memory from which `malloc` can give out `limit` bytes. It has a quarter more, for the
/// rounding of sizes, and is at most 2 GB.
pub fn heap_bytes(limit: u64) -> u32 {
    limit.saturating_add(limit / 4 + u64::from(HEADER_BYTES)).min(1 << 31) as u32
}
