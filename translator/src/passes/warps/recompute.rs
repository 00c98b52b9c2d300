//! Computes another lane's word instead of fetching it, where it depends only on the thread's index and on
//! values that the warp shares. The addresses that `ldmatrix` passes between lanes are like that.
//!
//! ```text
//! y = exchange(stage + 16 * tid, lane)     becomes     y = stage + 16 * (warp + lane)
//! ```
//!
//! Only aligned exchanges are changed: the whole warp is there, on the same trip of each loop round it.

use rustc_hash::FxHashMap;

use super::batches::Exchange;
use crate::analysis::uniformity::{Uniformities, Uniformity};
use crate::front::Kernel;
use crate::ir::*;
use crate::passes::optimize::simplify;

/// More arithmetic than this costs more than an exchange.
const MAX_OPERATIONS: usize = 32;

struct Prover<'a> {
    function: &'a Function,
    uniformity: &'a Uniformities,
    loops: Loops,
    homes: IdMap<Value, Option<Block>>,
}

impl Prover<'_> {
    /// Adds the operations that make `value` from the thread's index, operands first.
    fn recipe(&self, value: Value, at: Block, depth: usize, steps: &mut Vec<Value>) -> Option<()> {
        let inst = &self.function[value];
        // Lanes that leave a loop at different times take different values with them.
        let inner = self.homes[value].and_then(|home| self.loops.innermost[home]);
        let is_shared = self.uniformity[value] <= Uniformity::Warp
            && inner.is_none_or(|header| self.loops.contains(header, at));
        if steps.contains(&value) || is_shared {
            return Some(());
        }
        let is_cheap = match inst.op {
            Op::Scalar(Scalar::DivU | Scalar::DivS | Scalar::RemU | Scalar::Float(_)) => false,
            op => matches!(op, Op::Scalar(_) | Op::Input(Input::ThreadIndex)),
        };
        let depth = depth.checked_sub(1).filter(|_| is_cheap)?;
        inst.args.iter().try_for_each(|&arg| self.recipe(arg, at, depth, steps))?;
        steps.push(value);
        (steps.len() <= MAX_OPERATIONS).then_some(())
    }
}

/// Needs a kernel without conflicts. Gives nothing if nothing can change.
pub(super) fn recompute_exchanges(
    kernel: &Kernel,
    function: &Function,
    uniformity: &Uniformities,
) -> Option<Function> {
    let op = Op::Collective(Collective::Warp(
        WarpOp::Exchange { words: 1, span: 1 },
        Convergence::Aligned,
    ));
    function.placed().find(|(_, inst)| inst.op == op)?;
    let mut homes = function.insts.table(None);
    for (block, data) in function.blocks.iter() {
        data.params.iter().chain(&data.insts).for_each(|&value| homes[value] = Some(block));
    }
    let prover = Prover {
        function,
        uniformity,
        loops: Loops::if_tame(function, &Cfg::new(function))?,
        homes,
    };
    let (mut b, mut results) = (Builder::resume(function.clone()), FxHashMap::default());
    for (block, data) in function.blocks.iter() {
        b.function.blocks[block].insts.clear();
        b.switch_to(block);
        for &value in &data.insts {
            let (inst, mut steps) = (&function[value], Vec::new());
            match Exchange::of(inst.op, &inst.args) {
                Some(Exchange { words: &[word], lanes, .. })
                    if inst.op == op
                        && prover.recipe(word, block, MAX_OPERATIONS, &mut steps).is_some() =>
                {
                    b.position = inst.position;
                    let words =
                        lanes.iter().map(|&lane| follow(kernel, &mut b, &steps, word, lane));
                    results.insert(value, words.collect::<Values>());
                }
                _ => b.place(value),
            }
        }
    }
    b.function.replace_parts(&results);
    (!results.is_empty()).then(|| simplify(b.function))
}

/// What `word` is in another lane.
fn follow(kernel: &Kernel, b: &mut Builder, steps: &[Value], word: Value, lane: Value) -> Value {
    let thread = kernel.thread_index(b);
    let (warp, lane) = (b.and(thread, !31), b.and(lane, 31));
    let mut theirs = FxHashMap::default();
    for &step in steps {
        let Inst { op, ty, ref args, .. } = b.function[step];
        let args: Values = args.iter().map(|arg| *theirs.get(arg).unwrap_or(arg)).collect();
        let is_index = op == Op::Input(Input::ThreadIndex);
        theirs.insert(step, if is_index { b.or(warp, lane) } else { b.push(op, ty, &args) });
    }
    *theirs.get(&word).unwrap_or(&word)
}
