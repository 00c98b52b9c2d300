//! Uniformity: for each value, which of the threads that compute it together get the same result.
//!
//! A value is as uniform as its least uniform operand, unless its lane bits prove more. A variable also
//! differs among threads that take different ways through the regions that hold a write of it, but not
//! all its uses:
//!
//! ```text
//! if tid < 5 { x = 1 } else { x = 2 }    // x is divergent, though 1 and 2 are uniform
//! loop { i += 1; if i > tid break }      // i is uniform inside the loop, and divergent after it
//! ```
//!
//! The threads still in a loop are on the same trip, so a loop counts only for a variable that is read
//! outside it.

use super::lanes::LaneBits;
use crate::front::Kernel;
use crate::ir::{
    Collective, Convergence, Function, IdMap, Input, Op, Order, Space, Value, Var, WarpOp,
};
use crate::ir::{Node, Structured};

/// The largest group of threads that is sure to agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Uniformity {
    Block,
    Warp,
    /// Divergent.
    Thread,
}

pub(crate) type Uniformities = IdMap<Value, Uniformity>;

/// How uniformly threads decide whether to take a `Break` among these nodes, if there is one.
pub(crate) fn break_uniformity(nodes: &[Node], uniformity: &Uniformities) -> Option<Uniformity> {
    let of_node = |node: &Node| match node {
        Node::Break => Some(Uniformity::Block),
        Node::If { condition, arms, .. } => Some(
            arms.iter()
                .filter_map(|arm| break_uniformity(arm, uniformity))
                .max()?
                .max(uniformity[*condition]),
        ),
        _ => None,
    };
    nodes.iter().filter_map(of_node).max()
}

/// For each instruction, the largest group of threads that is sure to reach it together.
pub(crate) fn find_reach(tree: &Structured, uniformity: &Uniformities) -> Uniformities {
    let mut reach = tree.function.insts.table(Uniformity::Block);
    let mut pending = vec![(&tree.body, Uniformity::Block)];
    while let Some((nodes, context)) = pending.pop() {
        for node in nodes {
            match node {
                Node::Inst(value) => reach[*value] = context,
                Node::If { condition, arms, .. } => pending
                    .extend(arms.iter().map(|arm| (arm, context.max(uniformity[*condition])))),
                Node::Loop(body) => {
                    let control = break_uniformity(body, uniformity).unwrap_or(Uniformity::Block);
                    pending.push((body, context.max(control)));
                }
                Node::Break => {}
            }
        }
    }
    reach
}

pub(crate) fn find_uniformity(kernel: &Kernel, tree: &Structured) -> Uniformities {
    let function = &tree.function;
    let mut extents = Extents {
        ends: Vec::new(),
        uses: function.vars.table(NOWHERE),
        reads: function.vars.table(NOWHERE),
    };
    extents.visit(function, &tree.body);
    let mut analysis = Analysis {
        function,
        uniformity: function.insts.table(Uniformity::Block),
        varying: function.insts.table(0),
        vars: function.vars.table((Uniformity::Block, 0)),
        extents,
        open: Vec::new(),
        next_region: 0,
        warp: if kernel.max_threads() <= 32 { Uniformity::Block } else { Uniformity::Warp },
        changed: true,
    };
    for (value, _) in
        function.insts.iter().filter(|(_, inst)| inst.op == Op::Input(Input::ThreadIndex))
    {
        analysis.uniformity[value] = Uniformity::Thread;
        analysis.varying[value] = LaneBits::THREAD_INDEX.varying;
    }
    while std::mem::take(&mut analysis.changed) {
        analysis.next_region = 0;
        analysis.visit(&tree.body, Uniformity::Block, false);
    }
    analysis.uniformity
}

/// The first and the last of some regions, which are numbered as they open.
type Extent = (usize, usize);

const NOWHERE: Extent = (usize::MAX, 0);

/// Where each variable is used, and where it is read.
struct Extents {
    /// For each region, the first one after those inside it.
    ends: Vec<usize>,
    uses: IdMap<Var, Extent>,
    reads: IdMap<Var, Extent>,
}

impl Extents {
    fn visit(&mut self, function: &Function, nodes: &[Node]) {
        let region = self.ends.len();
        self.ends.push(0);
        let widen =
            |(first, last): &mut Extent| (*first, *last) = (region.min(*first), region.max(*last));
        for node in nodes {
            match node {
                Node::Inst(value) => match function[*value].op {
                    Op::Get(var) => {
                        [&mut self.uses[var], &mut self.reads[var]].into_iter().for_each(widen)
                    }
                    Op::Set(var) => widen(&mut self.uses[var]),
                    _ => {}
                },
                Node::If { arms, .. } => arms.iter().for_each(|arm| self.visit(function, arm)),
                Node::Loop(body) => self.visit(function, body),
                Node::Break => {}
            }
        }
        self.ends[region] = self.ends.len();
    }

