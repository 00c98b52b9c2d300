//! How the threads of a scheduled kernel learn that their collective is complete.
//!
//! In each round a thread posts a *tag* for what it waits at, and reads those of its warp. A warp
//! operation is complete when all its live members have the same tag and mask. A warp arrives at a
//! barrier as a whole and draws a ticket; the barrier lets tickets go in runs of its count.

use super::exchange_buffer::{ExchangeBuffer, WORD, existing_lanes};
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
pub(super) const FLAGS: u32 = 0;
const EXITED_WARPS: u32 = 4;
const BARRIERS: u32 = 16;
const TICKETS: u32 = BARRIERS + 17 * 16;
const BUFFER: u32 = TICKETS + 32 * 4;
/// A barrier's words: warps that have arrived, warps that it has let go, and true votes.
const ARRIVED: u64 = 0;
const LET_GO: u64 = 4;
const VOTES: u64 = 8;
/// The rows of the buffer.
const TAGS: u32 = 0;
const MASKS: u32 = 1;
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
    pub(super) has_masks: bool,
}

/// What a round found out.
pub(super) struct Outcome {
    pub(super) goes_on: Value,
    /// Whether the thread's barrier let warps go, its address, and how many it has let go in all.
    completion: Option<[Value; 3]>,
}

/// Bit masks over the thread's warp.
struct Warp {
    live: Value,
    alike: Value,
    votes: Value,
    ahead: Value,
}

fn has_bit(b: &mut Builder, word: Value, bit: u32) -> Value {
    let masked = b.and(word, u64::from(bit));
    b.ne(masked, 0)
}

impl Rounds {
    pub(super) fn new(function: &mut Function, operands: usize) -> Self {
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
            has_masks: false,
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
            for address in (0..TICKETS).step_by(16).filter(|_| self.has_barriers) {
                let address = b.word(address);
                b.store(WORD.times(4), address, &[zero; 4]);
            }
        });
    }

    /// The part of a round before threads run. It clears the block's flags on the way.
    pub(super) fn decide(&self, kernel: &Kernel, b: &mut Builder) -> Outcome {
        let (tag, mask, buffer) = (b.get(self.tag), b.get(self.mask), Self::buffer(kernel, b));
        let has_collectives = self.has_warp_collectives || self.has_barriers;
        if has_collectives {
            buffer.post(b, TAGS, tag);
            if self.has_masks {
                buffer.post(b, MASKS, mask);
            }
            for (row, &operand) in
                (FIRST_OPERAND..).zip(&self.operands).filter(|_| self.has_warp_collectives)
            {
                let word = b.get(operand);
                buffer.post(b, row, word);
            }
        }
        b.barrier(Scope::Block);
        let thread = kernel.thread_index(b);
        let is_first = b.eq(thread, 0);
        b.when(is_first, |b| {
            let (flags, zero) = (b.word(FLAGS), b.word(0));
            b.store(WORD, flags, &[zero]);
        });
        let past_exited = b.sub(tag, 1);
        let yields = b.lt_u(past_exited, u64::from(PAUSING));
        if !has_collectives {
            b.barrier(Scope::Block);
            return Outcome { goes_on: yields, completion: None };
        }

        let warp = self.scan(kernel, b, buffer, tag, mask);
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
            b.barrier(Scope::Block);
            return Outcome { goes_on, completion: None };
        }
        let is_at_barrier = has_bit(b, tag, BARRIER);
        let has_arrived = b.and(is_at_barrier, is_ready);
        let (passes, completion) = self.pass_barrier(kernel, b, tag, has_arrived, &warp);
        Outcome { goes_on: b.or(goes_on, passes), completion: Some(completion) }
    }

    fn scan(
        &self,
        kernel: &Kernel,
        b: &mut Builder,
        buffer: ExchangeBuffer,
        tag: Value,
        mask: Value,
    ) -> Warp {
        let (tags, own) = (buffer.read_row(b, TAGS), b.and(tag, u64::from(!TRUE)));
        let masks = if self.has_masks { buffer.read_row(b, MASKS) } else { vec![mask; 32] };
        let mut bits = [b.word(0); 4];
        for (lane, (posted, their_mask)) in tags.into_iter().zip(masks).enumerate() {
            let theirs = b.and(posted, u64::from(!TRUE));
            let (same_tag, same_mask) = (b.eq(theirs, own), b.eq(their_mask, mask));
            let (is_converged, is_earlier, pauses) = (
                has_bit(b, theirs, CONVERGED),
                b.lt_u(theirs, own),
                b.eq(theirs, u64::from(PAUSING)),
            );
            let comes_first = b.and(is_converged, is_earlier);
            let facts = [
                b.ne(posted, 0),
                b.and(same_tag, same_mask),
                has_bit(b, posted, TRUE),
                b.or(comes_first, pauses),
            ];
            for (bits, fact) in bits.iter_mut().zip(facts) {
                let bit = b.word(1 << lane);
                let bit = b.select(fact, bit, 0);
                *bits = b.or(*bits, bit);
            }
        }
        let existing = existing_lanes(kernel, b);
        let [live, alike, votes, ahead] = bits.map(|bits| b.and(bits, existing));
        Warp { live, alike, votes, ahead }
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
            b.atomic(ATOMIC_WORD, add, votes, true_votes);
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
        let any_go = b.ne(going, 0);
        (passes, [b.and(has_arrived, any_go), record, b.add(gone, going)])
    }
}

impl Outcome {
    /// The part of a round after threads have run, and met at a barrier again.
    pub(super) fn settle(&self, b: &mut Builder) {
        let Some([completed, record, gone]) = self.completion else { return };
        b.when(completed, |b| {
            for (word, value) in [(LET_GO, gone), (VOTES, b.word(0))] {
                let address = b.add(record, word);
                b.store(ATOMIC_WORD, address, &[value]);
            }
        });
    }
}
