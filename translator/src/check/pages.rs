//! Memory and what is known of its bytes, in pages that are made when they are first touched.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::Memory;
use super::lanes::Origin;
use super::order::Published;
use super::races::Shadow;

pub(super) const PAGE: u64 = 4096;

/// The state of a byte that holds a defined value, and of one that nothing wrote. Any other is the origin of
/// the undefined value that was stored there.
pub(super) const DEFINED: Origin = Origin::MAX;
pub(super) const UNWRITTEN: Origin = Origin::MAX - 1;

pub(super) struct Page {
    bytes: Box<[u8]>,
    /// Empty while all are defined.
    states: Vec<Origin>,
    /// In global memory: the bytes that the device has yet to be given, and the allocation.
    changed: FixedBitSet,
    pub(super) allocation: Range<u64>,
    pub(super) shadow: Shadow,
}

impl Page {
    pub(super) fn new(is_unwritten: bool) -> Self {
        Self {
            bytes: vec![0; PAGE as usize].into(),
            states: if is_unwritten { vec![UNWRITTEN; PAGE as usize] } else { Vec::new() },
            changed: FixedBitSet::new(),
            allocation: 0..0,
            shadow: Shadow::default(),
        }
    }

    /// The page of global memory that starts at `start`, and holds a part of `allocation`.
    pub(super) fn fetch(memory: &mut dyn Memory, start: u64, allocation: Range<u64>) -> Self {
        let mut page = Self {
            allocation,
            changed: FixedBitSet::with_capacity(PAGE as usize),
            ..Self::new(false)
        };
        page.refresh(memory, start);
        page
    }

    fn refresh(&mut self, memory: &mut dyn Memory, start: u64) {
        let (first, end) =
            (self.allocation.start.max(start), self.allocation.end.min(start + PAGE));
        let within =
            |range: Range<u64>| (range.start - start) as usize..(range.end - start) as usize;
        self.states.clear();
        for range in memory.read(first, &mut self.bytes[within(first..end)]) {
            self.mark(within(range), UNWRITTEN);
        }
    }

    pub(super) fn mark(&mut self, bytes: Range<usize>, state: Origin) {
        if state != DEFINED && self.states.is_empty() {
            self.states = vec![DEFINED; PAGE as usize];
        }
        if !self.states.is_empty() {
            self.states[bytes].fill(state);
        }
    }

    /// An element counts as defined if any byte is, since compilers load padding along with fields.
    pub(super) fn read(&self, offset: usize, size: usize) -> (u64, Origin) {
        let bytes = &self.bytes[offset..offset + size];
        let bits = match <[u8; 4]>::try_from(bytes) {
            Ok(word) => u32::from_le_bytes(word).into(),
            Err(_) => bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        };
        let states = self.states.get(offset..offset + size).unwrap_or_default();
        (bits, states.iter().copied().max().unwrap_or(DEFINED))
    }

    pub(super) fn write(&mut self, offset: usize, size: usize, bits: u64, state: Origin) {
        self.bytes[offset..offset + size].copy_from_slice(&bits.to_le_bytes()[..size]);
        self.mark(offset..offset + size, state);
        if !self.changed.is_empty() {
            self.changed.insert_range(offset..offset + size);
        }
    }

    /// Gives the device the bytes that were written, and no others, which another stream may be changing.
    fn flush(&mut self, memory: &mut dyn Memory, start: u64) {
        let mut offsets = self.changed.ones().peekable();
        while let Some(first) = offsets.next() {
            let mut end = first + 1;
            while offsets.next_if_eq(&end).is_some() {
                end += 1;
            }
            memory.write(start + first as u64, &self.bytes[first..end]);
        }
        self.changed.clear();
    }
}

/// One address space.
#[derive(Default)]
pub(super) struct Pages {
    pages: Vec<Page>,
    indices: FxHashMap<u64, usize>,
    /// The number and the index of the page that was last asked for.
    last: Option<(u64, usize)>,
    /// What an acquire of each address learns.
    pub(super) published: FxHashMap<u64, Published>,
}

impl Pages {
    /// The page that holds `address`. If there is none yet, `make` is given its first address.
    pub(super) fn at(
        &mut self,
        address: u64,
        make: impl FnOnce(u64) -> Option<Page>,
    ) -> Option<&mut Page> {
        let number = address / PAGE;
        let index = match self.last.filter(|last| last.0 == number).map(|last| last.1) {
            Some(index) => index,
            None => match self.indices.get(&number) {
                Some(&index) => index,
                None => {
                    self.pages.push(make(number * PAGE)?);
                    self.indices.insert(number, self.pages.len() - 1);
                    self.pages.len() - 1
                }
            },
        };
        self.last = Some((number, index));
        Some(&mut self.pages[index])
    }

    pub(super) fn flush(&mut self, memory: &mut dyn Memory) {
        self.indices
            .iter()
            .for_each(|(number, &index)| self.pages[index].flush(memory, number * PAGE));
    }

    /// Exchanges bytes with the device, for a kernel that waits for the host or for another stream.
    pub(super) fn refresh(&mut self, memory: &mut dyn Memory) {
        self.flush(memory);
        self.indices
            .iter()
            .for_each(|(number, &index)| self.pages[index].refresh(memory, number * PAGE));
    }

    pub(super) fn word(&mut self, index: u32) -> u32 {
        let address = 4 * u64::from(index);
        self.at(address, |_| None)
            .map_or(0, |page| page.read((address % PAGE) as usize, 4).0 as u32)
    }
}
