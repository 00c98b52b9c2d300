//! `translate`.

use std::fs::File;
use std::process::Command;

use crate::support::{Folder, HEADER, Ran, command_in};

/// A folder whose `in.ptx` has a kernel for each name and body.
pub fn with_kernels<'a>(kernels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Folder {
    let kernels = kernels.into_iter().map(|(name, body)| format!(".entry {name}() {{ {body} }}\n"));
    let folder = Folder::new();
    folder.write("in.ptx", HEADER.to_owned() + &kernels.collect::<String>());
    folder
}

fn modules(folder: &Folder, name: &str) -> Vec<String> {
    folder
        .list(name)
        .iter()
        .filter_map(|file| file.strip_suffix(".spv").map(String::from))
        .collect()
}

#[test]
fn writes_a_valid_module_and_its_manifest() {
    let folder = Folder::with_saxpy();
    folder.run("translate saxpy.ptx -o out").exits(0).says("translated 1 kernel into out");
    assert_eq!(folder.list("out"), ["saxpy.json", "saxpy.spv"]);
    let manifest: serde_json::Value =
        serde_json::from_slice(&folder.read("out/saxpy.json")).unwrap();
    assert_eq!(manifest["kernel"], "saxpy");
    let mut validator = Command::new("spirv-val");
    Ran::of(validator.args(["--target-env", "vulkan1.3"]).arg(folder.path("out/saxpy.spv")))
        .exits(0);
}

#[test]
fn emits_assembly_and_the_intermediate_form() {
    let folder = Folder::with_saxpy();
    folder.run("translate saxpy.ptx -o plain --emit asm,ir").exits(0);
    assert_eq!(folder.list("plain"), ["saxpy.ir", "saxpy.spvasm"]);
    assert!(!folder.text("plain/saxpy.ir").is_empty());
    let plain = folder.text("plain/saxpy.spvasm");
    assert!(plain.contains("OpEntryPoint GLCompute") && !plain.contains("OpLine"));

    folder.run("translate saxpy.ptx -o named --emit asm -g").exits(0);
    let named = folder.text("named/saxpy.spvasm");
    assert!(named.contains("OpLine") && named.contains("%yi"), "{named}");
}

#[test]
fn the_manifest_records_the_flags() {
    let folder = Folder::with_saxpy();
    folder.run("translate saxpy.ptx --memory address --math fast").exits(0);
    let manifest: serde_json::Value = serde_json::from_slice(&folder.read("saxpy.json")).unwrap();
    assert_eq!(manifest["options"]["memory"], "address");
    assert_eq!(manifest["options"]["math"], "fast");
}

