//! What the checks find in a program: each finding when it is first met, and a summary at the exit.

use std::sync::Mutex;

use cuda_api::say;
use ptx2spv_runner::{Findings, append_findings};

use crate::settings::Settings;
use crate::{locked, memory};

/// The exit status of a program that ends well, but in which errors were found. `run` has the same.
const FOUND: i32 = 3;

static ALL: Mutex<Option<Findings>> = Mutex::new(None);

/// `is_shown` says that the caller shows them, as part of a fault.
pub fn add(findings: &Findings, is_shown: bool) {
    for finding in findings.iter() {
        if locked(&ALL).get_or_insert_default().add(finding) && !is_shown {
            say(finding);
        }
    }
}

/// Gives the status to exit with.
pub fn conclude(settings: &Settings, status: i32) -> i32 {
    let (allocations, bytes) = memory::leaked();
    if settings.options.checks.memory && allocations > 0 {
        say(format_args!(
            "note: leak: {bytes} bytes in {allocations} allocations were never freed"
        ));
    }
    let all = locked(&ALL).take().unwrap_or_default();
    if let Some(path) = &settings.findings
        && let Err(error) = append_findings(path, &all)
    {
        say(format_args!("error: cannot write {}: {error}", path.display()));
    }
    for finding in all.iter().filter(|finding| finding.is_error()) {
        let first = &finding.participants[0];
        let line = first.source.clone().unwrap_or_else(|| format!("{}:{}", first.file, first.line));
        say(format_args!("found {} times in all: {line}: {}", finding.count, finding.message));
    }
    if status == 0 && all.has_errors() { FOUND } else { status }
}
