//! The textures and surfaces of a recorded launch.

use std::sync::Arc;

use cuda_api::types::{ArrayShape, Sampler};
use serde_json::{Value, json};

use super::case::Tables;
use super::{Folder, Obstacle};
use crate::images::{Array, Reachable, Shown, View, texel_type};

#[derive(Default)]
pub(super) struct Pictures {
    /// Each array, with the name of its table.
    arrays: Vec<(Arc<Array>, String)>,
    /// Each view, with the name of its table.
    views: Vec<(Arc<View>, String)>,
    /// The section, the name and the keys of each table.
    tables: Vec<(&'static str, String, Value)>,
}

fn type_name(shape: &ArrayShape) -> Result<Value, Obstacle> {
    Ok(json!(texel_type(shape).map_err(|status| status.to_string())?))
}

fn kind(view: &View) -> &'static str {
    if view.sampler.is_some() { "texture" } else { "surface" }
}

impl Pictures {
    pub(super) fn take(
        folder: &Folder,
        views: &Reachable,
        arguments: &[u8],
    ) -> Result<Self, Obstacle> {
        let mut pictures = Self::default();
        for (number, (reference, view)) in views.0.iter().enumerate() {
            if reference.is_none()
                && !arguments.as_chunks().0.contains(&view.handle.value().to_le_bytes())
            {
                return Err("it may load the handle of a texture or surface from memory".into());
            }
            let mut keys = match &view.shown {
                Shown::Array(array) => json!({ "image": pictures.add_array(folder, array)? }),
                Shown::Linear(buffer, shape) => {
                    let (name, mut bytes) = (format!("texels{number}"), buffer.read::<u8>()?);
                    bytes.truncate(bytes.len() - bytes.len() % shape.texel_bytes() as usize);
                    let keys = json!({ "type": type_name(shape)?, "file": folder.store("data/", "bin", &bytes)? });
                    pictures.tables.push(("buffers", name.clone(), keys));
                    json!({ "buffer": name, "channels": shape.channels })
                }
            };
            if view.is_read_as_normalized() {
                keys["read"] = "normalized".into();
            }
            if let (Some(sampler), Shown::Array(array)) = (&view.sampler, &view.shown) {
                let filter = |number: u32| ["point", "linear"][number as usize];
                keys["filter"] = filter(sampler.filter).into();
                keys["mipmap_filter"] =
                    (array.levels > 1).then(|| filter(sampler.mipmap_filter)).into();
                keys["address"] = json!(
                    sampler
                        .address
                        .map(|mode| ["wrap", "clamp", "mirror", "border"][mode as usize])
                );
                keys["normalized"] = (sampler.flags & Sampler::NORMALIZED != 0).into();
            }
            let name = reference.clone().unwrap_or_else(|| format!("{}{number}", kind(view)));
            pictures.tables.push((
                if view.sampler.is_some() { "textures" } else { "surfaces" },
                name.clone(),
                keys,
            ));
            pictures.views.push((view.clone(), name));
        }
        Ok(pictures)
    }

    fn add_array(&mut self, folder: &Folder, array: &Arc<Array>) -> Result<String, Obstacle> {
        if let Some((_, name)) = self.arrays.iter().find(|(known, _)| Arc::ptr_eq(known, array)) {
            return Ok(name.clone());
        }
        let (name, shape) = (format!("image{}", self.arrays.len()), &array.shape);
        let keys = json!({
            "type": type_name(shape)?,
            "channels": shape.channels,
            "size": Array::size(shape),
            "layers": Array::layers(shape),
            "cube": (shape.flags & ArrayShape::CUBE != 0).then_some(true),
            "levels": (array.levels > 1).then_some(array.levels),
            "file": folder.store("data/", "bin", &array.image.read()?)?,
        });
        self.tables.push(("images", name.clone(), keys));
        self.arrays.push((array.clone(), name.clone()));
        Ok(name)
    }

    /// The argument for a word, if it is the handle of one of them.
    pub(super) fn handle(&self, value: u64) -> Option<Value> {
        let (view, name) = self.views.iter().find(|(view, _)| view.handle.value() == value)?;
        Some(json!({ kind(view): name }))
    }

    /// Writes their tables, and what the arrays that have a surface hold now.
    pub(super) fn write(
        self,
        folder: &Folder,
        tables: &mut Tables,
        expectations: &mut Tables,
    ) -> Result<(), Obstacle> {
        for (array, name) in &self.arrays {
            let writes = |view: &View| {
                view.sampler.is_none()
                    && matches!(&view.shown, Shown::Array(own) if Arc::ptr_eq(own, array))
            };
            if self.views.iter().any(|(view, _)| writes(view)) {
                expectations.add(
                    "expect",
                    name,
                    json!({ "file": folder.store("data/", "bin", &array.image.read()?)? }),
                )?;
            }
        }
        self.tables
            .into_iter()
            .try_for_each(|(section, name, keys)| tables.add(section, &name, keys))
    }
}