    /// Whether threads that take different ways through a region can then see a variable differ.
    fn tell_apart(&self, region: &Region, var: Var) -> bool {
        let (first, last) = if region.is_loop { self.reads[var] } else { self.uses[var] };
        first < region.number || last >= self.ends[region.number]
    }
}

struct Region {
    number: usize,
    is_loop: bool,
    /// How uniformly threads decide to be in it.
    control: Uniformity,
}

struct Analysis<'a> {
    function: &'a Function,
    uniformity: Uniformities,
    /// The bits of each value that may differ within a warp.
    varying: IdMap<Value, u64>,
    vars: IdMap<Var, (Uniformity, u64)>,
    extents: Extents,
    open: Vec<Region>,
    next_region: usize,
    /// What holds of a value that a warp agrees on.
    warp: Uniformity,
    changed: bool,
}

impl Analysis<'_> {
    fn visit(&mut self, nodes: &[Node], control: Uniformity, is_loop: bool) {
        self.open.push(Region { number: self.next_region, is_loop, control });
        self.next_region += 1;
        for node in nodes {
            match node {
                Node::Inst(value) => self.inst(*value),
                Node::If { condition, arms, .. } => {
                    arms.iter().for_each(|arm| self.visit(arm, self.uniformity[*condition], false))
                }
                Node::Loop(body) => self.visit(
                    body,
                    break_uniformity(body, &self.uniformity).unwrap_or(Uniformity::Block),
                    true,
                ),
                Node::Break => {}
            }
        }
        self.open.pop();
    }

    fn inst(&mut self, value: Value) {
        let inst = &self.function[value];
        let all_or_none = |uniformity| if uniformity == Uniformity::Thread { u64::MAX } else { 0 };
        let (found, varying) = match inst.op {
            Op::Set(var) => {
                let regions =
                    self.open.iter().filter(|region| self.extents.tell_apart(region, var));
                let control =
                    regions.map(|region| region.control).fold(Uniformity::Block, Ord::max);
                let (old, written) = (self.vars[var], inst.args[0]);
                // A variable keeps the lane's bits or none, so that a loop settles in few sweeps.
                let varying = match old.1 | self.varying[written] | all_or_none(control) {
                    lane @ ..32 => lane,
                    _ => u64::MAX,
                };
                self.vars[var] = (old.0.max(control).max(self.uniformity[written]), varying);
                self.changed |= self.vars[var] != old;
                return;
            }
            Op::Get(var) => self.vars[var],
            Op::Scalar(op) => {
                let of_operand = |arg| LaneBits { varying: self.varying[arg], own: 0 };
                match LaneBits::of_scalar(self.function, op, inst, of_operand).varying {
                    0 => match self.of_result(value) {
                        Uniformity::Thread => (self.warp, 0),
                        others => (others, 0),
                    },
                    varying => (Uniformity::Thread, varying),
                }
            }
            _ => {
                let found = self.of_result(value);
                (found, all_or_none(found))
            }
        };
        self.changed |= found > self.uniformity[value] || varying & !self.varying[value] != 0;
        self.uniformity[value] = found.max(self.uniformity[value]);
        self.varying[value] |= varying;
    }

    fn of_result(&self, value: Value) -> Uniformity {
        let inst = &self.function[value];
        let of_operands = |args: &[Value]| {
            args.iter().map(|&arg| self.uniformity[arg]).fold(Uniformity::Block, Ord::max)
        };
        match (inst.op, inst.op.collective()) {
            (Op::Load(access), _)
                if access.order == Order::Weak && access.space != Space::Local =>
            {
                of_operands(&inst.args)
            }
            (_, Some(Collective::Barrier(_))) => Uniformity::Block,
            (_, Some(Collective::Warp(op, Convergence::Members | Convergence::Aligned)))
                if self.function.as_constant(inst.args[0]) == Some(u32::MAX.into()) =>
            {
                match op {
                    WarpOp::Exchange { words, .. } => {
                        of_operands(&inst.args[1 + usize::from(words)..]).max(self.warp)
                    }
                    _ => self.warp,
                }
            }
            (op, _) if op.is_pure() => of_operands(&inst.args),
            _ => Uniformity::Thread,
        }
    }
}
