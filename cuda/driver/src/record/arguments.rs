//! A launch's arguments, as a case states them.

use serde_json::{Value, json};

use super::Obstacle;
use super::images::Pictures;
use super::memory::Objects;
use crate::launch::KernelLaunch;

pub(super) fn describe(
    launch: &KernelLaunch,
    objects: &mut Objects,
    pictures: &Pictures,
) -> Result<Vec<Value>, Obstacle> {
    let mut word = |bytes: &[u8], ty: &str| {
        let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let named = if bytes.len() == 8 {
            objects.pointer(bits)?.or_else(|| pictures.handle(bits))
        } else {
            None
        };
        Ok::<_, Obstacle>(named.unwrap_or_else(|| scalar(bits, bytes.len(), ty)))
    };
    let mut all = Vec::new();
    for parameter in &launch.function.entry.parameters {
        let bytes = &launch.arguments[parameter.offset as usize..][..parameter.size as usize];
        if [1, 2, 4, 8].contains(&bytes.len()) {
            all.push(word(bytes, &parameter.ty)?);
            continue;
        }
        // A struct's fields are not known, so it is cut into words, and any bytes after the last.
        let words = bytes.len() / 8 * 8;
        let pieces =
            (0..words).step_by(8).map(|at| (at, 8)).chain((words..bytes.len()).map(|at| (at, 1)));
        let mut fields = Vec::new();
        for (at, size) in
            pieces.filter(|&(at, size)| bytes[at..][..size].iter().any(|&byte| byte != 0))
        {
            let mut field = word(&bytes[at..][..size], "")?;
            field["at"] = at.into();
            fields.push(field);
        }
        all.push(json!({ "struct": fields }));
    }
    Ok(all)
}

fn scalar(bits: u64, bytes: usize, ty: &str) -> Value {
    let float = match ty {
        "f32" => Some(f32::from_bits(bits as u32).into()),
        "f64" => Some(f64::from_bits(bits)),
        _ => None,
    };
    match float.filter(|float| float.is_finite()) {
        Some(float) => json!({ ty: float }),
        None if bits <= u32::MAX.into() => json!({ format!("u{}", 8 * bytes): bits }),
        None => json!({ "u64": format!("{bits:#x}") }),
    }
}
