//! `suld`, `sust` and `sured` on one known surface.
//!
//! PTX sees a surface as rows of bytes, and Vulkan as texels. An access of whole texels is one or
//! more image operations. One that changes a part of a texel must leave the rest to other threads,
//! which only a buffer allows.

use super::format;
use super::view::{Image, clamp_index};
use crate::images::Texels;
use crate::ir::image::{Action, Outside, SurfaceAccess, TexelOp};
use crate::ir::{
    Access, Area, AtomicOp, Build, Builder, Combine, Op, Order, Scope, Space, Value, Values,
};

/// Whether a storage image cannot do `access`.
pub(super) fn needs_buffer(access: SurfaceAccess, texels: Texels) -> bool {
    match access.action {
        Action::Load | Action::StoreTexel => false,
        Action::Store => u32::from(access.bytes) < texels.bytes(),
        Action::Reduce(_) | Action::ReduceSample(_) => access.bytes != 4 || texels.bytes() != 4,
    }
}

pub(super) struct Surface {
    pub(super) image: Image,
    /// The descriptor of the buffer that holds the texels instead.
    pub(super) buffer: Option<u32>,
}

/// An access to `bytes` bytes, aligned to their size.
struct Request {
    bytes: u32,
    /// The byte in the row, then the other coordinates.
    place: Values,
    effect: Effect,
    data: Values,
}

#[derive(Clone, Copy)]
enum Effect {
    Read,
    Write,
    Reduce(Combine),
}

impl Surface {
    /// `operands` start after the handle. `trap` ends the threads for which its operand is true.
    pub(super) fn access(
        &self,
        b: &mut Builder,
        access: SurfaceAccess,
        operands: &[Value],
        trap: impl FnOnce(&mut Builder, Value),
    ) -> Values {
        let mut request = self.request(b, access, operands);
        let inside = self.confine(b, access, &mut request);
        if access.outside == Outside::Trap {
            let outside = b.not(inside);
            trap(b, outside);
            return self.perform(b, &request);
        }
        let results = if access.action == Action::Load { request.bytes.div_ceil(4) } else { 0 };
        b.fork(inside, |b, inside| match inside {
            true => self.perform(b, &request),
            false => Values::from_elem(b.word(0), results as usize),
        })
    }

    /// The request, with x as the instruction gave it.
    fn request(&self, b: &mut Builder, access: SurfaceAccess, operands: &[Value]) -> Request {
        let texels = self.image.texels;
        let (place, data) = operands.split_at(access.geometry.coordinates());
        let (mut place, mut data) = (Values::from_slice(place), Values::from_slice(data));
        place.rotate_left(access.geometry.is_array().into());
        let mut bytes = u32::from(access.bytes);
        let effect = match access.action {
            Action::Load => Effect::Read,
            Action::Store => Effect::Write,
            Action::StoreTexel => {
                (bytes, data) = (texels.bytes(), format::pack(b, texels, &data));
                Effect::Write
            }
            Action::ReduceSample(Combine::MinU) if texels.ty.is_signed() => {
                Effect::Reduce(Combine::MinS)
            }
            Action::ReduceSample(Combine::MaxU) if texels.ty.is_signed() => {
                Effect::Reduce(Combine::MaxS)
            }
            Action::Reduce(combine) | Action::ReduceSample(combine) => Effect::Reduce(combine),
        };
        Request { bytes, place, effect, data }
    }

    /// Clamps the place if the access asks for it, makes x count bytes, and says if it is inside.
    fn confine(&self, b: &mut Builder, access: SurfaceAccess, request: &mut Request) -> Value {
        let shift = u64::from(request.bytes.ilog2());
        let mut size = self.image.extents(b);
        let row_bytes = b.mul(size[0], u64::from(self.image.texels.bytes()));
        size[0] = b.shr_u(row_bytes, shift);
        if !matches!(access.action, Action::StoreTexel | Action::ReduceSample(_)) {
            request.place[0] = b.shr_s(request.place[0], shift);
        }
        let mut inside = b.boolean(true);
        for (axis, (index, &size)) in request.place.iter_mut().zip(&size).enumerate() {
            if access.outside != Outside::Clamp {
                let within = b.lt_u(*index, size);
                inside = b.and(inside, within);
            } else if axis < access.geometry.axes() {
                *index = clamp_index(b, *index, size);
            } else {
                let last = b.sub(size, 1);
                *index = b.min_u(*index, last);
            }
        }
        if access.outside == Outside::Clamp && request.bytes > self.image.texels.bytes() {
            // A row may be too short to have a nearest place.
            inside = b.ne(size[0], 0);
        }
        request.place[0] = b.shl(request.place[0], shift);
        inside
    }

