//! The scheme that a kernel gets, and the instructions that no scheme runs.

use serde_json::Value;

use crate::support::Folder;

const SHUFFLE: &str = "shfl.sync.bfly.b32 %thread, %thread, 1, 31, -1;";

/// The scheme of a kernel with this body, and the text of the line that forced it.
fn scheme(body: &str) -> (String, Option<String>) {
    let start = "{ .reg .pred %low, %first, %again; .reg .b32 %word; .shared .b32 flag;
        setp.lt.u32 %low, %thread, 5;
        mov.u32 %word, %ctaid.x; setp.eq.u32 %first, %word, 0;";
    let folder = Folder::with_kernel("", &format!("{start}\n{body}\nst.u32 [%data], %thread; }}"));
    folder.run("translate k.ptx -o out").exits(0);
    let manifest: Value = serde_json::from_str(&folder.text("out/k.json")).unwrap();
    let (scheme, ptx) = (&manifest["scheme"], folder.text("k.ptx"));
    let text = |line: u64| ptx.lines().nth(line as usize - 1).unwrap().to_owned();
    (scheme["kind"].as_str().unwrap().into(), scheme["forced_by_line"].as_u64().map(text))
}

#[test]
fn collectives_of_the_whole_block_are_direct() {
    for body in ["", "bar.sync 0;", SHUFFLE, "@%first ret;\nbar.sync 0;", "@%first bar.sync 0;"] {
        assert_eq!(scheme(body), ("direct".into(), None), "{body}");
    }
}

#[test]
fn a_collective_that_some_threads_miss_is_predicated() {
    for collective in ["bar.sync 0;", SHUFFLE] {
        let body = format!("bar.sync 1;\n@%low ret;\n{collective}");
        assert_eq!(scheme(&body), ("predicated".into(), Some(collective.into())));
    }
}

#[test]
fn threads_that_wait_at_different_places_are_scheduled() {
    for (line, rest) in [
        ("@%low barrier.sync 0;", "@!%low barrier.sync 0;"),
        ("bar.arrive 1, 64;", "bar.sync 2, 64;"),
        (
            "wait: ld.volatile.shared.u32 %word, [flag];",
            "setp.eq.u32 %again, %word, %thread; @%again bra wait;",
        ),
    ] {
        let (kind, forced_by) = scheme(&format!("bar.sync 0;\n{line} {rest}"));
        assert_eq!((kind, forced_by), ("scheduled".into(), Some(format!("{line} {rest}"))));
    }
}

#[test]
fn a_wait_that_the_whole_block_leaves_together_is_direct() {
    let wait = "wait: ld.volatile.shared.u32 %word, [flag]; setp.eq.u32 %again, %word, 0; @%again bra wait;";
    assert_eq!(scheme(wait).0, "direct");
    assert_eq!(scheme(&format!("@%low bra over;\n{wait}\nover:")).0, "scheduled");
}

#[test]
fn what_the_isa_leaves_open_is_refused_by_name() {
    for (name, instruction) in [
        ("`tcgen05.shift", "tcgen05.shift.cta_group::1.down [%thread];"),
        ("cta_group::2", "tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;"),
        ("interleav", "tensormap.replace.tile.interleave_layout.global.b1024.b32 [%data], 1;"),
    ] {
        let ran = Folder::with_kernel("", instruction).run("translate k.ptx -o out");
        ran.exits(2).says(name).says("is not supported");
    }
}

#[test]
fn a_bad_descriptor_or_map_is_a_fault_with_its_line() {
    let copy = "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%data, {0}], [row];";
    let product = "tcgen05.mma.cta_group::1.kind::f16 [0], %rd0, %rd0, %thread, 1;";
    for (instruction, cause) in [(copy, "out-of-bounds global write"), (product, "64 or 128 rows")]
    {
        let folder = Folder::with_kernel(".shared .align 128 .b8 row[128];", instruction);
        folder.edit("k.ptx", "7.0\n.target sm_70", "8.8\n.target sm_100a");
        // As a map, this has a box and a size, but its tensor is nowhere.
        folder.edit("k.toml", "count = 8", "count = 32\nfill = 16");
        folder.run("run k.toml").exits(3).says("k.ptx:13:").says(cause);
    }
}

#[test]
fn a_cluster_s_manifest_is_not_for_loaders_of_version_1() {
    let folder = Folder::with_kernel("", "barrier.cluster.arrive; barrier.cluster.wait;");
    folder.edit("k.ptx", "{", ".reqnctapercluster 2, 1, 1\n{");
    folder.run("translate k.ptx").exits(0);
    let manifest: serde_json::Value = serde_json::from_slice(&folder.read("k.json")).unwrap();
    assert_eq!(manifest["version"], 2);
    assert_eq!(manifest["workgroup"]["cluster"], serde_json::json!([2, 1, 1]));
}

#[test]
fn threads_that_exit_from_a_loop_leave_its_counter_uniform() {
    let body =
        "trip: bar.sync 0;\n@%low ret;\nadd.u32 %word, %word, 1; setp.lt.u32 %again, %word, 9;
        @%again bra trip;\nbar.sync 0;";
    assert_eq!(scheme(body).0, "predicated");
}

#[test]
fn early_exits_that_would_finish_too_late_are_scheduled() {
    let (wait, read) = ("bar.sync 0;", "ld.shared.u32 %thread, [flag];");
    let write = "st.shared.u32 [flag], 1;";
    let ending = |leave: &str, last: &str| scheme(&format!("{leave}\n{wait}\n{read}\nend: {last}"));
    for leave in ["@%low bra end;", "@%low bra stay; @%first bra end; stay:"] {
        assert_eq!(ending(leave, write), ("scheduled".into(), Some(wait.into())), "{leave}");
        // Nothing writes what these read, or reads what they write.
        assert_eq!(ending(leave, read).0, "predicated", "{leave}");
    }
    // These finish first, and these leave with all the threads that are left.
    assert_eq!(ending(&format!("@!%low bra stay; {write} ret; stay:"), "").0, "predicated");
    assert_eq!(ending("@%low ret; @%first bra end;", write).0, "predicated");
}

#[test]
fn a_plain_load_with_a_fence_is_a_wait() {
    let load = "wait: ld.shared.u32 %word, [flag];";
    let body = format!("{load}\nmembar.cta; setp.eq.u32 %again, %word, 0; @%again bra wait;");
    assert_eq!(scheme(&body), ("scheduled".into(), Some(load.into())));
}
