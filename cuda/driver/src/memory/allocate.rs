//! Allocating and freeing device, managed, pinned and registered memory.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use cuda_api::types::Address;
use cuda_api::{Out, Result, Status, call, require};
use ptx2spv_runner::Memory;

use super::{
    ALLOCATIONS, HAS_REGISTERED, Kind, TAKEN_BYTES, device_buffer, enter, find, free_in_order,
    remove, starting_at,
};
use crate::context::{self, Context};
use crate::{capture, errors, locked};

/// What NVIDIA's GPUs round a pitch up to.
const PITCH: u64 = 512;
/// `CU_MEMHOSTALLOC_DEVICEMAP`, which holds for all pinned memory where addresses are unified.
const MAPPED: u32 = 2;

/// The context, for a call that a capture could not replay.
fn outside_capture() -> Result<std::sync::Arc<Context>> {
    let context = context::current()?;
    capture::forbid_side_effect().map(|()| context)
}

fn allocate_on_host(address: Out<Address>, bytes: u64, kind: Kind, flags: u32) -> Result {
    let context = outside_capture()?;
    address.make(|| match bytes {
        0 => Ok(0),
        _ => {
            let buffer =
                context.process.space.allocate(bytes, Memory::Host).map_err(errors::status)?;
            Ok(enter(buffer, kind, Some(&context), flags).buffer.address())
        }
    })
}

/// Waits for the context's work, as CUDA does, and frees an allocation.
fn free(address: Address, suits: fn(&Kind) -> bool) -> Result {
    let context = outside_capture()?;
    if address != 0 {
        starting_at(address, suits)?;
        context.synchronize()?;
        remove(address);
    }
    Ok(())
}

#[call(3020)]
fn cuMemGetInfo_v2(free: Out<u64>, total: Out<u64>) -> Result {
    let bytes = context::current()?.process.capacity.memory_bytes;
    free.offer(bytes - TAKEN_BYTES.load(Relaxed));
    total.offer(bytes);
    Ok(())
}

#[call(3020)]
fn cuMemAlloc_v2(address: Out<Address>, bytes: u64) -> Result {
    let context = outside_capture()?;
    require(bytes > 0)?;
    address.make(|| {
        Ok(enter(device_buffer(context.process, bytes)?, Kind::Device, Some(&context), 0)
            .buffer
            .address())
    })
}

#[call(3020)]
fn cuMemAllocPitch_v2(
    address: Out<Address>,
    pitch: Out<u64>,
    width: u64,
    height: u64,
    element_bytes: u32,
) -> Result {
    require([4, 8, 16].contains(&element_bytes))?;
    let rounded = width.checked_next_multiple_of(PITCH).ok_or(Status::OUT_OF_MEMORY)?;
    pitch.set(rounded)?;
    cuMemAlloc_v2(address, rounded.saturating_mul(height))
}

#[call(6000)]
fn cuMemAllocManaged(address: Out<Address>, bytes: u64, flags: u32) -> Result {
    require(bytes > 0 && (1..=2).contains(&flags))?;
    allocate_on_host(address, bytes, Kind::Managed, flags)
}

#[call(3020)]
fn cuMemFree_v2(address: Address) -> Result {
    if starting_at(address, |kind| matches!(kind, Kind::Pooled(_) | Kind::Graph(_))).is_ok() {
        return outside_capture()?.synchronize().and_then(|()| free_in_order(address));
    }
    free(address, |kind| matches!(kind, Kind::Device | Kind::Managed))
}

#[call(3020)]
fn cuMemAllocHost_v2(address: Out<Address>, bytes: u64) -> Result {
    cuMemHostAlloc(address, bytes, 0)
}

#[call(2020)]
fn cuMemHostAlloc(address: Out<Address>, bytes: u64, flags: u32) -> Result {
    require(flags < 8)?;
    allocate_on_host(address, bytes, Kind::Pinned, flags | MAPPED)
}

#[call(2000)]
fn cuMemFreeHost(address: Address) -> Result {
    free(address, |kind| matches!(kind, Kind::Pinned))
}

#[allow(unsafe_code)]
#[call(6050, cuMemHostRegister = 4000)]
fn cuMemHostRegister_v2(start: Option<NonNull<u8>>, bytes: u64, flags: u32) -> Result {
    let (context, start) = (outside_capture()?, start.ok_or(Status::INVALID_VALUE)?);
    let host = start.as_ptr() as Address;
    require(bytes > 0 && flags < 16 && host.checked_add(bytes).is_some())?;
    let within = locked(&ALLOCATIONS)
        .range(host..host + bytes)
        .next()
        .map(|(_, allocation)| allocation.clone());
    if let Some(other) = find(host).ok().map(|(allocation, _)| allocation).or(within) {
        let is_registered = matches!(other.kind, Kind::Registered { .. });
        return Err(if is_registered {
            Status::HOST_MEMORY_ALREADY_REGISTERED
        } else {
            Status::INVALID_VALUE
        });
    }
    // SAFETY: CUDA has the program keep the memory until it is unregistered, which waits for all work.
    let buffer = unsafe { context.process.space.import(start, bytes) }.map_err(errors::status)?;
    enter(buffer, Kind::Registered { host }, Some(&context), flags | MAPPED);
    HAS_REGISTERED.store(true, Relaxed);
    Ok(())
}

#[call(4000)]
fn cuMemHostUnregister(address: Address) -> Result {
    context::current()?;
    let (allocation, _) = find(address).map_err(|_| Status::HOST_MEMORY_NOT_REGISTERED)?;
    require(allocation.host_address() == Some(address))?;
    drop(allocation);
    free(address, |kind| matches!(kind, Kind::Registered { .. }))
}

#[call(3020)]
fn cuMemHostGetDevicePointer_v2(device: Out<Address>, host: Address, flags: u32) -> Result {
    let (allocation, offset) = find(host)?;
    require(flags == 0 && allocation.host_address().is_some())?;
    device.set(allocation.buffer.address() + offset)
}

#[call(2030)]
fn cuMemHostGetFlags(flags: Out<u32>, host: Address) -> Result {
    let (allocation, _) = find(host)?;
    require(allocation.is_host())?;
    flags.set(allocation.flags)
}
