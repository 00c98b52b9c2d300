//! Packs each warp into one subgroup of fewer than 32 lanes, so that a warp operation needs no barrier.
//!
//! With subgroups of 8, an invocation runs four threads: lanes `l`, `l + 8`, `l + 16` and `l + 24` of its
//! warp. Each value has a *copy* for each of them, unless the warp agrees on it. A shuffle picks a copy,
//! and moves it within the subgroup:
//!
//! ```text
//! y = shuffle(x, lane ^ 8)     becomes     y0 = x1; y1 = x0; y2 = x3; y3 = x2
//! y = shuffle(x, lane ^ 1)     becomes     y0 = subgroup_shuffle(x0, l ^ 1); y1 = ...
//! ```
//!
//! The copies go through a branch or a loop together if the warp does, and one after another if not.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::batches::Exchange;
use super::direct::{is_in_own_subgroup, subgroup_size};
use crate::Packing;
use crate::analysis::lanes::LaneValues;
use crate::analysis::uniformity::{Uniformities, Uniformity, break_uniformity};
use crate::front::Kernel;
use crate::ir::*;
use crate::passes::optimize::into_ssa;

/// The most that the copies may add to a kernel's [`cost`], where packing must be cheap.
const CHEAP: usize = 12_000;

/// What an operation costs a driver to compile, in simple operations.
fn cost(op: Op) -> usize {
    match op {
        Op::Number(_) => 4,
        Op::Texel(..) => 40,
        op => op.access().map_or(1, |access| 8 * usize::from(access.count)),
    }
}

/// The threads that each invocation is to run, if warps can be packed and the shape asks for that.
pub(super) fn threads_per_invocation(kernel: &Kernel, function: &Function) -> Option<u32> {
    let size = subgroup_size(kernel).filter(|&size| size < 32)?;
    let insts = || function.placed().map(|(_, inst)| inst);
    // The threads of an invocation would share its local memory.
    let is_obstacle = |inst: &Inst| match inst.op.collective() {
        Some(Collective::Warp(WarpOp::Reduce(_), _)) => {
            function.as_constant(inst.args[0]) != Some(u32::MAX.into())
        }
        _ => inst.op.access().is_some_and(|access| access.space == Space::Local),
    };
    let needs_barrier = |inst: &Inst| match Exchange::of(inst.op, &inst.args) {
        Some(exchange) => {
            exchange.lanes.iter().any(|&lane| !is_in_own_subgroup(function, lane, Some(size)))
        }
        None => matches!(inst.op.collective(), Some(Collective::Warp(..))),
    };
    let added = || (32 / size - 1) as usize * insts().map(|inst| cost(inst.op)).sum::<usize>();
    let is_wanted = match kernel.shape.packing {
        Packing::Never => false,
        Packing::IfCheap => insts().any(needs_barrier) && added() <= CHEAP,
        Packing::Always => true,
    };
    let has_whole_warps = kernel.threads()?.is_multiple_of(32);
    (is_wanted && has_whole_warps && !insts().any(is_obstacle)).then_some(32 / size)
}

struct Packer<'a> {
    kernel: &'a Kernel<'a>,
    b: Builder,
    old: &'a Function,
    uniformity: &'a Uniformities,
    tables: LaneValues<'a>,
    /// The lanes of a subgroup, and the threads of an invocation.
    size: usize,
    copies: usize,
    /// By copy. An operation with parts has the results that stand for them.
    values: FxHashMap<(Value, usize), Values>,
    vars: IdMap<Var, SmallVec<[Var; 4]>>,
}

/// Needs each collective to be predicated, and reached by whole warps. Leaves the barriers.
pub(super) fn pack(
    kernel: &Kernel,
    tree: &Structured,
    uniformity: &Uniformities,
    copies: u32,
) -> Function {
    let (old, copies) = (&tree.function, copies as usize);
    let mut b = Builder::beside(old);
    let mut vars = old.vars.table(SmallVec::new());
    for (var, &ty) in old.vars.iter() {
        vars[var] = (0..copies).map(|_| b.add_var(ty)).collect();
    }
    let mut packer = Packer {
        kernel,
        b,
        old,
        uniformity,
        tables: LaneValues::new(old, kernel.max_threads()),
        size: 32 / copies,
        copies,
        values: FxHashMap::default(),
        vars,
    };
    packer.walk(&tree.body, 0..copies, None);
    into_ssa(packer.b.function)
}

