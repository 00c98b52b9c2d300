//! Copies and fills.
//!
//! The host copies straight to and from memory that it reaches, and stages the rest. A copy with an image
//! goes through a temporary without gaps, since Vulkan's rules for its pitch and alignment are not CUDA's.

use super::region::Storage;
use super::{Batch, MAX_STAGED_BYTES, Region, Rows};
use crate::Error;
use crate::vulkan::{Span, Transfer};

/// Up to this size, staging a write costs less than waiting for the steps before it.
const SMALL_BYTES: u64 = 64 << 10;
/// The most runs in one command.
const MAX_RUNS: usize = 1024;

impl Batch {
    /// Adds a copy between two regions of one extent. They may overlap.
    pub fn copy(&mut self, to: &Region, from: &Region) -> Result<(), Error> {
        to.check_extent(from.rows)?;
        if !(self.begin(to)? && self.begin(from)?) {
            return Ok(());
        }
        match (&to.storage, &from.storage) {
            (Storage::Linear(target), Storage::Linear(source)) if !target.overlaps(source) => {
                self.copy_runs(target, source, to.rows.runs(from.rows))?;
            }
            _ => {
                let temporary = self.temporary(to.rows.bytes())?;
                self.transfer(from, Transfer::ToBuffer, &temporary.span)?;
                self.transfer(to, Transfer::FromBuffer, &temporary.span)?;
            }
        }
        to.note_written(Some(from));
        self.end([to, from])
    }

    /// Adds a copy from the host, whose `bytes` lie as `rows` says. It has read them when it returns.
    pub fn write(&mut self, to: &Region, bytes: &[u8], rows: Rows) -> Result<(), Error> {
        check_host(to, bytes.len(), rows)?;
        if !self.begin(to)? {
            return Ok(());
        }
        to.note_written(None);
        let piece = |start: u64, size: u64| &bytes[start as usize..][..size as usize];
        match &to.storage {
            Storage::Texels(..) => {
                let temporary = self.temporary(rows.bytes())?;
                self.write(&packed(to, &temporary.span), bytes, rows)?;
                self.transfer(to, Transfer::FromBuffer, &temporary.span)?;
            }
            Storage::Linear(span)
                if span.is_mapped()
                    && (self.commands.steps() == 0 || rows.bytes() > SMALL_BYTES) =>
            {
                self.finish()?;
                self.submit(|_| {
                    to.rows
                        .runs(rows)
                        .for_each(|[at, start, size]| span.write(at, piece(start, size)))
                });
            }
            Storage::Linear(span) => {
                for group in groups(to.rows.runs(rows)) {
                    let staging = self.staging(group.iter().map(|[.., size]| size).sum())?;
                    let runs = staged(&group).map(|([at, start, size], staged)| {
                        staging.write(staged, piece(start, size));
                        [at, staged, size]
                    });
                    self.commands.copy(span, &staging, runs)?;
                    drop(staging);
                    self.finish_if_full()?;
                }
            }
        }
        self.end([to])
    }

    /// Waits for all that has been added, and copies to the host, whose `bytes` lie as `rows` says.
    pub fn read(&mut self, from: &Region, bytes: &mut [u8], rows: Rows) -> Result<(), Error> {
        check_host(from, bytes.len(), rows)?;
        if !self.begin(from)? {
            return self.finish();
        }
        let mut fetch = |span: &Span, at, start: u64, size: u64| {
            span.read(at, &mut bytes[start as usize..][..size as usize]);
        };
        match &from.storage {
            Storage::Texels(..) => {
                let temporary = self.temporary(rows.bytes())?;
                self.transfer(from, Transfer::ToBuffer, &temporary.span)?;
                self.read(&packed(from, &temporary.span), bytes, rows)?;
            }
            Storage::Linear(span) if span.is_mapped() => {
                self.finish()?;
                self.submit(|_| {
                    from.rows.runs(rows).for_each(|[at, start, size]| fetch(span, at, start, size))
                });
            }
            Storage::Linear(span) => {
                for group in groups(from.rows.runs(rows)) {
                    let staging = self.staging(group.iter().map(|[.., size]| size).sum())?;
                    let runs = staged(&group).map(|([at, _, size], staged)| [staged, at, size]);
                    self.commands.copy(&staging, span, runs)?;
                    self.finish()?;
                    staged(&group).for_each(|([_, start, size], staged)| {
                        fetch(&staging, staged, start, size)
                    });
                }
            }
        }
        Ok(())
    }

    /// Adds a fill of a buffer's region with an element of 1, 2 or 4 bytes, to which its rows are aligned.
    pub fn fill(&mut self, to: &Region, element: &[u8]) -> Result<(), Error> {
        let size = element.len() as u64;
        let is_aligned = |span: &Span| {
            let mut runs = to.rows.runs(to.rows);
            runs.all(|[at, _, bytes]| ((span.offset + at) | bytes).is_multiple_of(size))
        };
        match &to.storage {
            Storage::Linear(span) if [1, 2, 4].contains(&size) && is_aligned(span) => {
                if self.begin(to)? {
                    to.note_written(None);
                    self.fill_rows(
                        span,
                        to.rows,
                        std::array::from_fn(|at| element[at % element.len()]),
                    )?;
                }
                self.end([to])
            }
            _ => Err(Error::Invalid(
                "a fill needs a buffer, and aligned elements of 1, 2 or 4 bytes".into(),
            )),
        }
    }

