//! Runs the binary in a scratch folder.

use std::path::{Path, PathBuf};
use std::process::Command;

/// The repository's root.
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The start of a PTX file.
pub const HEADER: &str = ".version 7.0\n.target sm_70\n.address_size 64\n";

/// A NumPy file with this `descr`, `shape` and data.
pub fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

/// A folder that goes with the test.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder with `saxpy.ptx` and `saxpy.toml`.
    pub fn with_saxpy() -> Self {
        let folder = Self::new();
        folder.write("saxpy.ptx", include_str!("../../corpus/basics/saxpy.ptx"));
        folder.write("saxpy.toml", include_str!("../../corpus/basics/saxpy.toml"));
        folder
    }

    /// A folder with `k.ptx` and `k.toml`. They launch two blocks of four threads of a kernel `k`,
    /// whose `body` finds a buffer `data` of eight `u32` in `%data`, and `%tid.x` in `%thread`.
    pub fn with_kernel(declarations: &str, body: &str) -> Self {
        let folder = Self::new();
        let start = include_str!("kernel_start.ptx");
        folder.write("k.ptx", format!("{HEADER}{declarations}\n{start}{body}\nret;\n}}\n"));
        folder.write("k.toml", include_str!("kernel_case.toml"));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Replaces a piece of a file, which must be there.
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.text(name);
        assert!(text.contains(old), "{name} lacks {old:?}");
        self.write(name, text.replace(old, new));
    }

    /// The sorted names of the files in a subfolder.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(name)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Runs `ptx2spv` here, with arguments that are parted by spaces.
    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut command_in(self.0.path(), arguments))
    }
}

/// The binary, with a cache that is not the user's.
pub fn command_in(folder: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ptx2spv"));
    command.current_dir(folder).args(arguments.split_whitespace());
    command.env("PTX2SPV_CACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"));
    command
}

/// What a process did.
#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard output holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in:\n{}", self.stdout);
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }
}
