//! Builds the tree for a reducible graph whose blocks have no parameters.
//!
//! Within one loop, with each inner loop taken as a single *step*, the steps form an acyclic graph.
//! A step with one way in goes inside the arm that leads to it. Any other follows its dominator,
//! under a flag that the edges to it set, or under none if no path passes it by. An edge out of a
//! loop is a `Break`, with a flag for each further loop that it leaves.

use rustc_hash::FxHashMap;

use super::Node;
use crate::ir::{Block, Cfg, Function, Id, Loops, Op, Terminator, Ty, Value, Var};

/// Below this depth all steps stand side by side, each under its flag. Some drivers ignore the
/// conditions of deeply nested branches.
const MAX_DEPTH: usize = 24;
/// The place of the end of a loop's body, or of the function.
const END: u32 = u32::MAX;

/// A block, or the whole loop that it heads.
#[derive(Clone, Copy, PartialEq)]
struct Step {
    block: Block,
    is_loop: bool,
}

#[derive(Clone, Default)]
struct Plan {
    /// The steps of the same loop that this one immediately dominates, in order.
    children: Vec<Step>,
    ways_in: u32,
    /// The furthest place that this step leads to, and that it or what it dominates does.
    reach: u32,
    reach_below: u32,
    /// Whether it is built where the edge to it is.
    inline: bool,
    flag: Option<Var>,
}

struct Structurer<'a> {
    function: &'a mut Function,
    cfg: &'a Cfg,
    loops: Loops,
    plans: Vec<Plan>,
    /// For a loop with an exit beyond its parent, the flag that says it was taken.
    leaves_parent: FxHashMap<Block, Var>,
    truth: [Value; 2],
}

pub(super) fn build(function: &mut Function, cfg: &Cfg) -> Vec<Node> {
    let truth = [0, 1].map(|bit| function.create(Op::Const(bit), Ty::Bool, &[], 0));
    let (loops, plans) =
        (Loops::new(function, cfg), vec![Plan::default(); 2 * function.blocks.len()]);
    let mut structurer =
        Structurer { function, cfg, loops, plans, leaves_parent: FxHashMap::default(), truth };
    structurer.survey();
    structurer.sequence(Step { block: Block::entry(), is_loop: false }, 0)
}

