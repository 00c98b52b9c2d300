//! Functions of nested conditions and loops, as a CUDA programmer writes them. Each place knows
//! which threads reach it together, so collectives of every kind can be mixed.

use crate::code::{Action, Arg, Class, Label, Level, Reg};
use crate::collectives::{Kind, Members};
use crate::writer::*;

#[derive(Clone, Copy)]
struct Place {
    /// These threads all get here, unless they exit.
    together: Level,
    mask: Arg,
    depth: u32,
    /// The ways to the next trip and out of the innermost loop, if those who entered it are all here.
    escapes: Option<[Label; 2]>,
}

pub(crate) struct Structured<'a> {
    w: &'a mut Writer,
    /// Conditions are of this level or wider.
    narrowest: Level,
    /// The level at which threads may exit early, if they may.
    exits: Option<Level>,
    /// Whether threads may wait for one another at different instructions.
    converges_apart: bool,
}

impl<'a> Structured<'a> {
    pub(crate) fn write(w: &'a mut Writer) {
        let narrowest = w.level().max(w.level());
        let exits = w.rng.bool().then(|| w.level().max(w.level()));
        let converges_apart = w.one_in(4);
        let place =
            Place { together: Level::Block, mask: u64::MAX.into(), depth: 0, escapes: None };
        Self { w, narrowest, exits, converges_apart }.sequence(place);
    }

    fn sequence(&mut self, place: Place) {
        for _ in 0..self.w.rng.u32(1..4) + if place.depth == 0 { 4 } else { 0 } {
            self.optional(|s| s.statement(Place { depth: place.depth + 1, ..place }));
        }
    }

    fn optional(&mut self, write: impl FnOnce(&mut Structured)) {
        let Self { narrowest, exits, converges_apart, .. } = *self;
        self.w.optional(|w| write(&mut Structured { w, narrowest, exits, converges_apart }));
    }

    fn statement(&mut self, place: Place) {
        let (level, may_nest) = (self.w.level().min(self.narrowest), place.depth < 4);
        match self.w.rng.u8(..20) {
            0..3 if may_nest => self.choice(place, level),
            3..5 if may_nest => self.repetition(place, level),
            5 if may_nest && self.w.kernel.functions.len() < 3 => self.call(place),
            6 if may_nest => self.halves(place),
            7 if self.converges_apart => self.collective_apart(place),
            8 => self.exit(place),
            9 => self.escape(place),
            10..16 => {
                let kind = self.kind(place);
                self.w.collective(kind, self.members(place));
            }
            _ => self.w.plain(place.together),
        }
    }

    fn kind(&mut self, place: Place) -> Kind {
        if place.together == Level::Block && self.w.one_in(3) {
            self.w.barrier_kind()
        } else {
            self.w.warp_kind()
        }
    }

    fn members(&self, place: Place) -> Members {
        let is_whole = place.together < Level::Thread
            && self.exits < Some(Level::Thread)
            && self.w.kernel.threads().is_multiple_of(32);
        Members { mask: place.mask, is_whole, is_aligned: true, together: place.together }
    }

    /// The place of those who go on because of a truth of this level.
    fn narrowed(&mut self, place: Place, truth: Reg, level: Level) -> Place {
        let mask = match level {
            Level::Thread => {
                let mask = self.w.fresh();
                self.w.vote("ballot", mask, truth, place.mask).into()
            }
            _ => place.mask,
        };
        let escapes = place.escapes.filter(|_| level == Level::Block);
        Place { together: place.together.max(level), mask, escapes, ..place }
    }

    fn either(&mut self, truth: Reg, mut arm: impl FnMut(&mut Self, bool)) {
        let [otherwise, end] = [self.w.label(), self.w.label()];
        self.w.jump(Some((truth, false)), otherwise);
        arm(self, true);
        self.w.jump(None, end);
        self.w.place(otherwise);
        arm(self, false);
        self.w.place(end);
    }

    fn choice(&mut self, place: Place, level: Level) {
        let truth = self.w.condition(level);
        let inside = self.narrowed(place, truth, level);
        self.either(truth, |s, is_then| {
            if is_then {
                return s.sequence(inside);
            }
            if let (Level::Thread, Arg::Reg(mask)) = (level, inside.mask) {
                s.w.op("xor.b32", mask, [mask.into(), place.mask], |[a, b]| a ^ b);
            }
            if s.w.rng.bool() {
                s.sequence(inside);
            }
        });
    }

