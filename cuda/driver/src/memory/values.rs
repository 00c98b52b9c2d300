//! Streams that write a value to memory, or wait for one.

use std::time::Duration;

use cuda_api::types::{Address, Handle};
use cuda_api::{Result, call, require};
use ptx2spv_runner::{Buffer, Rows};

use super::range;
use crate::errors;
use crate::operation::Operation;
use crate::stream::{Lane, lane};

const POLL: Duration = Duration::from_micros(100);

#[derive(Clone)]
pub struct ValueOperation {
    place: Buffer,
    value: u64,
    /// A `CUstreamWaitValue_flags`, unless it writes.
    awaited: Option<u32>,
}

impl ValueOperation {
    pub fn enqueue(&self, lane: &Lane) -> Result {
        let (Self { place, value, awaited }, context) = (self.clone(), lane.context.clone());
        let Some(comparison) = awaited else {
            let rows = Rows::line(place.size());
            let region = place.region(0, rows).map_err(errors::status)?;
            lane.enqueue(move |batch| batch.write(&region, &value.to_le_bytes(), rows));
            return Ok(());
        };
        // With the bits at the top of 64, one subtraction compares both widths cyclically.
        let shift = 64 - 8 * place.size();
        let holds = move |bytes: Vec<u8>| {
            let (seen, value) = (
                bytes.iter().rfold(0, |seen, &byte| seen << 8 | u64::from(byte)) << shift,
                value << shift,
            );
            [
                seen.wrapping_sub(value) as i64 >= 0,
                seen == value,
                seen & value != 0,
                !(seen | value) >> shift != 0,
            ][comparison as usize]
        };
        lane.stream.queue.call(move || {
            while context.check().is_ok()
                && !place.read().map_err(|error| context.fail(&error)).map_or(true, holds)
            {
                std::thread::sleep(POLL);
            }
        });
        Ok(())
    }
}

fn submit(
    stream: Handle,
    address: Address,
    bytes: u64,
    value: u64,
    awaited: Option<u32>,
) -> Result {
    let (lane, place) = (lane(stream)?, range(address, bytes)?);
    require(address.is_multiple_of(bytes) && awaited.is_none_or(|comparison| comparison < 4))?;
    lane.submit(Operation::Value(ValueOperation { place, value, awaited }))
}

#[call(11070, ptsz, cuStreamWriteValue32 = 8000)]
fn cuStreamWriteValue32_v2(stream: Handle, address: Address, value: u32) -> Result {
    submit(stream, address, 4, value.into(), None)
}

#[call(11070, ptsz, cuStreamWriteValue64 = 9000)]
fn cuStreamWriteValue64_v2(stream: Handle, address: Address, value: u64) -> Result {
    submit(stream, address, 8, value, None)
}

#[call(11070, ptsz, cuStreamWaitValue32 = 8000)]
fn cuStreamWaitValue32_v2(stream: Handle, address: Address, value: u32, comparison: u32) -> Result {
    submit(stream, address, 4, value.into(), Some(comparison))
}

#[call(11070, ptsz, cuStreamWaitValue64 = 9000)]
fn cuStreamWaitValue64_v2(stream: Handle, address: Address, value: u64, comparison: u32) -> Result {
    submit(stream, address, 8, value, Some(comparison))
}
