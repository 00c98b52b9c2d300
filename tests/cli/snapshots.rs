//! The golden files in `snapshots/`. After a change, read the differences with `cargo insta review`.
//!
//! Their kernels are those of `corpus/basics`, so each is also validated and run.

use std::process::Command;

use spirv::{MemorySemantics, Scope};

use crate::support::{Folder, ROOT, Ran, command_in};

const KERNELS: [&str; 6] =
    ["saxpy", "block-sum", "memory-order", "stored-pointer", "hello", "warp-swap"];
const MEMORY_MODES: [&str; 2] = ["descriptor", "address"];

fn golden(kind: &str, name: &str, text: &str) {
    let path = format!("{ROOT}/snapshots/{kind}");
    insta::with_settings!({ snapshot_path => path, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

/// Spells out the scope and semantics of each atomic and barrier. A CPU hides mistakes in them.
fn with_orderings(assembly: &str) -> String {
    let constant = |id: &str| {
        let definition =
            assembly.lines().find(|line| line.starts_with(&format!("{id} = OpConstant ")));
        definition.unwrap().split_whitespace().last().unwrap().parse().unwrap()
    };
    let annotated = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let (scope, semantics) = match words[..] {
            ["OpMemoryBarrier", scope, semantics]
            | ["OpControlBarrier" | "OpAtomicStore", _, scope, semantics, ..] => (scope, semantics),
            [_, "=", opcode, _, _, scope, semantics, ..] if opcode.starts_with("OpAtomic") => {
                (scope, semantics)
            }
            _ => return format!("{line}\n"),
        };
        let semantics = MemorySemantics::from_bits_retain(constant(semantics));
        let names: Vec<&str> = semantics.iter_names().map(|(name, _)| name).collect();
        format!("{line} ; {:?} {names:?}\n", Scope::from_u32(constant(scope)).unwrap())
            .replace('"', "")
    };
    assembly.lines().map(annotated).collect()
}

#[test]
fn modules_and_manifests() {
    for file in KERNELS {
        let (folder, kernel) = (Folder::new(), file.replace('-', "_"));
        folder.write(
            &format!("{file}.ptx"),
            std::fs::read(format!("{ROOT}/corpus/basics/{file}.ptx")).unwrap(),
        );
        for memory in MEMORY_MODES {
            folder.run(&format!("translate {file}.ptx --emit spv,asm --memory {memory}")).exits(0);
            let module = folder.path(&format!("{kernel}.spv"));
            Ran::of(Command::new("spirv-val").args(["--target-env", "vulkan1.2"]).arg(module))
                .exits(0);
            let name = format!("{file}-{memory}");
            golden(
                "disassembly",
                &name,
                &with_orderings(&folder.text(&format!("{kernel}.spvasm"))),
            );
            golden("manifests", &name, &folder.text(&format!("{kernel}.json")));
        }
    }
}

#[test]
fn results_are_the_same_in_both_memory_modes() {
    // The other two show an address, and lines in no fixed order.
    for file in KERNELS.into_iter().filter(|file| !["stored-pointer", "hello"].contains(file)) {
        let view = |memory| {
            Ran::of(&mut command_in(
                ROOT,
                &format!("run corpus/basics/{file}.toml --memory {memory}"),
            ))
            .exits(0)
            .stdout
        };
        let [descriptor, address] = MEMORY_MODES.map(view);
        assert_eq!(descriptor, address);
        golden("results", file, &descriptor);
    }
}

#[test]
fn refusals() {
    let mistakes = [
        ("unknown-instruction", "ad.u32 %r0, %r0, 1;"),
        ("unknown-modifier", "add.fast.u32 %r0, %r0, 1;"),
        ("undeclared-register", "add.u32 %r0, %r9, 1;"),
        ("narrow-operand", "add.u64 %rd0, %r0, 1;"),
        ("missing-label", "bra nowhere;"),
        ("missing-semicolon", "add.u32 %r0, %r0, 1"),
        ("unsupported-instruction", "multimem.st.b32 [%data], %r0;"),
    ];
    for (name, line) in mistakes {
        golden(
            "diagnostics",
            name,
            &Folder::with_kernel("", line).run("translate k.ptx").exits(2).stderr,
        );
    }
}

#[test]
fn faults() {
    let faults = [("trap", "@%p trap;"), ("out-of-bounds", "@%p st.global.u32 [%data+32], 1;")];
    for (name, lines) in faults {
        let folder = Folder::with_kernel("", &format!("setp.eq.u32 %p, %thread, 0;\n{lines}"));
        folder.edit("k.toml", "grid = 2\nblock = 4", "grid = 1\nblock = 1");
        let [descriptor, address] = MEMORY_MODES.map(|memory| {
            folder.run(&format!("run k.toml --check --memory {memory}")).exits(3).stderr
        });
        assert_eq!(descriptor, address);
        golden("diagnostics", name, &descriptor);
    }
}
