//! What a translation must know of a launch's textures, surfaces and samplers, and what it then
//! asks to have bound. `docs/images.md` explains both.

use serde::{Deserialize, Serialize};

/// A texture, surface or sampler of a launch, and where the kernel finds its handle.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bound {
    /// Where its handle is.
    pub slot: Slot,
    /// What it is.
    pub object: Object,
}

impl Bound {
    /// `object`, with its handle in `slot`.
    pub fn new(slot: Slot, object: Object) -> Self {
        Self { slot, object }
    }
}

/// Where a kernel finds a handle.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Slot {
    /// At this byte of the arguments.
    Argument(u32),
    /// In the module's `.texref`, `.surfref` or `.samplerref` of this name.
    Reference(String),
    /// Anywhere in memory, with this value.
    Memory(u64),
}

/// What a handle stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Object {
    /// A read-only view, with the sampling that applies when an instruction names no sampler.
    Texture(Texels, Sampling),
    /// A read-write view of an image's first level.
    Surface(Texels),
    /// An independent sampler.
    Sampler(Sampling),
}

impl Object {
    /// The handle of the object with this number. Objects of one launch need different numbers,
    /// of which the low 27 bits count.
    pub fn handle(self, number: u32) -> u64 {
        self.kind().object_handle(number)
    }

    pub(crate) fn kind(self) -> Kind {
        match self {
            Object::Texture(..) => Kind::Texture,
            Object::Surface(_) => Kind::Surface,
            Object::Sampler(_) => Kind::Sampler,
        }
    }

    /// The texels of a texture or surface.
    pub fn texels(self) -> Option<Texels> {
        match self {
            Object::Texture(texels, _) | Object::Surface(texels) => Some(texels),
            Object::Sampler(_) => None,
        }
    }

    pub(crate) fn sampling(self) -> Option<Sampling> {
        match self {
            Object::Texture(_, sampling) | Object::Sampler(sampling) => Some(sampling),
            Object::Surface(_) => None,
        }
    }

    /// The rule that this description breaks, if any.
    pub fn flaw(self) -> Option<&'static str> {
        match self {
            Object::Texture(texels, sampling) if sampling.blends() && !texels.are_floats() => {
                Some("a linear filter needs floats, or integers that are read as normalized")
            }
            Object::Surface(texels) if texels.geometry == Geometry::Linear => {
                Some("linear memory has no surface")
            }
            _ => self.texels()?.flaw(),
        }
    }
}

/// The kinds of object. A handle has this number in bits 28 and up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Texture = 1,
    Surface = 2,
    Sampler = 3,
}

impl Kind {
    pub(crate) const HANDLE_SHIFT: u32 = 28;
    const REFERENCE_BIT: u32 = 1 << 27;

    pub(crate) fn name(self) -> &'static str {
        match self {
            Kind::Texture => "texture",
            Kind::Surface => "surface",
            Kind::Sampler => "sampler",
        }
    }

    pub(crate) fn object_handle(self, number: u32) -> u64 {
        u64::from((self as u32) << Self::HANDLE_SHIFT | (number % Self::REFERENCE_BIT))
    }

    /// The handle of the module's reference with this number.
    pub(crate) fn reference_handle(self, number: u32) -> u64 {
        self.object_handle(number) | u64::from(Self::REFERENCE_BIT)
    }
}

/// How the texels of a texture or surface are arranged and typed. Their number is left open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Texels {
    /// Their arrangement.
    pub geometry: Geometry,
    /// The type of each channel.
    #[serde(rename = "type")]
    pub ty: ChannelType,
    /// Channels in a texel: 1, 2 or 4.
    pub channels: u8,
    /// Integers of 8 or 16 bits stand for floats in 0..1, or in -1..1 if they are signed.
    pub normalized: bool,
    /// There is more than one level.
    pub mipmapped: bool,
}

impl Texels {
    /// One level of texels that stand for themselves.
    pub fn new(geometry: Geometry, ty: ChannelType, channels: u8) -> Self {
        Self { geometry, ty, channels, normalized: false, mipmapped: false }
    }

    /// Bytes in one texel.
    pub fn bytes(self) -> u32 {
        self.ty.bytes() * u32::from(self.channels)
    }

    /// Words that hold one texel.
    pub(crate) fn words(self) -> usize {
        self.bytes().div_ceil(4) as usize
    }

    /// Whether a kernel sees floats. Only those can be filtered.
    pub fn are_floats(self) -> bool {
        self.normalized || self.ty.is_float()
    }

    fn flaw(self) -> Option<&'static str> {
        if ![1, 2, 4].contains(&self.channels) {
            Some("a texel has 1, 2 or 4 channels")
        } else if self.normalized && (self.ty.is_float() || self.ty.bytes() > 2) {
            Some("only 8- and 16-bit integers can be normalized")
        } else if self.mipmapped && self.geometry == Geometry::Linear {
            Some("linear memory has one level")
        } else {
            None
        }
    }
}

