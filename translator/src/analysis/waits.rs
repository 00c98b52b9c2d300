//! Finds the loops that may wait for another thread, and so must let the others run.
//!
//! A loop is a wait if leaving it depends on an ordered read, unless it is proved to end with no help.
//! There are three such proofs:
//!
//! ```text
//! for (i = 0; i < n; i++) if (flags[i]) break;           // counted, and reads each place once
//! do { seen = cas(p, old = seen, f(old)) } while (seen != old);   // alone, its second try succeeds
//! while (atomicAdd(next, 1) < n) work();                 // its own tickets reach the limit
//! ```
//!
//! A counted loop that reads one place again and again is still a wait: it is a spin with a time limit.

use rustc_hash::FxHashSet;

use super::loop_exits::{Body, Nest, SEARCH_DEPTH, Test, is_positive, memory_of};
use crate::ir::*;

pub(crate) struct Wait {
    pub(crate) header: Block,
    /// Of the read.
    pub(crate) position: u32,
    pub(crate) pace: Pace,
    /// Whether another block may be what it waits for.
    pub(crate) is_global: bool,
    /// Whether a trip that goes round again changes nothing.
    pub(crate) is_pure: bool,
    /// Whether it waits on a plain load, as old code does.
    pub(crate) is_weak: bool,
}

/// Needs SSA, and loops that are tame.
pub(crate) fn find_waits(function: &Function) -> Vec<Wait> {
    let cfg = Cfg::new(function);
    let nest = Nest::new(function, &cfg).expect("the graph was made reducible");
    nest.loops.headers.iter().filter_map(|&header| nest.body(header).as_wait()).collect()
}

/// The memory that an operation touches, if the kernel's other threads can write it.
fn shared_with_others(op: Op) -> Option<Space> {
    if let Op::Texel(image::TexelOp::Read, _) = op {
        return Some(Space::Global);
    }
    match memory_of(op.access()?.space) {
        Space::Bytes(Area::Surface(_)) => Some(Space::Global),
        space => Some(space).filter(|space| matches!(space, Space::Global | Space::Shared)),
    }
}

fn is_ordered(op: Op) -> bool {
    op.access().is_some_and(|access| access.order != Order::Weak)
}

