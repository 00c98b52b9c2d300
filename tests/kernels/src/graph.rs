//! Functions whose branches go anywhere, so that most of their loops have several entries.
//!
//! Collectives in such a graph are valid if all are of one kind and wait for everyone: a thread
//! comes to one of them or exits, whichever way it takes.

use crate::code::{Action, Class, Label, Level, Reg};
use crate::collectives::{Kind, Members};
use crate::writer::*;

/// What the functions of one kernel have in common.
#[derive(Clone, Copy)]
pub(crate) struct Style {
    pub(crate) collective: Option<Kind>,
    /// Conditions are of this level or wider.
    pub(crate) narrowest: Level,
}

impl Writer {
    pub(crate) fn graph(&mut self, blocks: usize, style: Style) {
        let labels: Vec<Label> = (0..=blocks).map(|_| self.label()).collect();
        let collective_odds = self.pick(&[2, 4, 8]);
        for block in 0..blocks {
            self.place(labels[block]);
            self.optional(|w| {
                w.op(
                    "mad.lo.u32",
                    HASH,
                    [HASH.into(), 33.into(), (block as u64).into()],
                    |[a, b, c]| a * b + c,
                )
            });
            for _ in 0..self.rng.u8(..3) {
                self.plain(Level::Block);
            }
            if let Some(kind) = style.collective.filter(|_| self.one_in(collective_odds)) {
                let members = Members {
                    mask: u64::MAX.into(),
                    is_whole: false,
                    is_aligned: false,
                    together: Level::Block,
                };
                self.optional(|w| w.collective(kind, members));
            }
            if self.one_in(6) {
                self.optional(Self::counted_loop);
            }
            if self.one_in(12) {
                self.optional(|w| w.some_call(style));
            }
            self.optional(|w| w.branch(&labels, block, style));
        }
        self.place(labels[blocks]);
    }

    fn branch(&mut self, labels: &[Label], block: usize, style: Style) {
        let level = self.level().min(style.narrowest);
        let reach = self.pick(&[2, 4, labels.len()]);
        let ahead = &labels[block + 1..labels.len().min(block + 2 + reach)];
        let behind = &labels[block.saturating_sub(reach)..=block];
        let (forward, backward) = (self.pick(ahead), self.pick(behind));
        match self.rng.u8(..16) {
            0..5 => {
                let guard = (self.condition(level), self.rng.bool());
                self.jump(Some(guard), forward);
            }
            5..10 => {
                let truth = self.condition(level);
                let has_fuel = self.burn_fuel();
                self.op("and.pred", has_fuel, [has_fuel.into(), truth.into()], |[a, b]| a & b);
                self.jump(Some((has_fuel, true)), backward);
            }
            10 => self.jump(None, forward),
            11 | 12 => {
                let (list, index) = (self.label(), WORDS[0]);
                let targets: Vec<Label> =
                    (0..self.rng.u8(1..6)).map(|_| self.pick(&[ahead, behind].concat())).collect();
                let (source, has_fuel) = (self.source(Class::Word, level), self.burn_fuel());
                self.op(
                    "rem.u32",
                    index,
                    [source.into(), (targets.len() as u64).into()],
                    |[a, b]| a % b,
                );
                let names = Vec::from_iter(targets.iter().map(Label::to_string)).join(", ");
                self.compute(format!("{list}: .branchtargets {names};"), |_| {});
                self.guarded(Some((has_fuel, true)), |w| {
                    w.push(format!("brx.idx {index}, {list};"), Action::Jump(index.into(), targets))
                });
            }
            13 if block > labels.len() / 3 => {
                let guard = (self.condition(level), self.rng.bool());
                let how = if self.one_in(3) { Action::Exit } else { Action::Return };
                self.leave(Some(guard), how);
            }
            _ => {}
        }
    }

    /// A loop of the kinds whose trips a compiler works out. The counter may pass through zero.
    fn counted_loop(&mut self) {
        let (counter, start, again) = (self.fresh(), self.label(), TRUTHS[0]);
        let (step, trips) = (self.pick(&[1u64, 3, 16]), self.rng.u64(1..6));
        let (source, spread) = (self.source(Class::Word, Level::Thread), self.pick(&[0, 3, 15]));
        let (first, is_signed) = (self.pick(&[0, step, 2 * step]).wrapping_neg(), self.rng.bool());
        self.and(counter, source, spread);
        self.add(counter, counter, first);
        self.place(start);
        self.observe(counter);
        self.plain(Level::Thread);
        self.add(counter, counter, step);
        let args = [counter.into(), (step * trips).into()];
        if is_signed {
            self.less(again, args[0], args[1]);
        } else {
            self.op("setp.lt.u32", again, args, |[a, b]| (a < b).into());
        }
        self.jump(Some((again, true)), start);
    }

    fn burn_fuel(&mut self) -> Reg {
        self.add(FUEL, FUEL, u64::MAX);
        self.less(TRUTHS[1], 0, FUEL);
        TRUTHS[1]
    }

    /// A call to a new function or to any earlier one, which may be this one.
    fn some_call(&mut self, style: Style) {
        if self.kernel.functions.len() == 1 || (self.kernel.functions.len() < 4 && self.rng.bool())
        {
            let blocks = self.rng.usize(1..6);
            self.callee(|w| w.graph(blocks, style));
        }
        let (functions, after) = (self.kernel.functions.len() as u64, self.label());
        self.less(TRUTHS[0], 0, DEPTH);
        self.jump(Some((TRUTHS[0], false)), after);
        if self.one_in(3) {
            for pointer in ADDRESSES {
                let callee = self.rng.u64(1..functions);
                self.read("mov.ptr", pointer, &format!("f{callee}"), move |_| callee);
            }
            let ([pointer, other], truth) = (ADDRESSES, self.condition(style.narrowest));
            self.select(pointer, truth, pointer.into(), other.into());
            self.call(pointer.into());
        } else {
            let callee = self.rng.u64(1..functions);
            self.call(callee.into());
        }
        self.place(after);
    }

    /// Loops and conditions nested `depth` deep, with ways out of several at once.
    pub(crate) fn nest(&mut self, depth: usize) {
        let ends: Vec<Label> = (0..depth).map(|_| self.label()).collect();
        let mut starts = Vec::new();
        for (inside, &end) in ends.iter().enumerate() {
            starts.push(self.label());
            self.place(starts[inside]);
            self.optional(|w| {
                // Few threads leave at each level, so that some get to the bottom.
                let (leaving, outer) = (w.rng.u64(..64), w.pick(&ends[..=inside]));
                w.op("setp.eq.u32", TRUTHS[0], [THREAD.into(), leaving.into()], |[a, b]| {
                    (a == b).into()
                });
                let target = if w.one_in(4) { outer } else { end };
                w.jump(Some((TRUTHS[0], true)), target);
            });
            self.optional(|w| w.add(HASH, HASH, 1));
        }
        for (inside, &end) in ends.iter().enumerate().rev() {
            if self.one_in(depth as u32 / 8 + 1) {
                self.plain(Level::Thread);
                self.optional(|w| {
                    let (has_fuel, start) =
                        (w.burn_fuel(), w.pick(&starts[inside.saturating_sub(2)..=inside]));
                    w.jump(Some((has_fuel, true)), start);
                });
            }
            self.place(end);
            self.optional(|w| w.observe(THREAD));
        }
    }
}
