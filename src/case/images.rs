//! The `[images]` tables, and the `[textures]`, `[surfaces]` and `[samplers]` that kernels see.

use ptx2spv_runner::{ImageLayout, Reading};
use ptx2spv_translator::images::{Address, ChannelType, Filter, Sampling};

use super::text::{Node, Place};
use super::{Kind, Memory, Object, data};
use crate::array::{Array, Class, Type};
use crate::failure::Failure;
use crate::files;
use crate::picture::{Frame, Png};

/// The keys of an argument that is a handle. Each kind's tables are under its plural.
pub(super) const VIEW_KINDS: [&str; 3] = ["texture", "surface", "sampler"];
const SAMPLING_KEYS: [&str; 4] = ["filter", "mipmap_filter", "address", "normalized"];

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub layout: ImageLayout,
    /// The first level of an image with two axes, with its layers and faces one below the other.
    pub frame: Option<Frame>,
    /// The shape of the first level as a NumPy array: the slowest axis comes first.
    axes: Vec<u64>,
    /// The same as `layout`, for CUDA's driver.
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub ty: ChannelType,
    pub channels: u8,
    pub size: Vec<u32>,
    pub layers: Option<u32>,
    pub is_cube: bool,
    pub levels: u32,
}

/// A texture, surface or sampler.
#[derive(Debug)]
pub struct View {
    pub name: String,
    pub place: Place,
    kind: &'static str,
    pub of: Viewed,
    pub reading: Reading,
    pub sampling: Sampling,
}

/// What a view shows, by the number of an object.
#[derive(Debug)]
pub enum Viewed {
    Texture(usize),
    Linear { object: usize, ty: ChannelType, channels: u8 },
    Surface(usize),
    Nothing,
}

impl Memory {
    pub(super) fn read_images(&mut self, root: Node) -> Result<(), Failure> {
        for (name, place, table) in root.or_default("images", Node::entries)? {
            let (image, initial) = read_image(table, &place)?;
            self.add(Object {
                name: name.to_owned(),
                place,
                kind: Kind::Image(image),
                initial,
                is_uninitialized: false,
            })?;
        }
        for kind in VIEW_KINDS {
            for (name, place, table) in root.or_default(&format!("{kind}s"), Node::entries)? {
                let of = self.viewed(kind, table)?;
                let readings = [("element", Reading::Element), ("normalized", Reading::Normalized)];
                let reading =
                    table.or_default("read", |node| node.choice("way to read", &readings))?;
                let sampling = sampling(table)?;
                self.views.push(View { name: name.to_owned(), place, kind, of, reading, sampling });
            }
        }
        Ok(())
    }

    /// The number of the view of this kind that `name` names.
    pub(super) fn view(&self, kind: &str, name: Node) -> Result<usize, Failure> {
        let wanted = name.string()?;
        let names = self.views.iter().filter(|view| view.kind == kind).map(|view| &*view.name);
        let found = self.views.iter().position(|view| view.kind == kind && view.name == wanted);
        found.ok_or_else(|| name.place().unknown(kind, wanted, names))
    }

    fn viewed(&self, kind: &str, table: Node) -> Result<Viewed, Failure> {
        let with_sampling = |keys: &[&str]| table.table(&[keys, &SAMPLING_KEYS].concat());
        let object = |table: Node, key: &str| {
            let name = table.require(key)?;
            let suits = |kind: &Kind| matches!(kind, Kind::Image(_)) == (key == "image");
            self.find(key, name.string()?, &name.place(), suits)
        };
        Ok(match kind {
            "sampler" => with_sampling(&[]).map(|_| Viewed::Nothing)?,
            "surface" => Viewed::Surface(object(table.table(&["image", "read"])?, "image")?),
            _ if table.get("buffer").is_none() => {
                Viewed::Texture(object(with_sampling(&["image", "buffer", "read"])?, "image")?)
            }
            _ => {
                let object =
                    object(with_sampling(&["buffer", "type", "channels", "read"])?, "buffer")?;
                let ty = table
                    .get("type")
                    .map_or(Ok(self.objects[object].initial.ty), data::element_type)?;
                let ty = channel_type(ty)
                    .map_err(|cause| table.get("type").unwrap_or(table).error(cause))?;
                Viewed::Linear {
                    object,
                    ty,
                    channels: table.get("channels").map_or(Ok(1), Node::integer)?,
                }
            }
        })
    }
}

fn channel_type(ty: Type) -> Result<ChannelType, String> {
    Ok(match (ty.class, ty.bytes) {
        (Class::Unsigned | Class::Boolean, 1) => ChannelType::U8,
        (Class::Unsigned, 2) => ChannelType::U16,
        (Class::Unsigned, 4) => ChannelType::U32,
        (Class::Signed, 1) => ChannelType::S8,
        (Class::Signed, 2) => ChannelType::S16,
        (Class::Signed, 4) => ChannelType::S32,
        (Class::Float, 2) => ChannelType::F16,
        (Class::Float, 4) => ChannelType::F32,
        _ => {
            return Err(format!(
                "a texel's `type` is f16, f32 or an integer of up to 32 bits, not {ty}"
            ));
        }
    })
}

