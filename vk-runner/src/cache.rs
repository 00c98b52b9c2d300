//! Results kept on disk between runs: probes, translations and the driver's compiled pipelines.
//!
//! An entry is a file, named by a hash of this library's build and of all that the result
//! depends on. It starts with a checksum and is renamed into place, so a damaged entry is a miss
//! and concurrent runs need no lock. No failure here is an error: the work is done again.

use std::hash::{Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use findshlibs::{Avma, IterationControl, Segment, SharedLibrary, TargetSharedLibrary};
use serde::Serialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_128;

/// Past this size, the oldest entries are removed.
const MAX_BYTES: u64 = 256 << 20;
/// The size is checked when one key in this many is stored.
const STORES_PER_TRIM: u128 = 64;
const EXTENSION: &str = "ptx2spv";

/// A hash that is wide enough to stand for `value`.
pub(crate) fn digest(value: impl Hash) -> u128 {
    struct Wide(XxHash3_128);
    impl Hasher for Wide {
        fn write(&mut self, bytes: &[u8]) {
            self.0.write(bytes);
        }
        fn finish(&self) -> u64 {
            self.0.finish_128() as u64
        }
    }
    let mut hasher = Wide(XxHash3_128::new());
    value.hash(&mut hasher);
    hasher.0.finish_128()
}

/// Stands for the file that holds this code. Inside Python or a CUDA program, that is not the program.
fn own_build() -> Option<u128> {
    let (here, mut build) = (Avma(own_build as *const () as usize), None);
    TargetSharedLibrary::each(|file| {
        if !file.segments().any(|segment| segment.is_load() && segment.contains_avma(file, here)) {
            return IterationControl::Continue;
        }
        // The linker's hash is best: it stays true if the file is replaced while it is loaded.
        build = file.id().map(|id| digest(id.as_bytes())).or_else(|| {
            let about = std::fs::metadata(file.name()).ok()?;
            Some(digest((file.name(), about.len(), about.modified().ok()?)))
        });
        IterationControl::Break
    });
    build
}

/// A folder of entries.
pub(crate) struct Cache {
    folder: PathBuf,
    build: u128,
}

impl Cache {
    /// The cache in `folder`, unless this build cannot be told from others.
    pub(crate) fn new(folder: &Path) -> Option<Self> {
        Some(Self { folder: folder.to_owned(), build: own_build()? })
    }

    fn entry(&self, key: impl Hash) -> (u128, PathBuf) {
        let name = digest((&self.build, key));
        (name, self.folder.join(format!("{name:032x}.{EXTENSION}")))
    }

    pub(crate) fn load(&self, key: impl Hash) -> Option<Vec<u8>> {
        let (name, path) = self.entry(key);
        let entry = std::fs::read(path).ok()?;
        let (checksum, contents) = entry.split_first_chunk()?;
        (u128::from_le_bytes(*checksum) == digest((name, contents))).then(|| contents.to_vec())
    }

    pub(crate) fn store(&self, key: impl Hash, contents: &[u8]) {
        let (name, path) = self.entry(key);
        let write = || -> std::io::Result<()> {
            std::fs::create_dir_all(&self.folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            draft.write_all(&digest((name, contents)).to_le_bytes())?;
            draft.write_all(contents)?;
            draft.persist(path)?;
            Ok(())
        };
        if write().is_ok() && name.is_multiple_of(STORES_PER_TRIM) {
            self.trim(MAX_BYTES);
        }
    }

    /// Removes all but the newest entries that fit in `bytes`.
    fn trim(&self, bytes: u64) {
        let files = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut entries: Vec<_> = files
            .filter(|file| file.path().extension().is_some_and(|extension| extension == EXTENSION))
            .filter_map(|file| {
                file.metadata().ok().map(|about| (about.modified().ok(), about.len(), file.path()))
            })
            .collect();
        entries.sort();
        let mut total = 0;
        for (_, size, path) in entries.into_iter().rev() {
            total += size;
            if total > bytes {
                // Another run may have removed it first.
                _ = std::fs::remove_file(path);
            }
        }
    }
}

/// The value that is kept under `key`, or else that of `make`, which is then kept.
pub(crate) fn remember<T: Serialize + DeserializeOwned, E>(
    cache: Option<&Cache>,
    key: impl Hash,
    make: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let Some(cache) = cache else { return make() };
    if let Some(value) = cache.load(&key).and_then(|json| serde_json::from_slice(&json).ok()) {
        return Ok(value);
    }
    let value = make()?;
    if let Ok(json) = serde_json::to_vec(&value) {
        cache.store(key, &json);
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_or_misplaced_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path()).unwrap();
        cache.store("key", b"contents");
        assert_eq!(cache.load("key").unwrap(), b"contents");

        let path = cache.entry("key").1;
        let whole = std::fs::read(&path).unwrap();
        std::fs::write(cache.entry("other").1, &whole).unwrap();
        assert_eq!(cache.load("other"), None);
        for length in 0..whole.len() {
            std::fs::write(&path, &whole[..length]).unwrap();
            assert_eq!(cache.load("key"), None);
        }
    }

    #[test]
    fn trimming_keeps_what_fits_and_other_files() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path()).unwrap();
        std::fs::write(folder.path().join("notes.txt"), [0; 1000]).unwrap();
        (0..5).for_each(|key| cache.store(key, &[0; 84]));
        cache.trim(250);
        assert_eq!((0..5).filter_map(|key| cache.load(key)).count(), 2);
        assert!(folder.path().join("notes.txt").exists());
    }
}
