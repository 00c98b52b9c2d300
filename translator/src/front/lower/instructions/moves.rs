//! Moves, packing and unpacking, and conversions between state spaces.

use crate::front::lower::{Fit, Inst, Lowering, Modifier as M, Row, Type, row};
use crate::front::syntax::ast::OperandKind;
use crate::ir::windows;
use crate::ir::{Build, Op, Space, Ty, Value};

pub(super) const ROWS: &[Row] = &[
    row("mov", "[v2|v4] pred|b16|b32|b64|b128|u16|u32|u64|s16|s32|s64|f16|f16x2|f32|f64", 2, mov),
    row("cvta", "[to] $space u32|u64", 2, convert_address),
    row("isspacep", "$space", 2, is_in_space),
    row("mapa", "[shared::cluster] u32|u64", 3, map_to_block),
    row("getctarank", "[shared::cluster] u32|u64", 2, |l, inst| {
        l.check_space_of_value(&inst.operands[1], Space::Shared, false);
        let address = l.source(inst, 1, inst.ty());
        let address = l.resize(address, Ty::B32);
        let rank =
            if l.kernel.ranks() > 1 { l.kernel.rank_of(&mut l.b, address) } else { l.word(0) };
        l.define(inst, Type::U32, rank);
    }),
    row("alloca", "u32|u64", 2, allocate).up_to(3),
    row("stacksave", "u32|u64", 1, |l, inst| {
        let top = l.b.get(l.stack.top);
        l.define(inst, inst.ty(), top);
    }),
    row("stackrestore", "u32|u64", 1, |l, inst| {
        let saved = l.source(inst, 0, inst.ty());
        let top = l.resize(saved, Ty::B32);
        l.b.set(l.stack.top, top);
    }),
];

fn mov(l: &mut Lowering, inst: &Inst) {
    let (ty, [to, from]) = (inst.ty(), [&inst.operands[0], &inst.operands[1]]);
    let lanes = inst.lanes();
    if from.kind == OperandKind::Sink {
        l.bad_operand::<()>("a register or a constant", from);
    }
    match (l.lanes_of(to), l.lanes_of(from)) {
        (1, count @ (2 | 4)) if lanes == 1 && ty.bits >= 8 * count as u32 => {
            let element = Type::of_bits(ty.bits / count as u32);
            let elements = l.read_vector(from, element, count, Fit::Exact);
            let halves = elements.chunks(count / ty.bits.div_ceil(64) as usize);
            let parts: Vec<Value> = halves.map(|part| join(l, part, element.bits)).collect();
            l.write_parts(to, ty, Fit::Exact, &parts);
        }
        (count @ (2 | 4), 1) if lanes == 1 && ty.bits >= 8 * count as u32 => {
            let element = Type::of_bits(ty.bits / count as u32);
            let parts = l.read_parts(from, ty, Fit::Exact);
            let elements: Vec<Value> = parts
                .iter()
                .flat_map(|&part| split(l, part, element.bits, count / parts.len()))
                .collect();
            l.write_vector(to, element, Fit::Exact, &elements);
        }
        _ => {
            let values = l.read_vector(from, ty, lanes, Fit::Exact);
            l.write_vector(to, ty, Fit::Exact, &values);
        }
    }
}

/// One value from elements of `bits` bits, lowest first.
pub(super) fn join(l: &mut Lowering, elements: &[Value], bits: u32) -> Value {
    if let [only] = *elements {
        return only;
    }
    let (low, high) = elements.split_at(elements.len() / 2);
    let half_bits = bits * low.len() as u32;
    let [low, high] = [low, high].map(|half| join(l, half, bits));
    if half_bits == 32 {
        return l.pack(low, high);
    }
    let high = l.shl(high, u64::from(half_bits));
    l.or(low, high)
}

/// The lowest `count` elements of `bits` bits in a value.
pub(super) fn split(l: &mut Lowering, value: Value, bits: u32, count: usize) -> Vec<Value> {
    let element = |start: u32| {
        let word = match l.ty(value) {
            _ if bits == 64 => return value,
            Ty::B64 if start >= 32 => l.high(value),
            _ => l.resize(value, Ty::B32),
        };
        l.field(word, start % 32, bits)
    };
    (0..count as u32).map(|index| index * bits).map(element).collect()
}

