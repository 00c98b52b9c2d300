//! Reading inputs, and writing outputs whole and where they belong.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use ptx2spv_translator::Source;

use crate::failure::Failure;

/// The most bytes that are read from one input.
const MAX_INPUT_BYTES: u64 = 4 << 30;

/// The bytes of a file, or of standard input for `-`.
pub fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let unreadable = |error| Failure::file(path, format!("cannot read it: {error}"));
    let too_large =
        || Failure::file(path, format!("it is past the limit of {MAX_INPUT_BYTES} bytes"));
    let mut bytes = Vec::new();
    let input: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        let file = File::open(path).map_err(unreadable)?;
        let length = file.metadata().map_err(unreadable)?.len();
        if length > MAX_INPUT_BYTES {
            return Err(too_large());
        }
        // Growing would hold two copies for a while.
        bytes.reserve_exact(length as usize);
        Box::new(file)
    };
    input.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_INPUT_BYTES { Err(too_large()) } else { Ok(bytes) }
}

/// The text of a file in UTF-8, or in the encoding that its byte-order mark names.
pub fn read_text(path: &Path) -> Result<String, Failure> {
    Ok(encoding_rs::UTF_8.decode(&read(path)?).0.into_owned())
}

/// The translation units in a file. Warnings about them go to standard error.
pub fn read_sources(path: &Path, arch: Option<u32>) -> Result<Vec<Source>, Failure> {
    let name = if path == Path::new("-") { "<stdin>".into() } else { path.to_string_lossy() };
    let sources = ptx2spv_translator::extract(&name, &read(path)?, arch)?;
    for source in &sources {
        for warning in &source.warnings {
            say!("{}: warning: {warning}", source.name);
        }
    }
    Ok(sources)
}

/// Writes a file whole or not at all, and makes its folder if need be. A symbolic link stays,
/// and the file that it names is written.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), Failure> {
    write_parts(path, &[bytes.as_ref()])
}

/// The same, with the parts one after another.
pub fn write_parts(path: &Path, parts: &[&[u8]]) -> Result<(), Failure> {
    let fill = |mut file: &File| parts.iter().try_for_each(|part| file.write_all(part));
    let write = || -> std::io::Result<()> {
        let existing = std::fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            // A pipe or a device must be written to, not replaced.
            return fill(&File::create(path)?);
        }
        if existing.is_none() && path.is_symlink() {
            // Only a file that exists has a real path.
            return fill(&File::create(path)?);
        }
        let path = &if path.is_symlink() { path.canonicalize()? } else { path.to_owned() };
        let folder =
            path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        fill(draft.as_file())?;
        if let Some(existing) = existing {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        draft.persist(path)?;
        Ok(())
    };
    write().map_err(|error| Failure::file(path, format!("cannot write it: {error}")))
}

/// Writes to standard output. A reader that has left, as `head` does, is no failure.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<(), Failure> {
    let mut output = std::io::stdout().lock();
    match output.write_all(bytes.as_ref()).and_then(|()| output.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::input(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes to standard error. If that fails, there is nowhere left to say so.
pub fn print_to_stderr(text: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(text.to_string().as_bytes());
}

/// Stems for files that go in one folder. Windows reserves some names, and it and macOS ignore case.
pub fn distinct_stems<'a>(names: impl IntoIterator<Item = &'a str>, system: &str) -> Vec<String> {
    let mut taken = std::collections::HashSet::new();
    let stem = |name: &str| {
        let stem = safe_stem(name);
        let is_repeated =
            !taken.insert(stem.to_lowercase()) && ["windows", "macos"].contains(&system);
        if is_repeated || (system == "windows" && is_device_name(&stem)) {
            hashed(name)
        } else {
            stem
        }
    };
    names.into_iter().map(stem).collect()
}

fn is_device_name(stem: &str) -> bool {
    let start = stem.split('.').next().unwrap_or(stem).to_lowercase();
    let is_port = |kind| {
        start.strip_prefix(kind).is_some_and(|n: &str| n.len() == 1 && n.parse::<u8>().is_ok())
    };
    ["aux", "con", "nul", "prn"].contains(&&*start) || is_port("com") || is_port("lpt")
}

/// A file stem for a name from the input: the name itself if it is short and plain, else a plain
/// prefix of it and a hash of the whole.
pub fn safe_stem(name: &str) -> String {
    const LONGEST: usize = 200;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_$-.".contains(c);
    let starts_well = name.starts_with(|c: char| c != '.' && c != '-');
    let is_reserved = cfg!(windows) && is_device_name(name);
    let is_kept =
        starts_well && !is_reserved && name.len() <= LONGEST && name.chars().all(is_plain);
    if is_kept { name.to_owned() } else { hashed(name) }
}

fn hashed(name: &str) -> String {
    const PREFIX: usize = 100;
    let plain = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    let prefix: String = plain.take(PREFIX).collect();
    format!("{prefix}-{:016x}", twox_hash::XxHash3_64::oneshot(name.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::{distinct_stems, safe_stem};

    #[test]
    fn names_change_only_where_the_system_needs_it() {
        let names = ["a", "A", "aux", "COM1.x", "comma"];
        let kept = |system| {
            let stems = distinct_stems(names, system);
            Vec::from_iter(names.iter().zip(stems).map(|(name, stem)| *name == stem))
        };
        assert_eq!(kept("linux"), [true; 5]);
        assert_eq!(kept("macos"), [true, false, true, true, true]);
        assert_eq!(kept("windows"), [true, false, false, false, true]);
    }

    #[test]
    fn plain_names_are_kept() {
        assert_eq!(safe_stem("_Z5saxpyifPfS_"), "_Z5saxpyifPfS_");
    }

    #[test]
    fn other_names_become_distinct_plain_ones() {
        let long = "k".repeat(1000);
        let names = ["../x", "..\\x", "..", "", "-o", "/x", &long, &format!("{long}2")];
        let stems: std::collections::BTreeSet<_> = names.map(safe_stem).into();
        assert_eq!(stems.len(), names.len());
        for stem in stems {
            assert!(stem.len() <= 200 && !stem.contains(['/', '\\', '.']), "{stem}");
        }
    }
}
