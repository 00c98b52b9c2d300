//! Builds a function again, with some instructions replaced.
//!
//! On the way, everything is folded and shared again, blocks that cannot be reached are dropped,
//! and a block with one way in is joined to its predecessor.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::builder::Region;
use super::*;

/// What a pass does to each instruction.
pub(crate) trait Rewrite {
    /// The results to use for `old`, or `None` to copy it. `args` are its operands in the new
    /// function. The replacement may branch, as long as it goes on in one block.
    fn replace(&mut self, _b: &mut Builder, _old: Value, _args: &[Value]) -> Option<Values> {
        None
    }

    /// Whether an instruction or a block parameter is still wanted.
    fn keeps(&self, _old: Value) -> bool {
        true
    }

    /// The new type of a block parameter; its arguments are cut to fit.
    fn param_ty(&self, _param: Value, old: Ty) -> Ty {
        old
    }

    /// A value that a dropped block parameter always equals.
    fn same_as(&self, _param: Value) -> Option<Value> {
        None
    }
}

struct Rewriter<'a> {
    b: Builder,
    old: &'a Function,
    values: IdMap<Value, Option<Value>>,
    /// The results that replaced an operation with parts.
    parts: FxHashMap<Value, Values>,
    blocks: IdMap<Block, Option<Block>>,
    /// What is known of the arguments that each old parameter has been given so far.
    given: FxHashMap<Value, Known>,
}

/// Rewrites with a closure that gets the builder, the old instruction and its new operands.
pub(crate) fn rewrite(
    old: &Function,
    replace: impl FnMut(&mut Builder, Value, &[Value]) -> Option<Values>,
) -> Function {
    struct Closure<F>(F);
    impl<F: FnMut(&mut Builder, Value, &[Value]) -> Option<Values>> Rewrite for Closure<F> {
        fn replace(&mut self, b: &mut Builder, old: Value, args: &[Value]) -> Option<Values> {
            self.0(b, old, args)
        }
    }
    rewrite_with(old, &mut Closure(replace))
}

pub(crate) fn rewrite_with(old: &Function, pass: &mut impl Rewrite) -> Function {
    let cfg = Cfg::new(old);
    let mut rewriter = Rewriter {
        b: Builder::beside(old),
        old,
        values: old.insts.table(None),
        parts: FxHashMap::default(),
        blocks: old.blocks.table(None),
        given: FxHashMap::default(),
    };
    rewriter.blocks[Block::entry()] = Some(Block::entry());
    for &param in &old[Block::entry()].params {
        let new = rewriter.b.function.add_param(Block::entry(), old[param].ty);
        rewriter.define(param, new);
    }
    let mut dominating: Vec<(Block, Region)> = Vec::new();
    for &block in &cfg.order {
        let comes_round =
            cfg.predecessors[block].iter().any(|&from| cfg.place(from) >= cfg.place(block));
        // An edge that is still to come can enter an irreducible loop here.
        let entered_later = cfg.predecessors[block]
            .iter()
            .any(|&from| cfg.place(from) > cfg.place(block) && !cfg.dominates(block, from));
        if entered_later && rewriter.blocks[cfg.dominator[block]].is_some() {
            rewriter.declare(pass, block);
        }
        let Some(new) = rewriter.blocks[block] else { continue };
        while let Some((_, region)) = dominating.pop_if(|(above, _)| !cfg.dominates(*above, block))
        {
            rewriter.b.close(region);
        }
        dominating.push((block, rewriter.b.enter_dominated(new)));
        if !comes_round {
            rewriter.learn_params(block);
        }
        rewriter.copy_block(pass, &cfg, block);
    }
    rewriter.b.function
}

