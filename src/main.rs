//! The `ptx2spv` command line.

// These macros panic when the reader has left. `files::print` and `say!` do not.
#![deny(clippy::print_stdout, clippy::print_stderr)]

/// Writes a line to standard error.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::files::print_to_stderr(format_args!("{}\n", format_args!($($format)*)))
    };
}

mod array;
mod case;
mod commands;
mod compare;
mod execute;
mod failure;
mod files;
mod flags;
mod library;
mod npy;
mod picture;
mod target_file;

use clap::{CommandFactory, Parser, Subcommand};

use crate::failure::Failure;

/// Translation makes many small allocations on every core.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  ptx2spv exec -- ./saxpy                               run a CUDA program
  ptx2spv inspect libkernels.so                         list the kernels in a library
  ptx2spv translate saxpy.ptx -o out                    write out/saxpy.spv and out/saxpy.json
  ptx2spv inspect saxpy.ptx --case saxpy > saxpy.toml   start a case file
  ptx2spv run saxpy.toml                                run it, and show the results
  ptx2spv test corpus                                   run every case in a folder

Exit status:
  0  done
  1  results differ
  2  bad or unsupported input or usage
  3  a kernel did not finish well
  4  no usable device, or --validate found something or lacks its tools";

/// Translates NVIDIA PTX to SPIR-V, and runs it on any Vulkan device.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Writes each kernel as a SPIR-V module and a manifest
    Translate(commands::translate::Arguments),
    /// Lists the kernels of a file, with what they take and need
    Inspect(commands::inspect::Arguments),
    /// Writes out the PTX that a file holds
    Extract(commands::extract::Arguments),
    Run(commands::run::Arguments),
    Test(commands::test::Arguments),
    #[cfg(target_os = "linux")]
    Exec(commands::exec::Arguments),
    Devices(commands::devices::Arguments),
    /// Prints a completion script for a shell
    #[command(after_help = "Examples:\n  source <(ptx2spv completions bash)")]
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

fn execute(command: Command) -> Result<(), Failure> {
    match command {
        Command::Translate(arguments) => commands::translate::execute(arguments),
        Command::Inspect(arguments) => commands::inspect::execute(arguments),
        Command::Extract(arguments) => commands::extract::execute(arguments),
        Command::Run(arguments) => commands::run::execute(arguments),
        Command::Test(arguments) => commands::test::execute(arguments),
        #[cfg(target_os = "linux")]
        Command::Exec(arguments) => commands::exec::execute(arguments),
        Command::Devices(arguments) => commands::devices::execute(arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ptx2spv", &mut script);
            files::print(script)
        }
    }
}

fn main() {
    if let Err(failure) = execute(Cli::parse().command) {
        failure.exit();
    }
}
