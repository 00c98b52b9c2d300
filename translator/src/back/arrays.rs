//! The variables for buffers, workgroup memory and private memory.
//!
//! Memory is untyped, so a buffer has a *view*, a variable on the same binding, for each type that
//! it is accessed as.

use std::collections::{BTreeMap, BTreeSet};

use spirv::{Capability, Decoration, Op, StorageClass};

use super::Emitter;
use super::body::Body;
use super::writer::{Id, Writer};
use crate::Feature;
use crate::ir::{self, Access, Area, Function, Space};
use crate::manifest::{Binding, Resource, SpecializationKind};
use crate::passes::memory::Workgroup;

pub(super) struct Bindings {
    pub(super) list: Vec<Binding>,
    written: BTreeSet<Area>,
    /// Whether two bindings of global memory may reach the same bytes.
    buffers_may_overlap: bool,
    /// The variable for each area and type of element.
    views: BTreeMap<(Area, Id), Id>,
    /// The block type for each type of element in a buffer.
    blocks: BTreeMap<Id, Id>,
}

impl Bindings {
    pub(super) fn survey(kernel: &Function, buffers_may_overlap: bool) -> Self {
        let written = kernel.placed().filter_map(|(_, inst)| match inst.op {
            ir::Op::Store(Access { space: Space::Array(area), .. })
            | ir::Op::Atomic(Access { space: Space::Array(area), .. }, _) => Some(area),
            // A buffer that an atomic load names must be writable.
            ir::Op::Load(Access { space: Space::Array(area), order, .. })
                if order != ir::Order::Weak =>
            {
                Some(area)
            }
            _ => None,
        });
        Self {
            list: Vec::new(),
            written: written.collect(),
            buffers_may_overlap,
            views: BTreeMap::new(),
            blocks: BTreeMap::new(),
        }
    }

    /// Puts a variable on the resource's binding.
    pub(super) fn bind(
        &mut self,
        w: &mut Writer,
        variable: Id,
        resource: Resource,
        writable: bool,
    ) {
        let binding =
            self.list.iter().position(|binding| binding.resource == resource).unwrap_or_else(
                || {
                    self.list.push(Binding { binding: self.list.len() as u32, resource, writable });
                    self.list.len() - 1
                },
            );
        w.decorate(variable, Decoration::DescriptorSet, &[0]);
        w.decorate(variable, Decoration::Binding, &[binding as u32]);
    }

    fn overlap(&self, a: Area, b: Area) -> bool {
        a == b
            || matches!((a, b), (Area::Surface(_), Area::Surface(_)))
            || (self.buffers_may_overlap && a.is_global() && b.is_global())
    }

    /// Whether the kernel may write what it reaches through this area, by this or another.
    pub(super) fn may_change(&self, area: Area) -> bool {
        self.written.iter().any(|&other| self.overlap(area, other))
    }

    pub(super) fn decorate_aliases(&self, w: &mut Writer) {
        for (&(area, _), &variable) in &self.views {
            let is_shared =
                self.views.keys().filter(|(other, _)| self.overlap(area, *other)).count() > 1;
            if is_shared && (area == Area::Shared || self.may_change(area)) {
                w.decorate(variable, Decoration::Aliased, &[]);
            } else if matches!(area, Area::Pointer(_)) && !self.buffers_may_overlap {
                w.decorate(variable, Decoration::Restrict, &[]);
            }
        }
    }
}

pub(super) fn storage_class(space: Space) -> StorageClass {
    match space {
        Space::Array(Area::Shared | Area::Exchange) => StorageClass::Workgroup,
        Space::Array(Area::Private) => StorageClass::Private,
        Space::Array(_) => StorageClass::StorageBuffer,
        Space::Device => StorageClass::PhysicalStorageBuffer,
        other => unreachable!("placement leaves no {other:?}"),
    }
}

