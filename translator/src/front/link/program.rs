//! Gives each module-level name its definition, across translation units.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::layout;
use crate::Problem;
use crate::error::Diagnostic;
use crate::front::syntax::ast::{Function, Item, Linkage, Name, Space, Text, Unit, Variable};

/// A module-level variable or function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ItemId {
    pub(crate) unit: u32,
    index: u32,
}

impl ItemId {
    /// What a function's name gives as an operand. It is never dereferenced.
    pub(crate) fn function_address(self, program: &Program) -> u64 {
        (u64::from(program.first_items[self.unit as usize] + self.index) + 1) << 4
    }
}

#[derive(Debug)]
pub(crate) struct Program {
    pub(crate) units: Vec<Unit>,
    /// For each unit, what its names stand for: a definition, or else a declaration.
    names: Vec<FxHashMap<Text, ItemId>>,
    /// For each unit, how many items come before it.
    first_items: Vec<u32>,
}

fn name_of(item: &Item) -> &Name {
    match item {
        Item::Variable(Variable { name, .. })
        | Item::Function(Function { name, .. })
        | Item::Alias { name, .. } => name,
    }
}

fn linkage_of(item: &Item) -> Linkage {
    match item {
        Item::Variable(Variable { linkage, .. }) | Item::Function(Function { linkage, .. }) => {
            *linkage
        }
        Item::Alias { .. } => Linkage::Visible,
    }
}

fn is_shared(item: &Item) -> bool {
    matches!(item, Item::Variable(variable) if variable.space == Space::Shared)
}

/// Of two items with one name, the stronger wins. Two of full strength clash.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Declaration,
    Weak,
    /// Among these the largest wins, and then one with an initializer.
    Common {
        bytes: u64,
        is_initialized: bool,
    },
    Full,
}

fn strength(item: &Item) -> Strength {
    match (item, linkage_of(item)) {
        (Item::Function(Function { body: None, .. }), _) | (Item::Variable(_), Linkage::Extern) => {
            Strength::Declaration
        }
        (Item::Variable(variable), Linkage::Common) => Strength::Common {
            bytes: layout::size(variable, u64::MAX).unwrap_or(0),
            is_initialized: variable.initializer.is_some(),
        },
        (_, Linkage::Weak | Linkage::Common) => Strength::Weak,
        _ => Strength::Full,
    }
}

impl Program {
    pub(super) fn link(units: Vec<Unit>) -> Result<Self, Diagnostic> {
        let counts = units.iter().map(|unit| unit.items.len() as u32);
        let first_items =
            counts.scan(0, |total, count| Some(std::mem::replace(total, *total + count))).collect();
        let mut program = Self { units, names: Vec::new(), first_items };
        let mut names = vec![FxHashMap::default(); program.units.len()];
        let mut exported = FxHashMap::default();
        for (id, item) in program.items() {
            program.enter(&mut names[id.unit as usize], id)?;
            if linkage_of(item) != Linkage::Internal
                && !matches!(item, Item::Function(f) if f.is_kernel)
            {
                program.enter(&mut exported, id)?;
            }
        }
        for (name, id) in names.iter_mut().flatten() {
            let item = program.item(*id);
            // A `.shared` array that no unit defines is dynamic, and each unit says how to align it.
            let serves = |&other: &ItemId| {
                let other = program.item(other);
                !is_shared(item) || (is_shared(other) && strength(other) != Strength::Declaration)
            };
            if strength(item) != Strength::Full {
                *id = exported.get(name).copied().filter(serves).unwrap_or(*id);
            }
        }
        program.names = names;
        program.align_common_variables();
        Ok(program)
    }

    /// The variable that prevails serves the `.common` ones of its name, so it takes their alignment.
    fn align_common_variables(&mut self) {
        let common = |(id, item): (ItemId, &Item)| match item {
            Item::Variable(variable) if variable.linkage == Linkage::Common => {
                Some((self.resolve(id.unit, &variable.name.text)?.0, layout::alignment(variable)))
            }
            _ => None,
        };
        for (id, align) in self.items().filter_map(common).collect::<Vec<_>>() {
            if let Item::Variable(variable) =
                &mut self.units[id.unit as usize].items[id.index as usize]
            {
                variable.align = Some(layout::alignment(variable).max(align));
            }
        }
    }

    fn enter(&self, names: &mut FxHashMap<Text, ItemId>, id: ItemId) -> Result<(), Diagnostic> {
        let (item, name) = (self.item(id), name_of(self.item(id)));
        match names.entry(name.text.clone()) {
            Entry::Vacant(entry) => drop(entry.insert(id)),
            Entry::Occupied(mut entry) => {
                match (strength(self.item(*entry.get())), strength(item)) {
                    (Strength::Full, Strength::Full) => {
                        return Err(Problem::invalid(format!("`{}` is defined twice", name.text))
                            .at(name.span));
                    }
                    (old, new) if new > old => drop(entry.insert(id)),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = (ItemId, &Item)> {
        (0..).zip(&self.units).flat_map(|(unit, data)| {
            (0..).zip(&data.items).map(move |(index, item)| (ItemId { unit, index }, item))
        })
    }

    pub(crate) fn item(&self, id: ItemId) -> &Item {
        &self.units[id.unit as usize].items[id.index as usize]
    }

    /// The function, for an id that is known to be one.
    pub(crate) fn function(&self, id: ItemId) -> &Function {
        match self.item(id) {
            Item::Function(function) => function,
            _ => unreachable!("the id of a function"),
        }
    }

    /// What a name stands for in a unit, through an alias.
    pub(crate) fn resolve(&self, unit: u32, name: &str) -> Option<(ItemId, &Item)> {
        let mut id = *self.names[unit as usize].get(name)?;
        if let Item::Alias { target, .. } = self.item(id) {
            id = *self.names[id.unit as usize].get(&target.text)?;
        }
        Some((id, self.item(id)))
    }

    /// Whether this is the item that its name stands for.
    pub(crate) fn prevails(&self, id: ItemId) -> bool {
        self.names[id.unit as usize].get(&name_of(self.item(id)).text) == Some(&id)
    }
}
