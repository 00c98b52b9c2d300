//! Barriers and warp instructions, and what the ISA says that they give.

use std::rc::Rc;

use crate::code::{Action, Arg, Class, Collective, Level, Party, Reg};
use crate::host::{self, Thread};
use crate::writer::*;

/// What a lane reads from one that is not there. It must never reach a result.
const UNDEFINED: u64 = 0xdead_dead;

/// Threads that are at different collectives of one kind meet all the same.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Barrier,
    /// A word for any other thread in shared memory, between two barriers.
    BlockExchange,
    BarrierReduction(&'static str),
    /// The same for another lane, between two `bar.warp.sync`.
    WarpExchange,
    Shuffle(&'static str),
    Vote(&'static str),
    Match(&'static str),
    Reduction(&'static str),
    Election,
}

impl Kind {
    pub(crate) fn is_barrier(self) -> bool {
        matches!(self, Kind::Barrier | Kind::BlockExchange | Kind::BarrierReduction(_))
    }
}

/// The threads at a collective.
#[derive(Clone, Copy)]
pub(crate) struct Members {
    /// The lanes of this warp that come, unless they exit first.
    pub(crate) mask: Arg,
    /// All 32 lanes come.
    pub(crate) is_whole: bool,
    /// The lanes of a warp come to the same instruction.
    pub(crate) is_aligned: bool,
    /// The widest level of register that may be written here.
    pub(crate) together: Level,
}

fn lanes_where(offers: &[Option<u64>], holds: impl Fn(u64) -> bool) -> u64 {
    (0..)
        .zip(offers)
        .filter(|(_, offer)| offer.is_some_and(&holds))
        .map(|(lane, _)| 1 << lane)
        .sum()
}

/// The lane that `shfl` reads, if it is in range.
fn source_lane(mode: &str, lane: i64, amount: i64, control: i64) -> Option<usize> {
    let (amount, clamp, segment) = (amount & 31, control & 31, control >> 8 & 31);
    let (min, max) = (lane & segment, lane & segment | clamp & !segment);
    let (source, in_range) = match mode {
        "up" => (lane - amount, lane - amount >= max),
        "down" => (lane + amount, lane + amount <= max),
        "bfly" => (lane ^ amount, lane ^ amount <= max),
        _ => (min | amount & !segment, min | amount & !segment <= max),
    };
    in_range.then_some(source as usize)
}

impl Writer {
    pub(crate) fn barrier_kind(&mut self) -> Kind {
        let reduction = Kind::BarrierReduction(self.pick(&["popc", "and", "or"]));
        self.pick(&[Kind::Barrier, Kind::BlockExchange, Kind::BlockExchange, reduction])
    }

    pub(crate) fn warp_kind(&mut self) -> Kind {
        let reductions =
            ["add.s32", "min.s32", "max.u32", "min.u32", "max.s32", "and.b32", "or.b32", "xor.b32"];
        match self.rng.u8(..12) {
            0..4 => Kind::Shuffle(self.pick(&["up", "down", "bfly", "idx"])),
            4..7 => Kind::Vote(self.pick(&["ballot", "ballot", "any", "all", "uni"])),
            7 => Kind::Match(self.pick(&["any", "all"])),
            8 | 9 => Kind::Reduction(self.pick(&reductions)),
            10 => Kind::WarpExchange,
            _ => self.pick(&[Kind::WarpExchange, Kind::Election]),
        }
    }

    fn wait_for(
        &mut self,
        [kind, operands]: [&str; 2],
        party: Party,
        offer: impl Into<Arg>,
        finish: impl Fn(&mut Thread, &[Option<u64>]) + 'static,
    ) {
        let text = match party {
            Party::Lanes(mask) if operands.is_empty() => format!("{kind} {mask};"),
            Party::Lanes(mask) => format!("{kind} {operands}, {mask};"),
            _ => format!("{kind} {operands};"),
        };
        let kind = kind.replace("barrier", "bar");
        self.push(
            text,
            Action::Collective(Collective {
                kind,
                party,
                offer: offer.into(),
                finish: Rc::new(finish),
            }),
        );
    }

    pub(crate) fn collective(&mut self, kind: Kind, members: Members) {
        let (mask, party) = (members.mask, Party::Lanes(members.mask));
        // All who are there agree on the result, and they may be the whole warp or block.
        let level =
            members.together.max(if kind.is_barrier() { Level::Block } else { Level::Warp });
        let (word, truth) = (self.target(Class::Word, level), self.target(Class::Truth, level));
        let bar = if members.is_aligned && !self.one_in(4) { "bar" } else { "barrier" };
        let result = match kind {
            Kind::Barrier => return self.barrier(bar),
            Kind::BlockExchange => self.block_exchange(bar),
            Kind::BarrierReduction(name) => {
                let result = if name == "popc" { word } else { truth };
                self.barrier_reduction(bar, name, result)
            }
            Kind::WarpExchange => self.warp_exchange(mask),
            Kind::Shuffle(mode) if members.is_whole => self.shuffle_in_whole_warp(mode, members),
            Kind::Shuffle(mode) => self.shuffle_among_some(mode, mask),
            Kind::Vote(name) => {
                let (offer, result) =
                    (self.condition(Level::Thread), if name == "ballot" { word } else { truth });
                self.vote(name, result, offer, mask)
            }
            Kind::Match(name) => self.matching(name, party),
            Kind::Reduction(name) => self.reduction(name, word, party),
            Kind::Election => self.election(mask),
        };
        self.observe(result);
    }

    fn barrier(&mut self, bar: &str) {
        self.wait_for([&format!("{bar}.sync"), "0"], Party::Block, 0, |_, _| {});
    }

    /// Counts the threads with a truth among the first `count`, which all come here.
    pub(crate) fn counted_barrier(&mut self, count: usize) {
        let (result, offer) =
            (self.target(Class::Word, Level::Thread), self.condition(Level::Thread));
        let operands = format!("{result}, {}, {count}, {offer}", count / 32);
        self.wait_for(
            ["bar.red.popc.u32", &operands],
            Party::First(count),
            offer,
            move |t, offers| {
                t.set(result, offers.iter().flatten().sum());
            },
        );
        self.observe(result);
    }

    fn barrier_reduction(&mut self, bar: &str, name: &'static str, result: Reg) -> Reg {
        let offer = self.condition(Level::Thread);
        let kind = format!("{bar}.red.{name}.{}", if name == "popc" { "u32" } else { "pred" });
        self.wait_for(
            [&kind, &format!("{result}, 0, {offer}")],
            Party::Block,
            offer,
            move |t, offers| {
                let offers = offers.iter().flatten().copied();
                let value = match name {
                    "popc" => Some(offers.sum()),
                    "and" => offers.min(),
                    _ => offers.max(),
                };
                t.set(result, value.expect("this thread is there"));
            },
        );
        result
    }

    /// The address of a thread's place in the exchange buffer, and the type of what it holds.
    fn on_board(&mut self, thread: Reg) -> (Reg, String) {
        let address = ADDRESSES[0];
        self.read("mov.ptr", address, "exchange", |_| host::EXCHANGE);
        self.element(address, address, thread, self.exchange_bytes);
        (address, format!("u{}", 8 * self.exchange_bytes))
    }

    pub(crate) fn post(&mut self) {
        let ((address, ty), value) =
            (self.on_board(THREAD), self.source(Class::Double, Level::Thread));
        self.store("shared", address, 0, &ty, &[value]);
    }

    fn read_board(&mut self, thread: Reg) -> Reg {
        let ((address, ty), result) =
            (self.on_board(thread), self.target(Class::Double, Level::Thread));
        self.load("shared", address, 0, &ty, &[result]);
        result
    }

    fn block_exchange(&mut self, bar: &str) -> Reg {
        let (other, threads) = (WORDS[0], self.kernel.threads() as u64);
        self.post();
        self.barrier(bar);
        let distance = self.rng.u64(1..100);
        self.add(other, THREAD, distance);
        self.op("rem.u32", other, [other.into(), threads.into()], |[a, b]| a % b);
        let result = self.read_board(other);
        self.barrier(bar);
        result
    }

    fn warp_exchange(&mut self, mask: Arg) -> Reg {
        let (other, distance) = (WORDS[0], self.rng.u64(1..32));
        let synchronize =
            |w: &mut Self| w.wait_for(["bar.warp.sync", ""], Party::Lanes(mask), 0, |_, _| {});
        self.post();
        synchronize(self);
        self.op("xor.b32", other, [THREAD.into(), distance.into()], |[a, b]| a ^ b);
        let is_there = self.is_present(other, mask);
        self.select(other, is_there, other.into(), THREAD.into());
        let result = self.read_board(other);
        synchronize(self);
        result
    }

    /// The lanes of `mask` that have not exited.
    fn present(&mut self, mask: Arg) -> Reg {
        self.less(TRUTHS[0], LANE, 32);
        self.vote("ballot", WORDS[1], TRUTHS[0], mask)
    }

    /// Whether the lane in the low five bits of `lane` is among them.
    fn is_present(&mut self, lane: Reg, mask: Arg) -> Reg {
        let present = self.present(mask);
        self.op(
            "shf.r.wrap.b32",
            present,
            [present.into(), present.into(), lane.into()],
            |[a, _, c]| a >> (c & 31),
        );
        self.and(present, present, 1);
        self.less(TRUTHS[0], 0, present);
        TRUTHS[0]
    }

    pub(crate) fn vote(&mut self, name: &'static str, result: Reg, offer: Reg, mask: Arg) -> Reg {
        let kind = format!("vote.sync.{name}.{}", if name == "ballot" { "b32" } else { "pred" });
        self.wait_for(
            [&kind, &format!("{result}, {offer}")],
            Party::Lanes(mask),
            offer,
            move |t, offers| {
                let [no, yes] = [0, 1].map(|truth| lanes_where(offers, |offer| offer == truth));
                let value = match name {
                    "ballot" => yes,
                    "any" => (yes != 0).into(),
                    "all" => (no == 0).into(),
                    _ => (yes == 0 || no == 0).into(),
                };
                t.set(result, value);
            },
        );
        result
    }

    fn shuffle(
        &mut self,
        mode: &'static str,
        [result, in_range]: [Reg; 2],
        [amount, control, mask]: [Arg; 3],
    ) {
        let offer = self.source(Class::Word, Level::Thread);
        let operands = format!("{result}|{in_range}, {offer}, {amount}, {control}");
        self.wait_for(
            [&format!("shfl.sync.{mode}.b32"), &operands],
            Party::Lanes(mask),
            offer,
            move |t, offers| {
                let lane = t.index % 32;
                let source =
                    source_lane(mode, lane as i64, t.get(amount) as i64, t.get(control) as i64);
                t.set(result, offers[source.unwrap_or(lane)].unwrap_or(UNDEFINED));
                t.set(in_range, source.is_some().into());
            },
        );
    }

    fn shuffle_in_whole_warp(&mut self, mode: &'static str, members: Members) -> Reg {
        if mode == "idx" && self.rng.bool() {
            let (result, lane) =
                (self.target(Class::Word, members.together.max(Level::Warp)), self.rng.u64(..32));
            self.shuffle(mode, [result, TRUTHS[0]], [lane.into(), 31.into(), members.mask]);
            return result;
        }
        let (width, any_clamp) = (self.pick(&[32, 32, 16, 8, 4, 2]), self.rng.u64(..32));
        let clamp = if self.one_in(6) {
            any_clamp
        } else if mode == "up" {
            0
        } else {
            31
        };
        let amount = match self.rng.u8(..4) {
            0 => self.source(Class::Word, Level::Thread).into(),
            1 => self.rng.u64(..32).into(),
            _ => Arg::Number(1 << self.rng.u8(..5)),
        };
        let results = [Class::Word, Class::Truth].map(|class| self.target(class, Level::Thread));
        self.shuffle(mode, results, [amount, ((32 - width) << 8 | clamp).into(), members.mask]);
        results[0]
    }

    /// Drops what was read from a lane that is not there.
    fn shuffle_among_some(&mut self, mode: &'static str, mask: Arg) -> Reg {
        let ([lane, _, read], amount) = (WORDS, self.pick(&[1, 1, 2, 4, 5, 8, 16, 19]));
        match mode {
            "up" => self.add(lane, LANE, u64::wrapping_neg(amount)),
            "down" => self.add(lane, LANE, amount),
            "bfly" => self.op("xor.b32", lane, [LANE.into(), amount.into()], |[a, b]| a ^ b),
            _ => self.copy(lane, amount),
        }
        let clamp = if mode == "up" { 0 } else { 31 };
        self.shuffle(mode, [read, TRUTHS[0]], [amount.into(), clamp.into(), mask]);
        let (is_there, result) =
            (self.is_present(lane, mask), self.target(Class::Word, Level::Thread));
        self.select(result, is_there, read.into(), 77.into());
        result
    }

    fn matching(&mut self, name: &'static str, party: Party) -> Reg {
        let (result, source, offer) = (
            self.target(Class::Word, Level::Thread),
            self.source(Class::Word, Level::Thread),
            WORDS[0],
        );
        let kept = self.pick(&[1, 3, 0x60, 0x8000_0001]);
        self.and(offer, source, kept);
        self.wait_for(
            [&format!("match.{name}.sync.b32"), &format!("{result}, {offer}")],
            party,
            offer,
            move |t, offers| {
                let equal = lanes_where(offers, |other| other == t.get(offer));
                t.set(
                    result,
                    if name == "any" || equal == lanes_where(offers, |_| true) { equal } else { 0 },
                );
            },
        );
        result
    }

    fn reduction(&mut self, name: &'static str, result: Reg, party: Party) -> Reg {
        let offer = self.source(Class::Word, Level::Thread);
        let combine = move |a: u64, b: u64| match name {
            "add.s32" => a + b,
            "min.s32" => (a as i32).min(b as i32) as u32 as u64,
            "max.s32" => (a as i32).max(b as i32) as u32 as u64,
            "min.u32" => a.min(b),
            "max.u32" => a.max(b),
            "and.b32" => a & b,
            "or.b32" => a | b,
            _ => a ^ b,
        };
        self.wait_for(
            [&format!("redux.sync.{name}"), &format!("{result}, {offer}")],
            party,
            offer,
            move |t, offers| {
                t.set(
                    result,
                    offers.iter().flatten().copied().reduce(combine).expect("this lane is there"),
                );
            },
        );
        result
    }

    /// The ISA leaves open which lane is elected, so this counts them.
    fn election(&mut self, mask: Arg) -> Reg {
        let (is_leader, result) = (TRUTHS[0], self.target(Class::Word, Level::Thread));
        self.wait_for(
            ["elect.sync", &format!("_|{is_leader}")],
            Party::Lanes(mask),
            0,
            move |t, offers| {
                t.set(
                    is_leader,
                    (offers.iter().rposition(Option::is_some) == Some(t.index % 32)).into(),
                );
            },
        );
        self.vote("ballot", result, is_leader, mask);
        self.op("popc.b32", result, [result.into()], |[a]| a.count_ones().into());
        result
    }
}
