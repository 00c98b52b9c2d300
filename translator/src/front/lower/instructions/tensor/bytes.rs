//! `ldmatrix` and `stmatrix` on rows of 16 elements of 8 bits or fewer.

use crate::front::lower::{Fit, Inst, Lowering, Modifier as M, Type};
use crate::ir::{Access, Build, Builder, Space, Value, Values, low_mask};

const BYTE: Access = Access::of(Space::Shared, 1);

/// Element `index` of those of `bits` bits that are packed at a shared address.
pub(super) fn packed_element(b: &mut Builder, start: Value, index: Value, bits: Value) -> Value {
    let (first, one) = (b.mul(index, bits), b.word(1));
    let end = b.add(first, bits);
    let last = b.sub(end, 1);
    let [low, high] = [first, last].map(|bit| {
        let offset = b.shr_u(bit, 3);
        let address = b.add(start, offset);
        b.load(BYTE, address)[0]
    });
    let (high, shift, past) = (b.shl(high, 8), b.and(first, 7), b.shl(one, bits));
    let (both, mask) = (b.or(low, high), b.sub(past, 1));
    let shifted = b.shr_u(both, shift);
    b.and(shifted, mask)
}

/// For each byte of `registers` registers: the address of its row, and its column.
fn places(l: &mut Lowering, inst: &Inst, operand: usize, registers: u64) -> Vec<(Value, Value)> {
    let ((group, member), own) =
        (l.group_and_member(), l.shared_address(&inst.operands[operand], l.space_of(inst)));
    let (pair, quad) = (l.shl(member, 1), l.shl(member, 2));
    let place = |index: u64| {
        let (register, byte) = (index / 4, index % 4);
        match inst.which(&[M::M8n16, M::M16n16, M::M16n8]) {
            M::M8n16 => (l.or(group, 8 * register), l.or(quad, byte)),
            M::M16n16 => (l.or(quad, register / 2 * 16 + byte), l.or(group, register % 2 * 8)),
            _ => (l.or(pair, 8 * register + byte % 2), l.or(group, byte / 2 * 8)),
        }
    };
    let (lanes, columns): (Values, Values) = (0..4 * registers).map(place).unzip();
    l.exchange_aligned(&[own], &lanes, 1).into_iter().zip(columns).collect()
}

fn registers(inst: &Inst) -> u64 {
    inst.pick(&[(M::X1, 1), (M::X2, 2), (M::X4, 4)]) << u32::from(inst.has(M::M16n16))
}

pub(super) fn load(l: &mut Lowering, inst: &Inst) {
    let places = places(l, inst, 1, registers(inst));
    let bits = l.word(inst.choose(&[(M::B6x16, 6), (M::B4x16, 4)]).unwrap_or(8));
    l.sync_aligned();
    let elements: Values =
        places.into_iter().map(|(row, column)| packed_element(l, row, column, bits)).collect();
    l.sync_aligned();
    let words: Values =
        elements.chunks(4).map(|bytes| super::super::moves::join(l, bytes, 8)).collect();
    l.write_vector(&inst.operands[0], Type::B32, Fit::Exact, &words);
}

pub(super) fn store(l: &mut Lowering, inst: &Inst) {
    let words = l.read_vector(&inst.operands[1], Type::B32, registers(inst) as usize, Fit::Exact);
    let places = places(l, inst, 0, registers(inst));
    l.sync_aligned();
    for (index, (row, column)) in places.into_iter().enumerate() {
        let (address, shifted) =
            (l.add(row, column), l.shr_u(words[index / 4], index as u64 % 4 * 8));
        let byte = l.and(shifted, low_mask(8));
        l.store(BYTE, address, &[byte]);
    }
    l.sync_aligned();
}
