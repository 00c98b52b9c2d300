//! Saves barriers within a block: neighbouring exchanges share one, and one that orders nothing goes.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::*;
use crate::passes::optimize::tidy;

/// What an exchange posts and reads.
pub(super) struct Exchange<'a> {
    pub(super) words: &'a [Value],
    pub(super) lanes: &'a [Value],
    pub(super) span: u8,
}

impl<'a> Exchange<'a> {
    /// `args` are those of an instruction with this operation.
    pub(super) fn of(op: Op, args: &'a [Value]) -> Option<Self> {
        let Collective::Warp(WarpOp::Exchange { words, span }, _) = op.collective()? else {
            return None;
        };
        let end = args.len() - usize::from(matches!(op, Op::Predicated(_)));
        let (words, lanes) = args[1..end].split_at(words.into());
        Some(Self { words, lanes, span })
    }

    /// The lane and the word of each read, in the order of the results.
    pub(super) fn reads(&self) -> impl Iterator<Item = (Value, Value)> {
        self.lanes.iter().flat_map(|&lane| self.words.iter().map(move |&word| (lane, word)))
    }
}

/// Puts a `Post` before the exchanges that go through exchange memory. It takes as many of their words
/// as are ready there, up to `most` unless one exchange has more. A read that the block has made
/// before needs no post.
pub(super) fn add_posts(
    function: &mut Function,
    most: usize,
    needs_buffer: impl Fn(&Function, Value) -> bool,
) {
    for block in function.blocks.ids() {
        let mut insts = Vec::new();
        let mut open: Option<Value> = None;
        let mut since_post = FxHashSet::default();
        let mut made = FxHashSet::default();
        for value in std::mem::take(&mut function.blocks[block].insts) {
            let inst = function[value].clone();
            match Exchange::of(inst.op, &inst.args) {
                Some(exchange)
                    if exchange.lanes.iter().any(|&lane| needs_buffer(function, lane)) =>
                {
                    let is_new = |&(lane, word): &(Value, Value)| {
                        needs_buffer(function, lane) && made.insert((lane, word, exchange.span))
                    };
                    let mut words: Vec<Value> =
                        exchange.reads().filter(is_new).map(|(_, word)| word).collect();
                    words.sort();
                    words.dedup();
                    let has_room = |&post: &Value| {
                        let added = words.iter().filter(|word| !function[post].args.contains(word));
                        added.clone().all(|word| !since_post.contains(word))
                            && function[post].args.len() + added.count() <= most
                    };
                    if !words.is_empty() && open.filter(has_room).is_none() {
                        since_post.clear();
                        open = Some(function.create(Op::Post, Ty::Unit, &[], inst.position));
                        insts.extend(open);
                    }
                    if let Some(post) = open {
                        words.retain(|word| !function[post].args.contains(word));
                        function.insts[post].args.extend(words);
                    }
                }
                None if matches!(
                    inst.op,
                    Op::Predicated(Collective::Warp(WarpOp::Ballot | WarpOp::Reduce(_), _))
                ) =>
                {
                    open = None
                }
                _ => {}
            }
            since_post.insert(value);
            insts.push(value);
        }
        function.blocks[block].insts = insts;
    }
}

/// For each collective, the number of its block. Reads are shared within one.
pub(super) fn blocks_of_collectives(function: &Function) -> FxHashMap<Value, usize> {
    let insts = function
        .blocks
        .iter()
        .enumerate()
        .flat_map(|(number, (_, block))| block.insts.iter().map(move |&value| (value, number)));
    insts.filter(|&(value, _)| matches!(function[value].op, Op::Predicated(_))).collect()
}

/// Leaves one of the aligned exchanges in a block whose words differ only by a constant, as the addresses
/// of `ldmatrix` mostly do.
pub(super) fn share_aligned_exchanges(function: Function) -> Function {
    const EXCHANGE: Op = Op::Collective(Collective::Warp(
        WarpOp::Exchange { words: 1, span: 1 },
        Convergence::Aligned,
    ));
    if function.placed().all(|(_, inst)| inst.op != EXCHANGE) {
        return function;
    }
    let mut made = FxHashMap::default();
    tidy(rewrite(&function, |b, old, args| {
        let mut args = (function[old].op == EXCHANGE).then(|| Values::from_slice(args))?;
        let constant;
        (args[1], constant) =
            b.function.with_constant(args[1], Scalar::Add).unwrap_or((args[1], 0));
        let words = made.entry((b.block(), args.clone()));
        let words = words.or_insert_with(|| b.push_parts(EXCHANGE, &args, Ty::B32, args.len() - 2));
        Some(words.iter().map(|&word| b.add(word, constant)).collect())
    }))
}

/// Removes each aligned warp sync that orders nothing: on one side of it there is no access before the
/// next barrier or sync, or on both sides there are only loads.
pub(super) fn drop_idle_syncs(function: &mut Function) {
    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
    enum Between {
        Nothing,
        Loads,
        Anything,
    }
    const SYNC: Op = Op::Collective(Collective::Warp(WarpOp::Sync, Convergence::Aligned));
    for block in function.blocks.ids() {
        // Each sync or barrier, with what stands between it and the one before.
        let (mut stops, mut between) = (Vec::new(), Between::Anything);
        for &value in &function[block].insts {
            match function[value].op {
                SYNC | Op::Collective(Collective::Barrier(BarrierKind::Sync)) => {
                    stops.push((value, std::mem::replace(&mut between, Between::Nothing)));
                }
                op if op.is_pure() || Exchange::of(op, &function[value].args).is_some() => {}
                Op::Load(access) if access.order == Order::Weak => {
                    between = between.max(Between::Loads)
                }
                _ => between = Between::Anything,
            }
        }
        let afters = stops.iter().skip(1).map(|stop| stop.1).chain([Between::Anything]);
        let (mut idle, mut before) = (FxHashSet::default(), Between::Nothing);
        for (&(value, since_last), after) in stops.iter().zip(afters) {
            before = before.max(since_last);
            let orders =
                before.min(after) > Between::Nothing && before.max(after) == Between::Anything;
            if function[value].op == SYNC && !orders {
                idle.insert(value);
            } else {
                before = Between::Nothing;
            }
        }
        function.blocks[block].insts.retain(|value| !idle.contains(value));
    }
}

/// Removes each of the `optional` barriers that has another beside it, with none of the kernel's
/// own accesses between them.
pub(super) fn drop_idle_barriers(function: &mut Function, optional: &FxHashSet<Value>) {
    for block in function.blocks.ids() {
        let mut idle = FxHashSet::default();
        let mut last: Option<Value> = None;
        for &value in &function[block].insts {
            match function[value].op {
                Op::Barrier(Scope::Block) if last.is_some() && optional.contains(&value) => {
                    idle.insert(value);
                }
                Op::Barrier(Scope::Block) => {
                    idle.extend(last.replace(value).filter(|last| optional.contains(last)))
                }
                op if op.is_pure() || matches!(op, Op::Get(_) | Op::Set(_) | Op::Subgroup(_)) => {}
                op if op.access().is_some_and(|access| {
                    matches!(access.space, Space::Exchange | Space::Local)
                }) => {}
                _ => last = None,
            }
        }
        function.blocks[block].insts.retain(|value| !idle.contains(value));
    }
}
