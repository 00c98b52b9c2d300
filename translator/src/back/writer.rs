//! The sections of a SPIR-V module, and its shared types and constants.
//!
//! Words are written straight into their sections: a tree of instructions would cost an allocation
//! for each, which is most of the emitter's time.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spirv::{Capability, Decoration, Op, StorageClass};

use crate::Feature;

pub(super) type Id = u32;

#[derive(Default)]
pub(super) struct Section(pub(super) Vec<u32>);

impl Section {
    pub(super) fn put(&mut self, op: Op, parts: &[&[u32]]) {
        let words: usize = parts.iter().map(|part| part.len()).sum();
        self.0.push((words as u32 + 1) << 16 | op as u32);
        parts.iter().for_each(|part| self.0.extend_from_slice(part));
    }
}

/// A literal string, cut to a length that any instruction can hold.
pub(super) fn text(string: &str) -> Vec<u32> {
    let mut bytes = string.as_bytes()[..string.floor_char_boundary(4096)].to_vec();
    bytes.retain(|&byte| byte != 0);
    bytes.resize((bytes.len() + 1).next_multiple_of(4), 0);
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

#[derive(Default)]
pub(super) struct Writer {
    last_id: Id,
    pub(super) capabilities: BTreeSet<Capability>,
    pub(super) extensions: BTreeSet<&'static str>,
    /// The features that the module needs, each with the position of an instruction that does.
    pub(super) features: std::collections::BTreeMap<Feature, u32>,
    /// Where the PTX instruction that is being emitted starts.
    pub(super) position: u32,
    pub(super) strings: Section,
    pub(super) names: Section,
    pub(super) decorations: Section,
    pub(super) globals: Section,
    /// Every global variable, for the entry point's list.
    pub(super) variables: Vec<Id>,
    shared: FxHashMap<(Op, SmallVec<[u32; 4]>), Id>,
}

impl Writer {
    pub(super) fn id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn need(&mut self, feature: Feature) {
        self.features.entry(feature).or_insert(self.position);
    }

    /// Declares a capability, and the feature that allows it.
    pub(super) fn enable(&mut self, capability: Capability, feature: Feature) {
        self.capabilities.insert(capability);
        self.need(feature);
    }

    /// A type that others may share: one with no decorations.
    pub(super) fn ty(&mut self, op: Op, operands: &[u32]) -> Id {
        self.shared_or(op, operands, |writer| writer.new_ty(op, operands))
    }

    pub(super) fn new_ty(&mut self, op: Op, operands: &[u32]) -> Id {
        let id = self.id();
        self.globals.put(op, &[&[id], operands]);
        id
    }

    fn shared_or(&mut self, op: Op, operands: &[u32], make: impl FnOnce(&mut Self) -> Id) -> Id {
        let key = (op, SmallVec::from_slice(operands));
        if let Some(&id) = self.shared.get(&key) {
            return id;
        }
        let id = make(self);
        self.shared.insert(key, id);
        id
    }

    /// A new constant or variable.
    pub(super) fn global(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.id();
        self.globals.put(op, &[&[ty, id], operands]);
        id
    }

    pub(super) fn constant(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let key: SmallVec<[u32; 4]> = std::iter::once(ty).chain(operands.iter().copied()).collect();
        self.shared_or(op, &key, |writer| writer.global(op, ty, operands))
    }

    pub(super) fn bool(&mut self) -> Id {
        self.ty(Op::TypeBool, &[])
    }

    /// An unsigned integer type. One of 8 or 16 bits needs its capability from the caller.
    pub(super) fn uint(&mut self, bits: u32) -> Id {
        self.shared_or(Op::TypeInt, &[bits, 0], |writer| {
            if bits == 64 {
                writer.enable(Capability::Int64, Feature::ShaderInt64);
            }
            writer.new_ty(Op::TypeInt, &[bits, 0])
        })
    }

    pub(super) fn float(&mut self, bits: u32) -> Id {
        self.shared_or(Op::TypeFloat, &[bits], |writer| {
            match bits {
                16 => writer.enable(Capability::Float16, Feature::ShaderFloat16),
                64 => writer.enable(Capability::Float64, Feature::ShaderFloat64),
                _ => {}
            }
            writer.new_ty(Op::TypeFloat, &[bits])
        })
    }

    pub(super) fn has_float(&self, bits: u32) -> bool {
        self.shared.contains_key(&(Op::TypeFloat, SmallVec::from_slice(&[bits])))
    }

    /// The element itself, for a count of 1.
    pub(super) fn vector(&mut self, element: Id, count: u32) -> Id {
        if count == 1 { element } else { self.ty(Op::TypeVector, &[element, count]) }
    }

    pub(super) fn words(&mut self, count: u32) -> Id {
        let word = self.uint(32);
        self.vector(word, count)
    }

    pub(super) fn pointer(&mut self, class: StorageClass, pointee: Id) -> Id {
        self.ty(Op::TypePointer, &[class as u32, pointee])
    }

    pub(super) fn word(&mut self, value: u32) -> Id {
        let ty = self.uint(32);
        self.constant(Op::Constant, ty, &[value])
    }

    pub(super) fn variable(&mut self, class: StorageClass, pointee: Id, name: &str) -> Id {
        let ty = self.pointer(class, pointee);
        let id = self.global(Op::Variable, ty, &[class as u32]);
        self.variables.push(id);
        self.name(id, name);
        id
    }

    pub(super) fn name(&mut self, id: Id, name: &str) {
        self.names.put(Op::Name, &[&[id], &text(name)]);
    }

    pub(super) fn decorate(&mut self, id: Id, decoration: Decoration, operands: &[u32]) {
        self.decorations.put(Op::Decorate, &[&[id, decoration as u32], operands]);
    }

    /// Makes a struct a block, with its members at these bytes.
    pub(super) fn lay_out_block(&mut self, block: Id, offsets: &[u32]) {
        self.decorate(block, Decoration::Block, &[]);
        for (member, &offset) in (0..).zip(offsets) {
            self.decorations
                .put(Op::MemberDecorate, &[&[block, member, Decoration::Offset as u32, offset]]);
        }
    }

    /// The module's words. `head` runs from the imports to the execution modes.
    pub(super) fn finish(&self, head: &Section, functions: &Section) -> Vec<u32> {
        const VERSION_1_5: u32 = 0x0001_0500;
        let mut module = Section(vec![spirv::MAGIC_NUMBER, VERSION_1_5, 0, self.last_id + 1, 0]);
        self.capabilities
            .iter()
            .for_each(|&capability| module.put(Op::Capability, &[&[capability as u32]]));
        self.extensions.iter().for_each(|extension| module.put(Op::Extension, &[&text(extension)]));
        for section in
            [head, &self.strings, &self.names, &self.decorations, &self.globals, functions]
        {
            module.0.extend_from_slice(&section.0);
        }
        module.0
    }
}