    /// Parts of a warp with masks that no vote gave: one part alone, or all side by side.
    fn halves(&mut self, place: Place) {
        if place.together == Level::Thread || self.narrowest < Level::Thread {
            return;
        }
        let width = self.w.pick(&[4, 8, 16]);
        let inside = Place {
            together: Level::Thread,
            mask: ((1 << width) - 1).into(),
            escapes: None,
            ..place
        };
        if self.w.rng.bool() {
            self.w.less(TRUTHS[0], LANE, width);
            return self.either(TRUTHS[0], |s, is_then| {
                if is_then {
                    s.sequence(inside);
                }
            });
        }
        let mask = self.w.fresh();
        self.w.and(mask, LANE, 32 - width);
        self.w.op("shl.b32", mask, [inside.mask, mask.into()], |[a, b]| a << b);
        self.sequence(Place { mask: mask.into(), ..inside });
    }

    fn repetition(&mut self, place: Place, level: Level) {
        let ([start, end], trips, goes_on) =
            ([self.w.label(), self.w.label()], self.w.fresh(), TRUTHS[0]);
        let source = self.w.source(Class::Word, level);
        self.w.op("rem.u32", trips, [source.into(), 3.into()], |[a, b]| a % b);
        let least = self.w.rng.u64(1..3);
        self.w.add(trips, trips, least);
        let mask = self.w.fresh();
        self.w.copy(mask, place.mask);
        self.w.place(start);
        self.w.add(trips, trips, u64::MAX);
        self.w.less(goes_on, 0, trips);
        let mut inside =
            Place { together: place.together.max(level), escapes: Some([start, end]), ..place };
        if level == Level::Thread {
            inside.mask = self.w.vote("ballot", mask, goes_on, mask.into()).into();
        }
        self.w.jump(Some((goes_on, false)), end);
        self.sequence(inside);
        self.w.jump(None, start);
        self.w.place(end);
    }

    fn escape(&mut self, place: Place) {
        if let Some(labels) = place.escapes {
            let (truth, label) =
                (self.w.condition(place.together.min(Level::Warp)), self.w.pick(&labels));
            self.w.jump(Some((truth, true)), label);
        }
    }

    fn exit(&mut self, place: Place) {
        let Some(level) = self.exits.filter(|&level| level >= place.together) else { return };
        let guard = (self.w.condition(level), self.w.rng.bool());
        self.w.leave(Some(guard), Action::Exit);
    }

    fn call(&mut self, place: Place) {
        let Self { narrowest, exits, converges_apart, .. } = *self;
        let mask = if place.together == Level::Thread { MASK.into() } else { place.mask };
        let inside = Place { mask, escapes: None, ..place };
        let callee =
            self.w.callee(|w| Structured { w, narrowest, exits, converges_apart }.sequence(inside));
        let (own, passed) = (self.w.fresh(), self.w.fresh());
        self.w.copy(own, MASK);
        self.w.copy(passed, place.mask);
        self.w.copy(MASK, passed);
        for _ in 0..self.w.rng.u8(1..3) {
            self.w.call((callee as u64).into());
        }
        self.w.copy(MASK, own);
    }

    fn collective_apart(&mut self, place: Place) {
        let warps = self.w.kernel.threads() / 32;
        if place.together == Level::Block && self.exits.is_none() && warps > 1 && self.w.rng.bool()
        {
            let count = 32 * self.w.rng.usize(1..=warps);
            self.w.less(TRUTHS[0], THREAD, count as u64);
            return self.either(TRUTHS[0], |s, is_then| {
                if is_then {
                    s.w.counted_barrier(count);
                }
            });
        }
        let (kind, level) = (self.kind(place), self.w.level());
        let together = place.together.max(level);
        // Only the arms of a whole warp's shuffle might differ in how many collectives they have.
        let members = Members {
            is_whole: false,
            is_aligned: level < Level::Thread,
            together,
            ..self.members(place)
        };
        let truth = self.w.condition(level);
        self.either(truth, |s, _| {
            s.w.plain(together);
            s.w.collective(kind, members);
        });
    }
}
