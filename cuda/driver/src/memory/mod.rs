//! Memory of every kind, and the table that says what a pointer is.

mod allocate;
mod copy;
mod copy_calls;
mod fill;
mod managed;
mod pointers;
mod pools;
mod values;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use cuda_api::types::{Address, Handle};
use cuda_api::{Result, Status};
use ptx2spv_runner::{Buffer, Memory};

pub use self::copy::Transfer;
pub use self::fill::{check_fill, enqueue_fill};
use self::managed::Advice;
use self::pools::Pool;
pub use self::pools::{PoolProperties, free_in_order};
pub use self::values::ValueOperation;
use crate::context::Context;
use crate::graph::Lease;
use crate::handles::{self, NOBODY};
use crate::process::{Process, process};
use crate::{errors, locked};

pub type Table = BTreeMap<Address, Arc<Allocation>>;

/// What the program has not freed. Registered memory is here twice: at the host's address, and at the kernels'.
static ALLOCATIONS: Mutex<Table> = Mutex::new(BTreeMap::new());
/// The bytes of the device's memory that allocations and pools hold.
static TAKEN_BYTES: AtomicU64 = AtomicU64::new(0);
static HAS_REGISTERED: AtomicBool = AtomicBool::new(false);

pub struct Allocation {
    pub buffer: Buffer,
    pub kind: Kind,
    id: Handle,
    /// The handle and the id of its context.
    context: (Handle, Handle),
    flags: u32,
    syncs_copies: AtomicBool,
    advice: Mutex<Advice>,
}

pub enum Kind {
    Device,
    Pooled(Arc<Pool>),
    Graph(Lease),
    Variables { is_managed: bool },
    Managed,
    Pinned,
    Registered { host: Address },
}

impl Allocation {
    fn is_managed(&self) -> bool {
        matches!(self.kind, Kind::Managed | Kind::Variables { is_managed: true })
    }

    fn is_host(&self) -> bool {
        matches!(self.kind, Kind::Pinned | Kind::Registered { .. })
    }

    /// Where the host reaches it, if it does.
    fn host_address(&self) -> Option<Address> {
        match self.kind {
            Kind::Registered { host } => Some(host),
            _ => (self.is_host() || self.is_managed()).then(|| self.buffer.address()),
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match &self.kind {
            Kind::Device | Kind::Graph(_) => give_back(self.buffer.size()),
            Kind::Pooled(pool) => pool.release(self.buffer.size()),
            _ => {}
        }
    }
}

/// The number and the bytes of the allocations that the program has made, and not freed.
pub fn leaked() -> (usize, u64) {
    let is_own =
        |kind: &Kind| matches!(kind, Kind::Device | Kind::Pooled(_) | Kind::Managed | Kind::Pinned);
    let sizes = Vec::from_iter(
        locked(&ALLOCATIONS).values().filter(|one| is_own(&one.kind)).map(|one| one.buffer.size()),
    );
    (sizes.len(), sizes.iter().sum())
}

/// Counts bytes against the device's memory. A driver that runs on the CPU would lend any amount.
fn take(process: &Process, bytes: u64) -> Result {
    let add = |taken: u64| {
        taken.checked_add(bytes).filter(|&total| total <= process.capacity.memory_bytes)
    };
    TAKEN_BYTES.fetch_update(Relaxed, Relaxed, add).map(drop).map_err(|_| Status::OUT_OF_MEMORY)
}

fn give_back(bytes: u64) {
    TAKEN_BYTES.fetch_sub(bytes, Relaxed);
}

/// A buffer in the device's memory, counted as taken.
pub fn device_buffer(process: &Process, bytes: u64) -> Result<Buffer> {
    take(process, bytes)?;
    // It is within the memory that the program was told of, so it is owed the cause of a refusal.
    process.space.allocate(bytes, Memory::Device).map_err(|error| {
        give_back(bytes);
        errors::report(&error)
    })
}

/// Makes a buffer known by its addresses.
pub fn enter(buffer: Buffer, kind: Kind, context: Option<&Context>, flags: u32) -> Arc<Allocation> {
    let allocation = Arc::new(Allocation {
        buffer,
        kind,
        id: handles::fresh(),
        context: context.map_or((NOBODY, NOBODY), |context| (context.handle, context.id)),
        flags,
        syncs_copies: AtomicBool::new(false),
        advice: Mutex::default(),
    });
    let mut table = locked(&ALLOCATIONS);
    for address in allocation.host_address().into_iter().chain([allocation.buffer.address()]) {
        table.insert(address, allocation.clone());
    }
    allocation
}

/// Forgets the allocation that starts at an address. The runner frees it once no work needs it.
pub fn remove(address: Address) {
    let mut table = locked(&ALLOCATIONS);
    let removed = table.remove(&address);
    removed.iter().for_each(|allocation| _ = table.remove(&allocation.buffer.address()));
    drop(table);
}

pub fn free_all_of(context_id: Handle) {
    let _freed = Vec::from_iter(
        locked(&ALLOCATIONS).extract_if(.., |_, allocation| allocation.context.1 == context_id),
    );
}

pub fn snapshot() -> Table {
    locked(&ALLOCATIONS).clone()
}

/// The allocation that holds an address, and the offset in it.
pub fn find(address: Address) -> Result<(Arc<Allocation>, u64)> {
    process()?;
    let table = locked(&ALLOCATIONS);
    let found = table
        .range(..=address)
        .next_back()
        .map(|(start, allocation)| (allocation.clone(), address - start));
    found
        .filter(|(allocation, offset)| *offset < allocation.buffer.size())
        .ok_or(Status::INVALID_VALUE)
}

/// The allocation that starts at an address, if it `suits`.
fn starting_at(address: Address, suits: impl FnOnce(&Kind) -> bool) -> Result<Arc<Allocation>> {
    let (allocation, offset) = find(address)?;
    if offset == 0 && suits(&allocation.kind) { Ok(allocation) } else { Err(Status::INVALID_VALUE) }
}

/// So many bytes at an address, which lie in one allocation.
pub fn range(address: Address, bytes: u64) -> Result<Buffer> {
    let (allocation, offset) = find(address)?;
    allocation.buffer.part(offset, bytes).map_err(errors::status)
}

/// Replaces the host's pointers to registered memory, among a kernel's arguments, with the kernels' own. The
/// device says that they differ, but on NVIDIA's they do not, and few programs ask.
pub fn redirect_registered(arguments: &mut [u8]) {
    if !HAS_REGISTERED.load(Relaxed) {
        return;
    }
    for word in arguments.as_chunks_mut().0 {
        if let Ok((allocation, offset)) = find(u64::from_le_bytes(*word)) {
            *word = (allocation.buffer.address() + offset).to_le_bytes();
        }
    }
}
