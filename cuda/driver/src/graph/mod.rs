//! Graphs of operations. A launch queues the nodes in one stream, in an order that suits the edges.

mod executable;
mod memory;
mod nodes;
mod objects;
mod topology;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use cuda_api::types::Handle;
use cuda_api::{Result, Status, lacks, require};

pub use self::memory::{GraphMemory, Lease};
use self::objects::Share;
use crate::handles::{self, NOBODY, Object};
use crate::locked;
use crate::operation::Operation;
use crate::stream::Lane;

pub struct Graph {
    pub handle: Handle,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    /// Handles grow, so these are in the order in which they were added.
    nodes: BTreeMap<Handle, Arc<Node>>,
    /// Each node, with those that it comes after.
    after: BTreeMap<Handle, Vec<Handle>>,
    /// The nodes in an order to run them in, until the graph changes.
    order: Option<Arc<[Arc<Node>]>>,
    /// In a clone, the node that stands for each of the original's.
    clones: BTreeMap<Handle, Handle>,
    objects: Vec<Share>,
}

struct Node {
    handle: Handle,
    graph: Weak<Graph>,
    operation: Mutex<Operation>,
    is_enabled: AtomicBool,
    /// The pointers to a kernel's arguments that were last given out.
    argument_pointers: Mutex<Vec<usize>>,
}

impl Object for Graph {
    const MISSING: Status = Status::INVALID_VALUE;
}

impl Object for Node {
    const MISSING: Status = Status::INVALID_VALUE;
}

impl Node {
    fn graph(&self) -> Result<Arc<Graph>> {
        self.graph.upgrade().ok_or(Status::INVALID_VALUE)
    }

    fn operation(&self) -> Operation {
        locked(&self.operation).clone()
    }

    /// Gives it another operation of the same kind.
    fn replace(&self, operation: Operation) -> Result {
        require(self.operation().kind() == operation.kind())?;
        let _old = std::mem::replace(&mut *locked(&self.operation), operation);
        Ok(())
    }
}

impl Graph {
    pub fn create() -> Arc<Self> {
        let handle = handles::fresh();
        handles::put(handle, NOBODY, Self { handle, contents: Mutex::default() }.into())
    }

    pub fn add(self: &Arc<Self>, after: &[Handle], operation: Operation) -> Result<Handle> {
        let mut contents = locked(&self.contents);
        require(
            BTreeSet::from_iter(after).len() == after.len()
                && after.iter().all(|node| contents.nodes.contains_key(node)),
        )?;
        let handle = handles::fresh();
        let node = Node {
            handle,
            graph: Arc::downgrade(self),
            operation: Mutex::new(operation),
            is_enabled: AtomicBool::new(true),
            argument_pointers: Mutex::default(),
        };
        contents.nodes.insert(handle, handles::put(handle, NOBODY, node.into()));
        contents.after.insert(handle, after.to_vec());
        contents.order = None;
        Ok(handle)
    }

    /// A copy that later changes to either do not reach.
    fn duplicate(&self) -> Result<Embedded> {
        let (copy, own) = (Embedded(Self::create()), locked(&self.contents));
        let mut clones = BTreeMap::new();
        for (&handle, node) in &own.nodes {
            let operation = match node.operation() {
                Operation::Child(child) => Operation::Child(child.0.duplicate()?.into()),
                other => other,
            };
            clones.insert(handle, copy.0.add(&[], operation)?);
        }
        let mut contents = locked(&copy.0.contents);
        let cloned = |(node, after): (&Handle, &Vec<Handle>)| {
            (clones[node], after.iter().map(|other| clones[other]).collect())
        };
        contents.after = own.after.iter().map(cloned).collect();
        (contents.clones, contents.objects) = (clones, own.objects.clone());
        drop(contents);
        Ok(copy)
    }

    /// These nodes, and all that they come after.
    pub fn with_ancestors(&self, mut pending: Vec<Handle>) -> BTreeSet<Handle> {
        let (contents, mut found) = (locked(&self.contents), BTreeSet::new());
        while let Some(node) = pending.pop() {
            if found.insert(node) {
                pending.extend(contents.after.get(&node).into_iter().flatten());
            }
        }
        found
    }

    /// The nodes in the order in which they were added, but for edges that say otherwise. It fails on a cycle.
    fn order(&self) -> Result<Arc<[Arc<Node>]>> {
        let mut contents = locked(&self.contents);
        if let Some(order) = &contents.order {
            return Ok(order.clone());
        }
        let mut waits: BTreeMap<_, _> =
            contents.after.iter().map(|(&node, after)| (node, after.len())).collect();
        let edges = BTreeSet::from_iter(contents.edges());
        let mut ready = BTreeSet::from_iter(
            waits.iter().filter(|&(_, &count)| count == 0).map(|(&node, _)| node),
        );
        let mut order = Vec::new();
        while let Some(node) = ready.pop_first() {
            order.push(contents.nodes[&node].clone());
            for &(_, next) in edges.range((node, 0)..=(node, Handle::MAX)) {
                if *waits.entry(next).and_modify(|count| *count -= 1).or_default() == 0 {
                    ready.insert(next);
                }
            }
        }
        require(order.len() == contents.nodes.len())?;
        Ok(contents.order.insert(order.into()).clone())
    }
}

impl Contents {
    fn edges(&self) -> impl Iterator<Item = (Handle, Handle)> {
        self.after.iter().flat_map(|(&to, after)| after.iter().map(move |&from| (from, to)))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        handles::forget(locked(&self.contents).nodes.keys().copied());
    }
}

/// A graph that belongs to a node or an executable graph, and goes with it.
pub struct Embedded(Arc<Graph>);

impl Embedded {
    pub fn enqueue(&self, lane: &Lane) -> Result {
        let order = self.0.order()?;
        order
            .iter()
            .filter(|node| node.is_enabled.load(Relaxed))
            .try_for_each(|node| node.operation().enqueue(lane))?;
        // The program's objects must outlast the work that may use them.
        let objects = locked(&self.0.contents).objects.clone();
        if !objects.is_empty() {
            lane.call(move |_| drop(objects));
        }
        Ok(())
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        handles::forget([self.0.handle]);
    }
}

/// The `CUgraphEdgeData` of so many edges. An edge that would let two kernels overlap becomes a plain one.
pub fn plain_edges(count: usize) -> Result<&'static [u64]> {
    static PLAIN: [u64; 4096] = [0; 4096];
    PLAIN.get(..count).ok_or_else(|| lacks("a capture with so many loose ends"))
}
