//! The commands that tell of the machine and of the program.

use serde_json::Value;

use crate::support::Folder;

#[test]
fn devices_lists_each_device_with_its_target() {
    let folder = Folder::new();
    let devices: Value =
        serde_json::from_str(&folder.run("devices --json").exits(0).stdout).unwrap();
    let best = &devices[0];
    assert!(best["target"]["features"].as_array().unwrap().contains(&"vulkanMemoryModel".into()));
    let shared = format!("shared memory  {} bytes", best["target"]["max_shared_bytes"]);
    folder
        .run("devices")
        .exits(0)
        .prints(&format!("0: {}", best["name"].as_str().unwrap()))
        .prints(&shared);
}

#[test]
fn every_command_s_help_has_examples() {
    let folder = Folder::new();
    for command in
        ["", "translate", "inspect", "extract", "run", "test", "exec", "devices", "completions"]
    {
        folder.run(&format!("{command} --help")).exits(0).prints("Examples:\n  ");
    }
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        Folder::new().run(&format!("completions {shell}")).exits(0).prints("bless");
    }
}

#[test]
fn bad_usage_exits_with_2() {
    let folder = Folder::with_saxpy();
    folder.run("run saxpy.toml --memory pointers").exits(2).says("descriptor");
    folder.run("run saxpy.toml --target saxpy.toml").exits(2).says("not a target");
    folder.run("run absent.toml").exits(2).says("absent.toml");
}