impl Body<'_> {
    fn inst(&self, value: Value) -> &Inst {
        &self.nest.function[value]
    }

    /// Whether other blocks can write this one's shared memory.
    fn is_in_cluster(&self) -> bool {
        self.nest.function.shared.cluster_counts.is_some()
    }

    fn as_wait(&self) -> Option<Wait> {
        let inputs = self.exit_inputs();
        let mut reads = self.reads_among(&inputs);
        if reads.is_empty() || self.retries() || self.draws_tickets(&reads) {
            return None;
        }
        if self.is_counted() {
            reads.retain(|&read| {
                self.only_looks(read) && !self.advances(self.inst(read).args[0], SEARCH_DEPTH)
            });
        }
        let spins = |&read: &Value| self.only_looks(read) && !self.varies(self.inst(read).args[0]);
        let is_global = self.is_in_cluster()
            || reads
                .iter()
                .any(|&read| shared_with_others(self.inst(read).op) == Some(Space::Global));
        Some(Wait {
            header: self.header,
            position: self.inst(*reads.first()?).position,
            pace: if reads.iter().any(spins) { Pace::Always } else { Pace::Sometimes },
            is_global,
            is_pure: !is_global && self.is_pure(&inputs),
            is_weak: reads.iter().any(|&read| !is_ordered(self.inst(read).op)),
        })
    }

    /// The reads by which the loop can learn of what a thread does that may not be running.
    fn reads_among(&self, inputs: &FxHashSet<Value>) -> Vec<Value> {
        // Old code waits with a plain load and a fence. A loop that depends on nothing else that could
        // change has only another thread to end it, fence or not.
        let has_fence = self.insts().any(|(_, inst)| matches!(inst.op, Op::Fence(_)));
        // A bulk copy is no such old code, and comes with fences of its own.
        let is_copy = |inst: &Inst| self.nest.function.sites.is_bulk_copy(inst.position);
        let is_stuck =
            !self.depends_on_trip(inputs) && self.insts().all(|(_, inst)| !inst.op.has_effect());
        // A barrier on every trip lets the rest of the block run.
        let has_barrier = self.insts().any(|(value, inst)| {
            matches!(inst.op, Op::Collective(Collective::Barrier(kind)) if kind != BarrierKind::Arrive)
                && self.is_on_every_trip(self.nest.home[value])
        });
        let counts = |(value, inst): &(Value, &Inst)| {
            inputs.contains(value)
                && (is_ordered(inst.op) || (has_fence && !is_copy(inst)) || is_stuck)
                && shared_with_others(inst.op).is_some_and(|space| {
                    space == Space::Global || !has_barrier || self.is_in_cluster()
                })
        };
        self.insts().filter(counts).map(|(value, _)| value).collect()
    }

    fn depends_on_trip(&self, inputs: &FxHashSet<Value>) -> bool {
        inputs.iter().any(|&value| matches!(self.inst(value).op, Op::Param | Op::Clock))
    }

    /// Whether doing a read twice leaves memory as doing it once does.
    fn only_looks(&self, read: Value) -> bool {
        let (function, inst) = (self.nest.function, self.inst(read));
        match inst.op {
            Op::Atomic(
                _,
                AtomicOp::Combine(Combine::Add | Combine::Xor) | AtomicOp::Number { .. },
            ) => function
                .as_constant(inst.args[1])
                .map_or(!self.varies(inst.args[1]), |bits| bits == 0),
            Op::Atomic(_, AtomicOp::Increment | AtomicOp::Decrement) => false,
            Op::Atomic(..) => !self.varies(inst.args[1]),
            _ => true,
        }
    }

    /// Whether an address is another on every trip, or is loaded from one that is.
    fn advances(&self, address: Value, depth: u32) -> bool {
        let inst = self.inst(address);
        let follows = |arg: Value| depth > 0 && self.advances(arg, depth - 1);
        let is_fixed = |arg: Value| !self.varies(arg);
        self.step(address).is_some()
            || match (inst.op, &inst.args[..]) {
                (Op::Scalar(Scalar::Add), &[a, b]) => {
                    (is_fixed(b) && follows(a)) || (is_fixed(a) && follows(b))
                }
                (Op::Scalar(Scalar::Mul), &[a, b]) => {
                    is_positive(self.nest.function, b, SEARCH_DEPTH) && follows(a)
                }
                (Op::Scalar(Scalar::Shl | Scalar::Pack), &[a, b]) => is_fixed(b) && follows(a),
                (
                    Op::Scalar(Scalar::Low | Scalar::SignExtend) | Op::Load(_) | Op::Part(_),
                    &[a],
                ) => follows(a),
                _ => false,
            }
    }

    /// Whether the loop ends when a compare-and-swap succeeds, and each one expects what was last seen.
    fn retries(&self) -> bool {
        let function = self.nest.function;
        let unmasked = |mut value: Value| {
            while let Some((whole, 0xffff)) = function.with_constant(value, Scalar::And) {
                value = whole;
            }
            value
        };
        let is_retry = |swap: Value, expected: Value| {
            let inst = self.inst(swap);
            let Op::Atomic(access, AtomicOp::CompareSwap) = inst.op else { return false };
            let exact = |value| if access.bytes == 2 { unmasked(value) } else { value };
            let (address, expected) = (inst.args[0], exact(expected));
            let is_reread = matches!(self.inst(expected).op, Op::Load(load) if load.bytes == access.bytes && load.space == access.space)
                && self.varies(expected)
                && self.inst(expected).args[0] == address;
            exact(inst.args[1]) == expected
                && !self.varies(address)
                && (is_reread || self.next(expected).map(exact) == Some(swap))
        };
        self.tests()
            .into_iter()
            .any(|test| matches!(test, Test::Unequal([a, b]) if is_retry(a, b) || is_retry(b, a)))
    }

    /// Whether each read raises its own counter toward the loop's limit, and nothing in the loop could
    /// lower one again.
    fn draws_tickets(&self, reads: &[Value]) -> bool {
        let function = self.nest.function;
        let is_ticket = |inst: &Inst| match inst.op {
            Op::Atomic(_, AtomicOp::Combine(Combine::Add)) => {
                is_positive(function, inst.args[1], SEARCH_DEPTH)
            }
            Op::Atomic(_, AtomicOp::Increment) => {
                function.as_constant(inst.args[1]) >= Some(i32::MAX as u64)
            }
            _ => false,
        };
        let is_beside_tickets = |op: Op| {
            reads
                .iter()
                .any(|&read| shared_with_others(self.inst(read).op) == shared_with_others(op))
        };
        let may_lower = |inst: &Inst| match inst.op {
            Op::Load(_)
            | Op::Atomic(
                _,
                AtomicOp::Number { .. } | AtomicOp::Combine(Combine::MaxU | Combine::Or),
            ) => false,
            op => is_ordered(op) && is_beside_tickets(op) && !is_ticket(inst),
        };
        let has_limit = |test| matches!(test, Test::Below { values: [low, _], .. } if self.rises_with(low, reads, SEARCH_DEPTH));
        reads.iter().all(|&read| is_ticket(self.inst(read)))
            && !self.insts().any(|(_, inst)| may_lower(inst))
            && self.tests().into_iter().any(has_limit)
    }

    /// Whether a value grows with one of the tickets, which one thread may draw for its warp or block.
    fn rises_with(&self, value: Value, tickets: &[Value], depth: u32) -> bool {
        let (function, inst) = (self.nest.function, self.inst(value));
        let any = |values: &[Value]| {
            depth > 0 && values.iter().any(|&one| self.rises_with(one, tickets, depth - 1))
        };
        match inst.op {
            _ if tickets.contains(&value) => true,
            Op::Param => any(&self.nest.incoming[value]),
            Op::Scalar(Scalar::Add | Scalar::SignExtend | Scalar::Low) | Op::Part(_) => {
                any(&inst.args)
            }
            Op::Scalar(Scalar::Shl | Scalar::Pack) => any(&inst.args[..1]),
            Op::Scalar(Scalar::Mul) => {
                is_positive(function, inst.args[1], SEARCH_DEPTH) && any(&inst.args[..1])
            }
            Op::Collective(Collective::Warp(WarpOp::Exchange { .. }, _)) => any(&inst.args[1..2]),
            Op::Load(_) => self.insts().any(|(_, store)| {
                matches!(store.op, Op::Store(_))
                    && store.args[0] == inst.args[0]
                    && any(&store.args[1..])
            }),
            _ => false,
        }
    }

    /// Whether the loop has no effect but to look at memory, and leaving it depends on memory alone.
    fn is_pure(&self, inputs: &FxHashSet<Value>) -> bool {
        let function = self.nest.function;
        let is_harmless = |(value, inst): (Value, &Inst)| match inst.op {
            Op::Fence(_) | Op::Load(_) => true,
            Op::Atomic(
                _,
                AtomicOp::Combine(Combine::Add | Combine::Xor) | AtomicOp::Number { .. },
            ) => function.as_constant(inst.args[1]) == Some(0),
            Op::Atomic(..) => {
                self.only_looks(value) && !inst.args.iter().any(|&arg| self.varies(arg))
            }
            op => !op.has_effect(),
        };
        self.insts().all(is_harmless)
            && self.exits().all(|exit| self.is_on_every_trip(exit))
            && !self.depends_on_trip(inputs)
    }
}
