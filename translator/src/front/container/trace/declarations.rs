//! The declarations that a trace's instructions need, inferred from how they use each name.

use std::collections::{BTreeMap, BTreeSet};

use super::{Row, Trace};
use crate::front::syntax::token::Token;
use crate::{Problem, limits};

/// The types that nvcc's names for registers stand for.
const REGISTERS: [(&str, &str); 8] = [
    ("%p", "pred"),
    ("%rs", "b16"),
    ("%h", "b16"),
    ("%hh", "b32"),
    ("%r", "b32"),
    ("%rd", "b64"),
    ("%f", "f32"),
    ("%fd", "f64"),
];

/// The registers that nvcc keeps the stack's addresses in.
const STACK_POINTERS: [&str; 2] = ["%SP", "%SPL"];

/// The bytes that a variable of unknown size gets in each space.
const SPACES: [(&str, u32); 4] =
    [("const", 64 << 10), ("global", 64 << 10), ("shared", 48 << 10), ("local", 16 << 10)];

/// The lines from `.version` to the kernel's first instruction.
pub(super) fn header(trace: &Trace, warnings: &mut Vec<String>) -> Result<Vec<String>, Problem> {
    let rows = || trace.rows.values();
    let names: BTreeSet<&str> = rows().flat_map(Row::names).collect();
    let bits = if names.iter().any(|name| name.starts_with("%rd")) { 64 } else { 32 };
    let mut lines =
        vec![".version 6.4".into(), ".target sm_60".into(), format!(".address_size {bits}")];
    let mut in_kernel = registers(trace, &names, bits);
    let kinds = kinds(trace);
    for name in names.iter().filter(|name| !name.starts_with('%')) {
        if parameter(name).is_some() || ["_", "WARP_SZ"].contains(name) {
            continue;
        }
        let Some(&kind) = kinds.get(name) else {
            return Err(Problem::invalid(format!("the trace does not show what `{name}` is")));
        };
        let Some((_, bytes)) = SPACES.iter().find(|(space, _)| *space == kind) else {
            lines.push(format!(".global .{kind} {name};"));
            continue;
        };
        if kind != "const" {
            warnings.push(format!("the size of `{name}` is unknown: it gets {bytes} bytes"));
        }
        let scope = if kind == "local" { &mut in_kernel } else { &mut lines };
        scope.push(format!(".{kind} .align 16 .b8 {name}[{bytes}];"));
    }
    lines.extend(signature(trace)?);
    lines.push("{".into());
    lines.extend(in_kernel);
    Ok(lines)
}

impl<'a> Row<'a> {
    /// The registers and variables among the operands.
    fn names(&self) -> impl Iterator<Item = &'a str> {
        words(if self.opcode == "bra" { &[] } else { &self.operands })
    }

    /// The operands from the first `[` on.
    fn address(&self) -> &[(Token, &'a str)] {
        let open = self.operands.iter().position(|&(token, _)| token == Token::OpenBracket);
        open.map_or(&[], |open| &self.operands[open + 1..])
    }
}

fn words<'a>(tokens: &[(Token, &'a str)]) -> impl Iterator<Item = &'a str> {
    tokens.iter().filter(|(token, _)| *token == Token::Word).map(|&(_, text)| text)
}

fn registers(trace: &Trace, names: &BTreeSet<&str>, address_bits: u32) -> Vec<String> {
    let guards = trace.rows.values().map(|row| row.guard.trim_start_matches(['@', '!', ' ']));
    let mut counts = BTreeMap::<&str, u64>::new();
    for name in names.iter().copied().chain(guards) {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        if let Ok(number) = name[prefix.len()..].parse::<u32>() {
            let count = counts.entry(prefix).or_default();
            *count = (u64::from(number) + 1).max(*count);
        }
    }
    let numbered = REGISTERS.iter().filter_map(|(prefix, ty)| {
        Some(format!("\t.reg .{ty} {prefix}<{}>;", counts.get(prefix)?))
    });
    let stack = STACK_POINTERS.iter().filter(|name| names.contains(*name));
    numbered.chain(stack.map(|name| format!("\t.reg .b{address_bits} {name};"))).collect()
}

/// The kernel and the number in `kernel_param_2`.
fn parameter(name: &str) -> Option<(&str, u64)> {
    let (kernel, number) = name.rsplit_once("_param_")?;
    Some((kernel, number.parse().ok()?))
}

