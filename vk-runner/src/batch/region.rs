//! The boxes of bytes that copies and fills work on.

use std::sync::Arc;

use crate::vulkan::{RawImage, Span, TexelBox};
use crate::{Buffer, Device, Error, Image};

/// How a box of bytes lies in linear memory: as slices of rows, with gaps between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    extent: [u64; 3],
    pitches: [u64; 2],
}

impl Rows {
    /// So many bytes in a row.
    pub fn line(bytes: u64) -> Self {
        Self::packed([bytes, 1, 1])
    }

    /// A box without gaps. `extent` has the bytes in a row, the rows in a slice, and the slices.
    pub fn packed(extent: [u64; 3]) -> Self {
        Self { extent, pitches: [extent[0], extent[0].saturating_mul(extent[1])] }
    }

    /// A box whose rows, and whose slices, start so many bytes apart. It fails if they would overlap.
    pub fn pitched(extent: [u64; 3], [row, slice]: [u64; 2]) -> Result<Self, Error> {
        let [width, height, depth] = extent;
        let row = if height > 1 { row } else { width };
        let one = Self { extent: [width, height, 1], pitches: [row, 0] }.span();
        if row < width || (depth > 1 && slice < one) {
            return Err(Error::Invalid("the pitch is less than what it spans".into()));
        }
        Ok(Self { extent, pitches: [row, if depth > 1 { slice } else { one }] })
    }

    /// The bytes from its first to its last.
    pub fn span(&self) -> u64 {
        let (Self { extent: [width, height, depth], pitches: [row, slice] }, true) =
            (*self, !self.is_empty())
        else {
            return 0;
        };
        width
            .saturating_add(row.saturating_mul(height - 1))
            .saturating_add(slice.saturating_mul(depth - 1))
    }

    fn is_empty(&self) -> bool {
        self.extent.contains(&0)
    }

    pub(super) fn bytes(&self) -> u64 {
        Self::packed(self.extent).span()
    }

    /// The runs of bytes that have no gap here or in `other`, which has the same extent. Each is an offset
    /// here, one there, and a size.
    pub fn runs(self, other: Self) -> impl Iterator<Item = [u64; 3]> {
        assert_eq!(self.extent, other.extent, "the boxes of a copy are alike");
        let is_packed = self.span() == self.bytes() && other.span() == self.bytes();
        let [width, height, depth] = match self.extent {
            _ if self.is_empty() => [0; 3],
            _ if is_packed => [self.bytes(), 1, 1],
            extent => extent,
        };
        let start = |Self { pitches: [row, slice], .. }, y, z| y * row + z * slice;
        (0..depth).flat_map(move |z| {
            (0..height).map(move |y| [start(self, y, z), start(other, y, z), width])
        })
    }
}

/// A box of bytes in a buffer or an image, which is known to lie within it.
#[derive(Clone)]
pub struct Region {
    pub(super) storage: Storage,
    pub(super) rows: Rows,
    /// The allocation, which must not be freed before a copy has run.
    pub(super) buffer: Option<Buffer>,
    pub(super) device: Option<Device>,
}

#[derive(Clone)]
pub(super) enum Storage {
    Linear(Span),
    Texels(Arc<RawImage>, TexelBox),
}

impl Region {
    pub(crate) fn of(span: Span) -> Self {
        Self::in_span(Rows::line(span.size), span)
    }

    pub(super) fn in_span(rows: Rows, span: Span) -> Self {
        Self { storage: Storage::Linear(span), rows, buffer: None, device: None }
    }

    pub(crate) fn of_texels(image: &Arc<RawImage>, texels: TexelBox) -> Self {
        let [width, height, depth] = texels.size.map(u64::from);
        let rows = Rows::packed([width * image.shape.texel_bytes, height, depth]);
        Self { storage: Storage::Texels(image.clone(), texels), rows, buffer: None, device: None }
    }

