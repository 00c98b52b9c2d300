//! Operands of the wrong kind or space. Each verdict is that of `ptxas` 13.0.

use ptx2spv_translator::{ErrorKind, Module, Source};

use crate::{FIRST_LINE, module};

#[test]
fn an_operand_of_the_wrong_kind_or_space_is_refused_at_its_line() {
    let statements = [
        "mov.f32 f32, 0x3f800000",
        "add.f64 f64, f64, 1",
        "add.u32 u32, u32, 0f3F800000",
        "mov.b64 b64, 0f3F800000",
        "st.global.v2.f32 [b64], {f32, 1}",
        "add.u32 f32, u32, u32",
        "add.f32 f32, u32, f32",
        "add.f16 f16, u16, f16",
        "add.bf16 b16, f16, b16",
        "add.u16x2 b32, u32, b32",
        "ld.global.f32 f64, [b64]",
        "ld.global.u32 f32, [b64]",
        "ld.global.v2.u32 {f32, f32}, [b64]",
        "cvt.rn.f32.u32 f32, f32",
        "shl.b32 b32, b32, f32",
        "mad.wide.u32 f64, u32, u32, u64",
        "dp4a.u32.u32 u32, f32, u32, u32",
        "shfl.sync.up.b32 b32, b32, 1, 0, f32",
        "mov.f32 f32, %tid.x",
        "mov.f64 f64, g",
        "call f, (u32)",
        "ld.global.u32 u32, [f64]",
        "st.global.u32 [c], 1",
        "ld.global.u32 u32, c[1]",
        "ld.const.u32 u32, [g]",
        "ld.u32 u32, [c]",
        "ld.u32 u32, [parameter]",
        "ld.local.u32 u32, [parameter]",
        "atom.shared.add.u32 u32, [g], 1",
        "cvta.shared.u64 u64, g",
        "cvta.global.u64 u64, c",
        "cvta.local.u64 u64, s[1]",
        "cvta.to.shared.u64 u64, s",
        "cvta.to.local.u64 u64, g",
        "mapa.shared::cluster.u32 u32, g, 0",
        "prefetch.global.L2 [s]",
        "prefetch.L2 [undeclared]",
        "nanosleep.u32 undeclared",
        "cp.async.wait_group u32",
        "ld.global.u32 u32, [b64], b64",
        "st.global.u32 [b64], u32, b64",
        "atom.global.add.u32 u32, [b64], 1, 2",
        "ld.global.L2::cache_hint.u32 u32, [b64], f64",
        "mbarrier.test_wait.shared.b64 p, [s], b64, 1",
    ];
    for statement in statements {
        let refusals = module("8.0", "sm_90", &[statement]).refusals("k");
        let Some(refusal) = refusals.first() else { panic!("`{statement}` is accepted") };
        assert_eq!(refusal.kind(), ErrorKind::InvalidPtx, "{refusal}");
        assert_eq!(refusal.location().unwrap().line, FIRST_LINE, "{refusal}");
    }
}

#[test]
fn what_ptxas_accepts_is_accepted_without_a_warning() {
    let statements = [
        "mov.f32 f32, 1.0",
        "mov.b32 f32, 0x3f800000",
        "mov.b32 u32, f32",
        "add.u32 s32, b32, u32",
        "add.f32 b32, b32, 0d3FF0000000000000",
        "add.bf16 b16, b16, b16",
        "ld.global.f32 b64, [b64]",
        "ld.global.b32 f64, [u64]",
        "ld.global.u8 s32, [b64]",
        "ld.global.v2.u32 {b32, f32}, [b64]",
        "st.global.v2.f32 [b64], {u32, s32}",
        "st.global.v2.f64 [b64], {0.0, 1.0}",
        "shfl.sync.up.b32 f32, f32, 1, 0, -1",
        "mov.b32 f32, %envreg3",
        "call f, (b32)",
        "ld.u32 u32, [s]",
        "ld.const.u32 u32, c[1]",
        "cvta.const.u64 u64, c",
        "cvta.to.shared.u64 u64, s+4",
        "mov.b32 b32, %tid.g",
        "cvta.param.u64 u64, parameter",
        "isspacep.shared p, u32",
        "cp.async.ca.shared.global [s], [g], 4, !p",
        "prefetch.L2 [g+4]",
        "ld.global.L2::cache_hint.u32 u32, [b64], b64",
        "mbarrier.try_wait.shared.b64 p, [s], b64, 1",
    ];
    let module = module("8.0", "sm_90", &statements);
    assert_eq!((module.refusals("k"), module.warnings("k")), (vec![], vec![]));
}

#[test]
fn an_initializer_must_be_of_its_variables_kind() {
    let link = |variable: &str| {
        Module::link([Source::new(
            "v.ptx",
            format!(".version 8.0 .target sm_80 .global {variable};"),
        )])
    };
    for variable in [".f32 x = 0x3f800000", ".f64 x[2] = {1.0, 2}", ".u32 x = 0f3F800000"] {
        assert!(
            link(variable).unwrap_err().to_string().contains("needs a constant of type"),
            "{variable}"
        );
    }
    for variable in [".f32 x = 1.0", ".b32 x = 1.0", ".b32 x = 0x3f800000"] {
        assert_eq!(link(variable).unwrap().variables().items[0].initial, 1f32.to_le_bytes());
    }
}

#[test]
fn a_variadic_call_is_valid_but_not_supported() {
    let text = ".version 8.0 .target sm_80 .func f(.param .b8 rest[]) { ret; }
        .entry k() { .param .b8 given[8]; call f, (given); }";
    let refusals = Module::link([Source::new("k.ptx", text)]).unwrap().refusals("k");
    assert_eq!(refusals[0].kind(), ErrorKind::Unsupported);
}

#[test]
fn a_special_register_that_is_missing_is_told_from_a_misspelt_one() {
    let kind = |statement| module("8.1", "sm_90", &[statement]).refusals("k")[0].kind();
    assert_eq!(kind("mov.u64 u64, %current_graph_exec"), ErrorKind::Unsupported);
    assert_eq!(kind("mov.u32 u32, %aggr_smem_size"), ErrorKind::Unsupported);
    assert_eq!(kind("mov.u32 u32, %reserved_smem_offset_2"), ErrorKind::InvalidPtx);
}
