//! A *trace* is code that reads as a straight line: blocks in a row, joined by branches that do at most
//! one access. That access counts as *guarded*, and a parameter of the join as a select.

use rustc_hash::FxHashMap;

use crate::ir::*;

/// An operation that is not pure.
pub(super) struct Effect {
    pub(super) value: Value,
    /// The condition, and the truth that it must have.
    pub(super) guard: Option<(Value, bool)>,
    /// The values that stand for its results, each with its number among them.
    pub(super) results: Vec<(usize, Value)>,
    /// The block that it is in, or that branches to it.
    pub(super) block: Block,
    /// Values of a lower place can be used just before it, or before its branch.
    pub(super) place: usize,
}

impl Effect {
    pub(super) fn kind(&self, function: &Function) -> (Op, usize, Option<bool>) {
        let inst = &function[self.value];
        (inst.op, inst.args.len(), self.guard.map(|(_, truth)| truth))
    }
}

#[derive(Default)]
pub(super) struct Trace {
    /// With the arms.
    pub(super) blocks: Vec<Block>,
    pub(super) effects: Vec<Effect>,
    /// The values that it defines, in order, and the place of each.
    values: Vec<Value>,
    places: FxHashMap<Value, usize>,
    /// For each result, the number of its effect and its own.
    pub(super) sources: FxHashMap<Value, (usize, usize)>,
    /// For each parameter of a join, the operands of its select.
    selects: FxHashMap<Value, [Value; 3]>,
    /// The last effect that needs each value, through pure operations; `usize::MAX` if other code does.
    last_uses: FxHashMap<Value, usize>,
}

