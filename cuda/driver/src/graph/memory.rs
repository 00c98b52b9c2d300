//! The memory of allocation nodes. It has one address, and is held for as long as a graph or the program has it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use cuda_api::types::{Address, Handle};
use cuda_api::{In, Out, Result, call, require};

use super::nodes::add;
use crate::memory::{self, Kind, PoolProperties};
use crate::operation::Operation;
use crate::process::{Process, process};
use crate::{device, locked};

static HELD_BYTES: AtomicU64 = AtomicU64::new(0);
static MOST_HELD_BYTES: AtomicU64 = AtomicU64::new(0);

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct AllocationNode {
    pool: PoolProperties,
    grants: usize,
    grant_count: usize,
    bytes: u64,
    address: Address,
}

/// What keeps such memory.
struct Holders {
    bytes: u64,
    /// A graph has its node.
    node: bool,
    /// That node has run, and no free since.
    program: bool,
}

impl Drop for Holders {
    fn drop(&mut self) {
        HELD_BYTES.fetch_sub(self.bytes, Relaxed);
    }
}

/// The program's hold on it.
pub struct Lease(Arc<Mutex<Holders>>);

impl Lease {
    pub fn end(&self, address: Address) -> Result {
        let mut holders = locked(&self.0);
        require(std::mem::take(&mut holders.program))?;
        if !holders.node {
            memory::remove(address);
        }
        Ok(())
    }
}

/// A node's hold on it.
pub struct GraphMemory {
    address: Address,
    holders: Arc<Mutex<Holders>>,
}

impl GraphMemory {
    pub fn new(process: &Process, bytes: u64) -> Result<Arc<Self>> {
        let buffer = memory::device_buffer(process, bytes)?;
        MOST_HELD_BYTES.fetch_max(HELD_BYTES.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        let holders = Arc::new(Mutex::new(Holders { bytes, node: true, program: false }));
        let address =
            memory::enter(buffer, Kind::Graph(Lease(holders.clone())), None, 0).buffer.address();
        Ok(Arc::new(Self { address, holders }))
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn allocate(&self) {
        locked(&self.holders).program = true;
    }

    pub(super) fn is_allocated(&self) -> bool {
        locked(&self.holders).program
    }

    pub(super) fn parameters(&self) -> AllocationNode {
        let (bytes, address) = (locked(&self.holders).bytes, self.address);
        AllocationNode {
            pool: PoolProperties::of_device(),
            grants: 0,
            grant_count: 0,
            bytes,
            address,
        }
    }
}

impl Drop for GraphMemory {
    fn drop(&mut self) {
        let mut holders = locked(&self.holders);
        holders.node = false;
        if !holders.program {
            memory::remove(self.address);
        }
    }
}

pub(super) fn free(address: Address) -> Result<Operation> {
    let (allocation, offset) = memory::find(address)?;
    require(offset == 0 && matches!(allocation.kind, Kind::Graph(_)))
        .map(|()| Operation::Free(address))
}

#[call(11040)]
pub(super) fn cuGraphAddMemAllocNode(
    node: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
    parameters: Out<AllocationNode>,
) -> Result {
    add(node, graph, after.list(count)?, || {
        let given = parameters.get()?;
        given.pool.check().and(require(given.bytes > 0))?;
        let memory = GraphMemory::new(process()?, given.bytes)?;
        parameters.set(AllocationNode { address: memory.address, ..given })?;
        Ok(Operation::Allocate(memory))
    })
}

#[call(11040)]
fn cuGraphAddMemFreeNode(
    node: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
    address: Address,
) -> Result {
    add(node, graph, after.list(count)?, || free(address))
}

/// The bytes that are used, their peak, the bytes that are reserved, and their peak. All that is reserved is used.
#[call(11040)]
fn cuDeviceGetGraphMemAttribute(device: i32, attribute: u32, bytes: Out<u64>) -> Result {
    device::checked(device).and(require(attribute < 4))?;
    bytes.set([&HELD_BYTES, &MOST_HELD_BYTES][attribute as usize % 2].load(Relaxed))
}

#[call(11040)]
fn cuDeviceSetGraphMemAttribute(device: i32, attribute: u32, bytes: In<u64>) -> Result {
    device::checked(device).and(require([1, 3].contains(&attribute) && bytes.get()? == 0))?;
    MOST_HELD_BYTES.store(HELD_BYTES.load(Relaxed), Relaxed);
    Ok(())
}

/// Memory that no graph holds has been given back already.
#[call(11040)]
fn cuDeviceGraphMemTrim(device: i32) -> Result {
    device::checked(device).map(drop)
}
