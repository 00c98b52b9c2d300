//! `translate`: writes each kernel as a SPIR-V module and a manifest.

use std::path::PathBuf;

use clap::ValueEnum;
use ptx2spv_translator::{Error, Options, Packing, Shape, Target};
use rayon::prelude::*;

use crate::failure::Failure;
use crate::files;
use crate::flags::TranslationFlags;
use crate::library::{self, Kernel, Progress, Selection, counted};

/// Causes that are shown with their source line. The summary counts all.
const SHOWN_CAUSES: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ptx2spv translate saxpy.ptx -o out                       write out/saxpy.spv and out/saxpy.json
  ptx2spv translate libkernels.so -k 'softmax*' -o out     only some kernels of a library
  ptx2spv translate saxpy.ptx -g --emit asm                readable SPIR-V, with names and lines")]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// The folder to write to
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// What to write for each kernel
    #[arg(long, value_enum, value_delimiter = ',', default_value = "spv")]
    emit: Vec<Emit>,
    #[command(flatten)]
    translation: TranslationFlags,
    #[command(flatten, next_help_heading = "Launch")]
    launch: LaunchFlags,
}

/// What the loader promises of each launch.
#[derive(clap::Args)]
struct LaunchFlags {
    /// Translate for blocks of just this size, which lets warps use subgroup operations
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_block)]
    block: Option<[u32; 3]>,
    /// Translate for just so many bytes of dynamic shared memory
    #[arg(long, value_name = "BYTES")]
    shared: Option<u32>,
    /// Run several threads in an invocation, where the target's subgroups are narrower than a warp
    #[arg(long)]
    pack_warps: bool,
}

fn parse_block(text: &str) -> Result<[u32; 3], &'static str> {
    let sizes = text.split(',').map(|size| size.trim().parse().ok().filter(|&size| size > 0));
    match sizes.collect::<Option<Vec<u32>>>().as_deref() {
        Some(&[x]) => Ok([x, 1, 1]),
        Some(&[x, y]) => Ok([x, y, 1]),
        Some(&[x, y, z]) => Ok([x, y, z]),
        _ => Err("give one to three sizes above 0, like 16,16"),
    }
}

impl LaunchFlags {
    fn shape(&self) -> Shape {
        let mut shape = Shape::default();
        shape.block = self.block;
        shape.dynamic_shared = self.shared;
        shape.packing = if self.pack_warps { Packing::Always } else { Packing::Never };
        shape
    }

    /// No launch could use a module whose block its own kernel forbids.
    fn check(&self, Kernel { module, name, .. }: &Kernel) -> Result<(), Failure> {
        let refusal = self.block.and_then(|block| module.refuses_block(name, block));
        refusal.map_or(Ok(()), |cause| Err(Failure::input(format!("kernel `{name}`: {cause}"))))
    }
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

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let options = arguments.translation.options();
    let target = arguments.translation.target()?.unwrap_or_default();
    let shape = arguments.launch.shape();
    let library = arguments.selection.load()?;
    arguments.translation.warn(library.warnings())?;
    library.kernels.iter().try_for_each(|kernel| arguments.launch.check(kernel))?;
    let progress = Progress::new(library.kernels.len());
    let outcomes = library.kernels.par_iter().with_max_len(1).map(|kernel| {
        let outputs = outputs(kernel, &arguments.emit, &options, &target, &shape);
        for (extension, bytes) in outputs.iter().flatten() {
            files::write(&arguments.out.join(format!("{}.{extension}", kernel.stem)), bytes)?;
        }
        progress.advance();
        Ok(outputs.err())
    });
    let outcomes: Vec<Option<Error>> = outcomes.collect::<Result<_, Failure>>()?;
    let refusals: Vec<&Error> = outcomes.iter().flatten().collect();

    let (total, folder) = (counted(outcomes.len(), "kernel"), arguments.out.display());
    if refusals.is_empty() && library.refused_units.is_empty() {
        say!("translated {total} into {folder}");
        return Ok(());
    }
    if let ([Some(only)], []) = (&outcomes[..], &library.refused_units[..]) {
        return Err(only.clone().into());
    }
    let mut summary =
        format!("translated {} of {total} into {folder}", outcomes.len() - refusals.len());
    for (errors, noun) in
        [(library.refused_units.iter().collect(), "whole unit"), (refusals, "kernel")]
    {
        for (index, (cause, errors)) in library::by_cause(errors).into_iter().enumerate() {
            if index < SHOWN_CAUSES {
                say!("{}", errors[0]);
            }
            summary += &format!("\n  {}: {cause}", counted(errors.len(), noun));
        }
    }
    Err(Failure::input(summary))
}

/// The extension and the contents of each file for a kernel.
fn outputs(
    Kernel { module, name, .. }: &Kernel,
    emit: &[Emit],
    options: &Options,
    target: &Target,
    shape: &Shape,
) -> Result<Vec<(&'static str, Vec<u8>)>, Error> {
    let translation = module.translate(name, options, target, shape)?;
    let mut outputs = Vec::new();
    if emit.contains(&Emit::Spv) {
        let manifest = serde_json::to_string_pretty(&translation.manifest)
            .expect("a manifest has only what JSON can hold");
        outputs
            .push(("spv", translation.spirv.iter().flat_map(|word| word.to_le_bytes()).collect()));
        outputs.push(("json", (manifest + "\n").into()));
    }
    if emit.contains(&Emit::Asm) {
        outputs.push(("spvasm", translation.disassembly().into()));
    }
    if emit.contains(&Emit::Ir) {
        outputs.push(("ir", module.intermediate_text(name, options, target, shape)?.into()));
    }
    Ok(outputs)
}
