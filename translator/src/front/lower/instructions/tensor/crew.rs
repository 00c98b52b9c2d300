//! Shares the work of an instruction that one thread issues among the lanes that come to it with that thread.
//!
//! Compilers write `@elected tcgen05.mma ...`, so the other 31 lanes are there, with a false guard. They take
//! the issuer's operands, and each does every 32nd piece. Where several lanes issue at once, each works alone.

use crate::front::lower::Lowering;
use crate::ir::{Build, Builder, Collective, Convergence, Op, Ty, Value, WarpOp};

/// A lane's part in the work.
pub(super) struct Crew {
    works: Value,
    rank: Value,
    size: Value,
    /// The lanes that came together, unless the issuer is known to work alone.
    present: Option<Value>,
}

const fn warp(op: WarpOp, convergence: Convergence) -> Op {
    Op::Collective(Collective::Warp(op, convergence))
}

impl Crew {
    /// Replaces the `words` with those of the lane that `issues`.
    pub(super) fn gather(l: &mut Lowering, issues: Value, words: &mut [Vec<Value>]) -> Self {
        let (lane, one, all, yes) = (l.lane_id(), l.word(1), l.word(u32::MAX), l.boolean(true));
        // The checks must see one thread's accesses.
        if l.kernel.is_interpreted {
            return Self { works: issues, rank: l.word(0), size: one, present: None };
        }
        let present = l.push(warp(WarpOp::Ballot, Convergence::Converged), Ty::B32, &[all, yes]);
        let together = |op| warp(op, Convergence::Members);
        let issuers = l.push(together(WarpOp::Ballot), Ty::B32, &[present, issues]);
        let (count, issuer, own_bit) =
            (l.pop_count(issuers), l.find_msb(issuers), l.shl(one, lane));
        let (helps, lower) = (l.eq(count, 1), l.sub(own_bit, 1));
        let (source, before) = (l.select(helps, issuer, lane), l.and(present, lower));
        let (source, rank, size) = (l.and(source, 31), l.pop_count(before), l.pop_count(present));

        let mut ours: Vec<Value> = words.concat();
        ours.retain(|&word| l.as_constant(word).is_none());
        ours.sort();
        ours.dedup();
        let exchange = together(WarpOp::Exchange { words: ours.len() as u8, span: 1 });
        let theirs = l.push_parts(
            exchange,
            &[&[present], &ours[..], &[source]].concat(),
            Ty::B32,
            ours.len(),
        );
        for word in words.iter_mut().flatten() {
            *word = ours.binary_search(word).map_or(*word, |place| theirs[place]);
        }
        let (rank, size) = (l.select(helps, rank, 0), l.select(helps, size, 1));
        let crew = Self { works: l.or(helps, issues), rank, size, present: Some(present) };
        crew.meet(l);
        crew
    }

    fn meet(&self, b: &mut Builder) {
        if let Some(present) = self.present {
            b.push(warp(WarpOp::Sync, Convergence::Members), Ty::Unit, &[present]);
        }
    }

    /// Runs `body` in each lane that takes part, and waits for them all.
    pub(super) fn work(&self, b: &mut Builder, body: impl FnOnce(&mut Builder)) {
        b.when(self.works, body);
        self.meet(b);
    }

    /// Runs `body` with the number of each of the lane's own pieces.
    pub(super) fn share(
        &self,
        b: &mut Builder,
        pieces: Value,
        body: impl FnOnce(&mut Builder, Value),
    ) {
        let (later, padded) = (b.add(self.rank, 1), b.add(pieces, self.size));
        let own = b.sub(padded, later);
        let trips = b.div_u(own, self.size);
        b.for_each_below(trips, 1, |b, trip| {
            let before = b.mul(trip, self.size);
            let piece = b.add(before, self.rank);
            body(b, piece);
        });
    }
}
