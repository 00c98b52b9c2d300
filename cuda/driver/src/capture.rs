//! Stream capture: a stream's work goes into a graph, and its events become edges.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use cuda_api::types::Handle;
use cuda_api::{In, Out, Result, Status, call, require};

use crate::graph::{self, Graph};
use crate::operation::Operation;
use crate::process::process;
use crate::stream::{LEGACY, Stream, lane};
use crate::{handles, locked, system};

/// `CUstreamCaptureMode`. The one between is local to its thread.
const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;

static ACTIVE: Mutex<Vec<Arc<Capture>>> = Mutex::new(Vec::new());

thread_local! {
    static MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

pub struct Capture {
    id: Handle,
    graph: Arc<Graph>,
    owns_graph: bool,
    mode: u32,
    thread: usize,
    is_spoiled: AtomicBool,
    /// The stream that began it, then those that have joined. It is empty once the capture has ended.
    streams: Mutex<Vec<Weak<Stream>>>,
}

/// A point in a capture.
#[derive(Clone)]
pub struct Capturing {
    pub capture: Arc<Capture>,
    /// The nodes that the next one comes after.
    last: Vec<Handle>,
}

impl Capture {
    /// Makes its end fail. Gives `status` back.
    pub fn spoil(&self, status: Status) -> Status {
        self.is_spoiled.store(true, Relaxed);
        status
    }

    fn check(&self) -> Result {
        if self.is_spoiled.load(Relaxed) { Err(Status::STREAM_CAPTURE_INVALIDATED) } else { Ok(()) }
    }

    fn began_in(&self, stream: &Stream) -> bool {
        locked(&self.streams).first().is_some_and(|first| std::ptr::eq(first.as_ptr(), stream))
    }

    /// Takes its streams out of capture. It fails if the work of one does not come before the end of the first.
    fn end(self: &Arc<Self>) -> Result<Handle> {
        locked(&ACTIVE).retain(|other| !Arc::ptr_eq(other, self));
        let streams = std::mem::take(&mut *locked(&self.streams));
        let mut ends = streams
            .iter()
            .filter_map(|stream| Some(locked(&stream.upgrade()?.capturing).take()?.last));
        let joined = self.graph.with_ancestors(ends.next().unwrap_or_default());
        let strays = ends.flatten().filter(|node| !joined.contains(node)).count();
        let outcome = self.check().and(if strays == 0 {
            Ok(self.graph.handle)
        } else {
            Err(Status::STREAM_CAPTURE_UNJOINED)
        });
        if outcome.is_err() && self.owns_graph {
            handles::forget([self.graph.handle]);
        }
        outcome
    }
}

/// Fails if a capture is under way that would miss the effect of this call.
pub fn forbid_side_effect() -> Result {
    let minds = |capture: &&Arc<Capture>| match (MODE.get(), capture.mode) {
        (RELAXED, _) | (_, RELAXED) => false,
        modes => modes == (GLOBAL, GLOBAL) || capture.thread == system::this_thread(),
    };
    locked(&ACTIVE)
        .iter()
        .find(minds)
        .map_or(Ok(()), |capture| Err(capture.spoil(Status::STREAM_CAPTURE_UNSUPPORTED)))
}

impl Stream {
    /// Where its capture stands, if it is in one.
    pub fn capture_point(&self) -> Result<Option<Capturing>> {
        locked(&self.capturing).clone().map(|at| at.capture.check().map(|()| at)).transpose()
    }

    /// Fails, and spoils the capture, if it is in one.
    pub fn forbid_capture(&self) -> Result {
        locked(&self.capturing)
            .as_ref()
            .map_or(Ok(()), |at| Err(at.capture.spoil(Status::STREAM_CAPTURE_UNSUPPORTED)))
    }

    /// Adds an operation to its capture. Says whether it is in one.
    pub fn capture(&self, operation: &Operation) -> Result<bool> {
        let Some(Capturing { capture, last }) = &mut *locked(&self.capturing) else {
            return Ok(false);
        };
        capture.check()?;
        *last = vec![
            capture.graph.add(last, operation.clone()).map_err(|status| capture.spoil(status))?,
        ];
        Ok(true)
    }

    /// Makes its later work come after a point in a capture.
    pub fn join_capture(self: &Arc<Self>, at: Capturing) -> Result {
        require(!locked(&at.capture.streams).is_empty())?;
        match &mut *locked(&self.capturing) {
            _ if self.handle == LEGACY => {
                return Err(at.capture.spoil(Status::STREAM_CAPTURE_IMPLICIT));
            }
            Some(own) if Arc::ptr_eq(&own.capture, &at.capture) => own.also_after(&at.last),
            Some(own) => {
                return Err(own.capture.spoil(at.capture.spoil(Status::STREAM_CAPTURE_MERGE)));
            }
            outside => locked(&outside.insert(at).capture.streams).push(Arc::downgrade(self)),
        }
        Ok(())
    }

    /// Ends a capture that it began, since nothing else could.
    pub fn abandon_capture(&self) {
        let capture = locked(&self.capturing).as_ref().map(|at| at.capture.clone());
        if let Some(capture) = capture.filter(|capture| capture.began_in(self)) {
            capture.spoil(Status::STREAM_CAPTURE_INVALIDATED);
            _ = capture.end();
        }
    }
}

impl Capturing {
    fn also_after(&mut self, nodes: &[Handle]) {
        for node in nodes {
            if !self.last.contains(node) {
                self.last.push(*node);
            }
        }
    }
}

fn begin(stream: Handle, graph: Option<Arc<Graph>>, last: &[Handle], mode: u32) -> Result {
    let stream = lane(stream)?.stream;
    require(mode <= RELAXED)?;
    let mut capturing = locked(&stream.capturing);
    if stream.handle == LEGACY {
        return Err(Status::STREAM_CAPTURE_UNSUPPORTED);
    } else if capturing.is_some() {
        return Err(Status::ILLEGAL_STATE);
    }
    let capture = Arc::new(Capture {
        id: handles::fresh(),
        owns_graph: graph.is_none(),
        graph: graph.unwrap_or_else(Graph::create),
        mode,
        thread: system::this_thread(),
        is_spoiled: AtomicBool::new(false),
        streams: Mutex::new(vec![Arc::downgrade(&stream)]),
    });
    locked(&ACTIVE).push(capture.clone());
    *capturing = Some(Capturing { capture, last: last.to_vec() });
    Ok(())
}

#[call(10000, ptsz)]
fn cuStreamBeginCapture(stream: Handle) -> Result {
    begin(stream, None, &[], GLOBAL)
}

#[call(10010, ptsz)]
fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) -> Result {
    begin(stream, None, &[], mode)
}

