//! Decides which functions are inlined, and which get one copy that all their callers jump to.
//!
//! Inlining gives the best code, so it is tried first. But copies multiply where inlined functions
//! call others more than once. In a tree of calls that doubles at each level, the plan is made
//! again with a far smaller budget, and a tree that is too deep even for that is refused.

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::FxHashMap;

use crate::front::link::{ItemId, Program};

/// The statements that further copies of one function may add.
const INLINE_BUDGET: usize = 20_000;

/// All copies together may add these statements, and this many times those that are written.
const FREE_GROWTH: usize = 5_000;
const GROWTH_FACTOR: usize = 16;

/// Once that is exceeded, a function that calls others gets at most one copy for each written call.
/// Further copies of one that calls none may add only this many statements.
const LEAF_BUDGET: usize = 500;

/// The registers of a caller stay live all through a shared copy, so their cost grows with the
/// square of how deeply such copies nest. Each one stands for two levels of doubling.
pub(super) const MAX_SHARED_DEPTH: usize = 24;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Copies {
    Inlined,
    Shared,
    /// Shared, and may be running more than once at a time.
    Recursive,
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) copies: FxHashMap<ItemId, Copies>,
    /// The statements that further copies add.
    growth: usize,
    /// The most copies on one chain of calls that are shared so that they do not multiply.
    pub(super) depth: usize,
}

/// How a function is reached.
#[derive(Clone, Copy, Default)]
struct Uses {
    /// The calls to it in the text, and once its callers are inlined.
    written: usize,
    inlined: usize,
    /// [`Plan::depth`], for the chains of calls to it.
    depth: usize,
}

fn statements(program: &Program, function: ItemId) -> usize {
    program.function(function).body.as_ref().map_or(0, |body| body.len() + 1)
}

impl Plan {
    /// Each edge of `graph` counts its call sites.
    pub(super) fn new(program: &Program, graph: &DiGraphMap<ItemId, usize>) -> Self {
        let written: usize = graph.nodes().map(|function| statements(program, function)).sum();
        let generous = Self::decide(program, graph, false);
        if generous.growth <= FREE_GROWTH + GROWTH_FACTOR * written {
            generous
        } else {
            Self::decide(program, graph, true)
        }
    }

    /// Decides for each function, callers first.
    fn decide(program: &Program, graph: &DiGraphMap<ItemId, usize>, is_sparing: bool) -> Self {
        let mut plan = Self::default();
        let mut all_uses: FxHashMap<ItemId, Uses> = FxHashMap::default();
        for component in kosaraju_scc(graph).into_iter().rev() {
            for &function in &component {
                let once = Uses { written: 1, inlined: 1, depth: 0 };
                let uses = all_uses.get(&function).copied().unwrap_or(once);
                let size = statements(program, function);
                let added = (uses.inlined - 1).saturating_mul(size);
                let nested = (uses.inlined - uses.written).saturating_mul(size);
                let nested_budget =
                    if graph.edges(function).next().is_none() { LEAF_BUDGET } else { 0 };
                let multiplies = is_sparing && nested > nested_budget;
                let is_recursive = component.len() > 1 || graph.contains_edge(function, function);
                let copies = if is_recursive {
                    Copies::Recursive
                } else if added > INLINE_BUDGET || multiplies {
                    Copies::Shared
                } else {
                    plan.growth += added;
                    Copies::Inlined
                };
                let depth = uses.depth + usize::from(copies == Copies::Shared && multiplies);
                plan.depth = plan.depth.max(depth);
                plan.copies.insert(function, copies);
                for (_, callee, &sites) in graph.edges(function) {
                    let of_callee = all_uses.entry(callee).or_default();
                    of_callee.written += sites;
                    of_callee.inlined +=
                        sites * if copies == Copies::Inlined { uses.inlined } else { 1 };
                    of_callee.depth = of_callee.depth.max(depth);
                }
            }
        }
        plan
    }
}
