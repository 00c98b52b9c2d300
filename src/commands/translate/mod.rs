//! `translate`: writes each kernel as a SPIR-V module and a manifest.

mod case;
mod launch;

use std::path::PathBuf;
use std::sync::Arc;

use clap::ValueEnum;
use ptx2spv_translator::manifest::{self, Manifest};
use ptx2spv_translator::{Error, Module, Options, Shape, Target};
use rayon::prelude::*;
use twox_hash::XxHash3_64;

use self::launch::LaunchFlags;
use crate::failure::Failure;
use crate::files;
use crate::flags::TranslationFlags;
use crate::library::{self, Progress, Selection, counted};

/// Causes that are shown with their source line. The summary counts all.
const SHOWN_CAUSES: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ptx2spv translate saxpy.ptx -o out                       write out/saxpy.spv and out/saxpy.json
  ptx2spv translate libkernels.so -k 'softmax*' -o out     only some kernels of a library
  ptx2spv translate saxpy.ptx --target amd --block 256     for one kind of GPU, and one size of block
  ptx2spv translate --case saxpy.toml --target nvidia      for all that a case's launches fix
  ptx2spv translate saxpy.ptx -g --emit asm                readable SPIR-V, with names and lines")]
#[command(mut_arg("inputs", |inputs| inputs.required(false).required_unless_present("case")))]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Translate the kernels that this case launches, for its blocks, shared memory and images
    #[arg(long, value_name = "FILE")]
    case: Option<PathBuf>,
    /// The folder to write to
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// What to write for each kernel
    #[arg(long, value_enum, value_delimiter = ',', default_value = "spv")]
    emit: Vec<Emit>,
    /// Write a module's variables once, in a file that its manifests name; those have version 2
    #[arg(long)]
    variables_apart: bool,
    #[command(flatten)]
    translation: TranslationFlags,
    #[command(flatten, next_help_heading = "Launch")]
    launch: LaunchFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Emit {
    /// KERNEL.spv, and its manifest KERNEL.json
    Spv,
    /// KERNEL.spvasm, the module as SPIR-V assembly
    Asm,
    /// KERNEL.ir, the translator's intermediate form
    Ir,
}

/// One module to write.
struct Job {
    module: Arc<Module>,
    name: String,
    stem: String,
    shape: Shape,
}

/// The jobs, and why each unit that could not be read was refused.
fn find_jobs(arguments: &Arguments) -> Result<(Vec<Job>, Vec<Error>), Failure> {
    let Arguments { selection, launch, .. } = arguments;
    if arguments.translation.options().checks.any() {
        return Err(Failure::input(
            "those checks run on the host, so a module cannot hold them; plain `--check` can",
        ));
    }
    let Some(path) = &arguments.case else {
        let library = selection.load()?;
        let job = |kernel: library::Kernel| {
            let shape = launch.shape(&kernel)?;
            Ok(Job { module: kernel.module, name: kernel.name, stem: kernel.stem, shape })
        };
        let jobs = library.kernels.into_iter().map(job).collect::<Result<_, Failure>>()?;
        return Ok((jobs, library.refused_units));
    };
    let mut jobs = case::jobs(path, selection.input.arch)?;
    jobs.iter_mut().for_each(|job| job.shape.packing = launch.packing());
    if selection.inputs.is_empty() {
        let names = library::Names::new(jobs.iter().map(|job| &*job.name));
        let wanted = selection.kernels.iter().map(|wanted| names.find(wanted));
        let (wanted, mut numbers) = (wanted.collect::<Result<Vec<_>, _>>()?.concat(), 0..);
        jobs.retain(|_| {
            numbers.next().is_some_and(|number| wanted.is_empty() || wanted.contains(&number))
        });
        return Ok((jobs, Vec::new()));
    }
    // The inputs give the code, and the case only the shapes.
    let kernels = selection.load()?.kernels;
    jobs.retain_mut(|job| {
        let found = kernels.iter().find(|kernel| kernel.name == job.name);
        found.map(|kernel| job.module = kernel.module.clone()).is_some()
    });
    if jobs.is_empty() {
        return Err(Failure::file(path, "it launches none of the kernels of the inputs"));
    }
    Ok((jobs, Vec::new()))
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let options = arguments.translation.options();
    let named = arguments.translation.target()?;
    let target = named.clone().unwrap_or_default();
    let (jobs, refused_units) = find_jobs(&arguments)?;
    let warnings = jobs.par_iter().flat_map_iter(|job| job.module.warnings(&job.name));
    arguments.translation.warn(warnings.collect::<Vec<_>>())?;
    let progress = Progress::new(jobs.len());
    let outcomes = jobs.par_iter().with_max_len(1).map(|job| {
        let outputs = outputs(job, &arguments, &options, &target);
        for (name, bytes) in outputs.iter().flat_map(|outputs| &outputs.files) {
            files::write(&arguments.out.join(name), bytes)?;
        }
        progress.advance();
        Ok(outputs.map(|outputs| outputs.emulates))
    });
    let outcomes: Vec<Result<[bool; 2], Error>> = outcomes.collect::<Result<_, Failure>>()?;
    let refusals: Vec<&Error> =
        outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    if named.is_none() {
        advise(outcomes.iter().flatten());
    }

    let (total, folder) = (counted(outcomes.len(), "kernel"), arguments.out.display());
    if refusals.is_empty() && refused_units.is_empty() {
        say!("translated {total} into {folder}");
        return Ok(());
    }
    if let ([Err(only)], []) = (&outcomes[..], &refused_units[..]) {
        return Err(only.clone().into());
    }
    let mut summary =
        format!("translated {} of {total} into {folder}", outcomes.len() - refusals.len());
    for (errors, noun) in [(refused_units.iter().collect(), "whole unit"), (refusals, "kernel")] {
        for (index, (cause, errors)) in library::by_cause(errors).into_iter().enumerate() {
            if index < SHOWN_CAUSES {
                say!("{}", errors[0]);
            }
            summary += &format!("\n  {}: {cause}", counted(errors.len(), noun));
        }
    }
    Err(Failure::input(summary))
}

