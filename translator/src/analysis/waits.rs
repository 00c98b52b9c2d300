//! Finds the loops that wait for another thread to write memory. Each trip of one must let the
//! other threads run.
//!
//! Such a loop reads one address again and again, by an ordered load or an atomic that does not
//! count, and branches on the result. A compare-and-swap that retries with what it saw waits for nobody.

use rustc_hash::FxHashSet;

use crate::ir::*;

/// How far an address is followed back.
const SEARCH_DEPTH: u32 = 6;

pub(crate) struct Poll {
    pub(crate) header: Block,
    /// Of the read.
    pub(crate) position: u32,
    /// Whether another block may be what it waits for.
    pub(crate) is_global: bool,
    /// Whether a trip that goes round again changes nothing.
    pub(crate) is_pure: bool,
}

struct Body<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    incoming: &'a IdMap<Value, Values>,
    header: Block,
    blocks: Vec<Block>,
    /// The values that are computed in the loop, and can differ from one trip to the next.
    varying: FxHashSet<Value>,
    /// Old code waits with a plain load and a fence.
    has_fence: bool,
}

pub(crate) fn find_polls(function: &Function) -> Vec<Poll> {
    let cfg = Cfg::new(function);
    let (loops, incoming) = (Loops::new(function, &cfg), function.incoming());
    let mut blocks = function.blocks.table(Vec::new());
    for &block in &cfg.order {
        loops.around(block).for_each(|header| blocks[header].push(block));
    }
    let poll_of = |&header: &Block| {
        let blocks = std::mem::take(&mut blocks[header]);
        let (mut varying, mut has_fence) = (FxHashSet::default(), false);
        for &value in blocks
            .iter()
            .flat_map(|&block| function[block].params.iter().chain(&function[block].insts))
        {
            has_fence |= matches!(function[value].op, Op::Fence(_));
            if !function[value].op.is_pure()
                || function[value].args.iter().any(|arg| varying.contains(arg))
            {
                varying.insert(value);
            }
        }
        Body { function, cfg: &cfg, incoming: &incoming, header, blocks, varying, has_fence }
            .poll(&loops)
    };
    loops.headers.iter().filter_map(poll_of).collect()
}

