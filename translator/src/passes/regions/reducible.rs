//! Gives every loop one entry, and bounds how deeply loops nest.
//!
//! A cycle with several entries gets a new header, which dispatches on a variable that each edge to
//! an entry sets. Loops past the bound share one such header. No block is copied.

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::params_to_vars;
use crate::ir::{Block, Build, Builder, Cfg, Edge, Function, Loops, Ty};
use crate::passes::optimize::{demote_undominated, vars_to_values};

/// Needs and leaves SSA.
pub(crate) fn make_reducible(mut function: Function) -> Function {
    if untangle(&mut function) {
        demote_undominated(&mut function);
        vars_to_values(&mut function);
    }
    function
}

/// Returns whether anything had to change. Values may then no longer dominate their uses.
pub(super) fn untangle(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    if Loops::if_tame(function, &cfg).is_some() {
        return false;
    }
    params_to_vars(function, &cfg);
    let mut b = Builder::resume(std::mem::take(function));
    let mut pending = vec![(cfg.order, 1)];
    while let Some((region, depth)) = pending.pop() {
        split_region(&mut b, &region, depth, &mut pending);
    }
    *function = b.function;
    true
}

/// Finds the cycles among the blocks of a region, whose first block is its only entry.
fn split_region(
    b: &mut Builder,
    region: &[Block],
    depth: usize,
    pending: &mut Vec<(Vec<Block>, usize)>,
) {
    let mut graph: DiGraphMap<Block, ()> = DiGraphMap::new();
    region.iter().for_each(|&block| {
        graph.add_node(block);
    });
    for &from in region {
        for edge in b.function[from].end.edges() {
            if edge.to != region[0] && graph.contains_node(edge.to) {
                graph.add_edge(from, edge.to, ());
            }
        }
    }
    let rank: FxHashMap<Block, usize> = region.iter().copied().zip(0..).collect();
    for mut cycle in kosaraju_scc(&graph)
        .into_iter()
        .filter(|cycle| cycle.len() > 1 || graph.contains_edge(cycle[0], cycle[0]))
    {
        cycle.sort_by_key(|block| rank[block]);
        let inside: FxHashSet<Block> = cycle.iter().copied().collect();
        let sources = |block| graph.neighbors_directed(block, petgraph::Incoming);
        let is_entry = |&block: &Block| {
            sources(block).any(|from| {
                !inside.contains(&from)
                    || (depth == Loops::MAX_DEPTH && rank[&from] >= rank[&block])
            })
        };
        let entries: Vec<Block> = cycle.iter().copied().filter(is_entry).collect();
        let header = match entries[..] {
            [only] => only,
            _ => add_dispatch(b, &entries, |entry| sources(entry).collect(), &mut cycle),
        };
        if depth < Loops::MAX_DEPTH {
            cycle.retain(|&block| block != header);
            cycle.insert(0, header);
            pending.push((cycle, depth + 1));
        }
    }
}

/// Leads each edge to one of `entries` through a new header. The blocks of its dispatch are put at
/// the start of `cycle`.
fn add_dispatch(
    b: &mut Builder,
    entries: &[Block],
    sources: impl Fn(Block) -> Vec<Block>,
    cycle: &mut Vec<Block>,
) -> Block {
    let (header, selector) = (b.add_block(), b.add_var(Ty::B32));
    b.switch_to(header);
    let chosen = b.get(selector);
    let edges: Vec<Edge> = entries.iter().map(|&entry| entry.into()).collect();
    b.jump_table(chosen, &edges);
    cycle.splice(0..0, b.function.blocks.ids().filter(|&block| block >= header));

    for (number, &entry) in (0..).zip(entries) {
        for from in sources(entry) {
            let passage = b.add_block();
            b.switch_to(passage);
            let number = b.word(number);
            b.set(selector, number);
            b.jump(header, &[]);
            b.function.blocks[from]
                .end
                .edges_mut()
                .iter_mut()
                .filter(|edge| edge.to == entry)
                .for_each(|edge| edge.to = passage);
        }
    }
    header
}
