//! What decides when a loop ends.

use rustc_hash::FxHashSet;

use crate::ir::*;
use crate::manifest::Hidden;

/// How far an expression is followed back.
pub(super) const SEARCH_DEPTH: u32 = 8;

/// The loops of a function, with what is needed to look into each.
pub(crate) struct Nest<'a> {
    pub(super) function: &'a Function,
    pub(super) cfg: &'a Cfg,
    pub(crate) loops: Loops,
    pub(super) incoming: IdMap<Value, Values>,
    /// The block that defines each value.
    pub(crate) home: IdMap<Value, Block>,
    /// For each header, the blocks of its loop, and those of them that can leave it.
    blocks: IdMap<Block, Vec<Block>>,
    exits: IdMap<Block, Vec<Block>>,
}

impl<'a> Nest<'a> {
    /// Gives nothing unless the loops are tame; see [`Loops::if_tame`].
    pub(crate) fn new(function: &'a Function, cfg: &'a Cfg) -> Option<Self> {
        let loops = Loops::if_tame(function, cfg)?;
        let [mut blocks, mut exits] = [(); 2].map(|()| function.blocks.table(Vec::new()));
        let mut home = function.insts.table(Block::entry());
        for &block in &cfg.order {
            let data = &function[block];
            data.params.iter().chain(&data.insts).for_each(|&value| home[value] = block);
            for header in loops.around(block) {
                blocks[header].push(block);
                if data.end.edges().iter().any(|edge| !loops.contains(header, edge.to)) {
                    exits[header].push(block);
                }
            }
        }
        Some(Self { function, cfg, loops, incoming: function.incoming(), home, blocks, exits })
    }

    pub(crate) fn body(&self, header: Block) -> Body<'_> {
        let mut body = Body { nest: self, header, varying: FxHashSet::default() };
        for &block in &self.blocks[header] {
            for &value in self.function[block].params.iter().chain(&self.function[block].insts) {
                let inst = &self.function[value];
                if !inst.op.is_pure() || inst.args.iter().any(|&arg| body.varies(arg)) {
                    body.varying.insert(value);
                }
            }
        }
        body
    }
}

/// One loop.
pub(crate) struct Body<'a> {
    pub(super) nest: &'a Nest<'a>,
    pub(super) header: Block,
    /// The values that can differ from one trip to the next.
    varying: FxHashSet<Value>,
}

/// A comparison that must hold for a loop to go round again.
#[derive(Clone, Copy)]
pub(super) enum Test {
    /// The first is below the second; or at most the second, unless `is_strict`.
    Below {
        values: [Value; 2],
        is_strict: bool,
    },
    Unequal([Value; 2]),
}

/// What a counter gains on each trip.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Constant(i64),
    /// Unknown but above zero, as the stride of a grid is.
    Positive,
}

