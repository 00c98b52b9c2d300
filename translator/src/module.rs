//! The way in: parsed and linked PTX, from which kernels are translated.

use crate::check::{self, Interpreter};
use crate::front::link::{Linked, layout};
use crate::front::{Kernel, extents, lower};
use crate::ir::Storage;
use crate::manifest::status::Site;
use crate::manifest::{Parameter, Variables};
use crate::{
    Error, Location, MathMode, Options, Shape, Source, Target, Translation, Warning, pipeline,
};

/// One or more translation units, parsed and linked.
#[derive(Debug)]
pub struct Module(pub(crate) Linked);

/// What a kernel declares and takes, with its callees.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Attributes {
    /// The number in its unit's `.target`.
    pub arch: Option<u32>,
    /// The threads of its `.reqntid` or `.maxntid`.
    pub max_threads: Option<u32>,
    /// Bytes of static shared memory.
    pub shared_bytes: u64,
    /// Bytes of local memory for each thread, before any is moved to registers.
    pub local_bytes: u64,
}

impl Module {
    /// Parses the sources, and links them together.
    pub fn link(sources: impl IntoIterator<Item = Source>) -> Result<Self, Error> {
        Linked::new(sources).map(Self)
    }

    /// The names of the kernels, in the order of their definitions.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.0.kernels()
    }

    /// Bits in a pointer: 32 or 64.
    pub fn address_bits(&self) -> u32 {
        self.0.address_bits()
    }

    /// The layout of the `.global` and `.const` variables.
    pub fn variables(&self) -> &Variables {
        self.0.variables()
    }

    /// A kernel's parameters, whether or not it can be translated.
    pub fn parameters(&self, kernel: &str) -> Result<Vec<Parameter>, Error> {
        layout::parameters(self.0.program.function(self.0.kernel(kernel)?))
            .map_err(|diagnostic| self.0.sources.error(diagnostic))
    }

    /// What a kernel declares and takes, whatever the launch. It fails if an instruction is refused.
    pub fn attributes(&self, kernel: &str) -> Result<Attributes, Error> {
        let (options, target, shape) = Default::default();
        let kernel = Kernel::new(&self.0, kernel, &options, &target, &shape)?;
        let lowered =
            lower::lower(&kernel).map_err(|mut all| self.0.sources.error(all.swap_remove(0)))?;
        let append = |end: u64, item: &Storage| {
            end.next_multiple_of(item.align.into()) + u64::from(item.size)
        };
        let required = kernel.threads();
        Ok(Attributes {
            arch: self.0.program.units[kernel.id.unit as usize].arch(),
            max_threads: required.or(kernel.declared_max_threads()),
            shared_bytes: lowered.function.shared.variables.iter().fold(0, append),
            local_bytes: lowered.function.slots.iter().map(|(_, slot)| slot).fold(0, append),
        })
    }

    /// Why a kernel's `.reqntid` or `.maxntid` forbids this block, if it does.
    pub fn refuses_block(&self, kernel: &str, block: [u32; 3]) -> Option<String> {
        let kernel = self.0.program.function(self.0.kernel(kernel).ok()?);
        let threads = |sides: [u32; 3]| sides.into_iter().fold(1, u32::saturating_mul);
        let given = threads(block);
        if let Some(required) = extents(kernel, "reqntid").filter(|&required| required != block) {
            return Some(format!("its `.reqntid` is {required:?}, but the block is {block:?}"));
        }
        let most = extents(kernel, "maxntid").map(threads).filter(|&most| most < given)?;
        Some(format!("its `.maxntid` allows {most} threads, but the block has {given}"))
    }

    /// The place in this module's PTX of a site from one of its manifests.
    pub fn locate(&self, site: &Site) -> Option<Location> {
        self.0.sources.locate_site(site)
    }

    /// Every instruction of a kernel and its callees that is refused, not only the first.
    pub fn refusals(&self, kernel: &str) -> Vec<Error> {
        let (options, target, shape) = Default::default();
        match Kernel::new(&self.0, kernel, &options, &target, &shape)
            .map(|kernel| lower::lower(&kernel))
        {
            Ok(Ok(_)) => Vec::new(),
            Ok(Err(refusals)) => {
                refusals.into_iter().map(|diagnostic| self.0.sources.error(diagnostic)).collect()
            }
            Err(error) => vec![error],
        }
    }

    /// What a kernel and its callees hold that NVIDIA's assembler refuses, but that is translated as
    /// it was meant: an instruction newer than `.target`, say. Each cause comes once for a mnemonic,
    /// at its first line. Nothing is translated, and a kernel that does not exist has no warnings.
    pub fn warnings(&self, kernel: &str) -> Vec<Warning> {
        let Ok(kernel) = self.0.kernel(kernel) else { return Vec::new() };
        let doubts = lower::warnings(&self.0.program, kernel).into_iter();
        doubts.map(|(span, message)| self.0.sources.warning(span, message)).collect()
    }

    /// Translates one kernel. The same inputs give the same bytes.
    pub fn translate(
        &self,
        kernel: &str,
        options: &Options,
        target: &Target,
        shape: &Shape,
    ) -> Result<Translation, Error> {
        let kernel = Kernel::new(&self.0, kernel, options, target, shape)?;
        pipeline::translate(&kernel).map_err(|diagnostic| self.0.sources.error(diagnostic))
    }

    /// A kernel as the runner's checks run it.
    #[doc(hidden)]
    pub fn interpreter(
        &self,
        kernel: &str,
        options: &Options,
        shape: &Shape,
    ) -> Result<Interpreter, Error> {
        let (options, target) =
            (Options { math: MathMode::Exact, ..options.clone() }, Target::host());
        let kernel = Kernel {
            is_interpreted: true,
            ..Kernel::new(&self.0, kernel, &options, &target, shape)?
        };
        pipeline::interpreter(&kernel).map_err(|diagnostic| self.0.sources.error(diagnostic))
    }

    /// Runs one of this module's interpreters over a grid, to its end or its first fault.
    #[doc(hidden)]
    pub fn interpret(
        &self,
        kernel: &Interpreter,
        launch: check::Launch,
        memory: &mut dyn check::Memory,
    ) -> check::Outcome {
        kernel.run(&self.0, launch, memory)
    }

    /// A kernel's `.reqnctapercluster`.
    pub fn required_cluster(&self, kernel: &str) -> Option<[u32; 3]> {
        extents(self.0.program.function(self.0.kernel(kernel).ok()?), "reqnctapercluster")
    }

    /// The kernel's intermediate form as text, for reading. Its format may change.
    pub fn intermediate_text(
        &self,
        kernel: &str,
        options: &Options,
        target: &Target,
        shape: &Shape,
    ) -> Result<String, Error> {
        let kernel = Kernel::new(&self.0, kernel, options, target, shape)?;
        let (function, _) =
            pipeline::build_ir(&kernel).map_err(|diagnostic| self.0.sources.error(diagnostic))?;
        Ok(function.to_string())
    }
}
