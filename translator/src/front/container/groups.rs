//! Which translation units need each other.

use std::collections::BTreeMap;

use logos::Logos;
use memchr::memmem;

use crate::Source;
use crate::front::syntax::token::Token;

/// Splits units into the sets that must be linked together, each a list of indices in order.
///
/// The units of a library are nearly always complete in themselves. Linking each set alone keeps
/// their names apart, and a unit that is refused then blocks no other.
pub fn link_groups(units: &[Source]) -> Vec<Vec<usize>> {
    let mut users = BTreeMap::<&str, Vec<usize>>::new();
    for (index, unit) in units.iter().enumerate() {
        for name in names_after(&unit.text, ".extern") {
            users.entry(name).or_default().push(index);
        }
    }
    let mut leaders: Vec<usize> = (0..units.len()).collect();
    for (index, unit) in units.iter().enumerate().filter(|_| !users.is_empty()) {
        let exported = [".visible", ".weak", ".common"].map(|word| names_after(&unit.text, word));
        for &user in exported.into_iter().flatten().filter_map(|name| users.get(name)).flatten() {
            let (a, b) = (leader(&mut leaders, index), leader(&mut leaders, user));
            leaders[a.max(b)] = a.min(b);
        }
    }
    let mut groups = BTreeMap::<usize, Vec<usize>>::new();
    for index in 0..units.len() {
        groups.entry(leader(&mut leaders, index)).or_default().push(index);
    }
    groups.into_values().collect()
}

/// The names of a unit's kernels, found without parsing it. A comment can add a name that is none.
pub fn kernel_names(unit: &Source) -> impl Iterator<Item = &str> {
    names_after(&unit.text, ".entry")
}

fn leader(leaders: &mut [usize], mut index: usize) -> usize {
    while leaders[index] != index {
        leaders[index] = leaders[leaders[index]];
        index = leaders[index];
    }
    index
}

/// The names that are declared with a directive: each is the first word outside parentheses.
fn names_after<'a>(text: &'a str, directive: &'a str) -> impl Iterator<Item = &'a str> {
    // A library has hundreds of megabytes of text, which the standard library searches slowly.
    memmem::find_iter(text.as_bytes(), directive).filter_map(move |start| {
        let declaration = &text[start + directive.len()..];

        let mut lexer = Token::lexer(declaration);
        let mut depth = 0;
        loop {
            match Token::next(&mut lexer) {
                Token::OpenParen => depth += 1,
                Token::CloseParen => depth -= 1,
                Token::Word if depth == 0 => return Some(lexer.slice()),
                Token::Dotted if lexer.slice() == directive => return None,
                Token::End | Token::Semicolon => return None,
                _ => {}
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_grouped_by_what_they_import() {
        let units = [
            ".extern .func (.param .b32 result) f(); .weak .global .u32 shared_by_none;",
            ".extern .func (.param .b32 result) vprintf(); .weak .global .u32 shared_by_none;",
            ".visible .global .align 4 .u32 x;",
            ".extern .global .u32 x; .visible .func (.param .b32 result) f() {}",
        ];
        assert_eq!(link_groups(&units.map(|text| Source::new("", text))), [vec![0, 2, 3], vec![1]]);
    }
}
