//! `exec`, with the C programs in `programs/`, which check themselves; and `--native` under it.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use crate::support::{Folder, ROOT, Ran, command_in};

const PTX2SPV: &str = env!("CARGO_BIN_EXE_ptx2spv");

/// A folder with the kernels, and with `program` built from a source. It is linked with the libraries that
/// `exec` offers.
fn built(source: &str, flags: &str) -> Folder {
    let folder = Folder::new();
    folder.write("kernels.ptx", include_str!("programs/kernels.ptx"));
    let mut compiler = command_in(
        folder.path("."),
        "exec -- cc -Wall -Wextra -Werror -Wno-missing-field-initializers -o program",
    );
    compiler.arg(format!("{ROOT}/tests/cli/programs/{source}.c")).args(flags.split(' '));
    Ran::of(&mut compiler).exits(0);
    folder
}

/// Runs a program of the driver API. Under validation, copies are staged as they are on a discrete GPU.
fn passes(source: &str) -> Ran {
    let folder = built(source, "-lcuda");
    folder.run("exec --validate -- ./program").exits(0);
    folder.run("exec -- ./program").exits(0)
}

#[test]
fn devices_and_contexts() {
    let ran = passes("contexts").says("cuGetExportTable").says("`-cudart shared`");
    assert_eq!(ran.stderr.matches("cuIpcGetMemHandle is not supported").count(), 1);
}

#[test]
fn modules_libraries_linking_and_launches() {
    let ran = passes("code").says("code=compute_80").says("caller:5:");
    assert_eq!(ran.stdout, "before\nqueued\nsee 7\nafter\n");
}

#[test]
fn memory_pools_copies_and_fills() {
    passes("memory");
}

#[test]
fn arrays_textures_and_surfaces() {
    passes("images").says("a border colour other than zero is not supported");
}

#[test]
fn streams_overlap_and_threads_share_a_context() {
    passes("streams");
}

#[test]
fn graphs() {
    passes("graphs");
}

#[test]
fn both_runtimes() {
    for major in [12, 13] {
        let folder = built("runtime", &format!("-DMAJOR={major} -l:libcudart.so.{major}"));
        let symbols = Ran::of(Command::new("nm").arg("-D").arg(folder.path("program")));
        symbols.prints(&format!("cudaMalloc@libcudart.so.{major}"));
        folder.run("exec --validate -- ./program").exits(0);
    }
}

#[test]
fn checks_follow_copies_and_frees() {
    let folder = built("endings", "-lcuda");
    folder.run("exec --check=all -- ./program misuse").exits(0).says("never freed");
    folder.run("exec --check=all -- ./program misuse-unset").exits(3).says("uninitialized read");
    folder.run("exec --check=all -- ./program misuse-freed").says("which has been freed");
}

#[test]
fn tensor_maps_and_clusters() {
    built("hopper", "-lcuda").run("exec --arch sm_90a --validate -- ./program").exits(0);
}

#[test]
fn faults_stick_and_are_shown_with_their_lines() {
    let folder = built("endings", "-lcuda");
    folder
        .run("exec -- ./program trap")
        .exits(9)
        .says("error: trap")
        .says("from kernels.cu:42")
        .says("in kernel `fail`");
    folder.run("exec -- ./program null").exits(9).says("at address 0x0");
    folder
        .run("exec --check -- ./program overrun")
        .exits(9)
        .says("at offset 12 of a buffer (8 bytes)");
    folder
        .run("exec --timeout 0.5 -- ./program endless")
        .exits(9)
        .says("kernel `await` has run for 500ms");
}

#[test]
fn calls_after_main_and_in_a_forked_child_are_safe() {
    let folder = built("endings", "-lcuda");
    folder.run("exec -- ./program fork").exits(9);
    let mut cold = command_in(folder.path("."), "exec -- ./program exit");
    Ran::of(cold.env("MESA_SHADER_CACHE_DISABLE", "true")).exits(9).prints("6\n");
}

