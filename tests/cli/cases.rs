//! Case files: the ways of writing one, and the ways of getting it wrong.

use crate::support::{Folder, npy};

#[test]
fn a_case_as_windows_saves_it_gives_the_same_result() {
    let folder = Folder::with_saxpy();
    let clean = folder.run("run saxpy.toml").exits(0).stdout;
    folder.write("kernels/saxpy.ptx", folder.read("saxpy.ptx"));
    let text = folder
        .text("saxpy.toml")
        .replace("\"saxpy.ptx\"", r"'kernels\saxpy.ptx'")
        .replace('\n', "\r\n");
    let marked = format!("\u{feff}{text}");
    for bytes in [
        text.into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.into_bytes(),
    ] {
        folder.write("saxpy.toml", bytes);
        assert_eq!(folder.run("run saxpy.toml").exits(0).stdout, clean);
    }
}

#[test]
fn data_can_come_from_raw_bits_and_from_files() {
    let folder = Folder::with_saxpy();
    folder.run("run saxpy.toml --out first").exits(0);
    folder.write("x.bin", [1f32, 2.0, 3.0, 4.0, 5.0, 6.0].map(f32::to_le_bytes).concat());
    folder.edit("saxpy.toml", "values = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]", "file = 'x.bin'");
    folder.edit("saxpy.toml", "values = [2.5, 4.5, 6.5, 8.5, 10.5, 0.5]", "file = 'first/y.npy'");
    folder.edit("saxpy.toml", "fill = 0.5", "fill = '0x3f000000'");
    folder.run("run saxpy.toml").exits(0).prints("y: f32[6] = [2.5, 4.5, 6.5, 8.5, 10.5, 0.5]");
}

#[test]
fn each_mistake_is_named_at_its_line() {
    let mistakes = [
        ("grid = 1", "gird = 1", "15:1", "there is no key `gird`; the nearest is `grid`"),
        ("grid = 1", "grid = [1, 1, 1, 1]", "15:8", "one to three numbers"),
        ("grid = 1", "grid = -1", "15:8", "-1 is out of range"),
        ("grid = 1", "grid =\u{a0}1", "15:7", "U+00A0"),
        ("= \"saxpy\"", "=\u{a0}\"saxpy\"", "14:9", "U+00A0"),
        ("grid = 1", "grid = 0", "14:10", "at least 1"),
        ("block = 32", "block = [64, 32]", "14:10", "at most 1024 threads, not 2048"),
        ("\"saxpy\"", "saxpy", "14:10", "14 | kernel = saxpy"),
        ("\"saxpy\"", "'Saxpi'", "14:10", "there is no kernel `Saxpi`; the nearest is `saxpy`"),
        (
            "{ buffer = \"x\" }",
            "{ buffer = 'xs' }",
            "17:48",
            "there is no buffer `xs`; the nearest is `x`",
        ),
        ("{ u32 = 5 }, ", "", "14:10", "takes 4 arguments, but the launch has 3"),
        ("{ u32 = 5 }", "{ u64 = 5 }", "14:10", "for `n`: it has 8 bytes, but the parameter has 4"),
        ("{ u32 = 5 }", "{ u32 = -5 }", "17:17", "does not fit u32"),
        ("{ u32 = 5 }", "{ u32 = 5, s32 = 5 }", "17:9", "one value"),
        ("count = 6", "count = 6000000000", "10:9", "past the limit"),
        ("count = 6", "count = 6\nvalues = [1]", "10:9", "not both"),
        ("count = 6", "count = 6\npointers = [{ at = 20, buffer = 'x' }]", "11:13", "do not fit"),
        (", 0.5]", "]", "20:10", "`y` has 6 elements, but 5 are expected"),
        ("[buffers.x]", "[variables.x]", "4:12", "there is no variable `x`"),
        ("\"f32\"", "'float8_e5m2'", "5:8", "as `u8`"),
        ("\"f32\"", "'bool'", "6:16", "does not fit bool"),
        ("\"f32\"", "'f32'\nuninitialized = true", "6:17", "with a `count`"),
        ("ptx =", "version = 2\nnew_key = 0\nptx =", "2:11", "version 1, and no newer"),
    ];
    for (right, wrong, place, cause) in mistakes {
        let folder = Folder::with_saxpy();
        folder.edit("saxpy.toml", right, wrong);
        folder
            .run("run saxpy.toml --out results")
            .exits(2)
            .says(&format!("saxpy.toml:{place}: error: "))
            .says(cause);
        assert!(folder.list("results").is_empty());
    }
}

