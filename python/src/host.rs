//! The host's arrays in a launch: copied to the device before it, and back where the kernel changed them.
//!
//! Arrays that overlap, or that have one owner, share a *mirror* on the device, so they alias there as they do
//! on the host. With `x[:8]` and `x[4:]` as arguments there is one mirror of `x`, and two pointers into it.

#![allow(unsafe_code)]

use std::ops::Range;

use ptx2spv_runner::{self as runner, Argument, Batch, Buffer, Context, Memory, Rows};
use pyo3::prelude::*;

/// A mirror keeps this much of its host address's alignment, so a misaligned view stays so.
const ALIGNMENT: usize = 16;
/// Results are fetched and compared in pieces of this size.
const PIECE_BYTES: usize = 1 << 20;

/// A range of the host's memory. The Python half keeps its owner alive during the call that it is passed to.
#[derive(Clone, Copy, FromPyObject)]
pub struct Bytes(usize, usize);

impl Bytes {
    fn range(self) -> Range<usize> {
        self.0..self.0 + self.1
    }

    fn of(range: Range<usize>) -> Self {
        Self(range.start, range.len())
    }

    pub fn get(&self) -> &[u8] {
        if self.1 == 0 {
            return &[];
        }
        // SAFETY: the memory is a living array's. Another thread may write it, as it may during any NumPy
        // call that releases the GIL; the bytes are only copied and compared.
        unsafe { std::slice::from_raw_parts(self.0 as *const u8, self.1) }
    }

    pub fn get_mut(&mut self) -> &mut [u8] {
        if self.1 == 0 {
            return &mut [];
        }
        // SAFETY: as above, and only memory that Python calls writable is written.
        unsafe { std::slice::from_raw_parts_mut(self.0 as *mut u8, self.1) }
    }
}

/// `ptx2spv._host.Pointer`.
#[derive(FromPyObject)]
pub struct HostArray(
    /// The array itself. The kernel's pointer is to its start.
    Bytes,
    /// All that the kernel may reach from there.
    Bytes,
    /// Stands for the allocation that it is a view of.
    usize,
    /// Whether it may be written.
    bool,
    /// What messages call it.
    String,
);

impl HostArray {
    pub fn address(&self) -> u64 {
        self.0.0 as u64
    }

    pub fn is_writable(&self) -> bool {
        self.3
    }
}

struct Mirror<'a> {
    host: Range<usize>,
    arrays: Vec<&'a HostArray>,
    buffer: Buffer,
    /// The first contents, if some lie outside the arrays. Other threads may change those bytes meanwhile,
    /// and that must not be undone.
    before: Option<Vec<u8>>,
}

pub struct Mirrors<'a>(Vec<Mirror<'a>>);

impl<'a> Mirrors<'a> {
    pub fn allocate(context: &Context, arrays: &'a [HostArray]) -> Result<Self, runner::Error> {
        let mut sorted: Vec<_> = arrays.iter().collect();
        sorted.sort_by_key(|array| array.1.0);
        let mut groups: Vec<(Range<usize>, Vec<&HostArray>)> = Vec::new();
        for array in sorted {
            let reach = array.1.range();
            match groups.last_mut() {
                Some((all, group)) if reach.start < all.end || group[0].2 == array.2 => {
                    all.end = all.end.max(reach.end);
                    group.push(array);
                }
                _ => groups.push((reach, vec![array])),
            }
        }
        let mirror = |(host, arrays): (Range<usize>, Vec<&'a HostArray>)| {
            let (skipped, size) = ((host.start % ALIGNMENT) as u64, host.len() as u64);
            let whole = context.allocate(skipped + size, Memory::Device)?.named(&arrays[0].4);
            let is_one_array = arrays.iter().any(|array| array.0.range() == host);
            let before = (!is_one_array).then(|| Bytes::of(host.clone()).get().to_vec());
            Ok(Mirror { host, arrays, buffer: whole.part(skipped, size)?, before })
        };
        groups.into_iter().map(mirror).collect::<Result<_, _>>().map(Self)
    }

