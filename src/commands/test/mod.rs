//! `test`: many cases.
//!
//! Each runs in a process of its own. Only so can a kernel that never ends be stopped, and one
//! that crashes the driver be survived.

mod bless;
mod junit;
mod lists;
mod worker;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use walkdir::WalkDir;

use crate::Invocation;
use crate::execute::check_device;
use crate::failure::{Exit, Failure};
use crate::files;
use crate::flags::RunFlags;

const EXAMPLES: &str = "\
Examples:
  ptx2spv test cases                                    run every .toml file under cases
  ptx2spv test cases/new.toml --bless                   record its results as the expected ones
  ptx2spv test cases --shard 2/8 --junit results.xml    one of eight jobs in CI";

/// Runs every case under the paths, and compares the results
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Case files, and folders to search for .toml files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Record the results that differ, or all of a case that expects none, as the expected ones
    #[arg(long)]
    bless: bool,
    /// Write the verdicts as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Run only the Kth of N shares of the cases
    #[arg(long, value_name = "K/N", value_parser = parse_shard)]
    shard: Option<(usize, usize)>,
    /// Cases to run at once [default: the number of cores, or 1 on a GPU]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Be the process that runs this case
    #[arg(long, hide = true)]
    worker: Option<PathBuf>,
    /// End when the process with this id has
    #[arg(long, hide = true)]
    parent: Option<u32>,
    #[command(flatten)]
    flags: RunFlags,
}

fn parse_shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text
        .split_once('/')
        .and_then(|(shard, shards)| shard.parse().ok().zip(shards.parse().ok()));
    numbers
        .filter(|&(shard, shards)| (1..=shards).contains(&shard))
        .ok_or("write it like 2/8, counting from 1")
}

/// Runs one case in a process of its own, as `invocation` would.
pub fn run_one(path: &Path, invocation: &Invocation) -> Result<(), Failure> {
    worker::run_apart(path, invocation).result.map(drop)
}

/// How one case went.
struct Verdict<'a> {
    path: &'a Path,
    time: Duration,
    /// A remark on a case that passed, or why it did not.
    result: Result<String, Failure>,
    /// The warnings of a case that passed. Those of another are part of its failure.
    warnings: Option<String>,
}

pub fn execute(mut arguments: Arguments, invocation: &Invocation) -> Result<(), Failure> {
    if let Some(path) = &arguments.worker {
        arguments.flags.translation.has_warned = true;
        return files::print(worker::run_here(path, &arguments)?);
    }
    let (shard, shards) = arguments.shard.unwrap_or((1, 1));
    let paths: Vec<PathBuf> =
        find_cases(&arguments.paths)?.into_iter().skip(shard - 1).step_by(shards).collect();
    // What every case would trip on is said once. This also probes the device once for all.
    arguments.flags.translation.target()?;
    arguments.flags.translation.start_findings()?;
    let is_gpu = check_device(&arguments.flags)?;

    // The reset of a GPU would fail the cases that run beside its cause.
    let cores = std::thread::available_parallelism().ok().filter(|_| !is_gpu);
    let jobs = arguments.jobs.or(cores).map_or(1, NonZero::get);
    let verdicts = run_all(&paths, jobs, invocation)?;
    if let Some(path) = &arguments.junit {
        files::write(path, junit::report(&verdicts))?;
    }
    let exits: Vec<Exit> =
        verdicts.iter().filter_map(|verdict| Some(verdict.result.as_ref().err()?.exit)).collect();
    files::print(format!("{} passed, {} failed\n", verdicts.len() - exits.len(), exits.len()))?;
    match exits.iter().max() {
        Some(&exit) => {
            Err(Failure::new(exit, format!("{} of {} cases failed", exits.len(), verdicts.len())))
        }
        None => Ok(()),
    }
}

/// The case files, sorted, so that every shard sees the same list.
fn find_cases(roots: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let mut cases = Vec::new();
    for root in roots {
        let before = cases.len();
        for entry in WalkDir::new(root).follow_links(true) {
            let entry = entry.map_err(|error| Failure::file(root, error))?;
            let is_toml = entry
                .path()
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
            if entry.file_type().is_file() && (is_toml || entry.depth() == 0) {
                cases.push(entry.into_path());
            }
        }
        if cases.len() == before {
            return Err(Failure::file(root, "it holds no .toml file"));
        }
    }
    cases.sort();
    cases.dedup();
    Ok(cases)
}

/// Runs the cases, and prints each verdict as soon as all those before it are known.
fn run_all<'a>(
    paths: &'a [PathBuf],
    jobs: usize,
    invocation: &Invocation,
) -> Result<Vec<Verdict<'a>>, Failure> {
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let (sender, finished) = mpsc::channel();
        for sender in vec![sender; jobs.min(paths.len())] {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let mut work = numbers.map_while(|number| Some((number, paths.get(number)?)));
            scope.spawn(move || {
                work.try_for_each(|(number, path)| {
                    sender.send((number, worker::run_apart(path, invocation))).ok()
                })
            });
        }
        let (mut verdicts, mut early) = (Vec::new(), BTreeMap::new());
        for (number, verdict) in finished {
            early.insert(number, verdict);
            while let Some(verdict) = early.remove(&verdicts.len()) {
                files::print(line(&verdict))?;
                verdict.warnings.iter().for_each(|warnings| say!("{warnings}"));
                verdicts.push(verdict);
            }
        }
        Ok(verdicts)
    })
}

fn line(Verdict { path, result, .. }: &Verdict) -> String {
    match result {
        Ok(remark) if remark.is_empty() => format!("ok    {}\n", path.display()),
        Ok(remark) => format!("ok    {} ({remark})\n", path.display()),
        Err(failure) => format!(
            "FAIL  {}\n      {}\n",
            path.display(),
            failure.message.replace('\n', "\n      ")
        ),
    }
}
