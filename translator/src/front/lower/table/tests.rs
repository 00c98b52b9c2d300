//! Checks the rows against the words, and against their meanings.

use std::collections::HashSet;
use std::fmt::Write;

use super::{FORMS, Form, Modifier, Opcode, Word, choices, find};
use crate::front::syntax::ast::{Item, Statement};
use crate::{Module, Source};

#[test]
fn the_rows_use_every_word_and_no_other() {
    let forms = || FORMS.values().flatten();
    let opcodes: HashSet<_> = forms().map(|form| form.opcode).collect();
    let modifiers: HashSet<_> = forms()
        .flat_map(|form| form.words.values())
        .filter_map(|(word, _)| match word {
            Word::Modifier(modifier) => Some(*modifier),
            Word::Type(_) => None,
        })
        .collect();
    assert_eq!(opcodes, Opcode::ALL.iter().copied().collect());
    assert_eq!(modifiers, Modifier::ALL.iter().copied().collect());
}

/// The form with each of its words in turn, beside the first word of each other required group.
fn spellings(form: &Form) -> Vec<String> {
    let groups: Vec<_> = form.row.modifiers.split_whitespace().collect();
    let first = |group: &&'static str| choices(group).next().filter(|_| !group.starts_with('['));
    let plain: Vec<_> = groups.iter().map(first).collect();
    let mut all = vec![plain.clone()];
    for (index, group) in groups.iter().enumerate() {
        for choice in choices(group) {
            all.push(plain.clone());
            all.last_mut().unwrap()[index] = Some(choice);
        }
    }
    let spell = |words: Vec<Option<&str>>| {
        words
            .into_iter()
            .flatten()
            .fold(form.opcode.text().to_owned(), |name, word| name + "." + word)
    };
    all.into_iter().map(spell).collect()
}

/// A meaning goes on past a bad operand, so any operands lead it to its choices among modifiers.
#[test]
fn every_word_of_every_row_has_a_meaning() {
    let mut text = String::from(".version 9.0\n.target sm_90\n.address_size 64\n.entry k() {\n");
    for form in FORMS.values().flatten() {
        let operands = vec!["[t, {x}]"; form.row.operands.0].join(", ");
        spellings(form).iter().for_each(|name| writeln!(text, "{name} {operands};").unwrap());
    }
    let module = Module::link([Source::new("rows.ptx", text + "}")]).unwrap();
    let Item::Function(kernel) = &module.0.program.units[0].items[0] else { panic!("no kernel") };
    for statement in kernel.body.iter().flatten() {
        let Statement::Instruction(instruction) = statement else { continue };
        assert!(find(instruction).is_ok(), "{instruction:?}");
    }
    assert!(!module.refusals("k").is_empty());
}