#[call(12030, ptsz)]
fn cuStreamBeginCaptureToGraph(
    stream: Handle,
    graph: Handle,
    after: In<Handle>,
    _edges: In<u64>,
    count: usize,
    mode: u32,
) -> Result {
    begin(stream, Some(handles::get(graph)?), after.list(count)?, mode)
}

#[call(10000, ptsz)]
fn cuStreamEndCapture(stream: Handle, graph: Out<Handle>) -> Result {
    let stream = lane(stream)?.stream;
    graph.offer(0);
    let capture = locked(&stream.capturing).as_ref().ok_or(Status::ILLEGAL_STATE)?.capture.clone();
    if !capture.began_in(&stream) {
        return Err(capture.spoil(Status::STREAM_CAPTURE_UNMATCHED));
    } else if capture.mode != RELAXED && capture.thread != system::this_thread() {
        return Err(Status::STREAM_CAPTURE_WRONG_THREAD);
    }
    capture.end().map(|handle| graph.offer(handle))
}

#[call(10010)]
fn cuThreadExchangeStreamCaptureMode(mode: Out<u32>) -> Result {
    process().and(require(mode.get()? <= RELAXED))?;
    mode.set(MODE.replace(mode.get()?))
}

#[call(10000, ptsz)]
fn cuStreamIsCapturing(stream: Handle, state: Out<u32>) -> Result {
    cuStreamGetCaptureInfo(stream, state, Out::NULL)
}

#[call(10010, ptsz)]
fn cuStreamGetCaptureInfo(stream: Handle, state: Out<u32>, id: Out<u64>) -> Result {
    cuStreamGetCaptureInfo_v2(stream, state, id, Out::NULL, Out::NULL, Out::NULL)
}

#[call(11030, ptsz)]
fn cuStreamGetCaptureInfo_v2(
    stream: Handle,
    state: Out<u32>,
    id: Out<u64>,
    graph: Out<Handle>,
    last: Out<*const Handle>,
    count: Out<usize>,
) -> Result {
    cuStreamGetCaptureInfo_v3(stream, state, id, graph, last, Out::NULL, count)
}

/// The lists stay valid until the next call on the stream.
#[call(12030, ptsz)]
fn cuStreamGetCaptureInfo_v3(
    stream: Handle,
    state: Out<u32>,
    id: Out<u64>,
    graph: Out<Handle>,
    last: Out<*const Handle>,
    edges: Out<*const u64>,
    count: Out<usize>,
) -> Result {
    let lane = lane(stream)?;
    if lane.predecessors().iter().any(|other| locked(&other.capturing).is_some()) {
        return Err(Status::STREAM_CAPTURE_IMPLICIT);
    }
    let Some(at) = &*locked(&lane.stream.capturing) else { return state.set(0) };
    id.offer(at.capture.id as u64);
    graph.offer(at.capture.graph.handle);
    last.offer(at.last.as_ptr());
    edges.offer(graph::plain_edges(at.last.len())?.as_ptr());
    count.offer(at.last.len());
    state.set(if at.capture.check().is_ok() { 1 } else { 2 })
}

#[call(11030, ptsz)]
fn cuStreamUpdateCaptureDependencies(
    stream: Handle,
    nodes: In<Handle>,
    count: usize,
    replaces: u32,
) -> Result {
    // The list may be the stream's own.
    let (stream, nodes) = (lane(stream)?.stream, nodes.list(count)?.to_vec());
    require(replaces <= 1)?;
    let mut capturing = locked(&stream.capturing);
    let at = capturing.as_mut().ok_or(Status::ILLEGAL_STATE)?;
    at.last.retain(|_| replaces == 0);
    at.also_after(&nodes);
    Ok(())
}

#[call(12030, ptsz)]
fn cuStreamUpdateCaptureDependencies_v2(
    stream: Handle,
    nodes: In<Handle>,
    _edges: In<u64>,
    count: usize,
    replaces: u32,
) -> Result {
    cuStreamUpdateCaptureDependencies(stream, nodes, count, replaces)
}
