//! `--check=all` finds each kind of bug, and is silent once it is mended.

use serde_json::Value;

use crate::support::{Folder, ROOT, Ran, command_in};

const ARRAY: &str = ".shared .align 1024 .u32 array[512];";
/// Puts the shared address of the thread's own word in `%r0`, and of its neighbour's in `%r1`.
const WORDS: &str = "mov.u32 %r0, array; mad.lo.u32 %r0, %thread, 4, %r0; xor.b32 %r1, %r0, 4;";
/// Makes `%r2` count.
const KEEP: &str = "red.global.add.u32 [%data], %r2;";

fn kernel(body: &str) -> Folder {
    Folder::with_kernel(ARRAY, &format!("{WORDS}\n{body}\n{KEEP}"))
}

/// The same for Hopper, with one warpgroup.
fn on_hopper(body: &str) -> Folder {
    let folder = kernel(body);
    folder.edit("k.ptx", "7.0\n.target sm_70", "8.0\n.target sm_90a");
    folder.edit("k.toml", "grid = 2\nblock = 4", "grid = 1\nblock = 128");
    folder
}

/// Gives the report from before `mend` took the place of `bug`.
#[track_caller]
fn finds(folder: &Folder, [bug, mend]: [&str; 2]) -> Ran {
    let ran = folder.run("run k.toml --check=all").exits(3);
    folder.edit("k.ptx", bug, mend);
    assert_eq!(folder.run("run k.toml --check=all").exits(0).stderr, "");
    ran
}

const HANDOVER: &str = "st.shared.u32 [%r0], %thread;\n//sync\nld.shared.u32 %r2, [%r1];";

#[test]
fn a_race_in_shared_memory_shows_both_accesses_once() {
    let ran = finds(&kernel(HANDOVER), ["//sync", "bar.warp.sync 15;"]);
    let ran =
        ran.says("shared variable `array`").says("k.ptx:14:").says("k.ptx:16:").says("8 times");
    assert_eq!(ran.stderr.matches("error: race").count(), 1);
}

#[test]
fn a_flag_between_blocks_needs_a_release() {
    let body = "mov.u32 %r2, %ctaid.x; setp.ne.u32 %p, %thread, 0; @%p ret;
        mad.wide.u32 %rd0, %r2, 4, %data; st.global.u32 [%rd0+8], 7;
        atom.relaxed.gpu.global.add.u32 %r2, [%data+4], 1;
        setp.eq.u32 %p, %r2, 0; @%p ret; ld.global.v2.u32 {%r2, %r3}, [%data+8];";
    finds(&kernel(body), [".relaxed.gpu", ".acq_rel.gpu"])
        .says("race at offset")
        .says("buffer `data`");
    let narrow = body.replace(".relaxed.gpu", ".acq_rel.cta");
    finds(&kernel(&narrow), [".cta.", ".gpu."]).says("atomically for its own block");
}

#[test]
fn storing_one_value_is_only_a_note() {
    let folder = Folder::with_kernel("", "st.global.u32 [%data], 1;");
    folder.run("run k.toml --check=all").exits(0).says("note: threads store the same value");
}

#[test]
fn uninitialized_memory_of_each_space() {
    let mend = "st.shared.u32 [%r0], 1;";
    finds(&kernel("//set\nld.shared.u32 %r2, [%r0];"), ["//set", mend])
        .says("uninitialized read of shared variable `array`");
    let local = kernel(".local .u32 own[2]; st.local.u32 [own], 1; ld.local.u32 %r2, [own+4];");
    finds(&local, ["[own+4]", "[own]"]).says("uninitialized read of local variable `own`");
    let global = kernel("mov.u32 %r2, 1;");
    global.edit("k.toml", "count = 8", "count = 8\nuninitialized = true");
    finds(&global, [KEEP, ""]).says("uninitialized read of buffer `data`");
}

#[test]
fn a_shuffle_from_a_lane_that_is_not_there() {
    let folder = kernel("shfl.sync.down.b32 %r2, %thread, 1, 31, 15;");
    finds(&folder, ["1, 31, 15", "1, 3, 15"]).says("inactive lane, first lane 4");
}

#[test]
fn a_mask_that_leaves_out_its_own_lane() {
    finds(&kernel("vote.sync.ballot.b32 %r2, 1, 7;"), ["1, 7", "1, 15"])
        .says("the mask 0x00000007");
}

#[test]
fn a_divergent_barrier() {
    let body = "mov.u32 %r2, 0; setp.eq.u32 %p, %thread, 0; @%p bra other;
        bar.sync 0; ret; other:\nbar.sync 0;";
    finds(&kernel(body), ["bar.sync", "barrier.sync"]).says("divergent barrier");
}

