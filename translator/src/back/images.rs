//! The variables for images and texel buffers, and the operations on them.

use smallvec::SmallVec;
use spirv::{
    Capability, Decoration, Dim, ImageFormat, ImageOperands, MemorySemantics, Op, StorageClass,
};

use super::Emitter;
use super::body::{Body, Emitted};
use super::memory::atomic_opcode;
use super::writer::Id;
use crate::images::{Geometry, Slot, View};
use crate::ir::image::{Descriptor, TexelOp};
use crate::ir::{self, Inst, Scope, Ty, Value};
use crate::manifest::Resource;

/// A descriptor's variable.
#[derive(Clone, Copy)]
pub(super) struct ImageVariable {
    id: Id,
    /// What it holds: the image's type, or that of the image with its sampler.
    pointee: Id,
    image_ty: Id,
}

fn storage_format(texel_bytes: u32) -> ImageFormat {
    match texel_bytes {
        1 => ImageFormat::R8ui,
        2 => ImageFormat::R16ui,
        4 => ImageFormat::R32ui,
        8 => ImageFormat::Rg32ui,
        _ => ImageFormat::Rgba32ui,
    }
}

impl Emitter<'_> {
    fn image_ty(&mut self, &Descriptor { texels, view, .. }: &Descriptor) -> Id {
        let is_storage = view == View::Storage;
        let (dim, capability) = match texels.geometry.axes() {
            _ if texels.geometry == Geometry::Linear => {
                (Dim::DimBuffer, Some(Capability::SampledBuffer))
            }
            1 => (
                Dim::Dim1D,
                Some(if is_storage { Capability::Image1D } else { Capability::Sampled1D }),
            ),
            2 => (Dim::Dim2D, None),
            _ => (Dim::Dim3D, None),
        };
        let format = if is_storage { storage_format(texels.bytes()) } else { ImageFormat::Unknown };
        let is_extended =
            matches!(format, ImageFormat::R8ui | ImageFormat::R16ui | ImageFormat::Rg32ui);
        self.w.capabilities.extend(capability);
        self.w.capabilities.extend(is_extended.then_some(Capability::StorageImageExtendedFormats));
        let element =
            if matches!(view, View::Sampled(_)) { self.w.float(32) } else { self.w.uint(32) };
        let (depth, arrayed, multisampled, usage) =
            (0, texels.geometry.is_array().into(), 0, 1 + u32::from(is_storage));
        self.w.ty(
            Op::TypeImage,
            &[element, dim as u32, depth, arrayed, multisampled, usage, format as u32],
        )
    }
}

impl Body<'_, '_> {
    fn image_variable(&mut self, number: u32) -> ImageVariable {
        if let Some(&variable) = self.e.images.get(&number) {
            return variable;
        }
        let (descriptors, e) = (&self.e.interface.images.descriptors, &mut *self.e);
        let descriptor @ &Descriptor { ref slot, view, .. } = &descriptors[number as usize];
        let image_ty = e.image_ty(descriptor);
        let pointee = if matches!(view, View::Sampled(_) | View::Gathered(_)) {
            e.w.ty(Op::TypeSampledImage, &[image_ty])
        } else {
            image_ty
        };
        let name = if let Slot::Reference(name) = slot { name } else { "image" };
        let id = e.w.variable(StorageClass::UniformConstant, pointee, name);
        let mut ops = self.function.placed().map(|(_, inst)| inst.op);
        let writable =
            ops.any(|op| matches!(op, ir::Op::Texel(op, other) if other == number && op.writes()));
        e.bindings.bind(&mut e.w, id, Resource::Image { slot: slot.clone(), view }, writable);
        // Two surfaces may show one image.
        if view == View::Storage
            && descriptors.iter().filter(|other| other.view == view).count() > 1
        {
            e.w.decorate(id, Decoration::Aliased, &[]);
        }
        *e.images.entry(number).or_insert(ImageVariable { id, pointee, image_ty })
    }

    /// One value, or a vector of several.
    fn composite(&mut self, element: Id, ids: &[Id]) -> Id {
        let [only] = ids else {
            let vector = self.e.w.vector(element, ids.len() as u32);
            return self.op(Op::CompositeConstruct, vector, ids);
        };
        *only
    }

