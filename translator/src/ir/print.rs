//! The IR as text, for people to read.

use std::fmt::{self, Write};

use super::{Cfg, Edge, Function, Op, Terminator, Ty, Value};

impl Function {
    fn operand_text(&self, value: Value) -> String {
        match self[value].op {
            Op::Const(bits) if bits < 1024 => bits.to_string(),
            Op::Const(bits) => format!("{bits:#x}"),
            Op::Input(input) => format!("{input:?}"),
            op if op.is_unpinned() => format!("{op:?}"),
            _ => format!("{value:?}"),
        }
    }

    fn list_text(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.operand_text(value)).collect::<Vec<_>>().join(", ")
    }

    fn edge_text(&self, edge: &Edge) -> String {
        format!("{:?}({})", edge.to, self.list_text(&edge.args))
    }

    pub(super) fn inst_text(&self, value: Value) -> String {
        let inst = &self[value];
        let mut text = match inst.ty {
            Ty::Unit => format!("{value:?} = "),
            ty => format!("{value:?}: {ty:?} = "),
        };
        let _ = match (inst.op, inst.op.access()) {
            (Op::Scalar(op), _) => write!(text, "{op:?}"),
            (op, Some(access)) => {
                let name = match op {
                    Op::Atomic(_, op) => format!("Atomic.{op:?}"),
                    Op::Load(_) => "Load".to_owned(),
                    _ => "Store".to_owned(),
                };
                write!(
                    text,
                    "{name}.{:?}.{:?}.{}x{}",
                    access.space, access.order, access.count, access.bytes
                )
            }
            (op, None) => write!(text, "{op:?}"),
        };
        format!("{text} {}", self.list_text(&inst.args)).trim_end().to_owned()
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for block in Cfg::new(self).order {
            writeln!(f, "{block:?}({}):", self.list_text(&self[block].params))?;
            for &inst in &self[block].insts {
                writeln!(f, "    {}", self.inst_text(inst))?;
            }
            match &self[block].end {
                Terminator::Return => writeln!(f, "    return")?,
                Terminator::Jump(edge) => writeln!(f, "    jump {}", self.edge_text(edge))?,
                Terminator::Branch(condition, [then, otherwise]) => writeln!(
                    f,
                    "    branch {}, {}, {}",
                    self.operand_text(*condition),
                    self.edge_text(then),
                    self.edge_text(otherwise)
                )?,
            }
        }
        Ok(())
    }
}
