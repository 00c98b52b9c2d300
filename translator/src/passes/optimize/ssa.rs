//! Into SSA form, and partly out of it again.
//!
//! Parameters go on the iterated dominance frontier of a variable's writes (Cytron and others,
//! 1991), but only where it is live. A variable written in one block that dominates all its reads
//! needs none, and most are of that kind.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{Block, Cfg, Function, IdMap, Op, Ty, Value, Var};

type Blocks = SmallVec<[Block; 2]>;

/// Replaces every `Get` and `Set` by values and block parameters.
pub(crate) fn vars_to_values(function: &mut Function) {
    let cfg = Cfg::new(function);
    let merged = place_params(function, &cfg);
    rename(function, &cfg, &merged);
    function.vars = IdMap::default();
}

#[derive(Clone, Default)]
struct Usage {
    written: Blocks,
    /// The blocks that read it before they write it.
    exposed: Blocks,
}

fn usage(function: &Function, cfg: &Cfg) -> IdMap<Var, Usage> {
    let mut usage = function.vars.table(Usage::default());
    for &block in &cfg.order {
        for &inst in &function[block].insts {
            let list = match function[inst].op {
                Op::Set(var) => &mut usage[var].written,
                Op::Get(var) if usage[var].written.last() != Some(&block) => {
                    &mut usage[var].exposed
                }
                _ => continue,
            };
            if list.last() != Some(&block) {
                list.push(block);
            }
        }
    }
    usage
}

fn frontiers(function: &Function, cfg: &Cfg) -> IdMap<Block, Blocks> {
    let mut frontier = function.blocks.table(Blocks::new());
    for &join in &cfg.order {
        for &from in &cfg.predecessors[join] {
            let mut runner = from;
            while runner != cfg.dominator[join] && frontier[runner].last() != Some(&join) {
                frontier[runner].push(join);
                runner = cfg.dominator[runner];
            }
        }
    }
    frontier
}

/// Gives, for each block, the variables that its new parameters stand for.
fn place_params(function: &mut Function, cfg: &Cfg) -> IdMap<Block, Vec<(Var, Value)>> {
    let frontier = frontiers(function, cfg);
    let mut merged = function.blocks.table(Vec::new());
    // Each holds the last variable for which it was true, so nothing is cleared between them.
    let [mut writes, mut live_in] = [(); 2].map(|()| function.blocks.table(None));
    for (var, Usage { written, exposed }) in usage(function, cfg).iter() {
        if let [only] = written[..]
            && exposed.iter().all(|&block| block != only && cfg.dominates(only, block))
        {
            continue;
        }
        for &block in written {
            writes[block] = Some(var);
        }
        let mut pending = exposed.to_vec();
        while let Some(block) = pending.pop() {
            if live_in[block].replace(var) != Some(var) {
                pending.extend(
                    cfg.predecessors[block].iter().filter(|&&from| writes[from] != Some(var)),
                );
            }
        }
        pending.extend(written);
        while let Some(block) = pending.pop() {
            for &join in &frontier[block] {
                if live_in[join].take() == Some(var) {
                    merged[join].push((var, function.add_param(join, function.vars[var])));
                    pending.push(join);
                }
            }
        }
    }
    merged
}

fn rename(function: &mut Function, cfg: &Cfg, merged: &IdMap<Block, Vec<(Var, Value)>>) {
    let undefined = [Ty::Bool, Ty::B32, Ty::B64].map(|ty| function.create(Op::Undef, ty, &[], 0));
    let mut current = function.vars.table(undefined[0]);
    for (var, &ty) in function.vars.iter() {
        current[var] = undefined[ty as usize];
    }
    let mut read_as = function.insts.table(None);
    // The values to put back on leaving the part of the function that a block dominates.
    let mut shadowed: Vec<(Block, Var, Value)> = Vec::new();
    for &block in &cfg.order {
        while let Some((_, var, value)) =
            shadowed.pop_if(|(above, ..)| !cfg.dominates(*above, block))
        {
            current[var] = value;
        }
        for &(var, param) in &merged[block] {
            shadowed.push((block, var, std::mem::replace(&mut current[var], param)));
        }
        let data = &mut function.blocks[block];
        data.insts.retain(|&value| {
            let inst = &mut function.insts[value];
            for arg in &mut inst.args {
                *arg = read_as[*arg].unwrap_or(*arg);
            }
            match inst.op {
                Op::Get(var) => read_as[value] = Some(current[var]),
                Op::Set(var) => {
                    shadowed.push((block, var, std::mem::replace(&mut current[var], inst.args[0])))
                }
                _ => return true,
            }
            false
        });
        data.end.map_operands(|operand| read_as[operand].unwrap_or(operand));
        for edge in data.end.edges_mut() {
            edge.args.extend(merged[edge.to].iter().map(|&(var, _)| current[var]));
        }
    }
    for block in function.blocks.ids().filter(|&block| !cfg.is_reachable(block)) {
        function.blocks[block] = Default::default();
    }
}

/// After edges have been moved: passes each value that no longer dominates a use through a variable.
pub(crate) fn demote_undominated(function: &mut Function) {
    let cfg = Cfg::new(function);
    let mut home = function.insts.table(Block::entry());
    for &block in &cfg.order {
        for &value in function[block].params.iter().chain(&function[block].insts) {
            home[value] = block;
        }
    }
    let mut cells: FxHashMap<Value, Var> = FxHashMap::default();
    for &block in &cfg.order {
        let mut insts = Vec::new();
        let mut reach = |function: &mut Function, insts: &mut Vec<Value>, value: Value| {
            if cfg.dominates(home[value], block) {
                return value;
            }
            let ty = function[value].ty;
            let var = *cells.entry(value).or_insert_with(|| function.vars.push(ty));
            insts.push(function.create(Op::Get(var), ty, &[], function[value].position));
            insts[insts.len() - 1]
        };
        for value in std::mem::take(&mut function.blocks[block].insts) {
            for index in 0..function[value].args.len() {
                function.insts[value].args[index] =
                    reach(function, &mut insts, function[value].args[index]);
            }
            insts.push(value);
        }
        let mut end = std::mem::take(&mut function.blocks[block].end);
        end.map_operands(|operand| reach(function, &mut insts, operand));
        (function.blocks[block].insts, function.blocks[block].end) = (insts, end);
    }
    for &block in &cfg.order {
        let mut insts = Vec::new();
        let data = function[block].clone();
        for (index, &value) in data.params.iter().chain(&data.insts).enumerate() {
            insts.extend((index >= data.params.len()).then_some(value));
            if let Some(&var) = cells.get(&value) {
                insts.push(function.create(
                    Op::Set(var),
                    Ty::Unit,
                    &[value],
                    function[value].position,
                ));
            }
        }
        function.blocks[block].insts = insts;
    }
}
