//! Named targets, and all that `translate` can be told of a launch.

use serde_json::{Value, json};

use crate::support::{Folder, HEADER, ROOT};

fn manifest(folder: &Folder, name: &str) -> Value {
    serde_json::from_slice(&folder.read(name)).unwrap()
}

#[test]
fn a_named_target_is_recorded_and_needs_only_what_it_has() {
    let folder = Folder::with_saxpy();
    for name in ["nvidia", "amd", "intel", "apple", "mobile"] {
        let ran = folder.run(&format!("translate saxpy.ptx --target {name}")).exits(0);
        let written = manifest(&folder, "saxpy.json");
        assert_eq!(written["assumptions"]["target"], name);
        // NVIDIA's devices do not promise denormals, so a rare path computes those in f64.
        assert_eq!(written["features"].to_string().contains("64"), name == "nvidia", "{name}");
        assert!(!ran.stderr.contains("note"));
    }
    folder
        .run("translate saxpy.ptx --target amdd")
        .exits(2)
        .says("none of the targets portable, nvidia");
    folder.run("translate saxpy.ptx").exits(0).says("emulates `fma` in 1 kernel");
}

#[test]
fn moltenvk_s_lost_ordering_is_refused() {
    Folder::with_kernel("", "membar.cta;").run("translate k.ptx --target apple").exits(0);
    let folder = Folder::with_kernel("", "membar.gl;");
    folder
        .run("translate k.ptx --target apple")
        .exits(2)
        .says("cannot order memory between blocks");
}

#[test]
fn a_barrier_reaches_the_device_where_chains_are_not_followed() {
    let scopes_are_equal = |body: &str| {
        let folder =
            Folder::with_kernel("", &format!("st.global.u32 [%data], 1; bar.sync 0; {body}"));
        folder.run("translate k.ptx --emit asm").exits(0);
        let text = folder.text("k.spvasm");
        let words: Vec<_> =
            text.split_once("OpControlBarrier").unwrap().1.split_whitespace().collect();
        words[0] == words[1]
    };
    assert!(scopes_are_equal("membar.cta;") && !scopes_are_equal("membar.gl;"));
}

#[test]
fn a_case_fixes_what_the_flags_would() {
    let folder = Folder::new();
    folder.run(&format!("translate --case {ROOT}/corpus/images/swirl.toml -o case")).exits(0);
    let shape = &manifest(&folder, "case/swirl.json")["assumptions"]["shape"];
    assert_eq!((&shape["block"], &shape["dynamic_shared"]), (&json!([160, 1, 1]), &json!(0)));
    let flags = "--block 160 --shared 0 --image 1=u8x4,read_normalized,linear,normalized \
                 --image 0=surface,u8x4,read_normalized";
    folder.run(&format!("translate {ROOT}/corpus/images/swirl.ptx {flags}")).exits(0);
    assert!(folder.read("swirl.spv") == folder.read("case/swirl.spv"));
}

#[test]
fn large_variables_are_written_once_or_not_at_all() {
    let (folder, bytes) = (Folder::new(), vec!["7"; 5000].join(","));
    let tables = format!(".global .b8 idle[] = {{{bytes}}};\n.global .b8 table[] = {{{bytes}}};");
    let kernels = ".entry a() { st.global.u8 [table], 1; }\n.entry b() {}";
    folder.write("k.ptx", format!("{HEADER}{tables}\n{kernels}"));
    folder.run("translate k.ptx").exits(0);
    let variables = &manifest(&folder, "b.json")["variables"];
    let [table] = &variables["items"].as_array().unwrap()[..] else { panic!("{variables}") };
    assert_eq!((&table["name"], &table["offset"]), (&json!("table"), &json!(5008)));

    folder.run("translate k.ptx --variables-apart -o apart").exits(0);
    let apart = manifest(&folder, "apart/a.json");
    assert_eq!((folder.list("apart").len(), &apart["version"]), (5, &json!(2)));
    assert_eq!(
        manifest(&folder, &format!("apart/{}", apart["variables_file"].as_str().unwrap())),
        *variables
    );
    assert!(folder.read("apart/a.json").len() < 5000);
}

#[test]
fn estimates_are_the_device_s_own_only_where_they_are_accurate() {
    let body = ".reg .f32 %x; ld.global.f32 %x, [%data]; sqrt.approx.ftz.f32 %x, %x; rcp.approx.ftz.f32 %x, %x;
                div.approx.ftz.f32 %x, 3.0, %x; st.global.f32 [%data], %x;";
    let folder = Folder::with_kernel("", body);
    for (target, is_refined) in [("amd", false), ("intel", true)] {
        folder.run(&format!("translate k.ptx --emit asm --target {target}")).exits(0);
        assert_eq!(folder.text("k.spvasm").contains("Fma"), is_refined, "{target}");
    }
}
