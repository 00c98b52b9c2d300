//! The size of pointers, names that several units declare, and trees of calls.

use std::fmt::Write;

use ptx2spv_translator::{Error, ErrorKind, Module, Source};

fn link(units: &[&str]) -> Result<Module, Error> {
    Module::link(
        units.iter().map(|unit| Source::new("k.ptx", format!(".version 7.0 .target sm_70 {unit}"))),
    )
}

#[test]
fn the_size_of_a_pointer_is_read_off_the_addresses() {
    let kernel = |parameters: &str, body: &str| {
        format!(".entry k({parameters}) {{ .reg .b32 %r<2>; .reg .b64 wide; {body} }}")
    };
    let cases = [
        (".param .u64 p", "st.global.u32 [wide], 1;", 64),
        (".param .u64 p", "cvta.to.global.u64 wide, wide; st.shared.u32 [%r1], 1;", 64),
        (".param .b8 p[16]", "atom.add.u32 %r0, [wide+4], 1;", 64),
        (".param .u64 p", "", 64),
        (".param .u32 p, .param .u64 n", "st.global.u64 [%r1], wide;", 32),
        (".param .u32 p", "cvt.u64.u32 wide, %r1; st.global.u32 [wide], 1;", 32),
        (".param .u32 n", "", 32),
    ];
    for (parameters, body, bits) in cases {
        assert_eq!(
            link(&[&kernel(parameters, body)]).unwrap().address_bits(),
            bits,
            "{parameters}: {body}"
        );
    }
    let short = kernel(".param .u32 p", "st.global.u32 [%r1], 1;");
    assert_eq!(link(&[".global .u32 x;", ".address_size 64"]).unwrap().address_bits(), 64);
    assert_eq!(link(&[&format!(".address_size 64 {short}")]).unwrap().address_bits(), 64);
    assert!(link(&[&short, ".address_size 64"]).unwrap_err().to_string().contains("differs"));
}

#[test]
fn common_variables_take_the_largest_size_and_alignment_in_any_order() {
    let mut units = [
        ".global .u8 first; .common .global .align 256 .u32 x[2];",
        ".global .u8 second; .common .global .u32 x[6];",
        ".global .u8 third; .common .global .u32 x[6] = {7};",
    ];
    for _ in 0..units.len() {
        units.rotate_left(1);
        let module = link(&units).unwrap();
        let found: Vec<_> =
            module.variables().items.iter().filter(|item| item.name == "x").collect();
        let [x] = found[..] else { panic!("{found:?}") };
        assert_eq!((x.size, x.offset % 256, &x.initial[..]), (24, 0, &[7, 0, 0, 0][..]));
    }
}

/// The words of SPIR-V for a kernel whose functions each call the next twice, with `between` run
/// between the two calls.
fn words_for_call_tree(levels: u32, between: &str) -> Result<usize, Error> {
    let mut text =
        ".address_size 64 .func (.reg .b32 y) f0(.reg .b32 x) { mad.lo.u32 y, x, x, 1; }"
            .to_owned();
    for level in 1..=levels {
        let call = format!("call (y), f{}", level - 1);
        write!(text, ".func (.reg .b32 y) f{level}(.reg .b32 x) {{ .reg .pred p; {call}, (x); {between} {call}, (y); }}").unwrap();
    }
    write!(
        text,
        ".entry k(.param .u64 out) {{ .reg .b64 a; .reg .b32 x; ld.param.u64 a, [out];
        ld.global.u32 x, [a]; call (x), f{levels}, (x); st.global.u32 [a], x; }}"
    )
    .unwrap();
    let (options, target, shape) = Default::default();
    Ok(link(&[&text])?.translate("k", &options, &target, &shape)?.spirv.len())
}

#[test]
fn a_call_tree_that_doubles_at_each_level_stays_small_or_is_refused() {
    for between in [
        "",
        "setp.eq.u32 p, y, 7; @p ret;",
        "bar.sync 0;",
        "fma.rn.f32 y, y, x, y;",
        ".local .u32 a[8]; st.local.u32 a[y], x; ld.local.u32 y, [a];",
    ] {
        for levels in [12, 20, 40] {
            let words = words_for_call_tree(levels, between).unwrap();
            assert!(
                words < 6000 * levels as usize,
                "{words} words for {levels} levels with `{between}`"
            );
        }
        assert_eq!(words_for_call_tree(100, between).unwrap_err().kind(), ErrorKind::TooLarge);
    }
}