impl Packer<'_> {
    /// Emits nodes for all the copies, or for one. A `Break` goes to `after_loop`.
    fn walk(&mut self, nodes: &[Node], copies: Range<usize>, after_loop: Option<Block>) {
        for node in nodes {
            let control = match node {
                Node::If { condition, .. } => Some(self.uniformity[*condition]),
                Node::Loop(body) => break_uniformity(body, self.uniformity),
                Node::Inst(_) | Node::Break => None,
            };
            if control == Some(Uniformity::Thread) {
                copies.clone().for_each(|copy| self.node(node, copy..copy + 1, after_loop));
            } else {
                self.node(node, copies.clone(), after_loop);
            }
        }
    }

    fn node(&mut self, node: &Node, copies: Range<usize>, after_loop: Option<Block>) {
        let [first, second, after] = match node {
            Node::Inst(value) => return self.inst(*value, copies),
            _ => [(); 3].map(|()| self.b.add_block()),
        };
        match node {
            Node::If { condition, arms, .. } => {
                let condition = self.value(*condition, copies.start);
                self.b.end(Terminator::Branch(condition, [first.into(), second.into()]));
                for (arm, block) in arms.iter().zip([first, second]) {
                    self.b.switch_to(block);
                    self.walk(arm, copies.clone(), after_loop);
                    self.b.jump(after, &[]);
                }
            }
            Node::Loop(body) => {
                self.b.jump(first, &[]);
                self.b.switch_to(first);
                self.walk(body, copies, Some(after));
                self.b.jump(first, &[]);
            }
            _ => self.b.jump(after_loop.expect("a break stands in a loop"), &[]),
        }
        self.b.switch_to(after);
    }

    fn value(&mut self, old: Value, copy: usize) -> Value {
        let inst = &self.old[old];
        if !inst.op.is_unpinned() {
            return self.values[&(old, copy)][0];
        }
        let new = self.b.push(inst.op, inst.ty, &[]);
        self.b.assume(new, inst.known);
        if inst.op != Op::Input(Input::ThreadIndex) {
            return new;
        }
        let first = self.first_thread();
        self.b.add(first, (copy * self.size) as u64)
    }

    fn first_thread(&mut self) -> Value {
        let thread = self.kernel.thread_index(&mut self.b);
        let possible = !(32 - self.size as u64);
        self.b.assume(thread, Known { possible, max: u64::MAX });
        thread
    }

    /// A value in one copy of each invocation, if it depends on the thread's index alone.
    fn table(&mut self, old: Value, copy: usize) -> Option<Vec<u64>> {
        let table = self.tables.table(old)?;
        Some(table.chunks(self.size).skip(copy).step_by(self.copies).flatten().copied().collect())
    }

    fn inst(&mut self, old: Value, copies: Range<usize>) {
        let inst = &self.old[old];
        self.b.position = inst.position;
        if let Some(collective) = inst.op.collective() {
            let results = self.collective(old, collective);
            return self.values.extend(copies.map(|copy| (old, copy)).zip(results));
        }
        let is_shared = !inst.op.has_effect() && self.uniformity[old] <= Uniformity::Warp;
        for copy in copies.clone() {
            let results = match is_shared && copy > copies.start {
                true => self.values[&(old, copies.start)].clone(),
                false => Values::from_elem(self.copy(old, copy), 1),
            };
            self.values.insert((old, copy), results);
        }
    }

    fn copy(&mut self, old: Value, copy: usize) -> Value {
        let inst = &self.old[old];
        if let Op::Part(part) = inst.op
            && self.old[inst.args[0]].op.collective().is_some()
        {
            return self.values[&(inst.args[0], copy)][usize::from(part)];
        }
        // So `if (lane == 0)` leaves only the first copy.
        if let Some(table) = self.table(old, copy)
            && table.iter().all(|&bits| bits == table[0])
        {
            return self.b.constant(inst.ty, table[0]);
        }
        let mut args: Values = inst.args.iter().map(|&arg| self.value(arg, copy)).collect();
        // A butterfly gives `x0 + x1` in one copy and `x1 + x0` in another, which can then be one value.
        if inst.op.is_commutative() {
            args.sort();
        }
        let op = match inst.op {
            Op::Get(var) => Op::Get(self.vars[var][copy]),
            Op::Set(var) => Op::Set(self.vars[var][copy]),
            op => op,
        };
        self.b.push(op, inst.ty, &args)
    }

    /// Gives the results of each copy.
    fn collective(&mut self, old: Value, collective: Collective) -> Vec<Values> {
        let (inst, size) = (&self.old[old], self.size as u64);
        if let Some(exchange) = Exchange::of(inst.op, &inst.args) {
            return self.exchange(&exchange);
        }
        let lists: Vec<Values> = (0..self.copies)
            .map(|copy| inst.args.iter().map(|&arg| self.value(arg, copy)).collect())
            .collect();
        let b = &mut self.b;
        // What a copy offers, or else what changes nothing.
        let offer = |b: &mut Builder, args: &Values, neutral: u32| match args[..] {
            [.., operand, active] => b.select(active, operand, u64::from(neutral)),
            _ => unreachable!("the operation has an operand"),
        };
        let fold = |b: &mut Builder, op, each: &dyn Fn(&mut Builder, u64, &Values) -> Value| {
            let terms: Values = (0..).zip(&lists).map(|(copy, args)| each(b, copy, args)).collect();
            terms.into_iter().reduce(|x, y| b.scalar(op, &[x, y])).expect("there are copies")
        };
        let barrier = |b: &mut Builder, vote: Option<Value>| {
            let always = b.boolean(true);
            let args: Values = lists[0][..2].iter().copied().chain(vote).chain([always]).collect();
            b.push(inst.op, inst.ty, &args)
        };
        let result = match collective {
            Collective::Barrier(BarrierKind::Any) => {
                let any = fold(b, Scalar::Or, &|b, _, args| offer(b, args, 0));
                barrier(b, Some(any))
            }
            Collective::Barrier(BarrierKind::Count) => fold(b, Scalar::Add, &|b, _, args| {
                let vote = offer(b, args, 0);
                barrier(b, Some(vote))
            }),
            Collective::Barrier(_) => barrier(b, None),
            Collective::Warp(WarpOp::Ballot, _) => {
                let ballot = fold(b, Scalar::Or, &|b, copy, args| {
                    let vote = offer(b, args, 0);
                    let bits = b.subgroup_ballot(vote);
                    b.shl(bits, copy * size)
                });
                return lists
                    .iter()
                    .map(|args| Values::from_elem(b.and(ballot, args[0]), 1))
                    .collect();
            }
            Collective::Warp(WarpOp::Reduce(combine), _) => {
                let own =
                    fold(b, combine.scalar(), &|b, _, args| offer(b, args, combine.identity()));
                b.push(Op::Subgroup(SubgroupOp::Reduce(combine)), Ty::B32, &[own])
            }
            Collective::Warp(..) => b.barrier(Scope::Subgroup),
        };
        vec![Values::from_elem(result, 1); self.copies]
    }

    fn exchange(&mut self, exchange: &Exchange) -> Vec<Values> {
        let (mut results, mut moves) = (vec![Values::new(); self.copies], Moves::default());
        for (copy, results) in results.iter_mut().enumerate() {
            for (lane, word) in exchange.reads() {
                for next in 0..u64::from(exchange.span) {
                    results.push(self.read(word, (lane, next), copy, &mut moves));
                }
            }
        }
        results
    }

    /// What one copy reads of `word`, from the lane that is `next` after `lane`.
    fn read(
        &mut self,
        word: Value,
        (lane, next): (Value, u64),
        copy: usize,
        moves: &mut Moves,
    ) -> Value {
        let size = self.size as u64;
        let table: Option<Vec<u64>> = (self.table(lane, copy))
            .map(|table| table.into_iter().map(|lane| (lane + next) % 32).collect());
        let (is_uniform, lane) =
            (self.uniformity[lane] <= Uniformity::Warp, self.value(lane, copy));
        let lane = self.b.add(lane, next);
        let (source, within) = (self.b.and(lane, 32 - size), self.b.and(lane, size - 1));
        let route = table.as_ref().map(|table| table.iter().map(|lane| lane % size).collect());
        let is_read = |other: &u64| {
            table.as_ref().is_none_or(|table| table.iter().any(|lane| lane / size == *other))
        };
        let mut picked = None;
        for other in (0..self.copies as u64).filter(is_read) {
            let mut theirs = self.value(word, other as usize);
            // If all read one lane, its copy can be picked before the shuffle.
            if !is_uniform {
                theirs = moves.shuffle(&mut self.b, theirs, within, route.as_ref(), size);
            }
            let is_source = self.b.eq(source, other * size);
            picked = Some(picked.map_or(theirs, |so_far| self.b.select(is_source, theirs, so_far)));
        }
        let picked = picked.expect("some copy is read");
        if is_uniform {
            moves.shuffle(&mut self.b, picked, within, route.as_ref(), size)
        } else {
            picked
        }
    }
}

/// The subgroup shuffles of one exchange, so that copies which make the same one share it.
#[derive(Default)]
struct Moves {
    /// For each table of the subgroup lanes to read, a value that holds it.
    routes: FxHashMap<Vec<u64>, Value>,
    made: FxHashMap<[Value; 2], Value>,
}

impl Moves {
    fn shuffle(
        &mut self,
        b: &mut Builder,
        word: Value,
        lane: Value,
        route: Option<&Vec<u64>>,
        size: u64,
    ) -> Value {
        if route
            .is_some_and(|route| route.iter().zip((0..size).cycle()).all(|(&from, to)| from == to))
        {
            return word;
        }
        let lane = route.map_or(lane, |route| *self.routes.entry(route.clone()).or_insert(lane));
        let shuffle = || b.push(Op::Subgroup(SubgroupOp::Shuffle), Ty::B32, &[word, lane]);
        *self.made.entry([word, lane]).or_insert_with(shuffle)
    }
}
