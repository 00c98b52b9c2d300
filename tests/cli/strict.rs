//! What NVIDIA's tools refuse, but has a plain meaning: a warning, or under `--strict` an error.

use crate::support::Folder;

#[test]
fn an_instruction_newer_than_the_target_runs_with_a_warning() {
    let folder = Folder::with_kernel("", "elect.sync _|%p, 15;\n@%p st.u32 [%data], 7;");
    let line = folder.text("k.ptx").lines().position(|line| line.contains("elect")).unwrap() + 1;
    folder
        .run("run k.toml")
        .exits(0)
        .says(&format!("k.ptx:{line}:1: warning:"))
        .says("sm_90")
        .prints("[7, 0,");
    folder.run("translate k.ptx -o loose").exits(0).says("warning:");
    for command in ["run k.toml", "translate k.ptx -o strict", "inspect k.ptx"] {
        folder
            .run(&format!("{command} --strict"))
            .exits(2)
            .says(&format!("k.ptx:{line}:1: error:"));
    }
    folder.run("test k.toml --strict").exits(2);
    assert!(!folder.path("strict").exists());
}

#[test]
fn a_launch_past_cudas_limits_runs_with_a_warning() {
    for (launch, limit) in
        [("grid = [1, 65536]\nblock = 1", "65535"), ("grid = 1\nblock = [1, 1, 65]", "64")]
    {
        let folder = Folder::with_kernel("", "st.u32 [%data], 7;");
        assert_eq!(folder.run("run k.toml --strict").exits(0).stderr, "");
        folder.edit("k.toml", "grid = 2\nblock = 4", launch);
        let limit = format!("past CUDA's limit of {limit}");
        folder
            .run("run k.toml")
            .exits(0)
            .says("k.toml:8:10: warning:")
            .says(&limit)
            .prints("[7, 0,");
        folder.run("run k.toml --strict").exits(2).says("k.toml:8:10: error:").says(&limit);
    }
}
