//! The IR as text, for people to read. Blocks and values are numbered in the order that they are shown.
//!
//! ```text
//! b0:
//!     v0: Bool = LtU %ThreadIndex, 32
//!     branch v0, b1(7L), b2
//! ```
//!
//! A constant with `L` is a `B64`. `%` marks an input, and `&` the address of a symbol.

use std::fmt::{self, Write};

use super::numbers::{Operation, Rounding};
use super::{
    Access, Block, Cfg, Edge, Function, Id, IdMap, Op, Order, Scope, Terminator, Ty, Value,
};

/// The names and numbers in a `Debug` form, joined by dots: `Warp(Sync, Members)` as `Warp.Sync.Members`.
fn dotted(item: impl fmt::Debug) -> String {
    let text = format!("{item:?}");
    let words = text.split(['(', ')', '{', '}', ',', ' ']);
    Vec::from_iter(words.filter(|word| !word.is_empty() && !word.ends_with(':'))).join(".")
}

/// Shows the count, the order and the scope only where they are not the usual ones.
fn access_text(access: Access) -> String {
    let mut text = format!("{}.{}", dotted(access.space), access.bytes);
    if access.count > 1 {
        text += &format!("x{}", access.count);
    }
    if access.order != Order::Weak {
        text += &format!(".{:?}", access.order);
        if access.scope != Scope::Device {
            text += &format!(".{:?}", access.scope);
        }
    }
    text
}

pub(super) fn mnemonic(op: Op) -> String {
    match op {
        Op::Input(input) => format!("%{}", dotted(input)),
        Op::Address(symbol) => format!("&{}", dotted(symbol)),
        Op::Scalar(op) => dotted(op),
        Op::Number(routine) => {
            let name = match routine.operation {
                Operation::Arithmetic(op) => dotted(op),
                other => dotted(other),
            };
            let rounding = match routine.rounding {
                Rounding::Nearest => String::new(),
                other => format!(".{other:?}"),
            };
            format!(
                "{name}.{:?}{rounding}{}",
                routine.format,
                if routine.flush { ".Flush" } else { "" }
            )
        }
        Op::Load(access) => format!("Load.{}", access_text(access)),
        Op::Store(access) => format!("Store.{}", access_text(access)),
        Op::Atomic(access, op) => format!("Atomic.{}.{}", dotted(op), access_text(access)),
        other => dotted(other),
    }
}

struct Printer<'a> {
    function: &'a Function,
    values: IdMap<Value, Option<usize>>,
    blocks: IdMap<Block, usize>,
}

impl<'a> Printer<'a> {
    fn new(function: &'a Function) -> Self {
        Self { function, values: function.insts.table(None), blocks: function.blocks.table(0) }
    }

    fn operand(&self, value: Value) -> String {
        let (op, ty) = (self.function[value].op, self.function[value].ty);
        let suffix = if ty == Ty::B64 { "L" } else { "" };
        match op {
            Op::Const(bits) if ty == Ty::Bool => (bits != 0).to_string(),
            Op::Const(bits @ ..1024) => format!("{bits}{suffix}"),
            Op::Const(bits) => format!("{bits:#x}{suffix}"),
            Op::Undef => format!("undef.{ty:?}"),
            _ if op.is_unpinned() => mnemonic(op),
            _ => format!("v{}", self.values[value].unwrap_or(value.index())),
        }
    }

    fn list(&self, values: &[Value]) -> String {
        Vec::from_iter(values.iter().map(|&value| self.operand(value))).join(", ")
    }

    fn edge(&self, edge: &Edge) -> String {
        match &edge.args[..] {
            [] => format!("b{}", self.blocks[edge.to]),
            args => format!("b{}({})", self.blocks[edge.to], self.list(args)),
        }
    }

    fn definition(&self, value: Value) -> String {
        match self.function[value].ty {
            Ty::Unit => self.operand(value),
            ty => format!("{}: {ty:?}", self.operand(value)),
        }
    }

    fn operation(&self, value: Value) -> String {
        let inst = &self.function[value];
        format!("{} {}", mnemonic(inst.op), self.list(&inst.args)).trim_end().to_owned()
    }
}

impl Function {
    pub(crate) fn inst_text(&self, value: Value) -> String {
        let printer = Printer::new(self);
        format!("{} = {}", printer.definition(value), printer.operation(value))
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (order, mut printer) = (Cfg::new(self).order, Printer::new(self));
        let mut is_used = self.insts.table(false);
        self.placed().flat_map(|(_, inst)| &inst.args).for_each(|&arg| is_used[arg] = true);
        let defined =
            order.iter().flat_map(|&block| self[block].params.iter().chain(&self[block].insts));
        let named = defined.filter(|&&value| self[value].ty != Ty::Unit || is_used[value]);
        named.enumerate().for_each(|(number, &value)| printer.values[value] = Some(number));
        order.iter().enumerate().for_each(|(number, &block)| printer.blocks[block] = number);

        for (number, &block) in order.iter().enumerate() {
            let params =
                Vec::from_iter(self[block].params.iter().map(|&param| printer.definition(param)));
            match params.join(", ").as_str() {
                "" => writeln!(f, "b{number}:")?,
                params => writeln!(f, "b{number}({params}):")?,
            }
            for &value in &self[block].insts {
                f.write_str("    ")?;
                if printer.values[value].is_some() {
                    write!(f, "{} = ", printer.definition(value))?;
                }
                f.write_str(&printer.operation(value))?;
                f.write_char('\n')?;
            }
            match &self[block].end {
                Terminator::Return => writeln!(f, "    return")?,
                Terminator::Jump(edge) => writeln!(f, "    jump {}", printer.edge(edge))?,
                Terminator::Branch(condition, edges) => {
                    let [then, otherwise] = edges.each_ref().map(|edge| printer.edge(edge));
                    writeln!(f, "    branch {}, {then}, {otherwise}", printer.operand(*condition))?
                }
            }
        }
        Ok(())
    }
}
