//! Makes an access at a byte address out of accesses that its array can serve.

use smallvec::smallvec;

use crate::ir::*;

/// What an array can be accessed as.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Elements {
    /// Anything with elements of this many bytes, through views.
    Any { narrowest: u8, widest: u8 },
    /// Elements of these bytes and this count. One of several words also gives each word alone.
    Fixed(u8, u8),
}

impl Elements {
    pub(super) fn fixed(self) -> Option<(u8, u8)> {
        match self {
            Elements::Any { .. } => None,
            Elements::Fixed(bytes, count) => Some((bytes, count)),
        }
    }

    fn serve(self, access: Access) -> bool {
        let shape = (access.bytes, access.count);
        match self {
            Elements::Any { narrowest, widest } => (narrowest..=widest).contains(&access.bytes),
            Elements::Fixed(bytes, count) => shape == (bytes, count) || shape == (4, 1),
        }
    }
}

/// Vulkan checks the bounds of buffers alone, so other indices are clamped.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    None,
    /// At least 16.
    Bytes(Value),
}

pub(super) fn access_array(
    b: &mut Builder,
    op: Op,
    space: Space,
    elements: Elements,
    limit: Limit,
    address: Value,
    operands: &[Value],
) -> Values {
    let access = Access { space, ..op.access().expect("it is an access") };
    let mut perform = |b: &mut Builder, op: Op, address, operands: &[Value]| {
        access_array(b, op, space, elements, limit, address, operands)
    };
    if elements.serve(access) {
        let index = if space == Space::Device {
            address
        } else {
            index_of(b, address, access.size(), limit)
        };
        return b.memory(op.with_access(access), index, operands);
    }
    if access.bytes < 4 {
        return narrow_access(b, op, access, address, operands, &mut perform);
    }
    let mut words = Values::new();
    for &operand in operands {
        match access.bytes {
            8 => words.extend([b.low(operand), b.high(operand)]),
            _ => words.push(operand),
        }
    }
    let total = access.size() as u8 / 4;
    let as_vector = Access { bytes: 4, count: total, ..access };
    let is_served = total <= 4 && access.order == Order::Weak && elements.serve(as_vector);
    let count = if is_served { total } else { 1 };
    let mut loaded = Values::new();
    for first in (0..total).step_by(count.into()) {
        let address = b.add(address, 4 * u64::from(first));
        let stored = words.get(first.into()..(first + count).into()).unwrap_or_default();
        loaded.extend(perform(
            b,
            op.with_access(Access { bytes: 4, count, ..access }),
            address,
            stored,
        ));
    }
    if access.bytes == 8 {
        loaded.chunks(2).map(|pair| b.pack(pair[0], pair[1])).collect()
    } else {
        loaded
    }
}

fn index_of(b: &mut Builder, address: Value, size: u32, limit: Limit) -> Value {
    let shift = u64::from(size.trailing_zeros());
    let index = b.shr_u(address, shift);
    let Limit::Bytes(bytes) = limit else { return index };
    let length = b.shr_u(bytes, shift);
    let last = b.sub(length, 1);
    b.min_u(index, last)
}

/// The address of the word that holds a byte, and the byte's first bit in it.
pub(super) fn word_and_shift(b: &mut Builder, address: Value) -> (Value, Value) {
    let low = b.resize(address, Ty::B32);
    let byte = b.and(low, 3);
    (b.and(address, !3), b.shl(byte, 3))
}

pub(super) type Perform<'a> = dyn FnMut(&mut Builder, Op, Value, &[Value]) -> Values + 'a;

fn narrow_access(
    b: &mut Builder,
    op: Op,
    access: Access,
    address: Value,
    operands: &[Value],
    perform: &mut Perform,
) -> Values {
    let (word, bits) = (Access { bytes: 4, ..access }, 8 * u32::from(access.bytes));
    let (address, shift) = word_and_shift(b, address);
    let Op::Store(_) = op else {
        let whole = perform(b, Op::Load(word), address, &[])[0];
        let shifted = b.shr_u(whole, shift);
        return smallvec![b.and(shifted, low_mask(bits))];
    };
    if access.space == Space::Array(Area::Private) {
        let old = perform(b, Op::Load(word), address, &[])[0];
        let new = b.insert_field(old, shift, bits, operands[0]);
        return perform(b, Op::Store(word), address, &[new]);
    }
    // Other threads may be writing the word's other bytes.
    let ones = b.constant(Ty::B32, low_mask(bits));
    let (hole, field) = (b.shl(ones, shift), b.shl(operands[0], shift));
    let others = b.not(hole);
    let keep = b.or(others, field);
    let atomic = Access {
        order: if access.order == Order::Weak { Order::Relaxed } else { access.order },
        ..word
    };
    perform(b, Op::Atomic(atomic, AtomicOp::Combine(Combine::And)), address, &[keep]);
    perform(b, Op::Atomic(atomic, AtomicOp::Combine(Combine::Or)), address, &[field]);
    Values::new()
}