    fn perform(&self, b: &mut Builder, request: &Request) -> Values {
        match self.buffer {
            Some(buffer) => self.in_buffer(b, buffer, request),
            None => self.in_image(b, request),
        }
    }

    fn in_buffer(&self, b: &mut Builder, buffer: u32, request: &Request) -> Values {
        let size = self.image.extents(b);
        let mut pitch = b.word(self.image.texels.bytes());
        let mut offset = request.place[0];
        for (&index, &extent) in request.place[1..].iter().zip(&size) {
            pitch = b.mul(pitch, extent);
            let start = b.mul(index, pitch);
            offset = b.add(offset, start);
        }
        let (space, bytes) = (Space::Bytes(Area::Surface(buffer)), request.bytes as u8);
        let words = Access::of(space, bytes.min(4)).times(bytes.div_ceil(4));
        let op = match request.effect {
            Effect::Read => return b.load(words, offset),
            Effect::Write => Op::Store(words),
            Effect::Reduce(combine) => {
                let relaxed = Access::of(space, bytes).ordered(Order::Relaxed, Scope::Device);
                Op::Atomic(relaxed, AtomicOp::Combine(combine))
            }
        };
        b.memory(op, offset, &request.data);
        Values::new()
    }

    fn in_image(&self, b: &mut Builder, request: &Request) -> Values {
        let texel_bytes = self.image.texels.bytes();
        let first = b.shr_u(request.place[0], u64::from(texel_bytes.ilog2()));
        let bits = (8 * texel_bytes).min(32);
        let mut read = Values::new();
        for texel in 0..request.bytes.div_ceil(texel_bytes) {
            let mut args = request.place.clone();
            args[0] = b.add(first, u64::from(texel));
            let (word, start) = ((texel * texel_bytes / 4) as usize, texel * bits % 32);
            let data = request.data.iter().skip(word).take(self.image.texels.words());
            args.extend(data.map(|&data| b.field(data, start, bits)));
            let op = match request.effect {
                Effect::Read => TexelOp::Read,
                Effect::Write => TexelOp::Write,
                Effect::Reduce(combine) => TexelOp::Reduce(combine),
            };
            for part in self.image.op(b, op, &args) {
                let placed = b.shl(part, u64::from(start));
                match read.get_mut(word).filter(|_| start > 0) {
                    Some(word) => *word = b.or(*word, placed),
                    None => read.push(placed),
                }
            }
        }
        part_of_texel(b, read, request.place[0], request.bytes, texel_bytes)
    }
}

/// The `bytes` bytes at `offset` in a row, out of the words of the texels that hold them.
fn part_of_texel(
    b: &mut Builder,
    mut words: Values,
    offset: Value,
    bytes: u32,
    texel_bytes: u32,
) -> Values {
    while words.len() > bytes.div_ceil(4) as usize {
        let (low, high) = words.split_at(words.len() / 2);
        let bit = b.and(offset, 4 * low.len() as u64);
        let is_high = b.ne(bit, 0);
        words = low.iter().zip(high).map(|(&low, &high)| b.select(is_high, high, low)).collect();
    }
    if bytes < texel_bytes.min(4) {
        let byte = b.and(offset, u64::from(texel_bytes.min(4) - 1));
        let start = b.shl(byte, 3);
        let shifted = b.shr_u(words[0], start);
        words[0] = b.field(shifted, 0, 8 * bytes);
    }
    words
}
