//! Making graphs, and reading and changing their edges.

use std::fmt::Write;

use cuda_api::types::Handle;
use cuda_api::{In, Out, Result, Status, Text, call, require};

use super::{Graph, Node};
use crate::operation::Operation;
use crate::process::process;
use crate::{handles, locked};

/// Gives a list as CUDA does: its length alone, or as much of it as there is room for, then nulls.
fn give(all: &[Handle], list: Out<Handle>, count: Out<usize>) -> Result {
    if list.is_null() {
        return count.set(all.len());
    }
    let room = count.get()?;
    list.set_all(all.iter().copied().chain(std::iter::repeat(0)).take(room))?;
    count.set(room.min(all.len()))
}

fn give_plain(edges: Out<u64>, count: Out<usize>) -> Result {
    if edges.is_null() { Ok(()) } else { edges.set_all(std::iter::repeat_n(0, count.get()?)) }
}

#[call(10000)]
fn cuGraphCreate(graph: Out<Handle>, flags: u32) -> Result {
    process().and(require(flags == 0))?;
    graph.make(|| Ok(Graph::create().handle))
}

#[call(10000)]
fn cuGraphDestroy(graph: Handle) -> Result {
    handles::take::<Graph>(graph).map(drop)
}

#[call(10000)]
fn cuGraphClone(clone: Out<Handle>, graph: Handle) -> Result {
    let graph = handles::get::<Graph>(graph)?;
    clone.make(|| {
        let copy = graph.duplicate()?.0.clone();
        Ok(handles::put(copy.handle, handles::NOBODY, copy).handle)
    })
}

#[call(10000)]
fn cuGraphNodeFindInClone(found: Out<Handle>, original: Handle, clone: Handle) -> Result {
    let clone = handles::get::<Graph>(clone)?;
    let contents = locked(&clone.contents);
    found.set(
        *contents
            .clones
            .get(&original)
            .filter(|node| contents.nodes.contains_key(node))
            .ok_or(Status::INVALID_VALUE)?,
    )
}

#[call(10000)]
fn cuGraphDestroyNode(node: Handle) -> Result {
    let graph = handles::take::<Node>(node)?.graph()?;
    let mut contents = locked(&graph.contents);
    contents.nodes.remove(&node);
    contents.after.remove(&node);
    contents.after.values_mut().for_each(|after| after.retain(|&other| other != node));
    contents.order = None;
    Ok(())
}

#[call(10000)]
fn cuGraphNodeGetType(node: Handle, kind: Out<u32>) -> Result {
    kind.set(handles::get::<Node>(node)?.operation().kind())
}

#[call(10000)]
fn cuGraphGetNodes(graph: Handle, nodes: Out<Handle>, count: Out<usize>) -> Result {
    give(
        &Vec::from_iter(locked(&handles::get::<Graph>(graph)?.contents).nodes.keys().copied()),
        nodes,
        count,
    )
}

#[call(10000)]
fn cuGraphGetRootNodes(graph: Handle, nodes: Out<Handle>, count: Out<usize>) -> Result {
    let graph = handles::get::<Graph>(graph)?;
    let contents = locked(&graph.contents);
    give(
        &Vec::from_iter(
            contents.after.iter().filter(|(_, after)| after.is_empty()).map(|(&node, _)| node),
        ),
        nodes,
        count,
    )
}

#[call(10000)]
fn cuGraphGetEdges(graph: Handle, from: Out<Handle>, to: Out<Handle>, count: Out<usize>) -> Result {
    require(from.is_null() == to.is_null())?;
    let (starts, ends): (Vec<_>, Vec<_>) =
        locked(&handles::get::<Graph>(graph)?.contents).edges().unzip();
    if !from.is_null() {
        give(&starts, from, Out::from(&mut count.get()?))?;
    }
    give(&ends, to, count)
}

#[call(12030)]
fn cuGraphGetEdges_v2(
    graph: Handle,
    from: Out<Handle>,
    to: Out<Handle>,
    edges: Out<u64>,
    count: Out<usize>,
) -> Result {
    cuGraphGetEdges(graph, from, to, count).and_then(|()| give_plain(edges, count))
}