#[test]
fn the_program_has_its_own_status_and_signals_and_flags_are_variables() {
    let folder = built("contexts", "-lcuda");
    let shell =
        |script: &str| command_in(folder.path("."), "exec -- sh -c").arg(script).status().unwrap();
    assert_eq!((shell("exit 42").code(), shell("kill -TERM $$").signal()), (Some(42), Some(15)));
    folder.run("exec --arch sm_75 -- ./program 75").exits(0);
    Ran::of(command_in(folder.path("."), "exec -- ./program 80").env("PTX2SPV_ARCH", "sm_80"))
        .exits(0);
    folder
        .run("exec -- env PTX2SPV_MATH=sloppy ./program")
        .exits(1)
        .says("PTX2SPV_MATH cannot be \"sloppy\"");
    folder.run("exec -- ./absent").exits(2).says("cannot run it");
    folder.run("exec --device none -- ./program").exits(4);
}

#[test]
fn a_program_without_its_libraries_names_the_command_that_adds_them() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("bin")).unwrap();
    // A copy that this process wrote could still be open in a child that another test has forked.
    Ran::of(Command::new("cp").arg(PTX2SPV).arg(folder.path("bin"))).exits(0);
    let ran = Ran::of(Command::new(folder.path("bin/ptx2spv")).args(["exec", "true"])).exits(2);
    ran.says("cargo build --release").says(&folder.path("lib/ptx2spv").to_string_lossy());
}

#[test]
fn more_heaps_and_shared_memory_share_translations_and_memory_stays_flat() {
    let folder = built("growth", "-lcuda");
    folder.run("exec --cache cache -- ./program").exits(0);
    // There are 140 launches of different shapes. A translation and its pipeline are an entry each.
    let before = folder.list("cache").len();
    folder.run("exec --cache cache --math fast -- ./program").exits(0);
    assert!((2..=2 * 9).contains(&(folder.list("cache").len() - before)));

    let ran = folder.run("exec -- ./program 2500").exits(0);
    let kilobytes: Vec<u32> =
        ran.stdout.split_whitespace().map(|number| number.parse().unwrap()).collect();
    assert!(kilobytes[1] < kilobytes[0] + 4096, "{kilobytes:?}");
}

#[test]
fn a_recorded_program_passes_until_its_kernel_changes() {
    let folder = built("recorded", "-lcuda");
    folder.run("exec --record cases -- ./program").exits(0);
    for flags in ["", "--memory address", "--check"] {
        folder.run(&format!("test cases {flags}")).exits(0).prints("6 passed");
    }
    folder.run(&format!("exec -- {PTX2SPV} test cases --native")).exits(0).prints("6 passed");

    let ptx = format!(
        "cases/{}",
        folder.list("cases").iter().find(|name| name.ends_with(".ptx")).unwrap()
    );
    // The list is left as it was, so only pointers differ.
    folder.edit(&ptx, "st.u64 [%head], %done;", "");
    folder.edit(&ptx, "{%byte, %row}], {%c0}", "{%byte, %row}], {%c1}");
    folder
        .run("test cases")
        .exits(1)
        .prints("FAIL  cases/00001-reverse.toml")
        .prints("FAIL  cases/00006-paint.toml")
        .prints("4 passed");
}

#[test]
fn a_recording_can_be_limited() {
    let folder = built("recorded", "-lcuda");
    let cases = |name: &str, flags: &str| {
        folder.run(&format!("exec --record {name} {flags} -- ./program")).exits(0);
        Vec::from_iter(folder.list(name).into_iter().filter(|file| file.ends_with(".toml")))
    };
    assert_eq!(cases("a", "--record-limit 2"), ["00001-reverse.toml", "00002-add.toml"]);
    assert_eq!(
        cases("b", "--record-kernel a*,iota --record-each 1"),
        ["00001-add.toml", "00002-iota.toml"]
    );
}

#[test]
fn native_runs_cases_through_the_driver_api() {
    let folder = Folder::with_saxpy();
    let native = |arguments: &str| folder.run(&format!("exec -- {PTX2SPV} {arguments} --native"));
    let cases = [
        "calls/linked",
        "images/mipmaps",
        "images/cube-map",
        "reports/printf",
        "reports/trap",
        "runtime/grid-sync",
    ];
    native(&format!("test {}", cases.map(|case| format!("{ROOT}/corpus/{case}.toml")).join(" ")))
        .exits(0);
    native(&format!("run {ROOT}/corpus/grammar/opencl.toml"))
        .exits(2)
        .says("no way to state `.address_size 32`");

    folder.edit("saxpy.toml", "10.5", "11.5");
    native("run saxpy.toml").exits(1);
    native("test saxpy.toml --bless").exits(0).prints("blessed");
    folder.run("run saxpy.toml").exits(0);
}