#[test]
fn an_access_that_lands_in_another_buffer() {
    let body = "ld.param.u64 %rd0, [other]; cvt.u32.u64 %r2, %rd0; cvt.u32.u64 %r3, %data;
        sub.u32 %r2, %r2, %r3; mad.wide.s32 %rd0, %r2, 1, %data; ld.global.u32 %r2, [%rd0];";
    let folder = kernel(body);
    folder.edit("k.ptx", ".u64 data)", ".u64 data, .param .u64 other)");
    folder.edit(
        "k.toml",
        "}]",
        "}, { buffer = \"other\" }]\n[buffers.other]\ntype = \"u32\"\ncount = 8",
    );
    finds(&folder, ["[%rd0]", "[%data+4]"])
        .says("of buffer `data` (32 bytes)")
        .says("reads buffer `other`");
}

#[test]
fn a_copy_that_is_not_waited_for() {
    let body = "cp.async.ca.shared.global [%r0], [%data+4], 4;\n//wait\nld.shared.u32 %r2, [%r0];";
    finds(&on_hopper(body), ["//wait", "cp.async.wait_all;"]).says("writes it asynchronously");
}

/// Fills both factors, multiplies them, and then fills them again.
const PRODUCT: &str = ".reg .f32 %sum<4>; setp.ne.u32 %p, 0, 0;
    st.shared.u32 [%r0], %thread; fence.proxy.async; bar.sync 0;
    mov.u32 %r1, array; shr.u32 %r1, %r1, 4; cvt.u64.u32 %rd0, %r1;
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%sum0, %sum1, %sum2, %sum3}, %rd0, %rd0, %p, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned;
    /*early*/ wgmma.wait_group.sync.aligned 0;
    cvt.rzi.u32.f32 %r2, %sum0; bar.sync 0; st.shared.u32 [%r0], 0;";

#[test]
fn a_product_s_result_before_its_wait() {
    let bug = "add.f32 %sum0, %sum0, %sum1;";
    finds(&on_hopper(&PRODUCT.replace("/*early*/", bug)), [bug, ""])
        .says("before its `wgmma.wait_group`");
}

#[test]
fn a_factor_refilled_while_its_product_runs() {
    let bug = "bar.sync 0; st.shared.u32 [%r0], -1;";
    finds(&on_hopper(&PRODUCT.replace("/*early*/", bug)), [bug, ""])
        .says("reads it asynchronously");
}

#[test]
fn a_missing_proxy_fence() {
    let folder = on_hopper(&PRODUCT.replace("fence.proxy.async;", "/*fence*/"));
    finds(&folder, ["/*fence*/", "fence.proxy.async;"]).says("no `fence.proxy.async`");
}

#[test]
fn only_the_chosen_checks_run() {
    let folder = kernel(HANDOVER);
    folder.run("run k.toml --check=init,sync,memory").exits(0);
    folder.run("run k.toml --check").exits(0);
    folder.run("run k.toml --check=race").exits(3);
    folder.run("run k.toml --check=races").exits(2).says("none of all, memory");
}

#[test]
fn a_finding_names_the_user_s_line_and_can_be_suppressed_by_it() {
    let body = ".loc 1 7 1\nst.shared.u32 [%r0], %thread;\n.loc 1 9 1
        .loc 2 107 3, function_name name, inlined_at 1 9 1\natom.shared.add.u32 %r2, [%r1], 1;";
    let folder = kernel(body);
    let files = ".file 1 \"sum.cu\" .file 2 \"/cuda/include/device_atomic_functions.hpp\"";
    folder.edit("k.ptx", ARRAY, &format!("{ARRAY} {files} .section .debug_str {{ name: .b8 0 }}"));
    folder.run("run k.toml --check=race").exits(3).says("sum.cu:7").says("sum.cu:9");
    for (rule, status) in [("k:9", 0), ("*:sum.cu:7", 0), ("k:8", 3), ("other:9", 3)] {
        folder.run(&format!("run k.toml --check=race --suppress {rule}")).exits(status);
    }
}

#[test]
fn findings_reach_junit_and_json() {
    let folder = kernel(HANDOVER);
    folder.run("test k.toml --check=all --junit out.xml --findings out.json").exits(3);
    assert!(folder.text("out.xml").contains("race at offset"));
    let finding: Value = serde_json::from_slice(&folder.read("out.json")).unwrap();
    let lines = [0, 1].map(|side| finding["participants"][side]["line"].as_u64());
    assert_eq!((finding["kind"].as_str(), lines), (Some("race"), [Some(14), Some(16)]));
}

#[test]
fn the_example_s_race_is_named_as_in_its_source() {
    let ran =
        Ran::of(&mut command_in(ROOT, "run examples/race/reverse.toml --check=race")).exits(3);
    ran.says("variable `tile`").says("reverse.cu:6").says("reverse.cu:7");
}

#[test]
fn the_corpus_gives_its_results_on_the_host() {
    let folders = "basics barriers copies hopper images integer numbers reports tensor warps";
    Ran::of(&mut command_in(format!("{ROOT}/corpus"), &format!("test --check=all {folders}")))
        .exits(0);
}
