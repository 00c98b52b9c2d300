//! The PTX of one source, and its kernels.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use command_line::flags::RunFlags;
use command_line::library::{Names, argument_types, case_type, demangle, grouped};
use ptx2spv_runner::{self as runner, MemoryMode, Module, Program};
use ptx2spv_translator::{Shape, Source, extract, kernel_names};
use pyo3::prelude::*;

use crate::errors::{Raised, Result, warn};
use crate::launch::Request;
use crate::memory::{Buffer, Held};
use crate::session::{self, Session};

/// Sources that need each other. They are linked, and loaded, when one of their kernels is first wanted.
pub struct Unit {
    sources: Vec<Source>,
    pub flags: RunFlags,
    program: OnceLock<std::result::Result<Program, runner::Error>>,
    module: Mutex<Option<Held<Module>>>,
    on_host: Mutex<Option<Held<Module>>>,
}

impl Unit {
    fn program(&self) -> Result<&Program> {
        let linked = self.program.get_or_init(|| Program::link(self.sources.clone()));
        Ok(linked.as_ref().map_err(runner::Error::clone)?)
    }

    /// The module in this session. Once a device has been given up, it is loaded afresh on the next.
    pub fn module(&self, session: &'static Session) -> Result<Module> {
        let mut options = self.flags.translation.options();
        options.memory = session.memory;
        kept(&self.module, session, || Ok(session.context.load_with(self.program()?, &options)?))
    }

    /// A module whose kernels can follow the host's pointers, if the device allows one.
    pub fn module_on_host(&self, session: &'static Session) -> Option<Module> {
        let (context, mut options) = (session.on_host()?, self.flags.translation.options());
        (options.memory, options.check, options.checks) =
            (MemoryMode::Address, false, Default::default());
        kept(&self.on_host, session, || Ok(context.load_with(self.program()?, &options)?)).ok()
    }
}

fn kept(
    slot: &Mutex<Option<Held<Module>>>,
    session: &'static Session,
    load: impl FnOnce() -> Result<Module>,
) -> Result<Module> {
    let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
    match slot.as_ref().and_then(|held| held.get().ok()) {
        Some(module) => Ok(module.clone()),
        None => slot.insert(Held::new(session, load()?)).get().cloned(),
    }
}

#[pyclass(frozen)]
pub struct Library {
    units: Vec<Arc<Unit>>,
    /// Each kernel, with the number of its unit.
    kernels: Vec<(String, usize)>,
    names: OnceLock<Names>,
}

#[pymethods]
impl Library {
    /// `flags` are as the command line takes them.
    #[new]
    fn new(py: Python, name: &str, bytes: &[u8], flags: Vec<String>) -> Result<Self> {
        let flags = session::flags(&flags)?;
        let sources = py.detach(|| extract(name, bytes, flags.input.arch))?;
        for source in &sources {
            warn(py, source.warnings.iter().map(|doubt| format!("{}: {doubt}", source.name)))?;
        }
        py.detach(|| {
            let mut this = Self { units: Vec::new(), kernels: Vec::new(), names: OnceLock::new() };
            for (number, (_, sources)) in grouped(sources).into_iter().enumerate() {
                let names = sources.iter().flat_map(kernel_names);
                this.kernels.extend(names.map(|name| (name.to_owned(), number)));
                let (flags, (program, module, on_host)) = (flags.clone(), Default::default());
                this.units.push(Arc::new(Unit { sources, flags, program, module, on_host }));
            }
            if let [only] = &this.units[..] {
                let names = only.program()?.parsed().kernels();
                this.kernels = names.map(|name| (name.to_owned(), 0)).collect();
            }
            Ok(this)
        })
    }

    fn kernels(&self) -> Vec<&str> {
        self.kernels.iter().map(|(name, _)| &**name).collect()
    }