/// `cvta.param` and `isspacep.param` mean the kernel's parameters, in any function.
fn named_space(l: &Lowering, inst: &Inst) -> Space {
    if inst.has(M::Param) { Space::Param } else { l.space_of(inst) }
}

fn convert_address(l: &mut Lowering, inst: &Inst) {
    let (space, pointer) = (named_space(l, inst), l.kernel.pointer);
    let (operand, is_constant) = (&inst.operands[1], inst.has(M::Const) && !inst.has(M::To));
    if !inst.has(M::To) {
        l.check_space_of_value(operand, space, is_constant);
    } else if matches!(operand.kind, OperandKind::Name(_)) {
        // A variable's name is a generic address only if the variable is global.
        l.check_space_of_value(operand, Space::Global, false);
        l.check_space_of_value(operand, space, inst.has(M::Const));
    }
    let mut given = l.source(inst, 1, inst.ty());
    if is_constant {
        given = l.constant_pointer(given);
    }
    let converted = if inst.has(M::To) && space != Space::Global {
        let generic = l.resize(given, pointer);
        windows::from_generic(l, space, generic)
    } else {
        let address = l.b.resize(given, l.address_ty(space));
        l.push(Op::ToGeneric(space), pointer, &[address])
    };
    l.define(inst, inst.ty(), converted);
}

fn is_in_space(l: &mut Lowering, inst: &Inst) {
    let (space, pointer) = (named_space(l, inst), l.kernel.pointer);
    let bits = l.register_type(&inst.operands[1]).map_or(pointer.bits(), |ty| ty.bits.max(32));
    let address = l.source(inst, 1, Type::unsigned(bits));
    let address = l.resize(address, pointer);
    let mut inside = windows::contains(l, space, address);
    if space == Space::Shared && !inst.has(M::SharedCluster) && l.kernel.ranks() > 1 {
        let low = l.resize(address, Ty::B32);
        let (rank, own) = (l.kernel.rank_of(&mut l.b, low), l.kernel.rank(&mut l.b));
        let is_own = l.eq(rank, own);
        inside = l.and(inside, is_own);
    } else if space == Space::Global {
        let start = windows::variables_address(l, pointer);
        let offset = l.sub(address, start);
        let is_constant = l.b.lt_u(offset, l.kernel.module.globals.constant_bytes());
        // The window of the kernel's parameters lies inside the global one.
        let is_parameter = windows::contains(l, Space::Param, address);
        inside = l.or(inside, is_parameter);
        let is_other = l.not(is_constant);
        inside = if inst.has(M::Const) { is_constant } else { l.and(inside, is_other) };
    }
    l.define(inst, Type::PRED, inside);
}

/// The low word of a generic pointer to shared memory is its shared address.
fn map_to_block(l: &mut Lowering, inst: &Inst) {
    l.check_space_of_value(&inst.operands[1], Space::Shared, false);
    let (address, rank) = (l.source(inst, 1, inst.ty()), l.source(inst, 2, Type::U32));
    let is_beyond = l.b.ge_u(rank, u64::from(l.kernel.ranks()));
    l.trap_if(is_beyond);
    let low = l.resize(address, Ty::B32);
    let mut mapped = l.in_rank(low, rank);
    if !inst.has(M::SharedCluster) {
        if l.kernel.pointer == Ty::B32 && l.kernel.ranks() > 1 {
            let advice = Some("a generic pointer into another block needs `.address_size 64`");
            l.refuse(crate::Problem::unsupported(inst.name(), advice), inst.syntax.span());
        }
        mapped = if l.kernel.ranks() > 1 {
            l.b.push(Op::ToGeneric(Space::Shared), l.kernel.pointer, &[mapped])
        } else {
            address
        };
    }
    l.define(inst, inst.ty(), mapped);
}

fn allocate(l: &mut Lowering, inst: &Inst) {
    let bytes = l.source(inst, 1, inst.ty());
    let bytes = l.min_u(bytes, u64::from(u32::MAX));
    let bytes = l.resize(bytes, Ty::B32);
    let align = inst.operands.get(2).map_or(8, |align| l.immediate(align)).clamp(1, 1 << 23);
    let address = l.allocate_on_stack(bytes, align.next_power_of_two() as u32);
    l.define(inst, inst.ty(), address);
}
