//! Textures, surfaces and samplers: what a kernel's handles stand for.

use std::collections::BTreeSet;
use std::sync::Arc;

use ptx2spv_translator::images::{ChannelType, Geometry, Object, Sampling, Texels};

use crate::{Buffer, Context, Error, Image, locked};

/// What a kernel sees of integer texels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reading {
    /// The integers themselves.
    #[default]
    Element,
    /// Floats in 0..1, or in -1..1 for a signed type. The integers must have 8 or 16 bits.
    Normalized,
}

impl Reading {
    /// `texels`, when they are read in this way.
    pub fn of(self, mut texels: Texels) -> Texels {
        // As in CUDA, floats are read as they are.
        let is_float = matches!(texels.ty, ChannelType::F16 | ChannelType::F32);
        texels.normalized = self == Reading::Normalized && !is_float;
        texels
    }
}

/// A texture, surface or sampler. Pass it as an argument, or bind a reference to it.
#[derive(Clone, Debug)]
pub struct Handle {
    pub(super) object: Object,
    pub(super) source: Source,
    pub(super) number: Arc<Number>,
}

/// The numbers of a context's handles. They are used again, since a kernel that loads handles from memory
/// is translated for their values.
#[derive(Default)]
pub(crate) struct HandleNumbers {
    made: u32,
    free: BTreeSet<u32>,
}

#[derive(Debug)]
pub(super) struct Number {
    pub(super) context: Context,
    value: u32,
}

impl Drop for Number {
    fn drop(&mut self) {
        locked(&self.context.0.handle_numbers).free.insert(self.value);
    }
}

#[derive(Clone, Debug)]
pub(super) enum Source {
    Image(Image),
    Linear(Buffer),
    Nothing,
}

impl Handle {
    fn new(context: &Context, object: Object, source: Source) -> Result<Self, Error> {
        if let Some(flaw) = object.flaw() {
            return Err(Error::Invalid(flaw.into()));
        }
        let mut numbers = locked(&context.0.handle_numbers);
        let value = numbers.free.pop_first().unwrap_or(numbers.made);
        numbers.made = numbers.made.max(value + 1);
        Ok(Self { object, source, number: Arc::new(Number { context: context.clone(), value }) })
    }

    /// The 64-bit value by which a kernel names it. A launch whose kernel loads that from memory
    /// must list the handle with [`Launch::reachable`](crate::Launch::reachable).
    pub fn value(&self) -> u64 {
        self.object.handle(self.number.value)
    }
}

impl Image {
    /// A read-only view of all levels.
    pub fn texture(&self, reading: Reading, sampling: Sampling) -> Result<Handle, Error> {
        let object = Object::Texture(reading.of(self.texels), sampling);
        Handle::new(&self.context, object, Source::Image(self.clone()))
    }

    /// A read-write view of the first level. `reading` matters to `sust.p` alone.
    pub fn surface(&self, reading: Reading) -> Result<Handle, Error> {
        let mut texels = reading.of(self.texels);
        texels.mipmapped = false;
        Handle::new(&self.context, Object::Surface(texels), Source::Image(self.clone()))
    }
}

impl Buffer {
    /// A texture of all the whole texels that it holds, which kernels fetch by index.
    pub fn texture(
        &self,
        ty: ChannelType,
        channels: u8,
        reading: Reading,
    ) -> Result<Handle, Error> {
        let texels = reading.of(Texels::new(Geometry::Linear, ty, channels));
        let object = Object::Texture(texels, Sampling::default());
        Handle::new(self.context(), object, Source::Linear(self.clone()))
    }
}

impl Context {
    /// A sampler, for a module in `texmode_independent`.
    pub fn sampler(&self, sampling: Sampling) -> Result<Handle, Error> {
        Handle::new(self, Object::Sampler(sampling), Source::Nothing)
    }
}
