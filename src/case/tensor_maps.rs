//! The `[tensor_maps.NAME]` tables, and the places that their maps are put in.

use ptx2spv_translator::tensor_map::{BYTES, TensorMap};

use super::text::Node;
use super::{Argument, Kind, Memory, Pointer};
use crate::failure::Failure;

const KEYS: [&str; 12] = [
    "buffer",
    "offset",
    "type",
    "size",
    "strides",
    "box",
    "element_strides",
    "interleave",
    "swizzle",
    "fill",
    "lower_corner",
    "upper_corner",
];

/// A map. Its first bytes are left for the pointer to its tensor.
#[derive(Debug)]
pub struct Encoded {
    name: String,
    tensor: Pointer,
    bytes: [u8; BYTES],
}

impl Encoded {
    /// As a struct, whose largest field gives it a map's alignment.
    pub(super) fn argument(&self) -> Argument {
        let field = |range: std::ops::Range<usize>| {
            (Some(range.start as u32), Argument::Scalar(self.bytes[range].into()))
        };
        Argument::Struct(vec![
            (Some(0), Argument::Pointer(self.tensor)),
            field(8..64),
            field(64..BYTES),
        ])
    }
}

impl Memory {
    pub(super) fn read_tensor_maps(&mut self, root: Node) -> Result<(), Failure> {
        for (name, place, table) in root.or_default("tensor_maps", Node::entries)? {
            let (table, mut map) = (table.table(&KEYS)?, TensorMap::default());
            let tensor = self.pointer(table)?;
            if table.or_default("interleave", Node::integer::<u32>)? != 0 {
                return Err(table
                    .require("interleave")?
                    .error("an interleaved tensor is not supported"));
            }
            map.ty = match table.get("type") {
                Some(ty) => ty.string()?.into(),
                None => self.objects[tensor.object].initial.ty.to_string(),
            };
            map.size = table.each("size", Node::integer)?;
            map.strides = table.each("strides", Node::integer)?;
            map.box_size = table.each("box", Node::integer)?;
            map.element_strides = table.each("element_strides", Node::integer)?;
            map.swizzle = table.or_default("swizzle", Node::integer)?;
            map.fills_nan = table.or_default("fill", |fill| {
                fill.choice("fill", &[("zero", false), ("nan", true)])
            })?;
            let corners = [
                table.each("lower_corner", Node::integer)?,
                table.each("upper_corner", Node::integer)?,
            ];
            map.corners =
                Some(corners).filter(|corners| corners.iter().any(|corner| !corner.is_empty()));
            let bytes = map.encode(tensor.offset as u64).map_err(|cause| place.error(cause))?;
            self.tensor_maps.push(Encoded { name: name.into(), tensor, bytes });
        }
        Ok(())
    }

    pub(super) fn tensor_map(&self, name: Node) -> Result<&Encoded, Failure> {
        let (wanted, known) = (name.string()?, self.tensor_maps.iter().map(|map| &*map.name));
        let found = self.tensor_maps.iter().find(|map| map.name == wanted);
        found.ok_or_else(|| name.place().unknown("tensor map", wanted, known))
    }

    /// Reads the key `tensor_maps` of a buffer or a variable.
    pub(super) fn store_tensor_maps(&mut self, holder: usize, table: Node) -> Result<(), Failure> {
        for item in table.each("tensor_maps", |item| item.table(&["at", "tensor_map"]))? {
            let (at, &Encoded { tensor, bytes, .. }) =
                (item.require("at")?, self.tensor_map(item.require("tensor_map")?)?);
            let (start, object) = (at.integer::<u32>()? as usize, &mut self.objects[holder]);
            let initial = &mut object.initial.bytes;
            if object.kind == Kind::Variable {
                initial.resize(initial.len().max(start + BYTES), 0);
            }
            let room = initial.get_mut(start..start + BYTES).filter(|_| start % 64 == 0);
            room.ok_or_else(|| {
                at.error("a map takes 128 bytes of the buffer, from a multiple of 64")
            })?
            .copy_from_slice(&bytes);
            self.pointers.push((holder, start as u64, tensor, item.place()));
        }
        Ok(())
    }
}
