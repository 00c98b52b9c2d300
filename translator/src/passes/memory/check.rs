//! Tests accesses against their bounds.
//!
//! With `--check` each access is tested, for its alignment too. The bounds are those of the variable that
//! the address comes from, where that is plain. Otherwise they are those of the allocation that holds a
//! global address, or of the whole space.
//!
//! Without it there is one test: a launch that gives no dynamic shared memory must not use any.

use super::findings::{Detail, Finding, Reported};
use crate::MemoryMode;
use crate::analysis::addresses::{Addresses, Base};
use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::Hidden;

const PAGE_BITS: u64 = 12;

pub(crate) fn add_checks(kernel: &Kernel, mut function: Function) -> Function {
    let checks_all = kernel.options.check;
    let names_dynamic =
        function.shared.dynamic_align.is_some() || function.shared.variables.is_empty();
    let lacks_dynamic = kernel.shape.dynamic_shared == Some(0)
        && names_dynamic
        && function.accesses().any(|(_, access)| access.space == Space::Shared);
    if !checks_all && !lacks_dynamic {
        return function;
    }
    let finding = Finding::new(&mut function);
    let addresses = Addresses::find(kernel, &function);
    let checked = rewrite(&function, |b, old, args| {
        let op = function[old].op;
        if op == Op::Fault {
            finding.report(b);
        }
        let access = op.access()?;
        let address = addresses.of(function[old].args[0]);
        let is_checked = match access.space {
            Space::Shared => checks_all || !matches!(address.base, Base::Symbol(Symbol::Shared(_))),
            Space::Global | Space::Local | Space::Param => checks_all,
            _ => false,
        };
        let symbol = address.symbol().filter(|&symbol| space_of(symbol) == access.space);
        let (is_bad, detail) = is_checked.then(|| examine(kernel, b, access, symbol, args[0]))?;
        finding.note(b, is_bad, op, detail);
        // Only an access by device address can do harm beyond the failed launch.
        (access.space == Space::Global && kernel.memory_mode() == MemoryMode::Address).then(|| {
            let results = if matches!(op, Op::Store(_)) { 0 } else { access.count.into() };
            b.fork(is_bad, |b, is_bad| match is_bad {
                true => Values::from_elem(b.constant(access.ty(), 0), results),
                false => b.memory(op, args[0], &args[1..]),
            })
        })
    });
    finding
        .finish(checked, if checks_all { Reported::InEveryLoop } else { Reported::InLoopsOnMemory })
}

/// Whether the access is bad, and what to say if it is.
fn examine(
    kernel: &Kernel,
    b: &mut Builder,
    access: Access,
    symbol: Option<Symbol>,
    address: Value,
) -> (Value, Detail) {
    let is_shared = access.space == Space::Shared;
    let address =
        if is_shared && kernel.ranks() > 1 { b.and(address, windows::IN_BLOCK) } else { address };
    let (mut outside, variable, place, size) = match bounds(kernel, b, access.space, symbol) {
        Some((start, size, variable)) => {
            let offset = b.sub(address, start);
            let limit = b.resize(size, b.ty(offset));
            let place = if b.ty(offset) == Ty::B32 { b.sign_extend(offset) } else { offset };
            (is_outside(b, offset, limit, access), variable, place, size)
        }
        None => {
            let address = b.resize(address, Ty::B64);
            (is_unallocated(b, address, access), None, address, b.word(0))
        }
    };
    let low = b.resize(address, Ty::B32);
    if is_shared && symbol.is_none() && b.function.shared.has_tensor_memory {
        let offset = b.sub(low, u64::from(windows::TENSOR_MEMORY.start));
        let is_elsewhere = b.ge_u(offset, windows::TENSOR_MEMORY.len() as u64);
        outside = b.and(outside, is_elsewhere);
    }
    let remainder = b.and(low, if kernel.options.check { u64::from(access.size() - 1) } else { 0 });
    let is_misaligned = b.ne(remainder, 0);
    (b.or(outside, is_misaligned), Detail { variable, place, is_misaligned, size })
}

fn space_of(symbol: Symbol) -> Space {
    match symbol {
        Symbol::Variable(_) => Space::Global,
        Symbol::Shared(_) | Symbol::DynamicShared => Space::Shared,
        Symbol::Slot(_) | Symbol::LocalEnd => Space::Local,
    }
}

/// The start, the size and the name of what an address must lie in.
fn bounds(
    kernel: &Kernel,
    b: &mut Builder,
    space: Space,
    symbol: Option<Symbol>,
) -> Option<(Value, Value, Option<String>)> {
    let address = |b: &mut Builder, symbol| {
        b.push(
            Op::Address(symbol),
            if space == Space::Global { kernel.pointer } else { Ty::B32 },
            &[],
        )
    };
    let (size, name) = match (symbol, space) {
        (Some(Symbol::Variable(index)), _) => {
            let variable = &kernel.module.variables().items[index as usize];
            (b.word(variable.size as u32), Some(variable.name.clone()))
        }
        (Some(Symbol::Shared(index)), _) => (
            b.word(b.function.shared.variables[index as usize].size),
            Some(b.function.shared.variables[index as usize].name.to_string()),
        ),
        (Some(Symbol::Slot(slot)), _) => {
            (b.word(b.function.slots[slot].size), Some(b.function.slots[slot].name.to_string()))
        }
        (Some(Symbol::DynamicShared), _) => {
            (kernel.dynamic_shared_bytes(b), Some("dynamic shared memory".to_owned()))
        }
        (None, Space::Shared) => {
            let (fixed, dynamic) =
                (address(b, Symbol::DynamicShared), kernel.dynamic_shared_bytes(b));
            (b.add(fixed, dynamic), None)
        }
        (Some(Symbol::LocalEnd), _) | (None, Space::Local) => (address(b, Symbol::LocalEnd), None),
        (None, Space::Param) => (b.word(kernel.argument_bytes()), None),
        (None, _) => return None,
    };
    let start = match symbol {
        Some(symbol) => address(b, symbol),
        None => b.word(0),
    };
    Some((start, size, name))
}

fn is_outside(b: &mut Builder, offset: Value, size: Value, access: Access) -> Value {
    let end = b.add(offset, u64::from(access.size()));
    let (starts_outside, ends_outside) = (b.ge_u(offset, size), b.gt_u(end, size));
    b.or(starts_outside, ends_outside)
}

fn is_unallocated(b: &mut Builder, address: Value, access: Access) -> Value {
    let page = b.shr_u(address, PAGE_BITS);
    let (page, entries) = (b.low(page), b.input(Input::Hidden(Hidden::AllocationEntries)));
    let entry = b.rem_u(page, entries);
    let range = b.load(Access::of(Space::Array(Area::Allocations), 8).times(2), entry);
    let (offset, size) = (b.sub(address, range[0]), b.sub(range[1], range[0]));
    is_outside(b, offset, size, access)
}
