//! `wmma.load` and `wmma.store`. The ISA leaves a fragment's layout open; here it is that of `mma`,
//! whatever the layout in memory.

use super::Shape;
use super::arithmetic::register_type;
use super::product::{named_registers, steps};
use crate::front::lower::instructions::moves::{join, split};
use crate::front::lower::{Fit, Inst, Lowering, Modifier as M, Type};
use crate::ir::{Access, Build, Space, Value, Values};

/// Where a thread's part of a matrix lies in memory.
///
/// A *line* is a row, or a column of B. The thread holds `run` neighbouring elements of a line at
/// each of several places.
struct Fragment {
    ty: Type,
    space: Space,
    /// The address of the thread's first element.
    first: Value,
    /// Bytes between rows, or between columns, in memory.
    pitch: Value,
    /// Whether the elements of a line are neighbours in memory.
    lines_are_contiguous: bool,
    run: usize,
    /// For each run, how many lines and elements it is from the first.
    places: Vec<(usize, usize)>,
}

impl Fragment {
    fn new(l: &mut Lowering, inst: &Inst, address_operand: usize) -> Self {
        let (shape @ Shape { m, n, k }, ty) = (Shape::of(inst), inst.ty());
        let (is_b, is_factor) = (inst.has(M::B), inst.has(M::A) || inst.has(M::B));
        let (lines, length) = if is_b { (n, k) } else { (m, if is_factor { k } else { n }) };
        let (run, steps) = match is_factor {
            true => ((register_type(ty).bits / ty.bits) as usize, steps(shape, ty)),
            false => (2, n / 8),
        };
        let tiles = lines / 8;
        let place = |index: usize| match is_b {
            true => (8 * (index / steps), 4 * run * (index % steps)),
            false => (8 * (index % tiles), 4 * run * (index / tiles)),
        };
        let lines_are_contiguous = inst.has(M::Col) == is_b;
        if ty.bits < 8 && !lines_are_contiguous {
            l.invalid(
                "elements smaller than a byte need A in rows, and B in columns",
                inst.syntax.span(),
            );
        }
        let stride = match inst.operands.get(2) {
            Some(stride) => l.read(stride, Type::U32),
            None => l.word(if lines_are_contiguous { length } else { lines } as u32),
        };
        let (space, base) = l.address(&inst.operands[address_operand], l.space_of(inst));
        let address_ty = l.ty(base);
        let stride = l.resize(stride, address_ty);
        let pitch = match ty.bits {
            bits @ ..8 => l.shr_u(stride, u64::from((8 / bits).ilog2())),
            bits => l.mul(stride, u64::from(bits / 8)),
        };
        let places = (0..tiles * steps).map(place).collect();
        let mut fragment =
            Self { ty, space, first: base, pitch, lines_are_contiguous, run, places };
        let (group, member) = l.group_and_member();
        let element = l.mul(member, run as u64);
        fragment.first = fragment.address(l, group, element);
        fragment
    }

    /// The address of the element that is so many lines and elements from the first.
    fn address(&self, l: &mut Lowering, line: Value, element: Value) -> Value {
        let (major, minor) =
            if self.lines_are_contiguous { (line, element) } else { (element, line) };
        let (bits, ty) = (l.mul(minor, u64::from(self.ty.bits)), l.ty(self.first));
        let bytes = l.shr_u(bits, 3);
        let (major, bytes) = (l.resize(major, ty), l.resize(bytes, ty));
        let start = l.mul(major, self.pitch);
        let offset = l.add(start, bytes);
        l.add(self.first, offset)
    }

    /// The accesses that cover the fragment, in the order of its elements.
    fn accesses(&self, l: &mut Lowering) -> Vec<(Access, Value)> {
        let register_bytes = register_type(self.ty).bytes();
        let (access, pieces) = match self.lines_are_contiguous {
            true => {
                let registers = self.run as u32 * self.ty.bits / 8 / register_bytes;
                (Access::of(self.space, register_bytes as u8).times(registers as u8), 1)
            }
            false => (Access::of(self.space, self.ty.bytes() as u8), self.run),
        };
        let mut accesses = Vec::new();
        for &(line, element) in &self.places {
            for piece in 0..pieces {
                let (line, element) = (l.word(line as u32), l.word((element + piece) as u32));
                accesses.push((access, self.address(l, line, element)));
            }
        }
        accesses
    }

    /// The bits of each value that an access moves, and how many of those make a register.
    fn pieces(&self) -> (u32, usize) {
        let register = register_type(self.ty).bits;
        let bits = if self.lines_are_contiguous { register } else { self.ty.bits };
        (bits, (register / bits) as usize)
    }
}

pub(super) fn load(l: &mut Lowering, inst: &Inst) {
    let fragment = Fragment::new(l, inst, 1);
    let accesses = fragment.accesses(l);
    l.sync_aligned();
    let values: Values =
        accesses.into_iter().flat_map(|(access, address)| l.load(access, address)).collect();
    l.sync_aligned();
    let (bits, per_register) = fragment.pieces();
    let mut registers: Values =
        values.chunks(per_register).map(|pieces| join(l, pieces, bits)).collect();
    if !inst.has(M::C) {
        let named = named_registers(inst, fragment.ty, registers.len());
        registers = registers.iter().copied().cycle().take(named).collect();
    }
    l.write_vector(&inst.operands[0], register_type(fragment.ty), Fit::Exact, &registers);
}

pub(super) fn store(l: &mut Lowering, inst: &Inst) {
    let fragment = Fragment::new(l, inst, 0);
    let accesses = fragment.accesses(l);
    let (count, (bits, per_register)) = (usize::from(accesses[0].0.count), fragment.pieces());
    let registers = accesses.len() * count / per_register;
    let registers =
        l.read_vector(&inst.operands[1], register_type(fragment.ty), registers, Fit::Exact);
    let values: Values =
        registers.into_iter().flat_map(|register| split(l, register, bits, per_register)).collect();
    l.sync_aligned();
    for ((access, address), elements) in accesses.into_iter().zip(values.chunks(count)) {
        l.store(access, address, elements);
    }
    l.sync_aligned();
}
