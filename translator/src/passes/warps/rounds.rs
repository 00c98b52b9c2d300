//! How the threads of a scheduled kernel learn that their collective is complete.
//!
//! In each round a thread posts a *tag* for what it waits at, and reads those of its warp. A warp
//! operation is complete when all its live members have the same tag and mask. A warp arrives at a
//! barrier as a whole and draws a ticket; the barrier lets tickets go in runs of its count.

use super::exchange_buffer::{ExchangeBuffer, WORD};
use super::survey::{Survey, Warp};
use crate::front::Kernel;
use crate::ir::*;

pub(super) const EXITED: u32 = 0;
pub(super) const POLLING: u32 = 1;
/// The thread only pauses, so it still counts as converged with its warp.
pub(super) const PAUSING: u32 = 2;
/// With the barrier's number in the low five bits.
pub(super) const BARRIER: u32 = 1 << 27;
pub(super) const ARRIVES_ONLY: u32 = 1 << 5;
/// With a number for the kind of operation, or for the place.
pub(super) const MEMBERS: u32 = 1 << 28;
/// With a number for the place. The earliest place in a warp goes first, so that lanes catch up.
pub(super) const CONVERGED: u32 = 1 << 29;
/// Posted on top of a tag: the thread's vote.
pub(super) const TRUE: u32 = 1 << 31;

/// Bytes of exchange memory: words for the block, for each barrier and for each warp, then the buffer.
/// The flags have three words, which the rounds use in turn.
pub(super) const FLAGS_END: u32 = 12;
const EXITED_WARPS: u32 = FLAGS_END;
const BARRIERS: u32 = 16;
/// There are PTX's 16 barriers, one for the cluster, and one for each warpgroup.
const TICKETS: u32 = BARRIERS + 25 * 16;
const BUFFER: u32 = TICKETS + 32 * 4;
/// A barrier's words: warps that have arrived, warps that it has let go, and true votes.
const ARRIVED: u64 = 0;
const LET_GO: u64 = 4;
const VOTES: u64 = 8;
/// The rows of the buffer.
pub(super) const TAGS: u32 = 0;
pub(super) const MASKS: u32 = 1;
pub(super) const FIRST_OPERAND: u32 = 2;

pub(super) const ATOMIC_WORD: Access = WORD.ordered(Order::Relaxed, Scope::Block);

/// A thread's variables, and which kinds of collective the kernel has.
pub(super) struct Rounds {
    pub(super) tag: Var,
    pub(super) mask: Var,
    /// The words to exchange; for a barrier, its thread count.
    pub(super) operands: Vec<Var>,
    /// When the thread goes on: the lanes that met it, and their votes or the barrier's.
    pub(super) peers: Var,
    pub(super) votes: Var,
    has_ticket: Var,
    pub(super) has_warp_collectives: bool,
    pub(super) has_barriers: bool,
    pub(super) has_votes: bool,
    /// Whether a warp operation has a mask, or takes whichever lanes are there.
    pub(super) has_masks: bool,
    pub(super) has_converged: bool,
    /// The size of the subgroups, if the block fills them.
    pub(super) subgroup_size: Option<u32>,
}

/// What a round found out.
pub(super) struct Outcome {
    pub(super) goes_on: Value,
    /// Whether the thread's barrier let warps go, its address, and how many it has let go in all.
    completion: Option<[Value; 3]>,
}

pub(super) fn has_bit(b: &mut Builder, word: Value, bit: u32) -> Value {
    let masked = b.and(word, u64::from(bit));
    b.ne(masked, 0)
}

