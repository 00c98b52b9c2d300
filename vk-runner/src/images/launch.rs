//! The handles of one launch, and the descriptors that stand for them.

use std::mem::discriminant;
use std::sync::Arc;

use ash::vk::DescriptorType;
use ptx2spv_translator::Manifest;
use ptx2spv_translator::images::{Bound, Object, Slot, Texels, View};
use ptx2spv_translator::manifest::Resource;

use super::formats::{float_format, gathering_sampler, raw_format, sampler};
use super::handle::Source;
use super::host::HostImages;
use crate::batch::Temporary;
use crate::vulkan::{Descriptor, Transfer};
use crate::{Batch, Buffer, Context, Error, Handle, Image};

pub(crate) struct LaunchImages {
    handles: Vec<(Slot, Handle)>,
}

impl LaunchImages {
    /// Gathers the handles at these bytes of the arguments, in references, and anywhere in memory.
    pub(crate) fn new(
        context: &Context,
        arguments: &[(u32, Handle)],
        references: &[(String, Handle)],
        reachable: &[Handle],
    ) -> Result<Self, Error> {
        let mut handles: Vec<(Slot, Handle)> = Vec::new();
        let mut add = |slot: Slot, handle: &Handle| {
            handles.retain(|(other, earlier)| {
                *other != slot || discriminant(&earlier.object) != discriminant(&handle.object)
            });
            handles.push((slot, handle.clone()));
        };
        arguments.iter().for_each(|(offset, handle)| add(Slot::Argument(*offset), handle));
        references.iter().for_each(|(name, handle)| add(Slot::Reference(name.clone()), handle));
        let is_argument =
            |handle: &Handle| arguments.iter().any(|(_, other)| other.value() == handle.value());
        let stored = reachable.iter().filter(|handle| !is_argument(handle));
        handles.extend(stored.map(|handle| (Slot::Memory(handle.value()), handle.clone())));
        let mut given = handles.iter().map(|(_, handle)| handle).chain(reachable);
        if given.any(|handle| !handle.number.context.is(context)) {
            return Err(Error::Invalid(
                "a texture, surface or sampler belongs to another context".into(),
            ));
        }
        Ok(Self { handles })
    }

    /// What a translation must know of them: all, or only those that the launch itself gives a place.
    pub(crate) fn shape(&self, with_stored: bool) -> Vec<Bound> {
        let handles = self.handles.iter();
        let known = handles.filter(|(slot, _)| with_stored || !matches!(slot, Slot::Memory(_)));
        known.map(|(slot, handle)| Bound::new(slot.clone(), handle.object)).collect()
    }

    /// Whether some can only be loaded from memory.
    pub(crate) fn has_stored(&self) -> bool {
        self.handles.iter().any(|(slot, _)| matches!(slot, Slot::Memory(_)))
    }

    /// The handles that a translation binds, each with whether it may be written through.
    pub(crate) fn bound(&self, manifest: &Manifest) -> impl Iterator<Item = (&Handle, bool)> {
        manifest.bindings.iter().filter_map(|binding| match &binding.resource {
            Resource::Image { slot, view } => Some((self.handle(slot, *view), binding.writable)),
            _ => None,
        })
    }

    /// The handle behind a binding. A texture and a surface may share a reference's name.
    fn handle(&self, slot: &Slot, view: View) -> &Handle {
        let suits = |object: Object| match view {
            View::Storage | View::Packed => matches!(object, Object::Surface(_)),
            _ => matches!(object, Object::Texture(..)),
        };
        let found =
            self.handles.iter().find(|(other, handle)| other == slot && suits(handle.object));
        &found.expect("a translation binds only what its shape has").1
    }

    /// The kind of descriptor for one binding.
    pub(crate) fn kind(&self, slot: &Slot, view: View) -> DescriptorType {
        match (&self.handle(slot, view).source, view) {
            (Source::Linear(_), _) => DescriptorType::UNIFORM_TEXEL_BUFFER,
            (_, View::Fetched) => DescriptorType::SAMPLED_IMAGE,
            (_, View::Storage) => DescriptorType::STORAGE_IMAGE,
            (_, View::Packed) => DescriptorType::STORAGE_BUFFER,
            _ => DescriptorType::COMBINED_IMAGE_SAMPLER,
        }
    }

