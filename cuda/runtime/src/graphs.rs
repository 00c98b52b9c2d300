//! The nodes whose parameters differ from the driver's: kernels, copies and fills.

#![allow(unsafe_code)]

use cuda_api::driver::{self, result};
use cuda_api::types::{Address, AnyNode, Copy3D, Fill, Handle, KernelNode, node_type};
use cuda_api::{In, Out, Result, call};

use crate::copies::{BoxCopy, as_box, from_symbol, line, of_box, to_symbol};
use crate::registry;

fn context() -> Result<Handle> {
    result(driver::cuCtxGetCurrent)
}

fn kernel<'a>(node: In<KernelNode<'a>>) -> Result<KernelNode<'a>> {
    let node = node.get()?;
    Ok(KernelNode { function: registry::kernel(node.function)?, ..node })
}

#[call]
fn cudaGraphAddKernelNode(
    node: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
    given: In<KernelNode>,
) -> Result {
    driver::cuGraphAddKernelNode(node, graph, after, count, In::from(&kernel(given)?))
}

#[call]
fn cudaGraphKernelNodeSetParams(node: Handle, given: In<KernelNode>) -> Result {
    driver::cuGraphKernelNodeSetParams(node, In::from(&kernel(given)?))
}

#[call]
fn cudaGraphExecKernelNodeSetParams(
    executable: Handle,
    node: Handle,
    given: In<KernelNode>,
) -> Result {
    driver::cuGraphExecKernelNodeSetParams(executable, node, In::from(&kernel(given)?))
}

#[call]
fn cudaGraphKernelNodeGetParams(node: Handle, parameters: Out<KernelNode>) -> Result {
    driver::cuGraphKernelNodeGetParams(node, parameters.cast())?;
    let found = parameters.get()?;
    parameters.set(KernelNode { function: registry::host_function(found.function), ..found })
}

#[call]
fn cudaGraphAddMemsetNode(
    node: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
    fill: In<Fill>,
) -> Result {
    driver::cuGraphAddMemsetNode(node, graph, after, count, fill, context()?)
}

#[call]
fn cudaGraphExecMemsetNodeSetParams(executable: Handle, node: Handle, fill: In<Fill>) -> Result {
    driver::cuGraphExecMemsetNodeSetParams(executable, node, fill, context()?)
}

/// Exports the calls that add a copy of one form, set it, and set it in an executable graph.
macro_rules! copy_nodes {
    ($($describe:ident($($argument:ident: $type:ty),*): $add:ident $set:ident $exec:ident;)*) => {$(
        #[call]
        fn $add(node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, $($argument: $type),*) -> Result {
            // SAFETY: the addresses are the program's own, which answers for them.
            unsafe { driver::cuGraphAddMemcpyNode(node, graph, after, count, In::from(&$describe($($argument),*)?), context()?) }
        }

        #[call]
        fn $set(node: Handle, $($argument: $type),*) -> Result {
            // SAFETY: as above.
            unsafe { driver::cuGraphMemcpyNodeSetParams(node, In::from(&$describe($($argument),*)?)) }
        }

        #[call]
        fn $exec(executable: Handle, node: Handle, $($argument: $type),*) -> Result {
            // SAFETY: as above.
            unsafe { driver::cuGraphExecMemcpyNodeSetParams(executable, node, In::from(&$describe($($argument),*)?), context()?) }
        }
    )*};
}

copy_nodes! {
    of_box(copy: In<BoxCopy>):
        cudaGraphAddMemcpyNode cudaGraphMemcpyNodeSetParams cudaGraphExecMemcpyNodeSetParams;
    line(to: Address, from: Address, bytes: u64, kind: u32):
        cudaGraphAddMemcpyNode1D cudaGraphMemcpyNodeSetParams1D cudaGraphExecMemcpyNodeSetParams1D;
    to_symbol(to: usize, from: Address, bytes: u64, offset: u64, kind: u32):
        cudaGraphAddMemcpyNodeToSymbol cudaGraphMemcpyNodeSetParamsToSymbol cudaGraphExecMemcpyNodeSetParamsToSymbol;
    from_symbol(to: Address, from: usize, bytes: u64, offset: u64, kind: u32):
        cudaGraphAddMemcpyNodeFromSymbol cudaGraphMemcpyNodeSetParamsFromSymbol cudaGraphExecMemcpyNodeSetParamsFromSymbol;
}

#[call]
fn cudaGraphMemcpyNodeGetParams(node: Handle, copy: Out<BoxCopy>) -> Result {
    copy.set(as_box(result(|copy| driver::cuGraphMemcpyNodeGetParams(node, copy))?)?)
}

/// The driver's form of the structure that has room for any node.
fn any(mut node: AnyNode) -> Result<AnyNode> {
    match node.kind {
        node_type::KERNEL => {
            node.parameters[0] = registry::kernel(node.parameters[0] as usize)? as u64
        }
        node_type::COPY => {
            let own = &mut node.parameters[AnyNode::COPY_START..];
            let copy = of_box(In::from(&*own).cast())?;
            Out::from(own).cast::<Copy3D>().set(copy)?;
        }
        _ => {}
    }
    Ok(node)
}

fn add(
    node: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    edges: In<u64>,
    count: usize,
    given: Out<AnyNode>,
) -> Result {
    let mut own = any(given.get()?)?;
    // SAFETY: the addresses are the program's own, which answers for them.
    unsafe { driver::cuGraphAddNode_v2(node, graph, after, edges, count, Out::from(&mut own)) }?;
    // An allocation gives back its address.
    if own.kind == node_type::ALLOCATE { given.set(own) } else { Ok(()) }
}

#[cfg(cuda = "13")]
#[call]
fn cudaGraphAddNode(
    node: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    edges: In<u64>,
    count: usize,
    given: Out<AnyNode>,
) -> Result {
    add(node, graph, after, edges, count, given)
}

#[cfg(cuda = "12")]
#[call]
fn cudaGraphAddNode(
    node: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
    given: Out<AnyNode>,
) -> Result {
    add(node, graph, after, In::NULL, count, given)
}

#[cfg(cuda = "12")]
#[call]
fn cudaGraphAddNode_v2(
    node: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    edges: In<u64>,
    count: usize,
    given: Out<AnyNode>,
) -> Result {
    add(node, graph, after, edges, count, given)
}

#[call]
fn cudaGraphNodeSetParams(node: Handle, given: In<AnyNode>) -> Result {
    // SAFETY: the addresses are the program's own, which answers for them.
    unsafe { driver::cuGraphNodeSetParams(node, In::from(&any(given.get()?)?)) }
}

#[call]
fn cudaGraphExecNodeSetParams(executable: Handle, node: Handle, given: In<AnyNode>) -> Result {
    // SAFETY: the addresses are the program's own, which answers for them.
    unsafe { driver::cuGraphExecNodeSetParams(executable, node, In::from(&any(given.get()?)?)) }
}
