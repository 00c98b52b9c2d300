//! Allocation in the order of a stream, from pools.
//!
//! The runner frees memory only when the work queued before has ended, so a pool needs no order of its own. What
//! it has is a share of the device's memory, which it keeps up to its release threshold.

use std::sync::{LazyLock, Mutex};

use cuda_api::types::{Address, Handle, Location};
use cuda_api::{In, Out, Result, Status, call, lacks, require};
use ptx2spv_runner::Memory;

use super::{Kind, enter, give_back, remove, starting_at, take};
use crate::graph::GraphMemory;
use crate::handles::{self, NOBODY, Object};
use crate::operation::Operation;
use crate::process::{Process, process};
use crate::stream::lane;
use crate::{device, errors, locked};

const PINNED: u32 = 1;
const READ_WRITE: u32 = 3;

static DEFAULT: LazyLock<Handle> = LazyLock::new(|| Pool::create(0));
/// The device's pool, if that is not the default.
static CHOSEN: Mutex<Option<Handle>> = Mutex::new(None);

/// `CUmemPoolProps`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PoolProperties {
    kind: u32,
    handle_types: u32,
    location: Location,
    security: usize,
    max_bytes: u64,
    reserved: [u64; 7],
}

impl PoolProperties {
    pub fn of_device() -> Self {
        Self { kind: PINNED, location: Location::DEVICE, ..Self::default() }
    }

    pub fn check(&self) -> Result {
        check_place(self.location, self.kind)?;
        if self.handle_types == 0 {
            Ok(())
        } else {
            Err(lacks("a pool that other processes share"))
        }
    }
}

fn check_place(location: Location, kind: u32) -> Result {
    require(kind != 0 && location.kind != 0)?;
    if kind != PINNED || location.kind != Location::DEVICE.kind {
        return Err(lacks("a pool of host or managed memory"));
    }
    device::checked(location.id).map(drop)
}

pub struct Pool {
    pub handle: Handle,
    max_bytes: u64,
    state: Mutex<State>,
}

impl Object for Pool {
    const MISSING: Status = Status::INVALID_VALUE;
}

#[derive(Default)]
struct State {
    /// The three ways in which a program may forbid reuse.
    forbidden: [bool; 3],
    threshold: u64,
    reserved: u64,
    most_reserved: u64,
    used: u64,
    most_used: u64,
}

impl State {
    fn trim(&mut self, kept: u64) {
        let reserved = self.reserved.min(kept.max(self.used));
        give_back(self.reserved - reserved);
        self.reserved = reserved;
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.trim(0);
    }
}

impl Pool {
    fn create(max_bytes: u64) -> Handle {
        let (handle, max_bytes) =
            (handles::fresh(), if max_bytes == 0 { u64::MAX } else { max_bytes });
        handles::put(handle, NOBODY, Self { handle, max_bytes, state: Mutex::default() }.into())
            .handle
    }

    fn acquire(&self, process: &Process, bytes: u64) -> Result {
        let mut state = locked(&self.state);
        let used = state
            .used
            .checked_add(bytes)
            .filter(|&used| used <= self.max_bytes)
            .ok_or(Status::OUT_OF_MEMORY)?;
        take(process, used.saturating_sub(state.reserved))?;
        (state.used, state.reserved) = (used, state.reserved.max(used));
        (state.most_used, state.most_reserved) =
            (state.most_used.max(used), state.most_reserved.max(state.reserved));
        Ok(())
    }

    pub(super) fn release(&self, bytes: u64) {
        let state = &mut *locked(&self.state);
        state.used -= bytes;
        state.trim(state.threshold);
    }
}

fn current() -> Result<Handle> {
    process()?;
    Ok(locked(&CHOSEN).unwrap_or(*DEFAULT))
}

/// Frees memory, which stays until the work that is queued now has ended.
pub fn free_in_order(address: Address) -> Result {
    let allocation = starting_at(address, |kind| {
        matches!(kind, Kind::Pooled(_) | Kind::Graph(_) | Kind::Device)
    })?;
    if let Kind::Graph(lease) = &allocation.kind {
        return lease.end(address);
    }
    remove(address);
    Ok(())
}

#[call(11020, ptsz)]
fn cuMemAllocAsync(address: Out<Address>, bytes: u64, stream: Handle) -> Result {
    cuMemAllocFromPoolAsync(address, bytes, current()?, stream)
}

