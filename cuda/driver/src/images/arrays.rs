//! Arrays and mipmaps. Each level of a mipmap is an array of its own, since a program can use it as one.

use std::sync::Arc;

use cuda_api::types::{ArrayShape, Handle, format};
use cuda_api::{In, Out, Result, Status, call, lacks, require};
use ptx2spv_runner::translator::images::ChannelType;
use ptx2spv_runner::{Image, ImageLayout};

use crate::handles::{self, Object};
use crate::process::process;
use crate::{context, errors};

pub struct Array {
    pub image: Image,
    pub shape: ArrayShape,
    pub levels: u32,
}

impl Object for Array {}

pub(super) struct Mipmap(pub(super) Vec<(Handle, Arc<Array>)>);

impl Object for Mipmap {}

/// `CUDA_ARRAY_DESCRIPTOR`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct FlatShape {
    pub(super) extent: [u64; 2],
    pub(super) format: u32,
    pub(super) channels: u32,
}

pub fn texel_type(shape: &ArrayShape) -> Result<ChannelType> {
    require([1, 2, 4].contains(&shape.channels))?;
    Ok(match shape.format {
        format::U8 => ChannelType::U8,
        format::U16 => ChannelType::U16,
        format::U32 => ChannelType::U32,
        format::S8 => ChannelType::S8,
        format::S16 => ChannelType::S16,
        format::S32 => ChannelType::S32,
        format::F16 => ChannelType::F16,
        format::F32 => ChannelType::F32,
        0x50..=0xcb => return Err(lacks("a compressed, planar or normalized format of texels")),
        _ => return Err(Status::INVALID_VALUE),
    })
}

impl Array {
    pub(super) fn new(shape: ArrayShape, levels: u32) -> Result<Arc<Self>> {
        if shape.flags >= 2 * ArrayShape::GATHER {
            return Err(lacks("a sparse array, or one that is shared with graphics"));
        }
        require(shape.extent.iter().all(|&side| side <= u32::MAX.into()))?;
        let mut array =
            ImageLayout::new(texel_type(&shape)?, shape.channels as u8, &Self::size(&shape))
                .levels(levels);
        let (depth, is_cube) = (shape.extent[2], shape.flags & ArrayShape::CUBE != 0);
        if let Some(layers) = Self::layers(&shape) {
            array = array.layers(layers);
        }
        if is_cube {
            require(depth == 6 * u64::from(Self::layers(&shape).unwrap_or(1)))?;
            array = array.cube();
        }
        let image = process()?.space.image(&array).map_err(errors::status)?;
        Ok(Arc::new(Self { image, shape, levels }))
    }

    /// The sides of one layer or face.
    pub fn size(shape: &ArrayShape) -> Vec<u32> {
        let has_depth =
            shape.extent[2] > 0 && shape.flags & (ArrayShape::LAYERED | ArrayShape::CUBE) == 0;
        let axes = if has_depth { 3 } else { 1 + usize::from(shape.extent[1] > 0) };
        shape.extent[..axes].iter().map(|&side| side as u32).collect()
    }

    pub fn layers(shape: &ArrayShape) -> Option<u32> {
        let faces = if shape.flags & ArrayShape::CUBE == 0 { 1 } else { 6 };
        (shape.flags & ArrayShape::LAYERED != 0).then_some((shape.extent[2] / faces) as u32)
    }
}

#[call(3020)]
fn cuArray3DCreate_v2(array: Out<Handle>, shape: In<ArrayShape>) -> Result {
    let context = context::current()?;
    array.make(|| Ok(handles::add::<Array>(context.id, Array::new(shape.get()?, 1)?)))
}

#[call(3020)]
fn cuArrayCreate_v2(array: Out<Handle>, shape: In<FlatShape>) -> Result {
    let FlatShape { extent: [width, height], format, channels } = shape.get()?;
    cuArray3DCreate_v2(
        array,
        In::from(&ArrayShape { extent: [width, height, 0], format, channels, flags: 0 }),
    )
}

#[call(2000)]
fn cuArrayDestroy(array: Handle) -> Result {
    handles::take::<Array>(array).map(drop)
}

#[call(3020)]
fn cuArray3DGetDescriptor_v2(shape: Out<ArrayShape>, array: Handle) -> Result {
    shape.set(handles::get::<Array>(array)?.shape)
}

#[call(3020)]
fn cuArrayGetDescriptor_v2(shape: Out<FlatShape>, array: Handle) -> Result {
    let ArrayShape { extent: [width, height, _], format, channels, .. } =
        handles::get::<Array>(array)?.shape;
    shape.set(FlatShape { extent: [width, height], format, channels })
}

#[call(5000)]
fn cuMipmappedArrayCreate(mipmap: Out<Handle>, shape: In<ArrayShape>, levels: u32) -> Result {
    let (context, shape) = (context::current()?, shape.get()?);
    let most = Array::size(&shape)
        .into_iter()
        .max()
        .and_then(u32::checked_ilog2)
        .ok_or(Status::INVALID_VALUE)?
        + 1;
    mipmap.make(|| {
        let arrays = (0..levels.clamp(1, most))
            .map(|level| Array::new(shape.level(level), 1))
            .collect::<Result<Vec<_>>>()?;
        let levels = arrays
            .into_iter()
            .map(|array| (handles::add::<Array>(context.id, array.clone()), array));
        Ok(handles::add(context.id, Mipmap(levels.collect())))
    })
}

#[call(5000)]
fn cuMipmappedArrayGetLevel(array: Out<Handle>, mipmap: Handle, level: u32) -> Result {
    array.set(handles::get::<Mipmap>(mipmap)?.0.get(level as usize).ok_or(Status::INVALID_VALUE)?.0)
}

#[call(5000)]
fn cuMipmappedArrayDestroy(mipmap: Handle) -> Result {
    handles::take::<Mipmap>(mipmap)
        .map(|mipmap| handles::forget(mipmap.0.iter().map(|&(level, _)| level)))
}