impl Rewriter<'_> {
    /// The new value for an old one that dominates this point.
    fn value(&mut self, pass: &mut impl Rewrite, old: Value) -> Value {
        if let Some(new) = self.values[old] {
            return new;
        }
        match pass.same_as(old) {
            Some(same) => self.values[old] = Some(self.value(pass, same)),
            None => self.copy_inst(pass, old),
        }
        let new = self.values[old].expect("a definition comes before its uses");
        if self.old[old].op.is_unpinned() && !self.b.function[new].op.is_unpinned() {
            // It is now computed in this block, which need not dominate its other uses.
            self.values[old] = None;
        }
        new
    }

    fn declare(&mut self, pass: &mut impl Rewrite, block: Block) -> Block {
        if let Some(new) = self.blocks[block] {
            return new;
        }
        let new = self.b.add_block();
        self.blocks[block] = Some(new);
        for &param in self.old[block].params.iter().filter(|&&param| pass.keeps(param)) {
            let new = self.b.function.add_param(new, pass.param_ty(param, self.old[param].ty));
            self.define(param, new);
        }
        new
    }

    fn learn_params(&mut self, block: Block) {
        for param in &self.old[block].params {
            if let (Some(known), Some(new)) = (self.given.remove(param), self.values[*param]) {
                self.b.assume(new, known);
            }
        }
    }

    fn define(&mut self, old: Value, new: Value) {
        self.values[old] = Some(new);
        if let Some(name) = self.old.names.get(&old) {
            self.b.function.names.entry(new).or_insert_with(|| name.clone());
        }
    }

    fn copy_block(&mut self, pass: &mut impl Rewrite, cfg: &Cfg, block: Block) {
        let old = self.old;
        for &inst in &old[block].insts {
            if pass.keeps(inst) {
                self.copy_inst(pass, inst);
            }
        }
        let condition = old[block].end.condition().map(|condition| self.value(pass, condition));
        let edges = old[block].end.edges();
        if old[block].position != 0 {
            self.b.position = old[block].position;
        }
        let only = match condition.map(|condition| self.b.as_constant(condition)) {
            None => edges.first(),
            Some(Some(truth)) => Some(&edges[usize::from(truth == 0)]),
            Some(None) => None,
        };
        match (only, condition) {
            (Some(edge), _) if cfg.predecessors[edge.to].len() == 1 => self.run_on(pass, edge),
            (Some(edge), _) => {
                let edge = self.copy_edge(pass, edge);
                self.b.end(Terminator::Jump(edge));
            }
            (None, Some(condition)) => {
                let [then, otherwise] = [0, 1].map(|index| self.copy_edge(pass, &edges[index]));
                self.b.branch_to(condition, then, otherwise);
            }
            (None, None) => self.b.end(Terminator::Return),
        }
    }

    /// Lets the edge's target continue the current block.
    fn run_on(&mut self, pass: &mut impl Rewrite, edge: &Edge) {
        self.blocks[edge.to] = Some(self.b.block());
        for (&param, &arg) in self.old[edge.to].params.iter().zip(&edge.args) {
            if pass.keeps(param) {
                let arg = self.value(pass, arg);
                self.values[param] =
                    Some(self.b.resize(arg, pass.param_ty(param, self.old[param].ty)));
            }
        }
    }

    fn copy_edge(&mut self, pass: &mut impl Rewrite, edge: &Edge) -> Edge {
        let to = self.declare(pass, edge.to);
        let mut args = Vec::new();
        for (&param, &arg) in self.old[edge.to].params.iter().zip(&edge.args) {
            if pass.keeps(param) {
                let arg = self.value(pass, arg);
                let arg = self.b.resize(arg, pass.param_ty(param, self.old[param].ty));
                let known = self.b.known(arg);
                self.given.entry(param).and_modify(|all| *all = all.either(known)).or_insert(known);
                args.push(arg);
            }
        }
        Edge { to, args }
    }

    fn copy_inst(&mut self, pass: &mut impl Rewrite, old: Value) {
        let inst = &self.old[old];
        if let Op::Part(part) = inst.op
            && let Some(parts) = self.parts.get(&inst.args[0])
        {
            return self.define(old, parts[usize::from(part)]);
        }
        let args: Values = inst.args.iter().map(|&arg| self.value(pass, arg)).collect();
        if !inst.op.is_unpinned() {
            self.b.position = inst.position;
        }
        let results = pass.replace(&mut self.b, old, &args).unwrap_or_else(|| {
            let new = self.b.push(inst.op, inst.ty, &args);
            if inst.op.is_unpinned() {
                self.b.assume(new, inst.known);
            }
            self.values[old] = Some(new);
            smallvec![]
        });
        match self.values[old].or(results.first().copied().filter(|_| inst.ty != Ty::Unit)) {
            Some(new) => self.define(old, new),
            None if results.is_empty() => {}
            None => drop(self.parts.insert(old, results)),
        }
    }
}
