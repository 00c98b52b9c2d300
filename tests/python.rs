//! Runs the Python tests, on the package as this build would install it.
//!
//! They need the environment that `scripts/setup --tests` makes in `target/python`.

#![cfg(target_os = "linux")]

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Lays the package out as its wheel would.
fn install(site: &Path) -> std::io::Result<()> {
    let program = std::env::current_exe()?;
    let (built, package) = (program.parent().unwrap(), site.join("ptx2spv"));
    std::fs::create_dir(&package)?;
    for source in std::fs::read_dir(format!("{ROOT}/python/ptx2spv"))? {
        let source = source?;
        symlink(source.path(), package.join(source.file_name()))?;
    }
    symlink(built.join("libptx2spv_python.so"), package.join("_native.abi3.so"))?;
    symlink(built, package.join("libraries"))?;

    let about = site.join("ptx2spv-0.dist-info");
    std::fs::create_dir(&about)?;
    std::fs::write(about.join("METADATA"), "Name: ptx2spv\nVersion: 0\n")?;
    std::fs::write(about.join("entry_points.txt"), "[pytest11]\nptx2spv = ptx2spv.pytest_plugin\n")
}

fn pytest(folder: &str) {
    let site = tempfile::tempdir().unwrap();
    install(site.path()).unwrap();
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let ran = Command::new(format!("{ROOT}/target/python/bin/python"))
        .args(["-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "pytester"])
        .arg(format!("{ROOT}/python/tests/{folder}"))
        .env("PYTHONPATH", site.path())
        .env("PTX2SPV_CACHE", kept.join("cache"))
        .env("TRITON_CACHE_DIR", kept.join("triton"))
        .output()
        .expect("`scripts/setup --tests` installs Python's tools");
    let text = String::from_utf8_lossy;
    assert!(ran.status.success(), "{}\n{}", text(&ran.stdout), text(&ran.stderr));
}

#[test]
fn the_package_passes_its_tests() {
    pytest("package");
}

#[test]
fn triton_s_kernels_run() {
    pytest("with_triton");
}
