//! `inspect`.

use serde_json::json;

use crate::support::{Folder, HEADER};
use crate::translate::with_kernels;

/// `scale(float*, unsigned long, Pair)`: a pointer, a number of its size, and a pointer in a struct.
const SCALE: &str = "
.global .texref picture;
.const .u32 table[4];
.extern .shared .b32 spare[];
.entry _Z5scalePfm4Pair(.param .u64 out, .param .u64 n, .param .align 8 .b8 pair[16]) .reqntid 8, 2
{
    .reg .b64 %rd<3>;
    .reg .b32 %r<5>;
    .shared .align 4 .b8 tile[64];
    ld.param.u64 %rd0, [out];
    ld.param.u64 %rd1, [pair+8];
    ld.param.u64 %rd2, [n];
    cvt.u32.u64 %r0, %rd2;
    ld.global.u32 %r4, [%rd1];
    st.shared.u32 [tile], %r0;
    st.shared.u32 [spare], %r4;
    bar.sync 0;
    ld.shared.u32 %r0, [tile];
    ld.shared.u32 %r1, [spare];
    tex.2d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [picture, {%r0, %r1}];
    st.global.u32 [%rd0], %r0;
}";

fn with_scale() -> Folder {
    let folder = Folder::new();
    folder.write("in.ptx", format!("{HEADER}{SCALE}"));
    folder
}

#[test]
fn shows_what_a_kernel_takes_and_needs() {
    (with_scale().run("inspect in.ptx").exits(0))
        .prints("kernel scale(float*, unsigned long, Pair)")
        .prints("0: .u64, pointer (float*)")
        .prints("1: .u64 (unsigned long)")
        .prints("2: struct of 16 bytes, pointer at byte 8")
        .prints("exactly 8 x 2 x 1")
        .prints("64 bytes shared")
        .prints("picture: 2d texture")
        .prints("table: .const, 16 bytes")
        .prints("vulkanMemoryModel");
}

#[test]
fn prints_json() {
    let printed = with_scale().run("inspect in.ptx --json").exits(0).stdout;
    let kernel = &serde_json::from_str::<serde_json::Value>(&printed).unwrap()["kernels"][0];
    let pointers =
        kernel["arguments"].as_array().unwrap().iter().map(|argument| &argument["is_pointer"]);
    assert_eq!(pointers.collect::<Vec<_>>(), [true, false, false]);
    assert_eq!(kernel["arguments"][2]["pointer_fields"], json!([8]));
    assert_eq!(kernel["needs"]["dynamic_shared"], true);
    assert_eq!(kernel["unsupported"], json!([]));
}

#[test]
fn counts_every_unsupported_instruction() {
    let shift = "tcgen05.shift.cta_group::1.down [0];\n";
    let body = format!("{shift}{shift}multimem.st.b32 [0], 0;");
    let folder = with_kernels([("a", &body[..]), ("b", shift), ("c", "ret;")]);
    (folder.run("inspect in.ptx").exits(0))
        .prints("(2 places, from line 4)")
        .prints("1 of 3 kernels can be translated")
        .prints("`tcgen05.shift.cta_group::1.down` is not supported: 3 places in 2 kernels")
        .prints("`multimem.st.b32` is not supported: 1 place in 1 kernel");
}

#[test]
fn prints_a_case_that_runs() {
    let folder = with_scale();
    let ran = folder.run("inspect in.ptx --case scale").exits(0);
    let case = ran.prints("[buffers.arg0]\ntype = \"f32\"").prints("{ u64 = 0 }").stdout;
    folder.write("elsewhere/case.toml", case);
    folder.run("run elsewhere/case.toml --out results").exits(0);
    assert!(folder.list("results").contains(&"arg2_8.npy".to_owned()));
}

#[test]
fn a_case_needs_one_kernel() {
    let folder = with_kernels([("k1", "ret;"), ("k2", "ret;")]);
    folder.run("inspect in.ptx --case k*").exits(2).says("2 kernels match");
}
