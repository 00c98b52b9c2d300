//! PTX text to a syntax tree.
//!
//! The parser descends by hand with one token of lookahead, and stops at the first error. Scopes
//! are counted, not entered, and whatever does recurse is bounded by [`crate::limits`].

pub(crate) mod ast;
mod constant;
mod cursor;
mod function;
mod operand;
#[cfg(test)]
mod tests;
pub(crate) mod token;
mod unit;
mod variable;

use crate::error::{Diagnostic, Problem, Span};
use crate::limits;

/// Parses one translation unit, whose first byte is at position `base`.
pub(crate) fn parse(text: &str, base: u32) -> Result<ast::Unit, Diagnostic> {
    if u64::from(base) + text.len() as u64 > limits::TEXT_BYTES {
        let problem = Problem::too_large("the size of the PTX in bytes", limits::TEXT_BYTES);
        return Err(problem.at(Span { start: base, end: base }));
    }
    cursor::Parser::new(text, base).unit()
}

/// The number in a target's name: 90 for `sm_90a`.
pub(crate) fn arch_number(target: &str) -> Option<u32> {
    let rest = target.strip_prefix("sm_").or_else(|| target.strip_prefix("compute_"))?;
    rest.trim_end_matches(|c: char| c.is_ascii_lowercase()).parse().ok()
}
