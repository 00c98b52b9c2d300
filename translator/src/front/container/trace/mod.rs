//! Rebuilds a kernel from a GPGPU-Sim trace, whose rows are `LINE instruction`.
//!
//! Each instruction keeps its line's number. A trace has neither declarations nor labels, so both
//! are inferred, and every way into code that never ran ends in `trap`.

mod declarations;
mod labels;

use std::collections::{BTreeMap, BTreeSet};

use logos::Logos;

use self::labels::Labels;
use crate::front::syntax::token::Token;
use crate::{Error, Location, Problem, Source, limits};

/// The most lines that nvcc leaves between two instructions: an empty one and a label.
const LABEL_GAP: u32 = 2;

/// One instruction that ran.
struct Row<'a> {
    /// Its line in the PTX.
    line: u32,
    text: &'a str,
    /// `@%p1` or `@!%p1`, or nothing.
    guard: &'a str,
    opcode: &'a str,
    modifiers: Vec<&'a str>,
    operands: Vec<(Token, &'a str)>,
}

impl<'a> Row<'a> {
    fn new(line: u32, text: &'a str) -> Self {
        let mut lexer = Token::lexer(text);
        if text.starts_with('@') {
            while !matches!(Token::next(&mut lexer), Token::Word | Token::End) {}
        }
        let guard = &text[..lexer.span().end];
        let mut tokens = std::iter::from_fn(|| {
            Some((Token::next(&mut lexer), lexer.slice())).filter(|(token, _)| *token != Token::End)
        })
        .peekable();
        let opcode = tokens.next().map_or("", |(_, text)| text);
        let modifiers = std::iter::from_fn(|| tokens.next_if(|(token, _)| *token == Token::Dotted));
        let modifiers = modifiers.map(|(_, text)| &text[1..]).collect();
        Self { line, text, guard, opcode, modifiers, operands: tokens.collect() }
    }

    /// The label that it branches to.
    fn target(&self) -> Option<&'a str> {
        self.operands.first().filter(|_| self.opcode == "bra").map(|&(_, label)| label)
    }

    fn transfers_control(&self) -> bool {
        matches!(self.opcode, "bra" | "ret" | "exit" | "trap")
    }
}

/// The rows by line, and which lines ran right after which.
#[derive(Default)]
struct Trace<'a> {
    rows: BTreeMap<u32, Row<'a>>,
    steps: BTreeSet<(u32, u32)>,
}

fn split_row(row: &str) -> Option<(u64, &str)> {
    let (line, text) = row.trim().split_once([' ', '\t'])?;
    Some((line.parse().ok()?, text.trim())).filter(|_| text.ends_with(';'))
}

pub(super) fn is_trace(text: &str) -> bool {
    text.lines().filter(|line| !line.trim().is_empty()).take(2).any(|row| split_row(row).is_some())
}

pub(super) fn rebuild(name: &str, text: &str) -> Result<Source, Error> {
    let mut trace = Trace::default();
    let mut previous = None;
    // `is_trace` lets one title stand above the rows.
    let rows = text.lines().zip(1..).skip_while(|(row, _)| split_row(row).is_none());
    for (row, number) in rows.filter(|(row, _)| !row.trim().is_empty()) {
        let line = trace.add(row).map_err(|problem| {
            let width = row.chars().count() as u32;
            let location = Location { line: number, column: 1, width, text: row.to_owned() };
            Error::new(name, Some(location), problem)
        })?;
        trace.steps.extend(previous.replace(line).map(|previous| (previous, line)));
    }
    trace.source(name).map_err(|problem| Error::new(name, None, problem))
}

impl<'a> Trace<'a> {
    /// Records a row, and gives its line.
    fn add(&mut self, row: &'a str) -> Result<u32, Problem> {
        let (line, text) = split_row(row)
            .filter(|&(line, _)| line > 0)
            .ok_or_else(|| Problem::invalid("a trace's row must be `LINE instruction;`"))?;
        if line > limits::TRACE_LINE {
            return Err(Problem::too_large("the line's number", limits::TRACE_LINE));
        }
        let line = line as u32;
        let known = self.rows.entry(line).or_insert_with(|| Row::new(line, text));
        if !known
            .text
            .split_whitespace()
            .flat_map(str::chars)
            .eq(text.split_whitespace().flat_map(str::chars))
        {
            return Err(Problem::invalid(format!("line {line} was `{}` before", known.text)));
        }
        if matches!(known.opcode, "call" | "brx") {
            return Err(Problem::unsupported(
                known.opcode,
                Some("a trace does not show its target"),
            ));
        }
        Ok(line)
    }

    fn source(&self, name: &str) -> Result<Source, Problem> {
        let labels = Labels::place(self)?;
        let mut warnings =
            vec!["rebuilt from a trace: paths that never ran are missing, and trap".to_owned()];
        warnings.extend(labels.warning());
        let header = declarations::header(self, &mut warnings)?;
        let first_row = self.rows.keys().next().map_or(1, |&line| line);
        let (first_line, mut text) = match first_row.checked_sub(header.len() as u32) {
            Some(line) if line > 0 => (line, header.join("\n") + "\n"),
            _ => (first_row, header.join(" ")),
        };
        let mut rows = self.rows.values().peekable();
        while let Some(row) = rows.next() {
            text += &labels.at(row.line);
            match row.target().filter(|label| !labels.is_placed(label)) {
                Some(label) => text += &format!("\t{} trap; // {label} never ran\n", row.guard),
                None => text += &format!("\t{}\n", row.text),
            }
            let next = rows.peek().map(|next| next.line);
            if self.runs_off(row, next) {
                text += "\ttrap; // this line never ran";
            }
            text += &"\n".repeat(next.map_or(1, |next| next - row.line - 1) as usize);
        }
        text += "}\n";
        Ok(Source { first_line, warnings, ..Source::new(name, text) })
    }

    /// Whether a thread can go on from `row` into lines that are missing.
    fn runs_off(&self, row: &Row, next: Option<u32>) -> bool {
        let ends = row.transfers_control() && row.guard.is_empty();
        let seen = |next| !row.transfers_control() && self.steps.contains(&(row.line, next));
        !ends && next.is_none_or(|next| next - row.line - 1 > LABEL_GAP && !seen(next))
    }
}
