//! A thread's first bad access, noted where it happens and reported later.
//!
//! A branch at each access would make large kernels take minutes to compile, and would make every
//! barrier after it divergent. So the thread goes on, and reports when it ends or goes round a loop.

use crate::analysis::loop_exits::Nest;
use crate::ir::*;
use crate::manifest::status::SiteKind;
use crate::passes::optimize::into_ssa;

/// 1 + the site of the access, or 0, and then the words of detail.
pub(super) struct Finding([Var; 5]);

/// What is said of a bad access.
pub(super) struct Detail {
    /// The variable that `place` is an offset in.
    pub(super) variable: Option<String>,
    /// A `B64`.
    pub(super) place: Value,
    pub(super) is_misaligned: Value,
    /// The bytes that the offset should have been within.
    pub(super) size: Value,
}

/// The loops at whose back edges a finding is reported.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reported {
    InEveryLoop,
    /// Only where junk from a bad load could keep the loop going.
    InLoopsOnMemory,
}

impl Finding {
    pub(super) fn new(function: &mut Function) -> Self {
        Self([(); 5].map(|()| function.add_zeroed_var(Ty::B32)))
    }

    pub(super) fn note(&self, b: &mut Builder, is_bad: Value, op: Op, detail: Detail) {
        let access = op.access().expect("it is an access");
        let Detail { variable, place, is_misaligned, size } = detail;
        let space = format!("{:?}", access.space).to_lowercase();
        let site = b.site(SiteKind::Access {
            space,
            variable,
            bytes: access.size(),
            writes: !matches!(op, Op::Load(_)),
        });
        let words =
            [b.word(site + 1), b.low(place), b.high(place), b.resize(is_misaligned, Ty::B32), size];
        let earlier = b.get(self.0[0]);
        let is_first = b.eq(earlier, 0);
        let is_new = b.and(is_bad, is_first);
        // Only the first finding is noted, so a word that is to be zero is so already.
        for (var, word) in self.0.into_iter().zip(words) {
            if b.as_constant(word) != Some(0) {
                let kept = b.get(var);
                let kept = b.select(is_new, word, kept);
                b.set(var, kept);
            }
        }
    }

    /// Comes before each other fault too, since the bad access may be its cause.
    pub(super) fn report(&self, b: &mut Builder) {
        let [number, low, high, misaligned, size] = self.0.map(|var| b.get(var));
        let args = [b.ne(number, 0), b.sub(number, 1), low, high, misaligned, size];
        b.push(Op::Fault, Ty::Unit, &args);
    }

    /// Adds the reports at the exits and in loops. Leaves SSA.
    pub(super) fn finish(self, function: Function, reported: Reported) -> Function {
        let cfg = Cfg::new(&function);
        let mut needs_report = function.blocks.table(true);
        if reported == Reported::InLoopsOnMemory
            && let Some(nest) = Nest::new(&function, &cfg)
        {
            for &header in &nest.loops.headers {
                let body = nest.body(header);
                let reads = |&input: &Value| function[input].op.access().is_some();
                needs_report[header] = !body.is_finite()
                    && (body.has_no_exit() || body.exit_inputs().iter().any(reads));
            }
        }
        let mut b = Builder::resume(function);
        for &block in &cfg.order {
            let edges = b.function[block].end.edges();
            if edges.is_empty()
                || edges.iter().any(|edge| cfg.retreats(block, edge.to) && needs_report[edge.to])
            {
                b.switch_to(block);
                self.report(&mut b);
            }
        }
        into_ssa(b.function)
    }
}
