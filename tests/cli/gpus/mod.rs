//! What can be known of GPUs without one: AMD's compiler, and a layer that makes lavapipe a lesser device.

use std::fs::File;
use std::process::Command;

use ptx2spv_translator::Manifest;
use ptx2spv_translator::images::{Geometry, View};
use ptx2spv_translator::manifest::Resource;

use crate::support::{Folder, ROOT, Ran, command_in};

fn compile_c(folder: &Folder, name: &str, flags: &[&str]) {
    let mut cc = Command::new("cc");
    cc.arg(format!("{ROOT}/tests/cli/gpus/{name}.c"))
        .args(["-std=c11", "-Wall", "-Wextra", "-Werror"]);
    Ran::of(cc.args(flags).arg("-o").arg(folder.path(name))).exits(0);
}

/// Vulkan's number for the type of a binding's descriptor.
fn descriptor_type(manifest: &Manifest, resource: &Resource) -> u32 {
    let Resource::Image { slot, view } = resource else { return 7 };
    let mut images = manifest.assumptions.shape.images.iter().flatten();
    let texels = images.find(|bound| bound.slot == *slot).and_then(|bound| bound.object.texels());
    match view {
        View::Fetched if texels.is_some_and(|texels| texels.geometry == Geometry::Linear) => 4,
        View::Fetched => 2,
        View::Storage => 3,
        View::Packed => 7,
        _ => 1,
    }
}

/// Has RADV compile each module under `out`, for a chip that is not there. Gives its output.
fn compile_for_amd(folder: &Folder, debug: &str) -> (usize, Ran) {
    compile_c(folder, "pipelines", &["-lvulkan"]);
    let files = walkdir::WalkDir::new(folder.path("out"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let line = |path: std::path::PathBuf| {
        let manifest: Manifest =
            serde_json::from_reader(File::open(path.with_extension("json")).unwrap()).unwrap();
        let types = manifest
            .bindings
            .iter()
            .map(|one| format!(" {}", descriptor_type(&manifest, &one.resource)));
        format!("{} {}{}\n", path.display(), manifest.push_constant_bytes, String::from_iter(types))
    };
    let lines: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|end| end == "spv")).map(line).collect();
    folder.write("modules", lines.concat());
    let drivers =
        std::fs::read_dir("/usr/share/vulkan/icd.d").unwrap().map(|entry| entry.unwrap().path());
    let radv = drivers.filter(|path| path.to_string_lossy().contains("radeon"));
    let mut command = Command::new(folder.path("pipelines"));
    command
        .env("VK_DRIVER_FILES", std::env::join_paths(radv).unwrap())
        .env("RADV_FORCE_FAMILY", "navi21");
    command.env("RADV_DEBUG", debug).env("MESA_SHADER_CACHE_DISABLE", "true");
    (lines.len(), Ran::of(command.stdin(File::open(folder.path("modules")).unwrap())).exits(0))
}

