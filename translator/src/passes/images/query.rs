//! `txq` and `suq` on one known object.

use super::view::Image;
use crate::images::{Address, ChannelType, Filter, Object, Texels};
use crate::ir::image::Query;
use crate::ir::{Build, Builder, Value};

/// The answer, if the object's description has it. Otherwise the image does, if there is one.
pub(super) fn described(query: Query, object: Object) -> Option<u32> {
    let (texels, sampling) = (object.texels(), object.sampling());
    match query {
        Query::Size(axis) => (usize::from(axis) >= texels?.geometry.axes()).then_some(1),
        Query::Layers => (!texels?.geometry.is_layered()).then_some(0),
        Query::Levels => (!texels?.mipmapped).then_some(0),
        Query::Samples | Query::MemoryLayout => Some(0),
        Query::ChannelType => texels.map(opencl_type),
        Query::ChannelOrder => texels.map(opencl_order),
        Query::Normalized => Some(sampling?.normalized.into()),
        Query::ForceUnnormalized => Some((!sampling?.normalized).into()),
        Query::Filter => Some((sampling?.filter == Filter::Linear).into()),
        Query::Address(axis) => {
            let address = sampling?.address[usize::from(axis)];
            (0..)
                .zip(Address::IN_PTX)
                .find_map(|(number, mode)| (mode.1 == address).then_some(number))
        }
    }
}

/// The answer that [`described`] lacks.
pub(super) fn measured(b: &mut Builder, query: Query, image: Image, level: Value) -> Value {
    let last = image.last_level(b);
    match query {
        Query::Size(axis) => {
            let level = b.min_u(level, last);
            image.size(b, level)[usize::from(axis)]
        }
        Query::Layers => image.layers(b),
        _ => b.add(last, 1),
    }
}

/// OpenCL's `cl_channel_type`, the only numbering that the ISA gives.
fn opencl_type(texels: Texels) -> u32 {
    match (texels.ty, texels.normalized) {
        (ChannelType::S8, true) => 0x10d0,
        (ChannelType::S16, true) => 0x10d1,
        (ChannelType::U8, true) => 0x10d2,
        (ChannelType::U16, true) => 0x10d3,
        (ChannelType::S8, false) => 0x10d7,
        (ChannelType::S16, false) => 0x10d8,
        (ChannelType::S32, _) => 0x10d9,
        (ChannelType::U8, false) => 0x10da,
        (ChannelType::U16, false) => 0x10db,
        (ChannelType::U32, _) => 0x10dc,
        (ChannelType::F16, _) => 0x10dd,
        (ChannelType::F32, _) => 0x10de,
    }
}

/// OpenCL's `cl_channel_order`.
fn opencl_order(texels: Texels) -> u32 {
    match texels.channels {
        1 => 0x10b0,
        2 => 0x10b2,
        _ => 0x10b5,
    }
}