    /// Records a fill with zeros, and submits nothing.
    pub(crate) fn clear(&mut self, span: &Span) -> Result<(), Error> {
        self.fill_rows(span, Rows::line(span.size), [0; 4])
    }

    /// Vulkan fills whole words, so the ends of each row are copied from a word that holds the pattern.
    fn fill_rows(&mut self, span: &Span, rows: Rows, word: [u8; 4]) -> Result<(), Error> {
        let parts = rows.runs(rows).map(|[at, _, size]| {
            let head = ((span.offset + at).wrapping_neg() % 4).min(size);
            let body = (size - head) / 4 * 4;
            [[at, head], [at + head, body], [at + head + body, size - head - body]]
        });
        let parts: Vec<_> = parts.collect();
        self.commands.fill(
            span,
            parts.iter().map(|[_, body, _]| *body),
            u32::from_le_bytes(word),
        )?;
        let ends =
            parts.iter().flat_map(|&[head, _, tail]| [head, tail]).filter(|&[_, size]| size > 0);
        let mut ends = ends.map(|[at, size]| [at, (span.offset + at) % 4, size]).peekable();
        if ends.peek().is_some() {
            let pattern = self.staging(4)?;
            pattern.write(0, &word);
            self.copy_runs(span, &pattern, ends)?;
        }
        Ok(())
    }

    /// Whether there is anything to do for a region.
    fn begin(&self, region: &Region) -> Result<bool, Error> {
        region.device.iter().try_for_each(|device| self.check_device(device))?;
        Ok(region.rows.bytes() > 0)
    }

    fn end<const N: usize>(&mut self, regions: [&Region; N]) -> Result<(), Error> {
        self.buffers.extend(regions.into_iter().filter_map(|region| region.buffer.clone()));
        self.finish_if_full()
    }

    /// Copies between a region and a buffer that holds it without gaps.
    fn transfer(
        &mut self,
        region: &Region,
        transfer: Transfer,
        buffer: &Span,
    ) -> Result<(), Error> {
        let packed = Rows::packed(region.extent());
        match (&region.storage, transfer) {
            (Storage::Texels(image, texels), _) => {
                image.copy(&mut self.commands, transfer, *texels, buffer)
            }
            (Storage::Linear(span), Transfer::ToBuffer) => {
                self.copy_runs(buffer, span, packed.runs(region.rows))
            }
            (Storage::Linear(span), Transfer::FromBuffer) => {
                self.copy_runs(span, buffer, region.rows.runs(packed))
            }
        }
    }

    fn copy_runs(
        &mut self,
        to: &Span,
        from: &Span,
        runs: impl Iterator<Item = [u64; 3]>,
    ) -> Result<(), Error> {
        let runs: Vec<_> = runs.collect();
        runs.chunks(MAX_RUNS)
            .try_for_each(|runs| self.commands.copy(to, from, runs.iter().copied()))
    }
}

fn check_host(region: &Region, length: usize, rows: Rows) -> Result<(), Error> {
    if (length as u64) < rows.span() {
        return Err(Error::Invalid(format!(
            "the host has {length} of the {} bytes of a copy",
            rows.span()
        )));
    }
    region.check_extent(rows)
}

/// `span`, as the place of a copy of `region` without gaps.
fn packed(region: &Region, span: &Span) -> Region {
    Region::in_span(Rows::packed(region.extent()), span.clone())
}

/// Splits and gathers runs into groups that can each be staged at once.
fn groups(runs: impl Iterator<Item = [u64; 3]>) -> impl Iterator<Item = Vec<[u64; 3]>> {
    let split = |[at, start, size]: [u64; 3]| {
        let offsets = (0..size).step_by(MAX_STAGED_BYTES as usize);
        offsets
            .map(move |offset| [at + offset, start + offset, MAX_STAGED_BYTES.min(size - offset)])
    };
    let mut runs = runs.flat_map(split).peekable();
    std::iter::from_fn(move || {
        let (mut group, mut room) = (Vec::new(), MAX_STAGED_BYTES);
        while let Some(run) = runs.next_if(|&[.., size]| size <= room && group.len() < MAX_RUNS) {
            room -= run[2];
            group.push(run);
        }
        Some(group).filter(|group| !group.is_empty())
    })
}

/// Each run, with its offset when they lie one after another.
fn staged(group: &[[u64; 3]]) -> impl Iterator<Item = ([u64; 3], u64)> {
    group.iter().scan(0, |next, &run| Some((run, std::mem::replace(next, *next + run[2]))))
}
