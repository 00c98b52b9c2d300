//! The latest accesses to each piece of memory, and whether a new one is ordered after them.
//!
//! A piece keeps two accesses of each class. One that is ordered before a new access makes way for it.
//! Otherwise the two that are furthest apart stay, since a warp sync or a barrier that orders both of them
//! orders all between them too.

use super::clock::{self, Clock, Thread, Time};
use super::code::Place;
use super::pages::PAGE;
use crate::ir::Agent;

/// The branch of a clock that knows the threads' own accesses, and the one that knows which of those a
/// proxy fence has followed. Each agent has a branch after these.
pub(super) const THREADS: u8 = 0;
pub(super) const FENCED: u8 = 1;

pub(super) fn branch(agent: Agent) -> u8 {
    2 + agent as u8
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Class {
    Write,
    Read,
    /// Volatile, or with an order and a scope.
    StrongWrite,
    StrongRead,
}

impl Class {
    const ALL: [Self; 4] = [Self::Write, Self::Read, Self::StrongWrite, Self::StrongRead];

    pub(super) fn writes(self) -> bool {
        matches!(self, Self::Write | Self::StrongWrite)
    }

    fn is_strong(self) -> bool {
        matches!(self, Self::StrongWrite | Self::StrongRead)
    }
}

/// One access. A time of 0 stands for none.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Stamp {
    pub(super) thread: Thread,
    pub(super) time: Time,
    /// The place, above four flags and the branch.
    tag: u32,
}

/// It is strong only towards its own block.
pub(super) const BLOCK_SCOPE: u32 = 0x10;
/// A volatile load of shared memory that polls nothing: it counts on its warp being in lockstep.
pub(super) const ASSUMES_LOCKSTEP: u32 = 0x20;
/// A read of what the thread itself has just written.
pub(super) const OWN_VALUE: u32 = 0x40;

impl Stamp {
    pub(super) fn new(thread: Thread, time: Time, place: Place, branch: u8, flags: u32) -> Self {
        Self { thread, time, tag: place << 8 | flags | u32::from(branch) }
    }

    pub(super) fn place(self) -> Place {
        self.tag >> 8
    }

    pub(super) fn branch(self) -> u8 {
        self.tag as u8 & 15
    }

    pub(super) fn has(self, flag: u32) -> bool {
        self.tag & flag != 0
    }

    pub(super) fn with(self, flag: u32) -> Self {
        Self { tag: self.tag | flag, ..self }
    }

    /// Copies that signal `mbarrier`s end in any order, so each instruction stands for a lane of its own.
    pub(super) fn key(self) -> [u8; clock::LANE] {
        let signals = self.branch() == branch(Agent::SignallingCopy);
        clock::key(
            self.branch(),
            if signals { self.thread & !31 | self.place() & 31 } else { self.thread },
        )
    }

    fn distance(self, other: Self) -> u32 {
        if self.branch() == other.branch() {
            32 - (self.thread ^ other.thread).leading_zeros()
        } else {
            33
        }
    }
}

/// What a thread knows to be over.
pub(super) struct Observer<'a> {
    pub(super) clock: &'a Clock,
    /// When its whole block last met at a barrier, and its whole warp at any collective.
    pub(super) block_met: Time,
    pub(super) warp_met: Time,
    pub(super) is_lockstep: bool,
}

impl Observer<'_> {
    fn is_before(&self, old: Stamp, class: Class, new: Stamp) -> bool {
        let apart = old.thread ^ new.thread;
        if old.branch() != THREADS {
            return (apart == 0 && old.branch() == new.branch())
                || self.clock.covers(&old.key(), old.time);
        }
        // A lane has the result of a load before it gets to a shuffle or a vote.
        let in_step = (self.is_lockstep && old.time < new.time)
            || (!class.writes() && old.time < self.warp_met);
        apart == 0
            || (apart < 32 && in_step)
            || (apart < 1024 && old.time < self.block_met)
            || self.clock.covers(&old.key(), old.time)
    }

    /// Two strong accesses do not race if each one's scope has the other's thread.
    fn are_atomic(&self, old: Stamp, new: Stamp) -> bool {
        let (apart, either) = (old.thread ^ new.thread, |flag| old.has(flag) || new.has(flag));
        !(apart >= 1024 && either(BLOCK_SCOPE) || apart < 32 && either(ASSUMES_LOCKSTEP))
    }
}

/// The accesses to one page.
#[derive(Default)]
pub(super) struct Shadow {
    /// A piece has `4 >> splits` bytes.
    splits: u32,
    /// For each class, nothing or a pair for each piece.
    classes: [Vec<[Stamp; 2]>; 4],
}

impl Shadow {
    fn pieces(&mut self, offset: usize, size: usize) -> std::ops::Range<usize> {
        while size < 4 >> self.splits {
            self.splits += 1;
            for pairs in &mut self.classes {
                *pairs = pairs.iter().flat_map(|&pair| [pair; 2]).collect();
            }
        }
        offset >> (2 - self.splits)..(offset + size) >> (2 - self.splits)
    }

    /// The latest plain writes to each piece of these bytes.
    pub(super) fn writes(&mut self, offset: usize, size: usize) -> &[[Stamp; 2]] {
        let pieces = self.pieces(offset, size);
        self.classes[Class::Write as usize].get(pieces).unwrap_or_default()
    }

    /// Records an access, and adds to `races` the earlier ones that it races with.
    pub(super) fn access(
        &mut self,
        (offset, size): (usize, usize),
        (new, class): (Stamp, Class),
        observer: &Observer,
        races: &mut Vec<(Stamp, Class)>,
    ) {
        let pieces = self.pieces(offset, size);
        for other in Class::ALL.into_iter().filter(|other| other.writes() || class.writes()) {
            let (pairs, mut judged) =
                (self.classes[other as usize].get(pieces.clone()), Stamp::default());
            for &old in pairs.unwrap_or_default().as_flattened() {
                if old.time != 0 && old != std::mem::replace(&mut judged, old) {
                    let are_atomic =
                        class.is_strong() && other.is_strong() && observer.are_atomic(old, new);
                    if !are_atomic
                        && !observer.is_before(old, other, new)
                        && !races.contains(&(old, other))
                    {
                        races.push((old, other));
                    }
                }
            }
        }
        let pairs = &mut self.classes[class as usize];
        if pairs.is_empty() {
            *pairs = vec![Default::default(); (PAGE as usize / 4) << self.splits];
        }
        let mut last = None;
        for pair in &mut pairs[pieces] {
            let (before, after) = match last {
                Some((before, after)) if before == *pair => (before, after),
                _ => (
                    *pair,
                    keep(*pair, new, |old| old.time == 0 || observer.is_before(old, class, new)),
                ),
            };
            (*pair, last) = (after, Some((before, after)));
        }
    }
}

fn keep([first, second]: [Stamp; 2], new: Stamp, is_over: impl Fn(Stamp) -> bool) -> [Stamp; 2] {
    match (is_over(first), is_over(second)) {
        (true, true) => [new, Stamp::default()],
        (true, false) => [second, new],
        (false, false) if new.distance(first) < first.distance(second) => [first, second],
        (false, _) => [first, new],
    }
}