#[call(11020, ptsz)]
fn cuMemAllocFromPoolAsync(
    address: Out<Address>,
    bytes: u64,
    pool: Handle,
    stream: Handle,
) -> Result {
    let (lane, pool) = (lane(stream)?, handles::get::<Pool>(pool)?);
    let process = lane.context.process;
    address.make(|| {
        if bytes == 0 {
            return Ok(0);
        } else if lane.stream.capture_point()?.is_some() {
            let memory = GraphMemory::new(process, bytes)?;
            return lane.submit(Operation::Allocate(memory.clone())).map(|()| memory.address());
        }
        pool.acquire(process, bytes)?;
        let buffer =
            process.space.allocate(bytes, Memory::Device).inspect_err(|_| pool.release(bytes));
        Ok(enter(buffer.map_err(|error| errors::report(&error))?, Kind::Pooled(pool), None, 0)
            .buffer
            .address())
    })
}

#[call(11020, ptsz)]
fn cuMemFreeAsync(address: Address, stream: Handle) -> Result {
    let lane = lane(stream)?;
    if address == 0 {
        return Ok(());
    } else if lane.stream.capture_point()?.is_some() {
        starting_at(address, |kind| matches!(kind, Kind::Graph(_)))?;
    }
    lane.submit(Operation::Free(address))
}

#[call(11020)]
fn cuMemPoolCreate(pool: Out<Handle>, properties: In<PoolProperties>) -> Result {
    let (_, properties) = (process()?, properties.get()?);
    properties.check()?;
    pool.make(|| Ok(Pool::create(properties.max_bytes)))
}

#[call(11020)]
fn cuMemPoolDestroy(pool: Handle) -> Result {
    process().and(require(pool != *DEFAULT))?;
    handles::take::<Pool>(pool)?;
    locked(&CHOSEN).take_if(|chosen| *chosen == pool);
    Ok(())
}

#[call(11020)]
fn cuMemPoolTrimTo(pool: Handle, kept_bytes: u64) -> Result {
    handles::get::<Pool>(pool).map(|pool| locked(&pool.state).trim(kept_bytes))
}

#[call(11020)]
fn cuMemPoolGetAttribute(pool: Handle, attribute: u32, value: Out<u64>) -> Result {
    let pool = handles::get::<Pool>(pool)?;
    let state = locked(&pool.state);
    match attribute as usize {
        reuse @ 1..=3 => value.cast().set(i32::from(!state.forbidden[reuse - 1])),
        size @ 4..=8 => value.set(
            [state.threshold, state.reserved, state.most_reserved, state.used, state.most_used]
                [size - 4],
        ),
        _ => Err(Status::INVALID_VALUE),
    }
}

#[call(11020)]
fn cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: In<u64>) -> Result {
    let pool = handles::get::<Pool>(pool)?;
    let mut state = locked(&pool.state);
    match attribute as usize {
        reuse @ 1..=3 => state.forbidden[reuse - 1] = value.cast::<i32>().get()? == 0,
        4 => state.threshold = value.get()?,
        6 if value.get()? == 0 => state.most_reserved = state.reserved,
        8 if value.get()? == 0 => state.most_used = state.used,
        _ => return Err(Status::INVALID_VALUE),
    }
    Ok(())
}

/// A device cannot be denied its own pool, and there is no other.
#[call(11020)]
fn cuMemPoolSetAccess(pool: Handle, grants: In<[u32; 3]>, count: usize) -> Result {
    handles::get::<Pool>(pool)?;
    require(
        grants.list(count)?.iter().all(|&grant| grant == [Location::DEVICE.kind, 0, READ_WRITE]),
    )
}

#[call(11020)]
fn cuMemPoolGetAccess(access: Out<u32>, pool: Handle, location: In<Location>) -> Result {
    handles::get::<Pool>(pool)?;
    access.set(if location.get()? == Location::DEVICE { READ_WRITE } else { 0 })
}

#[call(11020)]
fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: i32) -> Result {
    device::checked(device)?;
    pool.set(*DEFAULT)
}

#[call(11020)]
fn cuDeviceGetMemPool(pool: Out<Handle>, device: i32) -> Result {
    device::checked(device)?;
    pool.set(current()?)
}

#[call(11020)]
fn cuDeviceSetMemPool(device: i32, pool: Handle) -> Result {
    device::checked(device)?;
    *locked(&CHOSEN) = Some(handles::get::<Pool>(pool)?.handle);
    Ok(())
}

#[call(13000)]
fn cuMemGetDefaultMemPool(pool: Out<Handle>, location: In<Location>, kind: u32) -> Result {
    check_place(location.get()?, kind).and_then(|()| cuDeviceGetDefaultMemPool(pool, 0))
}

#[call(13000)]
fn cuMemGetMemPool(pool: Out<Handle>, location: In<Location>, kind: u32) -> Result {
    check_place(location.get()?, kind).and_then(|()| cuDeviceGetMemPool(pool, 0))
}

#[call(13000)]
fn cuMemSetMemPool(location: In<Location>, kind: u32, pool: Handle) -> Result {
    check_place(location.get()?, kind).and_then(|()| cuDeviceSetMemPool(0, pool))
}
