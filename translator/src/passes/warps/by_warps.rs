//! Schedules a kernel by warps, if each is proved to stay together wherever it can be held up.
//!
//! A warp then walks through its own code as the whole block does in the direct and predicated schemes,
//! and its threads all have one next [piece](super::pieces). So a round need not find out what each lane
//! waits at: it posts one word for each warp, and has one barrier. A warp operation within a subgroup is
//! no cut at all, and one across subgroups waits for that barrier.

use super::exchange_buffer::WORD;
use super::gates::{Gates, MAX_GATES, Posts};
use super::pieces::{Pieces, Ways, add_yields};
use super::predicated::{Walkers, any_of};
use super::rounds::has_bit;
use super::{Analysed, direct, polls};
use crate::analysis::uniformity::Uniformity;
use crate::analysis::waits::Wait;
use crate::front::Kernel;
use crate::ir::*;

/// A warp's flags for a round: it has not exited, got somewhere, or is out of fuel.
const ALIVE: u32 = 1 << MAX_GATES;
const PROGRESS: u32 = ALIVE << 1;
const SPENT: u32 = ALIVE << 2;
/// The words of all warps. Two such rows take turns, so no barrier is needed after reading one.
const ROW_BYTES: u32 = 4 * 32;

const WALKERS: Walkers = Walkers { barriers: Uniformity::Warp, warp_operations: Uniformity::Warp };

/// Needs subgroups that reconverge. Also gives the bytes of exchange memory.
pub(super) fn schedule(
    kernel: &Kernel,
    function: &Function,
    waits: &[Wait],
) -> Option<(Function, u32)> {
    let size = direct::subgroup_size(kernel).filter(|&size| size <= 32)?;
    let make_gates = Gates::find(kernel, function)?;
    let (function, _) =
        keep_warps_together(kernel, function, waits)?.shorten(kernel).predicate(kernel, WALKERS);
    let function = rewrite(&function, |b, old, args| {
        // A warp arrives at a barrier if any of its lanes does.
        let Op::Predicated(Collective::Barrier(_)) = function[old].op else { return None };
        let is_sure = b.as_constant(args[2]).is_some();
        let arrives = if is_sure { args[2] } else { any_of(b, Uniformity::Warp, args[2]) };
        b.push(function[old].op, Ty::Unit, &[args[0], args[1], arrives]);
        Some(Values::new())
    });
    let direct::Expanded { mut function, exchange_bytes, .. } =
        direct::expand(kernel, function, |collective| matches!(collective, Collective::Warp(..)));
    let idle_loops = IdleLoops::find(&function);
    let [is_alive, is_idle] = [(); 2].map(|()| function.vars.push(Ty::Bool));
    let [row, idle_rounds] = [(); 2].map(|()| function.vars.push(Ty::B32));
    let (gates, pieces) = (make_gates(&mut function), Pieces::new(kernel, &mut function));
    let mut scheduler =
        Scheduler { kernel, size, pieces, gates, is_alive, is_idle, row, idle_rounds };
    idle_loops.mark_trips(&mut function, is_idle);
    let cut = rewrite(&function, |b, old, args| {
        scheduler.cut(b, function[old].op, args, || idle_loops.holds[old])
    });
    Some((scheduler.assemble(cut, exchange_bytes), exchange_bytes + 2 * ROW_BYTES))
}

