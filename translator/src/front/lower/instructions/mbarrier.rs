//! `mbarrier`, as two words of shared memory.
//!
//! The first is the sum of the pending arrivals, shifted above a 20-bit field, and the pending
//! bytes: it is zero just when both are. The thread that makes it zero starts the next phase. The
//! second has the expected arrivals, shifted in the same way, and the phase's parity in bit 0.
//! A state token has the parity in its low word, and the pending count in its high word.

use crate::front::lower::{Inst, Lowering, Modifier as M, Row, Type, row};
use crate::front::syntax::ast::Operand;
use crate::ir::{
    Access, Agent, AtomicOp, Build, Builder, Combine, Event, Op, Order, Scope, Space, Ty, Value,
};

pub(super) const ROWS: &[Row] = &[
    row("mbarrier", "init [shared|shared::cta] b64", 2, initialize),
    row("mbarrier", "inval [shared|shared::cta] b64", 1, |l, inst| {
        l.shared_address(&inst.operands[0], l.space_of(inst));
    }),
    row("mbarrier", "expect_tx|complete_tx [relaxed] [cta|cluster] [$shared] b64", 2, count_bytes),
    row(
        "mbarrier",
        "arrive|arrive_drop [expect_tx|noComplete] [release|relaxed] [cta|cluster] [$shared] b64",
        2,
        arrive,
    )
    .up_to(3),
    row(
        "mbarrier",
        "test_wait [parity] [acquire|relaxed] [cta|cluster] [shared|shared::cta] b64",
        3,
        test,
    ),
    row(
        "mbarrier",
        "try_wait [parity] [acquire|relaxed] [cta|cluster] [shared|shared::cta] b64",
        3,
        test,
    )
    .up_to(4),
    row("mbarrier", "pending_count b64", 2, |l, inst| {
        let state = l.source(inst, 1, Type::U64);
        let pending = l.high(state);
        l.define(inst, Type::U32, pending);
    }),
];

const COUNT_SHIFT: u64 = 20;
const MAX_COUNT: u64 = (1 << (32 - COUNT_SHIFT)) - 1;

/// The shared addresses of the two words.
#[derive(Clone, Copy)]
pub(super) struct Barrier {
    pending: Value,
    phase: Value,
    scope: Scope,
    /// The interpreter follows the order of phases by events, which are more precise.
    is_interpreted: bool,
}

impl Barrier {
    pub(super) fn at(l: &mut Lowering, operand: &Operand, space: Space) -> Self {
        let pending = l.shared_address(operand, space);
        Self::at_address(l, pending)
    }

    fn at_address(l: &mut Lowering, pending: Value) -> Self {
        Self {
            pending,
            phase: l.add(pending, 4),
            scope: l.kernel.cluster_scope(),
            is_interpreted: l.kernel.is_interpreted,
        }
    }

    /// The one at the same place in the block of this rank.
    pub(super) fn in_rank(self, l: &mut Lowering, rank: Value) -> Self {
        let pending = l.in_rank(self.pending, rank);
        Self::at_address(l, pending)
    }

    fn access(self, order: Order) -> Access {
        Access::of(Space::Shared, 4)
            .ordered(if self.is_interpreted { Order::Relaxed } else { order }, self.scope)
    }

    /// Makes the phase wait for what the thread has done, and for what it has given `agent` to do.
    pub(super) fn track(self, b: &mut Builder, agent: Option<Agent>) {
        self.tell(b, Event::Arrive(agent));
    }

    fn tell(self, b: &mut Builder, event: Event) {
        if self.is_interpreted {
            b.push(Op::Event(event), Ty::Unit, &[self.pending]);
        }
    }

    /// Takes arrivals and bytes off what is pending, and gives the arrivals that were.
    pub(super) fn retire(self, b: &mut Builder, arrivals: Value, bytes: Value) -> Value {
        let arrivals = b.shl(arrivals, COUNT_SHIFT);
        let amount = b.add(arrivals, bytes);
        let less = b.neg(amount);
        let before = b.atomic(
            self.access(Order::AcquireRelease),
            AtomicOp::Combine(Combine::Add),
            self.pending,
            less,
        );
        self.track(b, None);
        let completes = b.eq(before, amount);
        b.when(completes, |b| {
            let phase = b.load(self.access(Order::Relaxed), self.phase)[0];
            let (expected, parity) = (b.and(phase, !1), b.word(1));
            b.atomic(
                self.access(Order::Relaxed),
                AtomicOp::Combine(Combine::Add),
                self.pending,
                expected,
            );
            b.atomic(
                self.access(Order::Release),
                AtomicOp::Combine(Combine::Xor),
                self.phase,
                parity,
            );
            self.tell(b, Event::EndPhase);
        });
        b.shr_u(before, COUNT_SHIFT)
    }
}

fn initialize(l: &mut Lowering, inst: &Inst) {
    let barrier = Barrier::at(l, &inst.operands[0], l.space_of(inst));
    let count = l.source(inst, 1, Type::U32);
    let too_many = l.gt_u(count, MAX_COUNT);
    l.trap_if(too_many);
    let expected = l.shl(count, COUNT_SHIFT);
    let order = if barrier.is_interpreted { Order::Weak } else { Order::Relaxed };
    for word in [barrier.pending, barrier.phase] {
        l.store(Access { order, ..barrier.access(order) }, word, &[expected]);
    }
}

fn count_bytes(l: &mut Lowering, inst: &Inst) {
    let barrier = Barrier::at(l, &inst.operands[0], l.space_of(inst));
    let (bytes, none) = (l.source(inst, 1, Type::U32), l.word(0));
    let retired = if inst.has(M::ExpectTx) { l.neg(bytes) } else { bytes };
    barrier.retire(l, none, retired);
}

fn arrive(l: &mut Lowering, inst: &Inst) {
    let barrier = Barrier::at(l, &inst.operands[1], l.space_of(inst));
    let (one, none) = (l.word(1), l.word(0));
    let (arrivals, bytes) = match inst.operands.get(2).map(|operand| l.read(operand, Type::U32)) {
        Some(expected) if inst.has(M::ExpectTx) => (one, l.neg(expected)),
        count => (count.unwrap_or(one), none),
    };
    // The phase cannot end before this arrival, so it may be read first.
    let phase = if inst.has(M::ArriveDrop) {
        let dropped = l.shl(arrivals, COUNT_SHIFT);
        let less = l.neg(dropped);
        l.atomic(
            barrier.access(Order::Relaxed),
            AtomicOp::Combine(Combine::Add),
            barrier.phase,
            less,
        )
    } else {
        l.load(barrier.access(Order::Relaxed), barrier.phase)[0]
    };
    let (parity, pending) = (l.and(phase, 1), barrier.retire(l, arrivals, bytes));
    let state = l.pack(parity, pending);
    l.define(inst, Type::U64, state);
}

fn test(l: &mut Lowering, inst: &Inst) {
    let barrier = Barrier::at(l, &inst.operands[1], l.space_of(inst));
    let awaited = l.source(inst, 2, if inst.has(M::Parity) { Type::U32 } else { Type::U64 });
    if let Some(time_limit) = inst.operands.get(3) {
        l.read(time_limit, Type::U32);
    }
    let awaited = l.resize(awaited, Ty::B32);
    let phase = l.load(barrier.access(Order::Acquire), barrier.phase)[0];
    let difference = l.xor(phase, awaited);
    let parity_differs = l.and(difference, 1);
    let is_complete = l.ne(parity_differs, 0);
    l.event(Event::SeePhase, &[barrier.pending, is_complete]);
    l.define(inst, Type::PRED, is_complete);
}
