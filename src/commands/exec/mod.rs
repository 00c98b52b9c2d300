//! `exec`: a CUDA program, with our libraries in the place of NVIDIA's.
//!
//! The program replaces this process, so its exit status and its signals are its own. The flags reach the
//! libraries as environment variables.

mod libraries;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::Invocation;
use crate::failure::Failure;
use crate::flags::{self, DeviceFlags, TranslationFlags};

const EXAMPLES: &str = "\
Examples:
  nvcc -cudart shared saxpy.cu -o saxpy && ptx2spv exec -- ./saxpy
  ptx2spv exec --check -- python3 -m pytest tests     find accesses out of bounds
  ptx2spv exec --record cases -- ./saxpy              save its launches for `ptx2spv test cases`

The exit status is the program's, or 3 if that is 0 and `--check=all` has found an error.";

/// Runs a CUDA program on a Vulkan device
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    /// Report this compute capability
    #[arg(long, default_value = "sm_89", value_parser = parse_capability, env = "PTX2SPV_ARCH")]
    arch: u32,
    /// Give up on a launch after this long
    #[arg(long, value_name = "SECONDS", value_parser = flags::parse_seconds, env = "PTX2SPV_TIMEOUT")]
    timeout: Option<Duration>,
    #[command(flatten, next_help_heading = "Recording")]
    record: RecordFlags,
    #[command(flatten, next_help_heading = "Translation")]
    translation: TranslationFlags,
    #[command(flatten, next_help_heading = "Device")]
    device: DeviceFlags,
}

#[derive(clap::Args)]
struct RecordFlags {
    /// Save each launch in this folder, as a case that expects what the launch did
    #[arg(long, value_name = "DIR", env = "PTX2SPV_RECORD")]
    record: Option<PathBuf>,
    /// Save only the kernels whose names, as in the source or in the PTX, match; `*` stands for any text
    #[arg(
        long,
        value_name = "PATTERN",
        requires = "record",
        value_delimiter = ',',
        env = "PTX2SPV_RECORD_KERNEL"
    )]
    record_kernel: Vec<String>,
    /// Save only the first N launches
    #[arg(long, value_name = "N", requires = "record", env = "PTX2SPV_RECORD_LIMIT")]
    record_limit: Option<u64>,
    /// Save only the first N launches of each kernel
    #[arg(long, value_name = "N", requires = "record", env = "PTX2SPV_RECORD_EACH")]
    record_each: Option<u64>,
}

fn parse_capability(text: &str) -> Result<u32, &'static str> {
    Some(flags::parse_arch(text)?)
        .filter(|arch| (10..1000).contains(arch))
        .ok_or("write it like sm_80")
}

pub fn execute(arguments: Arguments, invocation: &Invocation) -> Result<(), Failure> {
    let Arguments { command, arch, timeout, record, translation, device } = arguments;
    // What would fail in the libraries fails here, with this program's own message and status.
    translation.target()?;
    translation.start_findings()?;
    device.open()?;
    if let Some(folder) = &record.record {
        std::fs::create_dir_all(folder)
            .map_err(|error| Failure::file(folder, format!("cannot make it: {error}")))?;
    }

    let mut program = Command::new(&command[0]);
    libraries::install(&mut program, invocation)?;
    let text = |value: &dyn ToString| OsString::from(value.to_string());
    let own = [
        ("ARCH", Some(text(&arch))),
        ("TIMEOUT", timeout.map(|limit| text(&limit.as_secs_f64()))),
        flags::path("RECORD", record.record.as_ref()),
        (
            "RECORD_KERNEL",
            record.record_kernel.first().map(|_| record.record_kernel.join(",").into()),
        ),
        ("RECORD_LIMIT", record.record_limit.map(|count| text(&count))),
        ("RECORD_EACH", record.record_each.map(|count| text(&count))),
    ];
    let variables = own.into_iter().chain(translation.variables()).chain(device.variables());
    program.envs(variables.filter_map(|(name, value)| Some((format!("PTX2SPV_{name}"), value?))));
    let error = program.args(&command[1..]).exec();
    Err(Failure::file(Path::new(&command[0]), format!("cannot run it: {error}")))
}
