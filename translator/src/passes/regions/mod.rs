//! From a graph of blocks to the region tree, whose size is linear in the graph's.

mod reducible;
mod spill;
mod structure;

pub(crate) use self::reducible::make_reducible;
use crate::ir::{Cfg, Function, Node, Op, Scalar, Structured, Terminator, Ty};

/// The entry block keeps its parameters.
pub(crate) fn structurize(mut function: Function) -> Structured {
    reducible::untangle(&mut function);
    let cfg = Cfg::new(&function);
    params_to_vars(&mut function, &cfg);
    let body = structure::build(&mut function, &cfg);
    let body = spill::spill(&mut function, body);
    Structured { function, body }
}

/// Passes block parameters through variables. One is written before the branch, taken or not: only
/// its own block reads it, and each way into that block writes it.
fn params_to_vars(function: &mut Function, cfg: &Cfg) {
    let mut vars = function.blocks.table(Vec::new());
    for &block in &cfg.order[1..] {
        let params = std::mem::take(&mut function.blocks[block].params);
        for &param in &params {
            let var = function.vars.push(function[param].ty);
            function.insts[param].op = Op::Get(var);
            vars[block].push(var);
        }
        function.blocks[block].insts.splice(0..0, params);
    }
    for &block in &cfg.order {
        let mut end = std::mem::take(&mut function.blocks[block].end);
        let mut added = Vec::new();
        if let Terminator::Branch(condition, [then, otherwise]) = &mut end
            && then.to == otherwise.to
        {
            for (arg, &other) in then.args.iter_mut().zip(&otherwise.args) {
                *arg = function.create(
                    Op::Scalar(Scalar::Select),
                    function[other].ty,
                    &[*condition, *arg, other],
                    0,
                );
                added.push(*arg);
            }
            end = Terminator::Jump(then.clone());
        }
        for edge in end.edges_mut() {
            for (&var, arg) in vars[edge.to].iter().zip(std::mem::take(&mut edge.args)) {
                if function[arg].op != Op::Undef {
                    added.push(function.create(Op::Set(var), Ty::Unit, &[arg], 0));
                }
            }
        }
        function.blocks[block].insts.extend(added);
        function.blocks[block].end = end;
    }
}
