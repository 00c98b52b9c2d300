//! Warps in roles, such as producers and consumers, that pass words to one another in a loop.
//!
//! All events have one order, and each role's code is its own part in them, so there is no deadlock.
//! With one role, the whole block waits together.

use std::ops::Range;

use super::Program;

const TRIPS: usize = 3;

/// How those who take words learn that they are there.
#[derive(Clone, Copy, PartialEq)]
enum Signal {
    /// Both roles wait at a counted barrier.
    Barrier,
    /// The givers only arrive.
    Arrival,
    /// An `mbarrier`, on whose parity the takers wait.
    Parity,
    /// An `mbarrier` at which the takers arrive too, and wait with their tokens.
    Token,
    /// A counter, which each taker polls.
    Counter,
    /// The same, but one lane polls for its warp.
    Elected,
}

enum Event {
    /// Between two roles, or within one.
    Transfer { from: usize, to: usize, signal: Signal, stride: usize },
    /// By the lanes of one role that are below a limit.
    Shuffle { role: usize, distance: usize, lanes: usize },
    /// All the warps come to a barrier that lets them go in pairs.
    Pairs,
}

struct Roles {
    p: Program,
    /// The threads of each.
    roles: Vec<Range<usize>>,
    events: Vec<Event>,
}

impl Program {
    /// Named barriers, `mbarrier`s and counters between groups of warps.
    pub fn with_roles(seed: u64) -> Self {
        let mut p = Program::new(seed, &[64, 128, 192, 320]);
        let warps = p.threads / 32;
        let mut ends: Vec<usize> =
            (0..p.rng.usize(..3)).map(|_| 32 * p.rng.usize(1..warps)).collect();
        ends.extend([0, p.threads]);
        ends.sort();
        ends.dedup();
        let roles: Vec<_> = ends.windows(2).map(|pair| pair[0]..pair[1]).collect();
        let events = (0..p.rng.usize(2..5)).map(|_| Event::random(&mut p, roles.len())).collect();
        Roles { p, roles, events }.write()
    }
}

impl Event {
    fn random(p: &mut Program, roles: usize) -> Self {
        use Signal::*;
        let [from, to] = [(); 2].map(|()| p.rng.usize(..roles));
        match p.rng.u32(..24) {
            0..=3 => Event::Shuffle {
                role: from,
                distance: p.rng.usize(1..16),
                lanes: if p.rng.bool() { 32 } else { 16 },
            },
            4..=5 => Event::Pairs,
            kind => {
                let signals = [Barrier, Arrival, Parity, Token, Counter];
                let signal = if kind == 6 { Elected } else { signals[p.rng.usize(..5)] };
                Event::Transfer { from, to, signal, stride: p.rng.usize(1..9) }
            }
        }
    }
}

impl Roles {
    fn write(mut self) -> Program {
        let first: Vec<u32> = (0..self.p.threads).map(|_| self.p.rng.u32(..)).collect();
        let loaded = self.p.load(&first);
        emit!(self.p, ".reg .b32 %word, %trip, %t, %u; .reg .b64 %token;");
        emit!(self.p, "mov.u32 %word, {loaded}; mov.u32 %trip, 0; setp.eq.u32 %p, %thread, 0;");
        for (number, event) in self.events.iter().enumerate() {
            let &Event::Transfer { from, to, signal, .. } = event else { continue };
            emit!(
                self.p,
                ".shared .b32 words{number}[{}]; .shared .b64 signal{number};",
                self.p.threads
            );
            let [givers, both] = [self.roles[from].len(), self.party(from, to)];
            match signal {
                Signal::Parity => {
                    emit!(self.p, "@%p mbarrier.init.shared.b64 [signal{number}], {givers};")
                }
                Signal::Token => {
                    emit!(self.p, "@%p mbarrier.init.shared.b64 [signal{number}], {both};")
                }
                _ => emit!(self.p, "@%p st.shared.u32 [signal{number}], 0;"),
            }
        }
        emit!(self.p, "barrier.sync 0;");
        for (role, threads) in self.roles.iter().enumerate().skip(1).rev() {
            emit!(self.p, "setp.ge.u32 %p, %thread, {}; @%p bra role{role};", threads.start);
        }
        for role in 0..self.roles.len() {
            emit!(self.p, "role{role}:");
            (0..self.events.len()).for_each(|number| self.take_part(role, number));
            emit!(self.p, "barrier.sync 0; add.u32 %trip, %trip, 1;");
            emit!(self.p, "setp.lt.u32 %p, %trip, {TRIPS}; @%p bra role{role}; bra end;");
        }
        emit!(self.p, "end:");
        let last = (0..TRIPS)
            .flat_map(|_| &self.events)
            .fold(first, |words, event| self.apply(event, &words));
        self.p.store("%word", &last);
        self.p
    }

