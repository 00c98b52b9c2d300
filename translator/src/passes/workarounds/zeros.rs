//! Works round a driver that folds float arithmetic on a constant zero, by mixing in a zero that it
//! cannot see.

use rustc_hash::FxHashMap;

use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::Hidden;

pub(crate) fn hide_zeros(kernel: &Kernel, mut function: Function) -> Function {
    if !kernel.target.faults.folds_float_zero {
        return function;
    }
    let is_zero = |function: &Function, value: Value| match function[value].op {
        // The -0 of a 16-bit format, which the driver would widen first.
        Op::Const(0x8000) => true,
        Op::Const(bits) => {
            bits & (function[value].ty.mask() >> 1) == 0 && function[value].ty != Ty::Bool
        }
        _ => false,
    };
    let mut hidden: FxHashMap<(Op, Ty), Value> = FxHashMap::default();
    let mut prologue = Vec::new();
    let mut hide = |function: &mut Function, value: Value| {
        if !is_zero(function, value) {
            return value;
        }
        let Inst { op, ty, .. } = function[value];
        *hidden.entry((op, ty)).or_insert_with(|| {
            let mut unseen =
                function.create(Op::Input(Input::Hidden(Hidden::Zero)), Ty::B32, &[], 0);
            if ty == Ty::B64 {
                unseen = function.create(Op::Scalar(Scalar::Pack), ty, &[unseen, unseen], 0);
                prologue.push(unseen);
            }
            prologue.push(function.create(Op::Scalar(Scalar::Or), ty, &[unseen, value], 0));
            prologue[prologue.len() - 1]
        })
    };
    let is_arithmetic = |op| {
        matches!(op, Op::Number(_))
            || matches!(op, Op::Scalar(Scalar::Float(op)) if !matches!(op, Native::Eq | Native::Lt | Native::Le))
    };
    let arithmetic: Vec<Value> = function
        .placed()
        .filter(|(_, inst)| is_arithmetic(inst.op))
        .map(|(value, _)| value)
        .collect();
    let mut is_operand = function.insts.table(false);
    for value in arithmetic {
        for (index, arg) in function[value].args.clone().into_iter().enumerate() {
            is_operand[arg] = true;
            function.insts[value].args[index] = hide(&mut function, arg);
        }
    }
    // A sum that starts at zero is a constant again once the driver has unrolled its loop.
    for block in function.blocks.ids() {
        let mut end = std::mem::take(&mut function.blocks[block].end);
        for edge in end.edges_mut() {
            for (arg, param) in edge.args.iter_mut().zip(function[edge.to].params.clone()) {
                *arg = if is_operand[param] { hide(&mut function, *arg) } else { *arg };
            }
        }
        function.blocks[block].end = end;
    }
    function.blocks[Block::entry()].insts.splice(0..0, prologue);
    function
}
