//! What tensor instructions are made of: operations that a whole warp does in step.

use super::{Build, Builder, Collective, Convergence, Op, Ty, Value, Values, WarpOp};

impl Builder {
    /// Publishes `words`. For each of `lanes`, and each word, gives that word of `span` lanes.
    pub(crate) fn exchange_aligned(
        &mut self,
        words: &[Value],
        lanes: &[Value],
        span: usize,
    ) -> Values {
        let op = WarpOp::Exchange { words: words.len() as u8, span: span as u8 };
        let args = [&[self.word(u32::MAX)], words, lanes].concat();
        let collective = Op::Collective(Collective::Warp(op, Convergence::Aligned));
        self.push_parts(collective, &args, Ty::B32, lanes.len() * words.len() * span)
    }

    /// Orders the warp's memory accesses, as its running in step does on NVIDIA's devices.
    pub(crate) fn sync_aligned(&mut self) {
        let members = self.word(u32::MAX);
        self.push(
            Op::Collective(Collective::Warp(WarpOp::Sync, Convergence::Aligned)),
            Ty::Unit,
            &[members],
        );
    }

    /// `choices[index]`, of a power of two of them.
    pub(crate) fn pick(&mut self, index: Value, choices: &[Value]) -> Value {
        if let [only] = choices {
            return *only;
        }
        let (low, high) = choices.split_at(choices.len() / 2);
        let bit = self.and(index, low.len() as u64);
        let (is_high, low, high) = (self.ne(bit, 0), self.pick(index, low), self.pick(index, high));
        self.select(is_high, high, low)
    }

    /// The first lanes of the groups that hold, in each tile of a product, this lane's row, its even
    /// column and its odd column.
    pub(crate) fn factor_lanes(&mut self, lane: Value) -> [Value; 3] {
        let (row, member) = (self.and(lane, 28), self.and(lane, 3));
        let even = self.shl(member, 3);
        [row, even, self.or(even, 4)]
    }
}
