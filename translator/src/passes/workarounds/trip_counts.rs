//! Works round a driver that unrolls some loops one trip short.
//!
//! Where a counter's start is unknown, it takes zero for the worst case. But LLVM often starts an
//! unsigned counter one step below zero, and tests it after the step. Such a test gets a limit that
//! the driver cannot see:
//!
//! ```text
//! i = tid - 16; do { i += 16; } while (i < 48)     becomes     ... while (i < (48 ^ zero))
//! ```

use smallvec::smallvec;

use crate::front::Kernel;
use crate::ir::{Build, Function, Input, Op, Scalar, Value, rewrite};
use crate::manifest::Hidden;

pub(crate) fn hide_loop_limits(kernel: &Kernel, function: Function) -> Function {
    if !kernel.target.faults.miscounts_trips {
        return function;
    }
    let incoming = function.incoming();
    let may_have_wrapped = |stepped: Value| {
        let may_be_negative = |&start: &Value| {
            let inst = &function[start];
            start != stepped
                && function.as_constant(start).is_none()
                && inst.ty.signed(inst.known.possible) < 0
        };
        let terms = function.operands_of::<2>(stepped, Scalar::Add);
        terms.into_iter().flatten().any(|counter| incoming[counter].iter().any(may_be_negative))
    };
    let limit_of = |test: Value| {
        let Op::Scalar(op @ (Scalar::LtU | Scalar::LeU)) = function[test].op else { return None };
        let counter = function[test].args.iter().position(|&arg| may_have_wrapped(arg))?;
        Some((op, 1 - counter))
    };
    if !function.placed().any(|(value, _)| limit_of(value).is_some()) {
        return function;
    }
    rewrite(&function, |b, old, args| {
        let ((op, limit), mut args) = (limit_of(old)?, [args[0], args[1]]);
        let zero = b.input(Input::Hidden(Hidden::Zero));
        let zero = b.resize(zero, b.ty(args[limit]));
        args[limit] = b.xor(args[limit], zero);
        Some(smallvec![b.scalar(op, &args)])
    })
}
