//! `barrier.cluster`.
//!
//! `wait` needs every live thread to have arrived, but not to wait. Where the cluster is one block and each
//! `arrive` runs straight into a `wait`, that makes no difference, and the pair is one barrier of the block.
//!
//! Otherwise three shared words count the live threads by their number of arrivals, modulo 3. A
//! thread that has arrived `n` times waits until none is left at `n - 1`. That word cannot fill
//! again meanwhile: no thread gets to `n + 2` before this one has arrived once more.
//!
//! The words lie in the block of rank 0, and start as zeros. So the first leaves out the cluster's threads.

use super::Lowering;
use super::call_graph::instructions;
use crate::front::syntax::ast::Instruction;
use crate::ir::{
    Access, AtomicOp, BarrierKind, Block, Build, Collective, Combine, Op, Order, Space, Symbol,
    Terminator, Ty, Value, Var, windows,
};

/// PTX numbers a block's own barriers from 0 to 15.
pub(super) const CLUSTER_BARRIER: u32 = 16;

const COUNTS_BYTES: u32 = 3 * 4;

#[derive(Clone, Copy)]
pub(super) struct ClusterBarrier {
    /// The shared variable with the three counts.
    counts: u32,
    /// The byte in it of the word that counts this thread, and of the one that did before.
    own: Var,
    previous: Var,
}

fn is_cluster(instruction: &Instruction, step: &str) -> bool {
    let has = |wanted: &str| instruction.modifiers.iter().any(|modifier| modifier.text == wanted);
    instruction.opcode.text == "barrier" && has("cluster") && has(step)
}

/// Whether a thread can wait for something else between an `arrive` and its `wait`.
fn may_pause_after_arrival<'a>(body: impl Iterator<Item = &'a Instruction>) -> bool {
    let mut has_arrived = false;
    for instruction in body {
        if !has_arrived {
            has_arrived = is_cluster(instruction, "arrive");
        } else if is_cluster(instruction, "wait") && instruction.guard.is_none() {
            has_arrived = false;
        } else if matches!(
            &*instruction.opcode.text,
            "bar" | "barrier" | "bra" | "brx" | "call" | "ret"
        ) {
            return true;
        }
    }
    has_arrived
}

impl Lowering<'_, '_> {
    /// Decides, before any instruction is lowered, whether arrivals must be counted.
    pub(super) fn plan_cluster_barrier(&mut self) {
        let program = &self.kernel.module.program;
        let functions = self.calls.graph.functions();
        let bodies = || functions.iter().map(|&id| instructions(program, id));
        let is_needed = match self.kernel.ranks() {
            1 => bodies().any(may_pause_after_arrival),
            _ => bodies().flatten().any(|instruction| is_cluster(instruction, "arrive")),
        };
        if !is_needed && self.kernel.ranks() == 1 {
            return;
        }
        let counts = self.add_shared("the cluster's barrier", COUNTS_BYTES, 4);
        self.function.shared.cluster_counts = (self.kernel.ranks() > 1).then_some(counts);
        if is_needed {
            let [own, previous] = [(); 2].map(|()| self.add_var(Ty::B32));
            self.cluster_barrier = Some(ClusterBarrier { counts, own, previous });
        }
    }

    /// At the kernel's entry.
    pub(super) fn start_cluster_barrier(&mut self) {
        let Some(barrier) = self.cluster_barrier else { return };
        let [first, second, third] = [0, 4, 8].map(|byte| self.word(byte));
        self.set(barrier.own, first);
        self.set(barrier.previous, third);
        if self.kernel.ranks() == 1 {
            let words = [first, second, third].map(|byte| self.count_address(barrier, byte));
            self.clear_before_start(&words);
        }
    }

    /// Makes these shared words zero before any thread goes on.
    pub(super) fn clear_before_start(&mut self, words: &[Value]) {
        let (thread, zero) = (self.kernel.thread_index(&mut self.b), self.word(0));
        let is_first = self.eq(thread, 0);
        self.when(is_first, |b| {
            words.iter().for_each(|&word| b.store(Access::of(Space::Shared, 4), word, &[zero]))
        });
        self.synchronize_block();
    }