impl Rounds {
    pub(super) fn new(kernel: &Kernel, function: &mut Function, operands: usize) -> Self {
        let [tag, mask, peers, votes] = [(); 4].map(|()| function.vars.push(Ty::B32));
        let operands = (0..operands).map(|_| function.vars.push(Ty::B32)).collect();
        let has_ticket = function.vars.push(Ty::Bool);
        Self {
            tag,
            mask,
            operands,
            peers,
            votes,
            has_ticket,
            has_warp_collectives: false,
            has_barriers: false,
            has_votes: false,
            has_masks: false,
            has_converged: false,
            subgroup_size: super::direct::subgroup_size(kernel),
        }
    }

    pub(super) fn exchange_bytes(&self, kernel: &Kernel) -> u32 {
        BUFFER + (FIRST_OPERAND + self.operands.len() as u32) * ExchangeBuffer::row_bytes(kernel)
    }

    pub(super) fn buffer(kernel: &Kernel, b: &mut Builder) -> ExchangeBuffer {
        let start = b.word(BUFFER);
        ExchangeBuffer::at(kernel, b, start)
    }

    pub(super) fn initialize(&self, kernel: &Kernel, b: &mut Builder) {
        let (no, pausing, zero) = (b.boolean(false), b.word(PAUSING), b.word(0));
        b.set(self.has_ticket, no);
        b.set(self.tag, pausing);
        let thread = kernel.thread_index(b);
        let is_first = b.eq(thread, 0);
        b.when(is_first, |b| {
            for address in (0..if self.has_barriers { TICKETS } else { BARRIERS }).step_by(16) {
                let address = b.word(address);
                b.store(WORD.times(4), address, &[zero; 4]);
            }
        });
    }

    /// The part of a round before threads run.
    pub(super) fn decide(&self, kernel: &Kernel, b: &mut Builder) -> Outcome {
        let (tag, mask, buffer) = (b.get(self.tag), b.get(self.mask), Self::buffer(kernel, b));
        let past_exited = b.sub(tag, 1);
        let yields = b.lt_u(past_exited, u64::from(PAUSING));
        if !self.has_warp_collectives && !self.has_barriers {
            b.barrier(Scope::Block);
            return Outcome { goes_on: yields, completion: None };
        }
        let needs_lanes = self.has_masks || self.has_converged;
        let survey = match self.subgroup_size.filter(|&size| size <= 32 && !needs_lanes) {
            Some(size) => Survey::by_subgroups(kernel, b, buffer, tag, size, self.has_votes),
            None => Survey::by_lanes(b, buffer, tag, mask, self.has_masks),
        };
        for (row, &operand) in
            (FIRST_OPERAND..).zip(&self.operands).filter(|_| self.has_warp_collectives)
        {
            let word = b.get(operand);
            buffer.post(b, row, word);
        }
        b.barrier(Scope::Block);

        let warp = survey.read(kernel, b, buffer);
        let (awaited, unlike) = (b.and(warp.live, mask), b.not(warp.alike));
        let missing = b.and(awaited, unlike);
        let is_converged = has_bit(b, tag, CONVERGED);
        let obstacles = b.select(is_converged, warp.ahead, missing);
        let is_ready = b.eq(obstacles, 0);
        let peers = b.and(warp.alike, mask);
        let votes = b.and(warp.votes, peers);
        b.set(self.peers, peers);
        b.set(self.votes, votes);
        let is_warp_collective = has_bit(b, tag, MEMBERS | CONVERGED);
        let warp_goes_on = b.and(is_warp_collective, is_ready);
        let goes_on = b.or(yields, warp_goes_on);
        if !self.has_barriers {
            return Outcome { goes_on, completion: None };
        }
        let is_at_barrier = has_bit(b, tag, BARRIER);
        let has_arrived = b.and(is_at_barrier, is_ready);
        let (passes, completion) = self.pass_barrier(kernel, b, tag, has_arrived, &warp);
        Outcome { goes_on: b.or(goes_on, passes), completion: Some(completion) }
    }