/// The kernel with its yields, if no lane can be held up while others of its warp go on.
fn keep_warps_together(kernel: &Kernel, function: &Function, waits: &[Wait]) -> Option<Analysed> {
    // The analysis would take such a load to give the whole warp one value.
    if waits.iter().any(|wait| wait.is_weak) {
        return None;
    }
    let (mut function, loads) = polls::poll_as_warps(function, waits);
    // A yield in a divergent loop rules this scheme out, so other loops get one only if they must.
    let may_be_cut = kernel.shape.resumable && kernel.target.faults.loop_cap.is_some();
    add_yields(kernel, &mut function, waits, may_be_cut);
    let analysed = Analysed::new(kernel, function);
    let reach = analysed.reach();
    let is_together = |value: Value| reach[value] <= Uniformity::Warp;
    let function = &analysed.function;
    let is_poll_right = |&load: &Value| {
        is_together(load)
            && analysed.uniformity[analysed.tree.function[load].args[0]] <= Uniformity::Warp
    };
    let is_proved = loads.iter().all(is_poll_right)
        && function
            .placed()
            .all(|(value, inst)| !matches!(inst.op, Op::Yield { .. }) || is_together(value))
        && analysed.find_obstacle(kernel, Uniformity::Warp).is_none();
    is_proved.then_some(analysed)
}

/// The loops that only look at memory. A warp that has come round one is *idle* until it leaves it.
struct IdleLoops {
    /// Each header, with its parameter that says whether the warp has come round.
    headers: Vec<(Block, Value)>,
    /// Whether each instruction is in one.
    holds: IdMap<Value, bool>,
}

impl IdleLoops {
    fn find(function: &Function) -> Self {
        let loops = Loops::new(function, &Cfg::new(function));
        let (mut headers, mut holds) = (Vec::new(), function.insts.table(false));
        for (block, data) in function.blocks.iter() {
            let yields =
                data.insts.iter().filter(|&&value| matches!(function[value].op, Op::Yield { .. }));
            for came_round in yields.map(|&value| function[value].args[0]) {
                let header = loops.innermost[block]
                    .filter(|&header| function[header].params.contains(&came_round));
                headers.extend(header.map(|header| (header, came_round)));
            }
        }
        for (block, data) in function.blocks.iter() {
            let is_inside = headers.iter().any(|&(header, _)| loops.contains(header, block));
            data.insts.iter().for_each(|&value| holds[value] = is_inside);
        }
        Self { headers, holds }
    }

    fn mark_trips(&self, function: &mut Function, is_idle: Var) {
        for &(header, came_round) in &self.headers {
            let mark = function.create(Op::Set(is_idle), Ty::Unit, &[came_round], 0);
            function.blocks[header].insts.insert(0, mark);
        }
    }
}

struct Scheduler<'a> {
    kernel: &'a Kernel<'a>,
    size: u32,
    pieces: Pieces<'a>,
    gates: Gates,
    is_alive: Var,
    is_idle: Var,
    /// The first byte of the row that this round uses.
    row: Var,
    /// The rounds since any warp got somewhere.
    idle_rounds: Var,
}

