//! Gives each generic access its space.
//!
//! Where the address analysis proves none, the address is tested against each window that the kernel
//! makes pointers into, and is global if it lies in none of them:
//!
//! ```text
//! x = *p     becomes     x = p in the shared window ? shared[low(p)] : global[p]
//! ```
//!
//! The ISA puts the parameters' window inside the global one, so a global access may need that test too.

use super::arguments;
use crate::analysis::addresses::Addresses;
use crate::front::Kernel;
use crate::ir::numbers::Routine;
use crate::ir::windows;
use crate::ir::{Access, AtomicOp, Builder, Function, Op, Order, Space, Value, Values, rewrite};

pub(crate) fn resolve_generic(kernel: &Kernel, function: Function) -> Function {
    let mut in_use = windows::WINDOWED.to_vec();
    in_use.retain(|&space| function.placed().any(|(_, inst)| inst.op == Op::ToGeneric(space)));
    let within_global: &[Space] =
        if in_use.contains(&Space::Param) { &[Space::Param] } else { &[] };
    let is_open =
        |space| space == Space::Generic || (space == Space::Global && !within_global.is_empty());
    if !function.accesses().any(|(_, access)| is_open(access.space)) {
        return function;
    }
    let addresses = Addresses::find(kernel, &function);
    rewrite(&function, |b, old, args| {
        let (op, address) = (function[old].op, *function[old].args.first()?);
        let named = op.access().map(|access| access.space).filter(|&space| is_open(space))?;
        Some(match (addresses.space(address), named) {
            (Some(Space::Global), _) if addresses.of(address).has_global_object() => {
                access_in(kernel, b, op, Space::Global, args)
            }
            (Some(Space::Param), _) => access_in(kernel, b, op, Space::Param, args),
            (Some(Space::Global), _) | (_, Space::Global) => {
                dispatch(kernel, b, op, within_global, args)
            }
            (Some(space), _) => access_in(kernel, b, op, space, args),
            (None, _) => dispatch(kernel, b, op, &in_use, args),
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
