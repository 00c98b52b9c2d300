//! How knowledge of finished accesses passes between threads: by fences, releases and acquires, `mbarrier`s,
//! and the waits for asynchronous work.

use std::collections::VecDeque;

use super::clock::{self, Clock, Thread, Time};
use super::code::Step;
use super::lanes::{Mask, each};
use super::races::{FENCED, Stamp, THREADS, branch};
use super::warp::Turn;
use crate::ir::{Access, Agent, Event, Mark, Order, Scope};

/// A clock for each of two scopes: the block, and the device.
type Scoped = [Clock; 2];

/// One thread's knowledge.
#[derive(Clone, Default)]
pub(super) struct Knowledge {
    pub(super) clock: Clock,
    /// What it knew at its last fence, which a relaxed write then publishes.
    fenced: Scoped,
    /// What relaxed reads have found, which it knows after its next fence.
    found: Scoped,
    /// When each open group of asynchronous work was committed, from the oldest.
    groups: VecDeque<(Agent, Time)>,
}

/// What has been released at one address.
#[derive(Default)]
pub(super) struct Published {
    to_device: Clock,
    /// With the number of the block.
    to_block: (Thread, Clock),
}

/// What the arrivals at an `mbarrier` knew: all so far, and those of the phases that have ended.
#[derive(Default)]
pub(super) struct Phases {
    arrived: Clock,
    ended: Clock,
}

fn scopes(scope: Scope) -> usize {
    if scope == Scope::Device { 2 } else { 1 }
}

impl Knowledge {
    /// All that the thread knows, and its own accesses before `now`.
    fn snapshot(&self, thread: Thread, now: Time) -> Clock {
        let mut clock = self.clock.clone();
        clock.raise(&clock::key(THREADS, thread), now);
        clock
    }

    fn fence(&mut self, thread: Thread, now: Time, scope: Scope) {
        for found in &mut self.found[..scopes(scope)] {
            self.clock.join(&std::mem::take(found));
        }
        let snapshot = self.snapshot(thread, now);
        self.fenced[..scopes(scope)].fill(snapshot);
    }

    /// After a strong read.
    pub(super) fn acquire(&mut self, thread: Thread, access: Access, published: &Published) {
        let (block, to_block) = &published.to_block;
        let offered = [(*block == thread >> 10).then_some(to_block), Some(&published.to_device)];
        for (index, clock) in offered[..scopes(access.scope)].iter().enumerate() {
            let acquires = matches!(access.order, Order::Acquire | Order::AcquireRelease);
            let own = if acquires { &mut self.clock } else { &mut self.found[index] };
            clock.iter().for_each(|clock| own.join(clock));
        }
    }

    pub(super) fn has_anything_to_release(&self, access: Access) -> bool {
        matches!(access.order, Order::Release | Order::AcquireRelease) || !self.fenced[0].is_empty()
    }

    /// After a strong write.
    pub(super) fn release(
        &self,
        thread: Thread,
        now: Time,
        access: Access,
        published: &mut Published,
    ) {
        let releases = matches!(access.order, Order::Release | Order::AcquireRelease);
        let [near, far] = if releases {
            let snapshot = self.snapshot(thread, now + 1);
            [snapshot.clone(), snapshot]
        } else {
            self.fenced.clone()
        };
        if published.to_block.0 != thread >> 10 {
            published.to_block = (thread >> 10, Clock::default());
        }
        published.to_block.1.join(&near);
        if access.scope == Scope::Device {
            published.to_device.join(&far);
        }
    }

    /// Gives the time before which the agent's work is over, once at most `left` of its groups are open.
    fn wait(&mut self, agent: Agent, left: u64) -> Option<Time> {
        let own = self.groups.iter().rev().filter(|group| group.0 == agent);
        let &(_, time) = own.clone().nth(left as usize)?;
        self.groups.retain(|group| group.0 != agent || group.1 > time);
        Some(time)
    }
}

impl Turn<'_, '_> {
    pub(super) fn fence(&mut self, mask: Mask, scope: Scope) {
        let now = self.run.tick();
        for lane in each(mask).filter(|_| self.run.code.checks.race) {
            self.warp.knowledge[lane].fence(self.warp.first + lane as Thread, now, scope);
        }
    }

    pub(super) fn event(&mut self, step: &Step, event: Event, mask: Mask) {
        let now = self.run.tick();
        if event == Event::Issue {
            let mut sum = self.warp.registers[step.args[0] as usize];
            sum.taint.issued = now;
            self.warp.last_product = step.place;
            return self.warp.set(step.result(0), mask, &sum);
        }
        for lane in each(mask) {
            let thread = self.warp.first + lane as Thread;
            let arg = |index: usize| self.warp.registers[step.args[index] as usize].lanes[lane];
            let own = &mut self.warp.knowledge[lane];
            match event {
                Event::Commit(agent) => own.groups.push_back((agent, now)),
                Event::Wait(agent) => {
                    let Some(time) = own.wait(agent, arg(0)) else { continue };
                    own.clock.raise(&clock::key(branch(agent), thread), time);
                    if agent == Agent::Product {
                        self.warp.products_done = time;
                    }
                }
                Event::Arrive(agent) => {
                    let mut known = own.snapshot(thread, now);
                    let copy = step.mark.filter(|&mark| mark == Mark::Async(Agent::SignallingCopy));
                    if let Some(agent) = agent.or(copy.map(|_| Agent::SignallingCopy)) {
                        known.raise(
                            &Stamp::new(thread, now, step.place, branch(agent), 0).key(),
                            now,
                        );
                    }
                    self.cluster
                        .phases
                        .entry(self.block.shared_key(arg(0)))
                        .or_default()
                        .arrived
                        .join(&known);
                }
                Event::EndPhase => {
                    let phases =
                        self.cluster.phases.entry(self.block.shared_key(arg(0))).or_default();
                    phases.ended = phases.arrived.clone();
                }
                Event::SeePhase => {
                    let phases = self.cluster.phases.get(&self.block.shared_key(arg(0)));
                    phases
                        .filter(|_| arg(1) != 0)
                        .iter()
                        .for_each(|phases| own.clock.join(&phases.ended));
                }
                Event::ProxyFence => {
                    own.clock.join(&own.snapshot(thread, now).moved(THREADS, FENCED))
                }
                Event::Issue => unreachable!("it is done for the whole warp"),
            }
        }
    }
}
