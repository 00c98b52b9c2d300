//! Warns of PTX that NVIDIA's assembler refuses, but whose meaning is plain.
//!
//! Such PTX is translated as its author meant it. The scan reads the syntax of the functions that a
//! kernel can reach, lowers nothing, and judges each mnemonic once.

mod mixtures;
mod pattern;
mod releases;

use std::cell::LazyCell;
use std::hash::{Hash, Hasher};

use rustc_hash::FxHashSet;

use super::call_graph::{CallGraph, instructions};
use super::{Inst, Kind, Modifier as M, Opcode, Type, table};
use crate::error::Span;
use crate::front::link::{ItemId, Program};
use crate::front::syntax::ast::{
    Constant, Function, Instruction, Operand, OperandKind, Statement, Unit,
};

/// Each doubt about a kernel and its callees, at the first place that gives rise to it.
pub(crate) fn warnings(program: &Program, kernel: ItemId) -> Vec<(Span, String)> {
    let mut found = Found::default();
    let mut judged = FxHashSet::default();
    for id in CallGraph::new(program, kernel).functions() {
        let (unit, function) = (&program.units[id.unit as usize], program.function(id));
        found.extend(releases::of_target(unit));
        let own_names = LazyCell::new(|| declared_names(function));
        for instruction in instructions(program, id) {
            let is_new = judged.insert((id.unit, Form(instruction)));
            if is_new && let Ok((_, inst)) = table::find(instruction) {
                let doubts = releases::of_instruction(unit, &inst).into_iter();
                found.extend(
                    doubts
                        .chain(mixtures::of_instruction(unit, &inst))
                        .map(|doubt| (instruction.span(), doubt)),
                );
                found
                    .extend(inst.operands.iter().filter_map(|operand| of_constant(&inst, operand)));
            }
            found.extend(of_thread_count(instruction));
            for operand in &instruction.operands {
                let (OperandKind::Name(name) | OperandKind::Member(name, _)) = &operand.kind else {
                    continue;
                };
                let doubt = of_special_register(unit, instruction, name)
                    .filter(|_| !own_names.contains(&**name));
                found.extend(doubt.map(|doubt| (operand.span, doubt)));
            }
        }
    }
    found.warnings
}

/// The warnings so far, each message once.
#[derive(Default)]
struct Found {
    warnings: Vec<(Span, String)>,
    messages: FxHashSet<String>,
}

impl Found {
    fn extend(&mut self, doubts: impl IntoIterator<Item = (Span, String)>) {
        let is_new = |(_, message): &(Span, String)| self.messages.insert(message.clone());
        self.warnings.extend(doubts.into_iter().filter(is_new));
    }
}

/// An instruction as far as the rules can tell it from another: its words, and which of its
/// operands are constants of which kind.
struct Form<'a>(&'a Instruction);

impl Form<'_> {
    fn words(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.0.opcode).chain(&self.0.modifiers).map(|word| &*word.text)
    }

    fn constants(&self) -> impl Iterator<Item = Option<std::mem::Discriminant<Constant>>> {
        self.0.operands.iter().map(|operand| match &operand.kind {
            OperandKind::Constant(constant) => Some(std::mem::discriminant(constant)),
            _ => None,
        })
    }
}

impl PartialEq for Form<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.words().eq(other.words()) && self.constants().eq(other.constants())
    }
}

impl Eq for Form<'_> {}

impl Hash for Form<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.words().for_each(|word| word.hash(state));
        self.constants().for_each(|kind| kind.hash(state));
    }
}

/// PTX has no constants of the narrow and packed floats, and a decimal has 64 bits.
fn of_constant(inst: &Inst, operand: &Operand) -> Option<(Span, String)> {
    let OperandKind::Constant(constant) = operand.kind else { return None };
    let is_narrow = |ty: &Type| ty.kind == Kind::Float && !matches!(*ty, Type::F32 | Type::F64);
    // These have other operands, such as a stride or a size, that may be constants.
    let has_counts =
        matches!(inst.opcode, Opcode::Wmma | Opcode::Cp) || inst.has_any(&[M::And, M::Or, M::Xor]);
    let advice = match (constant, &inst.types[..]) {
        (_, types @ [_, ..]) if types.iter().all(is_narrow) && !has_counts => {
            "takes no constant; move its bits to a register first"
        }
        (Constant::F64(_), [Type::B32]) if inst.opcode != Opcode::Createpolicy => {
            "takes no decimal; write its bits, as in `0f3F800000`"
        }
        _ => return None,
    };
    Some((operand.span, format!("`{}` {advice}", inst.name())))
}

/// A barrier counts whole warps.
fn of_thread_count(instruction: &Instruction) -> Option<(Span, String)> {
    if !matches!(&*instruction.opcode.text, "bar" | "barrier") {
        return None;
    }
    let count = match &instruction.operands[..] {
        [_, count] | [_, _, count, _] => count,
        _ => return None,
    };
    let OperandKind::Constant(Constant::Integer(threads)) = count.kind else { return None };
    let message = "a barrier's thread count must be a multiple of 32; it is rounded up";
    (threads % 32 != 0).then(|| (count.span, message.to_owned()))
}

fn of_special_register(unit: &Unit, instruction: &Instruction, name: &str) -> Option<String> {
    let opcode = &instruction.opcode.text;
    match releases::of_special_register(name)?.shortfall(unit) {
        Some(needs) => Some(format!("`{name}` needs {needs}")),
        None if matches!(&**opcode, "mov" | "cvt") => None,
        None => {
            Some(format!("`{opcode}` cannot read a special register; `mov` it to a register first"))
        }
    }
}

/// These hide the special registers of the same names.
fn declared_names(function: &Function) -> FxHashSet<&str> {
    let in_body = function.body.iter().flatten().filter_map(|statement| match statement {
        Statement::Variable(variable) => Some(&**variable),
        _ => None,
    });
    let signature = &function.signature;
    in_body
        .chain(&signature.parameters)
        .chain(&signature.results)
        .map(|variable| &*variable.name.text)
        .collect()
}
