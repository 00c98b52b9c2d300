//! Texture and surface objects, whose descriptions differ from the driver's in layout.

use cuda_api::driver::{self, result};
use cuda_api::types::{Handle, Resource, Sampler};
use cuda_api::{In, Out, Result, Status, call};

use crate::arrays::{Channels, FLOAT, shape_of};

/// `cudaResourceDesc`, up to the fields that all versions have.
#[repr(C)]
#[derive(Clone, Copy)]
struct ResourceDesc {
    kind: u32,
    of: u64,
    channels: Channels,
    width: u64,
    height: u64,
    pitch: u64,
}

/// `cudaTextureDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
struct TextureDesc {
    address: [u32; 3],
    filter: u32,
    reads_normalized: u32,
    is_srgb: u32,
    border: [f32; 4],
    has_normalized_coordinates: u32,
    max_anisotropy: u32,
    mipmap_filter: u32,
    level_bias: f32,
    level_range: [f32; 2],
    is_fully_trilinear: u32,
    is_seamless: u32,
}

impl ResourceDesc {
    fn for_driver(self) -> Result<Resource> {
        let Self { kind, of, channels, width, height, pitch } = self;
        let (format, channels) =
            if kind < Resource::LINEAR { (0, 0) } else { channels.format()? };
        Ok(Resource { kind, of, format, channels, width, height, pitch, ..Resource::default() })
    }

    fn texels(self) -> Result<Channels> {
        let array = match self.kind {
            Resource::ARRAY => self.of as Handle,
            Resource::MIPMAP => {
                result(|level| driver::cuMipmappedArrayGetLevel(level, self.of as Handle, 0))?
            }
            _ => return Ok(self.channels),
        };
        shape_of(array).map(|shape| Channels::of(shape.format, shape.channels))
    }
}

impl From<Resource> for ResourceDesc {
    fn from(Resource { kind, of, format, channels, width, height, pitch, .. }: Resource) -> Self {
        let channels = if kind < Resource::LINEAR {
            Channels::default()
        } else {
            Channels::of(format, channels)
        };
        Self { kind, of, channels, width, height, pitch }
    }
}

#[call]
fn cudaCreateTextureObject(
    texture: Out<u64>,
    resource: In<ResourceDesc>,
    given: In<TextureDesc>,
    view: In<u8>,
) -> Result {
    let (resource, given) = (resource.get()?, given.get()?);
    let (for_driver, texels) = (resource.for_driver()?, resource.texels()?);
    if given.reads_normalized != 0 && texels.bits[0] == 32 && texels.kind != FLOAT {
        return Err(Status::INVALID_NORM_SETTING);
    } else if given.filter != 0
        && given.reads_normalized == 0
        && texels.kind != FLOAT
        && resource.kind != Resource::LINEAR
    {
        return Err(Status::INVALID_FILTER_SETTING);
    }
    let flags = [
        (given.reads_normalized == 0, Sampler::READ_AS_INTEGER),
        (given.has_normalized_coordinates != 0, Sampler::NORMALIZED),
        (given.is_srgb != 0, Sampler::SRGB),
        (given.is_fully_trilinear != 0, Sampler::FULL_TRILINEAR),
        (given.is_seamless != 0, Sampler::SEAMLESS),
    ];
    let flags = flags.into_iter().filter(|&(is_set, _)| is_set).map(|(_, flag)| flag).sum();
    let TextureDesc {
        address,
        filter,
        border,
        max_anisotropy,
        mipmap_filter,
        level_bias,
        level_range,
        ..
    } = given;
    let sampler = Sampler {
        address,
        filter,
        flags,
        max_anisotropy,
        mipmap_filter,
        level_bias,
        level_range,
        border,
        reserved: [0; 12],
    };
    driver::cuTexObjectCreate(texture, In::from(&for_driver), In::from(&sampler), view)
}

#[call]
fn cudaGetTextureObjectTextureDesc(description: Out<TextureDesc>, texture: u64) -> Result {
    let Sampler {
        address,
        filter,
        flags,
        max_anisotropy,
        mipmap_filter,
        level_bias,
        level_range,
        border,
        ..
    } = result(|sampler| driver::cuTexObjectGetTextureDesc(sampler, texture))?;
    let has = |flag| u32::from(flags & flag != 0);
    description.set(TextureDesc {
        address,
        filter,
        reads_normalized: 1 - has(Sampler::READ_AS_INTEGER),
        is_srgb: has(Sampler::SRGB),
        border,
        has_normalized_coordinates: has(Sampler::NORMALIZED),
        max_anisotropy,
        mipmap_filter,
        level_bias,
        level_range,
        is_fully_trilinear: has(Sampler::FULL_TRILINEAR),
        is_seamless: has(Sampler::SEAMLESS),
    })
}

#[call]
fn cudaGetTextureObjectResourceDesc(description: Out<ResourceDesc>, texture: u64) -> Result {
    description
        .set(result(|resource| driver::cuTexObjectGetResourceDesc(resource, texture))?.into())
}

#[call]
fn cudaCreateSurfaceObject(surface: Out<u64>, resource: In<ResourceDesc>) -> Result {
    driver::cuSurfObjectCreate(surface, In::from(&resource.get()?.for_driver()?))
}

#[call]
fn cudaGetSurfaceObjectResourceDesc(description: Out<ResourceDesc>, surface: u64) -> Result {
    description
        .set(result(|resource| driver::cuSurfObjectGetResourceDesc(resource, surface))?.into())
}
