//! Gives each generic access its space: by its origin, or else by testing the address against each
//! window that the kernel makes pointers into.

use super::arguments;
use crate::analysis::addresses::find_origins;
use crate::front::Kernel;
use crate::ir::numbers::Routine;
use crate::ir::windows;
use crate::ir::{Access, AtomicOp, Builder, Function, Op, Order, Space, Value, Values, rewrite};

pub(crate) fn resolve_generic(kernel: &Kernel, function: Function) -> Function {
    let is_generic = |op: Op| op.access().is_some_and(|access| access.space == Space::Generic);
    if !function.placed().any(|(_, inst)| is_generic(inst.op)) {
        return function;
    }
    let origins = find_origins(kernel, &function);
    let mut in_use = windows::WINDOWED.to_vec();
    in_use.retain(|&space| function.placed().any(|(_, inst)| inst.op == Op::ToGeneric(space)));
    rewrite(&function, |b, old, args| {
        let op = Some(function[old].op).filter(|&op| is_generic(op))?;
        Some(match origins[function[old].args[0]].space() {
            Some(space) => access_in(kernel, b, op, space, args),
            None => dispatch(kernel, b, op, &in_use, args),
        })
    })
}

fn dispatch(kernel: &Kernel, b: &mut Builder, op: Op, spaces: &[Space], args: &[Value]) -> Values {
    let Some((&space, others)) = spaces.split_first() else {
        return access_in(kernel, b, op, Space::Global, args);
    };
    let is_inside = windows::contains(b, space, args[0]);
    b.fork(is_inside, |b, is_inside| {
        if is_inside {
            access_in(kernel, b, op, space, args)
        } else {
            dispatch(kernel, b, op, others, args)
        }
    })
}

fn access_in(kernel: &Kernel, b: &mut Builder, op: Op, space: Space, args: &[Value]) -> Values {
    let generic = op.access().expect("it is an access");
    let mut access = Access { space, ..generic };
    let address =
        if space == Space::Global { args[0] } else { windows::from_generic(b, space, args[0]) };
    if matches!(space, Space::Local | Space::Param) {
        access.order = Order::Weak;
    }
    let op = match (op, space) {
        (Op::Load(_), Space::Param) => match arguments::read(kernel, b, access, address) {
            Some(values) => return values,
            None => op,
        },
        // Writing to the arguments is undefined.
        (Op::Store(_), Space::Param) => return Values::new(),
        (_, Space::Param) => return b.load(access, address),
        (Op::Atomic(_, AtomicOp::Number { routine, packed }), Space::Shared)
            if routine == Routine::atomic_add("f32", true) =>
        {
            Op::Atomic(
                access,
                AtomicOp::Number { routine: Routine::atomic_add("f32", false), packed },
            )
        }
        _ => op,
    };
    b.memory(op.with_access(access), address, &args[1..])
}