    /// A query gives a word, and a read four of them.
    pub(super) fn texel(&mut self, op: TexelOp, number: u32, inst: &Inst) -> Option<Emitted> {
        let descriptor = &self.e.interface.images.descriptors[number as usize];
        let variable = self.image_variable(number);
        if op.is_query() {
            return Some(self.query_image(op, descriptor, variable).into());
        }
        let (place, rest) = inst.args.split_at(descriptor.texels.geometry.coordinates());
        if matches!(op, TexelOp::Sample | TexelOp::Gather) {
            return Some(self.sample(variable, place, rest.first().copied()).into());
        }
        let (word, texel) = (self.e.w.uint(32), self.e.w.words(4));
        let [place, mut rest] = [place, rest].map(|values| {
            values.iter().map(|&value| self.bits(value)).collect::<SmallVec<[Id; 4]>>()
        });
        let place = self.composite(word, &place);
        if let TexelOp::Reduce(combine) = op {
            let (ty, sample) = (self.e.w.pointer(StorageClass::Image, word), self.e.w.word(0));
            let pointer = self.op(Op::ImageTexelPointer, ty, &[variable.id, place, sample]);
            let (scope, relaxed) =
                (self.scope(Scope::Device), self.e.w.word(MemorySemantics::RELAXED.bits()));
            self.op(atomic_opcode(combine), word, &[pointer, scope, relaxed, rest[0]]);
            return None;
        }
        let (image, shared) = (
            self.op(Op::Load, variable.pointee, &[variable.id]),
            ImageOperands::NON_PRIVATE_TEXEL.bits(),
        );
        let read = match op {
            TexelOp::Write => {
                rest.resize(4, self.e.w.word(0));
                let texel = self.composite(word, &rest);
                self.code.put(Op::ImageWrite, &[&[image, place, texel, shared]]);
                return None;
            }
            TexelOp::Read => self.op(Op::ImageRead, texel, &[image, place, shared]),
            _ if descriptor.texels.geometry == Geometry::Linear => {
                self.op(Op::ImageFetch, texel, &[image, place])
            }
            _ => {
                self.op(Op::ImageFetch, texel, &[image, place, ImageOperands::LOD.bits(), rest[0]])
            }
        };
        Some(read.into())
    }

    /// Filters at a level, or without one gathers.
    fn sample(&mut self, variable: ImageVariable, place: &[Value], level: Option<Value>) -> Id {
        let (float, words) = (self.e.w.float(32), self.e.w.words(4));
        let place: SmallVec<[Id; 4]> = place.iter().map(|&x| self.float(x)).collect();
        let (place, sampled) =
            (self.composite(float, &place), self.op(Op::Load, variable.pointee, &[variable.id]));
        let Some(level) = level else {
            let channel = self.e.w.word(0);
            return self.op(Op::ImageGather, words, &[sampled, place, channel]);
        };
        let (floats, level) = (self.e.w.vector(float, 4), self.float(level));
        let colour = self.op(
            Op::ImageSampleExplicitLod,
            floats,
            &[sampled, place, ImageOperands::LOD.bits(), level],
        );
        self.op(Op::Bitcast, words, &[colour])
    }

    fn query_image(&mut self, op: TexelOp, descriptor: &Descriptor, variable: ImageVariable) -> Id {
        self.e.w.capabilities.insert(Capability::ImageQuery);
        let mut image = self.op(Op::Load, variable.pointee, &[variable.id]);
        if variable.pointee != variable.image_ty {
            image = self.op(Op::Image, variable.image_ty, &[image]);
        }
        let TexelOp::Size(axis) = op else {
            return self.typed(Op::ImageQueryLevels, Ty::B32, &[image]);
        };
        let (geometry, first_level) = (descriptor.texels.geometry, self.e.w.word(0));
        let ty = self.e.w.words(geometry.coordinates() as u32);
        let size = match descriptor.view == View::Storage || geometry == Geometry::Linear {
            true => self.op(Op::ImageQuerySize, ty, &[image]),
            false => self.op(Op::ImageQuerySizeLod, ty, &[image, first_level]),
        };
        if geometry.coordinates() == 1 {
            size
        } else {
            self.typed(Op::CompositeExtract, Ty::B32, &[size, axis.into()])
        }
    }
}
