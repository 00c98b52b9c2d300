//! Lets a whole block, or a whole warp, poll as one.
//!
//! An ordered load can give each thread another value, so a loop that waits on it may tear a group of
//! threads apart. But if all of them reach the load with one address, they may as well all read at the
//! same moment. The uniformity analysis then sees that they leave the loop together:
//!
//! ```text
//! while (!load.acquire(flag));     becomes     do { barrier; x = load(flag); barrier; } while (!x);
//! ```
//!
//! Each function makes the change first and proves it right afterwards, since one poll's address may
//! depend on another's result.

use rustc_hash::FxHashSet;

use super::Analysed;
use crate::analysis::uniformity::Uniformity;
use crate::analysis::waits::{Wait, find_waits};
use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::status::SiteKind;
use crate::passes::reports::report_deadlock;

/// The ordered loads that decide the branches of the waits, other than through a collective.
fn find_polls(function: &Function, waits: &[Wait]) -> FxHashSet<Value> {
    let (loops, incoming) = (Loops::new(function, &Cfg::new(function)), function.incoming());
    let is_in_wait = |block| waits.iter().any(|wait| loops.contains(wait.header, block));
    let blocks = function.blocks.iter().filter(|&(block, _)| is_in_wait(block));
    let mut pending: Vec<Value> = blocks.filter_map(|(_, data)| data.end.condition()).collect();
    let mut seen = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if function[value].op.collective().is_none() && seen.insert(value) {
            pending.extend(function[value].args.iter().chain(&incoming[value]));
        }
    }
    seen.retain(
        |&value| matches!(function[value].op, Op::Load(access) if access.order != Order::Weak),
    );
    seen
}

/// Builds each poll again, in its place. The blocks keep their numbers.
fn replace_polls(
    function: &Function,
    polls: &FxHashSet<Value>,
    mut replace: impl FnMut(&mut Builder, Access, Value) -> Value,
) -> Function {
    let mut b = Builder::resume(function.clone());
    for (block, data) in function.blocks.iter() {
        b.function.blocks[block].insts.clear();
        b.switch_to(block);
        for &value in &data.insts {
            let inst = &function[value];
            if let Some(access) = inst.op.access().filter(|_| polls.contains(&value)) {
                b.position = inst.position;
                let loaded = replace(&mut b, access, inst.args[0]);
                b.function.make_copy(value, loaded);
            }
            b.place(value);
        }
    }
    b.function
}

/// A kernel with no waits, if the whole block can poll as one. Only its own shared memory is still
/// while it does so.
pub(super) fn poll_as_block(
    kernel: &Kernel,
    function: &Function,
    waits: &[Wait],
) -> Option<Function> {
    let polls = find_polls(function, waits);
    let is_shared = |&poll: &Value| matches!(function[poll].op, Op::Load(access) if access.space == Space::Shared);
    if waits.iter().any(|wait| wait.is_global || wait.is_weak) || !polls.iter().all(is_shared) {
        return None;
    }
    let mut barriers = Vec::new();
    let changed = replace_polls(function, &polls, |b, access, address| {
        let (sync, zero) = (Op::Collective(Collective::Barrier(BarrierKind::Sync)), b.word(0));
        barriers.push(b.push(sync, Ty::Unit, &[zero, zero]));
        let loaded = b.load(Access { order: Order::Weak, ..access }, address)[0];
        b.push(sync, Ty::Unit, &[zero, zero]);
        loaded
    });
    let reach = Analysed::new(kernel, changed.clone()).reach();
    let is_proved = barriers.iter().all(|&barrier| reach[barrier] == Uniformity::Block)
        && find_waits(&changed).is_empty();
    is_proved.then(|| report_second_trips(kernel, changed, waits))
}

/// If the whole block goes round a loop that only looks, nobody is left to change what it looks at.
fn report_second_trips(kernel: &Kernel, function: Function, waits: &[Wait]) -> Function {
    let (cfg, mut b) = (Cfg::new(&function), Builder::resume(function));
    for wait in waits.iter().filter(|wait| wait.is_pure) {
        let deadlock = b.add_block();
        b.switch_to(deadlock);
        b.position = wait.position;
        let site = b.site(SiteKind::Wait);
        let site = b.word(site);
        report_deadlock(kernel, &mut b, site);
        for &latch in
            cfg.predecessors[wait.header].iter().filter(|&&from| cfg.dominates(wait.header, from))
        {
            let edges = b.function.blocks[latch].end.edges_mut();
            edges
                .iter_mut()
                .filter(|edge| edge.to == wait.header)
                .for_each(|edge| *edge = deadlock.into());
        }
    }
    b.function
}

/// Gives each warp what its first lane read. That is right only if the whole warp reaches each of the
/// loads that are also given, with one address.
pub(super) fn poll_as_warps(function: &Function, waits: &[Wait]) -> (Function, Vec<Value>) {
    let mut loads = Vec::new();
    let changed = replace_polls(function, &find_polls(function, waits), |b, access, address| {
        let (own, first) = (b.load(access, address)[0], b.word(0));
        loads.push(own);
        let loaded = match access.ty() {
            Ty::B64 => {
                let words = [b.low(own), b.high(own)];
                let words = b.exchange_aligned(&words, &[first], 1);
                b.pack(words[0], words[1])
            }
            _ => b.exchange_aligned(&[own], &[first], 1)[0],
        };
        // What the first lane has acquired, the others now have too.
        b.sync_aligned();
        loaded
    });
    (changed, loads)
}
