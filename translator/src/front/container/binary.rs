//! Objects, libraries, executables and archives, and any other binary that embeds CUDA code.

use object::read::archive::ArchiveFile;
use object::{FileFlags, Object, ObjectSection};

use super::found::Found;
use super::{fatbin, text};
use crate::front::syntax;
use crate::{Problem, Source};

const ELF_MAGIC: &[u8] = b"\x7fELF";
const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
const THIN_ARCHIVE_MAGIC: &[u8] = b"!<thin>\n";
/// `EM_CUDA`, and where an ELF header has its machine.
const CUBIN_MACHINE: ([u8; 2], usize) = ([190, 0], 18);
/// From this version of a cubin's ABI on, the architecture is the second byte of its flags.
const CUBIN_NEW_ABI: u8 = 8;
/// Where nvcc puts finished code, and code that is yet to be linked.
const SECTIONS: [&str; 2] = [".nv_fatbin", "__nv_relfatbin"];

pub(super) fn has_magic(bytes: &[u8]) -> bool {
    let magics = [&fatbin::MAGIC, ELF_MAGIC, ARCHIVE_MAGIC, THIN_ARCHIVE_MAGIC];
    magics.iter().any(|magic| bytes.starts_with(magic))
}

pub(super) fn read(bytes: &[u8], found: &mut Found) -> Result<(), Problem> {
    if bytes.starts_with(THIN_ARCHIVE_MAGIC) {
        return Err(Problem::invalid("a thin archive only names its objects: give one of those"));
    }
    if bytes.starts_with(ARCHIVE_MAGIC) {
        let damaged = |error| Problem::invalid(format!("the archive is damaged: {error}"));
        for member in ArchiveFile::parse(bytes).map_err(damaged)?.members() {
            read_file(member.and_then(|member| member.data(bytes)).map_err(damaged)?, found)?;
        }
    } else {
        read_file(bytes, found)?;
    }
    found.number_units();
    Ok(())
}

fn read_file(bytes: &[u8], found: &mut Found) -> Result<(), Problem> {
    if bytes.starts_with(&fatbin::MAGIC) {
        fatbin::read_all(bytes, found)
    } else if bytes.starts_with(ELF_MAGIC) {
        read_elf(bytes, found)
    } else {
        search(bytes, found)
    }
}

fn read_elf(bytes: &[u8], found: &mut Found) -> Result<(), Problem> {
    let damaged = |error| Problem::invalid(format!("the ELF file is damaged: {error}"));
    let file = object::File::parse(bytes).map_err(damaged)?;
    let (cuda, machine_at) = CUBIN_MACHINE;
    if let (true, FileFlags::Elf { abi_version, e_flags, .. }) =
        (bytes[machine_at..].starts_with(&cuda), file.flags())
    {
        let byte = usize::from(abi_version >= CUBIN_NEW_ABI);
        found.machine_archs.insert(e_flags.0.to_le_bytes()[byte].into());
        return Ok(());
    }
    let sections = SECTIONS.map(|name| file.section_by_name(name));
    if sections.iter().all(Option::is_none) {
        return search(bytes, found);
    }
    let before = found.count();
    for section in sections.into_iter().flatten() {
        if found.count() == before {
            fatbin::read_all(section.data().map_err(damaged)?, found)?;
        }
    }
    Ok(())
}

/// Looks through bytes of no known layout for fatbins, or else for PTX in C strings. That reads
/// Windows binaries, entries of the JIT cache, and programs that hand PTX to the driver.
fn search(bytes: &[u8], found: &mut Found) -> Result<(), Problem> {
    let before = found.count();
    let mut rest = bytes;
    while let Some(start) = memchr::memmem::find(rest, &fatbin::MAGIC) {
        let mut after = &rest[start..];
        // The magic number also occurs by chance, and in the code that checks for it.
        let entries = fatbin::entries(&mut after);
        rest = &rest[start + fatbin::MAGIC.len()..];
        if let Ok(entries) = entries {
            fatbin::add(&entries, found)?;
            rest = after;
        }
    }
    if found.count() == before { search_strings(bytes, found) } else { Ok(()) }
}

fn search_strings(bytes: &[u8], found: &mut Found) -> Result<(), Problem> {
    let (mut counted, mut first_line, mut end) = (0, 1, 0);
    for start in text::versions(bytes) {
        if start < end {
            continue;
        }
        end = memchr::memchr(0, &bytes[start..]).map_or(bytes.len(), |length| start + length);
        found.reserve((end - start) as u64)?;
        first_line += text::line_breaks(&bytes[counted..start]);
        counted = start;
        let mut ptx = text::decode(&bytes[start..end]);
        let Some(arch) = text::target(&ptx).and_then(syntax::arch_number) else { continue };
        ptx.truncate(text::length_of_ptx(&ptx));
        if found.choose([arch]).is_some() {
            found.add(vec![Source { first_line, ..Source::new(found.name, ptx) }]);
        }
    }
    Ok(())
}
