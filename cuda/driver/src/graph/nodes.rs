//! The nodes of each kind: adding them, and reading and setting their parameters.

use std::sync::Arc;

use cuda_api::types::{
    Address, AnyNode, AttributeValue, Copy3D, Fill, Handle, HostNode, KernelNode, LaunchAttribute,
    node_type,
};
use cuda_api::{In, Out, Result, Status, call, lacks, require};

use super::executable::node_of;
use super::{Graph, Node, memory};
use crate::launch::{KernelLaunch, with_attribute};
use crate::memory::{Transfer, check_fill};
use crate::operation::Operation;
use crate::{context, handles, locked};

/// `CUDA_KERNEL_NODE_PARAMS` of version 2, which may give a library's kernel and a context instead.
#[repr(C)]
#[derive(Clone, Copy)]
struct KernelNodeV2<'a> {
    node: KernelNode<'a>,
    kernel: Handle,
    context: Handle,
}

fn kernel(node: In<KernelNode>) -> Result<Operation> {
    kernel_v2(In::from(&KernelNodeV2 { node: node.get()?, kernel: 0, context: 0 }))
}

fn kernel_v2(given: In<KernelNodeV2>) -> Result<Operation> {
    let KernelNodeV2 { mut node, kernel, mut context } = given.get()?;
    match node.function {
        0 => node.function = kernel,
        _ => context = 0,
    }
    Ok(Operation::Kernel(KernelLaunch::new(&context::named(context)?, &node)?.into()))
}

fn copy(copy: In<Copy3D>) -> Result<Operation> {
    let copy = copy.get()?;
    Transfer::of(&copy).map(|_| Operation::Copy(copy))
}

fn fill(fill: In<Fill>) -> Result<Operation> {
    let fill = fill.get()?;
    check_fill(&fill).map(|_| Operation::Fill(fill))
}

fn host(node: In<HostNode>) -> Result<Operation> {
    Operation::host(node.get()?)
}

fn child(graph: Handle) -> Result<Operation> {
    Ok(Operation::Child(handles::get::<Graph>(graph)?.duplicate()?.into()))
}

fn record(event: Handle) -> Result<Operation> {
    handles::get(event).map(Operation::Record)
}

fn wait(event: Handle) -> Result<Operation> {
    handles::get(event).map(Operation::Wait)
}

/// The operation in the structure that has room for any. An allocation is not among them: it gives something back.
fn any(node: In<AnyNode>) -> Result<Operation> {
    let node = node.get()?;
    let (parameters, first) = (In::from(&node.parameters[..]), node.parameters[0]);
    match node.kind {
        node_type::KERNEL => kernel_v2(parameters.cast()),
        node_type::COPY => copy(In::from(&node.parameters[AnyNode::COPY_START..]).cast()),
        node_type::FILL => fill(parameters.cast()),
        node_type::HOST => host(parameters.cast()),
        node_type::CHILD => child(first as Handle),
        node_type::EMPTY => Ok(Operation::Empty),
        node_type::WAIT => wait(first as Handle),
        node_type::RECORD => record(first as Handle),
        node_type::FREE => memory::free(first),
        8 | 9 | 12 | 13 => {
            Err(lacks("a graph's node for a semaphore, a batch of values or a condition"))
        }
        _ => Err(Status::INVALID_VALUE),
    }
}

pub(super) fn add(
    node: Out<Handle>,
    graph: Handle,
    after: &[Handle],
    make: impl FnOnce() -> Result<Operation>,
) -> Result {
    let graph = handles::get::<Graph>(graph)?;
    node.make(|| graph.add(after, make()?))
}

fn set(node: &Node, mut operation: Operation) -> Result {
    // Attributes belong to the node, not to its parameters.
    if let (Operation::Kernel(old), Operation::Kernel(new)) = (node.operation(), &mut operation) {
        let launch =
            KernelLaunch { attributes: old.attributes.clone(), ..KernelLaunch::clone(new) };
        *new = if old.is_cooperative { launch.cooperative()? } else { launch }.into();
    }
    node.replace(operation)
}

/// Exports the calls that add a node of one kind, set its parameters, and set them in an executable graph.
macro_rules! kinds {
    ($($make:ident($given:ty): $($add:ident $add_since:literal)?, $($set:ident $set_since:literal)?, $exec:ident $exec_since:literal;)*) => {$(
        $(#[call($add_since)]
        fn $add(node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, given: $given) -> Result {
            add(node, graph, after.list(count)?, || $make(given))
        })?

        $(#[call($set_since)]
        fn $set(node: Handle, given: $given) -> Result {
            set(&*handles::get(node)?, $make(given)?)
        })?

        #[call($exec_since)]
        fn $exec(executable: Handle, node: Handle, given: $given) -> Result {
            set(&*node_of(executable, node)?, $make(given)?)
        }
    )*};
}

kinds! {
    kernel(In<KernelNode>): cuGraphAddKernelNode 10000, cuGraphKernelNodeSetParams 10000, cuGraphExecKernelNodeSetParams 10010;
    kernel_v2(In<KernelNodeV2>): cuGraphAddKernelNode_v2 12000, cuGraphKernelNodeSetParams_v2 12000, cuGraphExecKernelNodeSetParams_v2 12000;
    copy(In<Copy3D>): cuGraphAddMemcpyNode 10000, cuGraphMemcpyNodeSetParams 10000, cuGraphExecMemcpyNodeSetParams 10020;
    fill(In<Fill>): cuGraphAddMemsetNode 10000, cuGraphMemsetNodeSetParams 10000, cuGraphExecMemsetNodeSetParams 10020;
    host(In<HostNode>): cuGraphAddHostNode 10000, cuGraphHostNodeSetParams 10000, cuGraphExecHostNodeSetParams 10020;
    record(Handle): cuGraphAddEventRecordNode 11010, cuGraphEventRecordNodeSetEvent 11010, cuGraphExecEventRecordNodeSetEvent 11010;
    wait(Handle): cuGraphAddEventWaitNode 11010, cuGraphEventWaitNodeSetEvent 11010, cuGraphExecEventWaitNodeSetEvent 11010;
    child(Handle): cuGraphAddChildGraphNode 10000, , cuGraphExecChildGraphNodeSetParams 11010;
    any(In<AnyNode>): , cuGraphNodeSetParams 12020, cuGraphExecNodeSetParams 12020;
}