impl Emitter<'_> {
    fn workgroup(&self, area: Area) -> Option<Workgroup> {
        match area {
            Area::Shared => Some(self.interface.layout.shared),
            Area::Exchange => Some(self.interface.layout.exchange),
            _ => None,
        }
    }

    /// The variable that holds an area as an array of `element`, which has `stride` bytes.
    pub(super) fn view(&mut self, area: Area, element: Id, stride: u32) -> Id {
        if let Some(&variable) = self.bindings.views.get(&(area, element)) {
            return variable;
        }
        let has_one_type = area == Area::Private
            || self.workgroup(area).is_some_and(|array| array.element.is_some());
        assert!(
            !has_one_type || self.bindings.views.keys().all(|(other, _)| *other != area),
            "a second array would not share the first one's memory"
        );
        let variable = match (self.workgroup(area), area) {
            (Some(array), _) => self.workgroup_view(area, array, element, stride),
            (_, Area::Private) => {
                let length = self.w.word(self.interface.layout.private_words);
                let array = self.w.ty(Op::TypeArray, &[element, length]);
                self.w.variable(StorageClass::Private, array, "local")
            }
            _ => self.buffer_view(area, element, stride),
        };
        self.bindings.views.insert((area, element), variable);
        variable
    }

    fn buffer_view(&mut self, area: Area, element: Id, stride: u32) -> Id {
        let w = &mut self.w;
        let block = *self
            .bindings
            .blocks
            .entry(element)
            .or_insert_with(|| block_of(w, Op::TypeRuntimeArray, &[element], stride));
        let (resource, name) = match area {
            Area::Pointer(argument_offset) => {
                let parameter = self
                    .kernel
                    .parameters
                    .iter()
                    .rfind(|parameter| parameter.offset <= argument_offset);
                (
                    Resource::Pointer { argument_offset },
                    parameter.map_or("", |parameter| &parameter.name),
                )
            }
            Area::Heap(number) => (Resource::Heap { number }, "heap"),
            Area::Surface(number) => {
                let descriptor = &self.interface.images.descriptors[number as usize];
                (
                    Resource::Image { slot: descriptor.slot.clone(), view: descriptor.view },
                    "surface",
                )
            }
            Area::Variables => (Resource::Variables, "variables"),
            Area::Arguments => (Resource::Arguments, "arguments"),
            Area::Bounds => (Resource::Bounds, "bounds"),
            Area::Status => (Resource::Status, "status"),
            Area::Allocations => (Resource::Allocations, "allocations"),
            Area::Scratch => (Resource::Scratch, "scratch"),
            Area::Shared | Area::Exchange | Area::Private => unreachable!("{area:?} is no buffer"),
        };
        let (variable, writable) = (
            w.variable(StorageClass::StorageBuffer, block, name),
            self.bindings.written.contains(&area)
                || (area.is_global() && self.bindings.may_change(area)),
        );
        self.bindings.bind(w, variable, resource, writable);
        if !writable {
            w.decorate(variable, Decoration::NonWritable, &[]);
        }
        variable
    }

    fn workgroup_view(&mut self, area: Area, array: Workgroup, element: Id, stride: u32) -> Id {
        let w = &mut self.w;
        let mut length = w.word(array.bytes / stride);
        if array.grows {
            let (word, dynamic) =
                (w.uint(32), self.inputs.specialized(w, SpecializationKind::DynamicSharedBytes));
            let (fixed, stride) = (w.word(array.bytes + stride - 1), w.word(stride));
            let bytes = w.global(Op::SpecConstantOp, word, &[Op::IAdd as u32, dynamic, fixed]);
            length = w.global(Op::SpecConstantOp, word, &[Op::UDiv as u32, bytes, stride]);
        }
        let ty = if array.element.is_some() {
            w.ty(Op::TypeArray, &[element, length])
        } else {
            w.enable(
                Capability::WorkgroupMemoryExplicitLayoutKHR,
                Feature::WorkgroupMemoryExplicitLayout,
            );
            w.extensions.insert("SPV_KHR_workgroup_memory_explicit_layout");
            block_of(w, Op::TypeArray, &[element, length], stride)
        };
        w.variable(
            StorageClass::Workgroup,
            ty,
            if area == Area::Exchange { "exchange" } else { "shared" },
        )
    }

    /// The integer type of one element of an access, as memory holds it.
    pub(super) fn stored_integer(&mut self, access: Access) -> Id {
        use Feature::*;
        let workgroup =
            if let Space::Array(area) = access.space { self.workgroup(area) } else { None };
        let needed = match (access.bytes, workgroup.map(|array| array.element)) {
            (1, None) => Some((Capability::StorageBuffer8BitAccess, StorageBuffer8BitAccess)),
            (2, None) => Some((Capability::StorageBuffer16BitAccess, StorageBuffer16BitAccess)),
            (1, Some(None)) => Some((
                Capability::WorkgroupMemoryExplicitLayout8BitAccessKHR,
                WorkgroupMemoryExplicitLayout8BitAccess,
            )),
            (2, Some(None)) => Some((
                Capability::WorkgroupMemoryExplicitLayout16BitAccessKHR,
                WorkgroupMemoryExplicitLayout16BitAccess,
            )),
            _ => None,
        };
        needed.into_iter().for_each(|(capability, feature)| self.w.enable(capability, feature));
        match (access.bytes, workgroup) {
            (1, Some(_)) => self.w.enable(Capability::Int8, ShaderInt8),
            (2, Some(_)) => self.w.enable(Capability::Int16, ShaderInt16),
            _ => {}
        }
        self.w.uint(8 * u32::from(access.bytes))
    }
}

/// A block whose one member is a new array type.
fn block_of(w: &mut Writer, array: Op, operands: &[u32], stride: u32) -> Id {
    let array = w.new_ty(array, operands);
    w.decorate(array, Decoration::ArrayStride, &[stride]);
    let block = w.new_ty(Op::TypeStruct, &[array]);
    w.lay_out_block(block, &[0]);
    block
}

impl Body<'_, '_> {
    /// A pointer to the `ty` that an access reaches at `index`.
    pub(super) fn element(&mut self, area: Area, access: Access, ty: Id, index: Id) -> Id {
        let fixed = self.e.workgroup(area).and_then(|array| array.element);
        let chain = match fixed {
            Some((_, count)) if count != access.count => {
                let (word, vector) = (self.e.w.uint(32), self.e.w.words(count.into()));
                let (shift, mask) =
                    (self.e.w.word(count.trailing_zeros()), self.e.w.word(u32::from(count) - 1));
                let indices = [
                    self.op(Op::ShiftRightLogical, word, &[index, shift]),
                    self.op(Op::BitwiseAnd, word, &[index, mask]),
                ];
                vec![self.e.view(area, vector, 4 * u32::from(count)), indices[0], indices[1]]
            }
            _ if fixed.is_some() || area == Area::Private => {
                vec![self.e.view(area, ty, access.size()), index]
            }
            _ => vec![self.e.view(area, ty, access.size()), self.e.w.word(0), index],
        };
        let pointer = self.e.w.pointer(storage_class(access.space), ty);
        self.op(Op::AccessChain, pointer, &chain)
    }
}
