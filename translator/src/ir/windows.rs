//! Generic addresses. Shared, local and parameter memory each have a window among them: a reserved
//! high word, or in a 32-bit module a reserved top of the address. All the rest is global.

use crate::ir::{Build, Builder, Input, Space, Ty, Value};

pub(crate) const WINDOWED: [Space; 3] = [Space::Shared, Space::Local, Space::Param];

/// The top word, or the top four bits, of the first window. No device address is as high.
fn first_tag(pointer: Ty) -> u64 {
    if pointer == Ty::B64 { 0x7fff_fffd } else { 0xd }
}

fn tag_of(pointer: Ty, space: Space) -> u64 {
    first_tag(pointer)
        + WINDOWED.iter().position(|&other| other == space).expect("the space has a window") as u64
}

const NARROW_WINDOW_BITS: u64 = 28;

/// A shared address from `mapa` has its block's rank, plus 1, from this bit up. Any other has 0 there.
pub(crate) const RANK_SHIFT: u64 = 24;
pub(crate) const IN_BLOCK: u64 = (1 << RANK_SHIFT) - 1;

/// The shared addresses that stand for tensor memory, and for the word that says which columns are taken.
/// They lie past all that a matrix descriptor can reach.
pub(crate) const TENSOR_MEMORY: std::ops::Range<u32> = 1 << 18..(1 << 19) + 16;

/// The generic pointer to a window's first byte.
pub(crate) fn start(space: Space, pointer: Ty) -> u64 {
    tag_of(pointer, space) << if pointer == Ty::B64 { 32 } else { NARROW_WINDOW_BITS }
}

/// The generic pointer for an address in a windowed space.
pub(crate) fn to_generic(b: &mut Builder, space: Space, address: Value, pointer: Ty) -> Value {
    let tag = tag_of(pointer, space);
    if pointer == Ty::B64 {
        b.pack(address, tag)
    } else {
        b.add(address, tag << NARROW_WINDOW_BITS)
    }
}

/// The address in a windowed space for a generic pointer into it.
pub(crate) fn from_generic(b: &mut Builder, space: Space, generic: Value) -> Value {
    match b.ty(generic) {
        Ty::B64 => b.low(generic),
        pointer => b.sub(generic, tag_of(pointer, space) << NARROW_WINDOW_BITS),
    }
}

/// Whether a generic pointer points into a space.
pub(crate) fn contains(b: &mut Builder, space: Space, generic: Value) -> Value {
    let pointer = b.ty(generic);
    let tag =
        if pointer == Ty::B64 { b.high(generic) } else { b.shr_u(generic, NARROW_WINDOW_BITS) };
    if space != Space::Global {
        return b.eq(tag, tag_of(pointer, space));
    }
    let window = b.sub(tag, first_tag(pointer));
    b.ge_u(window, WINDOWED.len() as u64)
}

/// The pointer to the module's variables.
pub(crate) fn variables_address(b: &mut Builder, pointer: Ty) -> Value {
    let low = b.input(Input::VariablesAddress(false));
    if pointer == Ty::B32 {
        return low;
    }
    let high = b.input(Input::VariablesAddress(true));
    b.pack(low, high)
}
