//! Vector clocks for millions of threads.
//!
//! A clock says, for each thread, the time before which its accesses are known to be over. It is a tree
//! whose levels are the agent, the block's digits, the warp and the lane. A node's time holds for all below
//! it, so a barrier sets one node. Clocks share the nodes that they agree on, which makes a join quick.

use std::rc::Rc;

/// Counts the memory and synchronizing instructions of a launch, from 1.
pub(super) type Time = u32;

/// A thread's number in the grid: its block's number times 1,024, plus its own.
pub(super) type Thread = u32;

/// How many of a key's digits name a block, a warp and a thread.
pub(super) const BLOCK: usize = 5;
pub(super) const WARP: usize = 6;
pub(super) const LANE: usize = 7;

pub(super) fn key(branch: u8, thread: Thread) -> [u8; LANE] {
    let digit = |shift: u32| (thread >> shift & 31) as u8;
    [branch, (thread >> 25) as u8, digit(20), digit(15), digit(10), digit(5), digit(0)]
}

#[derive(Clone, Default)]
pub(super) struct Clock(Option<Rc<Node>>);

#[derive(Clone, Default)]
struct Node {
    time: Time,
    /// Sorted by digit.
    children: Vec<(u8, Clock)>,
}

impl Clock {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    fn child(&self, digit: u8) -> Option<&Self> {
        let children = &self.0.as_ref()?.children;
        children.iter().find(|(own, _)| *own == digit).map(|(_, child)| child)
    }

    /// Whether what happened under `key` at `time` is over.
    pub(super) fn covers(&self, key: &[u8], time: Time) -> bool {
        let mut clock = self;
        for &digit in key {
            let Some(child) = clock.child(digit) else { return false };
            if child.0.as_ref().is_some_and(|node| node.time > time) {
                return true;
            }
            clock = child;
        }
        false
    }

    /// Says that all under `key` is over up to `time`. Nothing below it may have a later time.
    pub(super) fn raise(&mut self, key: &[u8], time: Time) {
        let Some((&digit, rest)) = key.split_first() else {
            let time = self.0.as_ref().map_or(time, |node| node.time.max(time));
            self.0 = Some(Rc::new(Node { time, children: Vec::new() }));
            return;
        };
        let children = &mut Rc::make_mut(self.0.get_or_insert_default()).children;
        let index =
            children.binary_search_by_key(&digit, |child| child.0).unwrap_or_else(|index| {
                children.insert(index, (digit, Self::default()));
                index
            });
        children[index].1.raise(rest, time);
    }

    /// Takes in all that `other` knows.
    pub(super) fn join(&mut self, other: &Self) {
        if other.is_empty() || self.is(other) {
            return;
        }
        let (Some(ours), Some(theirs)) = (&self.0, &other.0) else {
            return *self = other.clone();
        };
        let mut both = Node { time: ours.time.max(theirs.time), children: ours.children.clone() };
        for (digit, child) in &theirs.children {
            match both.children.binary_search_by_key(digit, |child| child.0) {
                Ok(index) => both.children[index].1.join(child),
                Err(index) => both.children.insert(index, (*digit, child.clone())),
            }
        }
        let equals = |node: &Node| {
            (node.time, node.children.len()) == (both.time, both.children.len())
                && node.children.iter().zip(&both.children).all(|(a, b)| a.1.is(&b.1))
        };
        if equals(theirs) {
            *self = other.clone();
        } else if !equals(ours) {
            self.0 = Some(Rc::new(both));
        }
    }

    /// A clock that knows under the branch `to` what this one knows under `from`.
    pub(super) fn moved(&self, from: u8, to: u8) -> Self {
        let children = self.child(from).map(|child| (to, child.clone())).into_iter().collect();
        Self(Some(Rc::new(Node { time: 0, children })))
    }
}

#[test]
fn clocks_agree_with_plain_tables() {
    const THREADS: [Thread; 6] = [0, 1, 32, 1024, 1057, 1 << 30];
    let mut random = fastrand::Rng::with_seed(1);
    let mut clocks: [(Clock, [Time; 6]); 4] = Default::default();
    for now in 1..500 {
        let other = clocks[random.usize(..4)].clone();
        let (clock, table) = &mut clocks[random.usize(..4)];
        let (raised, depth) = (key(0, THREADS[random.usize(..6)]), random.usize(BLOCK..=LANE));
        let is_join = random.bool();
        if is_join {
            clock.join(&other.0)
        } else {
            clock.raise(&raised[..depth], now)
        }
        for (index, thread) in THREADS.into_iter().enumerate() {
            let (own, time) = (key(0, thread), &mut table[index]);
            if is_join {
                *time = other.1[index].max(*time);
            } else if own[..depth] == raised[..depth] {
                *time = now;
            }
            assert!(!clock.covers(&own, *time) && (*time == 0 || clock.covers(&own, *time - 1)));
        }
    }
}
