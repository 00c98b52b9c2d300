//! Launching a kernel: choosing its shape, and running it again if the driver cuts a loop short.

mod arguments;
mod bindings;
mod dispatch;
mod grid;
mod limits;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ptx2spv_translator::manifest::Hidden;
use ptx2spv_translator::{Manifest, MemoryMode, Packing, Shape};

pub use self::arguments::Argument;
use self::arguments::Packed;
use self::bindings::Backup;
use crate::images::{Handle, LaunchImages};
use crate::kernel::Kernel;
use crate::{Buffer, Error, Module, cache};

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
    shared: u32,
    arguments: Vec<Argument>,
    references: Vec<(String, Handle)>,
    reachable: Vec<Handle>,
    envregs: BTreeMap<u8, u32>,
    timeout: Option<Duration>,
    cooperative: bool,
    packing: Option<Packing>,
}

impl Launch {
    /// A launch with so many blocks in the grid and threads in a block, and no arguments yet.
    pub fn new(kernel: impl Into<String>, grid: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            kernel: kernel.into(),
            grid,
            block,
            shared: 0,
            arguments: Vec::new(),
            references: Vec::new(),
            reachable: Vec::new(),
            envregs: (6..).zip(grid).collect(),
            timeout: None,
            cooperative: false,
            packing: None,
        }
    }

    /// Adds the next argument: a number, a `&Buffer`, or any other [`Argument`].
    pub fn arg(mut self, argument: impl Into<Argument>) -> Self {
        self.arguments.push(argument.into());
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

    fn chosen_packing(&self) -> Packing {
        let extents = self.grid.iter().chain(&self.block);
        let threads = extents.fold(1u64, |all, &extent| all.saturating_mul(extent.into()));
        self.packing.unwrap_or(if threads < MANY_THREADS {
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
}

/// A launch whose arguments have been checked and packed.
struct Prepared<'a> {
    module: &'a Module,
    launch: &'a Launch,
    arguments: Packed,
    images: LaunchImages,
    deadline: Option<Instant>,
    /// `%gridid`.
    number: u32,
    /// The workspace of a cooperative launch.
    workspace: Option<Buffer>,
}

impl Module {
    /// Runs a kernel, and waits for it to end.
    pub fn launch(&self, launch: &Launch) -> Result<Report, Error> {
        launch.check_extent()?;
        let arguments = Packed::new(self, launch)?;
        let images = LaunchImages::new(
            &self.context,
            &arguments.handles,
            &launch.references,
            &launch.reachable,
        )?;
        let deadline = launch.timeout.and_then(|limit| Instant::now().checked_add(limit));
        let workspace =
            launch.cooperative.then(|| self.context.zeroed(WORKSPACE_BYTES)).transpose()?;
        let launches = &self.context.0.launches_made;
        launches.update(|made| made.wrapping_add(1));
        Prepared {
            module: self,
            launch,
            arguments,
            images,
            deadline,
            number: launches.get(),
            workspace,
        }
        .run()
    }
}

impl Prepared<'_> {
    fn run(&self) -> Result<Report, Error> {
        let (mut shape, mut kernel) = self.choose_shape()?;
        let identity =
            cache::digest((&self.launch.kernel, self.launch.grid, &shape, &self.arguments.bytes));
        let known_to_be_long = self.module.long_launches.borrow().contains(&identity);

        if !known_to_be_long && !kernel.manifest.scheme.waits_on_other_blocks {
            let status = &kernel.manifest.status;
            let backup = status
                .detects_cut_loops
                .then(|| Backup::take(self, &kernel.manifest))
                .transpose()?;
            // A write that the attempt dropped can be the cause of any fault.
            let drops_writes =
                status.confined_writes.as_ref().is_some_and(|written| !written.is_empty());
            match (self.dispatch(&kernel), backup) {
                (Err(Error::LoopCut(_)), Some(backup)) => {
                    backup.restore(self)?;
                    self.module.long_launches.borrow_mut().insert(identity);
                }
                (Err(Error::Fault(_)), Some(backup)) if drops_writes => backup.restore(self)?,
                (outcome, _) => return outcome,
            }
        }
        shape.resumable = true;
        let waits = kernel.manifest.scheme.waits_on_other_blocks;
        kernel = self.kernel(&shape).map_err(|error| match error {
            error if waits => error,
            error => Error::LoopCut(format!(
                "`{}` cannot be made resumable: {error}",
                self.launch.kernel
            )),
        })?;
        self.dispatch(&kernel)
    }

    fn kernel(&self, shape: &Shape) -> Result<Rc<Kernel>, Error> {
        self.module.kernel(&self.launch.kernel, shape)
    }

    /// Translates for all that is known of the launch.
    fn choose_shape(&self) -> Result<(Shape, Rc<Kernel>), Error> {
        let context = &self.module.context.0;
        let mut shape = Shape::default();
        shape.block = Some(self.launch.block);
        shape.dynamic_shared = Some(self.arguments.dynamic_shared);
        shape.images = Some(self.images.shape());
        shape.pointers = Some(self.valid_pointers());
        shape.packing = self.launch.chosen_packing();
        (shape.counts_launches, shape.gives_malloc_heap) = (true, true);
        // By device address, only a kernel that may be cut short needs to know the heaps.
        let needs_heaps = context.options.memory == MemoryMode::Descriptor
            || context.target.faults.loop_cap.is_some();
        loop {
            shape.heaps = needs_heaps.then(|| context.heaps.borrow().count());
            let kernel = self.kernel(&shape)?;
            self.launch.check_block(&kernel.manifest.workgroup)?;
            let mut hidden = kernel.manifest.hidden_inputs.iter();
            let calls_malloc = hidden.any(|input| matches!(input.kind, Hidden::MallocHeap { .. }));
            if !calls_malloc || context.malloc_heap.borrow().is_some() {
                return Ok((shape, kernel));
            }
            // The memory for `malloc` may need a heap of its own.
            context.make_malloc_heap()?;
        }
    }
}
