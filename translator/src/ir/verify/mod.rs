//! Checks the IR's rules in debug builds, so that a pass's slip is a panic that names the pass.
//!
//! - Each operation belongs to the function's phase, and has the operands that it needs.
//! - Each instruction stands in one place, and its definition dominates its uses.
//! - Edges match their targets' parameters, and none leads to the entry.
//! - In a region tree, a value is used only in its own region, after its definition; a `Break` ends a
//!   sequence inside a loop; and the nesting is no deeper than drivers can take.

mod operands;
#[cfg(test)]
mod tests;

use super::{Block, Cfg, Function, IdMap, Node, Op, Phase, Structured, Ty, Value};

/// Lavapipe ignores conditions that are nested 80 deep, and adds some levels of its own.
const MAX_DEPTH: usize = 64;

type Verdict = Result<(), String>;

/// Panics if `function` breaks a rule. `pointer` is the type of a global address.
pub(crate) fn verify(function: &Function, phase: Phase, pointer: Ty, pass: &str) {
    if cfg!(debug_assertions)
        && let Err(flaw) = (Rules { function, phase, pointer }).graph()
    {
        panic!("after {pass}: {flaw}");
    }
}

/// Panics if `tree` breaks a rule.
pub(crate) fn verify_tree(tree: &Structured, pointer: Ty, pass: &str) {
    let rules = Rules { function: &tree.function, phase: Phase::Native, pointer };
    if cfg!(debug_assertions)
        && let Err(flaw) = rules.tree(&tree.body)
    {
        panic!("after {pass}: {flaw}");
    }
}

struct Rules<'a> {
    function: &'a Function,
    phase: Phase,
    pointer: Ty,
}

impl Rules<'_> {
    fn flaw(&self, what: &str, value: Value) -> Verdict {
        Err(format!("{what}: {}", self.function.inst_text(value)))
    }

    fn operation(&self, value: Value) -> Verdict {
        if !self.phase.admits(self.function[value].op) {
            self.flaw(&format!("not an operation of the phase {:?}", self.phase), value)
        } else if !self.has_right_operands(&self.function[value]) {
            self.flaw("wrong operands or result", value)
        } else {
            Ok(())
        }
    }

    fn operand(&self, operand: Value, is_in_reach: impl Fn(Value) -> bool) -> Verdict {
        match self.function[operand].op.is_unpinned() {
            true => self.operation(operand),
            false if is_in_reach(operand) => Ok(()),
            false => self.flaw("used where its definition does not reach", operand),
        }
    }

    fn inst(&self, value: Value, is_in_reach: impl Fn(Value) -> bool) -> Verdict {
        let inst = &self.function[value];
        if inst.op == Op::Param || inst.op.is_unpinned() {
            return self.flaw("not an instruction that can stand in a block", value);
        }
        inst.args.iter().try_for_each(|&arg| self.operand(arg, &is_in_reach))?;
        self.operation(value)
    }

    fn condition(&self, condition: Value) -> Verdict {
        match self.function[condition].ty {
            Ty::Bool => Ok(()),
            _ => self.flaw("not a condition", condition),
        }
    }

    fn graph(&self) -> Verdict {
        let function = self.function;
        if function
            .blocks
            .iter()
            .any(|(_, block)| block.end.edges().iter().any(|edge| edge.to == Block::entry()))
        {
            return Err("an edge leads to the entry".into());
        }
        let cfg = Cfg::new(function);
        let types =
            |values: &[Value]| Vec::from_iter(values.iter().map(|&value| function[value].ty));
        let mut home = function.insts.table(None::<Block>);
        for &block in &cfg.order {
            let data = &function[block];
            let reaches = |home: Option<Block>| home.is_some_and(|home| cfg.dominates(home, block));
            for &param in &data.params {
                if function[param].op != Op::Param || home[param].replace(block).is_some() {
                    return self.flaw("not a parameter of this block alone", param);
                }
            }
            for &value in &data.insts {
                self.inst(value, |arg| reaches(home[arg]))?;
                if home[value].replace(block).is_some() {
                    return self.flaw("placed twice", value);
                }
            }
            data.end.operands().try_for_each(|arg| self.operand(arg, |arg| reaches(home[arg])))?;
            data.end.condition().map_or(Ok(()), |condition| self.condition(condition))?;
            for edge in data.end.edges() {
                if types(&edge.args) != types(&function[edge.to].params) {
                    return Err(format!("the edge from {block:?} does not suit {:?}", edge.to));
                }
            }
        }
        Ok(())
    }

    fn tree(&self, body: &[Node]) -> Verdict {
        let mut scopes = self.function.insts.table(Scope::Ahead);
        self.function[Block::entry()].params.iter().for_each(|&param| scopes[param] = Scope::Open);
        self.sequence(body, &mut scopes, 0, false)
    }

    fn sequence(
        &self,
        nodes: &[Node],
        scopes: &mut IdMap<Value, Scope>,
        depth: usize,
        is_in_loop: bool,
    ) -> Verdict {
        if depth > MAX_DEPTH {
            return Err(format!("regions are nested more than {MAX_DEPTH} deep"));
        }
        for (index, node) in nodes.iter().enumerate() {
            match node {
                Node::Inst(value) => {
                    self.inst(*value, |arg| scopes[arg] == Scope::Open)?;
                    if std::mem::replace(&mut scopes[*value], Scope::Open) != Scope::Ahead {
                        return self.flaw("placed twice", *value);
                    }
                }
                Node::If { condition, arms, .. } => {
                    self.operand(*condition, |arg| scopes[arg] == Scope::Open)?;
                    self.condition(*condition)?;
                    arms.iter()
                        .try_for_each(|arm| self.sequence(arm, scopes, depth + 1, is_in_loop))?;
                }
                Node::Loop(body) => self.sequence(body, scopes, depth + 1, true)?,
                Node::Break if is_in_loop && index + 1 == nodes.len() => {}
                Node::Break => {
                    return Err("a break is outside any loop, or has code after it".into());
                }
            }
        }
        for node in nodes {
            if let Node::Inst(value) = node {
                scopes[*value] = Scope::Closed;
            }
        }
        Ok(())
    }
}

/// Where a walk of the tree is, beside a value's own region.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Ahead,
    Open,
    Closed,
}
