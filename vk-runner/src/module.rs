//! Programs, and modules: programs whose variables have memory on a device.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use ptx2spv_translator::{self as translator, MemoryMode, Options, Source};

use crate::function::Function;
use crate::heaps::Pointers;
use crate::{Buffer, Context, Error, Memory, cache, locked};

/// Parsed and linked PTX. It needs no device, and any number of contexts can load it.
#[derive(Clone, Debug)]
pub struct Program {
    parsed: Arc<translator::Module>,
    /// Stands for the sources.
    pub(crate) digest: u128,
    /// Whether it may read `%dynamic_smem_size` or `%total_smem_size`.
    pub(crate) asks_shared_size: bool,
}

impl Program {
    /// Parses the sources, and links them together.
    pub fn link(sources: impl IntoIterator<Item = Source>) -> Result<Self, Error> {
        let sources: Vec<Source> = sources.into_iter().collect();
        let digest = cache::digest(Vec::from_iter(
            sources.iter().map(|source| (&source.name, &source.text, source.first_line)),
        ));
        let asks_shared_size = sources.iter().any(|source| source.text.contains("_smem_size"));
        Ok(Self { parsed: Arc::new(translator::Module::link(sources)?), digest, asks_shared_size })
    }

    /// Its kernels, their parameters and its variables.
    pub fn parsed(&self) -> &translator::Module {
        &self.parsed
    }
}

impl From<Program> for Arc<translator::Module> {
    fn from(program: Program) -> Self {
        program.parsed
    }
}

/// A program in a context. Its variables keep their values from one launch to the next. Clones share them.
#[derive(Clone)]
pub struct Module {
    pub(crate) context: Context,
    pub(crate) program: Program,
    pub(crate) options: Options,
    pub(crate) pointers: Pointers,
    pub(crate) variables: Buffer,
    functions: Arc<Mutex<HashMap<String, Arc<Function>>>>,
}

impl Module {
    pub(crate) fn load(
        context: &Context,
        program: &Program,
        memory: Memory,
        options: &Options,
    ) -> Result<Self, Error> {
        let pointers = Pointers { bytes: program.parsed.address_bits() as usize / 8 };
        if pointers.bytes < 8 && options.memory == MemoryMode::Address {
            return Err(Error::Invalid(
                "a module with `.address_size 32` needs a context in descriptor mode".into(),
            ));
        }
        let layout = program.parsed.variables();
        let module = Self {
            context: context.clone(),
            program: program.clone(),
            options: options.clone(),
            pointers,
            variables: Buffer::allocate(context, layout.size, layout.align.into(), memory)?,
            functions: Arc::default(),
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
        let end = |variable: &translator::manifest::Variable| {
            variable.offset + variable.initial.len() as u64
        };
        let initialized = || layout.items.iter().filter(|variable| !variable.initial.is_empty());
        let mut bytes = vec![0; initialized().map(end).max().unwrap_or(0) as usize];
        for variable in initialized() {
            let own = &mut bytes[variable.offset as usize..];
            own[..variable.initial.len()].copy_from_slice(&variable.initial);
            for relocation in &variable.relocations {
                let value = base.wrapping_add_signed(relocation.target) >> relocation.shift;
                let size = relocation.size as usize;
                own[relocation.at as usize..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
            }
        }
        self.variables.initialize(&bytes)
    }

    /// The memory of a `.global` or `.const` variable.
    pub fn variable(&self, name: &str) -> Result<Buffer, Error> {
        let found =
            self.program.parsed.variables().items.iter().find(|variable| variable.name == name);
        let variable = found.ok_or_else(|| Error::no_variable(name))?;
        self.variables.part(variable.offset, variable.size)
    }

    /// The memory of all its variables, each at the offset that the program gives it.
    pub fn variables(&self) -> &Buffer {
        &self.variables
    }

    /// The pointer by which this module's kernels reach `buffer`, for storing in memory.
    pub fn address_of(&self, buffer: &Buffer) -> Result<u64, Error> {
        if !buffer.context().is(&self.context) {
            return Err(Error::Invalid("the buffer belongs to another context".into()));
        }
        self.pointers.narrow(buffer.address() + buffer.size())?;
        self.pointers.narrow(buffer.address())
    }

    pub(crate) fn function(&self, name: &str) -> Result<Arc<Function>, Error> {
        let mut functions = locked(&self.functions);
        if let Some(function) = functions.get(name) {
            return Ok(function.clone());
        }
        let function = Arc::new(Function::new(name, self.program.parsed.parameters(name)?));
        functions.insert(name.to_owned(), function.clone());
        Ok(function)
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Module").field(&Vec::from_iter(self.program.parsed.kernels())).finish()
    }
}
