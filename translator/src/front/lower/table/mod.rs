//! The instruction table. A row says which modifiers and how many operands a form takes, and
//! whatever matches no row is refused by name.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::inst::full_name;
use super::{Inst, Lowering, Modifier, Opcode, Type, instructions};
use crate::Problem;
use crate::error::Diagnostic;
use crate::front::syntax::ast::{Instruction, Name};

#[cfg(test)]
mod tests;

type Meaning = for<'a> fn(&mut Lowering<'a, '_>, &Inst<'a>);

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) opcode: &'static str,
    pub(crate) modifiers: &'static str,
    operands: (usize, usize),
    pub(super) meaning: Meaning,
    /// Whether lanes whose guard is false run `meaning` too, which must then heed the guard.
    pub(super) takes_guard: bool,
}

/// One form of an instruction, or of several: `add|sub`.
///
/// `modifiers` is a list of groups: `a|b` needs one of the two, and `[a|b]` allows one. They may be
/// written in any order, but for types and layouts. `$name` stands for a set in [`SETS`].
/// `operands` leaves out the cache policy that `.L2::cache_hint` adds.
pub(crate) const fn row(
    opcode: &'static str,
    modifiers: &'static str,
    operands: usize,
    meaning: Meaning,
) -> Row {
    Row { opcode, modifiers, operands: (operands, operands), meaning, takes_guard: false }
}

impl Row {
    /// Allows further operands, up to this many in all.
    pub(crate) const fn up_to(self, operands: usize) -> Row {
        Row { operands: (self.operands.0, operands), ..self }
    }

    pub(crate) const fn taking_guard(self) -> Row {
        Row { takes_guard: true, ..self }
    }
}

/// Names for sets of modifiers that many rows share.
pub(crate) const SETS: &[(&str, &str)] = &[
    ("scope", "cta|cluster|gpu|sys"),
    ("shared", "shared|shared::cta|shared::cluster"),
    (
        "space",
        "global|const|local|param|param::entry|param::func|shared|shared::cta|shared::cluster",
    ),
    ("data", "b8|b16|b32|b64|b128|u8|u16|u32|u64|s8|s16|s32|s64|f16|f16x2|f32|f64"),
    ("l1", "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate"),
    ("l2", "L2::evict_normal|L2::evict_unchanged|L2::evict_first|L2::evict_last"),
    ("int", "u8|u16|u32|u64|s8|s16|s32|s64"),
    ("small", "e4m3x2|e5m2x2|e2m3x2|e3m2x2|e2m1x2"),
    ("narrow", "e4m3|e5m2|e3m2|e2m3|e2m1"),
    ("rank", "1d|2d|3d|4d|5d"),
    ("sp", "sp|sp::ordered_metadata"),
    (
        "collector",
        "collector::a::fill|collector::a::use|collector::a::lastuse|collector::a::discard",
    ),
    ("rnd", "rn|rz|rm|rp"),
    ("irnd", "rni|rzi|rmi|rpi"),
    ("order", "eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan"),
    ("prefetch", "L2::64B|L2::128B|L2::256B"),
];

/// What a word after a dot is.
#[derive(Clone, Copy)]
enum Word {
    Modifier(Modifier),
    Type(Type),
}

impl Word {
    fn in_row(text: &str) -> Self {
        let word =
            Type::named(text).map(Self::Type).or_else(|| Modifier::named(text).map(Self::Modifier));
        word.unwrap_or_else(|| panic!("a row has the unknown modifier `{text}`"))
    }
}

struct Form {
    row: &'static Row,
    opcode: Opcode,
    /// For each modifier, what it is, and a bit for each group that has it.
    words: FxHashMap<&'static str, (Word, u32)>,
    required: u32,
}

static FORMS: LazyLock<FxHashMap<&str, Vec<Form>>> = LazyLock::new(|| {
    let mut forms: FxHashMap<&str, Vec<Form>> = FxHashMap::default();
    for row in instructions::GROUPS.iter().flat_map(|(_, rows)| *rows) {
        for opcode in row.opcode.split('|') {
            forms.entry(opcode).or_default().push(Form::new(row, opcode));
        }
    }
    forms
});

/// The words of a group, with its sets spelt out.
pub(super) fn choices(group: &'static str) -> impl Iterator<Item = &'static str> {
    let spelt_out = |choice: &'static str| {
        let set = choice.strip_prefix('$').and_then(|name| SETS.iter().find(|set| set.0 == name));
        set.map_or(choice, |set| set.1).split('|')
    };
    group.trim_matches(['[', ']']).split('|').flat_map(spelt_out)
}

/// How far a form is from fitting. Later variants, and later modifiers, are nearer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Misfit {
    /// How many modifiers fit, and the first that does not.
    Modifier(usize, usize),
    /// How many required groups are filled, and the first that is not.
    Missing(std::cmp::Reverse<u32>, u32),
    Operands,
}

impl Form {
    fn new(row: &'static Row, opcode: &str) -> Self {
        let opcode = Opcode::named(opcode)
            .unwrap_or_else(|| panic!("a row has the unknown opcode `{opcode}`"));
        let mut form = Self { row, opcode, words: FxHashMap::default(), required: 0 };
        for (index, group) in row.modifiers.split_whitespace().enumerate() {
            form.required |= u32::from(!group.starts_with('[')) << index;
            for choice in choices(group) {
                form.words.entry(choice).or_insert_with(|| (Word::in_row(choice), 0)).1 |=
                    1 << index;
            }
        }
        form
    }

