//! Branches, calls, and the ways in which a thread ends.

use crate::front::lower::{Binding, Inst, Lowering, Row, Type, row};
use crate::front::syntax::ast::{Name, Operand, OperandKind};
use crate::ir::{Build, Edge, Terminator};
use crate::manifest::status::SiteKind;

pub(super) const ROWS: &[Row] = &[
    row("bra", "[uni]", 1, |l, inst| {
        if let Some(edge) = label(l, &inst.operands[0]) {
            l.divert(Terminator::Jump(edge));
        }
    }),
    row("brx", "idx [uni]", 2, branch_by_index),
    row("call", "[uni]", 1, |l, inst| l.lower_call(inst)).up_to(4),
    row("ret", "[uni]", 0, |l, _| l.leave_function()),
    row("exit", "", 0, |l, _| l.divert(Terminator::Return)),
    row("trap", "", 0, |l, _| l.fault(SiteKind::Trap, &[])),
    row("brkpt", "", 0, |l, _| l.fault(SiteKind::Trap, &[])),
];

fn binding<'a>(l: &Lowering<'a, '_>, operand: &Operand) -> Option<Binding<'a>> {
    match &operand.kind {
        OperandKind::Name(name) => l.lookup(name),
        _ => None,
    }
}

fn label(l: &mut Lowering, operand: &Operand) -> Option<Edge> {
    match binding(l, operand) {
        Some(Binding::Label(block)) => Some(block.into()),
        _ => l.bad_operand("a label", operand),
    }
}

/// An index past the list is undefined; here it traps.
fn branch_by_index(l: &mut Lowering, inst: &Inst) {
    let index = l.source(inst, 0, Type::U32);
    let Some(Binding::BranchTargets(names @ [_, ..])) = binding(l, &inst.operands[1]) else {
        l.bad_operand::<()>("a `.branchtargets` list", &inst.operands[1]);
        return;
    };
    let as_operand =
        |name: &Name| Operand { kind: OperandKind::Name(name.text.clone()), span: name.span };
    let Some(edges) =
        names.iter().map(|name| label(l, &as_operand(name))).collect::<Option<Vec<Edge>>>()
    else {
        return;
    };
    let is_past = l.ge_u(index, edges.len() as u64);
    l.trap_if(is_past);
    l.jump_table(index, &edges);
    let unreached = l.add_block();
    l.switch_to(unreached);
}