    /// The descriptor for one binding. A surface that the kernel sees as a buffer is copied into `packed`,
    /// which must be restored after the dispatches.
    pub(crate) fn descriptor(
        &self,
        batch: &mut Batch,
        packed: &mut SavedImages,
        slot: &Slot,
        view: View,
    ) -> Result<Descriptor, Error> {
        let handle = self.handle(slot, view);
        match (&handle.source, handle.object.texels(), view) {
            (Source::Linear(buffer), Some(texels), _) => linear_texels(batch, buffer, texels),
            (Source::Image(image), _, View::Fetched) => image.raw.sampled(None),
            (Source::Image(image), Some(texels), View::Sampled(sampling)) => {
                image.raw.sampled(Some((float_format(texels), &sampler(sampling))))
            }
            (Source::Image(image), Some(texels), View::Gathered(address)) => {
                image.raw.sampled(Some((raw_format(texels), &gathering_sampler(address))))
            }
            (Source::Image(image), _, View::Storage) => image.raw.storage(),
            (Source::Image(image), _, View::Packed) => {
                let range = image.context.gpu().limits().max_storage_buffer_range;
                let what = "a surface whose texels are changed in parts";
                Error::within(what, image.raw.shape.bytes(1), "maxStorageBufferRange", range)?;
                Ok(Descriptor::storage(&packed.copy_of(batch, image)?.span))
            }
            _ => unreachable!("the translator of this release has no {view:?} of {handle:?}"),
        }
    }

    /// Copies of the images behind these bindings, for an interpreter.
    pub(crate) fn copy_to_host<'a>(
        &self,
        batch: &mut Batch,
        bindings: impl Iterator<Item = (&'a Slot, View)>,
    ) -> Result<HostImages, Error> {
        let mut copies = HostImages::default();
        for (slot, view) in bindings {
            copies.add(batch, self.handle(slot, view))?;
        }
        Ok(copies)
    }

    /// Copies the images that the kernel may write, in case the launch must be run again.
    pub(crate) fn save(
        &self,
        batch: &mut Batch,
        manifest: &Manifest,
    ) -> Result<SavedImages, Error> {
        let mut saved = SavedImages::default();
        for (handle, is_writable) in self.bound(manifest) {
            if let (Source::Image(image), true) = (&handle.source, is_writable) {
                saved.copy_of(batch, image)?;
            }
        }
        Ok(saved)
    }
}

fn linear_texels(batch: &mut Batch, buffer: &Buffer, texels: Texels) -> Result<Descriptor, Error> {
    let (format, bytes) = (raw_format(texels), u64::from(texels.bytes()));
    // A view cannot be empty. One texel of zeros reads the same, as all outside it is zero too.
    let span = match buffer.size() / bytes {
        0 => batch.constants(&[0; 16])?.part(0, bytes),
        _ => buffer.span(),
    };
    span.buffer.texels(span.offset, span.size / bytes, format, bytes)
}

/// Copies of the first levels of images.
#[derive(Default)]
pub(crate) struct SavedImages(Vec<(Image, Temporary)>);

impl SavedImages {
    /// The one copy of `image`, which the first call makes.
    fn copy_of(&mut self, batch: &mut Batch, image: &Image) -> Result<&Temporary, Error> {
        let known = self.0.iter().position(|(other, _)| Arc::ptr_eq(&other.raw, &image.raw));
        let (raw, number) = (&image.raw, known.unwrap_or(self.0.len()));
        if known.is_none() {
            let copy = batch.temporary(raw.shape.bytes(1).next_multiple_of(16))?;
            raw.copy(&mut batch.commands, Transfer::ToBuffer, raw.shape.level(0), &copy.span)?;
            self.0.push((image.clone(), copy));
        }
        Ok(&self.0[number].1)
    }

    pub(crate) fn restore(self, batch: &mut Batch) -> Result<(), Error> {
        self.0.iter().try_for_each(|(Image { raw, .. }, copy)| {
            raw.copy(&mut batch.commands, Transfer::FromBuffer, raw.shape.level(0), &copy.span)
        })
    }
}