#[test]
fn an_array_of_another_type_is_refused() {
    let folder = Folder::with_saxpy();
    folder.run("run saxpy.toml --out .").exits(0);
    folder.edit(
        "saxpy.toml",
        "[[launch]]",
        "[buffers.z]\ntype = 'f64'\nfile = 'x.npy'\n[[launch]]",
    );
    folder.run("run saxpy.toml").exits(2).says("x.npy: it holds f32, not f64");
}

#[test]
fn a_block_must_keep_to_the_kernel_s_directives() {
    for (directive, message) in
        [(".maxntid 16", "`.maxntid` allows 16"), (".reqntid 64", "`.reqntid` is [64, 1, 1]")]
    {
        let folder = Folder::with_saxpy();
        folder.edit("saxpy.ptx", ".u64 y)", &format!(".u64 y) {directive}"));
        folder.run("run saxpy.toml").exits(2).says(message);
    }
}

#[test]
fn types_may_have_numpy_s_names() {
    let folder = Folder::with_saxpy();
    folder.edit("saxpy.toml", "f32", "float32");
    folder.edit("saxpy.toml", "u32", "i32");
    folder.edit("saxpy.toml", "count = 6", "count = 6\nuninitialized = true");
    let more = "[buffers]\n\
        a = { type = 'bool', values = [true, false, 1] }\n\
        b = { type = 'bfloat16', values = [1.5] }\n\
        c = { type = 'int8', values = [-1] }\n[[launch]]";
    folder.edit("saxpy.toml", "[[launch]]", more);
    folder
        .run("run saxpy.toml")
        .exits(0)
        .prints("a: bool[3] = [true, false, true]\nb: bf16[1] = [1.5]\nc: s8[1] = [-1]\n");
}

/// The headers and bytes are those that NumPy saves for 1, 0 and -1 of each type.
#[test]
fn boolean_and_ml_dtypes_arrays_are_read() {
    let bfloat16: &[u8] = b"\x80\x3f\x00\x00\x80\xbf";
    for (descr, data, ty, outcome) in [
        ("|b1", &b"\x01\x00\x01"[..], "bool", Ok("[true, false, true]")),
        ("|b1", b"\x01\x00\x01", "u8", Ok("[1, 0, 1]")),
        ("<V2", bfloat16, "bf16", Ok("[1.0, 0.0, -1.0]")),
        ("<V2", bfloat16, "f16", Err("read as bf16 or u16, not f16")),
        ("<V1", b"\x38\x00\xb8", "u8", Ok("[56, 0, 184]")),
        ("<f1", b"\x3c\x00\xbc", "u8", Ok("[60, 0, 188]")),
        ("<V1", b"\x01\x00\x0f", "s8", Err("read as u8, not s8")),
    ] {
        let folder = Folder::with_saxpy();
        folder.write("z.npy", npy(descr, "(3,)", data));
        let buffer = format!("[buffers.z]\ntype = '{ty}'\nfile = 'z.npy'\n[[launch]]");
        folder.edit("saxpy.toml", "[[launch]]", &buffer);
        let ran = folder.run("run saxpy.toml");
        match outcome {
            Ok(elements) => ran.exits(0).prints(&format!("z: {ty}[3] = {elements}")),
            Err(cause) => ran.exits(2).says(cause),
        };
    }
}
