//! Keeps the values that outlive a piece in as few variables as will do.
//!
//! Each variable goes round the loop of rounds, and a resumable kernel saves it, so it costs a driver far
//! more than an operation does. A value that depends only on the kernel's inputs needs none: it is
//! computed before the first round. Values that are never live together share one.

use fixedbitset::FixedBitSet;

use crate::ir::*;
use crate::passes::optimize::demote_undominated;

/// Takes the function with its loop of rounds. `uncut` has the edges that its blocks had before, among
/// which a cut is a plain one.
pub(crate) fn carry_values(function: &mut Function, uncut: &Function) {
    hoist_invariants(function);
    let first = function.vars.len();
    demote_undominated(function);
    share_variables(function, uncut, first);
}

/// Moves to the entry each invariant value that does not dominate a use, with its operands.
fn hoist_invariants(function: &mut Function) {
    let cfg = Cfg::new(function);
    let (mut home, mut is_invariant) =
        (function.insts.table(Block::entry()), function.insts.table(false));
    let mut order = Vec::new();
    // An instruction is made after its operands.
    for (value, inst) in function.insts.iter() {
        // A division may have been guarded for a reason.
        let is_safe = matches!(inst.op, Op::Scalar(op) if !matches!(op, Scalar::DivU | Scalar::DivS | Scalar::RemU));
        is_invariant[value] =
            inst.op.is_unpinned() || (is_safe && inst.args.iter().all(|&arg| is_invariant[arg]));
        order.extend((is_safe && is_invariant[value]).then_some(value));
    }
    for &block in &cfg.order {
        function[block].insts.iter().for_each(|&value| home[value] = block);
    }
    let mut moves = function.insts.table(false);
    for &block in &cfg.order {
        let operands =
            function[block].insts.iter().flat_map(|&value| function[value].args.iter().copied());
        for operand in operands.chain(function[block].end.operands()) {
            moves[operand] |= is_invariant[operand] && !cfg.dominates(home[operand], block);
        }
    }
    for &value in order.iter().rev() {
        if moves[value] {
            function[value].args.iter().for_each(|&arg| moves[arg] = true);
        }
    }
    order.retain(|&value| moves[value]);
    function
        .blocks
        .ids()
        .for_each(|block| function.blocks[block].insts.retain(|&value| !moves[value]));
    function.blocks[Block::entry()].insts.splice(0..0, order);
}

/// Merges the variables from the `first` on. Each is written in one place, which dominates its reads
/// in the `uncut` graph, so taking any that is free there is enough.
fn share_variables(function: &mut Function, uncut: &Function, first: usize) {
    let cfg = Cfg::new(uncut);
    let cell = |var: Var| var.index().checked_sub(first);
    // Steps back over an instruction.
    let step = |live: &mut FixedBitSet, op: Op| match op {
        Op::Get(var) => live.extend(cell(var)),
        Op::Set(var) => cell(var).into_iter().for_each(|cell| live.remove(cell)),
        _ => {}
    };
    let nothing = FixedBitSet::with_capacity(function.vars.len() - first);
    let mut live_in = uncut.blocks.table(nothing.clone());
    let live_out = |live_in: &IdMap<Block, FixedBitSet>, block: Block| {
        uncut[block]
            .end
            .edges()
            .iter()
            .fold(nothing.clone(), |live, edge| &live | &live_in[edge.to])
    };
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in cfg.order.iter().rev() {
            let mut live = live_out(&live_in, block);
            function[block]
                .insts
                .iter()
                .rev()
                .for_each(|&value| step(&mut live, function[value].op));
            changed |= live != live_in[block];
            live_in[block] = live;
        }
    }

    let old = std::mem::take(&mut function.vars);
    let mut renamed: IdMap<Var, Option<Var>> = old.table(None);
    old.iter().take(first).for_each(|(var, &ty)| renamed[var] = Some(function.vars.push(ty)));
    for &block in &cfg.order {
        let (mut live, mut writes) = (live_out(&live_in, block), Vec::new());
        for &value in function[block].insts.iter().rev() {
            step(&mut live, function[value].op);
            if let Op::Set(var) = function[value].op
                && cell(var).is_some()
            {
                writes.push((var, live.clone()));
            }
        }
        for (var, others) in writes.into_iter().rev() {
            let taken: FixedBitSet = others
                .ones()
                .filter_map(|other| renamed[Var::new(first + other)])
                .map(Var::index)
                .collect();
            let is_free =
                |&(shared, &ty): &(Var, &Ty)| ty == old[var] && !taken.contains(shared.index());
            let free = function.vars.iter().skip(first).find(is_free).map(|(shared, _)| shared);
            renamed[var] = Some(free.unwrap_or_else(|| function.vars.push(old[var])));
        }
    }
    for value in function.insts.ids() {
        if let Op::Get(var) | Op::Set(var) = &mut function.insts[value].op {
            *var = *renamed[*var].get_or_insert_with(|| function.vars.push(old[*var]));
        }
    }
}
