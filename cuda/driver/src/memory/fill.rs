//! The calls that fill memory.

use cuda_api::types::{Address, Fill, Handle};
use cuda_api::{Result, call, require};
use ptx2spv_runner::{Region, Rows};

use super::find;
use crate::errors;
use crate::operation::Operation;
use crate::stream::{Lane, lane};

/// What a fill writes, if it is a valid one.
pub fn check_fill(
    &Fill { address, pitch, element_bytes, width, height, .. }: &Fill,
) -> Result<Region> {
    let (element, (allocation, offset)) = (u64::from(element_bytes), find(address)?);
    require(
        [1, 2, 4].contains(&element)
            && address.is_multiple_of(element)
            && (height <= 1 || pitch.is_multiple_of(element)),
    )?;
    let rows = Rows::pitched([width.saturating_mul(element), height, 1], [pitch, 0]);
    rows.and_then(|rows| allocation.buffer.region(offset, rows)).map_err(errors::status)
}

pub fn enqueue_fill(lane: &Lane, fill: &Fill) -> Result {
    let (region, bytes, size) =
        (check_fill(fill)?, fill.value.to_le_bytes(), fill.element_bytes as usize);
    lane.enqueue(move |batch| batch.fill(&region, &bytes[..size]));
    Ok(())
}

/// Queues a fill. Without a stream it waits, if the host could see the memory.
fn submit(fill: Fill, stream: Option<Handle>) -> Result {
    let lane = lane(stream.unwrap_or(0))?;
    if fill.width == 0 || fill.height == 0 {
        return Ok(());
    }
    check_fill(&fill)?;
    if stream.is_none() {
        lane.stream.forbid_capture()?;
    }
    lane.submit(Operation::Fill(fill))?;
    if stream.is_none() && find(fill.address)?.0.host_address().is_some() {
        lane.synchronize()
    } else {
        Ok(())
    }
}

/// Exports the four fills with elements of one type.
macro_rules! fills {
    ($($element:ty: $line:ident $line_later:ident $rows:ident $rows_later:ident;)*) => {$(
        #[call(3020, ptds)]
        fn $line(address: Address, value: $element, count: u64) -> Result {
            $rows(address, 0, value, count, 1)
        }

        #[call(3020, ptsz)]
        fn $line_later(address: Address, value: $element, count: u64, stream: Handle) -> Result {
            $rows_later(address, 0, value, count, 1, stream)
        }

        #[call(3020, ptds)]
        fn $rows(address: Address, pitch: u64, value: $element, width: u64, height: u64) -> Result {
            submit(Fill { address, pitch, value: value.into(), element_bytes: <$element>::BITS / 8, width, height }, None)
        }

        #[call(3020, ptsz)]
        fn $rows_later(address: Address, pitch: u64, value: $element, width: u64, height: u64, stream: Handle) -> Result {
            submit(Fill { address, pitch, value: value.into(), element_bytes: <$element>::BITS / 8, width, height }, Some(stream))
        }
    )*};
}

fills! {
    u8: cuMemsetD8_v2 cuMemsetD8Async cuMemsetD2D8_v2 cuMemsetD2D8Async;
    u16: cuMemsetD16_v2 cuMemsetD16Async cuMemsetD2D16_v2 cuMemsetD2D16Async;
    u32: cuMemsetD32_v2 cuMemsetD32Async cuMemsetD2D32_v2 cuMemsetD2D32Async;
}
