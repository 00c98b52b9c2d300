//! NVIDIA's fat binary: one translation unit, as PTX or machine code for several architectures.

use std::io::Read;

use super::found::Found;
use crate::{Problem, Source};

pub(super) const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const VERSION: u64 = 1;
const HEADER_BYTES: u64 = 16;
const KIND_PTX: u64 = 1;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
/// No byte of an LZ4 block stands for more than this many.
const LZ4_GREATEST_RATIO: u64 = 255;

/// The code for one architecture.
pub(super) struct Entry<'a> {
    header: &'a [u8],
    payload: &'a [u8],
    is_ptx: bool,
    arch: u32,
}

fn damaged(why: &str) -> Problem {
    Problem::invalid(format!("the fatbin is damaged: {why}"))
}

/// The little-endian number of `size` bytes at `at`.
fn number(bytes: &[u8], at: usize, size: usize) -> Result<u64, Problem> {
    let field = bytes.get(at..at + size).ok_or_else(|| damaged("a header is cut short"))?;
    Ok(field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// Takes `size` bytes from the front.
fn take<'a>(bytes: &mut &'a [u8], size: u64) -> Result<&'a [u8], Problem> {
    let taken = usize::try_from(size).ok().and_then(|size| bytes.split_off(..size));
    taken.ok_or_else(|| damaged("it is cut short"))
}

/// Takes one fatbin from the front of `bytes`, and gives its entries.
pub(super) fn entries<'a>(bytes: &mut &'a [u8]) -> Result<Vec<Entry<'a>>, Problem> {
    let (header_size, size) = (number(bytes, 6, 2)?, number(bytes, 8, 8)?);
    if !bytes.starts_with(&MAGIC) || number(bytes, 4, 2)? != VERSION || header_size < HEADER_BYTES {
        return Err(damaged("its header is not of the known version"));
    }
    take(bytes, header_size)?;
    let mut rest = take(bytes, size)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let header_size = number(rest, 4, 4)?;
        let header = take(&mut rest, header_size)?;
        let payload = take(&mut rest, number(header, 8, 8)?)?;
        let (is_ptx, arch) = (number(header, 0, 2)? == KIND_PTX, number(header, 28, 4)? as u32);
        entries.push(Entry { header, payload, is_ptx, arch });
    }
    Ok(entries)
}

/// Reads fatbins that lie one after another, with or without padding.
pub(super) fn read_all(mut bytes: &[u8], found: &mut Found) -> Result<(), Problem> {
    while let Some(start) = memchr::memmem::find(bytes, &MAGIC) {
        bytes = &bytes[start..];
        add(&entries(&mut bytes)?, found)?;
    }
    Ok(())
}

/// Adds the best alternative among the entries of one fatbin.
pub(super) fn add(entries: &[Entry], found: &mut Found) -> Result<(), Problem> {
    if entries.is_empty() {
        return Ok(());
    }
    let ptx = || entries.iter().filter(|entry| entry.is_ptx);
    found
        .machine_archs
        .extend(entries.iter().filter(|entry| !entry.is_ptx).map(|entry| entry.arch));
    let chosen = found.choose(ptx().map(|entry| entry.arch));
    let sources = ptx()
        .filter(|entry| Some(entry.arch) == chosen)
        .map(|entry| Ok(Source::new(found.name, entry.text(found)?)))
        .collect::<Result<_, Problem>>()?;
    found.add(sources);
    Ok(())
}

impl Entry<'_> {
    fn text(&self, found: &mut Found) -> Result<String, Problem> {
        let flags = number(self.header, 40, 8)?;
        let mut bytes = if flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            found.reserve(self.payload.len() as u64)?;
            self.payload.to_vec()
        } else {
            let size = number(self.header, 56, 8)?;
            found.reserve(size)?;
            let packed = take(&mut { self.payload }, number(self.header, 16, 4)?)?;
            let unpack = if flags & FLAG_LZ4 != 0 { unpack_lz4 } else { unpack_zstd };
            unpack(packed, size)
                .filter(|bytes| bytes.len() as u64 == size)
                .ok_or_else(|| damaged("its PTX does not decompress to the stated size"))?
        };
        bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(bytes.len()));
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        if super::text::target(&text).is_none() {
            return Err(damaged("an entry is not PTX, or is packed in an unknown way"));
        }
        Ok(text)
    }
}

fn unpack_lz4(packed: &[u8], size: u64) -> Option<Vec<u8>> {
    if size > packed.len() as u64 * LZ4_GREATEST_RATIO {
        return None;
    }
    lz4_flex::block::decompress(packed, size as usize).ok()
}

fn unpack_zstd(packed: &[u8], size: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let decoder = ruzstd::decoding::StreamingDecoder::new(packed).ok()?;
    decoder.take(size + 1).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
