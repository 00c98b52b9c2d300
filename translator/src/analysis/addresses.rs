//! Follows each pointer-sized value back to what it points into.
//!
//! A PTX pointer is an integer, so this is a forward analysis of arithmetic: a sum has the origin of
//! its one term that can be a pointer. Any 64-bit argument can; `cvta` and `.ptr` say that it is.

use crate::front::Kernel;
use crate::ir::{Cfg, Function, IdMap, Input, Op, Scalar, Space, Symbol, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    /// Not a pointer, or null.
    Number,
    /// The argument at this byte, plus numbers. It may be a number itself.
    Unmarked(u32),
    /// Loaded, or one of several arguments: a pointer, or a number.
    Opaque,
    Pointer(Source),
    /// Nothing can be said of it, or of a sum that has it.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    Argument(u32),
    Variables,
    AnyGlobal,
    Window(Space),
}

use Origin::*;

impl Origin {
    /// The space that a generic pointer of this origin is in.
    pub(crate) fn space(self) -> Option<Space> {
        match self {
            Pointer(Source::Window(space)) => Some(space),
            Pointer(_) | Unmarked(_) => Some(Space::Global),
            _ => None,
        }
    }

    fn either(self, other: Self) -> Self {
        match (self, other) {
            (a, b) if a == b => a,
            (Number, only) | (only, Number) => only,
            (Unmarked(a), marked @ Pointer(Source::Argument(b)))
            | (marked @ Pointer(Source::Argument(b)), Unmarked(a))
                if a == b =>
            {
                marked
            }
            (Unmarked(_) | Opaque, Unmarked(_) | Opaque) => Opaque,
            _ if self.space() == Some(Space::Global) && other.space() == Some(Space::Global) => {
                Pointer(Source::AnyGlobal)
            }
            _ => Unknown,
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Number, only) | (only, Number) => only,
            (Unknown, _) | (_, Unknown) | (Pointer(_), Pointer(_)) => Unknown,
            (pointer @ Pointer(_), _) | (_, pointer @ Pointer(_)) => pointer,
            _ => Opaque,
        }
    }

    fn minus(self, other: Self) -> Self {
        match (self, other) {
            (_, Number) => self,
            (Pointer(a), Pointer(b)) if a == b && a != Source::AnyGlobal => Number,
            (Number | Unmarked(_) | Opaque, Unmarked(_) | Opaque) => Opaque,
            _ => Unknown,
        }
    }
}

pub(crate) fn find_origins(kernel: &Kernel, function: &Function) -> IdMap<Value, Origin> {
    let (cfg, incoming) = (Cfg::new(function), function.incoming());
    let mut origins = function.insts.table(Number);
    for (value, inst) in function.insts.iter() {
        origins[value] = match inst.op {
            Op::Address(Symbol::Variable(_)) => Pointer(Source::Variables),
            Op::Input(Input::Argument(_)) if inst.ty == kernel.pointer => Opaque,
            _ => Number,
        };
    }
    let in_order = cfg
        .order
        .iter()
        .flat_map(|&block| function[block].params.iter().chain(&function[block].insts));
    let candidates: Vec<Value> =
        in_order.copied().filter(|&value| function[value].ty == kernel.pointer).collect();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &value in &candidates {
            let found = match function[value].op {
                Op::Param => {
                    incoming[value].iter().fold(Number, |all, &arg| all.either(origins[arg]))
                }
                _ => of_result(kernel, function, &origins, value),
            };
            let found = origins[value].either(found);
            changed |= std::mem::replace(&mut origins[value], found) != found;
        }
    }
    origins
}

fn of_result(
    kernel: &Kernel,
    function: &Function,
    origins: &IdMap<Value, Origin>,
    value: Value,
) -> Origin {
    let inst = &function[value];
    let operand = |index: usize| origins[inst.args[index]];
    let is_small = inst.known.max >> (kernel.pointer.bits() / 2) == 0;
    match inst.op {
        Op::ToGeneric(Space::Global) => Pointer(match operand(0) {
            Unmarked(offset) => Source::Argument(offset),
            Pointer(source @ (Source::Argument(_) | Source::Variables)) => source,
            _ => Source::AnyGlobal,
        }),
        Op::ToGeneric(space) => Pointer(Source::Window(space)),
        _ if is_small => Number,
        Op::Scalar(Scalar::Add | Scalar::And | Scalar::Or | Scalar::Xor) => {
            operand(0).plus(operand(1))
        }
        Op::Scalar(Scalar::Sub) => operand(0).minus(operand(1)),
        Op::Scalar(Scalar::Select) => operand(1).either(operand(2)),
        Op::Scalar(Scalar::MinU | Scalar::MaxU | Scalar::MinS | Scalar::MaxS) => {
            operand(0).either(operand(1))
        }
        Op::Scalar(Scalar::Pack) => match [0, 1].map(|word| function[inst.args[word]].op) {
            [Op::Input(Input::Argument(offset)), Op::Input(Input::Argument(next))]
                if next == offset + 4 =>
            {
                of_argument(kernel, offset)
            }
            _ => Opaque,
        },
        Op::Scalar(_)
            if inst.args.iter().any(|&arg| matches!(origins[arg], Pointer(_) | Unknown)) =>
        {
            Unknown
        }
        // Shifting down and up again aligns a pointer; scaling an argument makes an offset.
        Op::Scalar(Scalar::Shl | Scalar::Mul)
            if inst.args.iter().all(|&arg| origins[arg] != Opaque) =>
        {
            Number
        }
        Op::Scalar(_) if inst.args.iter().all(|&arg| origins[arg] == Number) => Number,
        _ => Opaque,
    }
}

fn of_argument(kernel: &Kernel, offset: u32) -> Origin {
    let parameter = kernel.parameters.iter().find(|parameter| parameter.offset == offset);
    match parameter.and_then(|parameter| parameter.points_to.as_deref()) {
        Some("global" | "const" | "generic") => Pointer(Source::Argument(offset)),
        _ => Unmarked(offset),
    }
}
