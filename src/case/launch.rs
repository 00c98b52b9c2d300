//! The `[[launch]]` tables.

use super::images::VIEW_KINDS;
use super::text::{Node, Place};
use super::{Memory, Pointer, data};
use crate::array::{Array, Type};
use crate::failure::Failure;

const ENVREGS: u8 = 32;

/// One launch, with its buffers still as numbers in the case.
#[derive(Debug)]
pub struct Launch {
    pub kernel: String,
    /// Where the kernel is named.
    pub place: Place,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub shared: u32,
    pub arguments: Vec<Argument>,
    pub global_offset: [u32; 3],
    pub envregs: Vec<(u8, u32)>,
    pub cooperative: bool,
}

#[derive(Debug)]
pub enum Argument {
    Scalar(Vec<u8>),
    Pointer(Pointer),
    Shared(u32),
    /// A texture, surface or sampler, by its number among the views.
    Handle(usize),
    Struct(Vec<(Option<u32>, Argument)>),
}

impl Launch {
    pub(super) fn read(table: Node, memory: &Memory) -> Result<Self, Failure> {
        let table = table.table(&[
            "kernel",
            "grid",
            "block",
            "cluster",
            "shared",
            "args",
            "global_offset",
            "envreg",
            "cooperative",
        ])?;
        let kernel = table.require("kernel")?;
        let envreg = |(key, place, value): (&str, Place, Node)| {
            let number = key.parse().ok().filter(|&number| number < ENVREGS);
            Ok((
                number.ok_or_else(|| place.error("an `%envreg` has a number from 0 to 31"))?,
                value.integer()?,
            ))
        };
        Ok(Self {
            kernel: kernel.string()?.to_owned(),
            place: kernel.place(),
            grid: triple(table.require("grid")?, 1)?,
            block: triple(table.require("block")?, 1)?,
            cluster: table.get("cluster").map(|sides| triple(sides, 1)).transpose()?,
            shared: table.or_default("shared", Node::integer)?,
            arguments: table.each("args", |item| Argument::read(item, memory, &[]))?,
            global_offset: table.or_default("global_offset", |offset| triple(offset, 0))?,
            cooperative: table.or_default("cooperative", Node::boolean)?,
            envregs: table
                .or_default("envreg", Node::entries)?
                .into_iter()
                .map(envreg)
                .collect::<Result<_, Failure>>()?,
        })
    }
}

fn triple(node: Node, default: u32) -> Result<[u32; 3], Failure> {
    let given = node.one_or_more();
    if !(1..=3).contains(&given.len()) {
        return Err(node.error("give one to three numbers"));
    }
    let mut numbers = [default; 3];
    for (number, item) in numbers.iter_mut().zip(given) {
        *number = item.integer()?;
    }
    Ok(numbers)
}

impl Argument {
    /// Reads an item of `args` or of a struct, which may also have the `more` keys.
    fn read(item: Node, memory: &Memory, more: &[&str]) -> Result<Self, Failure> {
        let kinds: Vec<_> = Type::names()
            .iter()
            .map(|&(name, _)| name)
            .chain(["buffer", "shared", "struct", "tensor_map"])
            .chain(VIEW_KINDS)
            .collect();
        let offset: &[&str] = if item.get("buffer").is_some() { &["offset"] } else { &[] };
        let item = item.table(&[&kinds, offset, more].concat())?;
        let given: Vec<_> =
            kinds.iter().filter_map(|&kind| Some((kind, item.get(kind)?))).collect();
        let [(kind, value)] = given[..] else {
            return Err(item.error("an argument is one value with its kind, such as `{ u32 = 7 }` or `{ buffer = \"x\" }`"));
        };
        if let Some(&(_, ty)) = Type::names().iter().find(|&&(name, _)| name == kind) {
            return Ok(Self::Scalar(Array::from_bits(ty, [data::element(value, ty)?]).bytes));
        }
        Ok(match kind {
            "buffer" => Self::Pointer(memory.pointer(item)?),
            "tensor_map" => memory.tensor_map(value)?.argument(),
            "shared" => Self::Shared(value.integer()?),
            _ if VIEW_KINDS.contains(&kind) => Self::Handle(memory.view(kind, value)?),
            _ => Self::Struct(item.each(kind, |field| {
                Ok((
                    field.get("at").map(Node::integer).transpose()?,
                    Self::read(field, memory, &["at"])?,
                ))
            })?),
        })
    }
}