    /// The threads of two roles, or of one.
    fn party(&self, from: usize, to: usize) -> usize {
        self.roles[from].len() + if from == to { 0 } else { self.roles[to].len() }
    }

    /// The threads' words after an event.
    fn apply(&self, event: &Event, words: &[u32]) -> Vec<u32> {
        let source = |thread: usize| match *event {
            Event::Transfer { from, to, stride, .. } if self.roles[to].contains(&thread) => {
                Some(self.roles[from].start + (thread * stride + 1) % self.roles[from].len())
            }
            Event::Shuffle { role, distance, lanes } => (self.roles[role].contains(&thread)
                && thread % 32 < lanes)
                .then_some(thread ^ distance),
            _ => None,
        };
        let mix = |(thread, &own): (usize, &u32)| {
            source(thread).map_or(own, |source| own.wrapping_mul(3).wrapping_add(words[source]))
        };
        words.iter().enumerate().map(mix).collect()
    }

    fn take_part(&mut self, role: usize, number: usize) {
        let label = format!("wait{role}_{number}");
        match self.events[number] {
            Event::Pairs => emit!(self.p, "barrier.sync {}, 64;", number + 1),
            Event::Shuffle { role: own, distance, lanes } if own == role => {
                let mask = u32::MAX >> (32 - lanes);
                emit!(
                    self.p,
                    "and.b32 %t, %thread, 31; setp.ge.u32 %p, %t, {lanes}; @%p bra {label};"
                );
                emit!(self.p, "shfl.sync.bfly.b32 %t, %word, {distance}, 31, {mask};");
                emit!(self.p, "mad.lo.u32 %word, %word, 3, %t; {label}:");
            }
            Event::Transfer { from, to, signal, stride } if role == from || role == to => {
                let Range { start, end } = self.roles[from];
                if role == from {
                    emit!(
                        self.p,
                        "mov.u32 %u, words{number}; mad.lo.u32 %u, %thread, 4, %u; st.shared.u32 [%u], %word;"
                    );
                }
                self.signal(signal, number, [from, to], role, &label);
                if role == to {
                    emit!(
                        self.p,
                        "mad.lo.u32 %t, %thread, {stride}, 1; rem.u32 %t, %t, {};",
                        end - start
                    );
                    emit!(self.p, "mov.u32 %u, words{number}; mad.lo.u32 %u, %t, 4, %u;");
                    emit!(
                        self.p,
                        "ld.shared.u32 %t, [%u+{}]; mad.lo.u32 %word, %word, 3, %t;",
                        4 * start
                    );
                }
            }
            _ => {}
        }
    }

    fn signal(
        &mut self,
        signal: Signal,
        number: usize,
        [from, to]: [usize; 2],
        role: usize,
        label: &str,
    ) {
        let (gives, takes, at) = (role == from, role == to, format!("[signal{number}]"));
        let (givers, party) = (self.roles[from].len(), self.party(from, to));
        let p = &mut self.p;
        match signal {
            Signal::Arrival if !takes => emit!(p, "barrier.arrive {}, {party};", number + 1),
            Signal::Barrier | Signal::Arrival => emit!(p, "barrier.sync {}, {party};", number + 1),
            Signal::Parity | Signal::Token => {
                if gives || signal == Signal::Token {
                    emit!(p, "mbarrier.arrive.shared.b64 %token, {at};");
                }
                let (form, operand) =
                    if signal == Signal::Token { ("", "%token") } else { (".parity", "%t") };
                if takes {
                    emit!(p, "and.b32 %t, %trip, 1;");
                    emit!(
                        p,
                        "{label}: mbarrier.test_wait{form}.shared.b64 %p, {at}, {operand}; @!%p bra {label};"
                    );
                }
            }
            Signal::Counter | Signal::Elected => {
                if gives {
                    emit!(p, "red.release.cta.shared.add.u32 {at}, 1;");
                }
                if takes && signal == Signal::Elected {
                    emit!(
                        p,
                        "and.b32 %t, %thread, 31; setp.ne.u32 %p, %t, 7; @%p bra {label}_over;"
                    );
                }
                if takes {
                    emit!(p, "mad.lo.u32 %u, %trip, {givers}, {givers};");
                    emit!(
                        p,
                        "{label}: ld.acquire.cta.shared.u32 %t, {at}; setp.lt.u32 %p, %t, %u; @%p bra {label};"
                    );
                    emit!(p, "{label}_over: bar.warp.sync -1;");
                }
            }
        }
    }
}
