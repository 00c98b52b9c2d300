//! Launching a kernel: choosing its shape, and running it again if the driver cuts a loop short.

mod arguments;
mod bindings;
mod dispatch;
mod grid;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ptx2spv_translator::manifest::{Resource, Workgroup};
use ptx2spv_translator::{Manifest, Shape};

pub use self::arguments::Argument;
use self::arguments::Packed;
use self::bindings::Backup;
use crate::images::{Handle, LaunchImages};
use crate::kernel::Kernel;
use crate::{Error, Module, cache};

/// CUDA's limit, on which the translator relies.
const MAX_BLOCK_THREADS: u64 = 1024;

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

    /// Fails with [`Error::TimedOut`] if the launch takes longer than this.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    fn invalid(&self, cause: impl std::fmt::Display) -> Error {
        Error::Invalid(format!("kernel `{}`: {cause}", self.kernel))
    }

    fn threads(&self) -> u64 {
        self.block.iter().fold(1, |threads, &side| threads.saturating_mul(side.into()))
    }

    fn check_extent(&self) -> Result<(), Error> {
        if self.grid.contains(&0) || self.block.contains(&0) {
            Err(Error::invalid_launch(
                &self.kernel,
                "the grid and the block must be at least 1 on each axis",
            ))
        } else if self.threads() > MAX_BLOCK_THREADS {
            Err(Error::invalid_launch(
                &self.kernel,
                format!("a block has at most {MAX_BLOCK_THREADS} threads, not {}", self.threads()),
            ))
        } else {
            Ok(())
        }
    }

    fn check_block(&self, rules: &Workgroup) -> Result<(), Error> {
        if let Some(required) = rules.required_block.filter(|&required| required != self.block) {
            return Err(Error::invalid_launch(
                &self.kernel,
                format!("its `.reqntid` is {required:?}, but the block is {:?}", self.block),
            ));
        }
        if let Some(most) = rules.max_threads.filter(|&most| u64::from(most) < self.threads()) {
            return Err(Error::invalid_launch(
                &self.kernel,
                format!(
                    "its `.maxntid` allows {most} threads, but the block has {}",
                    self.threads()
                ),
            ));
        }
        Ok(())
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
        Prepared { module: self, launch, arguments, images, deadline }.run()
    }
}

impl Prepared<'_> {
    fn run(&self) -> Result<Report, Error> {
        let (mut shape, mut kernel) = self.choose_shape()?;
        let identity =
            cache::digest((&self.launch.kernel, self.launch.grid, &shape, &self.arguments.bytes));
        let known_to_be_long = self.module.long_launches.borrow().contains(&identity);

        if !known_to_be_long && !kernel.manifest.scheme.waits_on_other_blocks {
            let may_be_cut = kernel.manifest.status.detects_cut_loops;
            let backup = may_be_cut.then(|| Backup::take(self, &kernel.manifest)).transpose()?;
            match (self.dispatch(&kernel), backup) {
                (Err(Error::LoopCut(_)), Some(backup)) => backup.restore(self)?,
                (outcome, _) => return outcome,
            }
            self.module.long_launches.borrow_mut().insert(identity);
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

    /// Translates for a buffer in each pointer argument if the arguments allow it, else for heaps.
    fn choose_shape(&self) -> Result<(Shape, Rc<Kernel>), Error> {
        let mut shape = Shape::default();
        shape.block = Some(self.launch.block);
        shape.dynamic_shared = Some(self.arguments.dynamic_shared);
        shape.images = Some(self.images.shape());
        let mut kernel = self.kernel(&shape)?;
        self.launch.check_block(&kernel.manifest.workgroup)?;

        let heaps = self.module.context.0.heaps.borrow().count();
        let bindings = &kernel.manifest.bindings;
        let binds_a_heap =
            bindings.iter().any(|binding| matches!(binding.resource, Resource::Heap { .. }));
        if (binds_a_heap && heaps > 1) || !self.pointers_are_distinct(&kernel.manifest) {
            shape.heaps = Some(heaps);
            kernel = self.kernel(&shape)?;
        }
        Ok((shape, kernel))
    }
}