fn sampling(table: Node) -> Result<Sampling, Failure> {
    let filter =
        |node: Node| node.choice("filter", &[("point", Filter::Point), ("linear", Filter::Linear)]);
    let mut sampling = Sampling::default();
    sampling.filter = table.or_default("filter", filter)?;
    sampling.mipmap_filter = table.or_default("mipmap_filter", filter)?;
    sampling.normalized = table.or_default("normalized", Node::boolean)?;
    let Some(address) = table.get("address") else { return Ok(sampling) };
    let modes = [
        ("clamp", Address::Clamp),
        ("border", Address::Border),
        ("wrap", Address::Wrap),
        ("mirror", Address::Mirror),
    ];
    let given = address.one_or_more();
    if !(1..=3).contains(&given.len()) {
        return Err(address.error("give one mode, or one for each axis"));
    }
    for (axis, mode) in given.into_iter().enumerate() {
        sampling.address[axis..].fill(mode.choice("address mode", &modes)?);
    }
    Ok(sampling)
}

/// The picture that a table's `file` names, if it is a PNG.
fn png(table: Node<'_>) -> Result<Option<(Png, Node<'_>)>, Failure> {
    let Some(("file", node)) = data::source(table)? else { return Ok(None) };
    let path = node.path()?;
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png")) {
        return Ok(None);
    }
    let png = Png::decode(&files::read(&path)?);
    Ok(Some((png.map_err(|cause| node.error(format!("{}: {cause}", path.display())))?, node)))
}

/// The elements of a table. Those of an image may come from a PNG.
pub(super) fn elements(table: Node, object: &Object) -> Result<Option<Array>, Failure> {
    match &object.kind {
        Kind::Image(image) => image.elements(table, png(table)?, object.initial.ty),
        _ => data::elements(table, object.initial.ty, &[]),
    }
}

impl Image {
    fn elements(
        &self,
        table: Node,
        png: Option<(Png, Node)>,
        ty: Type,
    ) -> Result<Option<Array>, Failure> {
        let Some((png, node)) = png else { return data::elements(table, ty, &self.axes) };
        let frame = self
            .frame
            .ok_or_else(|| node.error("only an image with two axes can come from a PNG"))?;
        png.elements(frame, ty).map(Some).map_err(|cause| node.error(cause))
    }
}

fn read_image(table: Node, place: &Place) -> Result<(Image, Array), Failure> {
    let table = table
        .table(&[&data::KEYS[..], &["size", "channels", "layers", "cube", "levels"]].concat())?;
    let (ty, png) = (data::element_type(table.require("type")?)?, png(table)?);
    let own = png.as_ref().map(|(png, _)| png.frame);
    let size: Vec<u32> = match own.filter(|_| table.get("size").is_none()) {
        Some(own) => vec![own.width, own.height],
        None => table
            .require("size")?
            .one_or_more()
            .into_iter()
            .map(Node::integer)
            .collect::<Result<_, _>>()?,
    };
    let channels =
        table.get("channels").map_or(Ok(own.map_or(1, |own| own.channels)), Node::integer)?;
    let channel =
        channel_type(ty).map_err(|cause| table.get("type").unwrap_or(table).error(cause))?;
    let mut layout = ImageLayout::new(channel, channels, &size);
    let mut axes: Vec<u64> = Vec::new();
    if let Some(layers) = table.get("layers") {
        layout = layout.layers(layers.integer()?);
        axes.push(layers.integer()?);
    }
    if table.or_default("cube", Node::boolean)? {
        layout = layout.cube();
        axes.push(6);
    }
    axes.extend(size.iter().rev().map(|&side| u64::from(side)));
    axes.extend((channels > 1).then_some(u64::from(channels)));
    let count = |layout: &ImageLayout| {
        Ok::<_, Failure>(layout.bytes().map_err(|error| place.error(error))? / ty.bytes as u64)
    };
    let texels = count(&layout)? / u64::from(channels);
    let frame = match size[..] {
        [width, _] => u32::try_from(texels / u64::from(width)).ok().map(|height| Frame {
            width,
            height,
            channels,
        }),
        _ => None,
    };
    let shape = Shape {
        ty: channel,
        channels,
        size,
        layers: table.get("layers").map(Node::integer).transpose()?,
        is_cube: table.or_default("cube", Node::boolean)?,
        levels: table.get("levels").map_or(Ok(1), Node::integer)?,
    };
    let image = Image { layout: layout.levels(shape.levels), frame, axes, shape };
    let count = count(&image.layout)?;
    match image.elements(table, png, ty)? {
        None => Ok((image, data::repeated(place, ty, count, 0)?)),
        Some(given) if given.len() as u64 == count => Ok((image, given)),
        Some(given) => Err(place
            .error(format!("the image has {count} elements, but its data has {}", given.len()))),
    }
}
