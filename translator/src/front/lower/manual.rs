//! Keeps `docs/instructions.md` the same as the instruction table.

use std::fmt::Write;

use super::instructions::GROUPS;
use super::table::SETS;

const INTRODUCTION: &str = "\
# Instructions

Every form that is translated. Any other is refused by name, and `ptx2spv inspect` lists all that a
file has. The page is generated from the instruction table: `UPDATE_DOCS=1 cargo test manual`.

A form is an opcode and groups of modifiers. It takes one of `a|b`, and at most one of `[a|b]`.
Modifiers may come in any order, but for types and layouts. These names stand for sets:

";

fn page() -> Result<String, std::fmt::Error> {
    let mut page = format!("{INTRODUCTION}```text\n");
    for (name, set) in SETS {
        writeln!(page, "${name:<9}{set}")?;
    }
    for (heading, rows) in GROUPS {
        writeln!(page, "```\n\n## {heading}\n\n```text")?;
        let mut lines: Vec<String> =
            rows.iter().map(|row| format!("{:<12} {}", row.opcode, row.modifiers)).collect();
        lines.dedup();
        lines.iter().try_for_each(|line| writeln!(page, "{}", line.trim_end()))?;
    }
    Ok(page + "```\n")
}

#[test]
fn the_manual_lists_the_table() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/instructions.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, page().unwrap()).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == page().unwrap();
    assert!(
        is_current,
        "docs/instructions.md is out of date: run `UPDATE_DOCS=1 cargo test manual`"
    );
}
