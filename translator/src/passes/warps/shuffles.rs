//! Keeps a shuffle inside the subgroup, where only lanes whose partner is there use its result.
//!
//! The *demanded lanes* of each value are found backward from the kernel's effects. If all the demanded
//! lanes of a shuffle read within their own subgroup, the other lanes are made to as well. With subgroups
//! of 8:
//!
//! ```text
//! x += shuffle(x, lane + 4);     // lanes 4 to 7 would read the next subgroup,
//! if (lane == 0) *out = x;       // but only lane 0 is demanded
//! ```

use super::batches::Exchange;
use crate::analysis::lanes::{ALL_LANES, LaneValues};
use crate::front::Kernel;
use crate::ir::*;

/// The word and the lane, if it is an exchange of one word with one lane.
fn as_shuffle(inst: &Inst) -> Option<(Value, Value)> {
    match Exchange::of(inst.op, &inst.args)? {
        Exchange { words: &[word], lanes: &[lane], span: 1 } => Some((word, lane)),
        _ => None,
    }
}

/// Needs a kernel without conflicts. Gives nothing if nothing can change.
pub(super) fn shorten_shuffles(kernel: &Kernel, function: &Function) -> Option<Function> {
    let size = super::direct::subgroup_size(kernel).filter(|&size| size < 32)?;
    function.placed().find(|(_, inst)| as_shuffle(inst).is_some())?;
    let mut values = LaneValues::new(function, kernel.max_threads());
    let demanded = demanded_lanes(function, &mut values);
    Some(rewrite(function, |b, old, args| {
        let (_, lane) = as_shuffle(&function[old])?;
        values
            .partners(lane, demanded[old])?
            .iter()
            .all(|(reader, source)| reader / size == source / size)
            .then_some(())?;
        let thread = kernel.thread_index(b);
        let (subgroup, within) =
            (b.and(thread, u64::from(32 - size)), b.and(args[2], u64::from(size - 1)));
        let near = b.or(subgroup, within);
        Some(b.push_parts(function[old].op, &[args[0], args[1], near], Ty::B32, 1))
    }))
}

/// The lanes that need each value.
fn demanded_lanes(function: &Function, values: &mut LaneValues) -> IdMap<Value, u32> {
    let (cfg, incoming) = (Cfg::new(function), function.incoming());
    let mut present = function.blocks.table(ALL_LANES);
    let mut pending: Vec<(Value, u32)> = Vec::new();
    for &block in &cfg.order {
        present[block] = present[cfg.dominator[block]];
        if let [from] = cfg.predecessors[block][..]
            && let Terminator::Branch(condition, [then, _]) = &function[from].end
        {
            present[block] &= values.lanes_where(*condition, then.to == block);
        }
        for inst in function[block]
            .insts
            .iter()
            .map(|&value| &function[value])
            .filter(|inst| !inst.op.is_pure())
        {
            let word = as_shuffle(inst).map(|_| 1);
            let others = inst.args.iter().enumerate().filter(|&(index, _)| Some(index) != word);
            pending.extend(others.map(|(_, &arg)| (arg, present[block])));
        }
        pending
            .extend(function[block].end.condition().map(|condition| (condition, present[block])));
    }
    let mut demanded = function.insts.table(0);
    while let Some((value, lanes)) = pending.pop() {
        let lanes = lanes & !demanded[value];
        demanded[value] |= lanes;
        match as_shuffle(&function[value]) {
            _ if lanes == 0 => {}
            Some((word, lane)) => {
                let sources = |partners: Vec<(u32, u32)>| {
                    partners.iter().fold(0, |all, (_, source)| all | 1 << source)
                };
                pending.push((word, values.partners(lane, lanes).map_or(ALL_LANES, sources)));
            }
            None => pending.extend(
                function[value].args.iter().chain(&incoming[value]).map(|&arg| (arg, lanes)),
            ),
        }
    }
    demanded
}
