//! Gives each global access its buffer, and each generic pointer its bits. From here on an access to a
//! buffer needs only the low word of its address.
//!
//! An address may leave the allocation that its base points into, as `a + (b - a)` does. So where the
//! shape lists the launch's pointers, every access goes through the heaps, and picks one by its high
//! word. With many heaps that costs too much: an access then takes its base's heap, under a guard.
//!
//! Heaps that are too large or too many for descriptors are reached through [a table](heap_table).
//!
//! Without that list the loader is another program, which wants a binding for each pointer argument. It
//! gets them if every access has an argument or a variable for its base, and the manifest's rule for
//! such a binding is that no address leaves it.

use std::collections::BTreeSet;

use smallvec::smallvec;

use super::guards::{Confinement, Guards, own_area};
use super::heap_table;
use crate::MemoryMode;
use crate::analysis::addresses::Addresses;
use crate::front::Kernel;
use crate::ir::{
    Access, Area, Build, Builder, Function, Op, Space, Ty, Value, Values, rewrite, windows,
};

/// Storage buffers kept back for the status, scratch, arguments, and the table of allocations or bounds.
const RESERVED_BINDINGS: u32 = 4;
/// Up to this many, every access picks among the heaps.
const FEW_HEAPS: u32 = 4;

pub(crate) fn bind_globals(kernel: &Kernel, mut function: Function) -> (Function, Confinement) {
    let addresses = Addresses::find(kernel, &function);
    let mut routes = function.insts.table(None);
    route(kernel, &function, &addresses)
        .into_iter()
        .for_each(|(address, area)| routes[address] = Some(area));
    let mut guards = Guards::plan(kernel, &function, &addresses, &routes);
    guards.start(&mut function);
    let bound = rewrite(&function, |b, old, args| match function[old].op {
        Op::ToGeneric(Space::Global) => Some(smallvec![args[0]]),
        Op::ToGeneric(space) => {
            Some(smallvec![windows::to_generic(b, space, args[0], kernel.pointer)])
        }
        Op::Fault => {
            guards.report(b);
            None
        }
        op => {
            let access = op.access().filter(|access| access.space == Space::Global)?;
            let mut args = Values::from_slice(args);
            args[0] = guards.guard(b, old, op, args[0]);
            Some(match (kernel.memory_mode(), routes[function[old].args[0]]) {
                (MemoryMode::Address, _) => b.memory(
                    op.with_access(Access { space: Space::Device, ..access }),
                    args[0],
                    &args[1..],
                ),
                (_, own) if kernel.has_heap_table() => {
                    heap_table::access(kernel, b, op, own, &args)
                }
                (MemoryMode::Descriptor, Some(area)) => access_in(b, op, area, &args),
                (MemoryMode::Descriptor, None) => access_heaps(b, op, 1..=kernel.heaps(), &args),
            })
        }
    });
    guards.finish(bound)
}

/// The global addresses that go through their base's own binding, each with that binding.
fn route(kernel: &Kernel, function: &Function, addresses: &Addresses) -> Vec<(Value, Area)> {
    let global = || {
        function
            .accesses()
            .filter(|(_, access)| access.space == Space::Global)
            .map(|(inst, _)| inst.args[0])
    };
    let own = |address: Value| Some((address, own_area(addresses.of(address).base)?));
    let bindings = kernel.target.max_storage_buffers.saturating_sub(RESERVED_BINDINGS);
    let routes: Vec<_> = match (&kernel.shape.pointers, kernel.shape.heaps) {
        _ if kernel.pointer == Ty::B32 || kernel.memory_mode() == MemoryMode::Address => {
            return Vec::new();
        }
        _ if kernel.has_heap_table() => {
            return global()
                .filter(|&address| addresses.is_near(address))
                .filter_map(own)
                .collect();
        }
        (None, None) => global().map(own).collect::<Option<_>>().unwrap_or_default(),
        // An offset that may be a distance between heaps is followed, as long as all heaps can be bound.
        (Some(_), Some(heaps)) if heaps > FEW_HEAPS => global()
            .filter(|&address| addresses.is_near(address) || heaps > bindings)
            .filter_map(own)
            .collect(),
        _ => return Vec::new(),
    };
    let areas: BTreeSet<Area> = routes.iter().map(|&(_, area)| area).collect();
    if areas.len() <= bindings as usize { routes } else { Vec::new() }
}

/// The address of one of the module's variables.
pub(super) fn variable_address(kernel: &Kernel, b: &mut Builder, index: u32) -> Value {
    let start = windows::variables_address(b, kernel.pointer);
    let offset = kernel.module.variables().items[index as usize].offset;
    if kernel.memory_mode() == MemoryMode::Address || kernel.pointer == Ty::B32 {
        return b.add(start, offset);
    }
    let (low, high) = (b.low(start), b.high(start));
    let low = b.add(low, offset);
    b.pack(low, high)
}

fn access_heaps(
    b: &mut Builder,
    op: Op,
    heaps: std::ops::RangeInclusive<u32>,
    args: &[Value],
) -> Values {
    let (first, last) = heaps.into_inner();
    if first == last {
        return access_in(b, op, Area::Heap(first), args);
    }
    let (middle, heap) = (first.midpoint(last), b.high(args[0]));
    let is_low = b.le_u(heap, u64::from(middle));
    b.fork(is_low, |b, is_low| {
        access_heaps(b, op, if is_low { first..=middle } else { middle + 1..=last }, args)
    })
}

fn access_in(b: &mut Builder, op: Op, area: Area, args: &[Value]) -> Values {
    let access = op.access().expect("it is an access");
    let offset = b.resize(args[0], Ty::B32);
    b.memory(op.with_access(Access { space: Space::Bytes(area), ..access }), offset, &args[1..])
}
