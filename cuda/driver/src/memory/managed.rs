//! Advice about managed memory. That always lies on the host, where both sides reach it at any time, so advice
//! changes nothing, and is kept to be read back.

use std::ops::Range;
use std::sync::Arc;

use cuda_api::types::{Address, Handle, Location};
use cuda_api::{In, Out, Result, Status, call, require};

use super::{Allocation, find};
use crate::locked;
use crate::operation::Operation;
use crate::stream::lane;

const PAGE: u64 = 4096;
const NO_DEVICE: i32 = -2;

#[derive(Clone, Copy, PartialEq)]
enum Topic {
    ReadMostly,
    Preferred,
    AccessedBy(Location),
    Prefetched,
}

/// What has been said of ranges of pages, from the oldest. The default location takes advice back.
#[derive(Default)]
pub struct Advice(Vec<(Topic, Range<u64>, Location)>);

impl Advice {
    fn set(&mut self, topic: Topic, pages: Range<u64>, location: Location) {
        self.0.retain(|(other, old, _)| {
            *other != topic || old.start < pages.start || old.end > pages.end
        });
        self.0.push((topic, pages, location));
    }

    /// The location that all of the pages have, or else the default.
    fn get(&self, topic: Topic, pages: &Range<u64>) -> Location {
        let said = || self.0.iter().rev().filter(|(other, ..)| *other == topic);
        let at = |page| {
            said()
                .find(|(_, range, _)| range.contains(&page))
                .map_or_else(Location::default, |said| said.2)
        };
        let mut changes = said()
            .flat_map(|(_, range, _)| [range.start, range.end])
            .filter(|page| pages.contains(page));
        if changes.all(|page| at(page) == at(pages.start)) {
            at(pages.start)
        } else {
            Location::default()
        }
    }
}

fn pages(address: Address, bytes: u64) -> Result<(Arc<Allocation>, Range<u64>)> {
    let (allocation, offset) = find(address)?;
    require(allocation.is_managed() && (1..=allocation.buffer.size() - offset).contains(&bytes))?;
    Ok((allocation, address / PAGE..(address + bytes).div_ceil(PAGE)))
}

fn checked(location: Location) -> Result<Location> {
    match location.kind {
        1 if location.id != 0 => Err(Status::INVALID_DEVICE),
        1 | 3 => Ok(location),
        2 | 4 => Ok(Location::HOST),
        _ => Err(Status::INVALID_VALUE),
    }
}

#[call(12020)]
fn cuMemAdvise_v2(address: Address, bytes: u64, advice: u32, location: Location) -> Result {
    let (allocation, pages) = pages(address, bytes)?;
    let (topic, value) = match advice {
        1 => (Topic::ReadMostly, Location::DEVICE),
        2 => (Topic::ReadMostly, Location::default()),
        3 => (Topic::Preferred, checked(location)?),
        4 => (Topic::Preferred, Location::default()),
        5 => (Topic::AccessedBy(checked(location)?), checked(location)?),
        6 => (Topic::AccessedBy(checked(location)?), Location::default()),
        _ => return Err(Status::INVALID_VALUE),
    };
    locked(&allocation.advice).set(topic, pages, value);
    Ok(())
}

#[call(8000)]
fn cuMemAdvise(address: Address, bytes: u64, advice: u32, device: i32) -> Result {
    cuMemAdvise_v2(address, bytes, advice, Location::of_device(device))
}

#[call(12020, ptsz)]
fn cuMemPrefetchAsync_v2(
    address: Address,
    bytes: u64,
    location: Location,
    flags: u32,
    stream: Handle,
) -> Result {
    let (lane, (allocation, pages)) = (lane(stream)?, pages(address, bytes)?);
    require(flags == 0)?;
    locked(&allocation.advice).set(Topic::Prefetched, pages, checked(location)?);
    lane.submit(Operation::Empty)
}

#[call(8000, ptsz)]
fn cuMemPrefetchAsync(address: Address, bytes: u64, device: i32, stream: Handle) -> Result {
    cuMemPrefetchAsync_v2(address, bytes, Location::of_device(device), 0, stream)
}

#[call(6000, ptsz)]
fn cuStreamAttachMemAsync(stream: Handle, address: Address, bytes: u64, flags: u32) -> Result {
    lane(stream)?;
    pages(address, bytes.max(1)).and(require([1, 2, 4].contains(&flags)))
}

#[call(8000)]
fn cuMemRangeGetAttribute(
    values: Out<i32>,
    room: usize,
    attribute: u32,
    address: Address,
    bytes: u64,
) -> Result {
    let (allocation, pages) = pages(address, bytes)?;
    require(room == 4 || (attribute == 3 && room > 0 && room.is_multiple_of(4)))?;
    let advice = locked(&allocation.advice);
    let get = |topic| advice.get(topic, &pages);
    let device = |location: Location| [NO_DEVICE, location.id, -1, -1][location.kind as usize];
    values.set(match attribute {
        1 => (get(Topic::ReadMostly).kind != 0).into(),
        2 => device(get(Topic::Preferred)),
        3 => {
            let users =
                [Location::DEVICE, Location::HOST].map(|user| device(get(Topic::AccessedBy(user))));
            let users = users.into_iter().filter(|&user| user != NO_DEVICE);
            return values.set_all(users.chain(std::iter::repeat(NO_DEVICE)).take(room / 4));
        }
        4 => device(get(Topic::Prefetched)),
        5 => get(Topic::Preferred).kind as i32,
        6 => get(Topic::Preferred).id,
        7 => get(Topic::Prefetched).kind as i32,
        8 => get(Topic::Prefetched).id,
        _ => return Err(Status::INVALID_VALUE),
    })
}

#[call(8000)]
fn cuMemRangeGetAttributes(
    values: In<Out<i32>>,
    rooms: In<usize>,
    attributes: In<u32>,
    count: usize,
    address: Address,
    bytes: u64,
) -> Result {
    (0..count).try_for_each(|index| {
        cuMemRangeGetAttribute(
            values.nth(index)?,
            rooms.nth(index)?,
            attributes.nth(index)?,
            address,
            bytes,
        )
    })
}
