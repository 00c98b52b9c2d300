//! The host's copies of the images that an interpreted kernel uses.

use std::sync::Arc;

use ptx2spv_translator::check::Texels;

use super::handle::Source;
use crate::{Batch, Error, Handle, Image, Region, Rows};

#[derive(Default)]
pub(crate) struct HostImages {
    pub(crate) texels: Vec<Texels>,
    /// The image that each is a copy of, unless it is linear memory.
    originals: Vec<Option<Image>>,
    /// The copy for each handle that was added. Two handles may show one image.
    pub(crate) indices: Vec<usize>,
}

impl HostImages {
    pub(super) fn add(&mut self, batch: &mut Batch, handle: &Handle) -> Result<(), Error> {
        let (original, size, layers, regions) = match (&handle.source, handle.object.texels()) {
            (Source::Image(image), _) => {
                let is_same = |other: &Option<Image>| {
                    other.as_ref().is_some_and(|other| Arc::ptr_eq(&other.raw, &image.raw))
                };
                if let Some(index) = self.originals.iter().position(is_same) {
                    self.indices.push(index);
                    return Ok(());
                }
                let levels = image.levels().map(|(_, level)| level).collect();
                (Some(image.clone()), image.raw.shape.size, image.raw.shape.layers, levels)
            }
            (Source::Linear(buffer), Some(texels)) => {
                let width = (buffer.size() / u64::from(texels.bytes())) as u32;
                (None, [width, 1, 1], 1, vec![Region::of(buffer.span())])
            }
            _ => unreachable!("a sampler is never bound"),
        };
        let read = |region: &Region| {
            let rows = Rows::packed(region.extent());
            let mut bytes = vec![0; rows.span() as usize];
            batch.read(region, &mut bytes, rows).map(|()| bytes)
        };
        let levels = regions.iter().map(read).collect::<Result<_, _>>()?;
        self.indices.push(self.texels.len());
        self.texels.push(Texels { size, layers, levels, is_changed: false });
        self.originals.push(original);
        Ok(())
    }

    /// A surface shows only the first level.
    pub(crate) fn copy_back(&self, batch: &mut Batch) -> Result<(), Error> {
        let changed = self.texels.iter().zip(&self.originals).filter(|(copy, _)| copy.is_changed);
        changed
            .filter_map(|(copy, image)| Some((copy, image.as_ref()?.levels().next()?.1)))
            .try_for_each(|(copy, level)| {
                batch.write(&level, &copy.levels[0], Rows::packed(level.extent()))
            })
    }
}
