//! Float instructions, and every conversion. What they compute is in [`crate::ir::numbers`].

pub(super) mod arithmetic;
pub(super) mod compare;
pub(super) mod convert;
pub(super) mod narrow;

use crate::Problem;
use crate::front::lower::{Inst, Lowering, Modifier as M, Type};
use crate::ir::numbers::{Format, Operation, Rounding, Routine};
use crate::ir::{Build, Builder, Value, Values};

/// The format of a float type's elements.
fn format_of(ty: Type) -> Format {
    Format::named(ty.name).expect("the row admits float types only")
}

fn rounding_of(inst: &Inst) -> Rounding {
    let named = |modifier: &M| match modifier {
        M::Rn | M::Rni => Some(Rounding::Nearest),
        M::Rna => Some(Rounding::NearestAway),
        M::Rz | M::Rzi => Some(Rounding::Zero),
        M::Rm | M::Rmi => Some(Rounding::Down),
        M::Rp | M::Rpi => Some(Rounding::Up),
        M::Rs => Some(Rounding::Stochastic),
        _ => None,
    };
    inst.modifiers.iter().find_map(named).unwrap_or(Rounding::Nearest)
}

/// `operation`, with the instruction's rounding and flushing. Before sm_20, f32 always flushes.
fn routine(l: &mut Lowering, inst: &Inst, operation: Operation, format: Format) -> Routine {
    let maps_f64 = || l.unit().target.iter().any(|word| word.text == "map_f64_to_f32");
    if inst.types.contains(&Type::F64) && maps_f64() {
        let advice = "`map_f64_to_f32` is not implemented; compile for sm_13 or later";
        l.refuse(Problem::unsupported(inst.name(), Some(advice)), inst.syntax.span());
    }
    let flush = inst.has(M::Ftz) || (l.arch() < 20 && inst.types.contains(&Type::F32));
    Routine { operation, format, rounding: rounding_of(inst), flush }
}

/// Applies `.sat` or `.relu` to a result.
fn clamp(b: &mut Builder, inst: &Inst, format: Format, result: Value) -> Value {
    if inst.has(M::Sat) {
        format.saturate(b, result)
    } else if inst.has(M::Relu) {
        format.rectify(b, result)
    } else {
        result
    }
}

fn is_pair(ty: Type) -> bool {
    ty.name.ends_with("x2")
}

/// The halves of a pair, low first, or the one value of another type.
fn unpack(b: &mut Builder, ty: Type, value: Value) -> Values {
    match ty.bits / 2 {
        _ if !is_pair(ty) => Values::from_slice(&[value]),
        32 => Values::from_slice(&[b.low(value), b.high(value)]),
        half => Values::from_slice(&[b.field(value, 0, half), b.field(value, half, half)]),
    }
}

/// The value of type `ty` with these elements, low first.
fn pack(b: &mut Builder, ty: Type, elements: &[Value]) -> Value {
    match *elements {
        [low, high] if ty.bits == 64 => b.pack(low, high),
        [low, high] => {
            let raised = b.shl(high, u64::from(ty.bits / 2));
            b.or(low, raised)
        }
        _ => elements[0],
    }
}

/// For each element of `ty`, that element of each of the first `count` sources.
fn elements_of_sources(l: &mut Lowering, inst: &Inst, ty: Type, count: usize) -> Vec<Values> {
    let mut elements = vec![Values::new(); if is_pair(ty) { 2 } else { 1 }];
    for index in 1..=count {
        let source = l.source(inst, index, ty);
        for (operands, element) in elements.iter_mut().zip(unpack(l, ty, source)) {
            operands.push(element);
        }
    }
    elements
}
