//! Passes each value that is used outside its own region through a variable.

use super::Node;
use crate::ir::{Function, IdMap, Op, Ty, Value, Var};

struct Spiller<'a> {
    function: &'a mut Function,
    /// The region of each value that has been met, and which regions are open. In a loop that was
    /// irreducible, a use can come before its definition: region 0 is never open.
    region_of: IdMap<Value, usize>,
    is_open: Vec<bool>,
    vars: IdMap<Value, Option<Var>>,
}

pub(super) fn spill(function: &mut Function, body: Vec<Node>) -> Vec<Node> {
    let (region_of, vars) = (function.insts.table(0), function.insts.table(None));
    let mut spiller = Spiller { function, region_of, is_open: vec![false], vars };
    let body = spiller.add_reads(body);
    spiller.add_writes(body)
}

impl Spiller<'_> {
    fn reach(&mut self, value: Value, nodes: &mut Vec<Node>) -> Value {
        let op = self.function[value].op;
        if op.is_unpinned() || op == Op::Param || self.is_open[self.region_of[value]] {
            return value;
        }
        let ty = self.function[value].ty;
        let var = *self.vars[value].get_or_insert_with(|| self.function.vars.push(ty));
        let read = self.function.create(Op::Get(var), ty, &[], 0);
        nodes.push(Node::Inst(read));
        read
    }

    fn add_reads(&mut self, old: Vec<Node>) -> Vec<Node> {
        let region = self.is_open.len();
        self.is_open.push(true);
        let mut nodes = Vec::with_capacity(old.len());
        for node in old {
            let node = match node {
                Node::Inst(value) => {
                    for index in 0..self.function[value].args.len() {
                        self.function.insts[value].args[index] =
                            self.reach(self.function[value].args[index], &mut nodes);
                    }
                    self.region_of[value] = region;
                    node
                }
                Node::If { condition, arms, origin } => Node::If {
                    condition: self.reach(condition, &mut nodes),
                    arms: arms.map(|arm| self.add_reads(arm)),
                    origin,
                },
                Node::Loop(body) => Node::Loop(self.add_reads(body)),
                Node::Break => node,
            };
            nodes.push(node);
        }
        self.is_open[region] = false;
        nodes
    }

    fn add_writes(&mut self, old: Vec<Node>) -> Vec<Node> {
        let mut nodes = Vec::with_capacity(old.len());
        for node in old {
            match node {
                Node::Inst(value) => {
                    nodes.push(node);
                    if let Some(&Some(var)) = self.vars.get(value) {
                        nodes.push(Node::Inst(self.function.create(
                            Op::Set(var),
                            Ty::Unit,
                            &[value],
                            0,
                        )));
                    }
                }
                Node::If { condition, arms, origin } => nodes.push(Node::If {
                    condition,
                    arms: arms.map(|arm| self.add_writes(arm)),
                    origin,
                }),
                Node::Loop(body) => nodes.push(Node::Loop(self.add_writes(body))),
                Node::Break => nodes.push(node),
            }
        }
        nodes
    }
}
