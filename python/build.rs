//! Shows maturin where the CUDA libraries will be.
//!
//! They are dependencies, so they may not be built yet. A link can be made all the same.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(target_os = "linux")]
    for name in ["libptx2spv_cuda.so", "libptx2spv_cudart13.so", "libptx2spv_cudart12.so"] {
        let link =
            std::path::Path::new(&std::env::var_os("OUT_DIR").unwrap_or_default()).join(name);
        if !link.is_symlink() {
            std::os::unix::fs::symlink(format!("../../../deps/{name}"), link)?;
        }
    }
    Ok(())
}