/// How a trace loads one parameter: with one type from its start, or as a struct.
struct Loads<'a> {
    only_type: Option<&'a str>,
    end: u64,
    align: u64,
}

/// The kernel's name and parameters. One that is never loaded has no size, and takes any argument;
/// so does a last one, which stands for all that may follow.
fn signature(trace: &Trace) -> Result<Vec<String>, Problem> {
    let mut kernel = None;
    let mut loads = BTreeMap::<u64, Loads>::new();
    for row in trace.rows.values() {
        let Some((owner, number)) = row.names().find_map(parameter) else { continue };
        if *kernel.get_or_insert(owner) != owner {
            return Err(Problem::invalid("the trace loads the parameters of more than one kernel"));
        }
        if number > limits::TRACE_PARAMETERS {
            return Err(Problem::too_large("a parameter's number", limits::TRACE_PARAMETERS));
        }
        let load = row.load().ok_or_else(|| {
            Problem::invalid(format!("line {} hides the size of a parameter", row.line))
        })?;
        let known = loads.entry(number).or_insert(Loads { ..load });
        known.only_type = known.only_type.filter(|&ty| Some(ty) == load.only_type);
        (known.end, known.align) = (known.end.max(load.end), known.align.max(load.align));
    }
    let kernel = kernel.ok_or_else(|| {
        Problem::invalid("the trace loads no parameter, so the kernel's name is unknown")
    })?;
    let last = loads.keys().next_back().map_or(0, |number| number + 1);
    let parameters = (0..=last).map(|number| {
        let name = format!("{kernel}_param_{number}");
        let end = if number == last { ')' } else { ',' };
        match loads.get(&number) {
            None => format!("\t.param .b8 {name}[0]{end}"),
            Some(Loads { only_type: Some(ty), .. }) => format!("\t.param .{ty} {name}{end}"),
            Some(Loads { end: size, align, .. }) => {
                format!(
                    "\t.param .align {align} .b8 {name}[{}]{end}",
                    size.next_multiple_of(*align)
                )
            }
        }
    });
    Ok(std::iter::once(format!(".visible .entry {kernel}(")).chain(parameters).collect())
}

impl<'a> Row<'a> {
    /// What an `ld` with a constant offset reads.
    fn load(&self) -> Option<Loads<'a>> {
        let ty = *self.modifiers.last().filter(|_| self.opcode == "ld")?;
        let bits: u8 = ty.get(1..)?.parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))?;
        let lanes =
            self.modifiers.iter().find_map(|word| word.strip_prefix('v')?.parse::<u8>().ok());
        let offset: u32 = match self.address() {
            [_, (Token::Plus, _), (Token::Number, offset), ..] => offset.parse().ok()?,
            _ => 0,
        };
        let size = (u64::from(bits / 8) * u64::from(lanes.unwrap_or(1))).next_power_of_two();
        let only_type = Some(ty).filter(|_| offset == 0 && lanes.is_none());
        Some(Loads { only_type, end: u64::from(offset) + size, align: size })
    }
}

/// What each name is used as: a state space, `texref` or `surfref`. It is followed back from the
/// accesses, through the arithmetic on addresses.
fn kinds<'a>(trace: &Trace<'a>) -> BTreeMap<&'a str, &'a str> {
    let mut sources = BTreeMap::<&str, Vec<&str>>::new();
    let mut pending = Vec::new();
    for row in trace.rows.values() {
        let space = row.modifiers.iter().find(|word| SPACES.iter().any(|(s, _)| s == *word));
        let kind = match row.opcode {
            "tex" | "tld4" | "txq" => Some("texref"),
            "suld" | "sust" | "sured" | "suq" => Some("surfref"),
            _ => space.copied(),
        };
        let used =
            if row.opcode == "cvta" { row.names().nth(1) } else { words(row.address()).next() };
        pending.extend(used.zip(kind));
        let mut names = row.names();
        if let ("mov" | "add" | "sub" | "mad" | "cvt" | "selp" | "or" | "and", Some(result)) =
            (row.opcode, names.next())
        {
            sources.entry(result).or_default().extend(names);
        }
    }
    let mut kinds = BTreeMap::new();
    while let Some((name, kind)) = pending.pop() {
        kinds.entry(name).or_insert(kind);
        pending.extend(sources.remove(name).into_iter().flatten().map(|source| (source, kind)));
    }
    kinds
}
