//! Finds, for each value, which of the threads that compute it together get the same result.
//!
//! A variable also differs among threads that take different ways through the regions that hold a
//! write of it, but not all its uses. The threads still in a loop are on the same trip, so a loop
//! counts only for a variable that is read outside it.

use crate::front::Kernel;
use crate::ir::{
    Collective, Convergence, Function, IdMap, Input, Op, Order, Scalar, Space, Value, Var, WarpOp,
};
use crate::ir::{Node, Structured};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Uniformity {
    Block,
    Warp,
    /// The same in a warp but for its low five bits, as the thread's index is.
    AboveLane,
    Thread,
}

pub(crate) type Uniformities = IdMap<Value, Uniformity>;

/// The level at which threads agree on whether to take a `Break` among these nodes, if there is one.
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
        vars: function.vars.table(Uniformity::Block),
        extents,
        open: Vec::new(),
        next_region: 0,
        warp: if kernel.max_threads() <= 32 { Uniformity::Block } else { Uniformity::Warp },
        changed: true,
    };
    for (value, _) in
        function.insts.iter().filter(|(_, inst)| inst.op == Op::Input(Input::ThreadIndex))
    {
        analysis.uniformity[value] = Uniformity::AboveLane;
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
    /// The level at which threads agree to be in it.
    control: Uniformity,
}

struct Analysis<'a> {
    function: &'a Function,
    uniformity: Uniformities,
    vars: IdMap<Var, Uniformity>,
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
        let (found, known) = match inst.op {
            Op::Set(var) => {
                let regions =
                    self.open.iter().filter(|region| self.extents.tell_apart(region, var));
                (
                    regions
                        .map(|region| region.control)
                        .fold(self.uniformity[inst.args[0]], Uniformity::max),
                    &mut self.vars[var],
                )
            }
            Op::Get(var) => (self.vars[var], &mut self.uniformity[value]),
            _ => (self.of_result(value), &mut self.uniformity[value]),
        };
        self.changed |= found > *known;
        *known = found.max(*known);
    }

    fn of_result(&self, value: Value) -> Uniformity {
        let inst = &self.function[value];
        let of_operands = |args: &[Value]| match args.iter().map(|&arg| self.uniformity[arg]).max()
        {
            Some(Uniformity::AboveLane) => Uniformity::Thread,
            level => level.unwrap_or(Uniformity::Block),
        };
        match inst.op {
            Op::Scalar(op) => {
                self.of_lane_arithmetic(op, &inst.args).unwrap_or_else(|| of_operands(&inst.args))
            }
            Op::Load(access) if access.order == Order::Weak && access.space != Space::Local => {
                of_operands(&inst.args)
            }
            Op::Collective(Collective::Barrier(_)) => Uniformity::Block,
            Op::Collective(Collective::Warp(op, Convergence::Members | Convergence::Aligned))
                if self.function.as_constant(inst.args[0]) == Some(u32::MAX.into()) =>
            {
                match op {
                    WarpOp::Exchange { words, .. } => {
                        of_operands(&inst.args[1 + usize::from(words)..]).max(self.warp)
                    }
                    _ => self.warp,
                }
            }
            op if op.is_pure() => of_operands(&inst.args),
            _ => Uniformity::Thread,
        }
    }

    /// Arithmetic that drops or keeps the lane in an `AboveLane` value, as in `tid / 32` and `tid < 64`.
    fn of_lane_arithmetic(&self, op: Scalar, args: &[Value]) -> Option<Uniformity> {
        use Scalar::*;
        let &[first, second] = args else { return None };
        let is_first = self.uniformity[first] == Uniformity::AboveLane;
        let (index, other) = if is_first { (first, second) } else { (second, first) };
        if self.uniformity[index] != Uniformity::AboveLane
            || self.uniformity[other] > Uniformity::Warp
        {
            return None;
        }
        let constant = self.function.as_constant(other);
        let (starts_warp, ends_warp) = (
            self.function[other].known.low_zeros() >= 5,
            constant.is_some_and(|bits| bits & 31 == 31),
        );
        let drops_lane = match op {
            ShrU | ShrS => is_first && constant.is_some_and(|amount| amount >= 5),
            DivU => is_first && starts_warp,
            And => starts_warp,
            LtU | LtS => {
                if is_first {
                    starts_warp
                } else {
                    ends_warp
                }
            }
            LeU | LeS => {
                if is_first {
                    ends_warp
                } else {
                    starts_warp
                }
            }
            _ => false,
        };
        let keeps_lane = matches!(op, And | Or | Xor)
            || (starts_warp && (op == Add || (op == RemU && is_first)));
        drops_lane.then_some(self.warp).or(keeps_lane.then_some(Uniformity::AboveLane))
    }
}
