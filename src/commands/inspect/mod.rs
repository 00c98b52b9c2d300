//! `inspect`: what kernels an input has, what they take and need, and what is unsupported.

mod case;
mod report;
mod text;

use rayon::prelude::*;

use self::report::{Inspection, Report};
use crate::failure::Failure;
use crate::files;
use crate::flags::TranslationFlags;
use crate::library::{Progress, Selection};

/// Kernels that a message names when one was wanted.
const SHOWN_MATCHES: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ptx2spv inspect libkernels.so                          list the kernels
  ptx2spv inspect libkernels.so -k 'softmax*' --json     some of them, for a program to read
  ptx2spv inspect saxpy.ptx --case saxpy > saxpy.toml    start a case file")]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print a case file for this kernel, to be filled in and run
    #[arg(long, value_name = "KERNEL", conflicts_with_all = ["json", "kernels"])]
    case: Option<String>,
    #[command(flatten)]
    translation: TranslationFlags,
}

pub fn execute(mut arguments: Arguments) -> Result<(), Failure> {
    let options = arguments.translation.options();
    let target = arguments.translation.target()?.unwrap_or_default();
    arguments.selection.kernels.extend(arguments.case.clone());
    let mut library = arguments.selection.load()?;
    arguments.translation.warn(library.warnings())?;
    if let Some(wanted) = &arguments.case {
        // A case names its kernel, so a name that recurs in several units is one choice.
        let mut seen = std::collections::HashSet::new();
        library.kernels.retain(|kernel| seen.insert(kernel.name.clone()));
        let [kernel] = &library.kernels[..] else {
            let names = library.kernels.iter().take(SHOWN_MATCHES).map(|kernel| &kernel.name[..]);
            let (count, names) = (library.kernels.len(), names.collect::<Vec<_>>().join("\n  "));
            return Err(Failure::input(format!(
                "{count} kernels match `{wanted}`, such as:\n  {names}"
            )));
        };
        let report = Report::new(kernel, &options, &target);
        for refusal in &report.unsupported {
            say!("warning: the case will not run: {}", refusal.message);
        }
        return files::print(case::template(&report, &arguments.selection.inputs));
    }

    let progress = Progress::new(library.kernels.len());
    let reports = library.kernels.par_iter().map(|kernel| Report::new(kernel, &options, &target));
    let inspection = Inspection {
        kernels: reports.inspect(|_| progress.advance()).collect(),
        refused_units: library.refused_units.iter().map(ToString::to_string).collect(),
    };
    if arguments.json {
        files::print(serde_json::to_string_pretty(&inspection).map_err(Failure::input)? + "\n")
    } else {
        files::print(inspection.to_string())
    }
}
