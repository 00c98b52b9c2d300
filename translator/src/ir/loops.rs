//! The natural loops of a function, each named by its header.

use super::{Block, Cfg, Function, IdMap};

pub(crate) struct Loops {
    /// The innermost loop that holds each block. A header is in its own.
    pub(crate) innermost: IdMap<Block, Option<Block>>,
    /// For a header, the loop round its own.
    pub(crate) parent: IdMap<Block, Option<Block>>,
    /// Outer loops come before those inside them.
    pub(crate) headers: Vec<Block>,
}

impl Loops {
    pub(crate) const MAX_DEPTH: usize = 12;

    /// Cycles with several entries are not found.
    pub(crate) fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut loops = Self {
            innermost: function.blocks.table(None),
            parent: function.blocks.table(None),
            headers: Vec::new(),
        };
        // For a block, the header of some loop round it; followed to the end, the outermost so far.
        let mut above: IdMap<Block, Option<Block>> = function.blocks.table(None);
        for &header in cfg.order.iter().rev() {
            let mut pending: Vec<Block> = cfg.predecessors[header]
                .iter()
                .copied()
                .filter(|&from| cfg.dominates(header, from))
                .collect();
            if pending.is_empty() {
                continue;
            }
            loops.headers.push(header);
            loops.innermost[header] = Some(header);
            while let Some(mut block) = pending.pop() {
                while let Some(next) = above[block] {
                    above[block] = above[next].or(Some(next));
                    block = next;
                }
                if block != header {
                    above[block] = Some(header);
                    let link = if loops.is_header(block) {
                        &mut loops.parent
                    } else {
                        &mut loops.innermost
                    };
                    link[block] = Some(header);
                    pending.extend(&cfg.predecessors[block]);
                }
            }
        }
        loops.headers.reverse();
        loops
    }

    /// The loops, unless a cycle has several entries or they nest deeper than [`Self::MAX_DEPTH`].
    pub(crate) fn if_tame(function: &Function, cfg: &Cfg) -> Option<Self> {
        let has_one_entry = |&to: &Block| {
            cfg.predecessors[to]
                .iter()
                .all(|&from| !cfg.retreats(from, to) || cfg.dominates(to, from))
        };
        let loops = cfg.order.iter().all(has_one_entry).then(|| Self::new(function, cfg))?;
        let is_shallow =
            loops.headers.iter().all(|&header| loops.around(header).nth(Self::MAX_DEPTH).is_none());
        is_shallow.then_some(loops)
    }

    pub(crate) fn is_header(&self, block: Block) -> bool {
        self.innermost[block] == Some(block)
    }

    /// The loops that hold a block, innermost first.
    pub(crate) fn around(&self, block: Block) -> impl Iterator<Item = Block> {
        std::iter::successors(self.innermost[block], |&header| self.parent[header])
    }

    pub(crate) fn contains(&self, header: Block, block: Block) -> bool {
        self.around(block).any(|other| other == header)
    }
}
