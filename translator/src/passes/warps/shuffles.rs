//! Keeps a shuffle inside the subgroup, where only lanes whose partner is there use its result.
//!
//! In a reduction that ends with `if (lane == 0)`, the last steps matter to the first few lanes
//! alone. So the lanes that need each value are found, backward from its effects. Where all of them
//! read within their own subgroup, the other lanes are made to as well.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::batches::Exchange;
use crate::front::Kernel;
use crate::ir::*;

const ALL_LANES: u32 = u32::MAX;
/// How deep an expression of the thread's index is followed.
const MAX_DEPTH: u32 = 12;

/// Computes, for every thread of the block, the values that depend on its index alone.
struct ByThread<'a> {
    function: &'a Function,
    threads: u32,
    known: FxHashMap<Value, Option<Rc<[u64]>>>,
}

impl ByThread<'_> {
    fn evaluate(&mut self, value: Value, depth: u32) -> Option<Rc<[u64]>> {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        let function = self.function;
        let inst = &function[value];
        let results = match inst.op {
            Op::Const(bits) => Some(vec![bits; self.threads as usize].into()),
            Op::Input(Input::ThreadIndex) => Some((0..self.threads.into()).collect()),
            Op::Scalar(op) if depth > 0 => {
                let operands: Option<Vec<_>> =
                    inst.args.iter().map(|&arg| self.evaluate(arg, depth - 1)).collect();
                operands.and_then(|operands| {
                    let of_thread = |thread: usize| {
                        std::array::from_fn(|index| {
                            operands.get(index).map_or(0, |all| all[thread])
                        })
                    };
                    (0..self.threads as usize)
                        .map(|thread| op.evaluate(function[inst.args[0]].ty, of_thread(thread)))
                        .collect()
                })
            }
            _ => None,
        };
        self.known.entry(value).or_insert(results).clone()
    }

    /// The lanes in which a condition can have this value.
    fn lanes_where(&mut self, condition: Value, truth: bool, depth: u32) -> u32 {
        if let Some(results) = self.evaluate(condition, MAX_DEPTH) {
            return (0..)
                .zip(&*results)
                .filter(|&(_, &result)| (result != 0) == truth)
                .fold(0, |lanes, (thread, _)| lanes | 1 << (thread % 32));
        }
        match self.function.operands_of(condition, if truth { Scalar::And } else { Scalar::Or }) {
            Some([a, b]) if depth > 0 => {
                self.lanes_where(a, truth, depth - 1) & self.lanes_where(b, truth, depth - 1)
            }
            _ => ALL_LANES,
        }
    }

    /// Each of the `readers`, in every warp, with the lane that it reads.
    fn partners(&mut self, lane: Value, readers: u32) -> Option<Vec<(u32, u32)>> {
        let sources = self.evaluate(lane, MAX_DEPTH)?;
        let pairs = (0..).zip(&*sources).map(|(thread, &source)| (thread % 32, source as u32 % 32));
        Some(pairs.filter(|(reader, _)| readers >> reader & 1 == 1).collect())
    }
}

/// The word and the lane, if it is an exchange of one word with one lane.
fn as_shuffle(inst: &Inst) -> Option<(Value, Value)> {
    match Exchange::new(inst.op, inst.args.get(1..)?)? {
        Exchange { words: &[word], lanes: &[lane], span: 1 } => Some((word, lane)),
        _ => None,
    }
}

/// Needs lanes that meet to do so at the same instruction. Gives nothing if nothing can change.
pub(super) fn shorten_shuffles(kernel: &Kernel, function: &Function) -> Option<Function> {
    let size = super::direct::subgroup_size(kernel).filter(|&size| size < 32)?;
    function.placed().find(|(_, inst)| as_shuffle(inst).is_some())?;
    let mut by_thread =
        ByThread { function, threads: kernel.max_threads(), known: FxHashMap::default() };
    let needed_by = find_demand(function, &mut by_thread);
    Some(rewrite(function, |b, old, args| {
        let (_, lane) = as_shuffle(&function[old])?;
        by_thread
            .partners(lane, needed_by[old])?
            .iter()
            .all(|(reader, source)| reader / size == source / size)
            .then_some(())?;
        let thread = kernel.thread_index(b);
        let (subgroup, within) =
            (b.and(thread, u64::from(32 - size)), b.and(args[2], u64::from(size - 1)));
        let near = b.or(subgroup, within);
        Some(b.push_parts(function[old].op, &[args[0], args[1], near], Ty::B32, 1))
    }))
}

/// The lanes that need each value.
fn find_demand(function: &Function, by_thread: &mut ByThread) -> IdMap<Value, u32> {
    let (cfg, incoming) = (Cfg::new(function), function.incoming());
    let mut present = function.blocks.table(ALL_LANES);
    let mut pending: Vec<(Value, u32)> = Vec::new();
    for &block in &cfg.order {
        present[block] = present[cfg.dominator[block]];
        if let [from] = cfg.predecessors[block][..]
            && let Terminator::Branch(condition, [then, _]) = &function[from].end
        {
            present[block] &= by_thread.lanes_where(*condition, then.to == block, 3);
        }
        for inst in function[block]
            .insts
            .iter()
            .map(|&value| &function[value])
            .filter(|inst| !inst.op.is_pure())
        {
            let word = as_shuffle(inst).map(|_| 1);
            let others = inst.args.iter().enumerate().filter(|&(index, _)| Some(index) != word);
            pending.extend(others.map(|(_, &arg)| (arg, present[block])));
        }
        pending
            .extend(function[block].end.condition().map(|condition| (condition, present[block])));
    }
    let mut needed_by = function.insts.table(0);
    while let Some((value, lanes)) = pending.pop() {
        let lanes = lanes & !needed_by[value];
        needed_by[value] |= lanes;
        match as_shuffle(&function[value]) {
            _ if lanes == 0 => {}
            Some((word, lane)) => {
                let sources = |partners: Vec<(u32, u32)>| {
                    partners.iter().fold(0, |all, (_, source)| all | 1 << source)
                };
                pending.push((word, by_thread.partners(lane, lanes).map_or(ALL_LANES, sources)));
            }
            None => pending.extend(
                function[value].args.iter().chain(&incoming[value]).map(|&arg| (arg, lanes)),
            ),
        }
    }
    needed_by
}
