//! Builds the runtime of the CUDA version that ends the package's name.

fn main() {
    let major = env!("CARGO_PKG_NAME").trim_start_matches("ptx2spv-cudart");
    println!("cargo::rerun-if-changed=../runtime/build.rs");
    println!("cargo::rustc-check-cfg=cfg(cuda, values(\"12\", \"13\"))");
    println!("cargo::rustc-cfg=cuda=\"{major}\"");
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux") {
        // Programs ask for each symbol in a version that is named like the library. Rust has a version script of
        // its own, beside which only GNU's linker adds one.
        println!("cargo::rustc-link-arg-cdylib=-fuse-ld=bfd");
        println!(
            "cargo::rustc-link-arg-cdylib=-Wl,-soname,libcudart.so.{major},--default-symver,-z,nodelete,-Bsymbolic"
        );
    }
}