#[call(10000)]
fn cuGraphNodeGetDependencies(node: Handle, nodes: Out<Handle>, count: Out<usize>) -> Result {
    give(&locked(&handles::get::<Node>(node)?.graph()?.contents).after[&node], nodes, count)
}

#[call(12030)]
fn cuGraphNodeGetDependencies_v2(
    node: Handle,
    nodes: Out<Handle>,
    edges: Out<u64>,
    count: Out<usize>,
) -> Result {
    cuGraphNodeGetDependencies(node, nodes, count).and_then(|()| give_plain(edges, count))
}

#[call(10000)]
fn cuGraphNodeGetDependentNodes(node: Handle, nodes: Out<Handle>, count: Out<usize>) -> Result {
    let graph = handles::get::<Node>(node)?.graph()?;
    give(
        &Vec::from_iter(
            locked(&graph.contents).edges().filter(|&(from, _)| from == node).map(|(_, to)| to),
        ),
        nodes,
        count,
    )
}

#[call(12030)]
fn cuGraphNodeGetDependentNodes_v2(
    node: Handle,
    nodes: Out<Handle>,
    edges: Out<u64>,
    count: Out<usize>,
) -> Result {
    cuGraphNodeGetDependentNodes(node, nodes, count).and_then(|()| give_plain(edges, count))
}

/// Adds or removes edges: all of them, or none.
fn change_edges(graph: Handle, from: &[Handle], to: &[Handle], adds: bool) -> Result {
    let graph = handles::get::<Graph>(graph)?;
    let (mut contents, edges) =
        (locked(&graph.contents), std::collections::BTreeSet::from_iter(from.iter().zip(to)));
    let suits = |&(from, to): &(&Handle, &Handle)| {
        from != to
            && contents.nodes.contains_key(from)
            && contents.after.get(to).is_some_and(|after| after.contains(from) != adds)
    };
    require(edges.len() == from.len() && edges.iter().all(suits))?;
    for (&from, &to) in from.iter().zip(to) {
        let after = contents.after.entry(to).or_default();
        if adds { after.push(from) } else { after.retain(|&other| other != from) }
    }
    contents.order = None;
    Ok(())
}

#[call(10000)]
fn cuGraphAddDependencies(graph: Handle, from: In<Handle>, to: In<Handle>, count: usize) -> Result {
    change_edges(graph, from.list(count)?, to.list(count)?, true)
}

#[call(12030)]
fn cuGraphAddDependencies_v2(
    graph: Handle,
    from: In<Handle>,
    to: In<Handle>,
    _edges: In<u64>,
    count: usize,
) -> Result {
    cuGraphAddDependencies(graph, from, to, count)
}

#[call(10000)]
fn cuGraphRemoveDependencies(
    graph: Handle,
    from: In<Handle>,
    to: In<Handle>,
    count: usize,
) -> Result {
    change_edges(graph, from.list(count)?, to.list(count)?, false)
}

#[call(12030)]
fn cuGraphRemoveDependencies_v2(
    graph: Handle,
    from: In<Handle>,
    to: In<Handle>,
    _edges: In<u64>,
    count: usize,
) -> Result {
    cuGraphRemoveDependencies(graph, from, to, count)
}

#[call(11030)]
fn cuGraphDebugDotPrint(graph: Handle, path: Text) -> Result {
    const KINDS: [&str; 13] = [
        "KERNEL",
        "MEMCPY",
        "MEMSET",
        "HOST",
        "GRAPH",
        "EMPTY",
        "WAIT_EVENT",
        "EVENT_RECORD",
        "",
        "",
        "MEM_ALLOC",
        "MEM_FREE",
        "MEM_OP",
    ];
    let (graph, mut dot) = (handles::get::<Graph>(graph)?, String::from("digraph {\n"));
    let contents = locked(&graph.contents);
    for (handle, node) in &contents.nodes {
        let operation = node.operation();
        let name = if let Operation::Kernel(launch) = &operation {
            &launch.function.entry.name
        } else {
            ""
        };
        _ = writeln!(dot, "  n{handle:x} [label=\"{} {name}\"];", KINDS[operation.kind() as usize]);
    }
    contents.edges().for_each(|(from, to)| _ = writeln!(dot, "  n{from:x} -> n{to:x};"));
    std::fs::write(path.str()?, dot + "}\n").map_err(|_| Status::OPERATING_SYSTEM)
}
