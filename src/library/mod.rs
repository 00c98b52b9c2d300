//! The kernels of some input files, as `translate` and `inspect` see them.

mod names;
mod progress;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use ptx2spv_translator::{Error, Module, Problem, Source, Warning, link_groups};
use rayon::prelude::*;

pub use self::names::{Names, argument_types, case_type, demangle};
pub use self::progress::Progress;
use crate::failure::Failure;
use crate::files;
use crate::flags::InputFlags;

/// What to read, and which of its kernels to take.
#[derive(Args, Debug)]
pub struct Selection {
    /// PTX, or a file that holds it: a fatbin, object, library, program, dump or trace; `-` for
    /// standard input
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// Take only this kernel: a mangled name, a demangled one, or a pattern with `*` and `?`
    #[arg(short, long = "kernel", value_name = "KERNEL")]
    pub kernels: Vec<String>,
    #[command(flatten)]
    pub input: InputFlags,
}

pub struct Kernel {
    pub module: Arc<Module>,
    pub name: String,
    /// The name of its module's first unit.
    pub unit: String,
    /// A file stem that is safe, and that no other kernel has, whichever are selected.
    pub stem: String,
}

pub struct Library {
    pub kernels: Vec<Kernel>,
    /// Why each unit that could not be read was refused.
    pub refused_units: Vec<Error>,
}

impl Library {
    /// What NVIDIA's tools would refuse in the kernels.
    pub fn warnings(&self) -> Vec<Warning> {
        self.kernels
            .par_iter()
            .flat_map_iter(|kernel| kernel.module.warnings(&kernel.name))
            .collect()
    }
}

impl Selection {
    pub fn load(&self) -> Result<Library, Failure> {
        let mut units = Vec::new();
        for path in &self.inputs {
            units.extend(files::read_sources(path, self.input.arch)?);
        }
        let mut groups = grouped(units);
        // A parsed unit takes ten times the memory of its text, so only what may be wanted is parsed.
        if let Some(needed) = names::needed_groups(&groups, &self.kernels) {
            groups = groups
                .into_iter()
                .zip(needed)
                .filter_map(|(group, is_needed)| is_needed.then_some(group))
                .collect();
        }
        let mut library = Library::link(groups);
        if library.kernels.is_empty() {
            return Err(match library.refused_units.into_iter().next() {
                Some(error) => error.into(),
                None => Failure::file(&self.inputs[0], "its PTX has no kernel (`.entry`)"),
            });
        }
        if !self.kernels.is_empty() {
            // A unit that was refused matters only if it may hold a kernel that was asked for.
            let refused_units = std::mem::take(&mut library.refused_units);
            library.kernels = names::select(library.kernels, &self.kernels).inspect_err(|_| {
                refused_units.iter().for_each(|error| say!("{error}"));
            })?;
            if self.kernels.iter().any(|wanted| library.kernels.iter().all(|k| k.name != *wanted)) {
                library.refused_units = refused_units;
            }
        }
        Ok(library)
    }
}

/// Units that need each other, with the number of the first.
type Group = (usize, Vec<Source>);

pub fn grouped(units: Vec<Source>) -> Vec<Group> {
    let groups = link_groups(&units);
    let mut units: Vec<_> = units.into_iter().map(Some).collect();
    (groups.iter())
        .map(|group| (group[0], group.iter().filter_map(|&at| units[at].take()).collect()))
        .collect()
}

impl Library {
    fn link(groups: Vec<Group>) -> Self {
        let linked: Vec<_> = (groups.into_par_iter())
            .map(|(first, units)| (first + 1, units[0].name.clone(), Module::link(units)))
            .collect();

        let mut library = Self { kernels: Vec::new(), refused_units: Vec::new() };
        let mut stems = HashSet::new();
        for (number, unit, module) in linked {
            let module = match module {
                Ok(module) => Arc::new(module),
                Err(error) => {
                    library.refused_units.push(error);
                    continue;
                }
            };
            for name in module.kernels() {
                let mut stem = files::safe_stem(name);
                // Some file systems ignore case.
                while !stems.insert(stem.to_lowercase()) {
                    stem = format!("{stem}.{number}");
                }
                let (module, unit) = (module.clone(), unit.clone());
                library.kernels.push(Kernel { module, name: name.to_owned(), unit, stem });
            }
        }
        library
    }
}

/// What a summary counts a refusal under.
fn cause(error: &Error) -> String {
    match error.problem() {
        Problem::Unsupported { what, .. } => format!("`{what}` is not supported"),
        other => other.to_string(),
    }
}

/// Each cause with the errors that have it, the commonest first.
pub fn by_cause<'a>(errors: impl IntoIterator<Item = &'a Error>) -> Vec<(String, Vec<&'a Error>)> {
    let mut causes = std::collections::BTreeMap::<_, Vec<_>>::new();
    for error in errors {
        causes.entry(cause(error)).or_default().push(error);
    }
    let mut causes = Vec::from_iter(causes);
    causes.sort_by_key(|(_, errors)| std::cmp::Reverse(errors.len()));
    causes
}

/// `1 kernel`, `2 kernels`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
