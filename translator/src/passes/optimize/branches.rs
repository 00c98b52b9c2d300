//! Removes branches that do little: skips empty blocks, and turns short, pure arms into selects.

use crate::ir::{Block, Cfg, Edge, Function, Native, Op, Scalar, Terminator};

/// An arm of at most this many operations is cheaper to run than to branch round.
const SHORT_ARM: usize = 3;

/// Returns whether anything changed.
pub(super) fn flatten_branches(function: &mut Function, cfg: &Cfg) -> bool {
    let mut changed = false;
    for &block in cfg.order.iter().rev() {
        let mut end = std::mem::take(&mut function.blocks[block].end);
        for edge in end.edges_mut() {
            if let Some(onward) = passage(function, cfg, edge, 0) {
                changed = true;
                *edge = onward.clone();
            }
        }
        let jump = select_for_branch(function, cfg, block, &end);
        changed |= jump.is_some();
        function.blocks[block].end = jump.unwrap_or(end);
    }
    changed
}

/// The edge that leaves `edge`'s target, if that block only runs up to `most` cheap operations.
fn passage<'a>(function: &'a Function, cfg: &Cfg, edge: &Edge, most: usize) -> Option<&'a Edge> {
    let data = &function[edge.to];
    let Terminator::Jump(onward) = &data.end else { return None };
    let sources = &cfg.predecessors[edge.to];
    let passes = data.params.is_empty()
        && data.insts.len() <= most
        && data.insts.iter().all(|&inst| is_cheap(function[inst].op))
        // The entries and latches of loops stay, so that nested loops keep their own headers.
        && cfg.place(onward.to) > cfg.place(edge.to)
        && (sources.len() == 1 || (most == 0 && sources.len() <= 4 && sources.iter().all(|&from| cfg.place(from) < cfg.place(edge.to))));
    passes.then_some(onward)
}

fn is_cheap(op: Op) -> bool {
    use Scalar::{DivS, DivU, Float, RemU};
    match op {
        Op::Scalar(Float(op)) => {
            matches!(op, Native::Add | Native::Sub | Native::Mul | Native::Abs)
        }
        Op::Scalar(op) => !matches!(op, DivU | DivS | RemU),
        _ => false,
    }
}

fn select_for_branch(
    function: &mut Function,
    cfg: &Cfg,
    block: Block,
    end: &Terminator,
) -> Option<Terminator> {
    let Terminator::Branch(condition, edges) = end else { return None };
    let owns = |edge: &Edge| cfg.predecessors[edge.to][..] == [block] && edges[0].to != edges[1].to;
    let onward = edges
        .each_ref()
        .map(|edge| passage(function, cfg, edge, SHORT_ARM).filter(|_| owns(edge)).cloned());
    let [then, otherwise] = [0, 1].map(|arm| onward[arm].as_ref().unwrap_or(&edges[arm]));
    if then.to != otherwise.to {
        return None;
    }
    for (edge, _) in edges.iter().zip(&onward).filter(|(_, onward)| onward.is_some()) {
        let arm = std::mem::take(&mut function.blocks[edge.to]);
        function.blocks[block].insts.extend(arm.insts);
    }
    let mut args = then.args.clone();
    for (arg, &other) in args.iter_mut().zip(&otherwise.args).filter(|(arg, other)| *arg != *other)
    {
        let ty = function[*arg].ty;
        let position = function[*condition].position;
        *arg =
            function.create(Op::Scalar(Scalar::Select), ty, &[*condition, *arg, other], position);
        function.blocks[block].insts.push(*arg);
    }
    Some(Terminator::Jump(Edge { to: then.to, args }))
}
