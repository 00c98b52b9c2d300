//! Finds the PTX in an image, which a program gives by its address alone.

use cuda_api::{In, Result, Status, Text, require};
use ptx2spv_runner::Source;
use ptx2spv_runner::translator::{self, extract};

use super::Logs;
use crate::process::process;

const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
const FATBIN_MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const ELF_MAGIC: [u8; 4] = *b"\x7fELF";
/// What the linker writes: this, a length in eight bytes, then the name and the text of each unit as JSON.
const LINKED_MAGIC: [u8; 4] = *b"\x7fPTX";
const LINKED_HEADER_BYTES: usize = 12;
/// The architectures that a fatbin is searched for, from the reported one down.
const ARCHS: [u32; 24] = [
    121, 120, 110, 103, 101, 100, 90, 89, 88, 87, 86, 80, 75, 72, 70, 62, 61, 60, 53, 52, 50, 37,
    35, 30,
];

/// What compilers register. Under separate compilation, the PTX is in the fatbins that were linked.
#[repr(C)]
#[derive(Clone, Copy)]
struct Wrapper<'a> {
    magic: u32,
    version: u32,
    fatbin: In<'a, u8>,
    linked: In<'a, In<'a, u8>>,
}

pub fn linked_image(sources: &[Source]) -> Vec<u8> {
    let units = Vec::from_iter(sources.iter().map(|source| (&source.name, &source.text)));
    let json = serde_json::json!(units).to_string();
    [&LINKED_MAGIC[..], &(json.len() as u64).to_le_bytes(), json.as_bytes()].concat()
}

/// The units of the image at an address.
pub fn at(image: In<u8>, logs: &Logs) -> Result<Vec<Source>> {
    // Text may be shorter than a magic number, so each byte is read only if those before it match.
    let starts_with = |magic: [u8; 4]| (0..4).all(|index| image.nth(index) == Ok(magic[index]));
    let number = |at: usize, size: usize| {
        Ok::<_, Status>(
            image.list(at + size)?[at..]
                .iter()
                .rfold(0usize, |number, &byte| number << 8 | usize::from(byte)),
        )
    };
    let size = if starts_with(WRAPPER_MAGIC) {
        return wrapped(image.cast().get()?, logs);
    } else if starts_with(FATBIN_MAGIC) {
        number(6, 2)?.saturating_add(number(8, 8)?)
    } else if starts_with(LINKED_MAGIC) {
        number(4, 8)?.saturating_add(LINKED_HEADER_BYTES)
    } else if starts_with(ELF_MAGIC) {
        // It ends with its table of segments or of sections.
        let end = |start, entry| {
            Ok(number(start, 8)?.saturating_add(number(entry, 2)? * number(entry + 2, 2)?))
        };
        Ord::max(end(0x20, 0x36)?, end(0x28, 0x3a)?)
    } else {
        image.cast().c_str()?.count_bytes()
    };
    in_bytes("<module>", image.list(size)?, logs)
}

fn wrapped(wrapper: Wrapper, logs: &Logs) -> Result<Vec<Source>> {
    let fatbins =
        (0..).map_while(|index| wrapper.linked.nth(index).ok().filter(|fatbin| !fatbin.is_null()));
    let fatbins: Vec<_> = if wrapper.version == 2 { fatbins.collect() } else { Vec::new() };
    if fatbins.is_empty() {
        return at(wrapper.fatbin, logs);
    }
    let mut sources =
        fatbins.into_iter().map(|fatbin| at(fatbin, logs)).collect::<Result<Vec<_>>>()?.concat();
    (1..).zip(&mut sources).for_each(|(number, source)| source.name = format!("<module>#{number}"));
    Ok(sources)
}

pub fn in_file(path: Text, logs: &Logs) -> Result<Vec<Source>> {
    process()?;
    let path = path.str()?;
    in_bytes(path, &std::fs::read(path).map_err(|_| Status::FILE_NOT_FOUND)?, logs)
}

pub fn in_bytes(name: &str, bytes: &[u8], logs: &Logs) -> Result<Vec<Source>> {
    require(!bytes.is_empty()).map_err(|_| Status::INVALID_IMAGE)?;
    if bytes.starts_with(&LINKED_MAGIC) {
        let units = serde_json::from_slice::<Vec<(String, String)>>(
            bytes.get(LINKED_HEADER_BYTES..).unwrap_or_default(),
        );
        let units = units.map_err(|_| Status::INVALID_IMAGE)?;
        return Ok(units.into_iter().map(|(name, text)| Source::new(name, text)).collect());
    }
    let reported = process()?.settings.arch;
    let mut suitable =
        ARCHS.into_iter().filter(|&arch| arch <= reported && bytes.starts_with(&FATBIN_MAGIC));
    let found = suitable.find_map(|arch| extract(name, bytes, Some(arch)).ok());
    found
        .map_or_else(|| extract(name, bytes, None), Ok)
        .map_err(|error| logs.refuse(&error, status(&error)))
}

fn status(error: &translator::Error) -> Status {
    let is_machine_code = error.problem().to_string().contains("machine code");
    if is_machine_code { Status::NO_BINARY_FOR_GPU } else { Status::INVALID_IMAGE }
}
