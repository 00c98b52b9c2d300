//! Gives the library the name by which programs ask for it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux") {
        // It is never unloaded, since it has threads and an exit handler.
        println!(
            "cargo::rustc-link-arg-cdylib=-Wl,-soname,libcuda.so.1,-z,nodelete,-Bsymbolic,--build-id"
        );
    }
}
