//! `exec --record`: saves each launch as a case file that expects what the launch did.

mod arguments;
mod case;
mod folder;
mod images;
mod memory;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use cuda_api::say;
use ptx2spv_runner::{Batch, Error, Printed};
use wildmatch::WildMatch;

use self::case::Case;
use self::folder::Folder;
use crate::images::Reachable;
use crate::launch::KernelLaunch;
use crate::locked;
use crate::memory::Table;
use crate::settings::parsed;

/// Why a launch cannot be recorded.
type Obstacle = Box<dyn std::error::Error>;

pub struct Recorder {
    folder: Folder,
    /// Patterns for the kernels' names. Without any, all are recorded.
    patterns: Vec<WildMatch>,
    /// The most launches in all, and of one kernel.
    limits: [u64; 2],
    /// How many have been taken in all, and of each kernel.
    counts: Mutex<(u64, HashMap<String, u64>)>,
    turn: Mutex<()>,
}

/// A launch that is to be recorded, with the allocations that it could reach when it was made.
pub struct Recording {
    recorder: &'static Recorder,
    allocations: Table,
}

impl Recorder {
    pub fn from_environment() -> Result<Option<Self>, String> {
        let Some(path) = parsed::<PathBuf>("RECORD")? else { return Ok(None) };
        let patterns = parsed::<String>("RECORD_KERNEL")?.unwrap_or_default();
        Ok(Some(Self {
            folder: Folder::open(&path)
                .map_err(|error| format!("cannot record in {}: {error}", path.display()))?,
            patterns: patterns.split_terminator(',').map(WildMatch::new).collect(),
            limits: [parsed("RECORD_LIMIT")?, parsed("RECORD_EACH")?]
                .map(|limit| limit.unwrap_or(u64::MAX)),
            counts: Mutex::default(),
            turn: Mutex::default(),
        }))
    }

    /// Does work while no other stream does, so that a recording holds the effects of its own launch alone.
    pub fn alone(
        &self,
        batch: &mut Batch,
        work: impl FnOnce(&mut Batch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let _turn = locked(&self.turn);
        work(batch).and_then(|()| batch.finish())
    }

    pub fn wanted(&'static self, launch: &KernelLaunch) -> Option<Recording> {
        let name = &launch.function.entry.name;
        let matches =
            |pattern: &WildMatch| pattern.matches(name) || pattern.matches(&plain_name(name));
        if !self.patterns.is_empty() && !self.patterns.iter().any(matches) {
            return None;
        }
        let (all, each) = &mut *locked(&self.counts);
        let own = each.entry(name.clone()).or_default();
        (*all < self.limits[0] && *own < self.limits[1]).then(|| {
            (*all, *own) = (*all + 1, *own + 1);
            Recording { recorder: self, allocations: crate::memory::snapshot() }
        })
    }
}

/// A kernel's name in its source, without namespaces, template arguments or parameters.
fn plain_name(name: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let demangled = cpp_demangle::Symbol::new(name)
        .ok()
        .and_then(|symbol| symbol.demangle_with_options(&options).ok());
    let whole = demangled.as_deref().unwrap_or(name);
    whole.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(whole).to_owned()
}

impl Recording {
    /// Runs the launch, and saves it. The program goes on even if that cannot be done.
    pub fn take(
        self,
        batch: &mut Batch,
        launch: &KernelLaunch,
        views: &Reachable,
        run: impl FnOnce(&mut Batch) -> Result<Printed, Error>,
    ) -> Result<Printed, Error> {
        let name = &launch.function.entry.name;
        batch.finish()?;
        let case = Case::before(&self.recorder.folder, &self.allocations, launch, views);
        let outcome = run(batch).and_then(|printed| batch.finish().map(|()| printed));
        if let Err(obstacle) = case.and_then(|case| case.save(&plain_name(name), &outcome)) {
            say(format_args!("warning: a launch of `{name}` was not recorded: {obstacle}"));
        }
        outcome
    }
}
