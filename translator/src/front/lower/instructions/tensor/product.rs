//! `mma` and `wmma.mma`. [`Product`] says how their registers are laid out.

use super::Shape;
use super::arithmetic::{read_accumulators, register_type, stored, terms, write_sums};
use crate::front::lower::{Fit, Inst, Lowering, Modifier as M, Opcode, Type};
use crate::ir::numbers::{Rounding, Routine};
use crate::ir::{Build, Op, Product, Ty, Value, Values};

/// The steps in a row of A or a column of B.
pub(super) fn steps(shape: Shape, ty: Type) -> usize {
    shape.k * ty.bits as usize / (4 * register_type(ty).bits as usize)
}

/// The registers that an instruction names for A or B, of which `needed` differ.
pub(super) fn named_registers(inst: &Inst, ty: Type, needed: usize) -> usize {
    if inst.opcode == Opcode::Wmma && ty == Type::F16 { 8 } else { needed }
}

/// The product, the registers of A and B, and the elements of C.
pub(super) fn read(l: &mut Lowering, inst: &Inst) -> (Product, Vec<Value>) {
    let (a_type, b_type, c_type) = match inst.types[..] {
        [_, a, b, c] => (stored(inst, a), stored(inst, b), c),
        [_, c] => (Type::F16, Type::F16, c),
        _ => inst.outside_its_row(),
    };
    let shape = Shape::of(inst);
    let (down, across, steps) = (shape.m / 8, shape.n / 8, steps(shape, a_type));
    let [a, b] =
        [(1, a_type, down * steps), (2, b_type, across * steps)].map(|(operand, ty, needed)| {
            let named = named_registers(inst, ty, needed);
            let mut registers =
                l.read_vector(&inst.operands[operand], register_type(ty), named, Fit::Exact);
            registers.truncate(needed);
            registers
        });
    let product = Product {
        terms: terms(inst, a_type, b_type),
        down: down as u8,
        across: across as u8,
        steps: steps as u8,
    };
    let accumulators = read_accumulators(l, &inst.operands[3], c_type, product.sums());
    (product, [&a[..], &b, &accumulators].concat())
}

pub(super) fn multiply(l: &mut Lowering, inst: &Inst) {
    let (product, operands) = read(l, inst);
    let sums = match inst.ty() {
        Type::F64 => multiply_doubles(l, inst, product, &operands),
        _ => l.push_parts(Op::Product(product), &operands, Ty::B32, product.sums()),
    };
    write_sums(l, inst, &sums);
}

/// The ISA defines a product of f64 as a row of `fma`s, so it is lowered as those.
fn multiply_doubles(l: &mut Lowering, inst: &Inst, product: Product, operands: &[Value]) -> Values {
    let directed = [(M::Rz, Rounding::Zero), (M::Rm, Rounding::Down), (M::Rp, Rounding::Up)];
    let rounding = inst.choose(&directed).unwrap_or(Rounding::Nearest);
    let fma = Routine { rounding, ..Routine::multiply_add_f64() };
    let lane = l.lane_id();
    let [row_lane, column_lanes @ ..] = l.factor_lanes(lane);
    let rows: Vec<Values> = (0..product.down.into())
        .map(|tile| gather_doubles(l, &product.row(operands, tile), row_lane))
        .collect();
    let columns = column_lanes.map(|lane| gather_doubles(l, &product.column(operands, 0), lane));
    let sum = |(index, &accumulator): (usize, &Value)| {
        let (down, _, parity) = product.place(index);
        let pairs = rows[down].iter().zip(&columns[parity]);
        pairs.fold(accumulator, |sum, (&x, &y)| l.number(fma, &[x, y, sum]))
    };
    operands[product.factors()..].iter().enumerate().map(sum).collect()
}

/// The row or column that the group which starts at `lane` holds in these registers.
fn gather_doubles(l: &mut Lowering, registers: &[Value], lane: Value) -> Values {
    let halves: Values =
        registers.iter().flat_map(|&register| [l.low(register), l.high(register)]).collect();
    let words = l.exchange_aligned(&halves, &[lane], 4);
    words
        .chunks(8)
        .flat_map(|words| [0, 1, 2, 3].map(|member| l.pack(words[member], words[4 + member])))
        .collect()
}
