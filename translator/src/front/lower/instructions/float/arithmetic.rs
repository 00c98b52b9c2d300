//! Arithmetic on floats and pairs of them.

use super::{clamp, elements_of_sources, format_of, pack, routine};
use crate::front::lower::{Inst, Lowering, Modifier as M, Opcode, Row, Type, row};
use crate::ir::numbers::{Approximation, Arithmetic, Format, Operation, Rounding, Routine};
use crate::ir::{Build, Builder, Value, Values};

pub(crate) const ROWS: &[Row] = &[
    row("add|sub|mul", "[$rnd] [ftz] [sat] f32", 3, exact),
    row("add|sub|mul", "[$rnd] f64", 3, exact),
    row("add|sub|mul", "[$rnd] [ftz] f32x2", 3, exact),
    row("add|sub|mul", "[rn] [ftz] [sat] f16|f16x2", 3, exact),
    row("add|sub|mul", "[rn] bf16|bf16x2", 3, exact),
    row("add|sub", "[$rnd] [sat] f32 f16|bf16", 3, mixed),
    row("fma|mad", "$rnd [ftz] [sat] f32", 4, exact),
    row("fma|mad", "$rnd f64", 4, exact),
    row("mad", "[ftz] [sat] f32", 4, legacy_multiply_add),
    row("fma", "$rnd [ftz] f32x2", 4, exact),
    row("fma", "rn [ftz] [sat|relu] f16|f16x2", 4, exact),
    row("fma", "rn [relu] bf16|bf16x2", 4, exact),
    row("fma", "$rnd [sat] f32 f16|bf16", 4, mixed),
    row("div", "$rnd|full [ftz] f32", 3, exact),
    row("div", "$rnd f64", 3, exact),
    row("div", "approx [ftz] f32", 3, approximate),
    row("rcp|sqrt", "$rnd|approx [ftz] f32", 2, exact),
    row("rcp|sqrt", "$rnd f64", 2, exact),
    row("rcp", "approx ftz f64", 2, approximate),
    row("rsqrt", "approx [ftz] f32|f64", 2, approximate),
    row("sin|cos|lg2|ex2", "approx [ftz] f32", 2, approximate),
    row("ex2", "approx f16|f16x2", 2, approximate),
    row("ex2", "approx ftz bf16|bf16x2", 2, approximate),
    row("tanh", "approx f32|f16|f16x2|bf16|bf16x2", 2, approximate),
    row("abs|neg", "[ftz] f32|f16|f16x2", 2, change_sign),
    row("abs|neg", "f64|bf16|bf16x2", 2, change_sign),
    row("copysign", "f32|f64", 3, copy_sign),
    row("min|max", "[ftz] [NaN] f32|f16|f16x2", 3, extremum),
    row("min|max", "[ftz] [NaN] xorsign abs f32|f16|f16x2", 3, extremum),
    row("min|max", "[NaN] bf16|bf16x2", 3, extremum),
    row("min|max", "[NaN] xorsign abs bf16|bf16x2", 3, extremum),
    row("min|max", "[ftz] [NaN] [abs] f32", 4, extremum),
    row("min|max", "f64", 3, extremum),
];

/// Defines each element of the result from that element of each source.
fn elementwise(
    l: &mut Lowering,
    inst: &Inst,
    mut element: impl FnMut(&mut Builder, Values) -> Value,
) {
    let ty = inst.ty();
    let elements = elements_of_sources(l, inst, ty, inst.operands.len() - 1);
    let results: Values = elements.into_iter().map(|operands| element(l, operands)).collect();
    let result = pack(l, ty, &results);
    l.define(inst, ty, result);
}

fn arithmetic_routine(l: &mut Lowering, inst: &Inst) -> Routine {
    let op = match inst.opcode {
        Opcode::Add => Arithmetic::Add,
        Opcode::Sub => Arithmetic::Sub,
        Opcode::Mul => Arithmetic::Mul,
        Opcode::Div | Opcode::Rcp => Arithmetic::Div,
        Opcode::Sqrt => Arithmetic::Sqrt,
        Opcode::Fma | Opcode::Mad => Arithmetic::Fma,
        _ => inst.outside_its_row(),
    };
    routine(l, inst, Operation::Arithmetic(op), format_of(inst.ty()))
}

