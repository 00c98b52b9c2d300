//! Copies between any two kinds of memory, and when the caller waits for them.

#![allow(unsafe_code)]

use cuda_api::types::{Address, Copy3D, Handle, Side, memory_type};
use cuda_api::{Result, require};
use ptx2spv_runner::{Batch, Error, Region, Rows};

use super::find;
use crate::images::Array;
use crate::operation::Operation;
use crate::process::process;
use crate::stream::{Lane, lane};
use crate::{errors, handles};

/// An asynchronous copy of so many pageable bytes is taken aside, so that its caller need not wait.
const SET_ASIDE_BYTES: u64 = 4 << 20;

/// A copy whose two ends have been found.
pub struct Transfer {
    to: End,
    from: End,
    /// Whether the host could see it happen, so that the synchronous calls must wait.
    involves_host: bool,
}

enum End {
    Known(Region),
    /// Memory of the host's that CUDA has not been told of.
    Pageable(Address, Rows),
}

impl End {
    /// The end, and whether the host reaches it.
    fn of(side: &Side, extent: [u64; 3]) -> Result<(Self, bool)> {
        let [x, y, z] = side.origin;
        if side.memory_type == memory_type::ARRAY {
            let array = handles::get::<Array>(side.array)?;
            return Ok((
                Self::Known(array.image.region(0, side.origin, extent).map_err(errors::status)?),
                false,
            ));
        }
        require(
            (memory_type::HOST..=memory_type::UNIFIED).contains(&side.memory_type)
                && side.address() != 0,
        )?;
        let pitch = if side.pitch == 0 && y == 0 && extent[1] == 1 {
            x.saturating_add(extent[0])
        } else {
            side.pitch
        };
        let height =
            if z == 0 && extent[2] == 1 { y.saturating_add(extent[1]) } else { side.height };
        require(
            extent[1..] == [1, 1]
                || (x.saturating_add(extent[0]) <= pitch && y.saturating_add(extent[1]) <= height),
        )?;
        let slice = pitch.saturating_mul(height);
        let rows = Rows::pitched(extent, [pitch, slice]).map_err(errors::status)?;
        let start =
            x.saturating_add(y.saturating_mul(pitch)).saturating_add(z.saturating_mul(slice));
        if let Ok((allocation, offset)) = find(side.address()) {
            let region = allocation
                .buffer
                .region(offset.saturating_add(start), rows)
                .map_err(errors::status)?;
            return Ok((Self::Known(region), allocation.host_address().is_some()));
        }
        let end = side.address().saturating_add(start).saturating_add(rows.span());
        require(
            side.memory_type != memory_type::DEVICE
                && end < isize::MAX as u64
                && !process()?.space.owns(side.address()),
        )?;
        Ok((Self::Pageable(side.address() + start, rows), true))
    }
}

impl Transfer {
    pub fn of(copy: &Copy3D) -> Result<Self> {
        let ((to, to_host), (from, from_host)) =
            (End::of(&copy.to, copy.extent)?, End::of(&copy.from, copy.extent)?);
        Ok(Self { to, from, involves_host: to_host || from_host })
    }

    /// Queues it. Pageable memory is touched only when its turn comes, as in a graph.
    pub fn enqueue(self, lane: &Lane) {
        lane.enqueue(move |batch| self.run(batch));
    }

    fn run(&self, batch: &mut Batch) -> Result<(), Error> {
        match (&self.to, &self.from) {
            (End::Known(to), End::Known(from)) => batch.copy(to, from),
            (End::Known(to), &End::Pageable(from, rows)) => {
                // SAFETY: the program said that the bytes are there, and keeps them until the copy has run.
                batch.write(
                    to,
                    unsafe { std::slice::from_raw_parts(from as _, rows.span() as usize) },
                    rows,
                )
            }
            (&End::Pageable(to, rows), End::Known(from)) => {
                // SAFETY: as above.
                batch.read(
                    from,
                    unsafe { std::slice::from_raw_parts_mut(to as _, rows.span() as usize) },
                    rows,
                )
            }
            (&End::Pageable(to, to_rows), &End::Pageable(from, from_rows)) => {
                batch.finish()?;
                for [at, start, size] in to_rows.runs(from_rows) {
                    // SAFETY: as above.
                    unsafe {
                        std::ptr::copy(
                            (from + start) as *const u8,
                            (to + at) as *mut u8,
                            size as usize,
                        )
                    };
                }
                Ok(())
            }
        }
    }
}

/// Copies in the default stream. It need not wait if both ends are the device's own.
pub fn now(copy: &Copy3D) -> Result {
    let lane = lane(0)?;
    if copy.extent.contains(&0) {
        return Ok(());
    }
    let transfer = Transfer::of(copy)?;
    if transfer.involves_host {
        return lane.run(|batch| transfer.run(batch));
    }
    lane.stream.forbid_capture()?;
    lane.order()?;
    // A loop of large copies could queue minutes of work. Waiting is safe where nothing else can hold it up.
    if copy.extent.iter().product::<u64>() > SET_ASIDE_BYTES && lane.stream.queue.is_idle() {
        return lane.run(|batch| transfer.run(batch));
    }
    transfer.enqueue(&lane);
    Ok(())
}

/// Queues a copy. When it returns, it is done with any pageable memory.
pub fn later(copy: &Copy3D, stream: Handle) -> Result {
    let lane = lane(stream)?;
    if copy.extent.contains(&0) {
        return Ok(());
    }
    let transfer = Transfer::of(copy)?;
    if lane.stream.capture(&Operation::Copy(*copy))? {
        return Ok(());
    }
    match transfer {
        Transfer { to: End::Known(_), from: End::Known(_), .. } => {
            lane.order().map(|()| transfer.enqueue(&lane))
        }
        Transfer { to: End::Known(to), from: End::Pageable(from, rows), .. }
            if rows.span() <= SET_ASIDE_BYTES =>
        {
            // SAFETY: the program said that the bytes are there.
            let bytes =
                unsafe { std::slice::from_raw_parts(from as *const u8, rows.span() as usize) }
                    .to_vec();
            lane.order().map(|()| lane.enqueue(move |batch| batch.write(&to, &bytes, rows)))
        }
        _ => lane.run(|batch| transfer.run(batch)),
    }
}

/// Copies so many bytes in a row, in a stream if there is one.
pub fn line(to: Side, from: Side, bytes: u64, stream: Option<Handle>) -> Result {
    let copy = Copy3D::line(to, from, bytes);
    stream.map_or_else(|| now(&copy), |stream| later(&copy, stream))
}