    /// The address by which any block of the cluster reaches `address` in the block of this rank.
    pub(crate) fn in_rank(&mut self, address: Value, rank: Value) -> Value {
        if self.kernel.ranks() == 1 {
            return address;
        }
        let (own, tag) = (self.and(address, windows::IN_BLOCK), self.add(rank, 1));
        let tag = self.shl(tag, windows::RANK_SHIFT);
        self.add(own, tag)
    }

    /// Runs `body` for each rank whose bit is set.
    pub(crate) fn for_each_rank(&mut self, mask: Value, body: impl FnOnce(&mut Self, Value)) {
        let beyond = self.b.shr_u(mask, u64::from(self.kernel.ranks()));
        let is_beyond = self.ne(beyond, 0);
        self.refuse_if(is_beyond, "the mask names a block that the cluster lacks");
        let [header, trip, after] = [(); 3].map(|()| self.add_block());
        let left = self.add_var(Ty::B32);
        self.set(left, mask);
        self.jump(header, &[]);
        self.enter(header);
        let bits = self.get(left);
        let (is_any, rank, lower) = (self.ne(bits, 0), self.find_msb(bits), self.word(1));
        self.branch_to(is_any, trip, after);
        self.enter(trip);
        let bit = self.shl(lower, rank);
        let rest = self.xor(bits, bit);
        self.set(left, rest);
        body(self, rank);
        self.jump(header, &[]);
        self.enter(after);
    }

    fn count_access(&self, order: Order) -> Access {
        Access::of(Space::Shared, 4).ordered(order, self.kernel.cluster_scope())
    }

    /// After all functions are lowered. Nobody waits for a thread that has exited.
    pub(super) fn leave_cluster_barrier_at_exits(&mut self) {
        let Some(barrier) = self.cluster_barrier else { return };
        let blocks: Vec<Block> = self.function.blocks.ids().collect();
        let exit = self.add_block();
        for block in blocks {
            let end = &mut self.function.blocks[block].end;
            if matches!(end, Terminator::Return) {
                *end = Terminator::Jump(exit.into());
            }
        }
        self.enter(exit);
        let own = self.get(barrier.own);
        self.add_to_count(barrier, own, -1);
        self.end(Terminator::Return);
    }

    pub(super) fn arrive_in_cluster(&mut self) {
        let Some(barrier) = self.cluster_barrier else { return };
        let own = self.get(barrier.own);
        let next = self.add(own, 4);
        let next = self.rem_u(next, u64::from(COUNTS_BYTES));
        // Joins the next count first, so that the thread is never missing from both.
        self.add_to_count(barrier, next, 1);
        self.add_to_count(barrier, own, -1);
        self.set(barrier.previous, own);
        self.set(barrier.own, next);
    }

    pub(super) fn wait_in_cluster(&mut self) {
        let Some(barrier) = self.cluster_barrier else { return self.synchronize_block() };
        let previous = self.get(barrier.previous);
        let address = self.count_address(barrier, previous);
        let threads = self.kernel.thread_count(&mut self.b);
        let (threads, is_first) =
            (self.b.mul(threads, u64::from(self.kernel.ranks())), self.eq(previous, 0));
        let (left_out, access) =
            (self.select(is_first, threads, 0), self.count_access(Order::Acquire));
        self.repeat([], |b, []| {
            let count = b.load(access, address)[0];
            let behind = b.add(count, left_out);
            ([], b.ne(behind, 0))
        });
    }

    fn count_address(&mut self, barrier: ClusterBarrier, byte: Value) -> Value {
        let start = self.push(Op::Address(Symbol::Shared(barrier.counts)), Ty::B32, &[]);
        let (address, first) = (self.add(start, byte), self.word(0));
        self.in_rank(address, first)
    }

    fn add_to_count(&mut self, barrier: ClusterBarrier, byte: Value, change: i32) {
        let (address, change) = (self.count_address(barrier, byte), self.word(change as u32));
        let access = self.count_access(Order::Release);
        self.atomic(access, AtomicOp::Combine(Combine::Add), address, change);
    }

    fn synchronize_block(&mut self) {
        let args = [self.word(CLUSTER_BARRIER), self.word(0)];
        self.push(Op::Collective(Collective::Barrier(BarrierKind::Sync)), Ty::Unit, &args);
    }
}
