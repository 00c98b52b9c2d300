//! The patterns by which rules pick out forms of instructions.
//!
//! A pattern is the opcodes, and then groups that must all hold. `a|b` holds if the instruction has
//! either word, and `!a|b` if it has neither. A word is a modifier, a type, `to:type` for the first
//! type, `from:type` for the last, `#4` for the number of operands, or a `$set` of the table.

use rustc_hash::FxHashMap;

use crate::front::lower::{Inst, table};

pub(super) struct Rules<T: 'static>(FxHashMap<&'static str, Vec<(&'static str, &'static T)>>);

impl<T> Rules<T> {
    pub(super) fn new(rules: &'static [(&'static str, T)]) -> Self {
        let mut by_opcode: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (pattern, verdict) in rules {
            let (opcodes, groups) = pattern.split_once(' ').unwrap_or((pattern, ""));
            for opcode in opcodes.split('|') {
                by_opcode.entry(opcode).or_default().push((groups, verdict));
            }
        }
        Self(by_opcode)
    }

    /// The verdicts of the rules that match, in their order.
    pub(super) fn matching(&self, inst: &Inst) -> impl Iterator<Item = &'static T> {
        let holds = |group: &'static str| {
            table::choices(group.trim_start_matches('!')).any(|word| has(inst, word))
                != group.starts_with('!')
        };
        let rules = self.0.get(inst.opcode.text()).into_iter().flatten();
        rules
            .filter(move |(groups, _)| groups.split_whitespace().all(holds))
            .map(|&(_, verdict)| verdict)
    }

    /// Panics at a word that the instruction table lacks.
    #[cfg(test)]
    pub(super) fn assert_words_exist(&self) {
        use crate::front::lower::{Modifier, Opcode, Type};
        for (opcode, rules) in &self.0 {
            assert!(Opcode::named(opcode).is_some(), "{opcode}");
            let groups = rules.iter().flat_map(|(groups, _)| groups.split_whitespace());
            for word in groups.flat_map(|group| table::choices(group.trim_start_matches('!'))) {
                let ty = word.trim_start_matches("to:").trim_start_matches("from:");
                let is_count =
                    word.strip_prefix('#').is_some_and(|count| count.parse::<usize>().is_ok());
                assert!(
                    Modifier::named(word).is_some() || Type::named(ty).is_some() || is_count,
                    "{word}"
                );
            }
        }
    }
}

fn has(inst: &Inst, word: &str) -> bool {
    if let Some(name) = word.strip_prefix("to:") {
        inst.types.first().is_some_and(|ty| ty.name == name)
    } else if let Some(name) = word.strip_prefix("from:") {
        inst.types.last().is_some_and(|ty| ty.name == name)
    } else if let Some(count) = word.strip_prefix('#') {
        count.parse() == Ok(inst.syntax.operands.len())
    } else {
        inst.syntax.modifiers.iter().any(|modifier| modifier.text == word)
    }
}