    /// Gives whether the thread passes its barrier, and the completion.
    fn pass_barrier(
        &self,
        kernel: &Kernel,
        b: &mut Builder,
        tag: Value,
        has_arrived: Value,
        warp: &Warp,
    ) -> (Value, [Value; 3]) {
        let add = AtomicOp::Combine(Combine::Add);
        let (thread, one) = (kernel.thread_index(b), b.word(1));
        let (lane, warp_number, number) = (b.and(thread, 31), b.shr_u(thread, 5), b.and(tag, 31));
        let (offset, number) = (b.shl(warp_number, 2), b.min_u(number, 16));
        let (ticket_address, record) = (b.add(offset, u64::from(TICKETS)), b.shl(number, 4));
        let record = b.add(record, u64::from(BARRIERS));
        let [arrived, let_go, votes] = [ARRIVED, LET_GO, VOTES].map(|word| b.add(record, word));
        let exited_warps = b.word(EXITED_WARPS);

        let (had_ticket, highest) = (b.get(self.has_ticket), b.find_msb(warp.live));
        let (lacks_ticket, is_leader) = (b.not(had_ticket), b.eq(lane, highest));
        let arrives = b.and(has_arrived, lacks_ticket);
        let draws = b.and(arrives, is_leader);
        b.when(draws, |b| {
            let (ticket, true_votes) =
                (b.atomic(ATOMIC_WORD, add, arrived, one), b.pop_count(warp.votes));
            b.store(WORD, ticket_address, &[ticket]);
            if self.has_votes {
                b.atomic(ATOMIC_WORD, add, votes, true_votes);
            }
        });
        let lane_or_live = b.or(lane, warp.live);
        let reports_exit = b.eq(lane_or_live, 0);
        b.when(reports_exit, |b| {
            let bit = b.shl(one, warp_number);
            b.atomic(ATOMIC_WORD, AtomicOp::Combine(Combine::Or), exited_warps, bit);
        });
        b.barrier(Scope::Block);

        let [ticket, arrived, gone, true_votes, exited] =
            [ticket_address, arrived, let_go, votes, exited_warps]
                .map(|address| b.load(WORD, address)[0]);
        let (threads, count) = (kernel.thread_count(b), b.get(self.operands[0]));
        let [warps, counted] = [threads, count].map(|threads| {
            let over = b.add(threads, 31);
            b.shr_u(over, 5)
        });
        let (exited, is_counted) = (b.pop_count(exited), b.ne(count, 0));
        let live_warps = b.sub(warps, exited);
        let run = b.select(is_counted, counted, live_warps);
        let (run, waiting) = (b.max_u(run, 1), b.sub(arrived, gone));
        let left_waiting = b.rem_u(waiting, run);
        let (going, place) = (b.sub(waiting, left_waiting), b.sub(ticket, gone));
        let (is_called, only_arrives) = (b.lt_u(place, going), has_bit(b, tag, ARRIVES_ONLY));
        let may_pass = b.or(is_called, only_arrives);
        let (passes, must_wait) = (b.and(has_arrived, may_pass), b.not(may_pass));
        let keeps_ticket = b.and(has_arrived, must_wait);
        b.set(self.has_ticket, keeps_ticket);
        let warp_votes = b.get(self.votes);
        let result = b.select(has_arrived, true_votes, warp_votes);
        b.set(self.votes, result);
        let (any_go, settles) = (b.ne(going, 0), b.and(has_arrived, is_leader));
        (passes, [b.and(settles, any_go), record, b.add(gone, going)])
    }
}

impl Rounds {
    /// The part of a round after threads have run, and met at a barrier again.
    pub(super) fn settle(&self, b: &mut Builder, outcome: &Outcome) {
        let Some([completed, record, gone]) = outcome.completion else { return };
        b.when(completed, |b| {
            let votes = self.has_votes.then(|| (VOTES, b.word(0)));
            for (word, value) in votes.into_iter().chain([(LET_GO, gone)]) {
                let address = b.add(record, word);
                b.store(ATOMIC_WORD, address, &[value]);
            }
        });
    }
}
