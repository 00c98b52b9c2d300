//! The names of one function body, in their nested scopes.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::front::link::{ItemId, Type};
use crate::front::syntax::ast::{Name, Variable};
use crate::ir::{Block, Slot};

/// What a name stands for.
#[derive(Clone, Copy)]
pub(crate) enum Binding<'a> {
    Register(Register),
    /// A variable in memory.
    Variable(&'a Variable, Home),
    /// A `.texref`, `.samplerref` or `.surfref` of the module.
    Reference(&'a Variable),
    Function(ItemId),
    Label(Block),
    BranchTargets(&'a [Name]),
}

#[derive(Clone, Copy)]
pub(crate) struct Register {
    pub(crate) ty: Type,
    pub(crate) lanes: u8,
    /// Tells the declaration from all others.
    pub(super) declaration: u32,
    /// The number after a range's prefix.
    pub(super) index: u32,
}

/// Where a variable lies.
#[derive(Clone, Copy)]
pub(crate) enum Home {
    /// Among the module's variables, or in shared memory.
    Static,
    /// At this byte of the kernel's arguments.
    Argument(u32),
    Slot(Slot),
    /// At this byte of a recursive function's frame.
    Frame(u32),
}

#[derive(Default)]
pub(super) struct Scopes<'a> {
    /// Each name's meanings, innermost last. A range is under its prefix, with its count.
    meanings: FxHashMap<&'a str, SmallVec<[Meaning<'a>; 1]>>,
    /// The names that the open scopes declared, in order, and where each inner scope starts.
    declared: Vec<&'a str>,
    starts: Vec<usize>,
}

struct Meaning<'a> {
    binding: Binding<'a>,
    range: Option<u32>,
    depth: usize,
}

impl<'a> Scopes<'a> {
    pub(super) fn open(&mut self) {
        self.starts.push(self.declared.len());
    }

    pub(super) fn close(&mut self) {
        for name in self.declared.split_off(self.starts.pop().unwrap_or(0)) {
            self.meanings.get_mut(name).map(SmallVec::pop);
        }
    }

    /// Returns whether the name is new to the innermost scope.
    pub(super) fn declare(
        &mut self,
        name: &'a str,
        range: Option<u32>,
        binding: Binding<'a>,
    ) -> bool {
        let depth = self.starts.len();
        let meanings = self.meanings.entry(name).or_default();
        let mut here = meanings.iter().rev().take_while(|other| other.depth == depth);
        let is_new = !here.any(|other| other.range.is_some() == range.is_some());
        meanings.push(Meaning { binding, range, depth });
        self.declared.push(name);
        is_new
    }

    pub(super) fn lookup(&self, name: &str) -> Option<Binding<'a>> {
        let digits = name.bytes().rev().take_while(u8::is_ascii_digit).count().min(10);
        let mut innermost: Option<(usize, Binding<'a>)> = None;
        for split in (name.len() - digits..=name.len()).rev() {
            let (prefix, number) = name.split_at(split);
            let Some(meanings) = self.meanings.get(prefix) else { continue };
            let index = number.parse::<u32>().ok();
            let found = meanings.iter().rev().find_map(|meaning| {
                match (meaning.range, index, meaning.binding) {
                    (None, _, binding) if number.is_empty() => Some((meaning.depth, binding)),
                    (Some(count), Some(index), Binding::Register(register)) if index < count => {
                        Some((meaning.depth, Binding::Register(Register { index, ..register })))
                    }
                    _ => None,
                }
            });
            innermost = found.filter(|new| innermost.is_none_or(|old| new.0 > old.0)).or(innermost);
        }
        innermost.map(|(_, binding)| binding)
    }
}
