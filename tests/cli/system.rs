//! The functions that the CUDA driver would supply, where they fail. `corpus/runtime` has them working.

use crate::support::Folder;

const HEAP: &str = ".extern .func (.reg .b64 address) malloc(.reg .b64 bytes);\n.extern .func free(.reg .b64 address);";

#[test]
fn a_case_sets_how_much_malloc_can_give() {
    let body =
        "call (%rd0), malloc, (20000000);\nsetp.ne.u64 %p, %rd0, 0;\n@%p red.add.u32 [%data], 1;";
    let folder = Folder::with_kernel(HEAP, body);
    folder.run("run k.toml").exits(0).prints("[0, 0,");
    // Room for one, which each repeat has afresh.
    folder.edit("k.toml", "ptx =", "malloc_heap = 25000000\nptx =");
    folder.run("run k.toml --repeat 2").exits(0).prints("[1, 0,");
}

#[test]
fn another_loader_gets_the_memory_for_malloc_as_a_variable() {
    let folder = Folder::with_kernel(
        &format!("{HEAP}\n.global .u8 odd[3];"),
        "call (%rd0), malloc, (64);\nst.u64 [%data], %rd0;",
    );
    folder.run("translate k.ptx").exits(0);
    let manifest: serde_json::Value = serde_json::from_str(&folder.text("k.json")).unwrap();
    let (heap, size) = (&manifest["variables"]["items"][1], 10 * 1024 * 1024 + 512);
    assert_eq!(
        [&heap["offset"], &heap["size"], &manifest["variables"]["size"]],
        [16, size, 16 + size]
    );
    assert_eq!(heap["initial"], "0002a000");
}

#[test]
fn freeing_what_malloc_did_not_give_is_a_trap() {
    let allocate = "call (%rd0), malloc, (64);\ncall (%rd1), malloc, (64);\n";
    for mistake in ["call free, (%data);", "call free, (%rd0); call free, (%rd0);"] {
        let folder = Folder::with_kernel(HEAP, &format!("{allocate}{mistake}"));
        folder.edit("k.toml", "grid = 2\nblock = 4", "grid = 1\nblock = 1");
        folder.run("run k.toml").exits(3).says("trap").says(mistake);
    }
}

#[test]
fn a_grid_barrier_says_that_it_needs_a_cooperative_launch() {
    let declarations = ".extern .func (.reg .b64 handle) cudaCGGetIntrinsicHandle(.reg .b32 scope);
        .extern .func (.reg .b32 error) cudaCGSynchronize(.reg .b64 handle, .reg .b32 flags);";
    let body =
        "call (%rd0), cudaCGGetIntrinsicHandle, (1);\ncall (%r0), cudaCGSynchronize, (%rd0, 0);";
    let folder = Folder::with_kernel(declarations, body);
    folder.run("run k.toml").exits(3).says("needs a cooperative launch");
    folder.edit("k.toml", "grid = 2", "cooperative = true\ngrid = 2");
    folder.run("run k.toml").exits(0);
}

#[test]
fn launches_and_graph_calls_are_refused_with_advice() {
    for name in ["__cudaCDP2LaunchDeviceV2", "cudaGetParameterBuffer", "cudaGraphSetConditional"] {
        let folder =
            Folder::with_kernel(&format!(".extern .func {name}();"), &format!("call {name};"));
        folder.run("translate k.ptx").exits(2).says(name).says("not supported").says("the host");
    }
}

#[test]
fn a_loop_that_does_nothing_for_ever_is_reported_at_once() {
    let folder = Folder::with_kernel("", "spin:\nbra spin;");
    folder.run("run k.toml").exits(3).says("never ends").says("bra spin;");
}
