//! Finds out whether threads that wait for one another can be at different collectives.
//!
//! The predicated scheme walks the regions in order, and completes each collective when it gets there.
//! That is right if, wherever threads diverge, both ways lead to the same next collective, or one way
//! leads to none:
//!
//! ```text
//! if (tid < 5) return;   barrier;              // no conflict: one way has no barrier
//! if (tid < 5) barrier;  else barrier;         // a conflict: each arm waits for the other
//! ```
//!
//! A branch at which the next collective changes counts as a collective itself. So does the header of a
//! loop that holds one, since it tells one trip from the next.

use rustc_hash::FxHashMap;

use super::uniformity::{Uniformities, Uniformity};
use crate::ir::{Block, Cfg, Collective, Convergence, Function, IdMap, Loops, Op, Value, WarpOp};
use crate::ir::{Node, Structured};

/// Enough for the deepest nest of loops to settle.
const MAX_SWEEPS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Collective(Value),
    Header(Block),
    Branch(Block),
}

/// The next place, and the position of a collective at or after it.
type Next = Option<(Place, u32)>;

/// The position of a collective that threads may reach while others wait for them elsewhere. Only the
/// threads of one group of `walkers` count.
pub(crate) fn find_conflict(
    tree: &Structured,
    uniformity: &Uniformities,
    walkers: Uniformity,
) -> Option<u32> {
    let function = &tree.function;
    let cfg = Cfg::new(function);
    let mut survey =
        Survey { function, loops: Loops::new(function, &cfg), cfg, branches: FxHashMap::default() };
    survey.note_branches(&tree.body, uniformity);
    let is_barrier =
        |value: Value| matches!(function[value].op, Op::Collective(Collective::Barrier(_)));
    // No warp collective can complete across a barrier, and those of an `activemask` are together already.
    let may_be_apart = |value: Value| match function[value].op {
        Op::Collective(Collective::Warp(_, Convergence::Members)) => {
            function[function[value].args[0]].op
                != Op::Collective(Collective::Warp(WarpOp::Ballot, Convergence::Converged))
        }
        _ => false,
    };
    survey
        .conflict(walkers, is_barrier, |_| false)
        .or_else(|| survey.conflict(Uniformity::Warp, may_be_apart, is_barrier))
}

struct Survey<'a> {
    function: &'a Function,
    cfg: Cfg,
    loops: Loops,
    branches: FxHashMap<Block, Uniformity>,
}

impl Survey<'_> {
    fn note_branches(&mut self, nodes: &[Node], uniformity: &Uniformities) {
        for node in nodes {
            match node {
                Node::If { condition, arms, origin } => {
                    self.branches.extend(origin.map(|block| (block, uniformity[*condition])));
                    arms.iter().for_each(|arm| self.note_branches(arm, uniformity));
                }
                Node::Loop(body) => self.note_branches(body, uniformity),
                _ => {}
            }
        }
    }

    /// `together` is the group of threads that the wanted collectives wait for.
    fn conflict(
        &self,
        together: Uniformity,
        is_wanted: impl Fn(Value) -> bool,
        separates: impl Fn(Value) -> bool,
    ) -> Option<u32> {
        let function = self.function;
        let mut fixed: IdMap<Block, Option<Next>> = function.blocks.table(None);
        for &block in &self.cfg.order {
            let insts = || function[block].insts.iter().copied();
            let first = insts().find(|&value| is_wanted(value) || separates(value));
            fixed[block] = first.map(|value| {
                is_wanted(value).then(|| (Place::Collective(value), function[value].position))
            });
            if let Some(collective) = insts().find(|&value| is_wanted(value)) {
                for header in self.loops.around(block) {
                    fixed[header].get_or_insert(Some((
                        Place::Header(header),
                        function[collective].position,
                    )));
                }
            }
        }
        let mut next: IdMap<Block, Next> = function.blocks.table(None);
        fixed.iter().for_each(|(block, fixed)| next[block] = fixed.flatten());
        for _ in 0..MAX_SWEEPS {
            let (mut changed, mut conflict) = (false, None);
            for &block in self.cfg.order.iter().rev() {
                let mut ways = function[block].end.edges().iter().filter_map(|edge| next[edge.to]);
                let after = match (ways.next(), ways.next()) {
                    (Some(one), Some(other)) if one.0 != other.0 => {
                        let position = one.1.min(other.1);
                        conflict = if self.branches[&block] > together {
                            Some(position)
                        } else {
                            conflict
                        };
                        Some((Place::Branch(block), position))
                    }
                    (only, _) => only,
                };
                let found = fixed[block].unwrap_or(after);
                changed |= std::mem::replace(&mut next[block], found) != found;
            }
            if !changed {
                return conflict;
            }
        }
        function.placed().find(|&(value, _)| is_wanted(value)).map(|(_, inst)| inst.position)
    }
}