#[test]
fn a_target_file_says_what_the_device_lacks() {
    let folder = Folder::with_saxpy();
    folder.write("device.json", folder.run("devices --json").exits(0).stdout);
    folder.run("translate saxpy.ptx --target device.json").exits(0);
    folder.write("bare.json", r#"{ "features": [] }"#);
    folder.run("translate saxpy.ptx --target bare.json").exits(2).says("the device lacks");
}

#[test]
fn standard_input_and_a_file_from_windows_give_the_same_module() {
    let folder = Folder::with_saxpy();
    folder.run("translate saxpy.ptx -o clean").exits(0);
    let saved = format!("\u{feff}{}", folder.text("saxpy.ptx").replace('\n', "\r\n"));
    folder.write("saved", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let input = File::open(folder.path("saved")).unwrap();
    Ran::of(command_in(folder.path("."), "translate - -o piped").stdin(input)).exits(0);
    assert_eq!(folder.read("piped/saxpy.spv"), folder.read("clean/saxpy.spv"));
}

#[test]
fn a_kernel_is_chosen_by_any_of_its_names() {
    let [float, int] = ["_ZN3ops5scaleIfEEvPT_i", "_ZN3ops5scaleIiEEvPT_i"];
    let folder = with_kernels([float, int, "plain"].map(|name| (name, "ret;")));
    let choices: [(&str, &[&str]); 6] = [
        (int, &[int]),
        ("ops::scale<float>(float*,int)", &[float]),
        ("ops::scale<int>", &[int]),
        ("scale", &[float, int]),
        ("*<f*>", &[float]),
        ("pl?in -k *IiE*", &[int, "plain"]),
    ];
    for (index, (wanted, expected)) in choices.into_iter().enumerate() {
        folder.run(&format!("translate in.ptx -o {index} --kernel {wanted}")).exits(0);
        assert_eq!(modules(&folder, &index.to_string()), expected, "{wanted}");
    }
    folder.run("translate in.ptx -k plane").exits(2).says("the nearest is `plain`");
}

#[test]
fn goes_on_past_refusals_and_counts_them_by_cause() {
    let lacking = "multimem.st.b32 [0], 0;";
    let folder =
        with_kernels([("a", lacking), ("b", "ret;"), ("c", "mov.u32 %r, 0;"), ("d", lacking)]);
    folder.write("broken.ptx", format!("{HEADER}.entry e() {{"));
    let ran = folder.run("translate in.ptx broken.ptx -o out").exits(2);
    ran.says("in.ptx:4:14: error:")
        .says("translated 1 of 4 kernels")
        .says("2 kernels: `multimem.st.b32` is not supported")
        .says("1 kernel: `%r` is not declared")
        .says("1 whole unit: expected");
    assert_eq!(modules(&folder, "out"), ["b"]);
}

#[test]
fn shows_progress_on_many_kernels() {
    let names: Vec<_> = (0..100).map(|number| format!("k{number}")).collect();
    let folder = with_kernels(names.iter().map(|name| (&name[..], "ret;")));
    folder.run("translate in.ptx -o out").exits(0).says("50/100 kernels");
    assert_eq!(modules(&folder, "out").len(), 100);
}

#[test]
fn every_kernel_gets_a_file_of_its_own() {
    let long = "k".repeat(1000);
    let folder = with_kernels(["twin", "TWIN", &long].map(|name| (name, "ret;")));
    folder.run("translate in.ptx in.ptx -o out").exits(0);
    let written = modules(&folder, "out");
    assert_eq!(written.len(), 6);
    assert!(written.contains(&"twin".to_owned()) && written.contains(&"twin.2".to_owned()));
    assert!(written.iter().all(|name| name.len() < 200));
}

#[test]
fn units_that_need_each_other_are_linked() {
    let folder = Folder::new();
    folder.write("caller.ptx", format!("{HEADER}.extern .func f();\n.entry k() {{ call f; }}"));
    folder.write("callee.ptx", format!("{HEADER}.visible .func f() {{ ret; }}"));
    folder.run("translate caller.ptx").exits(2).says("`f`");
    folder.run("translate callee.ptx").exits(2).says("no kernel");
    folder.run("translate caller.ptx callee.ptx -o out").exits(0);
    assert_eq!(modules(&folder, "out"), ["k"]);
}

#[test]
fn a_refusal_shows_its_line_and_leaves_no_file() {
    let padding = "ret; ".repeat(100);
    let folder = with_kernels([("k", &format!("{padding}\tmult.u32; {padding}")[..])]);
    let ran =
        folder.run("translate in.ptx -o out").exits(2).says("in.ptx:4:515: error: `mult.u32`");
    let [_, source, carets] = ran.stderr.lines().collect::<Vec<_>>()[..] else { panic!("{ran:?}") };
    assert_eq!(source.find("mult.u32"), carets.find("^^^^^^^^"));
    assert!(source.len() < 200 && folder.list("out").is_empty());
}

#[test]
fn an_unknown_key_in_a_target_gets_a_warning_and_the_rest_is_read() {
    let folder = Folder::with_saxpy();
    let faults = r#""faults": { "loop_cap": 99, "fold_float_zero": true }"#;
    let arithmetic = r#""arithmetic": { "f32": { "fma": true }, "f128": {} }"#;
    folder.write("t.json", format!(r#"{{ "subgroupsize": 8, {faults}, {arithmetic} }}"#));
    folder
        .run("translate saxpy.ptx --target t.json")
        .exits(0)
        .says("t.json: warning: the unknown key `subgroupsize` is ignored; the nearest is `subgroup_size`")
        .says("`faults.fold_float_zero` is ignored; the nearest is `folds_float_zero`")
        .says("`arithmetic.f32.fma` is ignored")
        .says("`arithmetic.f128` is ignored");
    assert!(folder.text("saxpy.json").contains(r#""loop_cap": 99"#));
}

#[test]
fn a_promised_launch_is_recorded_and_lets_warps_be_packed() {
    let shuffle = "shfl.sync.bfly.b32 %thread, %thread, 16, 31, -1; st.u32 [%data], %thread;";
    let folder = Folder::with_kernel("", shuffle);
    folder.write("narrow.json", r#"{ "subgroup_size": 8, "lockstep": true }"#);
    let manifest = |flags: &str| -> serde_json::Value {
        folder.run(&format!("translate k.ptx --target narrow.json {flags}")).exits(0);
        serde_json::from_slice(&folder.read("k.json")).unwrap()
    };
    let plain = manifest("--block 32,2 --shared 48");
    assert_eq!(plain["assumptions"]["shape"]["block"], serde_json::json!([32, 2, 1]));
    assert_eq!(plain["assumptions"]["shape"]["dynamic_shared"], 48);
    assert!(plain["workgroup"]["threads_per_invocation"].is_null());
    assert_eq!(manifest("--block 64 --pack-warps")["workgroup"]["threads_per_invocation"], 4);
}

#[test]
fn a_block_that_the_kernel_forbids_is_refused() {
    let folder = Folder::new();
    folder.write("in.ptx", format!("{HEADER}.entry k() .reqntid 64 {{ ret; }}"));
    folder.run("translate in.ptx --block 32").exits(2).says("its `.reqntid` is [64, 1, 1]");
    folder.run("translate in.ptx --block 64,0").exits(2).says("sizes above 0");
    assert_eq!(folder.list("."), ["in.ptx"]);
}
