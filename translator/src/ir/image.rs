//! Image operations in the IR: PTX's own, and the Vulkan ones that they expand to.

use super::Combine;
use crate::images::{ChannelType, Geometry, Kind, Slot, Texels, View};

/// A PTX instruction on a handle, which is its first operand, a `B32`. Results are words, as parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ImageOp {
    Lookup(Lookup),
    Surface(SurfaceAccess),
    /// Takes a level after the handle. A question about sampling suits a sampler too.
    Query(Kind, Query),
}

impl ImageOp {
    pub(crate) fn results(self) -> usize {
        match self {
            ImageOp::Lookup(_) => 4,
            ImageOp::Surface(SurfaceAccess { action: Action::Load, bytes, .. }) => {
                usize::from(bytes).div_ceil(4)
            }
            ImageOp::Surface(_) => 0,
            ImageOp::Query(..) => 1,
        }
    }
}

/// `tex` or `tld4`. After the handle it takes, where it has them: the sampler's handle, the layer,
/// the coordinates, the level or both gradients, and the offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lookup {
    pub(crate) geometry: Geometry,
    pub(crate) has_sampler: bool,
    pub(crate) has_offsets: bool,
    /// Coordinates and level are integers.
    pub(crate) whole: bool,
    pub(crate) level: Level,
    /// Gives this channel of the four texels that a filter would blend.
    pub(crate) gather: Option<u8>,
    /// What the instruction expects. The texture's own type decides what it gets.
    pub(crate) expects: ChannelType,
}

impl Lookup {
    /// Coordinates beside the layer. A cube's are a direction.
    pub(crate) fn coordinates(self) -> usize {
        if self.geometry.is_cube() { 3 } else { self.geometry.axes() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Level {
    Base,
    Explicit,
    Gradient,
}

/// `suld`, `sust` or `sured`. After the handle it takes the layer, if any, the coordinates, then
/// the data: words, or a reduction's one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SurfaceAccess {
    pub(crate) geometry: Geometry,
    pub(crate) action: Action,
    /// Bytes of data.
    pub(crate) bytes: u8,
    pub(crate) outside: Outside,
}

/// Unless it says otherwise, x counts bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Load,
    Store,
    /// Converts each word to a channel; x counts texels.
    StoreTexel,
    Reduce(Combine),
    /// The surface's type says whether to compare with signs; x counts operands.
    ReduceSample(Combine),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Outside {
    Trap,
    Clamp,
    Zero,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Query {
    Size(u8),
    Layers,
    Levels,
    Samples,
    ChannelType,
    ChannelOrder,
    MemoryLayout,
    Normalized,
    ForceUnnormalized,
    Filter,
    Address(u8),
}

impl Query {
    pub(crate) fn is_about_sampling(self) -> bool {
        matches!(self, Query::ForceUnnormalized | Query::Filter | Query::Address(_))
    }
}

/// An image that a kernel binds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Descriptor {
    pub(crate) slot: Slot,
    pub(crate) texels: Texels,
    pub(crate) view: View,
}

/// A Vulkan operation on a [`Descriptor`]. Coordinates end with the layer, and must be inside the
/// image unless they are floats. Results are words: as parts, but for a query's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TexelOp {
    /// The first level's size for one coordinate.
    Size(u8),
    Levels,
    /// Takes coordinates and a level; gives a texture's texel.
    Fetch,
    /// Takes float coordinates and a float level; gives four floats.
    Sample,
    /// Takes float coordinates; gives the four one-word texels around them.
    Gather,
    /// Takes coordinates; gives a surface's texel.
    Read,
    /// Takes coordinates and the texel.
    Write,
    /// Takes coordinates and a word.
    Reduce(Combine),
}

impl TexelOp {
    pub(crate) fn is_query(self) -> bool {
        matches!(self, TexelOp::Size(_) | TexelOp::Levels)
    }

    pub(crate) fn writes(self) -> bool {
        matches!(self, TexelOp::Write | TexelOp::Reduce(_))
    }
}