/// Also `div.full`, `rcp.approx` and `sqrt.approx`: their bounds are tighter than Vulkan's.
fn exact(l: &mut Lowering, inst: &Inst) {
    let mut routine = arithmetic_routine(l, inst);
    let format = routine.format;
    if inst.has(M::Approx) && routine.flush && l.kernel.target.arithmetic.accurate_approximations {
        let is_root = inst.opcode == Opcode::Sqrt;
        let estimate = if is_root { Approximation::NativeSqrt } else { Approximation::Quotient };
        routine.operation = Operation::Approximate(estimate);
    }
    elementwise(l, inst, |b, mut operands| {
        if inst.opcode == Opcode::Rcp {
            operands.insert(0, b.constant(format.ty(), format.one()));
        }
        let result = b.number(routine, &operands);
        clamp(b, inst, format, result)
    });
}

/// Fused, as NVIDIA's driver compiles it for every GPU since sm_20.
fn legacy_multiply_add(l: &mut Lowering, inst: &Inst) {
    if l.arch() >= 20 && l.unit().version >= (3, 2) {
        let message = format!("`{}` needs a modifier: `.rn`, `.rz`, `.rm`, `.rp`", inst.name());
        l.invalid(message, inst.syntax.span());
    }
    exact(l, inst);
}

/// In f32, where all sources but the last are 16 bits wide.
fn mixed(l: &mut Lowering, inst: &Inst) {
    let (narrow, last) = (inst.types[1], inst.operands.len() - 1);
    let mut operands = Values::new();
    for index in 1..last {
        let source = l.source(inst, index, narrow.untyped_if_bf16());
        operands.push(l.number(Routine::convert(format_of(narrow), Format::F32), &[source]));
    }
    operands.push(l.source(inst, last, Type::F32));
    let mut routine = arithmetic_routine(l, inst);
    if inst.opcode == Opcode::Fma && narrow == Type::F16 && routine.rounding == Rounding::Nearest {
        routine.operation = Operation::AddShortProduct;
    }
    let result = l.number(routine, &operands);
    let result = clamp(l, inst, Format::F32, result);
    l.define(inst, Type::F32, result);
}

fn approximate(l: &mut Lowering, inst: &Inst) {
    let function = match inst.opcode {
        Opcode::Ex2 => Approximation::Exp2,
        Opcode::Lg2 => Approximation::Log2,
        Opcode::Sin => Approximation::Sin,
        Opcode::Cos => Approximation::Cos,
        Opcode::Tanh => Approximation::Tanh,
        Opcode::Div => Approximation::Quotient,
        Opcode::Rcp => Approximation::CoarseReciprocal,
        Opcode::Rsqrt if inst.ty() == Type::F64 && inst.has(M::Ftz) => {
            Approximation::CoarseInverseSqrt
        }
        Opcode::Rsqrt => Approximation::InverseSqrt,
        _ => inst.outside_its_row(),
    };
    let routine = routine(l, inst, Operation::Approximate(function), format_of(inst.ty()));
    elementwise(l, inst, |b, operands| b.number(routine, &operands));
}

fn change_sign(l: &mut Lowering, inst: &Inst) {
    let operation = if inst.opcode == Opcode::Abs { Operation::Abs } else { Operation::Negate };
    let routine = routine(l, inst, operation, format_of(inst.ty()));
    elementwise(l, inst, |b, operands| b.number(routine, &operands));
}

fn copy_sign(l: &mut Lowering, inst: &Inst) {
    let format = format_of(inst.ty());
    elementwise(l, inst, |b, operands| {
        let magnitude = format.magnitude(b, operands[1]);
        format.with_sign_of(b, magnitude, operands[0])
    });
}

fn extremum(l: &mut Lowering, inst: &Inst) {
    let format = format_of(inst.ty());
    let routine = routine(l, inst, Operation::Extremum { max: inst.opcode == Opcode::Max }, format);
    elementwise(l, inst, |b, operands| {
        let compared: Values = operands
            .iter()
            .map(|&x| if inst.has(M::Abs) { format.magnitude(b, x) } else { x })
            .collect();
        let mut result =
            compared[1..].iter().fold(compared[0], |best, &x| b.number(routine, &[best, x]));
        if inst.has(M::Xorsign) {
            let signs = b.xor(operands[0], operands[1]);
            let (is_nan, signed) =
                (format.is_nan(b, result), format.with_sign_of(b, result, signs));
            result = b.select(is_nan, result, signed);
        }
        for &x in operands.iter().filter(|_| inst.has(M::PropagateNan)) {
            let is_nan = format.is_nan(b, x);
            result = format.nan_if(b, is_nan, result);
        }
        result
    });
}
