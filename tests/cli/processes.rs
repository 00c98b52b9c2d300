//! What the program does when its readers leave, or it is killed.

use crate::support::{Folder, command_in};

#[test]
fn closed_outputs_leave_the_exit_status_as_it_was() {
    let folder = Folder::with_saxpy();
    folder.write("t.json", r#"{ "colour": 1 }"#);
    for (arguments, status) in [
        ("translate saxpy.ptx --target t.json", 0),
        ("translate absent.ptx", 2),
        ("inspect saxpy.ptx", 0),
        ("extract saxpy.ptx -o out", 0),
        ("run saxpy.toml", 0),
        ("test saxpy.toml", 0),
        ("test saxpy.ptx", 2),
        ("completions bash", 0),
        ("--help", 0),
        ("--no-such-flag", 2),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = command_in(folder.path(""), arguments);
        let ended = command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{arguments}");
    }
}

/// The worker reads its PTX from a named pipe, so the test knows when it runs and when it has ended.
#[cfg(unix)]
#[test]
fn a_worker_ends_when_test_is_killed() {
    use std::io::{ErrorKind, Write};
    use std::time::Duration;

    let folder = Folder::with_saxpy();
    folder.edit("saxpy.toml", "saxpy.ptx", "pipe");
    crate::support::Ran::of(std::process::Command::new("mkfifo").arg(folder.path("pipe"))).exits(0);
    let mut test = command_in(folder.path(""), "test saxpy.toml").spawn().unwrap();
    let (path, (sender, opened)) = (folder.path("pipe"), std::sync::mpsc::channel());
    std::thread::spawn(move || sender.send(std::fs::File::create(path).unwrap()));
    let mut pipe = loop {
        match opened.recv_timeout(Duration::from_millis(50)) {
            Ok(pipe) => break pipe,
            Err(_) => assert_eq!(test.try_wait().unwrap(), None, "no worker opened the pipe"),
        }
    };
    test.kill().unwrap();
    test.wait().unwrap();

    let failure = (0..6000).find_map(|_| {
        std::thread::sleep(Duration::from_millis(10));
        pipe.write_all(b" ").err()
    });
    assert_eq!(failure.expect("the worker still reads").kind(), ErrorKind::BrokenPipe);
}
