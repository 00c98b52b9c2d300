//! Runs a block that has more threads than a workgroup has invocations.
//!
//! By now the only collective is the block's barrier, which all threads reach together. The kernel is cut at
//! each, and an invocation takes its threads through a piece one after another:
//!
//! ```text
//! a(); barrier; b();     becomes     do {
//!                                        for each of my threads { switch (piece) { 0: a(); 1: b(); } }
//!                                        barrier;
//!                                    } while (my first thread has not exited);
//! ```
//!
//! Each variable has a copy for each thread. They rotate after a thread's turn, so the code names only one.

use smallvec::smallvec;

use crate::front::Kernel;
use crate::ir::*;
use crate::passes::memory::Layout;
use crate::passes::warps::carry_values;

/// Needs memory to be placed, and no subgroup operations.
pub(crate) fn fold_threads(
    kernel: &Kernel,
    layout: &mut Layout,
    mut function: Function,
) -> Function {
    let (count, Some(threads)) = (kernel.folded_threads(), kernel.threads()) else {
        return function;
    };
    if count == 1 {
        return function;
    }
    let [turn, thread] = [(); 2].map(|()| function.vars.push(Ty::B32));
    let piece = function.vars.push(Ty::B32);
    let (words, mut cuts) = (layout.private_words, Vec::new());
    layout.private_words *= count;
    let mut function = rewrite(&function, |b, old, args| match function[old].op {
        Op::Input(Input::ThreadIndex) => Some(smallvec![b.get(thread)]),
        Op::Barrier(_) => {
            let next = b.word(cuts.len() as u32 + 1);
            b.set(piece, next);
            cuts.push(b.split());
            Some(Values::new())
        }
        op if op.access()?.space == Space::Array(Area::Private) => {
            let turn = b.get(turn);
            let start = b.mul(turn, u64::from(words));
            let index = b.add(start, args[0]);
            Some(b.memory(op, index, &args[1..]))
        }
        _ => None,
    });

    let first_piece = function.vacate_entry();
    function.blocks[Block::entry()].end = Terminator::Jump(first_piece.into());
    let uncut = function.edges_alone();
    let pieces = function.blocks.ids().skip(1);
    let mut b = Builder::resume(function);
    let [next_turn, dispatch, exit, after_turn, after_all, wait, end] =
        [(); 7].map(|()| b.add_block());
    b.function.redirect_returns(pieces, exit);
    for &(before, _) in &cuts {
        let before = if before == Block::entry() { first_piece } else { before };
        b.function.blocks[before].end = Terminator::Jump(after_turn.into());
    }
    let (zero, exited) = (b.word(0), b.word(u32::MAX));
    b.jump(next_turn, &[]);

    b.switch_to(next_turn);
    let (now, invocation, at) = (b.get(turn), b.input(Input::ThreadIndex), b.get(piece));
    let first = b.mul(now, u64::from(threads.div_ceil(count)));
    let index = b.add(first, invocation);
    b.set(thread, index);
    let (exists, is_alive) = (b.lt_u(index, u64::from(threads)), b.ne(at, exited));
    let runs = b.and(exists, is_alive);
    b.branch_to(runs, dispatch, after_turn);
    b.switch_to(dispatch);
    let starts = std::iter::once(first_piece).chain(cuts.iter().map(|cut| cut.1));
    b.jump_table(at, &starts.map(Edge::from).collect::<Vec<_>>());
    b.switch_to(exit);
    b.set(piece, exited);
    b.jump(after_turn, &[]);

    b.switch_to(after_turn);
    let done = b.get(turn);
    let done = b.add(done, 1);
    let has_more = b.lt_u(done, u64::from(count));
    let next = b.select(has_more, done, 0);
    b.set(turn, next);
    b.branch_to(has_more, next_turn, if cuts.is_empty() { end } else { after_all });
    b.switch_to(after_all);
    let at = b.get(piece);
    let is_alive = b.ne(at, exited);
    b.branch_to(is_alive, wait, end);
    b.switch_to(wait);
    b.barrier(Scope::Block);
    b.jump(next_turn, &[]);

    // The variables are all known only once values no longer cross the cuts.
    carry_values(&mut b.function, &uncut);
    let own: Vec<Var> = b.function.vars.ids().filter(|&var| var != turn && var != thread).collect();
    for var in own.into_iter().filter(|&var| var == piece || !cuts.is_empty()) {
        let ty = b.function.vars[var];
        let copies: Vec<Var> = [var].into_iter().chain((1..count).map(|_| b.add_var(ty))).collect();
        b.switch_to(after_turn);
        let values: Values = copies.iter().map(|&copy| b.get(copy)).collect();
        copies
            .iter()
            .zip(values.iter().cycle().skip(1))
            .for_each(|(&copy, &value)| b.set(copy, value));
        if var == piece {
            b.switch_to(Block::entry());
            copies.iter().chain([&turn]).for_each(|&copy| b.set(copy, zero));
        }
    }
    b.function
}
