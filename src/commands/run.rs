//! `run`: one case.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use crate::array::Array;
use crate::case::Case;
use crate::execute::Outcome;
use crate::failure::{Exit, Failure};
use crate::flags::RunFlags;
use crate::{compare, files, npy, picture};

const EXAMPLES: &str = "\
Examples:
  ptx2spv run saxpy.toml                                  show the start and end of each result
  ptx2spv run saxpy.toml --out results                    write results/NAME.npy
  ptx2spv run saxpy.toml --check                          find accesses out of bounds
  ptx2spv run saxpy.toml --check=all                      also races, uninitialized reads and bad syncs
  ptx2spv run saxpy.toml --repeat 5 --report times.json   time the launches";

/// Runs a case, and compares its results if it expects any
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The case file
    case: PathBuf,
    /// Write each buffer, variable and image to DIR/NAME.npy, and each 2-D image to DIR/NAME.png; print only what kernels print
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run the launches N times, each from the initial memory
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZero<u32>,
    /// Write the device's time on each launch as JSON, after one untimed run
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    arguments.flags.translation.start_findings()?;
    let mut case = Case::load(&arguments.case)?;
    let mut session = crate::execute::open(&case, &arguments.flags)?;
    if arguments.report.is_some() {
        session.run(&case)?;
    }
    let runs = (0..arguments.repeat.get()).map(|_| session.run(&case));
    let (runs, device) = (runs.collect::<Result<Vec<_>, _>>()?, session.device_name());
    // No more than two of a buffer's first contents, its memory, its result and its expectation exist at once.
    case.memory.objects.iter_mut().for_each(|object| object.initial.bytes = Vec::new());
    let outcome = session.outcome(&case)?;
    drop(session);
    outcome.tell_findings(&arguments.flags)?;
    case.read_expected(&outcome.addresses)?;
    files::print(&outcome.printed)?;

    let verdict = compare::judge(&case, &outcome, arguments.out.as_deref());
    if verdict.as_ref().is_err_and(|failure| failure.exit != Exit::Differs) {
        return verdict;
    }
    match &arguments.out {
        Some(folder) => write_results(folder, &case, &outcome)?,
        None => files::print(view(&case, &outcome, verdict.is_ok()))?,
    }
    if let Some(path) = &arguments.report {
        files::write(path, report(&device, &case, &runs))?;
    }
    verdict
}

fn write_results(folder: &Path, case: &Case, outcome: &Outcome) -> Result<(), Failure> {
    let names = case.memory.objects.iter().map(|object| &*object.name);
    let stems = files::distinct_stems(names, std::env::consts::OS);
    for ((object, result), stem) in case.memory.objects.iter().zip(&outcome.results).zip(stems) {
        let path = |extension| folder.join(format!("{stem}.{extension}"));
        npy::write(&path("npy"), result)?;
        if let Some(frame) = object.frame() {
            files::write(&path("png"), picture::encode(frame, result))?;
        }
    }
    Ok(())
}

/// A line for each object, and one for the verdict if it is good.
fn view(case: &Case, outcome: &Outcome, is_right: bool) -> String {
    let mut text = String::new();
    if !outcome.printed.is_empty() && !outcome.printed.ends_with('\n') {
        text.push('\n');
    }
    for (object, result) in case.memory.objects.iter().zip(&outcome.results) {
        text +=
            &format!("{}: {}[{}] = [{}]\n", object.name, result.ty, result.len(), abridged(result));
    }
    if is_right && case.expects_anything() {
        text += "The results are as expected.\n";
    }
    text
}

fn abridged(array: &Array) -> String {
    const FIRST: usize = 6;
    const LAST: usize = 2;
    let hidden = array.len().saturating_sub(FIRST + LAST);
    let show = |bits| array.ty.show(bits);
    let first = array.bits().take(FIRST).map(show);
    let last = array.bits().skip(FIRST + hidden).map(show);
    first.chain((hidden > 0).then(|| "...".into())).chain(last).collect::<Vec<_>>().join(", ")
}

fn report(device: &str, case: &Case, runs: &[Vec<Duration>]) -> String {
    let launches = case.launches.iter().enumerate().map(|(number, launch)| {
        let times = runs.iter().filter_map(|run| run.get(number));
        json!({ "kernel": launch.kernel, "milliseconds": Vec::from_iter(times.map(|time| time.as_secs_f64() * 1e3)) })
    });
    format!("{:#}\n", json!({ "device": device, "launches": Vec::from_iter(launches) }))
}
