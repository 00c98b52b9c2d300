//! Builds the operations on one descriptor.

use crate::images::{Geometry, Texels, View};
use crate::ir::image::TexelOp;
use crate::ir::{Build, Builder, Op, Ty, Value, Values};

/// A descriptor of the kernel, by its number.
#[derive(Clone, Copy)]
pub(super) struct Image {
    pub(super) descriptor: u32,
    pub(super) texels: Texels,
    pub(super) view: View,
}

impl Image {
    pub(super) fn op(self, b: &mut Builder, op: TexelOp, args: &[Value]) -> Values {
        let results = match op {
            TexelOp::Fetch | TexelOp::Read => self.texels.words(),
            TexelOp::Sample | TexelOp::Gather => 4,
            _ => 0,
        };
        b.push_parts(Op::Texel(op, self.descriptor), args, Ty::B32, results)
    }

    fn query(self, b: &mut Builder, op: TexelOp) -> Value {
        b.push(Op::Texel(op, self.descriptor), Ty::B32, &[])
    }

    /// The first level's size for each coordinate.
    pub(super) fn extents(self, b: &mut Builder) -> Values {
        (0..self.texels.geometry.coordinates() as u8)
            .map(|axis| self.query(b, TexelOp::Size(axis)))
            .collect()
    }

    /// The size of a level on each axis, without the layers.
    pub(super) fn size(self, b: &mut Builder, level: Value) -> Values {
        let mut size = self.extents(b);
        size.truncate(self.texels.geometry.axes());
        if b.as_constant(level) != Some(0) {
            for extent in &mut size {
                let halved = b.shr_u(*extent, level);
                *extent = b.max_u(halved, 1);
            }
        }
        size
    }

    /// The layers of an array. Six faces make one layer of a cube.
    pub(super) fn layers(self, b: &mut Builder) -> Value {
        let geometry = self.texels.geometry;
        let layers = self.extents(b)[geometry.axes()];
        if geometry == Geometry::LayeredCube { b.div_u(layers, 6) } else { layers }
    }

    pub(super) fn last_level(self, b: &mut Builder) -> Value {
        if !self.texels.mipmapped {
            return b.word(0);
        }
        let levels = self.query(b, TexelOp::Levels);
        b.sub(levels, 1)
    }
}

/// The signed `index`, brought into `0..size`.
pub(super) fn clamp_index(b: &mut Builder, index: Value, size: Value) -> Value {
    let last = b.sub(size, 1);
    let capped = b.min_s(index, last);
    b.max_s(capped, 0)
}
