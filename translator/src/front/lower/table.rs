//! The instruction table. A row says which modifiers and how many operands a form takes, and
//! whatever matches no row is refused by name.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Lowering, Type, instructions};
use crate::Problem;
use crate::error::Diagnostic;
use crate::front::syntax::ast::{Instruction, Name, Operand};

type Meaning = for<'a> fn(&mut Lowering<'a, '_>, &Inst<'a>);

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) opcode: &'static str,
    pub(crate) modifiers: &'static str,
    operands: (usize, usize),
    meaning: Meaning,
}

/// One form of an instruction, or of several: `add|sub`.
///
/// `modifiers` is a list of groups: `a|b` needs one of the two, and `[a|b]` allows one. They may be
/// written in any order, but for types and layouts. `$name` stands for a set in [`SETS`].
pub(crate) const fn row(
    opcode: &'static str,
    modifiers: &'static str,
    operands: usize,
    meaning: Meaning,
) -> Row {
    Row { opcode, modifiers, operands: (operands, operands), meaning }
}

impl Row {
    /// Allows further operands, up to this many in all.
    pub(crate) const fn up_to(self, operands: usize) -> Row {
        Row { operands: (self.operands.0, operands), ..self }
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
    ("rnd", "rn|rz|rm|rp"),
    ("irnd", "rni|rzi|rmi|rpi"),
    ("order", "eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan"),
    ("prefetch", "L2::64B|L2::128B|L2::256B"),
];

/// An instruction that matched a row.
pub(crate) struct Inst<'a> {
    pub(crate) syntax: &'a Instruction,
    pub(crate) operands: &'a [Operand],
    /// The type modifiers, in the order written.
    pub(crate) types: SmallVec<[Type; 4]>,
}

impl<'a> Inst<'a> {
    pub(crate) fn opcode(&self) -> &'a str {
        &self.syntax.opcode.text
    }

    /// In the order written.
    pub(crate) fn modifiers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.syntax.modifiers.iter().map(|modifier| &*modifier.text)
    }

    pub(crate) fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|written| written == modifier)
    }

    /// What goes with the first of these modifiers that the instruction has.
    pub(crate) fn choose<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(modifier, _)| self.has(modifier)).map(|&(_, choice)| choice)
    }

    /// The first type modifier.
    pub(crate) fn ty(&self) -> Type {
        self.types[0]
    }

    /// The elements in its vector: 1 without `.v2`, `.v4` or `.v8`.
    pub(crate) fn lanes(&self) -> usize {
        self.choose(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    /// The opcode and modifiers.
    pub(crate) fn name(&self) -> String {
        full_name(self.syntax)
    }
}

pub(super) fn full_name(instruction: &Instruction) -> String {
    let words = std::iter::once(&instruction.opcode).chain(&instruction.modifiers);
    words.map(|word| &*word.text).collect::<Vec<_>>().join(".")
}

struct Form {
    row: &'static Row,
    /// For each modifier, a bit for each group that has it.
    groups_of: FxHashMap<&'static str, u32>,
    required: u32,
}

static FORMS: LazyLock<FxHashMap<&str, Vec<Form>>> = LazyLock::new(|| {
    let mut forms: FxHashMap<&str, Vec<Form>> = FxHashMap::default();
    for row in instructions::GROUPS.iter().flat_map(|(_, rows)| *rows) {
        for opcode in row.opcode.split('|') {
            forms.entry(opcode).or_default().push(Form::new(row));
        }
    }
    forms
});

fn choices(group: &'static str) -> impl Iterator<Item = &'static str> {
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
    fn new(row: &'static Row) -> Self {
        let mut form = Self { row, groups_of: FxHashMap::default(), required: 0 };
        for (index, group) in row.modifiers.split_whitespace().enumerate() {
            form.required |= u32::from(!group.starts_with('[')) << index;
            for choice in choices(group) {
                *form.groups_of.entry(choice).or_default() |= 1 << index;
            }
        }
        form
    }

    /// With `quick`, gives up at the first modifier that does not fit.
    fn fit(&self, instruction: &Instruction, quick: bool) -> Result<(), Misfit> {
        let mut filled = 0u32;
        // Types keep their order, and so do layouts: each closes the groups before its own.
        let mut closed = [0u32; 2];
        let (mut fitting, mut stray) = (0, None);
        for (index, Name { text, .. }) in instruction.modifiers.iter().enumerate() {
            let groups = self.groups_of.get(&**text).copied().unwrap_or(0);
            let order = match &**text {
                _ if groups == 0 => None,
                "row" | "col" => Some(1),
                name => Type::named(name).map(|_| 0),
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
        let (least, most) = self.row.operands;
        match stray {
            Some(index) => Err(Misfit::Modifier(fitting, index)),
            None if missing != 0 => Err(Misfit::Missing(
                std::cmp::Reverse(missing.count_ones()),
                missing.trailing_zeros(),
            )),
            None if !(least..=most).contains(&instruction.operands.len()) => Err(Misfit::Operands),
            None => Ok(()),
        }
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
                let wanted = match self.row.operands {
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

pub(super) fn find(instruction: &Instruction) -> Result<(Meaning, Inst<'_>), Diagnostic> {
    let forms = FORMS.get(&*instruction.opcode.text).map_or(&[][..], Vec::as_slice);
    if let Some(form) = forms.iter().find(|form| form.fit(instruction, true).is_ok()) {
        let types = instruction
            .modifiers
            .iter()
            .filter_map(|modifier| Type::named(&modifier.text))
            .collect();
        return Ok((
            form.row.meaning,
            Inst { syntax: instruction, operands: &instruction.operands, types },
        ));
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