    fn kernel(&self, py: Python, wanted: &str) -> Result<Kernel> {
        let (kernel, warnings) = py.detach(|| {
            let names = self.names.get_or_init(|| Names::new(self.kernels()));
            let found = names.find(wanted).map_err(|error| Raised::new("NotFoundError", error))?;
            let (name, unit) = self.kernels[found[0]].clone();
            if let Some(&other) = found.iter().find(|&&other| self.kernels[other].0 != name) {
                let [one, other] = [&name, &self.kernels[other].0].map(|name| readable(name));
                let message =
                    format!("`{wanted}` names several kernels, such as `{one}` and `{other}`");
                return Err(Raised::Own { class: "NotFoundError", message });
            }
            let unit = self.units[unit].clone();
            let warnings =
                unit.flags.translation.warnings(unit.program()?.parsed().warnings(&name));
            let warnings = warnings.map_err(|error| Raised::new("TranslationError", error))?;
            Ok((Kernel { unit, name }, warnings))
        })?;
        warn(py, warnings)?;
        Ok(kernel)
    }

    /// The name and the size of each variable.
    fn variables(&self, py: Python) -> Result<Vec<(String, u64)>> {
        py.detach(|| {
            let mut all = Vec::new();
            for unit in &self.units {
                let variables = unit.program()?.parsed().variables().items.iter();
                all.extend(variables.map(|variable| (variable.name.clone(), variable.size)));
            }
            Ok(all)
        })
    }

    fn variable(&self, py: Python, name: &str) -> Result<Buffer> {
        py.detach(|| {
            let session = Session::current()?;
            for unit in &self.units {
                let mut variables = unit.program()?.parsed().variables().items.iter();
                if variables.any(|variable| variable.name == name) {
                    return Ok(Buffer(Held::new(session, unit.module(session)?.variable(name)?)));
                }
            }
            let message = format!("the module has no variable `{name}`");
            Err(Raised::Own { class: "NotFoundError", message })
        })
    }
}

fn readable(name: &str) -> String {
    demangle(name).unwrap_or_else(|| name.to_owned())
}

/// The fields of `ptx2spv.Parameter`.
type Parameter = (String, String, u32, Option<String>, Option<&'static str>);

#[pyclass(frozen)]
pub struct Kernel {
    pub unit: Arc<Unit>,
    #[pyo3(get)]
    pub name: String,
}

#[pymethods]
impl Kernel {
    fn demangled(&self) -> Option<String> {
        demangle(&self.name)
    }

    fn pointer_bytes(&self) -> Result<u32> {
        Ok(self.unit.program()?.parsed().address_bits() / 8)
    }

    fn is_checked(&self) -> bool {
        self.unit.flags.translation.options().check
    }

    fn has_variables(&self) -> Result<bool> {
        Ok(!self.unit.program()?.parsed().variables().items.is_empty())
    }

    fn parameters(&self) -> Result<Vec<Parameter>> {
        let parameters = self.unit.program()?.parsed().parameters(&self.name)?;
        // A pack of arguments, or an empty struct, can make the two lists differ.
        let declared = argument_types(&self.name).filter(|types| types.len() == parameters.len());
        let describe = |(number, one): (usize, ptx2spv_translator::manifest::Parameter)| {
            let declared = declared.as_ref().and_then(|types| case_type(&types[number]));
            (one.name, one.ty, one.size, one.points_to, declared)
        };
        Ok(parameters.into_iter().enumerate().map(describe).collect())
    }

    /// The module, and its manifest as JSON.
    fn translate(
        &self,
        py: Python,
        block: Option<[u32; 3]>,
        shared: Option<u32>,
    ) -> Result<(Vec<u8>, String)> {
        py.detach(|| {
            let (module, flags) = (self.unit.program()?.parsed(), &self.unit.flags.translation);
            if let Some(cause) = block.and_then(|block| module.refuses_block(&self.name, block)) {
                return Err(Raised::value(format!("kernel `{}`: {cause}", self.name)));
            }
            let target =
                flags.target().map_err(|error| Raised::new("ArgumentValueError", error))?;
            let mut shape = Shape::default();
            (shape.block, shape.dynamic_shared) = (block, shared);
            let made = module.translate(
                &self.name,
                &flags.options(),
                &target.unwrap_or_default(),
                &shape,
            )?;
            let manifest = serde_json::to_string(&made.manifest)
                .expect("a manifest has only what JSON can hold");
            Ok((made.spirv.iter().flat_map(|word| word.to_le_bytes()).collect(), manifest))
        })
    }

    fn launch(&self, py: Python, request: Request) -> Result<()> {
        crate::launch::launch(py, self, request)
    }
}
