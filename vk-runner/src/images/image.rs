//! Images as the user holds them: CUDA's arrays.

use std::fmt;
use std::sync::Arc;

use ash::vk::ImageViewType;
use bytemuck::Pod;
use ptx2spv_translator::images::{ChannelType, Geometry, Object, Texels};

use super::formats::raw_format;
use crate::vulkan::{ImageShape, RawImage};
use crate::{Context, Error, Region, Rows};

const CUBE_FACES: u32 = 6;

/// The type and size of an image.
///
/// Its data runs, from fastest to slowest, through channels, x, y, z, faces, layers and levels.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ImageLayout {
    ty: ChannelType,
    channels: u8,
    size: Vec<u32>,
    layers: Option<u32>,
    is_cube: bool,
    levels: u32,
}

impl ImageLayout {
    /// One level of texels with 1, 2 or 4 channels. `size` has a number for each of 1 to 3 axes.
    pub fn new(ty: ChannelType, channels: u8, size: &[u32]) -> Self {
        Self { ty, channels, size: size.to_vec(), layers: None, is_cube: false, levels: 1 }
    }

    /// Makes it an array of so many rows, rectangles or cubes.
    pub fn layers(self, layers: u32) -> Self {
        Self { layers: Some(layers), ..self }
    }

    /// Makes a square into a cube map, with the faces +x, -x, +y, -y, +z and -z.
    pub fn cube(self) -> Self {
        Self { is_cube: true, ..self }
    }

    /// Gives it so many levels, each half the size of the one before, rounded down.
    pub fn levels(self, levels: u32) -> Self {
        Self { levels, ..self }
    }

    /// Bytes in the whole image. It fails if there can be no such image.
    pub fn bytes(&self) -> Result<u64, Error> {
        Ok(self.resolve()?.1.bytes(self.levels))
    }

    /// How its texels are arranged and typed.
    pub fn texels(&self) -> Result<Texels, Error> {
        Ok(self.resolve()?.0)
    }

    fn geometry(&self) -> Result<(Geometry, ImageViewType), &'static str> {
        Ok(match (&self.size[..], self.is_cube, self.layers.is_some()) {
            ([_], false, false) => (Geometry::D1, ImageViewType::TYPE_1D),
            ([_], false, true) => (Geometry::Layered1D, ImageViewType::TYPE_1D_ARRAY),
            ([_, _], false, false) => (Geometry::D2, ImageViewType::TYPE_2D),
            ([_, _], false, true) => (Geometry::Layered2D, ImageViewType::TYPE_2D_ARRAY),
            ([_, _, _], false, false) => (Geometry::D3, ImageViewType::TYPE_3D),
            ([_, _, _], false, true) => return Err("a 3-D image has no layers"),
            ([x, y], true, false) if x == y => (Geometry::Cube, ImageViewType::TYPE_2D_ARRAY),
            ([x, y], true, true) if x == y => (Geometry::LayeredCube, ImageViewType::TYPE_2D_ARRAY),
            (_, true, _) => return Err("the faces of a cube map are square"),
            _ => return Err("an image has one, two or three axes"),
        })
    }

    fn resolve(&self) -> Result<(Texels, ImageShape), Error> {
        /// Far past any device, and small enough to count in bytes.
        const MAX_TEXELS: u64 = 1 << 40;
        let invalid = |flaw: &str| Error::Invalid(flaw.into());
        let (geometry, view_type) = self.geometry().map_err(invalid)?;
        let mut texels = Texels::new(geometry, self.ty, self.channels);
        texels.mipmapped = self.levels > 1;
        Object::Surface(texels).flaw().map(invalid).map_or(Ok(()), Err)?;
        let size = [0, 1, 2].map(|axis| self.size.get(axis).copied().unwrap_or(1));
        let layers =
            self.layers.unwrap_or(1).saturating_mul(if self.is_cube { CUBE_FACES } else { 1 });
        let count =
            size.iter().fold(u64::from(layers), |count, &side| count.saturating_mul(side.into()));
        if !(1..=MAX_TEXELS).contains(&count) {
            return Err(invalid("an image has at least one texel, and at most 2^40"));
        }
        let most_levels = size.iter().map(|side| side.ilog2() + 1).max().unwrap_or(1);
        if !(1..=most_levels).contains(&self.levels) {
            return Err(Error::Invalid(format!(
                "an image of this size has 1 to {most_levels} levels"
            )));
        }
        let (format, texel_bytes) = (raw_format(texels), texels.bytes().into());
        Ok((
            texels,
            ImageShape { view_type, format, texel_bytes, size, layers, levels: self.levels },
        ))
    }
}

