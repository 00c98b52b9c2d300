//! The `ptx2spv` command line, for the program and for the Python package.
//!
//! None of this is a stable interface. Programs use `ptx2spv-runner` and `ptx2spv-translator`.

#![doc(hidden)]
// These macros panic when the reader has left. `files::print` and `say!` do not.
#![deny(clippy::print_stdout, clippy::print_stderr)]

/// Writes a line to standard error.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::files::print_to_stderr(format_args!("{}\n", format_args!($($format)*)))
    };
}

pub mod array;
mod case;
mod commands;
pub mod compare;
mod execute;
pub mod failure;
pub mod files;
pub mod flags;
mod invocation;
pub mod library;
mod npy;
mod picture;
pub mod target_file;

use clap::{CommandFactory, Parser, Subcommand};

use crate::failure::Failure;
pub use crate::invocation::Invocation;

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

fn execute(command: Command, invocation: &Invocation) -> Result<(), Failure> {
    match command {
        Command::Translate(arguments) => commands::translate::execute(arguments),
        Command::Inspect(arguments) => commands::inspect::execute(arguments),
        Command::Extract(arguments) => commands::extract::execute(arguments),
        Command::Run(arguments) => commands::run::execute(arguments),
        Command::Test(arguments) => commands::test::execute(arguments, invocation),
        #[cfg(target_os = "linux")]
        Command::Exec(arguments) => commands::exec::execute(arguments, invocation),
        Command::Devices(arguments) => commands::devices::execute(arguments, invocation),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ptx2spv", &mut script);
            files::print(script)
        }
    }
}

/// Runs a command. If it fails, this ends the process.
pub fn main(invocation: Invocation) {
    let words = ["ptx2spv".into()].into_iter().chain(invocation.arguments.iter().cloned());
    if let Err(failure) = execute(Cli::parse_from(words).command, &invocation) {
        failure.exit();
    }
}
