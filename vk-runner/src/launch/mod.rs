//! Launching a kernel: what a launch states, and what comes of it.

mod arguments;
mod attempt;
mod bindings;
mod dispatch;
mod grid;
mod interpret;
mod limits;
mod pace;
mod plan;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ptx2spv_translator::{Findings, Manifest, MemoryMode, Packing};

pub use self::arguments::Argument;
use self::arguments::{Packed, Space};
pub(crate) use self::pace::Pace;
use self::plan::Plan;
use crate::function::Function;
use crate::heaps::Pin;
use crate::images::{Handle, LaunchImages};
use crate::kernel::Kernel;
use crate::status::StatusBuffer;
use crate::{Batch, Buffer, Error, Memory, Module};

/// The bytes of a cooperative launch's workspace.
const WORKSPACE_BYTES: u64 = 64;

/// A launch of so many threads runs for long enough to repay the compilation of packed warps.
const MANY_THREADS: u64 = 1 << 13;

/// One launch of a kernel.
#[derive(Clone, Debug)]
#[must_use]
pub struct Launch {
    kernel: String,
    grid: [u32; 3],
    block: [u32; 3],
    cluster: Option<[u32; 3]>,
    shared: u32,
    arguments: Vec<Argument>,
    packed: Option<Vec<u8>>,
    references: Vec<(String, Handle)>,
    reachable: Vec<Handle>,
    envregs: BTreeMap<u8, u32>,
    timeout: Option<Duration>,
    cooperative: bool,
    packing: Option<Packing>,
    is_unconfined: bool,
}

impl Launch {
    /// A launch with so many blocks in the grid and threads in a block, and no arguments yet.
    pub fn new(kernel: impl Into<String>, grid: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            kernel: kernel.into(),
            grid,
            block,
            cluster: None,
            shared: 0,
            arguments: Vec::new(),
            packed: None,
            references: Vec::new(),
            reachable: Vec::new(),
            envregs: BTreeMap::new(),
            timeout: None,
            cooperative: false,
            packing: None,
            is_unconfined: false,
        }
    }

    /// Adds the next argument: a number, a `&Buffer`, or any other [`Argument`].
    pub fn arg(mut self, argument: impl Into<Argument>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// Gives all the arguments at once, each at the offset of its parameter. A pointer is a
    /// [`Buffer::address`], and a handle the [value](Handle::value) of one that is [reachable](Self::reachable).
    pub fn packed(mut self, bytes: Vec<u8>) -> Self {
        self.packed = Some(bytes);
        self
    }

    /// Sets the blocks in a cluster, which must divide the grid. The default is the kernel's
    /// `.reqnctapercluster`, or else one.
    pub fn cluster(mut self, blocks: [u32; 3]) -> Self {
        self.cluster = Some(blocks);
        self
    }

    /// Sets the bytes of dynamic shared memory.
    pub fn shared(mut self, bytes: u32) -> Self {
        self.shared = bytes;
        self
    }

    /// Binds the module's `.texref`, `.surfref` or `.samplerref` of this name, if it has one.
    pub fn reference(mut self, name: impl Into<String>, handle: &Handle) -> Self {
        self.references.push((name.into(), handle.clone()));
        self
    }

    /// Lets the kernel use a texture, surface or sampler whose handle it loads from memory.
    pub fn reachable(mut self, handle: &Handle) -> Self {
        self.reachable.push(handle.clone());
        self
    }

    /// Sets OpenCL's global offset, which is `%envreg3` to `%envreg5`.
    pub fn global_offset(mut self, offset: [u32; 3]) -> Self {
        self.envregs.extend((3..).zip(offset));
        self
    }

    /// Sets one `%envreg`. Unless set, numbers 6 to 8 hold the grid's size, and the others 0.
    pub fn envreg(mut self, number: u8, value: u32) -> Self {
        self.envregs.insert(number, value);
        self
    }

    /// Makes it a cooperative launch, whose whole grid can meet at `this_grid().sync()`. The address of
    /// the grid's workspace goes in `%envreg1` and `%envreg2`. The grid may have any size.
    pub fn cooperative(mut self, cooperative: bool) -> Self {
        self.cooperative = cooperative;
        self
    }

    /// Says when warps are packed. Unless it is set, those of a large grid are, if that is cheap.
    pub fn packing(mut self, packing: Packing) -> Self {
        self.packing = Some(packing);
        self
    }

    /// Lets the kernel reach memory that is not its context's, such as the host's own on a driver that runs
    /// on the CPU. It needs [`MemoryMode::Address`](crate::MemoryMode::Address), and no checks.
    pub fn unconfined(mut self) -> Self {
        self.is_unconfined = true;
        self
    }

    fn chosen_packing(&self) -> Packing {
        self.packing.unwrap_or(if self.all_threads() < MANY_THREADS {
            Packing::Never
        } else {
            Packing::IfCheap
        })
    }

    /// Fails with [`Error::TimedOut`] if the launch takes longer than this.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    fn invalid(&self, cause: impl std::fmt::Display) -> Error {
        Error::Invalid(format!("kernel `{}`: {cause}", self.kernel))
    }
}

/// What came of a launch that ended well.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// What the kernel printed.
    pub printed: String,
    /// Whether it printed more than there is room for, so that some is missing.
    pub printed_too_much: bool,
    /// The device's time on the kernel. Some drivers compile inside a kernel's first launch.
    pub time: Duration,
    /// The interface of the translation that ran.
    pub manifest: Manifest,
    /// What the [checks](crate::Checks) found.
    pub findings: Findings,
}

/// What a kernel printed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Printed {
    /// The text.
    pub text: String,
    /// Whether it printed more than there is room for, so that some is missing.
    pub is_cut_short: bool,
    /// What the [checks](crate::Checks) found. A batch goes on after those, so the caller must look here.
    pub findings: Findings,
}

