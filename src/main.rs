//! The `ptx2spv` program.

/// Translation makes many small allocations on every core.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    ptx2spv::main(ptx2spv::Invocation::of_this_program());
}
