//! Streams, and the order that the legacy default stream puts them in.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use cuda_api::types::{
    AttributeValue, Handle, HostFunction, HostNode, LaunchAttribute, StreamCallback,
};
use cuda_api::{In, Out, Result, Status, call, has_per_thread_stream, require};
use ptx2spv_runner::{self as runner, Batch, Error};

use crate::capture::Capturing;
use crate::context::{self, Context};
use crate::handles::{self, Object};
use crate::locked;
use crate::operation::Operation;
use crate::process::{self, Process};

pub const LEGACY: Handle = 1;
pub const PER_THREAD: Handle = 2;
/// From the most urgent. A priority is a hint, which is kept and not acted on.
pub const PRIORITIES: RangeInclusive<i32> = -5..=0;
const NON_BLOCKING: u32 = 1;

pub struct Stream {
    context: Weak<Context>,
    pub handle: Handle,
    id: Handle,
    flags: u32,
    pub queue: runner::Stream,
    pub capturing: Mutex<Option<Capturing>>,
    /// Hints about caches and scheduling, by their `CUlaunchAttributeID`.
    attributes: Mutex<BTreeMap<u32, AttributeValue>>,
    is_destroyed: AtomicBool,
}

impl Object for Stream {}

thread_local! {
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// A host function that waited for the device might be waiting for its own stream.
pub fn may_wait() -> Result {
    if IS_IN_CALLBACK.get() { Err(Status::NOT_PERMITTED) } else { Ok(()) }
}

/// A stream, with its context.
pub struct Lane {
    pub context: Arc<Context>,
    pub stream: Arc<Stream>,
}

/// The stream that a handle stands for in this call, if its context can do work.
pub fn lane(handle: Handle) -> Result<Lane> {
    let (context, stream) = if handle <= PER_THREAD {
        let context = context::current_as_it_is()?;
        let is_own = handle == PER_THREAD || (handle == 0 && has_per_thread_stream());
        let stream = if is_own { context.own_stream() } else { context.legacy.clone() };
        (context, stream)
    } else {
        let stream = handles::get::<Stream>(handle)?;
        (stream.context.upgrade().ok_or(Status::CONTEXT_IS_DESTROYED)?, stream)
    };
    context.check().map(|()| Lane { context, stream })
}

impl Stream {
    pub fn new(
        process: &Process,
        context: &Weak<Context>,
        handle: Handle,
        flags: u32,
        priority: i32,
    ) -> Arc<Self> {
        let owner = context.clone();
        let on_failure =
            move |error: &Error| owner.upgrade().iter().for_each(|context| _ = context.fail(error));
        let mut value = AttributeValue::default();
        value[0] = u64::from(priority.clamp(*PRIORITIES.start(), *PRIORITIES.end()) as u32);
        Arc::new(Self {
            context: context.clone(),
            handle,
            id: handles::fresh(),
            flags,
            queue: process.space.stream_reporting(on_failure),
            capturing: Mutex::default(),
            attributes: Mutex::new([(LaunchAttribute::PRIORITY, value)].into()),
            is_destroyed: AtomicBool::new(false),
        })
    }

    pub fn is_gone(&self) -> bool {
        self.is_destroyed.load(Relaxed) && self.queue.is_idle()
    }
}

impl Lane {
    /// The streams whose work comes before this one's next: all blocking ones for the legacy stream, and the
    /// legacy stream for those.
    pub fn predecessors(&self) -> Vec<Arc<Stream>> {
        let is_blocking = |stream: &Stream| stream.flags & NON_BLOCKING == 0;
        if self.stream.handle == LEGACY {
            locked(&self.context.streams)
                .iter()
                .filter(|stream| is_blocking(stream))
                .cloned()
                .collect()
        } else {
            is_blocking(&self.stream).then(|| self.context.legacy.clone()).into_iter().collect()
        }
    }

    /// Makes what is queued next wait for its predecessors.
    pub fn order(&self) -> Result {
        process::before_work();
        for other in self.predecessors() {
            other.forbid_capture().map_err(|_| Status::STREAM_CAPTURE_IMPLICIT)?;
            if !other.queue.is_idle() {
                self.stream.queue.wait(&other.queue.record());
            }
        }
        Ok(())
    }

    /// Queues an operation, or adds it to the graph that is being captured.
    pub fn submit(&self, operation: Operation) -> Result {
        if self.stream.capture(&operation)? {
            return Ok(());
        }
        self.order()?;
        operation.enqueue(self)
    }

    pub fn enqueue(&self, work: impl FnOnce(&mut Batch) -> Result<(), Error> + Send + 'static) {
        let context = self.context.clone();
        self.stream.queue.enqueue(move |batch| context.perform(batch, work));
    }

    /// Does work in the stream's order, and waits for it.
    pub fn run(&self, work: impl FnOnce(&mut Batch) -> Result<(), Error>) -> Result {
        may_wait()?;
        self.stream.forbid_capture()?;
        self.order()?;
        let outcome = self.stream.queue.run(|batch| self.context.perform(batch, work));
        let outcome = outcome.map_err(|error| self.context.fail(&error));
        self.context.process.show_printed();
        outcome.and(self.context.check())
    }

    pub fn synchronize(&self) -> Result {
        self.run(|_| Ok(()))
    }

    /// Queues a function of the program's. It is told of any fault.
    pub fn call(&self, function: impl FnOnce(Result) + Send + 'static) {
        let context = self.context.clone();
        self.stream.queue.call(move || {
            context.process.show_printed();
            IS_IN_CALLBACK.set(true);
            function(context.check());
            IS_IN_CALLBACK.set(false);
        });
    }
}

#[call(2000)]
fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Result {
    cuStreamCreateWithPriority(stream, flags, 0)
}

#[call(5050)]
fn cuStreamCreateWithPriority(stream: Out<Handle>, flags: u32, priority: i32) -> Result {
    let (context, handle) = (context::current()?, handles::fresh());
    require(flags <= NON_BLOCKING)?;
    stream.make(|| {
        Ok(handles::put(handle, context.id, context.add_stream(handle, flags, priority)).handle)
    })
}

#[call(4000, cuStreamDestroy = 2000)]
fn cuStreamDestroy_v2(handle: Handle) -> Result {
    let stream = handles::take::<Stream>(handle)?;
    stream.abandon_capture();
    stream.is_destroyed.store(true, Relaxed);
    stream
        .context
        .upgrade()
        .iter()
        .for_each(|context| locked(&context.streams).retain(|stream| !stream.is_gone()));
    Ok(())
}

#[call(2000, ptsz)]
fn cuStreamSynchronize(stream: Handle) -> Result {
    lane(stream)?.synchronize()
}

#[call(2000, ptsz)]
fn cuStreamQuery(stream: Handle) -> Result {
    let lane = lane(stream)?;
    lane.stream.forbid_capture()?;
    let is_held = lane.stream.handle == LEGACY
        && lane.predecessors().iter().any(|other| !other.queue.is_idle());
    if is_held || !lane.stream.queue.is_idle() {
        Err(Status::NOT_READY)
    } else {
        lane.context.check()
    }
}

#[call(10000, ptsz)]
fn cuLaunchHostFunc(stream: Handle, function: HostFunction, data: usize) -> Result {
    lane(stream)?.submit(Operation::host(HostNode { function, data })?)
}

#[call(5000, ptsz)]
fn cuStreamAddCallback(
    stream: Handle,
    callback: StreamCallback,
    data: usize,
    flags: u32,
) -> Result {
    let (lane, callback) = (lane(stream)?, callback.ok_or(Status::INVALID_VALUE)?);
    require(flags == 0).and_then(|()| lane.stream.forbid_capture()).and_then(|()| lane.order())?;
    lane.call(move |state| callback(stream, state.err().unwrap_or(Status::SUCCESS), data));
    Ok(())
}

#[call(5050, ptsz)]
fn cuStreamGetFlags(stream: Handle, flags: Out<u32>) -> Result {
    flags.set(lane(stream)?.stream.flags)
}

#[call(5050, ptsz)]
fn cuStreamGetPriority(stream: Handle, priority: Out<i32>) -> Result {
    priority.set(locked(&lane(stream)?.stream.attributes)[&LaunchAttribute::PRIORITY][0] as i32)
}

#[call(12000, ptsz)]
fn cuStreamGetId(stream: Handle, id: Out<u64>) -> Result {
    id.set(lane(stream)?.stream.id as u64)
}

#[call(12080, ptsz)]
fn cuStreamGetDevice(stream: Handle, device: Out<i32>) -> Result {
    lane(stream)?;
    device.set(0)
}

#[call(9020, ptsz)]
fn cuStreamGetCtx(stream: Handle, context: Out<Handle>) -> Result {
    context.set(lane(stream)?.context.handle)
}

#[call(12050, ptsz)]
fn cuStreamGetCtx_v2(stream: Handle, context: Out<Handle>, green_context: Out<Handle>) -> Result {
    green_context.offer(0);
    cuStreamGetCtx(stream, context)
}

#[call(12040)]
fn cuStreamGetGreenCtx(stream: Handle, green_context: Out<Handle>) -> Result {
    lane(stream)?;
    green_context.set(0)
}

/// The access policy, the synchronization policy, the priority, and two of memory domains.
fn check_attribute(attribute: u32) -> Result {
    require([1, 3, 8, 9, 10].contains(&attribute))
}

#[call(11000, ptsz)]
fn cuStreamGetAttribute(stream: Handle, attribute: u32, value: Out<AttributeValue>) -> Result {
    let lane = lane(stream)?;
    check_attribute(attribute)?;
    value.set(locked(&lane.stream.attributes).get(&attribute).copied().unwrap_or_default())
}

#[call(11000, ptsz)]
fn cuStreamSetAttribute(stream: Handle, attribute: u32, value: In<AttributeValue>) -> Result {
    let lane = lane(stream)?;
    check_attribute(attribute)?;
    locked(&lane.stream.attributes).insert(attribute, value.get()?);
    Ok(())
}

#[call(11000, ptsz)]
fn cuStreamCopyAttributes(to: Handle, from: Handle) -> Result {
    let attributes = locked(&lane(from)?.stream.attributes).clone();
    *locked(&lane(to)?.stream.attributes) = attributes;
    Ok(())
}