/// A launch that has been checked, and whose kernel is translated: all that is left is to give it to a
/// [`Batch`]. No memory of its context is freed while it exists.
#[must_use]
pub struct Prepared {
    module: Module,
    function: Arc<Function>,
    launch: Launch,
    arguments: Packed,
    images: LaunchImages,
    /// `%gridid`.
    number: u32,
    /// The workspace of a cooperative launch.
    workspace: Option<Buffer>,
    _pin: Pin,
}

/// A launch that has been dispatched, and whose status has yet to be read.
pub(crate) struct Dispatched {
    launch: Prepared,
    kernel: Arc<Kernel>,
    status: StatusBuffer,
}

impl Module {
    /// Runs a kernel, and waits for it to end. It waits for no stream.
    pub fn launch(&self, launch: &Launch) -> Result<Report, Error> {
        let (prepared, mut time) = (self.prepare(launch.clone())?, Duration::ZERO);
        self.context.device().batch(|batch| {
            let plan = prepared.plan()?;
            let (kernel, printed) = if self.options.checks.any() {
                let (start, printed) = (Instant::now(), prepared.interpret(batch, &plan)?);
                time = start.elapsed();
                (plan.kernel, printed)
            } else {
                let (kernel, status) = prepared.run(batch, plan, Some(&mut time))?;
                (kernel.clone(), prepared.conclude(batch, &kernel, status)?)
            };
            let mut manifest = kernel.manifest.clone();
            manifest.variables = self.program.parsed().variables().clone();
            let Printed { text, is_cut_short, findings } = printed;
            let report =
                Report { printed: text, printed_too_much: is_cut_short, time, manifest, findings };
            if report.findings.has_errors() {
                Err(Error::Findings(report.into()))
            } else {
                Ok(report)
            }
        })
    }

    /// Does all for a launch that can be done before its turn, so that its mistakes are found at once.
    pub fn prepare(&self, mut launch: Launch) -> Result<Prepared, Error> {
        let context = &self.context;
        launch.check_extent()?;
        let is_confining = self.options.memory != MemoryMode::Address
            || self.options.check
            || self.options.checks.any();
        if launch.is_unconfined && is_confining {
            return Err(
                launch.invalid("only address mode, without checks, can leave it unconfined")
            );
        }
        let function = self.function(&launch.kernel)?;
        if let Some(cause) = self.program.parsed().refuses_block(&launch.kernel, launch.block) {
            return Err(Error::invalid_launch(&launch.kernel, cause));
        }
        launch.settle_cluster(self.program.parsed().required_cluster(&launch.kernel))?;
        let arguments = Packed::new(Space::Module(self), &function.parameters, &launch)?;
        let images =
            LaunchImages::new(context, &arguments.handles, &launch.references, &launch.reachable)?;
        let workspace =
            launch.cooperative.then(|| context.allocate(WORKSPACE_BYTES, Memory::Device));
        let prepared = Prepared {
            module: self.clone(),
            function,
            launch,
            arguments,
            images,
            number: context.0.launches_made.fetch_add(1, Ordering::Relaxed).wrapping_add(1),
            workspace: workspace.transpose()?,
            _pin: Pin::new(context),
        };
        let plan = prepared.plan()?;
        if !self.options.checks.any() {
            plan.kernel.pipeline(context.device(), &prepared.images)?;
        }
        Ok(prepared)
    }
}

impl Prepared {
    /// The textures and surfaces that the kernel may use.
    pub fn handles(&self) -> Result<Vec<Handle>, Error> {
        let kernel = self.plan()?.kernel;
        Ok(self.images.bound(&kernel.manifest).map(|(handle, _)| handle.clone()).collect())
    }

    fn deadline(&self) -> Option<Instant> {
        self.launch.timeout.and_then(|limit| Instant::now().checked_add(limit))
    }

    /// Whether the host must look at the launch's status, or at the clock, before more is submitted.
    fn needs_the_host(&self, Plan { kernel, .. }: &Plan) -> Result<bool, Error> {
        let manifest = &kernel.manifest;
        Ok(manifest.status.prints
            || manifest.status.detects_cut_loops
            || manifest.assumptions.shape.resumable
            || manifest.workgroup.cluster.is_some()
            || self.launch.timeout.is_some()
            || self.dispatch_extent(manifest)? != self.launch.grid
            || self.paced_blocks(kernel).is_some_and(|most| grid::blocks(self.launch.grid) > most))
    }
}

impl Batch {
    /// Adds a launch. If its kernel can print, this waits for it to end. Otherwise a fault may come from a
    /// later call, and the launches that were added after it may have run.
    pub fn launch(&mut self, launch: Prepared) -> Result<Printed, Error> {
        self.check_device(launch.module.context.device())?;
        // Heaps may have come and gone since it was prepared.
        let plan = launch.plan()?;
        if launch.module.options.checks.any() {
            return launch.interpret(self, &plan);
        }
        if launch.needs_the_host(&plan)? {
            self.finish()?;
            let (kernel, status) = launch.run(self, plan, None)?;
            return launch.conclude(self, &kernel, status);
        }
        let status = launch.record(self, &plan)?;
        let threads = launch.launch.all_threads();
        self.defer(Dispatched { launch, kernel: plan.kernel, status }, threads)?;
        Ok(Printed::default())
    }
}

impl Dispatched {
    /// Fails if the launch did. Its batch has been submitted, and has ended.
    pub(crate) fn check(self, batch: &mut Batch) -> Result<(), Error> {
        if self.status.has_failed() {
            self.launch.conclude(batch, &self.kernel, self.status)?;
        }
        Ok(())
    }
}
