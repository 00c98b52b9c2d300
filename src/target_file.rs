//! The file that `--target` names.

use std::path::Path;

use ptx2spv_translator::Target;
use serde_json::{Value, json};

use crate::failure::{Failure, nearest};
use crate::files;

/// A file comes before a name, but for `portable`.
pub fn named(path: &Path) -> Option<Target> {
    Target::named(path.to_str()?).filter(|target| target.name.is_none() || !path.is_file())
}

/// Reads a target alone, or that of the first device in the output of `devices --json`.
///
/// An unknown key gets only a warning, since a later release may have written it.
pub fn read(path: &Path) -> Result<(Target, Vec<String>), Failure> {
    if let Some(target) = named(path) {
        return Ok((target, Vec::new()));
    } else if !path.exists() && path.extension().is_none() && path != Path::new("-") {
        let names = Target::NAMES.join(", ");
        return Err(Failure::file(path, format!("it is no file, and none of the targets {names}")));
    }
    let not_a_target = |error| Failure::file(path, format!("it is not a target: {error}"));
    let json: Value = serde_json::from_str(&files::read_text(path)?).map_err(not_a_target)?;
    let device = json.get(0).unwrap_or(&json);
    let mut unknown = Vec::new();
    let target = device.get("target").unwrap_or(device);
    let target = serde_ignored::deserialize(target, |key| unknown.push(key.to_string()))
        .map_err(not_a_target)?;

    let known = json!(target);
    let warning = |key: String| {
        let (parents, name) = key.rsplit_once('.').unwrap_or(("", &key));
        let table = parents.split_terminator('.').fold(&known, |table, parent| &table[parent]);
        let siblings = table.as_object().into_iter().flat_map(|table| table.keys());
        let hint = nearest(name, siblings.map(String::as_str));
        format!("the unknown key `{}` is ignored{hint}", key.escape_debug())
    };
    Ok((target, unknown.into_iter().map(warning).collect()))
}
