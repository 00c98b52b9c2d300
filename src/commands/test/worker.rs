//! The process that runs one case: how it is started, what it does, and when it ends.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use super::{Arguments, Verdict, bless};
use crate::case::Case;
use crate::execute;
use crate::failure::{Exit, Failure};
use crate::{Invocation, compare};

/// Runs one case in a new process, which gets the same arguments as this one.
pub(super) fn run_apart<'a>(path: &'a Path, invocation: &Invocation) -> Verdict<'a> {
    let started = Instant::now();
    let mut worker = std::ffi::OsString::from("--worker=");
    worker.push(path);
    let ended = (invocation.again().arg("test").arg(worker))
        .arg(format!("--parent={}", std::process::id()))
        .args(&invocation.arguments[1..])
        .stdin(Stdio::null())
        .output();
    // Some drivers write to standard error in every process, which is not worth repeating.
    let warnings = ended.as_ref().ok().filter(|ended| ended.status.success());
    let warnings = warnings
        .map(|ended| text(&ended.stderr))
        .filter(|said| said.contains("warning: ") || said.contains("note: "));
    let result = ended
        .map_err(|error| Failure::file(path, format!("cannot start a process for it: {error}")))
        .and_then(|ended| {
            let exits = [Exit::Differs, Exit::BadInput, Exit::Kernel, Exit::Device];
            match exits.into_iter().find(|&exit| ended.status.code() == Some(exit as i32)) {
                _ if ended.status.success() => Ok(text(&ended.stdout)),
                Some(exit) => Err(Failure { exit, message: text(&ended.stderr) }),
                None => Err(Failure::new(
                    Exit::Kernel,
                    format!("the run crashed ({})\n{}", ended.status, text(&ended.stderr))
                        .trim_end(),
                )),
            }
        });
    Verdict { path, time: started.elapsed(), result, warnings }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}

/// Runs one case in this process, and gives a remark on it.
pub(super) fn run_here(path: &Path, arguments: &Arguments) -> Result<&'static str, Failure> {
    #[cfg(unix)]
    arguments.parent.into_iter().for_each(end_with);
    let mut case = Case::load(path)?;
    let mut session = execute::open(&case, &arguments.flags)?;
    session.run(&case)?;
    if !arguments.bless {
        case.memory.objects.iter_mut().for_each(|object| object.initial.bytes = Vec::new());
    }
    let outcome = session.outcome(&case)?;
    drop(session);
    outcome.tell_findings(&arguments.flags)?;
    case.read_expected(&outcome.addresses)?;
    if arguments.bless
        && outcome.fault.is_none()
        && case.fault.is_none()
        && bless::record(&case, &outcome)?
    {
        return Ok("blessed");
    }
    compare::judge(&case, &outcome, None)?;
    Ok(if case.expects_anything() { "" } else { "it expects nothing" })
}

/// Ends this process once `parent` has ended, however that came about. A handler in the parent
/// could not do so, since none runs for `SIGKILL`.
#[cfg(unix)]
fn end_with(parent: u32) {
    std::thread::spawn(move || {
        // An orphan is given a new parent.
        while std::os::unix::process::parent_id() == parent {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        Failure::new(Exit::Kernel, "`test` has ended").exit()
    });
}
