//! Works round a driver that goes on computing a loop's values for the lanes that have left it, so
//! that they are wrong after the loop.
//!
//! It does keep a value that is merged from two exits. So each loop that lanes may leave apart gets
//! a second exit, which is never taken, and which gives its results other values:
//!
//! ```text
//! loop { x = f(); if (c) break; }     becomes     loop { if (zero == 1) { x = 0; break; } x = f(); ... }
//! ```

use std::collections::BTreeMap;

use crate::analysis::uniformity::{Uniformities, Uniformity, break_uniformity, find_uniformity};
use crate::front::Kernel;
use crate::ir::{Function, IdMap, Input, Op, Scalar, Ty, Value, Var};
use crate::ir::{Node, Structured};
use crate::manifest::Hidden;

/// How a stretch of code uses a variable.
#[derive(Default)]
struct Use {
    reads: u32,
    /// A value that is written, and whether another is too.
    written: Option<Value>,
    is_merged: bool,
}

type Uses = BTreeMap<Var, Use>;

pub(crate) fn keep_loop_results(kernel: &Kernel, tree: &mut Structured) {
    if !kernel.target.faults.loses_loop_results {
        return;
    }
    let uniformity = find_uniformity(kernel, tree);
    let mut reads = tree.function.vars.table(0);
    let mut all = Uses::new();
    note_uses(&tree.function, &tree.body, &mut all);
    all.into_iter().for_each(|(var, all)| reads[var] = all.reads);
    add_exits(&mut tree.function, &mut tree.body, &uniformity, &reads, 1);
}

fn note_uses(function: &Function, nodes: &[Node], uses: &mut Uses) {
    for node in nodes {
        match node {
            Node::Inst(value) => match function[*value].op {
                Op::Get(var) => uses.entry(var).or_default().reads += 1,
                Op::Set(var) => {
                    let (inside, written) =
                        (uses.entry(var).or_default(), function[*value].args[0]);
                    inside.is_merged |= *inside.written.get_or_insert(written) != written;
                }
                _ => {}
            },
            Node::If { arms, .. } => arms.iter().for_each(|arm| note_uses(function, arm, uses)),
            Node::Loop(body) => note_uses(function, body, uses),
            Node::Break => {}
        }
    }
}

fn add_exits(
    function: &mut Function,
    nodes: &mut [Node],
    uniformity: &Uniformities,
    reads: &IdMap<Var, u32>,
    depth: u64,
) {
    for node in nodes {
        match node {
            Node::If { arms, .. } => {
                arms.iter_mut().for_each(|arm| add_exits(function, arm, uniformity, reads, depth))
            }
            Node::Loop(body) => {
                let mut uses = Uses::new();
                if break_uniformity(body, uniformity) > Some(Uniformity::Warp) {
                    note_uses(function, body, &mut uses);
                }
                let is_computed = |value: Value| !function[value].op.is_unpinned();
                uses.retain(|&var, inside| {
                    inside.reads < reads[var]
                        && !inside.is_merged
                        && inside.written.is_some_and(is_computed)
                });
                add_exits(function, body, uniformity, reads, depth + 1);
                if !uses.is_empty() {
                    body.splice(0..0, untaken_exit(function, uses.into_keys(), depth));
                }
            }
            _ => {}
        }
    }
}

/// Each depth has its own condition, or the driver would know it from the loop outside.
fn untaken_exit(
    function: &mut Function,
    results: impl Iterator<Item = Var>,
    depth: u64,
) -> [Node; 2] {
    let unequal = [Op::Input(Input::Hidden(Hidden::Zero)), Op::Const(depth)]
        .map(|op| function.create(op, Ty::B32, &[], 0));
    let condition = function.create(Op::Scalar(Scalar::Eq), Ty::Bool, &unequal, 0);
    let clear = |var: Var| {
        let zero = function.create(Op::Const(0), function.vars[var], &[], 0);
        Node::Inst(function.create(Op::Set(var), Ty::Unit, &[zero], 0))
    };
    let exit = results.map(clear).chain([Node::Break]).collect();
    [Node::Inst(condition), Node::If { condition, arms: [exit, Vec::new()], origin: None }]
}