/// Says in one line what the portable target has made much dearer.
fn advise<'a>(emulations: impl Iterator<Item = &'a [bool; 2]> + Clone) {
    let [fma, warps] =
        [0, 1].map(|kind| emulations.clone().filter(|emulates| emulates[kind]).count());
    let costs = [(fma, "`fma`"), (warps, "warps")].into_iter().filter(|&(count, _)| count > 0);
    let costs: Vec<_> =
        costs.map(|(count, what)| format!("{what} in {}", counted(count, "kernel"))).collect();
    if !costs.is_empty() {
        let flags =
            if warps > 0 { "--target and --block, or --case" } else { "--target, or --math fast" };
        say!(
            "note: the portable target emulates {}, at several times the cost; give {flags}",
            costs.join(" and ")
        );
    }
}

struct Outputs {
    /// The name and the contents of each.
    files: Vec<(String, Vec<u8>)>,
    /// Whether the module emulates `fma`, and whether warps.
    emulates: [bool; 2],
}

fn outputs(
    job: &Job,
    arguments: &Arguments,
    options: &Options,
    target: &Target,
) -> Result<Outputs, Error> {
    let Job { module, name, stem, shape } = job;
    let mut translation = module.translate(name, options, target, shape)?;
    let mut files = Vec::new();
    if arguments.emit.contains(&Emit::Spv) {
        files.extend(
            arguments.variables_apart.then(|| take_variables(&mut translation.manifest)).flatten(),
        );
        let bytes = translation.spirv.iter().flat_map(|word| word.to_le_bytes());
        files.push((format!("{stem}.spv"), bytes.collect()));
        files.push((format!("{stem}.json"), json(&translation.manifest)));
    }
    if arguments.emit.contains(&Emit::Asm) {
        files.push((format!("{stem}.spvasm"), translation.disassembly().into()));
    }
    if arguments.emit.contains(&Emit::Ir) {
        files.push((
            format!("{stem}.ir"),
            module.intermediate_text(name, options, target, shape)?.into(),
        ));
    }
    Ok(Outputs { files, emulates: [translation.emulates_fma, translation.emulates_warps] })
}

fn json(value: &impl serde::Serialize) -> Vec<u8> {
    (serde_json::to_string_pretty(value).expect("a manifest has only what JSON can hold") + "\n")
        .into()
}

/// Moves the variables' items to a file, whose name stands for its contents. So kernels share one.
fn take_variables(manifest: &mut Manifest) -> Option<(String, Vec<u8>)> {
    manifest.variables.items.first()?;
    let contents = json(&manifest.variables);
    let name = format!("variables-{:016x}.json", XxHash3_64::oneshot(&contents));
    manifest.variables.items.clear();
    (manifest.version, manifest.variables_file) = (manifest::EXTENDED_VERSION, Some(name.clone()));
    Some((name, contents))
}
