//! `test`: verdicts, shards, JUnit and blessing.

use crate::support::Folder;

/// A folder whose `cases` are right, wrong and right.
fn three_cases() -> Folder {
    let folder = Folder::with_saxpy();
    let case = folder.text("saxpy.toml").replace("saxpy.ptx", "../saxpy.ptx");
    folder.write("cases/a.toml", &case);
    folder.write("cases/b.toml", case.replace("10.5", "-10.5"));
    folder.write("cases/c&d.toml", &case);
    folder
}

#[test]
fn prints_a_line_for_each_case_in_order() {
    let expected = "\
ok    cases/a.toml
FAIL  cases/b.toml
      cases/b.toml: error: `y`: 1 of 6 elements differ
        [4] got 10.5, wanted -10.5 (2186280960 ulp)
ok    cases/c&d.toml
2 passed, 1 failed
";
    assert_eq!(three_cases().run("test cases --jobs 3").exits(1).stdout, expected);
}

#[test]
fn shards_share_the_cases_out() {
    let folder = three_cases();
    folder
        .run("test cases --shard 1/2")
        .exits(0)
        .prints("ok    cases/a.toml\nok    cases/c&d.toml\n2 passed");
    folder.run("test cases --shard 2/2").exits(1).prints("0 passed, 1 failed");
    folder.run("test cases --shard 3/2").exits(2);
}

#[test]
fn junit_tells_failures_from_errors() {
    let folder = three_cases();
    folder.write("cases/e.toml", "ptx = <");
    folder.run("test cases --junit junit.xml").exits(2);
    let xml = folder.text("junit.xml");
    for piece in [
        r#"tests="4" failures="1" errors="1""#,
        r#"name="c&amp;d""#,
        "<failure message=\"cases/b.toml",
        "ptx = &lt;\n  |       ^</error>",
    ] {
        assert!(xml.contains(piece), "no {piece} in {xml}");
    }
}

#[test]
fn a_folder_without_cases_is_an_error() {
    let folder = Folder::new();
    folder.run("test .").exits(2).says("no .toml file");
    folder.run("test absent").exits(2).says("absent");
}

#[test]
fn goes_on_past_a_kernel_that_never_ends() {
    let folder = Folder::with_kernel("", "again: red.global.add.u32 [%data], 1; bra again;");
    folder.write("saxpy.ptx", Folder::with_saxpy().read("saxpy.ptx"));
    folder.write("saxpy.toml", Folder::with_saxpy().read("saxpy.toml"));
    folder
        .run("test . --timeout 5 --jobs 1")
        .exits(3)
        .prints("timed out")
        .prints("ok    ./saxpy.toml");
}

#[test]
fn blessing_changes_only_the_values_that_differ() {
    let folder = three_cases();
    folder
        .run("test cases --bless")
        .exits(0)
        .prints("ok    cases/a.toml\nok    cases/b.toml (blessed)");
    assert_eq!(folder.text("cases/b.toml"), folder.text("cases/a.toml"));
}

#[test]
fn warnings_about_the_target_are_given_once() {
    let folder = three_cases();
    folder.write("t.json", r#"{ "colour": 1 }"#);
    let ran = folder.run("test cases --target t.json").exits(1);
    assert_eq!((ran.stderr + &ran.stdout).matches("`colour` is ignored").count(), 1);
}
