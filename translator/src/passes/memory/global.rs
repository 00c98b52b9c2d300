//! Gives each global access its buffer, and each generic pointer its bits.
//!
//! If every access has a known origin, each origin is a binding of its own. Otherwise all go through
//! the heaps. From here on an access needs only the low word of its address.

use std::collections::BTreeSet;

use smallvec::smallvec;

use crate::MemoryMode;
use crate::analysis::addresses::{Origin, Source, find_origins};
use crate::front::Kernel;
use crate::ir::windows;
use crate::ir::{Access, Area, Build, Builder, Function, Op, Space, Ty, Value, Values, rewrite};

/// Storage buffers kept back for the status, scratch, arguments and allocations.
const RESERVED_BINDINGS: u32 = 4;

pub(crate) fn bind_globals(kernel: &Kernel, function: &Function) -> Function {
    let origins = find_origins(kernel, function);
    let own_area = |access: Value| match origins[function[access].args[0]] {
        Origin::Unmarked(offset) | Origin::Pointer(Source::Argument(offset)) => {
            Some(Area::Pointer(offset))
        }
        Origin::Pointer(Source::Variables) => Some(Area::Variables),
        _ => None,
    };
    let is_global = |op: Op| op.access().is_some_and(|access| access.space == Space::Global);
    let areas: Option<BTreeSet<Area>> = function
        .placed()
        .filter(|(_, inst)| is_global(inst.op))
        .map(|(value, _)| own_area(value))
        .collect();
    let bindings_left =
        kernel.target.max_storage_buffers.saturating_sub(RESERVED_BINDINGS) as usize;
    let has_own_areas = kernel.pointer == Ty::B64
        && kernel.shape.heaps.is_none()
        && areas.is_some_and(|areas| areas.len() <= bindings_left);
    let heaps = kernel.shape.heaps.filter(|_| kernel.pointer == Ty::B64).unwrap_or(1).max(1);

    rewrite(function, |b, old, args| match function[old].op {
        Op::ToGeneric(Space::Global) => Some(smallvec![args[0]]),
        Op::ToGeneric(space) => {
            Some(smallvec![windows::to_generic(b, space, args[0], kernel.pointer)])
        }
        op if is_global(op) => Some(match (kernel.memory_mode(), own_area(old)) {
            (MemoryMode::Address, _) => b.memory(
                op.with_access(Access { space: Space::Device, ..op.access()? }),
                args[0],
                &args[1..],
            ),
            (_, Some(area)) if has_own_areas => access_in(b, op, area, args),
            _ => access_heaps(b, op, 1..=heaps, args),
        }),
        _ => None,
    })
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
