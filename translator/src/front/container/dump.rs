//! The output of `cuobjdump -ptx`: the entries of fatbins as text, each below a heading.

use std::collections::BTreeSet;

use logos::Logos;

use super::found::Found;
use super::text;
use crate::Source;
use crate::front::syntax;
use crate::front::syntax::token::Token;

/// A heading's kind, and what stands below it.
struct Entry<'a> {
    is_ptx: bool,
    first_line: u32,
    text: &'a str,
}

/// One PTX entry.
struct Alternative {
    arch: u32,
    source: Source,
}

fn is_heading(line: &str) -> bool {
    line.starts_with("Fatbin ") && line.trim_end().ends_with(" code:")
}

/// The line above the entries of an archive's member.
fn is_member(line: &str) -> bool {
    line.starts_with("member ") && line.trim_end().ends_with(':')
}

pub(super) fn is_dump(text: &str) -> bool {
    text.lines().any(is_heading)
}

fn entries(text: &str) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    let (mut position, mut start) = (0, None);
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        position += line.len();
        if is_heading(line) {
            entries.push(Entry { is_ptx: line.contains("ptx"), first_line: number + 1, text: "" });
            start = Some(position);
        } else if is_member(line) {
            start = None;
        } else if let (Some(start), Some(entry)) = (start, entries.last_mut()) {
            entry.text = &text[start..position];
        }
    }
    entries
}

/// The dump does not show where one fatbin ends. Entries in a row are taken for alternatives of one
/// unit while their targets differ and they have a kernel in common, or none at all.
pub(super) fn read(text: &str, found: &mut Found) {
    let mut alternatives = Vec::new();
    let mut targets = BTreeSet::new();
    let mut unit_kernels = BTreeSet::new();
    for entry in entries(text) {
        if !entry.is_ptx {
            let arch = entry.text.lines().find_map(|line| line.strip_prefix("arch = "));
            found.machine_archs.extend(arch.and_then(|arch| syntax::arch_number(arch.trim())));
            continue;
        }
        let start = text::versions(entry.text.as_bytes()).next().unwrap_or(0);
        let (above, ptx) = entry.text.split_at(start);
        let target = text::target(ptx).unwrap_or_default();
        let kernels = kernel_names(ptx);
        let is_related = kernels == unit_kernels || !kernels.is_disjoint(&unit_kernels);
        if targets.contains(target) || !is_related {
            add(std::mem::take(&mut alternatives), found);
            targets.clear();
        }
        targets.insert(target);
        unit_kernels = kernels;
        let first_line = entry.first_line + text::line_breaks(above.as_bytes());
        let source = Source { first_line, ..Source::new(found.name, ptx) };
        alternatives.push(Alternative { arch: syntax::arch_number(target).unwrap_or(0), source });
    }
    add(alternatives, found);
}

fn add(mut alternatives: Vec<Alternative>, found: &mut Found) {
    if !alternatives.is_empty() {
        let chosen = found.choose(alternatives.iter().map(|alternative| alternative.arch));
        alternatives.retain(|alternative| Some(alternative.arch) == chosen);
        found.add(alternatives.into_iter().map(|alternative| alternative.source).collect());
    }
}

fn kernel_names(ptx: &str) -> BTreeSet<&str> {
    let name_after = |rest| {
        let mut lexer = Token::lexer(rest);
        (Token::next(&mut lexer) == Token::Word).then(|| lexer.slice())
    };
    ptx.split(".entry").skip(1).filter_map(name_after).collect()
}
