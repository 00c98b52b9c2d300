//! Works round a driver that takes an integer test for a float one, and then flushes its operand.
//!
//! A driver that folds float zeros also sees that "every bit but the sign is clear" means `x == 0.0`, and
//! may compare as floats. If it flushes denormals, the test then holds for 5 as well. It needs to see the
//! constant that sets the sign bit apart, so that is hidden:
//!
//! ```text
//! (x & 0x7fffffff) == 0     becomes     (x & (zero + 0x7fffffff)) == 0
//! ```

use smallvec::smallvec;

use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::Hidden;

pub(crate) fn hide_sign_masks(kernel: &Kernel, function: Function) -> Function {
    use Scalar::*;
    let arithmetic = kernel.target.arithmetic;
    let flushes = |ty| match ty {
        Ty::B32 => !arithmetic.f32.keeps_denormals,
        Ty::B64 => !arithmetic.f64.keeps_denormals,
        Ty::Bool | Ty::Unit => false,
    };
    if !kernel.target.faults.folds_float_zero {
        return function;
    }
    let mut is_compared = function.insts.table(false);
    for (_, inst) in
        function.placed().filter(|(_, inst)| matches!(inst.op, Op::Scalar(Eq | Ne | LtU | LeU)))
    {
        inst.args.iter().for_each(|&arg| is_compared[arg] = true);
    }
    let sets_sign_apart = |value: Value| {
        let (Op::Scalar(op), &[x, y]) = (function[value].op, &function[value].args[..]) else {
            return None;
        };
        let (ty, constant) = (function[x].ty, function.as_constant(y));
        let sign = ty.mask() ^ ty.mask() >> 1;
        let is_suspect = match op {
            And => constant == Some(sign.wrapping_sub(1)),
            Or | Eq | Ne => constant == Some(sign),
            Shl => constant == Some(1) && is_compared[value],
            Add => x == y && is_compared[value],
            _ => false,
        };
        (is_suspect && flushes(ty) && function[x].known.possible & sign != 0).then_some(op)
    };
    if !function.placed().any(|(value, _)| sets_sign_apart(value).is_some()) {
        return function;
    }
    rewrite(&function, |b, old, args| {
        let op = sets_sign_apart(old)?;
        let zero = b.input(Input::Hidden(Hidden::Zero));
        let zero = b.resize(zero, b.ty(args[1]));
        let hidden = b.add(zero, args[1]);
        Some(smallvec![b.scalar(op, &[args[0], hidden])])
    })
}
