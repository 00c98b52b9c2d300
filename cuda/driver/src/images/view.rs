//! A texture or surface, made from CUDA's descriptions.
//!
//! Vulkan can sample neither pitched memory nor a list of separate levels. A texture of those has an image of
//! its own, into which they are copied before each launch that can use it.

use std::sync::Arc;

use cuda_api::types::{ArrayShape, Handle, Resource, Sampler};
use cuda_api::{Result, Status, lacks, require};
use ptx2spv_runner::translator::images::{Address, Filter, Sampling};
use ptx2spv_runner::{self as runner, Buffer, Reading, Region, Rows};

use super::arrays::{Array, Mipmap, texel_type};
use crate::device::PITCH_ALIGNMENT;
use crate::{errors, handles, memory};

pub struct View {
    pub handle: runner::Handle,
    pub shown: Shown,
    pub resource: Resource,
    /// How it is sampled, unless it is a surface.
    pub sampler: Option<Sampler>,
    /// Where each part of its own image goes, and where it comes from.
    pub(super) copies: Vec<(Region, Region)>,
}

pub enum Shown {
    Array(Arc<Array>),
    Linear(Buffer, ArrayShape),
}

impl View {
    pub(super) fn surface(resource: Resource) -> Result<Self> {
        require(resource.kind == Resource::ARRAY)?;
        let array = handles::get::<Array>(resource.of as Handle)?;
        let handle = array.image.surface(Reading::Element).map_err(errors::status)?;
        Ok(Self { handle, shown: Shown::Array(array), resource, sampler: None, copies: Vec::new() })
    }

    pub(super) fn texture(resource: Resource, sampler: Sampler) -> Result<Self> {
        let (shown, copies) = shown(&resource, &sampler)?;
        let handle = match &shown {
            Shown::Array(array) => {
                array.image.texture(reading(&sampler, &array.shape), sampling(&sampler, array)?)
            }
            Shown::Linear(buffer, shape) => {
                buffer.texture(texel_type(shape)?, shape.channels as u8, reading(&sampler, shape))
            }
        };
        Ok(Self {
            handle: handle.map_err(errors::status)?,
            shown,
            resource,
            sampler: Some(sampler),
            copies,
        })
    }

    pub fn is_read_as_normalized(&self) -> bool {
        self.sampler.is_some_and(|sampler| reading(&sampler, self.shape()) == Reading::Normalized)
    }

    pub fn shape(&self) -> &ArrayShape {
        match &self.shown {
            Shown::Array(array) => &array.shape,
            Shown::Linear(_, shape) => shape,
        }
    }
}

fn whole(array: &Array, level: u32) -> Result<Region> {
    array
        .image
        .region(level, [0; 3], array.shape.level(level).copied_extent())
        .map_err(errors::status)
}

fn shown(resource: &Resource, sampler: &Sampler) -> Result<(Shown, Vec<(Region, Region)>)> {
    let &Resource { of, format, channels, width, height, pitch, .. } = resource;
    let shape = ArrayShape { extent: [width, height, 0], format, channels, flags: 0 };
    let (own, sources) = match resource.kind {
        Resource::ARRAY => return Ok((Shown::Array(handles::get(of as Handle)?), Vec::new())),
        Resource::LINEAR => {
            require(of.is_multiple_of(16))?;
            return Ok((Shown::Linear(memory::range(of, width)?, shape), Vec::new()));
        }
        Resource::PITCHED => {
            require(height > 0 && pitch.is_multiple_of(PITCH_ALIGNMENT))?;
            let own = Array::new(shape, 1)?;
            let rows = Rows::pitched(shape.copied_extent(), [pitch, 0]).map_err(errors::status)?;
            (own, vec![memory::range(of, rows.span())?.region(0, rows).map_err(errors::status)?])
        }
        Resource::MIPMAP => {
            let mipmap = handles::get::<Mipmap>(of as Handle)?;
            // Levels past the clamp are left out, since a lookup past the last level reads the last.
            let ([least, most], last) = (sampler.level_range, mipmap.0.len() - 1);
            if last > 0
                && (least > 0.0
                    || sampler.level_bias != 0.0
                    || (most < last as f32 && most.fract() != 0.0))
            {
                return Err(lacks("a mipmap's bias, least level, or fractional greatest level"));
            }
            let levels = &mipmap.0[..=last.min(most as usize)];
            let sources = levels.iter().map(|(_, level)| whole(level, 0)).collect::<Result<_>>()?;
            (Array::new(levels[0].1.shape, levels.len() as u32)?, sources)
        }
        _ => return Err(Status::INVALID_VALUE),
    };
    let copies = (0..)
        .zip(sources)
        .map(|(level, from)| Ok((whole(&own, level)?, from)))
        .collect::<Result<_>>()?;
    Ok((Shown::Array(own), copies))
}

/// Integers of 32 bits are never made into floats.
fn reading(sampler: &Sampler, shape: &ArrayShape) -> Reading {
    let is_narrow = shape.texel_bytes() < 4 * u64::from(shape.channels);
    if is_narrow && sampler.flags & Sampler::READ_AS_INTEGER == 0 {
        Reading::Normalized
    } else {
        Reading::Element
    }
}

fn sampling(sampler: &Sampler, array: &Array) -> Result<Sampling> {
    let filter = |number: u32| {
        [Filter::Point, Filter::Linear].get(number as usize).copied().ok_or(Status::INVALID_VALUE)
    };
    let mut sampling = Sampling::default();
    (sampling.filter, sampling.normalized) =
        (filter(sampler.filter)?, sampler.flags & Sampler::NORMALIZED != 0);
    if array.levels > 1 {
        sampling.mipmap_filter = filter(sampler.mipmap_filter)?;
    }
    for (mode, &number) in sampling.address.iter_mut().zip(&sampler.address) {
        *mode = *[Address::Wrap, Address::Clamp, Address::Mirror, Address::Border]
            .get(number as usize)
            .ok_or(Status::INVALID_VALUE)?;
    }
    let is_cube = array.shape.flags & ArrayShape::CUBE != 0;
    if sampling.address.contains(&Address::Border) && sampler.border != [0.0; 4] {
        Err(lacks("a border colour other than zero"))
    } else if sampler.flags & Sampler::SRGB != 0 {
        Err(lacks("an sRGB texture"))
    } else if is_cube && sampler.flags & Sampler::SEAMLESS != 0 && sampling.filter == Filter::Linear
    {
        Err(lacks("a seamless cube map"))
    } else {
        Ok(sampling)
    }
}