    pub fn pointer(&self, array: &HostArray) -> Argument {
        let holds = |mirror: &&Mirror| mirror.arrays.iter().any(|&own| std::ptr::eq(own, array));
        let mirror = self.0.iter().find(holds).expect("each array has a mirror");
        Argument::Pointer(mirror.buffer.clone(), (array.0.0 - mirror.host.start) as i64)
    }

    pub fn upload(&self, batch: &mut Batch) -> Result<(), runner::Error> {
        self.0.iter().try_for_each(|mirror| {
            let (rows, now) = (Rows::line(mirror.buffer.size()), Bytes::of(mirror.host.clone()));
            let bytes = mirror.before.as_deref().unwrap_or(now.get());
            batch.write(&mirror.buffer.region(0, rows)?, bytes, rows)
        })
    }

    /// Brings back what the kernel changed. If it changed a read-only array, this gives that array's name,
    /// and changes nothing.
    pub fn download(&self, batch: &mut Batch) -> Result<Option<&'a str>, runner::Error> {
        let mut parts: Vec<_> = (self.0.iter())
            .flat_map(|mirror| mirror.parts().map(move |(range, guard)| (mirror, range, guard)))
            .collect();
        parts.sort_by_key(|(.., guard)| guard.is_none());
        let mut room = Vec::new();
        for (mirror, range, guard) in parts {
            for start in range.clone().step_by(PIECE_BYTES) {
                let (size, offset) =
                    (PIECE_BYTES.min(range.end - start), start - mirror.host.start);
                let (rows, mut host) = (Rows::line(size as u64), Bytes(start, size));
                room.resize(size, 0);
                batch.read(&mirror.buffer.region(offset as u64, rows)?, &mut room, rows)?;
                let before = mirror.before.as_ref().map(|before| &before[offset..][..size]);
                match (guard, before) {
                    _ if before.unwrap_or(host.get()) == room => {}
                    (Some(array), _) => return Ok(Some(&array.4)),
                    (None, None) => host.get_mut().copy_from_slice(&room),
                    (None, Some(before)) => copy_changes(host.get_mut(), before, &room),
                }
            }
        }
        Ok(None)
    }
}

impl<'a> Mirror<'a> {
    /// Its ranges, each with the read-only array that forbids writing it, if one does.
    fn parts(&self) -> impl Iterator<Item = (Range<usize>, Option<&'a HostArray>)> {
        let ranges = self.arrays.iter().flat_map(|array| [array.0.range(), array.1.range()]);
        let mut edges: Vec<_> = ranges.flat_map(|range| [range.start, range.end]).collect();
        edges.sort();
        edges.dedup();
        (1..edges.len()).map(move |end| {
            let (start, all) = (edges[end - 1], || self.arrays.iter().copied());
            // An array that holds the bytes decides before one that only reaches them, and of two that
            // both do, one that may be written.
            let rank = |array: &&HostArray| {
                (array.0.range().contains(&start), array.1.range().contains(&start), array.3)
            };
            (start..edges[end], all().max_by_key(rank).filter(|array| !array.3))
        })
    }
}

fn copy_changes(host: &mut [u8], before: &[u8], after: &[u8]) {
    const LINE: usize = 64;
    let lines = host.chunks_mut(LINE).zip(before.chunks(LINE).zip(after.chunks(LINE)));
    for (host, (before, after)) in lines.filter(|(_, (before, after))| before != after) {
        for (byte, (before, after)) in host.iter_mut().zip(before.iter().zip(after)) {
            if before != after {
                *byte = *after;
            }
        }
    }
}

/// Whether the process has readable memory at an address.
pub fn is_mapped(address: u64) -> bool {
    let holds = |line: &str| {
        let (range, rights) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        Some(range.contains(&address) && rights.starts_with('r'))
    };
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    maps.lines().any(|line| holds(line) == Some(true))
}
