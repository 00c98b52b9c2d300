//! Times each kernel of `kernels/` beside its GLSL twin, on one device, and checks both results.

mod work;

use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use clap::Parser;
use ptx2spv_runner::{Context, Device, DeviceOptions, Launch, MathMode, Module, Options};

use crate::work::{ALL, BLOCK, Work};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// A driver may compile inside the first run of a round.
const RUNS_IN_A_ROUND: usize = 4;

/// Times translated kernels beside hand-written GLSL. It needs glslangValidator.
#[derive(Parser)]
struct Flags {
    /// Passed by `cargo bench`.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
    /// The benchmarks to run; all, if none is named
    #[arg(value_parser = ALL.map(|(name, _)| name))]
    names: Vec<String>,
    /// Translate as `--math=fast` does
    #[arg(long)]
    fast_math: bool,
    /// How often the two sides take turns. Each side's shortest run counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// A device's number, or a part of its name
    #[arg(long)]
    device: Option<String>,
}

fn compile_twin(name: &str) -> Outcome<Vec<u32>> {
    let output = tempfile::NamedTempFile::new()?;
    let compiled = Command::new("glslangValidator")
        .args(["--target-env", "vulkan1.2", "-o"])
        .arg(output.path())
        .arg(format!("{}/kernels/{name}.comp", env!("CARGO_MANIFEST_DIR")))
        .output()
        .map_err(|error| format!("glslangValidator (Debian: glslang-tools): {error}"))?;
    if !compiled.status.success() {
        return Err(String::from_utf8_lossy(&compiled.stdout).into());
    }
    let bytes = std::fs::read(output.path())?;
    Ok(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}

/// The times of one round, and its result.
type Round = (Vec<Duration>, Vec<u32>);

/// Also gives the wall time of the round's first launch.
fn run_kernel(
    context: &Context,
    module: &Module,
    name: &str,
    work: &Work,
) -> Outcome<(Round, Duration)> {
    let mut launch = Launch::new(name, [work.blocks as u32, 1, 1], [BLOCK as u32, 1, 1]);
    let zeros = vec![0; work.expected.len()];
    let mut buffers = Vec::new();
    for words in work.inputs.iter().chain([&zeros]) {
        let buffer = context.buffer(words)?;
        launch = launch.arg(&buffer);
        buffers.push((buffer, words));
    }
    let (launch, mut times, mut first) = (launch.arg(work.number as u32), Vec::new(), None);
    for _ in 0..RUNS_IN_A_ROUND {
        buffers.iter().try_for_each(|(buffer, words)| buffer.write(0, words))?;
        let start = Instant::now();
        times.push(module.launch(&launch)?.time);
        first.get_or_insert(start.elapsed());
    }
    Ok(((times, buffers[work.inputs.len()].0.read()?), first.unwrap_or_default()))
}

fn run_twin(context: &Context, twin: &[u32], work: &Work) -> Outcome<Round> {
    let mut buffers = work.inputs.clone();
    buffers.push(vec![0; work.expected.len()]);
    let (number, groups) = ([work.number as u32], [work.blocks as u32, 1, 1]);
    let times = context.time_shader(twin, &mut buffers, &number, groups, RUNS_IN_A_ROUND)?;
    Ok((times, buffers.swap_remove(work.inputs.len())))
}

/// The shortest milliseconds of the kernel and of its twin, and those of the kernel's first launch, which
/// translates it and has the driver compile it.
fn measure(context: &Context, name: &str, work: &Work, rounds: u32) -> Outcome<[f64; 3]> {
    let module = context.load_ptx(include_str!("../kernels/kernels.ptx"))?;
    let (twin, mut shortest, mut first) = (compile_twin(name)?, [Duration::MAX; 2], None);
    for _ in 0..rounds {
        let (round, wall_time) = run_kernel(context, &module, name, work)?;
        first.get_or_insert(wall_time);
        let sides = [round, run_twin(context, &twin, work)?];
        for (side, (times, result)) in sides.into_iter().enumerate() {
            if !work.accepts(&result) {
                return Err(
                    format!("{name}: the {}'s result is wrong", ["kernel", "twin"][side]).into()
                );
            }
            shortest[side] = times.into_iter().fold(shortest[side], Duration::min);
        }
    }
    Ok([shortest[0], shortest[1], first.unwrap_or_default()].map(|time| 1e3 * time.as_secs_f64()))
}

fn run(flags: Flags) -> Outcome<()> {
    let (mut choice, mut options) = (DeviceOptions::default(), Options::default());
    choice.choice = flags.device;
    options.math = if flags.fast_math { MathMode::Fast } else { MathMode::Exact };
    let device = Device::open(&choice)?;
    println!("{}, {}", device.info().name, device.info().driver);
    println!(
        "{:<12}{:>12}{:>12}{:>8}{:>18}",
        "benchmark", "kernel ms", "twin ms", "ratio", "first launch ms"
    );
    let mut logarithms = Vec::new();
    for (name, make) in ALL {
        if flags.names.is_empty() || flags.names.iter().any(|wanted| wanted == name) {
            let work = make(&mut fastrand::Rng::with_seed(1));
            let [kernel, twin, first] =
                measure(&device.context_with(&options, None)?, name, &work, flags.rounds)?;
            println!("{name:<12}{kernel:>12.2}{twin:>12.2}{:>8.2}{first:>18.0}", kernel / twin);
            logarithms.push((kernel / twin).ln());
        }
    }
    let mean = logarithms.iter().sum::<f64>() / logarithms.len() as f64;
    println!("geometric mean {:.2}", mean.exp());
    Ok(())
}

fn main() -> ExitCode {
    if let Err(error) = run(Flags::parse()) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
