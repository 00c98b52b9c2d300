//! Finds out whether the driver cut a loop short.
//!
//! A driver with a cap gives all of a subgroup's loops one budget, and runs each loop once when that
//! is spent. So every thread ends with a loop of three trips, and reports if it got fewer. Two would
//! not do: a driver may compute a trip ahead.
//!
//! ```text
//! return     becomes     sum = 0; for (i = 0; i < zero + 3; i++) sum = 3 * sum + 1; if (sum != 13) report
//! ```

use rustc_hash::FxHashSet;

use crate::front::Kernel;
use crate::ir::{Block, Build, Builder, Cfg, Function, Input, Loops, Scalar, Terminator};
use crate::manifest::Hidden;
use crate::manifest::status::FLAG_LOOP_CUT;
use crate::passes::reports::set_flag;

/// Also gives whether the kernel has a loop that could be cut.
pub(crate) fn detect_cut_loops(kernel: &Kernel, function: Function) -> (Function, bool) {
    let Some(cap) = kernel.target.faults.loop_cap else { return (function, false) };
    let cfg = Cfg::new(&function);
    if !cfg.has_cycle()
        || most_trips(&function, &cfg).is_some_and(|trips| trips < u64::from(cap / 2))
    {
        return (function, false);
    }
    let mut b = Builder::resume(function);
    let last = b.add_block();
    b.function.redirect_returns(cfg.order.iter().copied(), last);
    open_endless_loops(&mut b, &cfg, last);
    b.switch_to(last);
    // The sum goes 1, 4, 13, which the driver cannot work out from the number of trips.
    let (zero, unseen_zero) = (b.word(0), b.input(Input::Hidden(Hidden::Zero)));
    let trips = b.add(unseen_zero, 3);
    let [_, sum] = b.repeat([zero, zero], |b, [trip, sum]| {
        let tripled = b.mul(sum, 3);
        let next = [b.add(trip, 1), b.add(tripled, 1)];
        (next, b.lt_u(next[0], trips))
    });
    let was_cut = b.ne(sum, 13);
    b.when(was_cut, |b| set_flag(b, FLAG_LOOP_CUT));
    (b.function, true)
}

/// The trips of all loops together, if each counts from zero to a constant.
fn most_trips(function: &Function, cfg: &Cfg) -> Option<u64> {
    let loops = Loops::if_tame(function, cfg)?;
    let trips = |header: Block| {
        let [entry, latch] = cfg.predecessors[header][..] else { return None };
        let (Terminator::Jump(start), Terminator::Branch(again, [back, exit])) =
            (&function[entry].end, &function[latch].end)
        else {
            return None;
        };
        let (next, limit) = function.with_constant(*again, Scalar::LtU)?;
        let counts = back.to == header
            && exit.to != header
            && function.as_constant(*start.args.first()?) == Some(0)
            && back.args[0] == next
            && function.with_constant(next, Scalar::Add) == Some((function[header].params[0], 1));
        counts.then_some(limit.saturating_add(1))
    };
    loops.headers.iter().try_fold(0u64, |sum, &header| {
        sum.checked_add(
            loops.around(header).try_fold(1u64, |all, outer| all.checked_mul(trips(outer)?))?,
        )
    })
}

/// The driver leaves a loop that has no exit too. Gives each an exit to `last` that is never taken,
/// so that the detector follows it.
fn open_endless_loops(b: &mut Builder, cfg: &Cfg, last: Block) {
    let goes_to_last =
        |block: &Block| b.function.blocks[*block].end.edges().iter().any(|edge| edge.to == last);
    let mut pending: Vec<Block> = cfg.order.iter().copied().filter(goes_to_last).collect();
    let mut can_end: FxHashSet<Block> = pending.iter().copied().collect();
    while let Some(block) = pending.pop() {
        pending.extend(cfg.predecessors[block].iter().filter(|&&from| can_end.insert(from)));
    }
    for &block in cfg.order.iter().filter(|block| !can_end.contains(block)) {
        let mut end = std::mem::take(&mut b.function.blocks[block].end);
        for edge in end.edges_mut().iter_mut().filter(|edge| cfg.place(edge.to) <= cfg.place(block))
        {
            let latch = b.add_block();
            b.switch_to(latch);
            let unseen_zero = b.input(Input::Hidden(Hidden::Zero));
            let always = b.eq(unseen_zero, 0);
            let back = std::mem::replace(edge, latch.into());
            b.function.blocks[latch].end = Terminator::Branch(always, [back, last.into()]);
        }
        b.function.blocks[block].end = end;
    }
}
