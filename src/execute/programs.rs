//! Finds the module that holds each of a case's kernels.

use ptx2spv_runner::{Program, Source};

use crate::case::{Case, Launch, Ptx};
use crate::failure::Failure;
use crate::{files, library};

/// The programs that a case launches.
pub struct Programs {
    pub all: Vec<Program>,
    /// The units of each, if they were asked for.
    pub sources: Vec<Vec<Source>>,
    /// For each launch, the number of its program.
    pub of_launch: Vec<usize>,
    /// Whether it is worth keeping room for `malloc`.
    pub may_call_malloc: bool,
}

impl Programs {
    pub fn read(case: &Case, arch: Option<u32>, keeps_sources: bool) -> Result<Self, Failure> {
        // Each group of sources is linked only if it may hold a kernel that is launched.
        let groups: Vec<Vec<Source>> = match &case.ptx {
            Ptx::Units(path) => library::grouped(files::read_sources(path, arch)?)
                .into_iter()
                .map(|(_, units)| units)
                .collect(),
            Ptx::Linked(paths) => {
                let files = paths.iter().map(|path| files::read_sources(path, arch));
                vec![files.collect::<Result<Vec<_>, _>>()?.concat()]
            }
        };
        let may_call_malloc = groups.iter().flatten().any(|source| source.text.contains("malloc"));
        let mut programs =
            Self { all: Vec::new(), sources: Vec::new(), of_launch: Vec::new(), may_call_malloc };
        for launch in &case.launches {
            let number = programs
                .all
                .iter()
                .position(|program| holds(program, launch))
                .unwrap_or(programs.all.len());
            if number == programs.all.len() {
                let (program, sources) = find(&groups, launch)?;
                programs.all.push(program);
                programs.sources.extend(keeps_sources.then(|| sources.to_vec()));
            }
            programs.of_launch.push(number);
        }
        Ok(programs)
    }
}

fn holds(program: &Program, launch: &Launch) -> bool {
    program.parsed().kernels().any(|kernel| kernel == launch.kernel)
}

fn find<'a>(
    groups: &'a [Vec<Source>],
    launch: &Launch,
) -> Result<(Program, &'a [Source]), Failure> {
    let mentions_it =
        |group: &&Vec<Source>| group.iter().any(|source| source.text.contains(&launch.kernel));
    let (likely, others): (Vec<_>, Vec<_>) = groups.iter().partition(mentions_it);
    let (mut kernels, mut first_error) = (Vec::new(), None);
    for group in likely.into_iter().chain(others) {
        match Program::link(group.clone()) {
            Ok(program) if holds(&program, launch) => return Ok((program, group)),
            Ok(program) => kernels.extend(program.parsed().kernels().map(str::to_owned)),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    let unknown =
        || launch.place.unknown("kernel", &launch.kernel, kernels.iter().map(String::as_str));
    Err(first_error.map_or_else(unknown, Failure::from))
}
