//! Predecessors, dominators and an order for the blocks of a function.

use smallvec::SmallVec;

use super::{Block, Function, IdMap};

const UNREACHED: u32 = u32::MAX;

pub(crate) struct Cfg {
    /// The reachable blocks. Each is followed at once by those that it dominates, and in a
    /// reducible graph only edges to loop headers lead backward.
    pub(crate) order: Vec<Block>,
    /// Reachable predecessors, once for each edge.
    pub(crate) predecessors: IdMap<Block, SmallVec<[Block; 2]>>,
    /// The entry has itself.
    pub(crate) dominator: IdMap<Block, Block>,
    /// The places in `order` of each block, and of the end of what it dominates.
    extent: IdMap<Block, (u32, u32)>,
}

impl Cfg {
    pub(crate) fn new(function: &Function) -> Self {
        let by_flow = reverse_postorder(function);
        let mut predecessors = function.blocks.table(SmallVec::new());
        for &block in &by_flow {
            for edge in function[block].end.edges() {
                predecessors[edge.to].push(block);
            }
        }
        let dominator = dominators(&by_flow, &predecessors);

        let mut size = function.blocks.table(1);
        for &block in by_flow[1..].iter().rev() {
            size[dominator[block]] += size[block];
        }
        let mut extent = function.blocks.table((UNREACHED, 0));
        let mut next_child = function.blocks.table(1);
        let mut order = by_flow.clone();
        extent[Block::entry()] = (0, size[Block::entry()]);
        for &block in &by_flow[1..] {
            let place = next_child[dominator[block]];
            next_child[dominator[block]] += size[block];
            next_child[block] = place + 1;
            extent[block] = (place, place + size[block]);
            order[place as usize] = block;
        }
        Self { order, predecessors, dominator, extent }
    }

    pub(crate) fn is_reachable(&self, block: Block) -> bool {
        self.extent[block].0 != UNREACHED
    }

    /// The block's index in `order`.
    pub(crate) fn place(&self, block: Block) -> u32 {
        self.extent[block].0
    }

    /// Whether an edge leads backward in `order`, as one of every cycle does.
    pub(crate) fn retreats(&self, from: Block, to: Block) -> bool {
        self.place(to) <= self.place(from)
    }

    pub(crate) fn has_cycle(&self) -> bool {
        self.order
            .iter()
            .any(|&to| self.predecessors[to].iter().any(|&from| self.retreats(from, to)))
    }

    /// A block dominates itself.
    pub(crate) fn dominates(&self, above: Block, below: Block) -> bool {
        let (start, end) = self.extent[above];
        (start..end).contains(&self.place(below))
    }
}

fn reverse_postorder(function: &Function) -> Vec<Block> {
    let mut seen = function.blocks.table(false);
    let mut order = Vec::new();
    let mut path = vec![(Block::entry(), function[Block::entry()].end.edges().iter())];
    while let Some((block, edges)) = path.last_mut() {
        match edges.next() {
            Some(edge) if std::mem::replace(&mut seen[edge.to], true) => {}
            Some(edge) => path.push((edge.to, function[edge.to].end.edges().iter())),
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

/// Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm".
fn dominators(
    by_flow: &[Block],
    predecessors: &IdMap<Block, SmallVec<[Block; 2]>>,
) -> IdMap<Block, Block> {
    let mut rank = predecessors.table(UNREACHED);
    for (index, &block) in by_flow.iter().enumerate() {
        rank[block] = index as u32;
    }
    let mut above = vec![UNREACHED; by_flow.len()];
    above[0] = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (index, &block) in by_flow.iter().enumerate().skip(1) {
            // Latest first: a long run of early exits then climbs the tree once, not once each.
            let known = predecessors[block].iter().rev().map(|&from| rank[from]);
            let common =
                known.filter(|&from| above[from as usize] != UNREACHED).reduce(|mut a, mut b| {
                    while a != b {
                        let lower = if a > b { &mut a } else { &mut b };
                        *lower = above[*lower as usize];
                    }
                    a
                });
            let common = common.unwrap_or(UNREACHED);
            changed |= std::mem::replace(&mut above[index], common) != common;
        }
    }
    let mut dominator = predecessors.table(Block::entry());
    for (&block, &above) in by_flow.iter().zip(&above) {
        dominator[block] = by_flow[above as usize];
    }
    dominator
}
