//! A kernel with its memory and launches, and the two ways to run it.

use std::fmt::Display;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use ptx2spv_runner::translator::Manifest;
use ptx2spv_runner::{self as runner, Argument, Device, DeviceOptions, MemoryMode, Options};

/// Only a kernel that hangs takes this long, even on a busy machine.
const PATIENCE_SECONDS: u64 = 30;
const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/cache");
/// More than the room that a reservation leaves over, so that no buffer fits an earlier heap.
const PADDED_BYTES: u64 = 64 << 10;

static DEVICE: LazyLock<Device> = LazyLock::new(|| {
    let mut options = DeviceOptions::default();
    options.cache = Some(CACHE.into());
    Device::open(&options).unwrap()
});

#[derive(Clone, Debug)]
pub enum Arg {
    U32(u32),
    U64(u64),
    /// The address of the buffer with this number.
    Buffer(usize),
    /// Fields in an order that needs no padding.
    Struct(Vec<Arg>),
}

impl Arg {
    pub fn bytes(&self) -> u32 {
        match self {
            Arg::U32(_) => 4,
            Arg::U64(_) | Arg::Buffer(_) => 8,
            Arg::Struct(fields) => fields.iter().map(Arg::bytes).sum(),
        }
    }

    fn toml(&self) -> String {
        match self {
            Arg::U32(value) => format!("{{ u32 = {value} }}"),
            Arg::U64(value) => format!("{{ u64 = \"{value:#x}\" }}"),
            Arg::Buffer(number) => format!("{{ buffer = \"b{number}\" }}"),
            Arg::Struct(fields) => format!("{{ struct = {} }}", list(fields.iter().map(Arg::toml))),
        }
    }

    fn argument(&self, buffers: &[runner::Buffer]) -> Argument {
        match self {
            Arg::U32(value) => (*value).into(),
            Arg::U64(value) => (*value).into(),
            Arg::Buffer(number) => (&buffers[*number]).into(),
            Arg::Struct(fields) => {
                Argument::Struct(fields.iter().map(|arg| (None, arg.argument(buffers))).collect())
            }
        }
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(", "))
}

pub struct Buffer {
    pub words: Vec<u32>,
    /// At each of these bytes lies the address of the buffer with that number.
    pub pointers: Vec<(u64, usize)>,
}

pub struct Launch {
    pub kernel: String,
    pub grid: u32,
    pub block: u32,
    pub shared: u32,
    pub args: Vec<Arg>,
}

pub struct Case {
    pub seed: u64,
    pub ptx: String,
    pub buffers: Vec<Buffer>,
    pub launches: Vec<Launch>,
}

/// The words of each buffer after a run.
pub type Memory = Vec<Vec<u32>>;

/// How a process of the command line ended.
pub struct Ending {
    pub status: Option<i32>,
    pub stderr: String,
    folder: tempfile::TempDir,
}

/// Descriptors for most seeds, and device addresses for the others.
pub fn mode_of(seed: u64) -> MemoryMode {
    if seed % 3 == 1 { MemoryMode::Address } else { MemoryMode::Descriptor }
}

impl Case {
    /// Fails the test, with all that is needed to repeat it.
    #[track_caller]
    pub fn fail(&self, why: impl Display) -> ! {
        panic!("\n{}\n{}\nseed {}: {why}", self.ptx, self.toml(), self.seed)
    }

    /// Fails the test unless a buffer has these words.
    #[track_caller]
    pub fn expect(&self, memory: &Memory, buffer: usize, expected: &[u32]) {
        for (index, (got, wanted)) in
            memory[buffer][..expected.len()].iter().zip(expected).enumerate()
        {
            if got != wanted {
                self.fail(format!("word {index} of b{buffer} is {got:#x}, not {wanted:#x}"));
            }
        }
    }

    fn toml(&self) -> String {
        let mut text = String::from("ptx = \"k.ptx\"\n");
        for (number, Buffer { words, pointers }) in self.buffers.iter().enumerate() {
            text += &format!("[buffers.b{number}]\ntype = \"u32\"\n");
            text += &match words.iter().all(|&word| word == 0) {
                true => format!("count = {}\n", words.len()),
                false => format!("values = {words:?}\n"),
            };
            if !pointers.is_empty() {
                let pointer =
                    |&(at, to): &(u64, usize)| format!("{{ at = {at}, buffer = \"b{to}\" }}");
                text += &format!("pointers = {}\n", list(pointers.iter().map(pointer)));
            }
        }
        for Launch { kernel, grid, block, shared, args } in &self.launches {
            text += &format!(
                "[[launch]]\nkernel = \"{kernel}\"\ngrid = {grid}\nblock = {block}\nshared = {shared}\nargs = {}\n",
                list(args.iter().map(Arg::toml))
            );
        }
        text
    }

