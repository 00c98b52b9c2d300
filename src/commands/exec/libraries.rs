//! Finds the CUDA libraries, and has the loader take them for NVIDIA's.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use twox_hash::XxHash3_64;

use crate::Invocation;
use crate::failure::Failure;

/// Each library as Cargo names it, and the names that programs know it by. The first of those is preloaded.
///
/// Numba and cuda-core make machine code if they can load nvJitLink. Under its names they find a library that has
/// none of its calls, and so hand their PTX to the driver.
const LIBRARIES: [(&str, &[&str]); 3] = [
    (
        "libptx2spv_cuda.so",
        &["libcuda.so.1", "libcuda.so", "libnvJitLink.so.13", "libnvJitLink.so.12"],
    ),
    ("libptx2spv_cudart13.so", &["libcudart.so.13", "libcudart.so"]),
    ("libptx2spv_cudart12.so", &["libcudart.so.12"]),
];

/// The folder that has the libraries of this build.
fn find(Invocation { program, libraries, .. }: &Invocation) -> Result<PathBuf, Failure> {
    if let Some(libraries) = libraries {
        return Ok(libraries.clone());
    }
    let own = program.parent().unwrap_or(program);
    let added = own.parent().unwrap_or(own).join("lib/ptx2spv");
    // `cargo run` and `cargo test` leave them in `deps` alone.
    let mut folders = [own.join("deps"), own.to_owned(), added.join("release")].into_iter();
    folders.find(|folder| LIBRARIES.iter().all(|(file, _)| folder.join(file).is_file())).ok_or_else(|| {
        Failure::input(format!(
            "the CUDA libraries are missing, since `cargo install` copies only programs. Add them with:\n  \
             cargo build --release --locked --lib --manifest-path '{}/Cargo.toml' --target-dir '{}' \
             -p ptx2spv-cuda -p ptx2spv-cudart13 -p ptx2spv-cudart12",
            env!("CARGO_MANIFEST_DIR"),
            added.display()
        ))
    })
}

/// Gives the libraries their other names in `folder`. Other processes may be doing the same.
fn link(libraries: &Path, folder: PathBuf) -> io::Result<PathBuf> {
    // The loader has no way to quote these.
    if folder.as_os_str().as_bytes().iter().any(|byte| b" :;$".contains(byte)) {
        return Err(io::Error::other(format!(
            "the loader cannot use the path {}",
            folder.display()
        )));
    }
    std::fs::create_dir_all(&folder)?;
    for (file, name) in
        LIBRARIES.iter().flat_map(|(file, names)| names.iter().map(move |name| (file, name)))
    {
        match std::os::unix::fs::symlink(libraries.join(file), folder.join(name)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Ok(folder)
}

pub(super) fn install(program: &mut Command, invocation: &Invocation) -> Result<(), Failure> {
    let libraries = find(invocation)?;
    let name =
        format!("ptx2spv/libraries-{:016x}", XxHash3_64::oneshot(libraries.as_os_str().as_bytes()));
    // A container may have no home that can be written.
    let lasting = dirs::cache_dir().and_then(|cache| link(&libraries, cache.join(name)).ok());
    let folder = lasting
        .map_or_else(
            || link(&libraries, tempfile::Builder::new().prefix("ptx2spv-").tempdir()?.keep()),
            Ok,
        )
        .map_err(|error| {
            Failure::input(format!("cannot make a folder for the CUDA libraries: {error}"))
        })?;

    let given = |variable: &str| std::env::var_os(variable).filter(|value| !value.is_empty());
    let joined = |parts: Vec<OsString>| parts.join(":".as_ref());
    // A program's RPATH beats the search path, but nothing beats a library that is loaded already. A sanitizer's
    // must stay the first of those.
    let preloaded = LIBRARIES.map(|(_, names)| folder.join(names[0]).into_os_string());
    program.env("LD_PRELOAD", joined(given("LD_PRELOAD").into_iter().chain(preloaded).collect()));
    // Some clients search for the files themselves, and with the second variable a compiler can link with them.
    for variable in ["LD_LIBRARY_PATH", "LIBRARY_PATH"] {
        program.env(
            variable,
            joined([folder.clone().into()].into_iter().chain(given(variable)).collect()),
        );
    }
    Ok(())
}
