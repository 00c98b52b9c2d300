//! Makes the whole block reach every collective.
//!
//! A region that holds a collective, and that threads may not enter together, is walked by all of them.
//! A variable says which are *active* there; the code between collectives runs under it, and a loop
//! goes round while any thread is active. Each collective becomes an `Op::Predicated` on that flag.
//! Where subgroups stay together, a warp walks by itself through a region that holds no barrier.
//!
//! ```text
//! if (c) { a(); barrier; b(); }     becomes     if (c) a();  barrier(active = c);  if (c) b();
//! ```

use rustc_hash::FxHashSet;

use crate::analysis::early_exits::holds_barrier;
use crate::analysis::uniformity::{Uniformities, Uniformity, break_uniformity};
use crate::ir::*;
use crate::passes::optimize::{demote_undominated, simplify, vars_to_values};

/// Predicates each collective on true, for a kernel in which none is divergent.
pub(super) fn all_active(mut function: Function) -> Function {
    let always = function.create(Op::Const(1), Ty::Bool, &[], 0);
    for value in function.insts.ids() {
        if let Op::Collective(collective) = function[value].op {
            function.insts[value].op = Op::Predicated(collective);
            function.insts[value].args.push(always);
        }
    }
    function
}

/// The threads that must reach a barrier together, and those that must reach a warp operation so.
#[derive(Clone, Copy)]
pub(super) struct Walkers {
    pub(super) barriers: Uniformity,
    pub(super) warp_operations: Uniformity,
}

/// The position of the first collective that is not reached by all whom it needs.
pub(super) fn first_divergent(
    tree: &Structured,
    uniformity: &Uniformities,
    walkers: Walkers,
) -> Option<u32> {
    let needs = Needs { uniformity, walkers };
    tree.body.iter().find_map(|node| needs.divergent(&tree.function, node, Uniformity::Block))
}

#[derive(Clone, Copy)]
struct Needs<'a> {
    uniformity: &'a Uniformities,
    walkers: Walkers,
}

impl Needs<'_> {
    /// `context` is how uniformly threads reach the node.
    fn divergent(self, function: &Function, node: &Node, context: Uniformity) -> Option<u32> {
        let within = |nodes: &[Node], control: Uniformity| {
            nodes.iter().find_map(|node| self.divergent(function, node, context.max(control)))
        };
        match node {
            Node::Inst(value) => match function[*value].op.collective() {
                Some(Collective::Warp(..)) => {
                    (context > self.walkers.warp_operations).then_some(function[*value].position)
                }
                Some(Collective::Barrier(_)) => {
                    (context > self.walkers.barriers).then_some(function[*value].position)
                }
                None => None,
            },
            Node::If { condition, arms, .. } => {
                arms.iter().find_map(|arm| within(arm, self.uniformity[*condition]))
            }
            Node::Loop(body) => {
                within(body, break_uniformity(body, self.uniformity).unwrap_or(Uniformity::Block))
            }
            Node::Break => None,
        }
    }
}

/// What `Break` does.
#[derive(Clone, Copy)]
enum Leave {
    To(Block),
    /// The loop is predicated: the thread becomes inactive, and skips to this block.
    Idle(Block),
}

struct Flattener<'a> {
    b: Builder,
    needs: Needs<'a>,
    active: Var,
    /// The values that are computed under the flag. Pure operations on others need no guard.
    guarded: FxHashSet<Value>,
}

pub(super) fn predicate(tree: Structured, uniformity: &Uniformities, walkers: Walkers) -> Function {
    let mut function = all_active(tree.function);
    function.blocks = IdMap::default();
    function.add_block();
    let mut b = Builder::resume(function);
    let active = b.add_var(Ty::Bool);
    let mut flattener = Flattener {
        b,
        needs: Needs { uniformity, walkers },
        active,
        guarded: FxHashSet::default(),
    };
    flattener.walk(&tree.body, Uniformity::Block, None);
    let mut function = flattener.b.function;
    demote_undominated(&mut function);
    vars_to_values(&mut function);
    simplify(function)
}

/// A branch that all the walkers take alike stays a real one.
fn among(together: Uniformity, control: Uniformity) -> Uniformity {
    if control <= together { Uniformity::Block } else { control }
}

/// Whether `truth` holds in any thread of the block, or of the warp.
pub(super) fn any_of(b: &mut Builder, group: Uniformity, truth: Value) -> Value {
    let (zero, all, always) = (b.word(0), b.word(u32::MAX), b.boolean(true));
    if group == Uniformity::Block {
        let any = Op::Predicated(Collective::Barrier(BarrierKind::Any));
        return b.push(any, Ty::Bool, &[zero, zero, truth, always]);
    }
    let ballot = Op::Predicated(Collective::Warp(WarpOp::Ballot, Convergence::Aligned));
    let lanes = b.push(ballot, Ty::B32, &[all, truth, always]);
    b.ne(lanes, 0)
}

