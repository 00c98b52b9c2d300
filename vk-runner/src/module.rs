//! Programs, and modules: programs whose variables have memory on a device.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use ptx2spv_translator::{self as translator, MemoryMode, Shape, Source};

use crate::heaps::Pointers;
use crate::kernel::Kernel;
use crate::{Buffer, Context, Error, cache};

/// Parsed and linked PTX. It needs no device, and any number of contexts can load it.
#[derive(Clone, Debug)]
pub struct Program {
    parsed: Arc<translator::Module>,
    /// Stands for the sources.
    pub(crate) digest: u128,
}

impl Program {
    /// Parses the sources, and links them together.
    pub fn link(sources: impl IntoIterator<Item = Source>) -> Result<Self, Error> {
        let sources: Vec<Source> = sources.into_iter().collect();
        let digest = cache::digest(Vec::from_iter(
            sources.iter().map(|source| (&source.name, &source.text, source.first_line)),
        ));
        Ok(Self { parsed: Arc::new(translator::Module::link(sources)?), digest })
    }

    /// Its kernels, their parameters and its variables.
    pub fn parsed(&self) -> &translator::Module {
        &self.parsed
    }
}

/// A program in a context. Its variables keep their values from one launch to the next.
pub struct Module {
    pub(crate) context: Context,
    pub(crate) program: Program,
    pub(crate) pointers: Pointers,
    pub(crate) variables: Buffer,
    kernels: RefCell<HashMap<(String, Shape), Rc<Kernel>>>,
    /// Digests of the launches in which the driver has cut a loop short.
    pub(crate) long_launches: RefCell<HashSet<u128>>,
}

impl Module {
    pub(crate) fn load(context: &Context, program: &Program) -> Result<Self, Error> {
        let pointers = Pointers { bytes: program.parsed.address_bits() as usize / 8 };
        if pointers.bytes < 8 && context.0.options.memory == MemoryMode::Address {
            return Err(Error::Invalid(
                "a module with `.address_size 32` needs a context in descriptor mode".into(),
            ));
        }
        let layout = program.parsed.variables();
        let module = Self {
            context: context.clone(),
            program: program.clone(),
            pointers,
            variables: Buffer::allocate(context, layout.size, layout.align.into())?,
            kernels: RefCell::default(),
            long_launches: RefCell::default(),
        };
        module.reset_variables()?;
        Ok(module)
    }

    /// The program that it was loaded from.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Gives the `.global` and `.const` variables their initial values again.
    pub fn reset_variables(&self) -> Result<(), Error> {
        let layout = self.program.parsed.variables();
        let base = self.address_of(&self.variables)?;
        let mut bytes = vec![0; layout.size as usize];
        for variable in &layout.items {
            let own = &mut bytes[variable.offset as usize..];
            own[..variable.initial.len()].copy_from_slice(&variable.initial);
            for relocation in &variable.relocations {
                let value = base.wrapping_add_signed(relocation.target) >> relocation.shift;
                let size = relocation.size as usize;
                own[relocation.at as usize..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
            }
        }
        self.variables.write(0, &bytes)
    }

    /// The memory of a `.global` or `.const` variable.
    pub fn variable(&self, name: &str) -> Result<Buffer, Error> {
        let found =
            self.program.parsed.variables().items.iter().find(|variable| variable.name == name);
        let variable = found.ok_or_else(|| Error::no_variable(name))?;
        Ok(self.variables.part(variable.offset, variable.size))
    }

    /// The pointer by which this module's kernels reach `buffer`, for storing in memory.
    pub fn address_of(&self, buffer: &Buffer) -> Result<u64, Error> {
        if !Rc::ptr_eq(&buffer.context().0, &self.context.0) {
            return Err(Error::Invalid("the buffer belongs to another context".into()));
        }
        self.pointers.narrow(buffer.address() + buffer.size())?;
        self.pointers.narrow(buffer.address())
    }

    /// A kernel, translated for a launch of this shape.
    pub(crate) fn kernel(&self, name: &str, shape: &Shape) -> Result<Rc<Kernel>, Error> {
        let key = (name.to_owned(), shape.clone());
        if let Some(kernel) = self.kernels.borrow().get(&key) {
            return Ok(kernel.clone());
        }
        let kernel = Rc::new(Kernel::translate(&self.context, &self.program, name, shape)?);
        self.kernels.borrow_mut().insert(key, kernel.clone());
        Ok(kernel)
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Module").field(&Vec::from_iter(self.program.parsed.kernels())).finish()
    }
}
