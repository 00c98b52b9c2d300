//! Executable graphs: copies of graphs, whose parameters can change but whose shape cannot.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cuda_api::types::{Handle, UpdateResult};
use cuda_api::{Out, Result, Status, call, lacks, require};
use ptx2spv_runner as runner;

use super::{Embedded, Graph, Node};
use crate::handles::{self, NOBODY, Object};
use crate::operation::Operation;
use crate::stream::lane;
use crate::{context, locked};

const AUTO_FREE: u64 = 1;
const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;
const TOPOLOGY_CHANGED: u32 = 2;
const NODE_TYPE_CHANGED: u32 = 3;

struct Executable {
    graph: Embedded,
    flags: u64,
    /// The end of its last launch. Each comes after the one before, whatever their streams.
    last: Mutex<Option<runner::Event>>,
}

impl Object for Executable {
    const MISSING: Status = Status::INVALID_VALUE;
}

/// `CUDA_GRAPH_INSTANTIATE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Instantiation {
    flags: u64,
    upload_stream: Handle,
    bad_node: Handle,
    result: u32,
}

/// The node of an executable graph that stands for one of the graph that it was made from.
pub(super) fn node_of(executable: Handle, original: Handle) -> Result<Arc<Node>> {
    let executable = handles::get::<Executable>(executable)?;
    handles::get(
        *locked(&executable.graph.0.contents).clones.get(&original).ok_or(Status::INVALID_VALUE)?,
    )
}

#[call(11040)]
fn cuGraphInstantiateWithFlags(executable: Out<Handle>, graph: Handle, flags: u64) -> Result {
    context::current().and(require(flags < 16))?;
    if flags & DEVICE_LAUNCH != 0 {
        return Err(lacks("a graph that kernels launch"));
    }
    let graph = handles::get::<Graph>(graph)?.duplicate()?;
    graph.0.order()?;
    executable.make(|| {
        Ok(handles::add(
            NOBODY,
            Executable { graph, flags: flags & !UPLOAD, last: Mutex::default() },
        ))
    })
}

#[call(11000, cuGraphInstantiate = 10000)]
fn cuGraphInstantiate_v2(
    executable: Out<Handle>,
    graph: Handle,
    bad_node: Out<Handle>,
    log: Out<u8>,
    room: usize,
) -> Result {
    bad_node.offer(0);
    _ = log.set_text("", room);
    cuGraphInstantiateWithFlags(executable, graph, 0)
}

#[call(12000, ptsz)]
fn cuGraphInstantiateWithParams(
    executable: Out<Handle>,
    graph: Handle,
    parameters: Out<Instantiation>,
) -> Result {
    let given = parameters.get()?;
    let outcome = cuGraphInstantiateWithFlags(executable, graph, given.flags);
    parameters
        .set(Instantiation { bad_node: 0, result: outcome.is_err().into(), ..given })
        .and(outcome)
}

#[call(10000)]
fn cuGraphExecDestroy(executable: Handle) -> Result {
    handles::take::<Executable>(executable).map(drop)
}

#[call(12000)]
fn cuGraphExecGetFlags(executable: Handle, flags: Out<u64>) -> Result {
    flags.set(handles::get::<Executable>(executable)?.flags)
}

/// A launch needs nothing to be sent ahead.
#[call(11010, ptsz)]
fn cuGraphUpload(executable: Handle, stream: Handle) -> Result {
    handles::get::<Executable>(executable).and(lane(stream)).map(drop)
}

#[call(10000, ptsz)]
fn cuGraphLaunch(executable: Handle, stream: Handle) -> Result {
    let (lane, executable) = (lane(stream)?, handles::get::<Executable>(executable)?);
    let graph = &executable.graph;
    if lane.stream.capture_point()?.is_some() {
        return lane.submit(Operation::Child(graph.0.duplicate()?.into()));
    }
    let is_unfreed = |node: &Arc<Node>| matches!(node.operation(), Operation::Allocate(memory) if memory.is_allocated());
    require(executable.flags & AUTO_FREE != 0 || !graph.0.order()?.iter().any(is_unfreed))?;
    let mut last = locked(&executable.last);
    lane.order()?;
    last.iter().for_each(|end| lane.stream.queue.wait(end));
    let outcome = graph.enqueue(&lane);
    *last = Some(lane.stream.queue.record());
    outcome
}

/// Each node of a graph in the order in which it was added, with the numbers of those that it comes after.
fn numbered(graph: &Graph) -> Vec<(Arc<Node>, Vec<usize>)> {
    let contents = locked(&graph.contents);
    let handles = Vec::from_iter(contents.nodes.keys().copied());
    let numbers = |after: &Vec<Handle>| {
        after.iter().map(|node| handles.partition_point(|other| other < node)).collect()
    };
    contents.nodes.values().cloned().zip(contents.after.values().map(numbers)).collect()
}

#[call(12000)]
fn cuGraphExecUpdate_v2(executable: Handle, graph: Handle, outcome: Out<UpdateResult>) -> Result {
    let (executable, graph) =
        (handles::get::<Executable>(executable)?, handles::get::<Graph>(graph)?);
    let (own, given, copy) = (numbered(&executable.graph.0), numbered(&graph), graph.duplicate()?);
    let difference = |((own, own_after), (new, new_after)): (&(Arc<Node>, _), &(Arc<Node>, _))| {
        let is_other_kind = own.operation().kind() != new.operation().kind();
        let result = if own_after != new_after {
            Some(TOPOLOGY_CHANGED)
        } else {
            is_other_kind.then_some(NODE_TYPE_CHANGED)
        };
        result.map(|result| UpdateResult { result, node: new.handle, from_node: 0 })
    };
    let resized = (own.len() != given.len())
        .then_some(UpdateResult { result: TOPOLOGY_CHANGED, ..UpdateResult::default() });
    let failure = resized.or_else(|| own.iter().zip(&given).find_map(difference));
    outcome.set(failure.unwrap_or_default())?;
    if failure.is_some() {
        return Err(Status::GRAPH_EXEC_UPDATE_FAILURE);
    }
    let objects = locked(&copy.0.contents).objects.clone();
    let _old = std::mem::replace(&mut locked(&executable.graph.0.contents).objects, objects);
    own.iter()
        .zip(numbered(&copy.0))
        .try_for_each(|((own, _), (new, _))| own.replace(new.operation()))
}

#[call(10020)]
fn cuGraphExecUpdate(
    executable: Handle,
    graph: Handle,
    bad_node: Out<Handle>,
    result: Out<u32>,
) -> Result {
    let mut found = UpdateResult::default();
    let outcome = cuGraphExecUpdate_v2(executable, graph, Out::from(&mut found));
    bad_node.offer(found.node);
    result.offer(found.result);
    outcome
}

fn switchable(executable: Handle, node: Handle) -> Result<Arc<Node>> {
    let node = node_of(executable, node)?;
    require(matches!(
        node.operation(),
        Operation::Kernel(_) | Operation::Copy(_) | Operation::Fill(_)
    ))
    .map(|()| node)
}

#[call(11060)]
fn cuGraphNodeSetEnabled(executable: Handle, node: Handle, is_enabled: u32) -> Result {
    switchable(executable, node).map(|node| node.is_enabled.store(is_enabled != 0, Relaxed))
}

#[call(11060)]
fn cuGraphNodeGetEnabled(executable: Handle, node: Handle, is_enabled: Out<u32>) -> Result {
    is_enabled.set(switchable(executable, node)?.is_enabled.load(Relaxed).into())
}
