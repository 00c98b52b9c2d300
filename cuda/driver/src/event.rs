//! Events. Their times are the host's, from when it saw the work before them end.

use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use cuda_api::types::Handle;
use cuda_api::{Out, Result, Status, call, require};
use ptx2spv_runner as runner;

use crate::capture::Capturing;
use crate::context::{self, Context};
use crate::handles::{self, Object};
use crate::locked;
use crate::operation::Operation;
use crate::stream::{self, Lane, lane};

const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// In a capture, the event becomes a node of the graph, not an edge.
const EXTERNAL: u32 = 1;

pub struct Event {
    pub handle: Handle,
    is_timed: bool,
    state: Mutex<State>,
}

impl Object for Event {}

/// Its last recording.
#[derive(Clone)]
enum State {
    Unused,
    /// At the ends of some streams of a context.
    Queued(Vec<runner::Event>, Weak<Context>),
    Captured(Capturing),
}

impl Event {
    pub fn record(&self, lane: &Lane) {
        *locked(&self.state) =
            State::Queued(vec![lane.stream.queue.record()], Arc::downgrade(&lane.context));
    }

    /// Makes a stream wait for it, as it is now.
    pub fn hold_up(&self, stream: &runner::Stream) -> Result {
        self.points().map(|(points, _)| points.iter().for_each(|point| stream.wait(point)))
    }

    fn points(&self) -> Result<(Vec<runner::Event>, Option<Arc<Context>>)> {
        match locked(&self.state).clone() {
            State::Unused => Ok((Vec::new(), None)),
            State::Queued(points, context) => Ok((points, context.upgrade())),
            State::Captured(at) => Err(at.capture.spoil(Status::CAPTURED_EVENT)),
        }
    }

    /// When it was reached, if it was ever recorded.
    fn time(&self) -> Result<Option<Instant>> {
        let (points, context) = self.points()?;
        let times: Option<Vec<_>> = points.iter().map(runner::Event::time).collect();
        context.iter().try_for_each(|context| context.check())?;
        Ok(times.ok_or(Status::NOT_READY)?.into_iter().max())
    }
}

#[call(2000)]
fn cuEventCreate(event: Out<Handle>, flags: u32) -> Result {
    let (context, handle, is_timed) =
        (context::current()?, handles::fresh(), flags & DISABLE_TIMING == 0);
    require(flags < 8 && !(is_timed && flags & INTERPROCESS != 0))?;
    let new = Event { handle, is_timed, state: Mutex::new(State::Unused) };
    event.make(|| Ok(handles::put(handle, context.id, new.into()).handle))
}

#[call(4000, cuEventDestroy = 2000)]
fn cuEventDestroy_v2(event: Handle) -> Result {
    handles::take::<Event>(event).map(drop)
}

#[call(2000, ptsz)]
pub fn cuEventRecord(event: Handle, stream: Handle) -> Result {
    cuEventRecordWithFlags(event, stream, 0)
}

#[call(11010, ptsz)]
fn cuEventRecordWithFlags(event: Handle, stream: Handle, flags: u32) -> Result {
    let (lane, event) = (lane(stream)?, handles::get::<Event>(event)?);
    require(flags <= EXTERNAL)?;
    match lane.stream.capture_point()? {
        Some(at) if flags != EXTERNAL => *locked(&event.state) = State::Captured(at),
        None if flags == EXTERNAL => return Err(Status::ILLEGAL_STATE),
        _ => lane.submit(Operation::Record(event))?,
    }
    Ok(())
}

#[call(3020, ptsz)]
fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) -> Result {
    let (lane, event) = (lane(stream)?, handles::get::<Event>(event)?);
    require(flags <= EXTERNAL)?;
    let state = locked(&event.state).clone();
    match (state, lane.stream.capture_point()?) {
        (_, Some(_)) if flags == EXTERNAL => lane.submit(Operation::Wait(event)),
        (State::Captured(at), _) => lane.stream.join_capture(at),
        (State::Queued(..), Some(own)) => Err(own.capture.spoil(Status::STREAM_CAPTURE_ISOLATION)),
        (State::Queued(..), None) => lane.submit(Operation::Wait(event)),
        (State::Unused, _) => Ok(()),
    }
}

#[call(2000)]
fn cuEventQuery(event: Handle) -> Result {
    handles::get::<Event>(event)?.time().map(drop)
}

#[call(2000)]
fn cuEventSynchronize(event: Handle) -> Result {
    let (points, context) = handles::get::<Event>(event)?.points()?;
    stream::may_wait()?;
    points.iter().for_each(|point| _ = point.wait(None));
    context.iter().try_for_each(|context| {
        context.process.show_printed();
        context.check()
    })
}

#[call(12080, cuEventElapsedTime = 2000)]
fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) -> Result {
    let time = |handle| {
        let event = handles::get::<Event>(handle)?;
        if event.is_timed {
            event.time()?.ok_or(Status::INVALID_HANDLE)
        } else {
            Err(Status::INVALID_HANDLE)
        }
    };
    let (start, end) = match (time(start), time(end)) {
        (Ok(start), Ok(end)) => (start, end),
        (Err(Status::NOT_READY), Err(other)) | (Err(other), _) | (_, Err(other)) => {
            return Err(other);
        }
    };
    milliseconds.set((((end - start).as_secs_f64() - (start - end).as_secs_f64()) * 1e3) as f32)
}

#[call(12050)]
fn cuCtxRecordEvent(context: Handle, event: Handle) -> Result {
    let (context, event) = (context::named(context)?, handles::get::<Event>(event)?);
    context.all_streams().iter().try_for_each(|stream| stream.forbid_capture())?;
    *locked(&event.state) = State::Queued(context.ends(), Arc::downgrade(&context));
    Ok(())
}

#[call(12050)]
fn cuCtxWaitEvent(context: Handle, event: Handle) -> Result {
    let (context, event) = (context::named(context)?, handles::get::<Event>(event)?);
    context
        .all_streams()
        .iter()
        .try_for_each(|stream| stream.forbid_capture().and_then(|()| event.hold_up(&stream.queue)))
}