impl Body<'_> {
    fn insts(&self) -> impl Iterator<Item = (Value, &Inst)> {
        self.blocks
            .iter()
            .flat_map(|&block| &self.function[block].insts)
            .map(|&value| (value, &self.function[value]))
    }

    /// The varying values that the branches of these blocks depend on.
    fn inputs_of(&self, blocks: impl Iterator<Item = Block>) -> FxHashSet<Value> {
        let mut pending: Vec<Value> =
            blocks.filter_map(|block| self.function[block].end.condition()).collect();
        let mut inputs = FxHashSet::default();
        while let Some(value) = pending.pop() {
            if self.varying.contains(&value) && inputs.insert(value) {
                pending.extend(self.function[value].args.iter().chain(&self.incoming[value]));
            }
        }
        inputs
    }

    fn reads_in_place(&self, inst: &Inst) -> bool {
        let reads = match inst.op {
            Op::Load(access) if access.order == Order::Weak => {
                self.has_fence
                    && matches!(access.space, Space::Shared | Space::Bytes(_) | Space::Device)
            }
            Op::Load(_) => true,
            Op::Atomic(_, AtomicOp::Combine(Combine::Add | Combine::Xor)) => {
                self.function.as_constant(inst.args[1]) == Some(0)
            }
            Op::Atomic(_, AtomicOp::Swap | AtomicOp::CompareSwap | AtomicOp::Combine(_)) => {
                !self.varying.contains(&inst.args[1])
            }
            _ => false,
        };
        reads && self.may_stay(inst.args[0], SEARCH_DEPTH)
    }

    /// Whether a value can be the same on the next trip, as an index is that moves on only when
    /// its flag is set.
    fn may_stay(&self, value: Value, depth: u32) -> bool {
        let inst = &self.function[value];
        if !self.varying.contains(&value) {
            true
        } else if self.function[self.header].params.contains(&value) {
            self.incoming[value].iter().any(|&next| self.may_equal(next, value, SEARCH_DEPTH))
        } else {
            depth > 0
                && inst.op.is_pure()
                && inst.args.iter().all(|&arg| self.may_stay(arg, depth - 1))
        }
    }

    fn may_equal(&self, value: Value, param: Value, depth: u32) -> bool {
        let inst = &self.function[value];
        if value == param || depth == 0 {
            return value == param;
        }
        let any =
            |values: &[Value]| values.iter().any(|&one| self.may_equal(one, param, depth - 1));
        let may_be_zero = |&step: &Value| {
            let choices = self.function.operands_of::<3>(step, Scalar::Select);
            choices.is_some_and(|all| {
                all[1..].iter().any(|&one| self.function.as_constant(one) == Some(0))
            })
        };
        match inst.op {
            Op::Param => {
                !self.function[self.header].params.contains(&value) && any(&self.incoming[value])
            }
            Op::Scalar(Scalar::Select) => any(&inst.args[1..]),
            Op::Scalar(Scalar::Add | Scalar::Sub) => {
                inst.args.iter().any(may_be_zero) && any(&inst.args)
            }
            _ => false,
        }
    }

    fn poll(&self, loops: &Loops) -> Option<Poll> {
        let reads: Vec<(Value, &Inst)> =
            self.insts().filter(|(_, inst)| self.reads_in_place(inst)).collect();
        reads.first()?;
        let is_retry = |inst: &Inst| {
            matches!(inst.op, Op::Atomic(_, AtomicOp::CompareSwap))
                && self.varying.contains(&inst.args[1])
        };
        let retried: FxHashSet<Value> =
            self.insts().filter(|(_, inst)| is_retry(inst)).map(|(_, inst)| inst.args[0]).collect();
        let is_shared =
            |inst: &Inst| inst.op.access().is_some_and(|access| access.space == Space::Shared);
        // A barrier on every trip lets the rest of the block run.
        let meets_block = self.blocks.iter().any(|&block| {
            let has_barrier = self.function[block].insts.iter().any(|&value| {
                self.function[value].op == Op::Collective(Collective::Barrier(BarrierKind::Sync))
            });
            has_barrier && self.is_on_every_trip(block)
        });
        let inputs = self.inputs_of(self.blocks.iter().copied());
        let only_retries = |inst: &Inst| {
            retried.contains(&inst.args[0])
                && self.latches().count() == 1
                && self.branches().count() <= 2
        };
        let waits = |&(value, inst): &(Value, &Inst)| {
            inputs.contains(&value) && !only_retries(inst) && !(meets_block && is_shared(inst))
        };
        let polled: Vec<&Inst> = reads.into_iter().filter(waits).map(|(_, inst)| inst).collect();
        let is_global = !polled.iter().all(|inst| is_shared(inst));
        Some(Poll {
            header: self.header,
            position: polled.first()?.position,
            is_global,
            is_pure: !is_global && self.is_pure(loops),
        })
    }

    fn branches(&self) -> impl Iterator<Item = Block> {
        self.blocks.iter().copied().filter(|&block| self.function[block].end.condition().is_some())
    }

    fn latches(&self) -> impl Iterator<Item = Block> {
        self.cfg.predecessors[self.header]
            .iter()
            .copied()
            .filter(|&from| self.cfg.dominates(self.header, from))
    }

    fn is_on_every_trip(&self, block: Block) -> bool {
        self.latches().all(|latch| self.cfg.dominates(block, latch))
    }

    /// Whether the loop has no effect but its polls, and leaving it depends on memory alone.
    fn is_pure(&self, loops: &Loops) -> bool {
        let leaves = |&block: &Block| {
            self.function[block]
                .end
                .edges()
                .iter()
                .any(|edge| !loops.contains(self.header, edge.to))
        };
        let exits = || self.branches().filter(leaves);
        let counts = |&value: &Value| matches!(self.function[value].op, Op::Param | Op::Clock);
        self.insts().all(|(_, inst)| {
            !inst.op.has_effect()
                || self.reads_in_place(inst)
                || matches!(inst.op, Op::Fence(_) | Op::Load(_))
        }) && exits().all(|block| self.is_on_every_trip(block))
            && !self.inputs_of(exits()).iter().any(counts)
    }
}