impl Structurer<'_> {
    fn plan(&mut self, step: Step) -> &mut Plan {
        &mut self.plans[2 * step.block.index() + usize::from(step.is_loop)]
    }

    /// The step that holds a block, among those of a loop round it.
    fn step_within(&self, level: Option<Block>, block: Block) -> Step {
        let inner = self.loops.around(block).take_while(|&header| Some(header) != level).last();
        Step { block: inner.unwrap_or(block), is_loop: inner.is_some() }
    }

    /// The loop in which an edge lands, and the step; none for an edge that goes round again.
    fn landing(&self, from: Block, to: Block) -> (Option<Block>, Option<Step>) {
        match self.loops.is_header(to) {
            true if self.cfg.dominates(to, from) => (Some(to), None),
            true => (self.loops.parent[to], Some(Step { block: to, is_loop: true })),
            false => (self.loops.innermost[to], Some(Step { block: to, is_loop: false })),
        }
    }

    fn survey(&mut self) {
        let cfg = self.cfg;
        for &from in &cfg.order {
            if matches!(self.function[from].end, Terminator::Return) {
                self.plan(Step { block: from, is_loop: false }).reach = END;
            }
            for index in 0..self.function[from].end.edges().len() {
                let to = self.function[from].end.edges()[index].to;
                let (level, target) = self.landing(from, to);
                let source = self.plan(self.step_within(level, from));
                source.reach = source.reach.max(target.map_or(END, |_| cfg.place(to)));
                target.into_iter().for_each(|target| self.plan(target).ways_in += 1);
                for header in self.loops_left(from, level).into_iter().rev().skip(1) {
                    self.leaves_parent
                        .entry(header)
                        .or_insert_with(|| self.function.vars.push(Ty::Bool));
                }
            }
        }
        for &block in cfg.order.iter().rev() {
            let steps = [false, true].map(|is_loop| Step { block, is_loop });
            for step in steps {
                let plan = self.plan(step);
                plan.children.reverse();
                plan.reach_below = plan.reach_below.max(plan.reach);
            }
            if let (true, (level, Some(step))) =
                (block != Block::entry(), self.landing(cfg.dominator[block], block))
            {
                let below = self.plan(step).reach_below;
                let parent = self.plan(self.step_within(level, cfg.dominator[block]));
                parent.children.push(step);
                parent.reach_below = parent.reach_below.max(below);
            }
        }
    }

    /// The loops round a block that are inside `level`, innermost first.
    fn loops_left(&self, from: Block, level: Option<Block>) -> Vec<Block> {
        self.loops.around(from).take_while(|&header| Some(header) != level).collect()
    }

    fn set(&mut self, flag: Var, truth: bool) -> Node {
        Node::Inst(self.function.create(
            Op::Set(flag),
            Ty::Unit,
            &[self.truth[usize::from(truth)]],
            0,
        ))
    }

    fn when(&mut self, flag: Var, then: Vec<Node>, nodes: &mut Vec<Node>) {
        let condition = self.function.create(Op::Get(flag), Ty::Bool, &[], 0);
        nodes.extend([
            Node::Inst(condition),
            Node::If { condition, arms: [then, Vec::new()], origin: None },
        ]);
    }

    fn add_flag(&mut self, step: Step, nodes: &mut Vec<Node>) {
        let flag = self.function.vars.push(Ty::Bool);
        self.plan(step).flag = Some(flag);
        nodes.push(self.set(flag, false));
    }

    /// A step, and all that it dominates in its loop.
    fn sequence(&mut self, first: Step, depth: usize) -> Vec<Node> {
        let mut nodes = Vec::new();
        let mut pending = vec![first];
        if depth >= MAX_DEPTH {
            pending = self.flatten(first, &mut nodes);
        }
        while let Some(step) = pending.pop() {
            if let (true, Some(flag)) = (step != first, self.plan(step).flag) {
                let guarded = self.sequence(step, depth + 1);
                self.when(flag, guarded, &mut nodes);
                continue;
            }
            self.place_children(step, &mut nodes, &mut pending);
            match step.is_loop {
                true => self.whole_loop(step.block, depth, &mut nodes),
                false => pending.extend(self.block(step.block, depth, &mut nodes)),
            }
        }
        nodes
    }

    /// Takes every step below `first` from its dominator, and gives them last first, with flags.
    fn flatten(&mut self, first: Step, nodes: &mut Vec<Node>) -> Vec<Step> {
        let (mut steps, mut pending) = (Vec::new(), vec![first]);
        while let Some(step) = pending.pop() {
            pending.extend(std::mem::take(&mut self.plan(step).children).into_iter().rev());
            if step != first {
                self.add_flag(step, nodes);
            }
            steps.push(step);
        }
        steps.reverse();
        steps
    }

    fn place_children(&mut self, step: Step, nodes: &mut Vec<Node>, pending: &mut Vec<Step>) {
        let (mut reach, start) = (self.plan(step).reach, pending.len());
        for child in std::mem::take(&mut self.plan(step).children) {
            if self.plan(child).ways_in == 1 && !step.is_loop {
                self.plan(child).inline = true;
            } else {
                if reach > self.cfg.place(child.block) {
                    self.add_flag(child, nodes);
                }
                pending.push(child);
            }
            reach = reach.max(self.plan(child).reach_below);
        }
        pending[start..].reverse();
    }

    fn whole_loop(&mut self, header: Block, depth: usize, nodes: &mut Vec<Node>) {
        let leaves_parent = self.leaves_parent.get(&header).copied();
        nodes.extend(leaves_parent.map(|flag| self.set(flag, false)));
        nodes.push(Node::Loop(self.sequence(Step { block: header, is_loop: false }, depth + 1)));
        if let Some(flag) = leaves_parent {
            self.when(flag, vec![Node::Break], nodes);
        }
    }

    /// Gives a step that goes on in the same sequence.
    fn block(&mut self, block: Block, depth: usize, nodes: &mut Vec<Node>) -> Option<Step> {
        nodes.extend(self.function[block].insts.iter().map(|&inst| Node::Inst(inst)));
        let (condition, targets) = match &self.function[block].end {
            Terminator::Return => return None,
            Terminator::Jump(edge) => return self.follow(block, edge.to, nodes),
            Terminator::Branch(condition, edges) => {
                (*condition, edges.each_ref().map(|edge| edge.to))
            }
        };
        let mut arms = [Vec::new(), Vec::new()];
        let mut inline = [0, 1].map(|arm| self.follow(block, targets[arm], &mut arms[arm]));
        let breaking = arms.iter().position(|arm| matches!(arm.last(), Some(Node::Break)));
        let goes_on = breaking.and_then(|arm| inline[1 - arm].take());
        for (arm, step) in arms.iter_mut().zip(inline) {
            arm.extend(step.into_iter().flat_map(|step| self.sequence(step, depth + 1)));
        }
        nodes.push(Node::If { condition, arms, origin: Some(block) });
        goes_on
    }

    /// Takes an edge. Gives its target, if that is to be built right here.
    fn follow(&mut self, from: Block, to: Block, nodes: &mut Vec<Node>) -> Option<Step> {
        let (level, target) = self.landing(from, to);
        if let Some(flag) = target.and_then(|target| self.plan(target).flag) {
            nodes.push(self.set(flag, true));
        }
        if let Some((_, inner)) = self.loops_left(from, level).split_last() {
            for header in inner {
                nodes.push(self.set(self.leaves_parent[header], true));
            }
            nodes.push(Node::Break);
        }
        target.filter(|&target| self.plan(target).inline)
    }
}
