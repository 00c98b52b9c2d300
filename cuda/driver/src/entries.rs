//! Finding calls by name and version.

#![allow(unsafe_code)]

use cuda_api::types::DRIVER_VERSION;
use cuda_api::{Out, Result, Status, Text, call, lacks, require};

use crate::system;

const PER_THREAD_STREAM: u64 = 2;
const NOT_FOUND: u32 = 1;
const VERSION_NOT_SUFFICIENT: u32 = 2;

pub struct Entry {
    /// The exported name, such as `cuMemAlloc_v2`.
    pub symbol: &'static str,
    pub since: i32,
    /// The call, and its form for the thread's own stream.
    pub addresses: [*const (); 2],
}

// SAFETY: the addresses are those of functions.
unsafe impl Sync for Entry {}

/// The linker gathers these from all calls.
#[linkme::distributed_slice]
pub static ENTRIES: [Entry];

macro_rules! entry {
    ($symbol:literal, $since:expr, $plain:ident, $per_thread:ident) => {
        #[linkme::distributed_slice($crate::entries::ENTRIES)]
        static ENTRY: $crate::entries::Entry = $crate::entries::Entry {
            symbol: $symbol,
            since: $since,
            addresses: [$plain as *const (), $per_thread as *const ()],
        };
    };
}
pub(crate) use entry;

/// One name has a signature for each version that changed it. This gives the newest that is not above `version`.
#[call(12000)]
fn cuGetProcAddress_v2(
    name: Text,
    address: Out<usize>,
    version: i32,
    flags: u64,
    outcome: Out<u32>,
) -> Result {
    require(flags <= PER_THREAD_STREAM)?;
    let name = name.str()?;
    let forms = || ENTRIES.iter().filter(|entry| entry.symbol.split('_').next() == Some(name));
    let found = forms().filter(|entry| entry.since <= version).max_by_key(|entry| entry.since);
    outcome.offer(match (found, forms().next()) {
        (Some(_), _) => 0,
        (None, Some(_)) => VERSION_NOT_SUFFICIENT,
        (None, None) => NOT_FOUND,
    });
    address.set(
        found.map_or(0, |entry| entry.addresses[usize::from(flags == PER_THREAD_STREAM)] as usize),
    )
}

#[call(11030)]
fn cuGetProcAddress(name: Text, address: Out<usize>, version: i32, flags: u64) -> Result {
    cuGetProcAddress_v2(name, address, version, flags, Out::NULL)?;
    if address.get()? == 0 { Err(Status::NOT_FOUND) } else { Ok(()) }
}

#[call(2020)]
fn cuDriverGetVersion(version: Out<i32>) -> Result {
    version.set(DRIVER_VERSION)
}

/// The tables behind this call are not documented.
#[call(3000)]
fn cuGetExportTable(table: Out<usize>) -> Result {
    table.offer(0);
    let caller = system::caller().unwrap_or_default();
    let name = caller.file_name().unwrap_or_default().to_string_lossy();
    // NVIDIA's compilers ask too, and go on without it.
    if ["libnvrtc", "libnvvm"].iter().any(|compiler| name.starts_with(compiler)) {
        return Err(Status::NOT_SUPPORTED);
    }
    Err(lacks(&format!(
        "`{name}` seems to hold NVIDIA's static CUDA runtime: relink it with `-cudart shared`. It calls cuGetExportTable, which"
    )))
}
