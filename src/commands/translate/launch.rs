//! The flags that say what each launch of a translation will be like.

use ptx2spv_translator::images::{
    Bound, ChannelType, Filter, Geometry, Object, Sampling, Slot, Texels,
};
use ptx2spv_translator::{Packing, Shape};

use crate::failure::Failure;
use crate::library::Kernel;

/// What the loader promises of each launch.
#[derive(clap::Args)]
pub(super) struct LaunchFlags {
    /// Translate for blocks of just this size, which lets warps use subgroup operations
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_block, conflicts_with = "case")]
    block: Option<[u32; 3]>,
    /// Translate for clusters of so many blocks
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_block, conflicts_with = "case")]
    cluster: Option<[u32; 3]>,
    /// Translate for just so many bytes of dynamic shared memory
    #[arg(long, value_name = "BYTES", conflicts_with = "case")]
    shared: Option<u32>,
    /// Translate for this texture, surface or sampler, which a parameter or a reference names: `t=texture,2d,f32x4,linear,wrap`
    #[arg(long, value_name = "NAME=WORDS", value_parser = parse_image, conflicts_with = "case")]
    image: Vec<(String, Object)>,
    /// Run several threads in an invocation, where the target's subgroups are narrower than a warp
    #[arg(long)]
    pack_warps: bool,
}

fn parse_block(text: &str) -> Result<[u32; 3], &'static str> {
    let sizes = text.split(',').map(|size| size.trim().parse().ok().filter(|&size| size > 0));
    match sizes.collect::<Option<Vec<u32>>>().as_deref() {
        Some(&[x]) => Ok([x, 1, 1]),
        Some(&[x, y]) => Ok([x, y, 1]),
        Some(&[x, y, z]) => Ok([x, y, z]),
        _ => Err("give one to three sizes above 0, like 16,16"),
    }
}

/// One of the translator's choices, by the word that a manifest has for it.
fn choice<T: serde::de::DeserializeOwned>(word: &str) -> Option<T> {
    serde_json::from_value(word.into()).ok()
}

fn parse_image(text: &str) -> Result<(String, Object), String> {
    let (name, words) =
        text.split_once('=').ok_or("write it like t=texture,2d,f32x4,linear,wrap")?;
    let (mut texels, mut sampling) =
        (Texels::new(Geometry::D2, ChannelType::F32, 1), Sampling::default());
    let (mut kind, mut axis) = ("texture", 0);
    for word in words.split(',') {
        let (ty, channels) = word.split_once('x').unwrap_or((word, "1"));
        match word {
            "texture" | "surface" | "sampler" => kind = word,
            "buffer" => texels.geometry = Geometry::Linear,
            "point" => sampling.filter = Filter::Point,
            "linear" => sampling.filter = Filter::Linear,
            "mipmapped" => texels.mipmapped = true,
            "mipmap_linear" => (texels.mipmapped, sampling.mipmap_filter) = (true, Filter::Linear),
            "normalized" => sampling.normalized = true,
            "read_normalized" => texels.normalized = true,
            _ if let Some(geometry) = choice(word) => texels.geometry = geometry,
            _ if let (Some(mode), ..3) = (choice(word), axis) => {
                sampling.address[axis..].fill(mode);
                axis += 1;
            }
            _ if let (Some(ty), Ok(channels)) = (choice(ty), channels.parse()) => {
                (texels.ty, texels.channels) = (ty, channels);
            }
            _ => {
                return Err(format!("`{word}` is no kind, geometry, type, filter or address mode"));
            }
        }
    }
    let object = match kind {
        "texture" => Object::Texture(texels, sampling),
        "surface" => Object::Surface(texels),
        _ => Object::Sampler(sampling),
    };
    object.flaw().map_or(Ok((name.to_owned(), object)), |flaw| Err(flaw.into()))
}

impl LaunchFlags {
    pub(super) fn packing(&self) -> Packing {
        if self.pack_warps { Packing::Always } else { Packing::Never }
    }

    pub(super) fn shape(&self, Kernel { module, name, .. }: &Kernel) -> Result<Shape, Failure> {
        // No launch could use a module whose block its own kernel forbids.
        if let Some(cause) = self.block.and_then(|block| module.refuses_block(name, block)) {
            return Err(Failure::input(format!("kernel `{name}`: {cause}")));
        }
        let mut shape = Shape::default();
        shape.cluster = self.cluster;
        (shape.block, shape.dynamic_shared, shape.packing) =
            (self.block, self.shared, self.packing());
        if !self.image.is_empty() {
            let parameters = module.parameters(name)?;
            let bound = |(name, object): &(String, Object)| {
                let by_number = name.parse().ok().and_then(|number: usize| parameters.get(number));
                let parameter =
                    by_number.or_else(|| parameters.iter().find(|one| one.name == *name));
                let slot = parameter
                    .map_or(Slot::Reference(name.clone()), |one| Slot::Argument(one.offset));
                Bound::new(slot, *object)
            };
            shape.images = Some(self.image.iter().map(bound).collect());
        }
        Ok(shape)
    }
}
