//! An instruction that has matched a row, as its meaning sees it.

use smallvec::SmallVec;

use super::{Modifier, Opcode, Type};
use crate::front::syntax::ast::{Instruction, Operand};

pub(crate) struct Inst<'a> {
    pub(crate) syntax: &'a Instruction,
    pub(crate) opcode: Opcode,
    /// All but the types, in the order written.
    pub(crate) modifiers: SmallVec<[Modifier; 8]>,
    /// In the order written.
    pub(crate) types: SmallVec<[Type; 4]>,
    /// All but the cache policy.
    pub(crate) operands: &'a [Operand],
    /// The last operand, which `.L2::cache_hint` adds. It bears on speed alone.
    pub(super) cache_policy: Option<&'a Operand>,
}

impl Inst<'_> {
    pub(crate) fn has(&self, modifier: Modifier) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub(crate) fn has_any(&self, modifiers: &[Modifier]) -> bool {
        modifiers.iter().any(|&modifier| self.has(modifier))
    }

    /// What goes with the first of these modifiers that the instruction has, for a group that its
    /// row makes optional.
    pub(crate) fn choose<T: Copy>(&self, choices: &[(Modifier, T)]) -> Option<T> {
        choices.iter().find(|&&(modifier, _)| self.has(modifier)).map(|&(_, choice)| choice)
    }

    /// As [`Self::choose`], for a group that the row requires.
    pub(crate) fn pick<T: Copy>(&self, choices: &[(Modifier, T)]) -> T {
        self.choose(choices).unwrap_or_else(|| self.outside_its_row())
    }

    /// Which of these modifiers, one of which the row requires, the instruction has.
    pub(crate) fn which(&self, group: &[Modifier]) -> Modifier {
        let found = group.iter().copied().find(|&modifier| self.has(modifier));
        found.unwrap_or_else(|| self.outside_its_row())
    }

    /// For a case that the row rules out. A test lowers every word of every row, so that no input
    /// can come here.
    pub(crate) fn outside_its_row(&self) -> ! {
        unreachable!("the row of `{}` admits what its meaning does not handle", self.name())
    }

    /// The first type modifier.
    pub(crate) fn ty(&self) -> Type {
        self.types[0]
    }

    /// The elements in its vector: 1 without `.v2`, `.v4` or `.v8`.
    pub(crate) fn lanes(&self) -> usize {
        self.choose(&[(Modifier::V2, 2), (Modifier::V4, 4), (Modifier::V8, 8)]).unwrap_or(1)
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
