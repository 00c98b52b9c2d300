//! What a thread is given: built-ins, push constants and specialization constants.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use spirv::{BuiltIn, Capability, Decoration, ExecutionMode, Op, StorageClass};

use super::body::Body;
use super::writer::{Id, Section, Writer};
use crate::front::Kernel;
use crate::ir::{self, Access, Area, Function, Input, Space, Ty};
use crate::manifest::{Hidden, HiddenInput, Specialization, SpecializationKind};

pub(super) struct Inputs {
    pub(super) hidden: Vec<HiddenInput>,
    pub(super) has_locks: bool,
    /// Where the arguments start among the push constants, if they are there.
    pub(super) arguments_offset: Option<u32>,
    /// The block of push constants, and the byte of each of its members: the words in use.
    push_constants: Id,
    members: Vec<u32>,
    built_ins: FxHashMap<BuiltIn, Id>,
    specialized: BTreeMap<SpecializationKind, Id>,
}

impl Inputs {
    /// Lays out the push constants that the functions read.
    pub(super) fn survey<'f>(
        kernel: &Kernel,
        w: &mut Writer,
        functions: impl Iterator<Item = &'f Function>,
    ) -> Self {
        let (mut kinds, mut argument_words, mut is_indexed) =
            (BTreeSet::new(), BTreeSet::new(), false);
        let mut has_locks = false;
        for (_, inst) in functions.flat_map(|function| function.insts.iter()) {
            match inst.op {
                ir::Op::Input(Input::Hidden(kind)) => {
                    kinds.insert(kind);
                }
                ir::Op::Input(Input::DivergentZero) => {
                    kinds.insert(Hidden::Zero);
                }
                ir::Op::Input(Input::VariablesAddress(_)) => {
                    kinds.insert(Hidden::VariablesAddress);
                }
                ir::Op::Input(Input::Argument(offset)) => {
                    argument_words.insert(offset);
                }
                ir::Op::Input(Input::LocksStart) => has_locks = true,
                ir::Op::Load(access) => is_indexed |= access.space == Space::Array(Area::Arguments),
                _ => {}
            }
        }
        let mut end = 0;
        let place = |kind| {
            let size = if kind == Hidden::VariablesAddress { 8 } else { 4 };
            end += size;
            HiddenInput { kind, offset: end - size, size }
        };
        let hidden = kinds.into_iter().map(place).collect();
        let fits = end + kernel.argument_bytes() <= kernel.target.max_push_constant_bytes;
        let arguments_offset = (fits && !is_indexed).then_some(end);
        let mut members: Vec<u32> = (0..end).step_by(4).collect();
        members.extend(argument_words.iter().filter_map(|offset| Some(arguments_offset? + offset)));

        let mut push_constants = 0;
        if !members.is_empty() {
            let word = w.uint(32);
            let block = w.new_ty(Op::TypeStruct, &vec![word; members.len()]);
            w.lay_out_block(block, &members);
            push_constants = w.variable(StorageClass::PushConstant, block, "inputs");
        }
        Self {
            hidden,
            has_locks,
            arguments_offset,
            push_constants,
            members,
            built_ins: FxHashMap::default(),
            specialized: BTreeMap::new(),
        }
    }

    pub(super) fn push_constant_bytes(&self, kernel: &Kernel) -> u32 {
        match self.arguments_offset {
            Some(offset) => offset + kernel.argument_bytes().next_multiple_of(4),
            None => self.hidden.last().map_or(0, |last| last.offset + last.size),
        }
    }

    pub(super) fn specialization(&self) -> Vec<Specialization> {
        self.specialized.keys().map(|&kind| Specialization { id: kind as u32, kind }).collect()
    }

    pub(super) fn specialized(&mut self, w: &mut Writer, kind: SpecializationKind) -> Id {
        *self.specialized.entry(kind).or_insert_with(|| {
            let word = w.uint(32);
            let id = w.global(
                Op::SpecConstant,
                word,
                &[(kind != SpecializationKind::DynamicSharedBytes).into()],
            );
            w.decorate(id, Decoration::SpecId, &[kind as u32]);
            id
        })
    }

    pub(super) fn declare_workgroup_size(
        &mut self,
        invocations: Option<u32>,
        w: &mut Writer,
        main: Id,
        modes: &mut Section,
    ) {
        modes.put(
            Op::ExecutionMode,
            &[&[main, ExecutionMode::LocalSize as u32, invocations.unwrap_or(1), 1, 1]],
        );
        if invocations.is_none() {
            let (invocations, one, ty) =
                (self.specialized(w, SpecializationKind::Invocations), w.word(1), w.words(3));
            let size = w.global(Op::SpecConstantComposite, ty, &[invocations, one, one]);
            w.decorate(size, Decoration::BuiltIn, &[BuiltIn::WorkgroupSize as u32]);
        }
    }
}