impl Body<'_> {
    pub(super) fn varies(&self, value: Value) -> bool {
        self.varying.contains(&value)
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = Block> {
        self.nest.blocks[self.header].iter().copied()
    }

    pub(crate) fn insts(&self) -> impl Iterator<Item = (Value, &Inst)> {
        let function = self.nest.function;
        self.blocks()
            .flat_map(|block| &function[block].insts)
            .map(|&value| (value, &function[value]))
    }

    pub(super) fn exits(&self) -> impl Iterator<Item = Block> {
        self.nest.exits[self.header].iter().copied()
    }

    pub(crate) fn has_no_exit(&self) -> bool {
        self.exits().next().is_none()
    }

    fn latches(&self) -> impl Iterator<Item = Block> {
        let cfg = self.nest.cfg;
        cfg.predecessors[self.header]
            .iter()
            .copied()
            .filter(|&from| cfg.dominates(self.header, from))
    }

    pub(super) fn is_on_every_trip(&self, block: Block) -> bool {
        self.latches().all(|latch| self.nest.cfg.dominates(block, latch))
    }

    /// For a parameter of the header, the one value that it takes on to the next trip.
    pub(super) fn next(&self, param: Value) -> Option<Value> {
        let function = self.nest.function;
        let index = function[self.header].params.iter().position(|&other| other == param)?;
        let edges = self.latches().flat_map(|latch| function[latch].end.edges());
        let mut args = edges.filter(|edge| edge.to == self.header).map(|edge| edge.args[index]);
        args.next().filter(|&first| args.all(|other| other == first))
    }

    /// The values in the loop on which leaving it depends: through operands, through branches, and
    /// through what the loop stores and loads again.
    pub(crate) fn exit_inputs(&self) -> FxHashSet<Value> {
        let Nest { function, loops, home, exits, incoming, .. } = self.nest;
        let condition = |block: Block| function[block].end.condition();
        let mut pending: Vec<Value> = self.exits().filter_map(condition).collect();
        let mut needs_branches = !self.exits().all(|exit| self.is_on_every_trip(exit));
        let (mut inputs, mut has_branches, mut spaces) =
            (FxHashSet::default(), false, FxHashSet::default());
        // The only exit of an inner loop decides nothing but what that loop computes.
        let only_exit = |header: Block| match exits[header][..] {
            [only] if header != self.header => Some(only),
            _ => None,
        };
        let inner_exits = |value: Value| {
            let inner = loops.around(home[value]).take_while(|&header| header != self.header);
            inner.filter_map(only_exit).filter_map(condition)
        };
        loop {
            if needs_branches && !std::mem::replace(&mut has_branches, true) {
                let decides =
                    |&block: &Block| loops.innermost[block].and_then(only_exit) != Some(block);
                pending.extend(self.blocks().filter(decides).filter_map(condition));
            }
            let Some(value) = pending.pop() else { return inputs };
            if !self.varies(value) || !inputs.insert(value) {
                continue;
            }
            let inst = &function[value];
            pending.extend(
                inst.args.iter().chain(&incoming[value]).copied().chain(inner_exits(value)),
            );
            needs_branches |= inst.op.collective().is_some()
                || (inst.op == Op::Param && self.next(value).is_none());
            if let Some(read) = inst.op.access()
                && spaces.insert(memory_of(read.space))
            {
                for (writer, other) in
                    self.insts().filter(|(_, other)| !matches!(other.op, Op::Load(_)))
                {
                    if other
                        .op
                        .access()
                        .is_some_and(|write| memory_of(write.space) == memory_of(read.space))
                    {
                        pending.extend(other.args.iter().copied().chain(inner_exits(writer)));
                        needs_branches = true;
                    }
                }
            }
        }
    }

    /// The comparisons that are made on every trip, and must all hold for there to be another.
    pub(super) fn tests(&self) -> Vec<Test> {
        use Scalar::*;
        let function = self.nest.function;
        let mut pending = Vec::new();
        for exit in self.exits().filter(|&exit| self.is_on_every_trip(exit)) {
            if let Terminator::Branch(condition, [then, _]) = &function[exit].end {
                pending.push((
                    *condition,
                    self.nest.loops.contains(self.header, then.to),
                    SEARCH_DEPTH,
                ));
            }
        }
        let mut tests = Vec::new();
        while let Some((condition, stays, depth)) = pending.pop() {
            let Op::Scalar(op) = function[condition].op else { continue };
            match (op, stays, &function[condition].args[..]) {
                (And, true, terms) | (Or, false, terms) if depth > 0 => {
                    pending.extend(terms.iter().map(|&term| (term, stays, depth - 1)))
                }
                (Not, _, &[term]) => pending.push((term, !stays, depth)),
                (Ne, true, &[a, b]) | (Eq, false, &[a, b]) => tests.push(Test::Unequal([a, b])),
                (LtU | LtS | LeU | LeS, _, &[a, b]) => tests.push(Test::Below {
                    values: if stays { [a, b] } else { [b, a] },
                    is_strict: matches!(op, LtU | LtS) == stays,
                }),
                _ => {}
            }
        }
        tests
    }

    /// The step of a value that is a counter of this loop, plus what does not vary.
    pub(super) fn step(&self, mut value: Value) -> Option<Step> {
        let function = self.nest.function;
        // A sum's varying term, and its other one.
        let split = |sum: Value| match function.operands_of(sum, Scalar::Add)? {
            [counter, fixed] | [fixed, counter] if !self.varies(fixed) => Some((counter, fixed)),
            _ => None,
        };
        while let Some((counter, _)) = split(value) {
            value = counter;
        }
        let (mut next, mut step) = (self.next(value)?, Step::Constant(0));
        while next != value {
            let (rest, term) = split(next)?;
            let constant = function.as_constant(term).map(|bits| function[term].ty.signed(bits));
            step = match (step, constant) {
                (Step::Constant(sum), Some(more)) => Step::Constant(sum.wrapping_add(more)),
                (Step::Constant(0..) | Step::Positive, _)
                    if is_positive(function, term, SEARCH_DEPTH) =>
                {
                    Step::Positive
                }
                _ => return None,
            };
            next = rest;
        }
        Some(step).filter(|&step| step != Step::Constant(0))
    }

    /// Whether a counter moves toward a limit on every trip.
    pub(super) fn is_counted(&self) -> bool {
        self.tests().into_iter().any(|test| match test {
            Test::Below { values: [low, high], .. } => {
                matches!(self.step(low), Some(Step::Constant(1..) | Step::Positive))
                    || matches!(self.step(high), Some(Step::Constant(..0)))
            }
            Test::Unequal([a, b]) => [(a, b), (b, a)].into_iter().any(|(counter, limit)| {
                matches!(self.step(counter), Some(Step::Constant(step)) if step % 2 != 0)
                    && !self.varies(limit)
            }),
        })
    }

    /// Whether a counter must meet a fixed limit, and cannot step over it and wrap round.
    pub(crate) fn is_finite(&self) -> bool {
        let function = self.nest.function;
        let is_unit = |counter, limit, steps: &[i64]| {
            !self.varies(limit)
                && matches!(self.step(counter), Some(Step::Constant(step)) if steps.contains(&step))
        };
        self.tests().into_iter().any(|test| match test {
            Test::Below { values: [low, high], is_strict } => {
                let has_room = function[high].known.max < 1 << 30
                    && matches!(self.step(low), Some(Step::Constant(1..0x4000_0000)));
                has_room || (is_strict && (is_unit(low, high, &[1]) || is_unit(high, low, &[-1])))
            }
            Test::Unequal([a, b]) => is_unit(a, b, &[1, -1]) || is_unit(b, a, &[1, -1]),
        })
    }
}

/// One space for all the ways of naming global memory, since they may overlap.
pub(super) fn memory_of(space: Space) -> Space {
    match space {
        Space::Bytes(area) if area.is_global() => Space::Global,
        Space::Device => Space::Global,
        other => other,
    }
}

/// Whether a value is a product of positive constants and the sizes of the grid.
pub(super) fn is_positive(function: &Function, value: Value, depth: u32) -> bool {
    let inst = &function[value];
    let holds = |&arg: &Value| depth > 0 && is_positive(function, arg, depth - 1);
    match inst.op {
        Op::Const(bits) => inst.ty.signed(bits) > 0,
        Op::Input(Input::Hidden(Hidden::GridSize { .. })) => true,
        Op::Input(Input::Specialization(kind)) => {
            kind != crate::manifest::SpecializationKind::DynamicSharedBytes
        }
        Op::Scalar(Scalar::Mul | Scalar::SignExtend) => inst.args.iter().all(holds),
        Op::Scalar(Scalar::Shl | Scalar::Pack) => {
            holds(&inst.args[0]) && function.as_constant(inst.args[1]).is_some_and(|bits| bits < 16)
        }
        _ => false,
    }
}
