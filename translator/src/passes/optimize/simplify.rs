//! Removes what nothing observes, and parameters that always get one value.
//!
//! Needs SSA. Marking starts from effects, so a cycle of parameters that only feed each other
//! goes too. The rebuild folds constants and branches, which can leave more to remove.

use super::branches::flatten_branches;
use crate::ir::{Cfg, Function, IdMap, Op, Rewrite, Value, Values, rewrite_with};

const MAX_ROUNDS: usize = 4;

/// For a function whose operands have changed since they were folded.
pub(crate) fn simplify(function: Function) -> Function {
    settle(function, true)
}

/// For a function that has just been rewritten. It is built again only if its graph can shrink.
pub(crate) fn tidy(function: Function) -> Function {
    settle(function, false)
}

fn settle(mut function: Function, mut is_stale: bool) -> Function {
    for round in 0.. {
        let cfg = Cfg::new(&function);
        let may_rebuild = round < MAX_ROUNDS;
        is_stale |= cfg.order.len() < function.blocks.len();
        is_stale |= may_rebuild && flatten_branches(&mut function, &cfg);
        let incoming = function.incoming();
        let mut same = function.insts.table(None);
        is_stale |= may_rebuild && find_trivial_params(&function, &incoming, &mut same);
        let mut plan = Plan { live: live_values(&function, &incoming, &same), same };
        if may_rebuild && std::mem::take(&mut is_stale) {
            function = rewrite_with(&function, &mut plan);
        } else if !sweep(&mut function, &plan.live) || !may_rebuild {
            break;
        }
    }
    function
}

/// Removes what is not live, in place. Returns whether that left a block with nothing in it.
fn sweep(function: &mut Function, live: &IdMap<Value, bool>) -> bool {
    for block in function.blocks.ids() {
        let mut end = std::mem::take(&mut function.blocks[block].end);
        for edge in end.edges_mut() {
            let mut params = function[edge.to].params.iter();
            edge.args.retain(|_| params.next().is_some_and(|&param| live[param]));
        }
        function.blocks[block].end = end;
    }
    let mut emptied = false;
    for block in function.blocks.ids() {
        let data = &mut function.blocks[block];
        let had_any = !data.insts.is_empty();
        data.params.retain(|&param| live[param]);
        data.insts.retain(|&inst| live[inst]);
        emptied |= had_any && data.insts.is_empty();
    }
    // Passes look through all instructions for the inputs and symbols in use.
    for value in function.insts.ids().filter(|&value| !live[value]) {
        let inst = &mut function.insts[value];
        inst.op = Op::Undef;
        inst.args.clear();
    }
    emptied
}

struct Plan {
    live: IdMap<Value, bool>,
    same: IdMap<Value, Option<Value>>,
}

impl Rewrite for Plan {
    fn keeps(&self, old: Value) -> bool {
        self.live[old] && self.same[old].is_none()
    }

    fn same_as(&self, param: Value) -> Option<Value> {
        self.same[param]
    }
}

/// Returns whether there are any.
fn find_trivial_params(
    function: &Function,
    incoming: &IdMap<Value, Values>,
    same: &mut IdMap<Value, Option<Value>>,
) -> bool {
    fn root(same: &mut IdMap<Value, Option<Value>>, start: Value) -> Value {
        let mut value = start;
        while let Some(next) = same[value] {
            same[value] = same[next].or(Some(next));
            value = next;
        }
        value
    }
    let params: Vec<Value> =
        function.blocks.iter().flat_map(|(_, block)| &block.params).copied().collect();
    for _ in 0..MAX_ROUNDS {
        for &param in &params {
            if same[param].is_none() {
                let mut others =
                    incoming[param].iter().map(|&arg| root(same, arg)).filter(|&arg| arg != param);
                let only = others.next().filter(|&first| others.all(|other| other == first));
                same[param] = only;
            }
        }
    }
    for &param in &params {
        if same[param].is_some() {
            same[param] = Some(root(same, param));
        }
    }
    params.iter().any(|&param| same[param].is_some())
}

fn live_values(
    function: &Function,
    incoming: &IdMap<Value, Values>,
    same: &IdMap<Value, Option<Value>>,
) -> IdMap<Value, bool> {
    let effects =
        function.placed().filter(|(_, inst)| inst.op.has_effect()).map(|(value, _)| value);
    let conditions = function.blocks.iter().filter_map(|(_, block)| block.end.condition());
    let mut pending: Vec<Value> = effects.chain(conditions).collect();
    let mut live = function.insts.table(false);
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut live[value], true) {
            match same[value] {
                Some(same) => pending.push(same),
                None => pending.extend(function[value].args.iter().chain(&incoming[value])),
            }
        }
    }
    live
}
