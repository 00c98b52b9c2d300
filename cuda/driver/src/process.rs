//! The state of the whole process, from `cuInit` to its exit.
//!
//! Nothing is set up when the library is loaded, and nothing is torn down: a program's own destructors may
//! call it at any time.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use cuda_api::{Result, Status, call, require, say};
use ptx2spv_runner::{self as runner, Addresses, Capacity, Device};

use crate::context::Context;
use crate::record::Recorder;
use crate::settings::Settings;
use crate::{findings, handles, locked, system};

/// At exit, work that is in flight gets so long to end.
const GRACE: Duration = Duration::from_secs(10);
/// What kernels print is held until the program synchronizes, or until there is this much.
const HELD_TEXT_BYTES: usize = 8 << 20;

static PROCESS: OnceLock<Result<Process>> = OnceLock::new();
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static HAS_LEFT_MAIN: AtomicBool = AtomicBool::new(false);
static IS_UNLOADING: AtomicBool = AtomicBool::new(false);

pub struct Process {
    pub settings: Settings,
    /// The address space of all contexts.
    pub space: runner::Context,
    pub capacity: Capacity,
    pub recorder: Option<Recorder>,
    printed: Mutex<String>,
}

/// The state, if the driver can be used. A forked child has none of the threads that it relies on.
pub fn process() -> Result<&'static Process> {
    match PROCESS.get() {
        _ if IS_FORKED.load(SeqCst) => Err(Status::NOT_INITIALIZED),
        _ if IS_UNLOADING.load(SeqCst) => Err(Status::DEINITIALIZED),
        Some(Ok(process)) => Ok(process),
        _ => Err(Status::NOT_INITIALIZED),
    }
}

#[call(2000)]
fn cuInit(flags: u32) -> Result {
    require(flags == 0)?;
    if !IS_FORKED.load(SeqCst) {
        PROCESS.get_or_init(Process::start).as_ref().map_err(|&status| status)?;
    }
    process().map(drop)
}

impl Process {
    fn start() -> Result<Self> {
        // The list ends at the first entry that names no device.
        let names_ours = |list: String| {
            list.split(',')
                .next()
                .is_some_and(|first| first.trim() == "0" || first.starts_with("GPU-"))
        };
        if !std::env::var("CUDA_VISIBLE_DEVICES").map_or(true, names_ours) {
            return Err(Status::NO_DEVICE);
        }
        let complain = |status| {
            move |cause: String| {
                say(format_args!("error: {cause}"));
                status
            }
        };
        let settings = Settings::read().map_err(complain(Status::INVALID_VALUE))?;
        let recorder = Recorder::from_environment().map_err(complain(Status::INVALID_VALUE))?;
        let addresses =
            if recorder.is_some() { Addresses::Conspicuous } else { Addresses::Unified };
        let open = Device::open(&settings.device).and_then(|device| {
            device.context_in(addresses, &settings.options, settings.target.as_ref())
        });
        let space = open.map_err(|error| error.to_string()).map_err(complain(Status::NO_DEVICE))?;
        // The Vulkan driver is loaded by now, so this handler runs before its destructors do.
        system::watch_process(at_exit, in_child);
        Ok(Self {
            capacity: space.device().capacity(),
            settings,
            space,
            recorder,
            printed: Mutex::default(),
        })
    }

    /// Takes what a kernel has printed.
    pub fn hold(&self, text: &str) {
        let mut printed = locked(&self.printed);
        *printed += text;
        if printed.len() > HELD_TEXT_BYTES {
            system::print(&std::mem::take(&mut *printed));
        }
    }

    /// Shows what kernels have printed. CUDA does so when the program synchronizes.
    pub fn show_printed(&self) {
        let mut printed = locked(&self.printed);
        if !printed.is_empty() {
            system::print(&std::mem::take(&mut *printed));
        }
    }

    /// Waits for the work in flight, but not for ever: a kernel may be waiting for the host. Says whether
    /// the device is idle.
    fn settle(&self, limit: Duration) -> bool {
        let (deadline, contexts) = (Instant::now() + limit, handles::all::<Context>());
        let mut ends = contexts.iter().flat_map(|context| context.ends());
        let has_ended = ends.all(|end| {
            end.wait(Some(deadline.saturating_duration_since(Instant::now()))).is_some()
        });
        self.show_printed();
        has_ended && !self.space.device().is_abandoned()
    }
}

/// A driver that compiles on its own threads crashes if its static objects are destroyed under it. Some are
/// made late, so they go before any exit handler of ours. Only the main thread's own variables go earlier.
struct MainThread;

thread_local! {
    static MAIN_THREAD: Option<MainThread> = system::is_main_thread().then(|| MainThread);
}

impl Drop for MainThread {
    fn drop(&mut self) {
        if let Ok(process) = process() {
            process.settle(GRACE);
            HAS_LEFT_MAIN.store(true, SeqCst);
        }
    }
}

/// Says that this thread is about to queue work.
pub fn before_work() {
    _ = MAIN_THREAD.try_with(|_| {});
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    let Ok(process) = process() else { return };
    let limit = if HAS_LEFT_MAIN.load(SeqCst) { GRACE / 10 } else { GRACE };
    let end = || (process.settle(limit), findings::conclude(&process.settings, status));
    let (is_idle, wanted) =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(end)).unwrap_or((false, status));
    // Unless the device is idle, the handlers that are left would crash the driver and replace the status.
    if !is_idle || wanted != status {
        system::exit_now(wanted);
    }
    IS_UNLOADING.store(true, SeqCst);
}

extern "C" fn in_child() {
    IS_FORKED.store(true, SeqCst);
}
