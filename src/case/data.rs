//! The elements that a table gives: `values`, a `file`, or a `count` and a `fill`.

use toml::de::DeValue;

use super::text::{Node, Place};
use crate::array::{Array, Class, Type};
use crate::failure::Failure;
use crate::{files, npy};

/// The keys of a table that has typed data.
pub const KEYS: [&str; 5] = ["type", "values", "file", "count", "fill"];
const MAX_FILLED_BYTES: u64 = 4 << 30;

pub fn element_type(node: Node) -> Result<Type, Failure> {
    let name = node.string()?;
    if ["float4_", "float6_", "float8_"].iter().any(|start| name.starts_with(start)) {
        return Err(
            node.error(format!("give the bits of `{name}` as `u8`, which also reads its arrays"))
        );
    }
    node.choice("type", Type::names())
}

/// The bits of one element.
pub fn element(node: Node, ty: Type) -> Result<u64, Failure> {
    let fitted = |value: i128, as_type: Type| {
        as_type.integer(value).ok_or_else(|| node.error(format!("this does not fit {ty}")))
    };
    match node.value() {
        DeValue::String(text) => {
            let digits = text.strip_prefix("0x").or(text.strip_prefix("0X"));
            let bits =
                digits.and_then(|digits| u64::from_str_radix(&digits.replace('_', ""), 16).ok());
            let bits = bits.ok_or_else(|| {
                node.error("a string gives an element's raw bits, such as \"0x7fc00000\"")
            })?;
            fitted(bits.into(), Type { class: Class::Unsigned, ..ty })
        }
        DeValue::Boolean(truth) if ty.class == Class::Boolean => Ok(u64::from(*truth)),
        _ if ty.is_float() => Ok(ty.rounded(node.float()?)),
        DeValue::Float(_) => match node.float()? {
            whole if whole.fract() == 0.0 && whole.abs() < 2f64.powi(53) => {
                fitted(whole as i128, ty)
            }
            _ => Err(node.error(format!("an element of {ty} must be an integer"))),
        },
        _ => fitted(node.integer()?, ty),
    }
}

/// The key that a table's elements come from, and its value.
pub fn source(table: Node<'_>) -> Result<Option<(&'static str, Node<'_>)>, Failure> {
    if let (Some(fill), None) = (table.get("fill"), table.get("count")) {
        return Err(fill.error("`fill` needs a `count`"));
    }
    let mut sources =
        ["values", "file", "count"].into_iter().filter_map(|key| Some((key, table.get(key)?)));
    match (sources.next(), sources.next()) {
        (Some((first, _)), Some((second, node))) => {
            Err(node.error(format!("give `{first}` or `{second}`, not both")))
        }
        (first, _) => Ok(first),
    }
}

/// The elements of a table, if it has any. `axes` are those that a NumPy array of them should
/// have, from the slowest, where that is known.
pub fn elements(table: Node, ty: Type, axes: &[u64]) -> Result<Option<Array>, Failure> {
    let Some((key, node)) = source(table)? else { return Ok(None) };
    Ok(Some(match key {
        "values" => Array::from_bits(ty, table.each(key, |value| element(value, ty))?),
        "file" => read_file(node, ty, axes)?,
        _ => repeated(
            &node.place(),
            ty,
            node.integer()?,
            table.or_default("fill", |fill| element(fill, ty))?,
        )?,
    }))
}

fn read_file(node: Node, ty: Type, axes: &[u64]) -> Result<Array, Failure> {
    let path = node.path()?;
    let bytes = files::read(&path)?;
    let is_raw = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("bin"));
    let array = match bytes.len() {
        _ if !is_raw => npy::read(bytes, ty).map(|(array, shape)| {
            if is_reordered(&shape, axes) {
                node.place().warn(format!(
                    "the array's shape is {shape:?}, where the image needs {axes:?}: `size` gives the width first, and NumPy the height"
                ));
            }
            array
        }),
        length if length % ty.bytes == 0 => Ok(Array { ty, bytes }),
        length => Err(format!("{length} bytes are not a whole number of {ty}")),
    };
    array.map_err(|cause| node.error(format!("{}: {cause}", path.display())))
}

/// Whether two shapes have the same sides in another order. A side of 1 moves no element.
fn is_reordered(first: &[u64], second: &[u64]) -> bool {
    let sides = |shape: &[u64]| Vec::from_iter(shape.iter().copied().filter(|&side| side != 1));
    let (mut first, mut second) = (sides(first), sides(second));
    let differ = first != second;
    first.sort_unstable();
    second.sort_unstable();
    differ && first == second
}

/// `count` elements with the bits `fill`.
pub fn repeated(place: &Place, ty: Type, count: u64, fill: u64) -> Result<Array, Failure> {
    let size = count.saturating_mul(ty.bytes as u64);
    if size > MAX_FILLED_BYTES {
        return Err(place.error(format!("this is past the limit of {MAX_FILLED_BYTES} bytes")));
    }
    let size = size as usize;
    if fill == 0 {
        // The system lends zeroed pages, which take no memory until they are written.
        let bytes = bytemuck::try_zeroed_vec(size)
            .map_err(|()| place.error("there is not enough memory for this"))?;
        return Ok(Array { ty, bytes });
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).map_err(|error| place.error(error))?;
    bytes.extend(&fill.to_le_bytes()[..ty.bytes.min(size)]);
    while bytes.len() < size {
        bytes.extend_from_within(..bytes.len().min(size - bytes.len()));
    }
    Ok(Array { ty, bytes })
}
