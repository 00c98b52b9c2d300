//! The size of a pointer in PTX that has no `.address_size`.
//!
//! The directive came with ISA 2.3. Before it, the size was a flag of the assembler, and today's
//! takes 64 bits. So the size is read off the registers that address global memory.

use rustc_hash::FxHashMap;

use super::{Type, layout};
use crate::front::syntax::ast::{Function, Item, OperandKind, Space, Statement, Unit, Variable};

/// The size that a unit states or shows. One that does neither can be linked with any other.
pub(super) fn of_unit(unit: &Unit) -> Option<u32> {
    unit.address_size.or_else(|| match functions(unit).filter_map(narrowest_address).min()? {
        // Where no pointer of 64 bits can come in, a wide register holds one of 32.
        64.. if !has_only_short_inputs(unit) => Some(64),
        _ => Some(32),
    })
}

/// The size for units that show none: a parameter of 64 bits may then be a pointer.
pub(super) fn by_parameters(units: &[Unit]) -> u32 {
    if units.is_empty() || units.iter().flat_map(kernel_parameters).any(is_wide) { 64 } else { 32 }
}

fn functions(unit: &Unit) -> impl Iterator<Item = &Function> {
    unit.items.iter().filter_map(|item| match item {
        Item::Function(function) => Some(function),
        _ => None,
    })
}

fn kernel_parameters(unit: &Unit) -> impl Iterator<Item = &Variable> {
    functions(unit)
        .filter(|function| function.is_kernel)
        .flat_map(|kernel| &kernel.signature.parameters)
}

fn is_wide(variable: &Variable) -> bool {
    !layout::is_reference(variable)
        && layout::size(variable, u64::MAX).is_ok_and(|bytes| bytes >= 8)
}

fn has_only_short_inputs(unit: &Unit) -> bool {
    let is_global = |item: &Item| matches!(item, Item::Variable(variable) if matches!(variable.space, Space::Global | Space::Const));
    kernel_parameters(unit).next().is_some()
        && !kernel_parameters(unit).any(is_wide)
        && !unit.items.iter().any(is_global)
}

/// The bits in the narrowest global or generic address that a function uses.
fn narrowest_address<'a>(function: &'a Function) -> Option<u32> {
    // By name, or for a range by its prefix. The latest declaration counts.
    let mut registers: FxHashMap<(&str, bool), u32> = FxHashMap::default();
    let signature = function.signature.parameters.iter().chain(&function.signature.results);
    registers.extend(signature.filter_map(register));
    let bits_used = |statement: &'a Statement| match statement {
        Statement::Variable(variable) => {
            registers.extend(register(variable));
            None
        }
        Statement::Instruction(instruction) => {
            let mut modifiers = instruction.modifiers.iter().map(|modifier| &*modifier.text);
            if instruction.opcode.text == "cvta" {
                return modifiers.find_map(Type::named).map(|ty| ty.bits);
            }
            let is_other_space = |word: &str| {
                ["shared", "local", "param", "const"].iter().any(|space| word.starts_with(space))
            };
            if !matches!(&*instruction.opcode.text, "ld" | "ldu" | "st" | "atom" | "red")
                || modifiers.any(is_other_space)
            {
                return None;
            }
            instruction.operands.iter().find_map(|operand| {
                let OperandKind::Address { base: Some(base), .. } = &operand.kind else {
                    return None;
                };
                let OperandKind::Name(name) = &base.kind else { return None };
                let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
                registers.get(&(name, false)).or(registers.get(&(prefix, true))).copied()
            })
        }
        _ => None,
    };
    function.body.iter().flatten().filter_map(bits_used).min()
}

fn register(variable: &Variable) -> Option<((&str, bool), u32)> {
    let key = (&*variable.name.text, variable.range.is_some());
    (variable.space == Space::Reg).then(|| (key, layout::element_type(variable).bits))
}
