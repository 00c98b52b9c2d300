//! Keeps a loop that never ends from vanishing, which would let its launch end well.
//!
//! A driver deletes a loop that has no effect and no result, whether or not it would end. Where such a
//! loop has no way out at all, entering it becomes a fault. Any other gets a result: a count of its
//! trips, which the kernel's last instruction seems to need.
//!
//! ```text
//! while (x != 0) {}     becomes     while (x != 0) trips++;  ...  if (trips & zero) report();
//! ```

use super::optimize::into_ssa;
use super::reports::set_bits;
use crate::analysis::loop_exits::Nest;
use crate::ir::*;
use crate::manifest::Hidden;
use crate::manifest::status::{FLAGS, SiteKind};

/// Needs and leaves SSA.
pub(crate) fn keep_endless_loops(function: Function) -> Function {
    let cfg = Cfg::new(&function);
    if !cfg.has_cycle() {
        return function;
    }
    let is_header = |&to: &Block| cfg.predecessors[to].iter().any(|&from| cfg.retreats(from, to));
    let mut headers: Vec<Block> = cfg.order.iter().copied().filter(is_header).collect();
    if let Some(nest) = Nest::new(&function, &cfg) {
        let is_kept = loops_with_results(&function, &cfg, &nest);
        headers.retain(|&header| !is_kept[header] && !nest.body(header).is_finite());
    }
    if headers.is_empty() {
        return function;
    }
    let has_future = blocks_with_a_future(&function, &cfg);
    let mut b = Builder::resume(function);
    let trips = b.function.add_zeroed_var(Ty::B32);
    for &block in &cfg.order {
        if b.function[block].end.edges().is_empty() {
            b.switch_to(block);
            let (count, unseen_zero) = (b.get(trips), b.input(Input::Hidden(Hidden::Zero)));
            let (bits, flags) = (b.and(count, unseen_zero), b.word(FLAGS));
            let never = b.ne(bits, 0);
            b.when(never, |b| set_bits(b, flags, bits));
        }
    }
    for header in headers {
        b.switch_to(header);
        if has_future[header] {
            let before = b.get(trips);
            let now = b.add(before, 1);
            b.set(trips, now);
        } else {
            b.position = b.function[header].position;
            let (always, is_endless) = (b.boolean(true), b.word(1));
            b.fault_if(always, SiteKind::Wait, &[is_endless]);
            b.end(Terminator::Return);
        }
    }
    into_ssa(b.function)
}

/// Whether another thread, or the host, could tell that the operation was done.
fn is_visible(op: Op) -> bool {
    match op {
        Op::Load(_) | Op::Fence(_) | Op::Collective(Collective::Warp(..)) => false,
        Op::Store(access) | Op::Atomic(access, _) => access.space != Space::Local,
        _ => op.has_effect(),
    }
}

/// For each header, whether its loop does something visible or computes a value for the code after it.
fn loops_with_results(function: &Function, cfg: &Cfg, nest: &Nest) -> IdMap<Block, bool> {
    let (mut has_result, loops) = (function.blocks.table(false), &nest.loops);
    for &block in &cfg.order {
        let insts = || function[block].insts.iter().map(|&value| &function[value]);
        if insts().any(|inst| is_visible(inst.op) && inst.op != Op::Fault) {
            loops.around(block).for_each(|header| has_result[header] = true);
        }
        let own = insts().flat_map(|inst| &inst.args).map(|&arg| (arg, block));
        let edges = function[block].end.edges().iter();
        let passed = edges.flat_map(|edge| edge.args.iter().map(|&arg| (arg, edge.to)));
        for (value, user) in own.chain(passed).filter(|&(value, user)| nest.home[value] != user) {
            let left =
                loops.around(nest.home[value]).take_while(|&header| !loops.contains(header, user));
            left.for_each(|header| has_result[header] = true);
        }
    }
    has_result
}

/// For each block, whether a thread can get from there to its end, or to something visible.
fn blocks_with_a_future(function: &Function, cfg: &Cfg) -> IdMap<Block, bool> {
    let matters = |&block: &Block| {
        function[block].end.edges().is_empty()
            || function[block].insts.iter().any(|&value| is_visible(function[value].op))
    };
    let mut pending: Vec<Block> = cfg.order.iter().copied().filter(matters).collect();
    let mut has_future = function.blocks.table(false);
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut has_future[block], true) {
            pending.extend(&cfg.predecessors[block]);
        }
    }
    has_future
}