    /// Runs the command line, which gives up on a launch after so many seconds.
    pub fn spawn_for(&self, mode: MemoryMode, seconds: u64) -> Ending {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("k.ptx"), &self.ptx).unwrap();
        std::fs::write(folder.path().join("k.toml"), self.toml()).unwrap();
        let mode = if mode == MemoryMode::Address { "address" } else { "descriptor" };
        let output = Command::new(env!("CARGO_BIN_EXE_ptx2spv"))
            .current_dir(&folder)
            .args(["run", "k.toml", "--out", "out", "--memory", mode, "--cache", CACHE])
            .args(["--timeout", &seconds.to_string()])
            .output()
            .unwrap();
        let stderr =
            format!("{mode} mode, {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
        Ending { status: output.status.code(), stderr, folder }
    }

    /// Runs the command line, so that a crash or a hang ends with its process.
    pub fn spawn(&self, mode: MemoryMode) -> Ending {
        self.spawn_for(mode, PATIENCE_SECONDS)
    }

    /// Runs the command line, which must succeed.
    #[track_caller]
    pub fn run_apart(&self, mode: MemoryMode) -> Memory {
        let ending = self.spawn(mode);
        if ending.status != Some(0) {
            self.fail(ending.stderr);
        }
        let read = |(number, buffer): (usize, &Buffer)| {
            let file =
                std::fs::read(ending.folder.path().join(format!("out/b{number}.npy"))).unwrap();
            // The elements are what ends a NumPy file.
            let (words, _) = file[file.len() - 4 * buffer.words.len()..].as_chunks();
            words.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect()
        };
        self.buffers.iter().enumerate().map(read).collect()
    }

    /// Runs in this process, with the buffers dealt out to so many heaps. A case file cannot ask
    /// for several without hundreds of megabytes.
    #[track_caller]
    pub fn run_here(&self, mode: MemoryMode, heaps: usize) -> (Memory, Manifest) {
        match self.try_here(mode, heaps) {
            Ok(result) => result,
            Err(error) => self.fail(format!("{mode:?} mode, {heaps} heaps: {error}")),
        }
    }

    fn try_here(
        &self,
        mode: MemoryMode,
        heaps: usize,
    ) -> Result<(Memory, Manifest), runner::Error> {
        let mut options = Options::default();
        options.memory = mode;
        let context = DEVICE.context_with(&options, None)?;

        let mut order: Vec<usize> = (0..self.buffers.len().max(heaps)).collect();
        fastrand::Rng::with_seed(self.seed).shuffle(&mut order);
        let mut numbered = Vec::new();
        for heap in 0..heaps {
            let members = || order.iter().skip(heap).step_by(heaps);
            context.reserve(members().map(|_| PADDED_BYTES));
            for &number in members() {
                numbered.push((number, context.zeroed(PADDED_BYTES)?));
            }
        }
        numbered.sort_by_key(|&(number, _)| number);
        let buffers: Vec<_> = numbered.into_iter().map(|(_, buffer)| buffer).collect();

        let module = context.load_ptx(&self.ptx)?;
        for (buffer, initial) in buffers.iter().zip(&self.buffers) {
            buffer.write(0, &initial.words)?;
            for &(at, target) in &initial.pointers {
                buffer.write(at, &[module.address_of(&buffers[target])?])?;
            }
        }
        let mut manifest = None;
        for Launch { kernel, grid, block, shared, args } in &self.launches {
            let launch = runner::Launch::new(kernel, [*grid, 1, 1], [*block, 1, 1]).shared(*shared);
            let launch = args.iter().fold(launch, |launch, arg| launch.arg(arg.argument(&buffers)));
            let launch = launch.timeout(Duration::from_secs(PATIENCE_SECONDS));
            manifest = Some(module.launch(&launch)?.manifest);
        }
        let memory = buffers.iter().map(runner::Buffer::read).collect::<Result<_, _>>()?;
        Ok((memory, manifest.expect("a case has a launch")))
    }
}