    /// In the shapes of `wgmma`, rows write `N` for any multiple of 8 up to 256.
    fn word(&self, text: &str) -> Option<&(Word, u32)> {
        self.words.get(text).or_else(|| {
            let (n, k) = text.strip_prefix("m64n")?.split_once('k')?;
            n.parse().ok().filter(|n: &u32| n.is_multiple_of(8) && (8..=256).contains(n))?;
            self.words.get(&*format!("m64nNk{k}"))
        })
    }

    /// With `quick`, gives up at the first modifier that does not fit.
    fn fit(&self, instruction: &Instruction, quick: bool) -> Result<(), Misfit> {
        let mut filled = 0u32;
        // Types keep their order, and so do layouts: each closes the groups before its own.
        let mut closed = [0u32; 2];
        let (mut fitting, mut stray) = (0, None);
        for (index, Name { text, .. }) in instruction.modifiers.iter().enumerate() {
            let (groups, order) = match self.word(text) {
                Some(&(Word::Type(_), groups)) => (groups, Some(0)),
                Some(&(Word::Modifier(Modifier::Row | Modifier::Col), groups)) => (groups, Some(1)),
                Some(&(Word::Modifier(_), groups)) => (groups, None),
                None => (0, None),
            };
            let open = groups & !filled & !order.map_or(0, |order| closed[order]);
            let group = open & open.wrapping_neg();
            if group == 0 {
                stray.get_or_insert(index);
                if quick {
                    break;
                }
                continue;
            }
            (filled, fitting) = (filled | group, fitting + 1);
            if let Some(order) = order {
                closed[order] = group - 1;
            }
        }
        let missing = self.required & !filled;
        match stray {
            Some(index) => Err(Misfit::Modifier(fitting, index)),
            None if missing != 0 => Err(Misfit::Missing(
                std::cmp::Reverse(missing.count_ones()),
                missing.trailing_zeros(),
            )),
            None if !self.takes_operands_of(instruction) => Err(Misfit::Operands),
            None => Ok(()),
        }
    }

    /// The least and the most operands, with the one that `.L2::cache_hint` adds.
    fn operand_counts(&self, instruction: &Instruction) -> (usize, usize) {
        let hint = Modifier::L2CacheHint.text();
        let has_policy = instruction.modifiers.iter().any(|modifier| modifier.text == hint);
        (self.row.operands.0, self.row.operands.1 + usize::from(has_policy))
    }

    fn takes_operands_of(&self, instruction: &Instruction) -> bool {
        let (least, most) = self.operand_counts(instruction);
        (least..=most).contains(&instruction.operands.len())
    }

    /// For an instruction that fits.
    fn read<'a>(&self, instruction: &'a Instruction) -> Inst<'a> {
        let mut inst = Inst {
            syntax: instruction,
            opcode: self.opcode,
            modifiers: Default::default(),
            types: Default::default(),
            operands: &instruction.operands,
            cache_policy: None,
        };
        for modifier in &instruction.modifiers {
            match self.word(&modifier.text).expect("the instruction fits").0 {
                Word::Modifier(modifier) => inst.modifiers.push(modifier),
                Word::Type(ty) => inst.types.push(ty),
            }
        }
        if inst.has(Modifier::L2CacheHint) && inst.operands.len() > self.row.operands.0 {
            inst.cache_policy = inst.operands.split_off_last();
        }
        inst
    }

    fn explain(&self, instruction: &Instruction, misfit: Misfit) -> Diagnostic {
        let name = full_name(instruction);
        match misfit {
            Misfit::Modifier(_, index) => {
                let Name { text, span } = &instruction.modifiers[index];
                let advice = format!(
                    "no form of `{}` has `.{text}` with these modifiers",
                    instruction.opcode.text
                );
                Problem::unsupported(name, Some(&advice)).at(*span)
            }
            Misfit::Missing(_, group) => {
                let group =
                    self.row.modifiers.split_whitespace().nth(group as usize).unwrap_or_default();
                let wanted: Vec<String> =
                    choices(group).map(|choice| format!("`.{choice}`")).collect();
                Problem::invalid(format!("`{name}` needs a modifier: {}", wanted.join(", ")))
                    .at(instruction.span())
            }
            Misfit::Operands => {
                let wanted = match self.operand_counts(instruction) {
                    (least, most) if least == most => least.to_string(),
                    (least, most) => format!("{least} to {most}"),
                };
                let found = instruction.operands.len();
                Problem::invalid(format!("`{name}` takes {wanted} operands, not {found}"))
                    .at(instruction.span())
            }
        }
    }
}

pub(super) fn find(instruction: &Instruction) -> Result<(&'static Row, Inst<'_>), Diagnostic> {
    let forms = FORMS.get(&*instruction.opcode.text).map_or(&[][..], Vec::as_slice);
    if let Some(form) = forms.iter().find(|form| form.fit(instruction, true).is_ok()) {
        return Ok((form.row, form.read(instruction)));
    }
    let name = full_name(instruction);
    if let Some(advice) = instructions::advice_for(instruction) {
        return Err(Problem::unsupported(name, Some(advice)).at(instruction.span()));
    }
    let misfits =
        forms.iter().rev().filter_map(|form| Some((form.fit(instruction, false).err()?, form)));
    Err(match misfits.max_by(|a, b| a.0.cmp(&b.0)) {
        Some((misfit, form)) => form.explain(instruction, misfit),
        None => {
            Problem::unsupported(name, Some("no such instruction is known")).at(instruction.span())
        }
    })
}
