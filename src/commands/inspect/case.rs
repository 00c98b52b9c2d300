//! A case file to start from. It runs as it is, with made-up sizes and zeros for data.

use std::path::{Path, PathBuf};

use ptx2spv_translator::images::{Bound, Geometry, Object, Slot, Texels};

use super::report::{Argument, Report, pointee};
use super::text::word;
use crate::library::case_type;

const ELEMENTS: u32 = 1024;
const THREADS: u32 = 32;
const SHARED_BYTES: u32 = 1024;
const IMAGE_SIDE: &str = "64";

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

pub(super) fn template(report: &Report, inputs: &[PathBuf]) -> String {
    // A case's paths are relative to it, and where it will be saved is unknown.
    let paths = inputs.iter().map(|path| match std::path::absolute(path) {
        Ok(absolute) if path != Path::new("-") => quoted(&absolute.to_string_lossy()),
        _ => quoted("FILL-IN.ptx"),
    });
    let paths = paths.collect::<Vec<_>>().join(", ");
    let ptx = if inputs.len() == 1 { paths } else { format!("[{paths}]") };

    let needs = report.needs.as_ref();
    let mut tables =
        Tables { text: String::new(), images: needs.map_or(&[], |needs| &needs.images) };
    for bound in tables.images {
        if let Slot::Reference(name) = &bound.slot {
            tables.image(name, bound.object);
        }
    }
    let mut arguments = String::new();
    for (index, argument) in report.arguments.iter().enumerate() {
        let item = tables.argument(&format!("arg{index}"), argument);
        arguments += &format!("    {item},  # {argument}\n");
    }
    let most = needs.and_then(|needs| needs.max_threads).map_or(THREADS, |most| most.min(THREADS));
    let block = needs.and_then(|needs| needs.required_block).unwrap_or([most, 1, 1]);
    let shared = match needs {
        Some(needs) if needs.dynamic_shared => format!("shared = {SHARED_BYTES}\n"),
        _ => String::new(),
    };
    format!(
        "# {}\n# Fill in the sizes, the data and the numbers, then give this file to `ptx2spv run`.\n\
         ptx = {ptx}\n\n{}[[launch]]\nkernel = {}\ngrid = [1, 1, 1]\nblock = {block:?}\n\
         {shared}args = [\n{arguments}]\n",
        report.demangled.as_ref().unwrap_or(&report.name),
        tables.text,
        quoted(&report.name),
    )
}

/// The tables of memory that the arguments refer to.
struct Tables<'a> {
    text: String,
    images: &'a [Bound],
}

impl Tables<'_> {
    fn table(&mut self, kind: &str, name: &str, keys: &str) {
        let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let key = if is_bare { name.to_owned() } else { quoted(name) };
        self.text += &format!("[{kind}.{key}]\n{keys}\n");
    }

    /// Adds a buffer, and gives the key and value that refer to it.
    fn buffer(&mut self, name: &str, ty: &str) -> String {
        self.table("buffers", name, &format!("type = \"{ty}\"\ncount = {ELEMENTS}\n"));
        format!("buffer = {}", quoted(name))
    }

    /// Adds a texture, surface or sampler, and gives the key and value that refer to it.
    fn image(&mut self, name: &str, object: Object) -> String {
        let (kind, keys) = match object {
            Object::Texture(texels, _) => ("texture", self.texels(name, texels)),
            Object::Surface(texels) => ("surface", self.texels(name, texels)),
            _ => ("sampler", String::new()),
        };
        self.table(&format!("{kind}s"), name, &keys);
        format!("{kind} = {}", quoted(name))
    }

    /// Adds the memory behind a view, and gives the view's keys.
    fn texels(&mut self, view: &str, texels: Texels) -> String {
        let (name, ty, channels) = (format!("{view}_texels"), word(texels.ty), texels.channels);
        let arrangement = match texels.geometry {
            Geometry::Linear => {
                return format!("{}\nchannels = {channels}\n", self.buffer(&name, &ty));
            }
            Geometry::Layered1D | Geometry::Layered2D => "layers = 1\n",
            Geometry::Cube => "cube = true\n",
            Geometry::LayeredCube => "cube = true\nlayers = 1\n",
            _ => "",
        };
        let size = vec![IMAGE_SIDE; texels.geometry.axes()].join(", ");
        let keys =
            format!("type = \"{ty}\"\nsize = [{size}]\nchannels = {channels}\n{arrangement}");
        self.table("images", &name, &keys);
        format!("image = {}\n", quoted(&name))
    }

    /// Adds what an argument needs, and gives its item.
    fn argument(&mut self, name: &str, argument: &Argument) -> String {
        let parameter = &argument.parameter;
        let handles: Vec<(u32, Object)> = (self.images.iter())
            .filter_map(|bound| match bound.slot {
                Slot::Argument(at) => Some((at.checked_sub(parameter.offset)?, bound.object)),
                _ => None,
            })
            .filter(|&(at, _)| at < parameter.size)
            .collect();
        let item = if let Some(scalar) = scalar_type(argument) {
            match (handles.first(), parameter.points_to.as_deref(), argument.is_pointer) {
                (Some(&(_, object)), ..) => self.image(name, object),
                (_, Some("shared"), _) => format!("shared = {SHARED_BYTES}"),
                (.., Some(false)) => format!("{scalar} = 0"),
                _ => {
                    let element =
                        argument.cpp_type.as_deref().and_then(pointee).and_then(case_type);
                    self.buffer(name, element.unwrap_or("u32"))
                }
            }
        } else {
            let mut fields = Vec::new();
            for &at in &argument.pointer_fields {
                fields.push((at, self.buffer(&format!("{name}_{at}"), "u32")));
            }
            for (at, object) in handles {
                fields.push((at, self.image(&format!("{name}_{at}"), object)));
            }
            fields.sort();
            let fields = fields.iter().map(|(at, field)| format!("{{ {field}, at = {at} }}"));
            format!("struct = [{}]", fields.collect::<Vec<_>>().join(", "))
        };
        format!("{{ {item} }}")
    }
}

/// The type that an argument has in a case, unless it is a struct.
fn scalar_type(Argument { parameter, cpp_type, .. }: &Argument) -> Option<String> {
    let bits = (u64::from(parameter.size) * 8).to_string();
    let declared = cpp_type.as_deref().and_then(case_type).filter(|ty| ty.ends_with(&bits));
    match parameter.ty.strip_suffix(&bits) {
        _ if parameter.size == 0 => Some(declared.unwrap_or("u32").to_owned()),
        _ if parameter.ty.ends_with("ref") => Some(format!("u{bits}")),
        Some("b") if parameter.size <= 8 => Some(declared.map_or(format!("u{bits}"), String::from)),
        Some("u" | "s" | "f" | "bf") => Some(declared.unwrap_or(&parameter.ty).to_owned()),
        _ => None,
    }
}