impl Body<'_, '_> {
    pub(super) fn input(&mut self, input: Input) -> Id {
        let hidden_offset = |kind| {
            self.e
                .inputs
                .hidden
                .iter()
                .find(|input| input.kind == kind)
                .expect("the survey found it")
                .offset
        };
        match input {
            Input::ThreadIndex => self.thread_index(),
            // The thread's index would not do: the driver knows it in a block of one thread.
            Input::DivergentZero => {
                let operands = [self.subgroup_lane(), self.input(Input::Hidden(Hidden::Zero))];
                self.typed(Op::BitwiseAnd, Ty::B32, &operands)
            }
            Input::WorkgroupId(axis) => self.built_in(BuiltIn::WorkgroupId, Some(axis)),
            Input::WorkgroupCount(axis) => self.built_in(BuiltIn::NumWorkgroups, Some(axis)),
            Input::Hidden(kind) => self.push_constant(hidden_offset(kind)),
            Input::VariablesAddress(high) => {
                self.push_constant(hidden_offset(Hidden::VariablesAddress) + 4 * u32::from(high))
            }
            Input::Argument(offset) => match self.e.inputs.arguments_offset {
                Some(start) => self.push_constant(start + offset),
                None => self.word_of(Area::Arguments, offset / 4),
            },
            Input::Specialization(kind) => self.e.inputs.specialized(&mut self.e.w, kind),
            Input::Bound(word) => self.word_of(Area::Bounds, word),
            Input::LocksStart => self.e.w.word(self.e.locks_start()),
            Input::RecordsStart => self.e.w.word(self.e.records_start()),
            Input::StatusWords => {
                let word = self.ty(Ty::B32);
                let status = self.e.view(Area::Status, word, 4);
                self.op(Op::ArrayLength, word, &[status, 0])
            }
        }
    }

    fn word_of(&mut self, area: Area, index: u32) -> Id {
        let (index, word) = (self.e.w.word(index), self.ty(Ty::B32));
        let pointer = self.element(area, Access::of(Space::Array(area), 4), word, index);
        self.op(Op::Load, word, &[pointer])
    }

    /// Vulkan does not say which invocations share a subgroup, so the subgroups number the threads.
    fn thread_index(&mut self) -> Id {
        let collectives = &self.e.interface.collectives;
        let Some(threads) = collectives.subgroup_size.map(|size| size * collectives.packed) else {
            return self.built_in(BuiltIn::LocalInvocationId, Some(0));
        };
        let operands = [self.built_in(BuiltIn::SubgroupId, None), self.e.w.word(threads)];
        let operands = [self.typed(Op::IMul, Ty::B32, &operands), self.subgroup_lane()];
        self.typed(Op::IAdd, Ty::B32, &operands)
    }

    fn subgroup_lane(&mut self) -> Id {
        self.e.w.capabilities.insert(Capability::GroupNonUniform);
        self.built_in(BuiltIn::SubgroupLocalInvocationId, None)
    }

    fn built_in(&mut self, built_in: BuiltIn, axis: Option<u8>) -> Id {
        let w = &mut self.e.w;
        let ty = w.words(if axis.is_some() { 3 } else { 1 });
        let variable = *self.e.inputs.built_ins.entry(built_in).or_insert_with(|| {
            let variable = w.variable(StorageClass::Input, ty, &format!("{built_in:?}"));
            w.decorate(variable, Decoration::BuiltIn, &[built_in as u32]);
            variable
        });
        let whole = self.op(Op::Load, ty, &[variable]);
        axis.map_or(whole, |axis| self.typed(Op::CompositeExtract, Ty::B32, &[whole, axis.into()]))
    }

    fn push_constant(&mut self, offset: u32) -> Id {
        let member = self.e.inputs.members.partition_point(|&other| other < offset);
        let (member, word) = (self.e.w.word(member as u32), self.ty(Ty::B32));
        let ty = self.e.w.pointer(StorageClass::PushConstant, word);
        let pointer = self.op(Op::AccessChain, ty, &[self.e.inputs.push_constants, member]);
        self.op(Op::Load, word, &[pointer])
    }
}