/// The arrangement of texels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Geometry {
    /// A buffer, read as one row.
    Linear,
    /// One row.
    #[serde(rename = "1d")]
    D1,
    /// A rectangle.
    #[serde(rename = "2d")]
    D2,
    /// A box.
    #[serde(rename = "3d")]
    D3,
    /// Layers of rows.
    #[serde(rename = "layered_1d")]
    Layered1D,
    /// Layers of rectangles.
    #[serde(rename = "layered_2d")]
    Layered2D,
    /// Six square faces, which Vulkan sees as the layers of a 2-D array.
    Cube,
    /// Layers of six faces each.
    LayeredCube,
}

impl Geometry {
    /// The axes of one layer or face.
    pub fn axes(self) -> usize {
        match self {
            Geometry::Linear | Geometry::D1 | Geometry::Layered1D => 1,
            Geometry::D2 | Geometry::Layered2D | Geometry::Cube | Geometry::LayeredCube => 2,
            Geometry::D3 => 3,
        }
    }

    /// Whether its Vulkan view is an array.
    pub fn is_array(self) -> bool {
        self.is_layered() || self.is_cube()
    }

    /// The numbers that name a texel: the axes, then the place in the array.
    pub(crate) fn coordinates(self) -> usize {
        self.axes() + usize::from(self.is_array())
    }

    pub(crate) fn is_layered(self) -> bool {
        matches!(self, Geometry::Layered1D | Geometry::Layered2D | Geometry::LayeredCube)
    }

    pub(crate) fn is_cube(self) -> bool {
        matches!(self, Geometry::Cube | Geometry::LayeredCube)
    }
}

/// The type of a texel's channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is PTX's type of that name")]
pub enum ChannelType {
    U8,
    U16,
    U32,
    S8,
    S16,
    S32,
    F16,
    F32,
}

impl ChannelType {
    /// Bytes in one channel.
    pub fn bytes(self) -> u32 {
        match self {
            ChannelType::U8 | ChannelType::S8 => 1,
            ChannelType::U16 | ChannelType::S16 | ChannelType::F16 => 2,
            ChannelType::U32 | ChannelType::S32 | ChannelType::F32 => 4,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, ChannelType::F16 | ChannelType::F32)
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, ChannelType::S8 | ChannelType::S16 | ChannelType::S32)
    }
}

/// How coordinates become a value. The default takes the nearest texel, and clamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sampling {
    /// Between texels.
    pub filter: Filter,
    /// Between levels.
    pub mipmap_filter: Filter,
    /// What lies outside, on each axis.
    pub address: [Address; 3],
    /// Coordinates run from 0 to 1. With an independent sampler, the texture must say so too.
    pub normalized: bool,
}

impl Sampling {
    pub(crate) fn blends(self) -> bool {
        self.filter == Filter::Linear || self.mipmap_filter == Filter::Linear
    }
}

/// What is read between two texels or levels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Filter {
    /// The nearer one.
    #[default]
    Point,
    /// A blend of both.
    Linear,
}

/// What is read outside a texture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Address {
    /// The nearest texel.
    #[default]
    Clamp,
    /// Zero.
    Border,
    /// The texture again. Without normalized coordinates it acts as `Clamp`.
    Wrap,
    /// The texture reflected. Without normalized coordinates it acts as `Clamp`.
    Mirror,
    /// What is read on the edge itself, where a filter blends in zero: PTX's `clamp_ogl`.
    HalfBorder,
}

/// How a descriptor shows a texture or surface to the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum View {
    /// A sampled image, or a uniform texel buffer for linear memory. Its format is the unsigned
    /// one of a texel's size: `R8`, `R16`, `R32`, `R32G32` or `R32G32B32A32`.
    Fetched,
    /// A combined image sampler in that same format. The sampler has these address modes, nearest
    /// filters, normalized coordinates and a transparent border.
    Gathered([Address; 3]),
    /// A combined image sampler, in the float or normalized format of the texture. The sampler
    /// does this sampling, with a transparent border.
    Sampled(Sampling),
    /// A storage image of the first level, in the same unsigned format.
    Storage,
    /// A storage buffer with the texels of the first level, without gaps. Copy them there before
    /// the launch, and back after it.
    Packed,
}

impl Address {
    /// The modes under PTX's names, in the order of its numbers for them.
    pub(crate) const IN_PTX: [(&str, Address); 5] = [
        ("wrap", Address::Wrap),
        ("mirror", Address::Mirror),
        ("clamp_ogl", Address::HalfBorder),
        ("clamp_to_edge", Address::Clamp),
        ("clamp_to_border", Address::Border),
    ];
}