/// A branch that a trace goes through.
struct Fork<'f> {
    condition: Value,
    /// For true and false: the arm if there is one, and the edge to the join.
    ways: [(Option<Block>, &'f Edge); 2],
}

impl<'f> Fork<'f> {
    fn after(function: &'f Function, cfg: &Cfg, block: Block) -> Option<Self> {
        let Terminator::Branch(condition, edges) = &function[block].end else { return None };
        let ways = edges.each_ref().map(|edge| match &function[edge.to].end {
            Terminator::Jump(onward)
                if cfg.predecessors[edge.to].len() == 1 && edge.args.is_empty() =>
            {
                (Some(edge.to), onward)
            }
            _ => (None, edge),
        });
        let join = ways[0].1.to;
        let arms = ways.iter().flat_map(|(arm, _)| arm).flat_map(|&arm| &function[arm].insts);
        // The loop runs the rest of an arm unguarded, and a division may have been guarded for a reason.
        let mut guarded = arms.map(|&value| function[value].op).filter(|op| {
            !op.is_pure() || matches!(op, Op::Scalar(Scalar::DivU | Scalar::DivS | Scalar::RemU))
        });
        let is_simple =
            guarded.next().is_none_or(|op| op.access().is_some()) && guarded.next().is_none();
        let meets = join == ways[1].1.to
            && ways.iter().any(|(arm, _)| arm.is_some())
            && cfg.predecessors[join].len() == 2
            && cfg.place(join) > cfg.place(block);
        (is_simple && meets).then_some(Self { condition: *condition, ways })
    }
}

impl Trace {
    pub(super) fn all(function: &Function) -> Vec<Self> {
        let cfg = Cfg::new(function);
        let (mut traces, mut owners) = (Vec::<Self>::new(), function.blocks.table(None));
        for &block in &cfg.order {
            if owners[block].is_none() {
                let trace = Self::from(function, &cfg, block);
                trace.blocks.iter().for_each(|&block| owners[block] = Some(traces.len()));
                traces.push(trace);
            }
        }
        let mut homes = function.insts.table(None);
        for (number, trace) in traces.iter().enumerate() {
            trace.values.iter().for_each(|&value| homes[value] = Some(number));
        }
        for &block in &cfg.order {
            let is_last =
                owners[block].is_some_and(|owner| traces[owner].blocks.last() == Some(&block));
            let operands = function[block].insts.iter().flat_map(|&value| &function[value].args);
            let inside = operands.map(|&value| (value, false));
            for (value, leaves) in
                inside.chain(function[block].end.operands().map(|value| (value, is_last)))
            {
                if let Some(home) = homes[value].filter(|_| leaves || homes[value] != owners[block])
                {
                    traces[home].last_uses.insert(value, usize::MAX);
                }
            }
        }
        traces.iter_mut().for_each(|trace| trace.find_last_uses(function));
        traces
    }

    fn from(function: &Function, cfg: &Cfg, mut block: Block) -> Self {
        let mut trace = Self::default();
        loop {
            trace.add_block(function, block, None);
            let Some(Fork { condition, ways }) = Fork::after(function, cfg, block) else {
                return trace;
            };
            let (place, [then, otherwise]) = (trace.values.len(), ways.map(|(_, edge)| edge));
            for ((arm, _), truth) in ways.into_iter().zip([true, false]) {
                if let Some(arm) = arm {
                    trace.add_block(function, arm, Some(((condition, truth), block, place)));
                }
            }
            block = then.to;
            for (index, &param) in function[block].params.iter().enumerate() {
                trace.selects.insert(param, [condition, then.args[index], otherwise.args[index]]);
                trace.define(param);
            }
        }
    }

    /// An arm comes with its guard, and the block and place of its branch.
    fn add_block(
        &mut self,
        function: &Function,
        block: Block,
        arm: Option<((Value, bool), Block, usize)>,
    ) {
        self.blocks.push(block);
        for &value in &function[block].insts {
            let inst = &function[value];
            if !inst.op.is_pure() {
                let (block, place) =
                    arm.map_or((block, self.values.len()), |(_, head, at)| (head, at));
                self.sources.insert(value, (self.effects.len(), 0));
                let results = Vec::from_iter((inst.ty != Ty::Unit).then_some((0, value)));
                self.effects.push(Effect {
                    value,
                    guard: arm.map(|arm| arm.0),
                    results,
                    block,
                    place,
                });
            } else if let Op::Part(part) = inst.op
                && let Some(&(effect, _)) = self.sources.get(&inst.args[0])
            {
                self.sources.insert(value, (effect, part.into()));
                self.effects[effect].results.push((part.into(), value));
            }
            self.define(value);
            if arm.is_some() {
                // Code outside the arm cannot use it, however late.
                self.places.insert(value, usize::MAX);
            }
        }
    }

    fn define(&mut self, value: Value) {
        self.places.insert(value, self.values.len());
        self.values.push(value);
    }

    fn find_last_uses(&mut self, function: &Function) {
        for &value in self.values.iter().rev() {
            let (operands, last) = match self.sources.get(&value) {
                Some(&(effect, _)) => (self.effects[effect].operands(function), Some(effect)),
                None => (self.operation(function, value).1, self.last_uses.get(&value).copied()),
            };
            let Some(last) = last else { continue };
            for operand in operands {
                let known = self.last_uses.entry(operand).or_insert(last);
                *known = last.max(*known);
            }
        }
    }

    /// The operation and operands of a pure value.
    pub(super) fn operation(&self, function: &Function, value: Value) -> (Op, Values) {
        match self.selects.get(&value) {
            Some(operands) => (Op::Scalar(Scalar::Select), Values::from_slice(operands)),
            None => (function[value].op, function[value].args.clone()),
        }
    }

    /// Whether a value is there already when this effect starts.
    pub(super) fn precedes(&self, value: Value, effect: usize) -> bool {
        self.places.get(&value).is_none_or(|&place| place < self.effects[effect].place)
    }

    /// Whether anything from this effect on needs the value.
    pub(super) fn outlasts(&self, value: Value, effect: usize) -> bool {
        self.last_uses.get(&value).is_some_and(|&last| last >= effect)
    }
}

impl Effect {
    /// Its own operands, then its guard's condition.
    pub(super) fn operands(&self, function: &Function) -> Values {
        function[self.value].args.iter().copied().chain(self.guard.map(|guard| guard.0)).collect()
    }
}