#[test]
fn the_corpus_compiles_for_amd_without_a_spill() {
    let folder = Folder::new();
    let files = walkdir::WalkDir::new(format!("{ROOT}/corpus"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let cases = files.filter(|path| path.extension().is_some_and(|end| end == "toml"));
    // RADV 22.3 runs out of memory on this one's five nested loops, which carry over 100 values each.
    for (number, case) in cases.filter(|path| !path.ends_with("isa/call-tree.toml")).enumerate() {
        let mut translate =
            command_in(folder.path(""), &format!("translate --target amd -o out/{number} --case"));
        Ran::of(translate.arg(case)).exits(0);
    }
    let (modules, ran) = compile_for_amd(&folder, "");
    let spilling: Vec<_> = ran.stdout.lines().filter(|line| !line.starts_with("0 ")).collect();
    assert_eq!((ran.stdout.lines().count(), spilling), (modules, Vec::new()));
    assert!(modules > 100);
}

#[test]
fn amd_s_halves_round_to_nearest() {
    let body = ".reg .b16 %half; .reg .f32 %single; ld.global.f32 %single, [%data];
                cvt.rn.f16.f32 %half, %single; st.global.b16 [%data], %half;";
    let folder = Folder::with_kernel("", body);
    folder.run("translate --case k.toml --target amd --math fast -o out").exits(0);
    let (_, ran) = compile_for_amd(&folder, "shaders");
    assert!(!ran.says("v_cvt_f16_f32").stderr.contains("pkrtz"));
}

/// Runs `ptx2spv` under the layer, with these of its settings.
fn run_lesser(folder: &Folder, settings: &[(&str, u32)], arguments: &str) -> Ran {
    compile_c(folder, "layer", &["-shared", "-fPIC"]);
    let description = serde_json::json!({
        "file_format_version": "1.1.0",
        "layer": {
            "name": "VK_LAYER_lesser",
            "type": "GLOBAL",
            "library_path": folder.path("layer"),
            "api_version": "1.3.0",
            "implementation_version": "1",
            "description": "a lesser device",
            "functions": {
                "vkGetInstanceProcAddr": "GetInstanceProcAddr",
                "vkGetDeviceProcAddr": "GetDeviceProcAddr",
            },
        },
    });
    folder.write("layers/lesser.json", description.to_string());
    let mut command = command_in(folder.path(""), &format!("{arguments} --no-cache"));
    command
        .env("VK_LAYER_PATH", folder.path("layers"))
        .env("VK_INSTANCE_LAYERS", "VK_LAYER_lesser");
    Ran::of(
        command.envs(
            settings.iter().map(|(name, value)| (format!("LESSER_{name}"), value.to_string())),
        ),
    )
}

/// Each of 4,000 blocks of 256 threads adds 1 to a word.
fn counting() -> Folder {
    let folder = Folder::with_kernel("", "red.global.add.u32 [%data], 1;");
    folder.edit("k.toml", "grid = 2", "grid = [40, 10, 10]");
    folder.edit("k.toml", "block = 4", "block = 256");
    folder
}

#[test]
fn dispatches_stay_short_of_the_watchdog() {
    let slow = [("MICROSECONDS", 200), ("WATCHDOG", 1000)];
    run_lesser(&counting(), &slow, "run k.toml").exits(0).prints("[1024000, ");
}

#[test]
fn a_lost_device_names_the_watchdog() {
    run_lesser(&counting(), &[("WATCHDOG", 20)], "run k.toml").exits(4).says("watchdog");
}

#[test]
fn a_block_may_be_larger_than_a_workgroup() {
    let settings = [("INVOCATIONS", 128), ("NO_64_BITS", 1)];
    let folder = counting();
    run_lesser(&folder, &settings, "run k.toml").exits(0).prints("[1024000, ");
    let devices =
        run_lesser(&folder, &settings, "devices --json").prints("\"max_invocations\": 128");
    assert!(!devices.stdout.contains("\"shaderInt64\""));
}

#[test]
fn memory_comes_from_few_allocations_of_any_type_that_has_room() {
    let folder = Folder::with_kernel("", "");
    let pointers: String =
        (0..300).map(|at| format!("{{ at = {}, buffer = \"data\" }},", 8 * at)).collect();
    let table = format!(
        "[buffers.table]\ntype = \"u64\"\ncount = 300\npointers = [{pointers}]\n[[launch]]"
    );
    folder.edit("k.toml", "[[launch]]", &table);
    run_lesser(&folder, &[("ALLOCATIONS", 16), ("FULL_MEMORY", 1)], "run k.toml").exits(0);
}

#[test]
fn the_self_test_passes_without_64_bit_types() {
    let settings = [("INVOCATIONS", 128), ("NO_64_BITS", 1)];
    run_lesser(&Folder::new(), &settings, "devices --self-test").exits(0).prints("can be trusted");
}
