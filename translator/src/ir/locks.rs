//! Critical sections, under locks that lie in the status buffer.

use super::{
    Access, Area, AtomicOp, Build, Builder, Edge, Input, Op, Order, Scope, Space, Ty, Value, Values,
};

/// The number of locks.
pub(crate) const LOCKS: u32 = 64;

const LOCK: Access = Access::of(Space::Array(Area::Status), 4);

impl Builder {
    /// Runs `body`, which must not loop or wait, under the lock for `key`, and gives its results.
    ///
    /// The lock is taken and released in one trip of the loop that tries for it. So a lane never holds
    /// it while the other lanes of its subgroup spin, and no scheme has to make that loop yield.
    pub(crate) fn locked(
        &mut self,
        key: Value,
        results: &[Ty],
        mut body: impl FnMut(&mut Self) -> Values,
    ) -> Values {
        let (first, number) = (self.input(Input::LocksStart), self.rem_u(key, u64::from(LOCKS)));
        let (lock, free, held) = (self.add(first, number), self.word(0), self.word(1));
        let (_, header) = self.split();
        let take = Op::Atomic(LOCK.ordered(Order::Acquire, Scope::Device), AtomicOp::CompareSwap);
        let before = self.memory(take, lock, &[free, held])[0];
        let is_busy = self.ne(before, 0);
        let results = self.fork(is_busy, |b, is_busy| {
            if is_busy {
                return results.iter().map(|&ty| b.constant(ty, 0)).collect();
            }
            let results = body(b);
            b.atomic(LOCK.ordered(Order::Release, Scope::Device), AtomicOp::Swap, lock, free);
            results
        });
        self.leave_if(is_busy, Edge::from(header));
        results
    }
}
