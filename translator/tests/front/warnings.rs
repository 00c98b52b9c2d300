//! PTX that `ptxas` 13.0 refuses, but whose meaning is plain.

use ptx2spv_translator::{Module, Source};

use crate::{FIRST_LINE, module};

#[test]
fn it_is_translated_with_a_warning_at_its_line() {
    let cases = [
        ("7.0", "sm_75", "redux.sync.add.u32 u32, u32, -1", "needs `.target sm_80` or later"),
        ("7.0", "sm_80", "bmsk.wrap.b32 b32, 1, 2", "needs `.version 7.6` or later"),
        ("7.0", "sm_80", "add.bf16 b16, b16, b16", "`.version 7.8` and `.target sm_90`"),
        ("7.8", "sm_80", "mov.u32 u32, %clusterid.x", "`%clusterid` needs `.target sm_90`"),
        ("8.0", "sm_90", "setmaxnreg.inc.sync.aligned.u32 64", "ends in `a` or `f`"),
        ("6.4", "sm_70", "shfl.up.b32 b32, b32, 1, 0", "needs `.sync`"),
        ("6.4", "sm_70", "vote.any.pred p, p", "needs `.sync`"),
        ("8.0", "sm_80", "ld.volatile.global.nc.u32 u32, [b64]", "volatile and cached"),
        ("8.0", "sm_80", "ld.global.f16 f16, [b64]", "no such type"),
        ("8.0", "sm_80", "ld.global.L2::cache_hint.u32 u32, [b64]", "needs a cache policy"),
        ("8.0", "sm_80", "cvt.sat.s32.u16 s32, u16", "cannot overflow"),
        ("8.0", "sm_80", "bar.sync 0, 33", "multiple of 32"),
        ("8.0", "sm_80", "add.u32 u32, %tid.x, 1", "cannot read a special register"),
        ("8.0", "sm_80", "add.f16 f16, f16, 1.0", "takes no constant"),
        ("8.0", "sm_80", "mov.b32 b32, 1.0", "takes no decimal"),
    ];
    for (version, target, statement, words) in cases {
        let module = module(version, target, &[statement]);
        assert_eq!(module.refusals("k"), []);
        let warnings = module.warnings("k");
        let [warning] = &warnings[..] else { panic!("`{statement}` gives {warnings:?}") };
        assert!(
            warning.message.contains(words) && warning.location.line == FIRST_LINE,
            "{warning}"
        );
    }
}

#[test]
fn a_form_is_valid_until_it_is_withdrawn() {
    for (version, target) in [("6.3", "sm_70"), ("8.0", "sm_61")] {
        assert_eq!(module(version, target, &["shfl.up.b32 b32, b32, 1, 0"]).warnings("k"), []);
    }
}

#[test]
fn a_target_may_be_too_new_for_the_version() {
    let warnings = module("7.0", "sm_90", &["ret"]).warnings("k");
    let expected = "`sm_90` needs `.version 7.8` or later";
    assert_eq!(
        (warnings.len(), warnings[0].location.line, &*warnings[0].message),
        (1, 2, expected)
    );
}

#[test]
fn each_cause_comes_once_for_a_mnemonic_and_only_from_reachable_code() {
    let text = format!(
        ".version 7.0 .target sm_70 .address_size 64
        .func unused() {{ .reg .b32 r; redux.sync.min.u32 r, r, -1; }}
        .func used() {{ .reg .b32 r; redux.sync.add.u32 r, r, -1; redux.sync.add.u32 r, 1, -1; }}
        .entry k() {{ .reg .b32 r; call used; {} }}",
        "redux.sync.add.u32 r, r, r; tanh.approx.f32 r, r;".repeat(1000)
    );
    let warnings = Module::link([Source::new("k.ptx", text)]).unwrap().warnings("k");
    let found: Vec<_> =
        warnings.iter().map(|warning| (warning.location.line, &*warning.message)).collect();
    let expected = [
        (3, "`redux.sync.add.u32` needs `.target sm_80` or later"),
        (4, "`tanh.approx.f32` needs `.target sm_75` or later"),
    ];
    assert_eq!(found, expected);
}