/// Texels on the device, which kernels reach through a texture or a surface. Clones share them.
///
/// ```
/// use ptx2spv_runner::translator::images::{ChannelType, Filter, Sampling};
/// use ptx2spv_runner::{Device, ImageLayout, Launch, Reading};
///
/// let context = Device::best()?.context()?;
/// let module = context.load_ptx(
///     ".version 7.0 .target sm_50 .address_size 64
///      .entry halfway(.param .u64 out, .param .texref ramp) {
///          .reg .f32 %c<4>; .reg .u64 %at;
///          tex.1d.v4.f32.f32 {%c0, %c1, %c2, %c3}, [ramp, {1.0}];
///          ld.param.u64 %at, [out];
///          st.global.f32 [%at], %c0;
///      }",
/// )?;
/// let image = context.image(&ImageLayout::new(ChannelType::F32, 1, &[2]))?;
/// image.write(&[10.0f32, 20.0])?;
/// let mut sampling = Sampling::default();
/// sampling.filter = Filter::Linear;
/// let (ramp, out) = (image.texture(Reading::Element, sampling)?, context.zeroed(4)?);
///
/// module.launch(&Launch::new("halfway", [1; 3], [1; 3]).arg(&out).arg(&ramp))?;
/// assert_eq!(out.read::<f32>()?, [15.0]);
/// # Ok::<(), ptx2spv_runner::Error>(())
/// ```
#[derive(Clone)]
pub struct Image {
    pub(crate) context: Context,
    pub(crate) raw: Arc<RawImage>,
    pub(super) texels: Texels,
}

impl Context {
    /// An image of zeros.
    pub fn image(&self, layout: &ImageLayout) -> Result<Image, Error> {
        let (texels, shape) = layout.resolve()?;
        let raw = self.device().batch(|batch| RawImage::new(&mut batch.commands, shape))?;
        Ok(Image { context: self.clone(), raw, texels })
    }
}

impl Image {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.raw.shape.bytes(self.raw.shape.levels)
    }

    /// Writes the whole image.
    pub fn write<T: Pod>(&self, values: &[T]) -> Result<(), Error> {
        let bytes = bytemuck::cast_slice::<T, u8>(values);
        if bytes.len() as u64 != self.size() {
            return Err(Error::Invalid(format!(
                "the image has {} bytes, not {}",
                self.size(),
                bytes.len()
            )));
        }
        self.context.device().batch(|batch| {
            self.levels().try_for_each(|(start, level)| {
                batch.write(&level, &bytes[start..], Rows::packed(level.extent()))
            })
        })
    }

    /// Reads all the whole elements that it holds.
    pub fn read<T: Pod>(&self) -> Result<Vec<T>, Error> {
        let (size, element) = (self.size() as usize, size_of::<T>());
        if element == 0 {
            return Ok(Vec::new());
        }
        let mut values = vec![T::zeroed(); size.div_ceil(element)];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        self.context.device().batch(|batch| {
            self.levels().try_for_each(|(start, level)| {
                batch.read(&level, &mut bytes[start..], Rows::packed(level.extent()))
            })
        })?;
        values.truncate(size / element);
        Ok(values)
    }

    /// Each level, with its first byte in the image's data.
    pub(super) fn levels(&self) -> impl Iterator<Item = (usize, Region)> {
        let shape = self.raw.shape;
        (0..shape.levels).map(move |level| {
            (shape.bytes(level) as usize, Region::of_texels(&self.raw, shape.level(level)))
        })
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Image").field(&self.texels).field(&self.raw.shape.size).finish()
    }
}
