//! A case's images as CUDA's arrays, and its views as objects and references.

use cuda_api::driver::{self, result};
use cuda_api::types::{ArrayShape, Handle, Resource, Sampler, format};
use cuda_api::{In, Out, Result, Status};
use ptx2spv_runner::Reading;
use ptx2spv_translator::images::{Address, ChannelType, Filter};

use super::c_string;
use super::memory::Storage;
use crate::case::{Shape, View, Viewed};

/// Lets a texture reference take its array's format.
const OVERRIDE_FORMAT: u32 = 1;

fn format_of(ty: ChannelType) -> u32 {
    match ty {
        ChannelType::U8 => format::U8,
        ChannelType::U16 => format::U16,
        ChannelType::U32 => format::U32,
        ChannelType::S8 => format::S8,
        ChannelType::S16 => format::S16,
        ChannelType::S32 => format::S32,
        ChannelType::F16 => format::F16,
        _ => format::F32,
    }
}

pub(super) fn allocate(
    &Shape { ty, channels, ref size, layers, is_cube, levels }: &Shape,
) -> Result<Storage> {
    let mut extent = [0, 1, 2].map(|axis| size.get(axis).copied().map_or(0, u64::from));
    if layers.is_some() || is_cube {
        extent[2] = u64::from(layers.unwrap_or(1)) * if is_cube { 6 } else { 1 };
    }
    let flags = [
        (layers.is_some(), ArrayShape::LAYERED),
        (is_cube, ArrayShape::CUBE),
        (true, ArrayShape::SURFACE),
    ];
    let flags = flags.into_iter().filter(|&(is_set, _)| is_set).map(|(_, flag)| flag).sum();
    let shape = ArrayShape { extent, format: format_of(ty), channels: channels.into(), flags };
    if levels == 1 {
        let array = result(|array| driver::cuArray3DCreate_v2(array, In::from(&shape)))?;
        return Ok(Storage::Image { shape, levels: vec![array], mipmap: None });
    }
    let mipmap = result(|mipmap| driver::cuMipmappedArrayCreate(mipmap, In::from(&shape), levels))?;
    let levels = (0..levels)
        .map(|level| result(|array| driver::cuMipmappedArrayGetLevel(array, mipmap, level)));
    Ok(Storage::Image { shape, levels: levels.collect::<Result<_>>()?, mipmap: Some(mipmap) })
}

fn resource(view: &View, objects: &[Storage]) -> Result<Resource> {
    let (Viewed::Texture(object) | Viewed::Surface(object) | Viewed::Linear { object, .. }) =
        view.of
    else {
        return Err(Status::NOT_SUPPORTED);
    };
    Ok(match (&view.of, &objects[object]) {
        (&Viewed::Linear { ty, channels, .. }, &Storage::Linear { address, bytes }) => Resource {
            kind: Resource::LINEAR,
            of: address,
            format: format_of(ty),
            channels: channels.into(),
            width: bytes,
            ..Resource::default()
        },
        (Viewed::Texture(_), &Storage::Image { mipmap: Some(mipmap), .. }) => {
            Resource { kind: Resource::MIPMAP, of: mipmap as u64, ..Resource::default() }
        }
        (_, Storage::Image { levels, .. }) => {
            Resource { kind: Resource::ARRAY, of: levels[0] as u64, ..Resource::default() }
        }
        _ => return Err(Status::INVALID_VALUE),
    })
}

fn sampler(View { sampling, reading, .. }: &View) -> Sampler {
    let modes = [Address::Wrap, Address::Clamp, Address::Mirror, Address::Border];
    Sampler {
        address: sampling
            .address
            .map(|mode| modes.iter().position(|&other| other == mode).unwrap_or(1) as u32),
        filter: (sampling.filter == Filter::Linear).into(),
        mipmap_filter: (sampling.mipmap_filter == Filter::Linear).into(),
        flags: if *reading == Reading::Element { Sampler::READ_AS_INTEGER } else { 0 }
            | if sampling.normalized { Sampler::NORMALIZED } else { 0 },
        level_range: [0.0, u32::BITS as f32],
        ..Sampler::default()
    }
}

/// Makes the object for a view, and binds the references of its name. Gives the object's handle.
pub(super) fn bind(view: &View, objects: &[Storage], modules: &[Handle]) -> Result<u64> {
    let (resource, name) = (resource(view, objects)?, c_string(&view.name));
    let references = |find: fn(Out<Handle>, Handle, cuda_api::Text) -> Result| {
        Vec::from_iter(
            modules
                .iter()
                .flat_map(|&module| result(|reference| find(reference, module, (&*name).into()))),
        )
    };
    if let Viewed::Surface(_) = view.of {
        for reference in references(driver::cuModuleGetSurfRef) {
            driver::cuSurfRefSetArray(reference, resource.of as Handle, 0)?;
        }
        return result(|surface| driver::cuSurfObjectCreate(surface, In::from(&resource)));
    }
    let sampler = sampler(view);
    for reference in references(driver::cuModuleGetTexRef) {
        match resource.kind {
            Resource::ARRAY => {
                driver::cuTexRefSetArray(reference, resource.of as Handle, OVERRIDE_FORMAT)?
            }
            Resource::MIPMAP => driver::cuTexRefSetMipmappedArray(
                reference,
                resource.of as Handle,
                OVERRIDE_FORMAT,
            )?,
            _ => {
                driver::cuTexRefSetFormat(reference, resource.format, resource.channels)?;
                driver::cuTexRefSetAddress_v2(
                    (&mut 0).into(),
                    reference,
                    resource.of,
                    resource.width,
                )?;
            }
        }
        (0..)
            .zip(sampler.address)
            .try_for_each(|(axis, mode)| driver::cuTexRefSetAddressMode(reference, axis, mode))?;
        driver::cuTexRefSetFilterMode(reference, sampler.filter)?;
        driver::cuTexRefSetMipmapFilterMode(reference, sampler.mipmap_filter)?;
        driver::cuTexRefSetMipmapLevelClamp(
            reference,
            sampler.level_range[0],
            sampler.level_range[1],
        )?;
        driver::cuTexRefSetFlags(reference, sampler.flags)?;
    }
    result(|texture| {
        driver::cuTexObjectCreate(texture, In::from(&resource), In::from(&sampler), In::NULL)
    })
}
