//! Accesses to heaps that no descriptor binds. Pointers are those of descriptor mode, and the table of
//! bounds has each heap's device address. The offset is clamped to the heap, so the process stays as safe
//! as under robust buffer access.

use super::guards::own_heap;
use crate::front::Kernel;
use crate::ir::{Access, Area, Build, Builder, Op, Space, Ty, Value, Values};

/// The pair of `u64` for the heap whose pointers have this high word, among those from `first` on.
fn entry(kernel: &Kernel, b: &mut Builder, high: Value, first: u32) -> Values {
    let number = b.sub(high, 1);
    let heap = b.and(number, u64::from(kernel.heaps() - 1));
    let pair = b.add(heap, u64::from(first));
    b.load(Access::of(Space::Array(Area::Bounds), 8).times(2), pair)
}

pub(super) fn is_in_heap(kernel: &Kernel, b: &mut Builder, address: Value) -> Value {
    let high = b.high(address);
    let range = entry(kernel, b, high, 0);
    let offset = b.sub(address, range[0]);
    b.lt_u(offset, range[1])
}

/// Makes the access `op`. With `own`, its heap is that of its base, which is the same for all threads.
pub(super) fn access(
    kernel: &Kernel,
    b: &mut Builder,
    op: Op,
    own: Option<Area>,
    args: &[Value],
) -> Values {
    let access = op.access().expect("it is an access");
    let high = match own {
        Some(area) => own_heap(b, area),
        None => b.high(args[0]),
    };
    let pointers = kernel.shape.pointers.as_ref().map_or(0, Vec::len) as u32;
    let heap = entry(kernel, b, high, kernel.heaps() + pointers + 1);
    let (low, first, last) = (b.low(args[0]), b.low(heap[1]), b.high(heap[1]));
    let offset = b.sub(low, first);
    let inside = b.min_u(offset, last);
    let aligned = b.and(inside, u64::from(!(access.size() - 1)));
    let wide = b.resize(aligned, Ty::B64);
    let address = b.add(heap[0], wide);
    b.memory(op.with_access(Access { space: Space::Device, ..access }), address, &args[1..])
}
