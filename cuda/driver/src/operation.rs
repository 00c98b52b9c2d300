//! What a stream can be given to do, at once or as the node of a graph.

use std::sync::Arc;

use cuda_api::types::{Address, Copy3D, Fill, HostNode, node_type};
use cuda_api::{Result, require};

use crate::event::Event;
use crate::graph::{Embedded, GraphMemory};
use crate::launch::KernelLaunch;
use crate::memory::{self, ValueOperation};
use crate::stream::Lane;

#[derive(Clone)]
pub enum Operation {
    Kernel(Arc<KernelLaunch>),
    Copy(Copy3D),
    Fill(Fill),
    Host(HostNode),
    Child(Arc<Embedded>),
    Empty,
    Wait(Arc<Event>),
    Record(Arc<Event>),
    Allocate(Arc<GraphMemory>),
    Free(Address),
    Value(ValueOperation),
}

impl Operation {
    pub fn host(node: HostNode) -> Result<Self> {
        require(node.function.is_some()).map(|()| Self::Host(node))
    }

    /// Its `CUgraphNodeType`.
    pub fn kind(&self) -> u32 {
        match self {
            Self::Kernel(_) => node_type::KERNEL,
            Self::Copy(_) => node_type::COPY,
            Self::Fill(_) => node_type::FILL,
            Self::Host(_) => node_type::HOST,
            Self::Child(_) => node_type::CHILD,
            Self::Empty => node_type::EMPTY,
            Self::Wait(_) => node_type::WAIT,
            Self::Record(_) => node_type::RECORD,
            Self::Allocate(_) => node_type::ALLOCATE,
            Self::Free(_) => node_type::FREE,
            Self::Value(_) => node_type::MEMORY_OPERATION,
        }
    }

    /// Queues it after all that the stream has.
    pub fn enqueue(&self, lane: &Lane) -> Result {
        match self {
            Self::Kernel(launch) => launch.enqueue(lane)?,
            Self::Copy(copy) => memory::Transfer::of(copy)?.enqueue(lane),
            Self::Fill(fill) => memory::enqueue_fill(lane, fill)?,
            &Self::Host(HostNode { function, data }) => {
                lane.call(move |state| {
                    state.ok().and(function).into_iter().for_each(|function| function(data))
                });
            }
            Self::Child(graph) => graph.enqueue(lane)?,
            Self::Empty => {}
            Self::Wait(event) => event.hold_up(&lane.stream.queue)?,
            Self::Record(event) => event.record(lane),
            Self::Allocate(memory) => memory.allocate(),
            &Self::Free(address) => memory::free_in_order(address)?,
            Self::Value(operation) => operation.enqueue(lane)?,
        }
        Ok(())
    }
}