    /// The bytes in a row, the rows in a slice, and the slices.
    pub fn extent(&self) -> [u64; 3] {
        self.rows.extent
    }

    /// Tells the `init` check of a write. A copy passes on which of its bytes were never written.
    pub(super) fn note_written(&self, from: Option<&Self>) {
        let Some(buffer) =
            self.buffer.as_ref().filter(|buffer| buffer.context().0.options.checks.init)
        else {
            return;
        };
        let source = from
            .and_then(|from| from.buffer.as_ref())
            .filter(|source| source.context().is(buffer.context()));
        let mut heaps = buffer.context().heaps();
        for [at, start, size] in self.rows.runs(from.unwrap_or(self).rows) {
            let (to, start) =
                (buffer.address() + at, source.map(|source| source.address() + start));
            let unwritten = start.map(|start| (start, heaps.unwritten_within(start..start + size)));
            heaps.note_written(to..to + size);
            if let Some((start, parts)) = unwritten {
                parts.into_iter().for_each(|part| {
                    heaps.note_unwritten(part.start - start + to..part.end - start + to)
                });
            }
        }
    }

    pub(super) fn check_extent(&self, other: Rows) -> Result<(), Error> {
        match self.rows.extent == other.extent {
            true => Ok(()),
            false => Err(Error::Invalid("the two sides of a copy differ in extent".into())),
        }
    }
}

impl Buffer {
    /// The box that starts at byte `offset`.
    pub fn region(&self, offset: u64, rows: Rows) -> Result<Region, Error> {
        let part = self.part(offset, rows.span())?;
        let (span, device) = (part.span(), Some(self.context().device().clone()));
        Ok(Region { buffer: Some(part), device, ..Region::in_span(rows, span) })
    }
}

impl Image {
    /// A box in one level. Its first axis counts bytes, and layers and faces lie along its third.
    pub fn region(&self, level: u32, origin: [u64; 3], extent: [u64; 3]) -> Result<Region, Error> {
        let shape = self.raw.shape;
        let in_texels = |[x, y, z]: [u64; 3]| {
            let sides = [x / shape.texel_bytes, y, z].map(u32::try_from);
            let [Ok(width), Ok(height), Ok(depth)] = sides else { return None };
            x.is_multiple_of(shape.texel_bytes).then_some([width, height, depth])
        };
        let texels = in_texels(origin).zip(in_texels(extent)).filter(|(origin, size)| {
            let fits = |axis: usize| {
                origin[axis].saturating_add(size[axis]) <= shape.level(level).size[axis]
            };
            level < shape.levels && (0..3).all(fits)
        });
        let (origin, size) = texels.ok_or_else(|| {
            Error::Invalid("the box is not made of whole texels of the image".into())
        })?;
        let region = Region::of_texels(&self.raw, TexelBox { level, origin, size });
        Ok(Region { device: Some(self.context.device().clone()), ..region })
    }
}

#[cfg(test)]
mod tests {
    use super::Rows;

    #[test]
    fn runs_are_joined_only_where_neither_side_has_a_gap() {
        let (packed, pitched) =
            (Rows::packed([3, 2, 2]), Rows::pitched([3, 2, 2], [4, 10]).unwrap());
        assert_eq!((packed.span(), pitched.span()), (12, 17));
        assert!(packed.runs(packed).eq([[0, 0, 12]]));
        assert!(pitched.runs(packed).eq([[0, 0, 3], [4, 3, 3], [10, 6, 3], [14, 9, 3]]));
        assert_eq!(Rows::packed([3, 0, 2]).runs(Rows::packed([3, 0, 2])).count(), 0);
    }

    #[test]
    fn rows_and_slices_may_not_overlap() {
        assert!(Rows::pitched([3, 2, 1], [2, 0]).is_err());
        assert!(Rows::pitched([3, 2, 2], [4, 6]).is_err());
        assert_eq!(Rows::pitched([3, 1, 1], [0, 0]).unwrap().span(), 3);
    }
}