#[call(10000)]
fn cuGraphAddEmptyNode(
    node: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
) -> Result {
    add(node, graph, after.list(count)?, || Ok(Operation::Empty))
}

#[call(12020)]
fn cuGraphAddNode(
    node: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
    given: Out<AnyNode>,
) -> Result {
    let mut own = given.get()?;
    if own.kind != node_type::ALLOCATE {
        return add(node, graph, after.list(count)?, || any(In::from(&own)));
    }
    memory::cuGraphAddMemAllocNode(
        node,
        graph,
        after,
        count,
        Out::from(&mut own.parameters[..]).cast(),
    )?;
    given.set(own)
}

#[call(12030)]
fn cuGraphAddNode_v2(
    node: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    _edges: In<u64>,
    count: usize,
    given: Out<AnyNode>,
) -> Result {
    cuGraphAddNode(node, graph, after, count, given)
}

/// Exports the calls that read the parameters of a node of one kind.
macro_rules! getters {
    ($($name:ident $since:literal: $operation:pat => $value:expr, $type:ty;)*) => {$(
        #[call($since)]
        fn $name(node: Handle, value: Out<$type>) -> Result {
            let $operation = handles::get::<Node>(node)?.operation() else { return Err(Status::INVALID_VALUE) };
            value.set($value)
        }
    )*};
}

getters! {
    cuGraphMemcpyNodeGetParams 10000: Operation::Copy(copy) => copy, Copy3D;
    cuGraphMemsetNodeGetParams 10000: Operation::Fill(fill) => fill, Fill;
    cuGraphHostNodeGetParams 10000: Operation::Host(node) => node, HostNode;
    cuGraphChildGraphNodeGetGraph 10000: Operation::Child(child) => child.0.handle, Handle;
    cuGraphEventRecordNodeGetEvent 11010: Operation::Record(event) => event.handle, Handle;
    cuGraphEventWaitNodeGetEvent 11010: Operation::Wait(event) => event.handle, Handle;
    cuGraphMemAllocNodeGetParams 11040: Operation::Allocate(memory) => memory.parameters(), memory::AllocationNode;
    cuGraphMemFreeNodeGetParams 11040: Operation::Free(address) => address, Address;
}

fn kernel_node(handle: Handle) -> Result<(Arc<Node>, Arc<KernelLaunch>)> {
    let node = handles::get::<Node>(handle)?;
    let Operation::Kernel(launch) = node.operation() else { return Err(Status::INVALID_VALUE) };
    Ok((node, launch))
}

#[call(10000)]
fn cuGraphKernelNodeGetParams(node: Handle, parameters: Out<KernelNode>) -> Result {
    let (node, launch) = kernel_node(node)?;
    let KernelLaunch { grid, block, shared, .. } = *launch;
    let mut pointers = locked(&node.argument_pointers);
    pointers.clear();
    let offsets =
        launch.function.entry.parameters.iter().map(|parameter| parameter.offset as usize);
    pointers.extend(offsets.map(|offset| launch.arguments.as_ptr() as usize + offset));
    let arguments = In::from(&pointers[..]).cast();
    parameters.cast().set(KernelNode {
        function: launch.function.handle,
        grid,
        block,
        shared,
        arguments,
        extra: In::NULL,
    })
}

#[call(12000)]
fn cuGraphKernelNodeGetParams_v2(node: Handle, parameters: Out<KernelNodeV2>) -> Result {
    cuGraphKernelNodeGetParams(node, parameters.cast())?;
    parameters.set(KernelNodeV2 {
        kernel: 0,
        context: context::current_as_it_is()?.handle,
        ..parameters.get()?
    })
}

#[call(11000)]
fn cuGraphKernelNodeSetAttribute(node: Handle, id: u32, value: In<AttributeValue>) -> Result {
    let (node, launch) = kernel_node(node)?;
    let mut launch =
        with_attribute(KernelLaunch::clone(&launch), &LaunchAttribute { id, value: value.get()? })?;
    launch.attributes.insert(id, value.get()?);
    node.replace(Operation::Kernel(launch.into()))
}

#[call(11000)]
fn cuGraphKernelNodeGetAttribute(node: Handle, id: u32, value: Out<AttributeValue>) -> Result {
    let (_, launch) = kernel_node(node)?;
    require(id <= 16)?;
    let mut known = launch.attributes.get(&id).copied().unwrap_or_default();
    if id == LaunchAttribute::COOPERATIVE {
        known[0] = launch.is_cooperative.into();
    }
    value.set(known)
}

#[call(11000)]
fn cuGraphKernelNodeCopyAttributes(to: Handle, from: Handle) -> Result {
    let ((node, own), (_, other)) = (kernel_node(to)?, kernel_node(from)?);
    let (attributes, is_cooperative) = (other.attributes.clone(), other.is_cooperative);
    node.replace(Operation::Kernel(
        KernelLaunch { attributes, is_cooperative, ..KernelLaunch::clone(&own) }.into(),
    ))
}
