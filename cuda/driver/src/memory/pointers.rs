//! What a pointer points into.

use std::sync::atomic::Ordering::Relaxed;

use cuda_api::types::{Address, memory_type};
use cuda_api::{In, Out, Result, Status, call, require};

use super::{Allocation, Kind, find};
use crate::context;
use crate::process::process;

const DEVICE_POINTER: u32 = 3;
const HOST_POINTER: u32 = 4;
const SYNC_MEMOPS: u32 = 6;
const DEVICE_ORDINAL: u32 = 9;

/// Writes a `CUpointer_attribute` of a place in an allocation, or the value that stands for none.
fn write(
    value: Out<u8>,
    attribute: u32,
    found: Option<(&Allocation, u64)>,
    address: Address,
) -> Result {
    let word = |of: fn(&Allocation) -> u32| {
        value.cast().set(found.map_or(0, |(allocation, _)| of(allocation)))
    };
    let wide = |of: &dyn Fn(&Allocation, u64) -> u64| {
        value.cast().set(found.map_or(0, |(allocation, offset)| of(allocation, offset)))
    };
    // Programs give these a `bool` or an integer that they have zeroed, so only one byte is sure to be there.
    let truth = |of: fn(&Allocation) -> bool| {
        value.set(found.is_some_and(|(allocation, _)| of(allocation)).into())
    };
    match attribute {
        1 => wide(&|allocation, _| match allocation.context.0 {
            0 if !matches!(allocation.kind, Kind::Pooled(_) | Kind::Graph(_)) => {
                context::current_as_it_is().map_or(0, |context| context.handle as u64)
            }
            handle => handle as u64,
        }),
        2 => word(
            |allocation| if allocation.is_host() { memory_type::HOST } else { memory_type::DEVICE },
        ),
        DEVICE_POINTER => wide(&|allocation, offset| allocation.buffer.address() + offset),
        HOST_POINTER => {
            wide(&|allocation, offset| allocation.host_address().map_or(0, |host| host + offset))
        }
        SYNC_MEMOPS => word(|allocation| allocation.syncs_copies.load(Relaxed).into()),
        7 | 20 => wide(&|allocation, _| allocation.id as u64),
        8 => word(|allocation| allocation.is_managed().into()),
        DEVICE_ORDINAL => value.cast().set(if found.is_some() { 0 } else { -2i32 }),
        // Sharing with processes or other devices, and decompression.
        10 | 15 | 21 => truth(|_| false),
        11 | 19 => wide(&|_, offset| address - offset),
        12 | 18 => wide(&|allocation, _| allocation.buffer.size()),
        13 => truth(|_| true),
        14 => word(|_| 0),
        // It can be read and written.
        16 => word(|_| 3),
        17 => wide(&|allocation, _| {
            if let Kind::Pooled(pool) = &allocation.kind { pool.handle as u64 } else { 0 }
        }),
        _ => Err(Status::INVALID_VALUE),
    }
}

#[call(4000)]
fn cuPointerGetAttribute(value: Out<u8>, attribute: u32, address: Address) -> Result {
    let (allocation, offset) = find(address)?;
    require(attribute != HOST_POINTER || allocation.host_address().is_some())?;
    write(value, attribute, Some((&allocation, offset)), address)
}

/// Unlike the call for one attribute, this has answers for a pointer that CUDA does not know.
#[call(7000)]
fn cuPointerGetAttributes(
    count: u32,
    attributes: In<u32>,
    values: In<Out<u8>>,
    address: Address,
) -> Result {
    let (_, found) = (process()?, find(address).ok());
    let found = found.as_ref().map(|(allocation, offset)| (&**allocation, *offset));
    let mut wanted = attributes.list(count as usize)?.iter().zip(values.list(count as usize)?);
    wanted.try_for_each(|(&attribute, &value)| write(value, attribute, found, address))
}

#[call(6000)]
fn cuPointerSetAttribute(value: In<u32>, attribute: u32, address: Address) -> Result {
    let (allocation, _) = find(address)?;
    require(attribute == SYNC_MEMOPS)?;
    allocation.syncs_copies.store(value.get()? != 0, Relaxed);
    Ok(())
}

#[call(3020)]
fn cuMemGetAddressRange_v2(start: Out<Address>, bytes: Out<u64>, address: Address) -> Result {
    process()?;
    let (allocation, offset) = find(address).map_err(|_| Status::NOT_FOUND)?;
    start.offer(address - offset);
    bytes.offer(allocation.buffer.size());
    Ok(())
}