impl Scheduler<'_> {
    fn cut(
        &mut self,
        b: &mut Builder,
        op: Op,
        args: &[Value],
        is_in_idle_loop: impl FnOnce() -> bool,
    ) -> Option<Values> {
        let (stops, may_deadlock) = match op {
            Op::Predicated(Collective::Barrier(_)) => (args[2], true),
            Op::Barrier(Scope::Block) => (b.boolean(true), false),
            Op::Yield { pace, weight } => (self.pieces.stops(b, pace, weight), pace != Pace::Never),
            _ => return None,
        };
        let is_busy = !is_in_idle_loop();
        b.when(stops, |b| {
            if let Op::Predicated(Collective::Barrier(kind)) = op {
                self.gates.reach(self.kernel, b, kind, args);
            }
            if is_busy {
                let no = b.boolean(false);
                b.set(self.is_idle, no);
            }
            self.pieces.cut(b, may_deadlock);
        });
        Some(Values::new())
    }

    /// Builds the loop of rounds about the pieces. Its rows start at this byte of exchange memory.
    fn assemble(mut self, function: Function, start: u32) -> Function {
        let (mut b, Ways { dispatch, exit, report: round }) = self.pieces.separate(function);
        let [turn, rest, after] = [(); 3].map(|()| b.add_block());
        let (yes, no, zero) = (b.boolean(true), b.boolean(false), b.word(0));
        b.switch_to(exit);
        [self.is_alive, self.is_idle].into_iter().for_each(|var| b.set(var, no));
        b.jump(round, &[]);

        b.switch_to(round);
        let (is_alive, is_idle) = (b.get(self.is_alive), b.get(self.is_idle));
        let facts =
            [(is_alive, ALIVE), (b.not(is_idle), PROGRESS), (self.pieces.end_round(&mut b), SPENT)];
        let word =
            facts.into_iter().fold(self.gates.arrive(&mut b, is_alive), |word, (fact, bit)| {
                let with_bit = b.or(word, u64::from(bit));
                b.select(fact, with_bit, word)
            });
        let thread = self.kernel.thread_index(&mut b);
        let warp = b.shr_u(thread, 5);
        let posts = self.post(&mut b, start, word);
        let is_free = self.gates.open(&mut b, &posts, warp, word);
        let is_stuck = self.count_idle_rounds(&mut b, posts.any);
        let flags = b.and(posts.any, u64::from(ALIVE | SPENT));
        let is_over = b.ne(flags, u64::from(ALIVE));
        let is_last = b.or(is_over, is_stuck);
        b.branch_to(is_last, after, turn);

        b.switch_to(turn);
        let goes_on = b.and(is_alive, is_free);
        b.branch_to(goes_on, dispatch, rest);
        b.switch_to(rest);
        b.set(self.is_idle, yes);
        b.jump(round, &[]);

        b.switch_to(after);
        self.pieces.finish(b, round, [is_alive, is_stuck], |b| {
            for (var, value) in [
                (self.is_alive, yes),
                (self.is_idle, no),
                (self.row, zero),
                (self.idle_rounds, zero),
            ] {
                b.set(var, value);
            }
            self.gates.initialize(b);
        })
    }

    /// Posts the warp's word, and reads those of all.
    fn post(&self, b: &mut Builder, start: u32, word: Value) -> Posts {
        let (row, thread) = (b.get(self.row), self.kernel.thread_index(b));
        let next = b.xor(row, u64::from(ROW_BYTES));
        b.set(self.row, next);
        let row = b.add(row, u64::from(start));
        let address = |b: &mut Builder, warp: Value| {
            let offset = b.shl(warp, 2);
            b.add(row, offset)
        };
        let (warp, lane) = (b.shr_u(thread, 5), b.and(thread, 31));
        let (own, is_first) = (address(b, warp), b.eq(lane, 0));
        b.when(is_first, |b| b.store(WORD, own, &[word]));
        b.barrier(Scope::Block);
        let (within, warps) = (b.and(thread, u64::from(self.size - 1)), self.kernel.max_warps());
        let read = |first: u32| {
            let warp = b.add(within, u64::from(first));
            let (exists, warp) =
                (b.lt_u(warp, u64::from(warps)), b.min_u(warp, u64::from(warps - 1)));
            let address = address(b, warp);
            let word = b.load(WORD, address)[0];
            b.select(exists, word, 0)
        };
        let words: Vec<Value> = (0..warps).step_by(self.size as usize).map(read).collect();
        let own = words.iter().fold(words[0], |all, &word| b.or(all, word));
        let any = b.push(Op::Subgroup(SubgroupOp::Reduce(Combine::Or)), Ty::B32, &[own]);
        Posts { words, size: self.size, any }
    }

    /// Gives whether the block is deadlocked. An idle warp may have read what ends its wait, and still
    /// have the rest of one trip to go, so the block must be idle for as long as two trips can take.
    fn count_idle_rounds(&self, b: &mut Builder, flags: Value) -> Value {
        let (before, has_progress, none) =
            (b.get(self.idle_rounds), has_bit(b, flags, PROGRESS), b.word(0));
        let more = b.add(before, 1);
        let now = b.select(has_progress, none, more);
        b.set(self.idle_rounds, now);
        b.gt_u(now, 2 * u64::from(self.pieces.number() + 1))
    }
}
