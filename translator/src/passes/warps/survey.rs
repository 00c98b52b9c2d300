//! How a thread of a scheduled kernel learns what the lanes of its warp wait at.
//!
//! In general it reads all their tags. But where every collective needs the whole warp, it is enough to
//! know whether the live lanes agree. Each subgroup then finds that out for itself, and posts a summary.

use super::exchange_buffer::{ExchangeBuffer, existing_lanes};
use super::rounds::{CONVERGED, EXITED, MASKS, PAUSING, TAGS, TRUE, has_bit};
use crate::front::Kernel;
use crate::ir::*;

/// The summary of a subgroup whose live lanes disagree. It is no tag.
const MIXED: u32 = TRUE;

/// Bit masks over the thread's warp.
pub(super) struct Warp {
    pub(super) live: Value,
    /// The lanes that wait as this one does. A survey by subgroups gives all the live lanes, or none.
    pub(super) alike: Value,
    pub(super) votes: Value,
    /// The lanes that a converged operation must let go first.
    pub(super) ahead: Value,
}

/// What a thread has posted before the round's first barrier.
pub(super) enum Survey {
    ByLanes {
        tag: Value,
        mask: Value,
        has_masks: bool,
    },
    /// For its own subgroup: the summary, and the lanes that are live and that vote.
    BySubgroups {
        tag: Value,
        size: u32,
        own: [Value; 3],
    },
}

impl Survey {
    pub(super) fn by_lanes(
        b: &mut Builder,
        buffer: ExchangeBuffer,
        tag: Value,
        mask: Value,
        has_masks: bool,
    ) -> Self {
        buffer.post(b, TAGS, tag);
        if has_masks {
            buffer.post(b, MASKS, mask);
        }
        Self::ByLanes { tag, mask, has_masks }
    }

    /// Needs subgroups of at most 32 lanes.
    pub(super) fn by_subgroups(
        kernel: &Kernel,
        b: &mut Builder,
        buffer: ExchangeBuffer,
        posted: Value,
        size: u32,
        has_votes: bool,
    ) -> Self {
        let tag = b.and(posted, u64::from(!TRUE));
        let highest = b.push(Op::Subgroup(SubgroupOp::Reduce(Combine::MaxU)), Ty::B32, &[tag]);
        let (is_live, is_lower) = (b.ne(tag, u64::from(EXITED)), b.ne(tag, highest));
        let (disagrees, vote) = (b.and(is_live, is_lower), has_bit(b, posted, TRUE));
        let [live, others] = [is_live, disagrees].map(|truth| b.subgroup_ballot(truth));
        let votes = if has_votes { b.subgroup_ballot(vote) } else { b.word(0) };
        let agree = b.eq(others, 0);
        let summary = b.select(agree, highest, u64::from(MIXED));
        if size < 32 {
            let thread = kernel.thread_index(b);
            let (within, lane) = (b.and(thread, u64::from(size - 1)), b.and(thread, 31));
            let (is_first, number) = (b.eq(within, 0), b.shr_u(lane, u64::from(size.ilog2())));
            let raised = b.shl(votes, 16);
            let both = b.or(live, raised);
            b.when(is_first, |b| {
                buffer.post_for(b, TAGS, number, summary);
                buffer.post_for(b, MASKS, number, both);
            });
        }
        Self::BySubgroups { tag, size, own: [summary, live, votes] }
    }

    /// The part after the barrier.
    pub(super) fn read(&self, kernel: &Kernel, b: &mut Builder, buffer: ExchangeBuffer) -> Warp {
        let existing = existing_lanes(kernel, b);
        let [live, alike, votes, ahead] = match *self {
            Self::ByLanes { tag, mask, has_masks } => {
                let masks = if has_masks { buffer.read_row(b, MASKS) } else { vec![mask; 32] };
                let tags = buffer.read_row(b, TAGS);
                compare_lanes(b, (tag, mask), tags.into_iter().zip(masks))
            }
            Self::BySubgroups { tag, size, own } => {
                let subgroups =
                    if size == 32 { vec![own] } else { read_subgroups(b, buffer, size) };
                compare_subgroups(b, tag, existing, &subgroups)
            }
        }
        .map(|bits| b.and(bits, existing));
        Warp { live, alike, votes, ahead }
    }
}

/// Each subgroup's summary, live lanes and votes, with the bits at their places in the warp.
fn read_subgroups(b: &mut Builder, buffer: ExchangeBuffer, size: u32) -> Vec<[Value; 3]> {
    let [summaries, bits] = [TAGS, MASKS].map(|row| buffer.read_first(b, row, 32 / size));
    let place = |((summary, bits), first): ((Value, Value), u64)| {
        let [live, votes] = [0, 16].map(|start| {
            let own = b.field(bits, start, size);
            b.shl(own, first)
        });
        [summary, live, votes]
    };
    summaries.into_iter().zip(bits).zip((0..32).step_by(size as usize)).map(place).collect()
}

fn compare_subgroups(
    b: &mut Builder,
    tag: Value,
    existing: Value,
    subgroups: &[[Value; 3]],
) -> [Value; 4] {
    let none = b.word(0);
    let (mut live, mut votes, mut unlike) = (none, none, none);
    for &[summary, their_live, their_votes] in subgroups {
        let differs = b.ne(summary, tag);
        let their_unlike = b.select(differs, their_live, 0);
        (live, votes, unlike) =
            (b.or(live, their_live), b.or(votes, their_votes), b.or(unlike, their_unlike));
    }
    let unlike = b.and(unlike, existing);
    let agree = b.eq(unlike, 0);
    [live, b.select(agree, live, 0), votes, none]
}

/// Takes the thread's own tag and mask, and those of each lane.
fn compare_lanes(
    b: &mut Builder,
    (tag, mask): (Value, Value),
    lanes: impl Iterator<Item = (Value, Value)>,
) -> [Value; 4] {
    let own = b.and(tag, u64::from(!TRUE));
    let mut bits = [b.word(0); 4];
    for (lane, (posted, their_mask)) in lanes.enumerate() {
        let theirs = b.and(posted, u64::from(!TRUE));
        let (same_tag, same_mask) = (b.eq(theirs, own), b.eq(their_mask, mask));
        let (is_converged, is_earlier, pauses) =
            (has_bit(b, theirs, CONVERGED), b.lt_u(theirs, own), b.eq(theirs, u64::from(PAUSING)));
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
    bits
}
