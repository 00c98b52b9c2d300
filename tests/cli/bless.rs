//! `test --bless`: what it writes, and what it leaves alone.

use crate::support::Folder;

const RIGHT: &str = "[2.5, 4.5, 6.5, 8.5, 10.5, 0.5]";

#[test]
fn blessing_a_new_case_expects_what_the_launch_changed() {
    let folder = Folder::with_saxpy();
    let whole = folder.text("saxpy.toml");
    let bare = whole.split("\n[expect").next().unwrap();
    folder.write("saxpy.toml", bare);
    folder.write("long.toml", bare.replace("count = 6", "count = 100"));
    folder.run("test .").exits(0).prints("it expects nothing");

    folder.run("test . --bless").exits(0);
    assert_eq!(folder.text("saxpy.toml"), whole);
    assert!(folder.text("long.toml").ends_with("[expect.y]\nfile = \"long.y.expected.npy\"\n"));
    folder.run("run long.toml").exits(0).prints("as expected");
}

#[test]
fn comments_and_spellings_inside_a_list_stay() {
    for (old, new) in [
        (
            "[ # first\n  25e-1, 0, 6.5, # row one\n  # row two\n  8.5, 0, '0x3f000000' # last\n] # after",
            "[ # first\n  25e-1, 4.5, 6.5, # row one\n  # row two\n  8.5, 10.5, '0x3f000000' # last\n] # after",
        ),
        ("[2.5, 4.5, 6.5, 8.5, # short\n]", "[2.5, 4.5, 6.5, 8.5, # short\n    10.5,\n    0.5,\n]"),
        (
            "[2.5, 4.5, 6.5, 8.5, 10.5, 0.5, # long\n7, 8]",
            "[2.5, 4.5, 6.5, 8.5, 10.5, 0.5 # long\n]",
        ),
        ("[] # empty", "[2.5, 4.5, 6.5, 8.5, 10.5, 0.5] # empty"),
        ("'later' # no list", "[2.5, 4.5, 6.5, 8.5, 10.5, 0.5] # no list"),
    ] {
        for line_end in ["\n", "\r\n"] {
            let folder = Folder::with_saxpy();
            let whole = folder.text("saxpy.toml");
            let with = |list| whole.replace(RIGHT, list).replace('\n', line_end);
            folder.write("saxpy.toml", with(old));
            folder.run("test saxpy.toml --bless").exits(0).prints("blessed");
            assert_eq!(folder.text("saxpy.toml"), with(new));
        }
    }
}

#[test]
fn printed_lines_that_are_right_keep_their_comments() {
    let folder = Folder::with_saxpy();
    folder.edit("saxpy.toml", "ptx =", "stdout = [\n  # one\n  'a', # two\n]\nptx =");
    folder.run("test saxpy.toml --bless").exits(0).prints("blessed");
    let text = folder.text("saxpy.toml");
    assert!(text.contains("# one") && text.contains("# two") && !text.contains("'a'"), "{text}");
    folder.run("run saxpy.toml").exits(0);
}

#[test]
fn an_empty_table_of_expectations_is_filled() {
    let folder = Folder::with_saxpy();
    let whole = folder.text("saxpy.toml");
    let bare = whole.split("\n[expect").next().unwrap();
    folder.write("inline.toml", format!("expect = {{}} # later\n{bare}"));
    folder.write("heading.toml", format!("{bare}\n[expect] # later\n"));
    folder.run("test . --bless").exits(0);
    for case in ["inline.toml", "heading.toml"] {
        assert!(folder.text(case).contains(RIGHT) && folder.text(case).contains("# later"));
        folder.run(&format!("run {case}")).exits(0).prints("as expected");
    }
}

#[test]
fn a_case_in_an_unknown_encoding_is_not_rewritten() {
    let folder = Folder::with_saxpy();
    folder.edit("saxpy.toml", RIGHT, "[]");
    let latin = [b"# caf\xe9\n", &folder.read("saxpy.toml")[..]].concat();
    folder.write("saxpy.toml", &latin);
    folder.run("test saxpy.toml --bless").exits(2).prints("save it as UTF-8");
    assert_eq!(folder.read("saxpy.toml"), latin);
}

#[cfg(unix)]
#[test]
fn symbolic_links_stay_links() {
    let folder = Folder::with_saxpy();
    folder.edit("saxpy.toml", &format!("values = {RIGHT}"), "file = 'old.npy'");
    let links = [("link.toml", "saxpy.toml"), ("link.y.expected.npy", "golden.npy")];
    for (link, file) in links {
        std::os::unix::fs::symlink(file, folder.path(link)).unwrap();
    }
    folder.run("test link.toml --bless").exits(0).prints("blessed");
    assert!(links.iter().all(|(link, _)| folder.path(link).is_symlink()));
    folder.run("run saxpy.toml").exits(0).prints("as expected");
}