impl Flattener<'_> {
    fn go_on_in(&mut self, block: Block) {
        self.b.jump(block, &[]);
        self.b.switch_to(block);
    }

    fn branch(&mut self, condition: Value, mut arm: impl FnMut(&mut Self, usize, Block)) {
        let [then, otherwise, join] = [(); 3].map(|()| self.b.add_block());
        self.b.end(Terminator::Branch(condition, [then.into(), otherwise.into()]));
        for (index, block) in [then, otherwise].into_iter().enumerate() {
            self.b.switch_to(block);
            arm(self, index, join);
            self.b.jump(join, &[]);
        }
        self.b.switch_to(join);
    }

    fn repeat(&mut self, body: impl FnOnce(&mut Self, Block)) {
        let [header, after] = [(); 2].map(|()| self.b.add_block());
        self.go_on_in(header);
        body(self, after);
        self.b.jump(header, &[]);
        self.b.switch_to(after);
    }

    /// Copies nodes as they are.
    fn copy(&mut self, nodes: &[Node], leave: Option<Leave>) {
        for node in nodes {
            match (node, leave) {
                (Node::Inst(value), _) => self.b.place(*value),
                (Node::If { condition, arms, .. }, _) => {
                    self.branch(*condition, |this, arm, _| this.copy(&arms[arm], leave))
                }
                (Node::Loop(body), _) => {
                    self.repeat(|this, after| this.copy(body, Some(Leave::To(after))))
                }
                (Node::Break, Some(Leave::To(block) | Leave::Idle(block))) => {
                    if let Some(Leave::Idle(_)) = leave {
                        let no = self.b.boolean(false);
                        self.b.set(self.active, no);
                    }
                    self.b.jump(block, &[]);
                    let unreached = self.b.add_block();
                    self.b.switch_to(unreached);
                }
                (Node::Break, None) => unreachable!("a break stands in a loop"),
            }
        }
    }

    /// Emits nodes for the whole block. At `Uniformity::Block` all threads are active, and the loop round
    /// them, if any, is a real one that ends at `after_loop`.
    fn walk(&mut self, nodes: &[Node], context: Uniformity, after_loop: Option<Block>) {
        let mut start = 0;
        for (index, node) in nodes.iter().enumerate() {
            if self.needs.divergent(&self.b.function, node, context).is_none() {
                continue;
            }
            self.run(&nodes[start..index], context, after_loop);
            start = index + 1;
            let together = match holds_barrier(&self.b.function, std::slice::from_ref(node)) {
                true => self.needs.walkers.barriers,
                false => self.needs.walkers.warp_operations,
            };
            match node {
                Node::Inst(value) => {
                    let active = self.b.get(self.active);
                    self.b.function.insts[*value]
                        .args
                        .last_mut()
                        .into_iter()
                        .for_each(|flag| *flag = active);
                    self.b.place(*value);
                }
                Node::If { condition, arms, .. } => {
                    self.walk_if(*condition, arms, [context, together], after_loop)
                }
                Node::Loop(body) => self.walk_loop(body, [context, together]),
                Node::Break => unreachable!("a break is no collective"),
            }
        }
        self.run(&nodes[start..], context, after_loop);
    }

    /// Emits nodes that only the active threads need reach.
    fn run(&mut self, nodes: &[Node], context: Uniformity, after_loop: Option<Block>) {
        if context == Uniformity::Block {
            return self.copy(nodes, after_loop.map(Leave::To));
        }
        let mut rest = Vec::new();
        for node in nodes {
            match *node {
                Node::Inst(value) if self.is_free(value) => self.b.place(value),
                Node::Inst(value) => {
                    self.guarded.insert(value);
                    rest.push(node);
                }
                _ => rest.push(node),
            }
        }
        if !rest.is_empty() {
            let active = self.b.get(self.active);
            self.branch(active, |this, arm, join| {
                rest.iter().filter(|_| arm == 0).for_each(|node| {
                    this.copy(std::slice::from_ref(node), Some(Leave::Idle(join)))
                });
            });
            self.guarded.clear();
        }
    }

    /// Keeping lane arithmetic out of the guard lets later passes see through it.
    fn is_free(&self, value: Value) -> bool {
        let inst = &self.b.function[value];
        matches!(inst.op, Op::Scalar(_) | Op::Part(_))
            && !inst.args.iter().any(|arg| self.guarded.contains(arg))
    }

    fn active_in(&mut self, context: Uniformity) -> Value {
        if context == Uniformity::Block { self.b.boolean(true) } else { self.b.get(self.active) }
    }

    fn walk_if(
        &mut self,
        condition: Value,
        arms: &[Vec<Node>; 2],
        [context, together]: [Uniformity; 2],
        after_loop: Option<Block>,
    ) {
        let inner = context.max(among(together, self.needs.uniformity[condition]));
        if inner == Uniformity::Block {
            return self.branch(condition, |this, arm, _| this.walk(&arms[arm], inner, after_loop));
        }
        let (before, opposite) = (self.active_in(context), self.b.not(condition));
        let mut ways =
            [(&arms[0], self.b.and(before, condition)), (&arms[1], self.b.and(before, opposite))];
        // Threads that only exit do so first: a collective waits for that.
        let function = &self.b.function;
        ways.sort_by_key(|(arm, _)| {
            let has_collective =
                arm.iter().any(|node| self.needs.divergent(function, node, inner).is_some());
            (holds_barrier(function, arm), has_collective)
        });
        let mut still_active = self.b.boolean(false);
        for (arm, active) in ways {
            self.b.set(self.active, active);
            self.walk(arm, inner, None);
            let active = self.b.get(self.active);
            still_active = self.b.or(active, still_active);
        }
        let breaks = arms.iter().any(|arm| break_uniformity(arm, self.needs.uniformity).is_some());
        self.b.set(self.active, if breaks { still_active } else { before });
    }

    fn walk_loop(&mut self, body: &[Node], [context, together]: [Uniformity; 2]) {
        let control = break_uniformity(body, self.needs.uniformity).unwrap_or(Uniformity::Block);
        let inner = context.max(among(together, control));
        if inner == Uniformity::Block {
            return self.repeat(|this, after| this.walk(body, inner, Some(after)));
        }
        let before = self.active_in(context);
        self.b.set(self.active, before);
        self.repeat(|this, after| {
            this.walk(body, inner, None);
            let b = &mut this.b;
            let active = b.get(this.active);
            let any = any_of(b, together, active);
            let none = b.not(any);
            b.leave_if(none, after.into());
        });
        self.b.set(self.active, before);
    }
}
