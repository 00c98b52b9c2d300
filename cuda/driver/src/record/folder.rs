//! The folder of recorded cases. Several processes may write to it at once.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tempfile::NamedTempFile;
use twox_hash::XxHash3_64;

pub(super) struct Folder {
    path: PathBuf,
    /// The number of the last case.
    cases: AtomicUsize,
}

impl Folder {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(path.join("data"))?;
        let is_case = |file: &std::fs::DirEntry| {
            file.path().extension().is_some_and(|extension| extension == "toml")
        };
        Ok(Self {
            cases: std::fs::read_dir(path)?.flatten().filter(is_case).count().into(),
            path: path.canonicalize()?,
        })
    }

    fn draft(&self, contents: &[u8]) -> io::Result<NamedTempFile> {
        let mut draft =
            tempfile::Builder::new().make_in(&self.path, |path| std::fs::File::create_new(path))?;
        draft.write_all(contents).map(|()| draft)
    }

    /// Saves a file under a name that its contents decide, so that cases share it. Gives that name.
    pub(super) fn store(
        &self,
        prefix: &str,
        extension: &str,
        contents: &[u8],
    ) -> io::Result<String> {
        let name = format!("{prefix}{:016x}.{extension}", XxHash3_64::oneshot(contents));
        if !self.path.join(&name).exists() {
            self.draft(contents)?.persist(self.path.join(&name))?;
        }
        Ok(name)
    }

    pub(super) fn add_case(&self, kernel: &str, text: &str) -> io::Result<()> {
        let stem: String = kernel
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
            .take(80)
            .collect();
        let mut draft = self.draft(text.as_bytes())?;
        loop {
            let number = self.cases.fetch_add(1, Relaxed) + 1;
            match draft.persist_noclobber(self.path.join(format!("{number:05}-{stem}.toml"))) {
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => {
                    draft = taken.file
                }
                saved => return Ok(saved.map(drop)?),
            }
        }
    }
}
