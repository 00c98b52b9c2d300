//! Modules: code with variables, in one context.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cuda_api::types::{Address, Handle};
use cuda_api::{In, Out, Result, Status, Text, call};
use ptx2spv_runner::{self as runner, Source};

use super::{Code, Function, Logs, image};
use crate::context::{self, Context};
use crate::handles::{self, Object};
use crate::images::Reference;
use crate::memory::{self, Kind};
use crate::process::process;
use crate::{errors, locked};

pub struct Module {
    pub handle: Handle,
    /// The id of its context.
    pub owner: Handle,
    pub code: Arc<Code>,
    pub loaded: runner::Module,
    functions: Mutex<HashMap<String, Handle>>,
    pub references: Mutex<Vec<Arc<Reference>>>,
}

impl Object for Module {}

impl Code {
    /// Gives the variables memory, which `context` owns if there is one.
    pub(super) fn load(&self, context: Option<&Context>) -> Result<runner::Module> {
        let loaded =
            self.process.space.load_in(&self.program, self.memory).map_err(errors::status)?;
        let is_managed = self.memory == runner::Memory::Host;
        memory::enter(loaded.variables().clone(), Kind::Variables { is_managed }, context, 0);
        Ok(loaded)
    }
}

impl Module {
    pub(super) fn create(context: &Context, code: Arc<Code>, loaded: runner::Module) -> Arc<Self> {
        let (handle, owner) = (handles::fresh(), context.id);
        let module = Self {
            handle,
            owner,
            code,
            loaded,
            functions: Mutex::default(),
            references: Mutex::default(),
        };
        handles::put(handle, owner, module.into())
    }

    /// Work that is queued keeps what it needs of it.
    pub(super) fn unload(&self) {
        handles::forget(locked(&self.functions).values().copied().chain([self.handle]));
        handles::forget(locked(&self.references).iter().map(|reference| reference.handle));
        memory::remove(self.loaded.variables().address());
    }

    pub(super) fn function(self: &Arc<Self>, name: &str) -> Result<Arc<Function>> {
        let mut functions = locked(&self.functions);
        if let Some(&handle) = functions.get(name) {
            return handles::get(handle);
        }
        let function = Function {
            handle: handles::fresh(),
            module: self.clone(),
            entry: self.code.entry(name)?,
        };
        functions.insert(name.to_owned(), function.handle);
        Ok(handles::put(function.handle, self.owner, function.into()))
    }

    pub(super) fn variable(&self, name: Text, address: Out<Address>, bytes: Out<u64>) -> Result {
        let variable = self.loaded.variable(name.str()?).map_err(errors::status)?;
        address.offer(variable.address());
        bytes.offer(variable.size());
        Ok(())
    }

    fn reference(&self, name: &str, is_surface: bool) -> Result<Handle> {
        if !self.code.references.iter().any(|known| known == name) {
            return Err(Status::NOT_FOUND);
        }
        let mut references = locked(&self.references);
        if let Some(known) =
            references.iter().find(|known| known.name == name && known.is_surface == is_surface)
        {
            return Ok(known.handle);
        }
        let reference = Reference::create(self.owner, name, is_surface);
        references.push(reference.clone());
        Ok(reference.handle)
    }
}

fn load(
    module: Out<Handle>,
    logs: &Logs,
    read: impl FnOnce(&Logs) -> Result<Vec<Source>>,
) -> Result {
    let context = context::current()?;
    module.make(|| {
        let code = Code::link(read(logs)?, logs)?;
        let loaded = code.load(Some(&context))?;
        Ok(Module::create(&context, code, loaded).handle)
    })
}

#[call(2000)]
fn cuModuleLoad(module: Out<Handle>, path: Text) -> Result {
    load(module, &Logs::none(), |logs| image::in_file(path, logs))
}

#[call(2000, cuModuleLoadFatBinary = 2000)]
fn cuModuleLoadData(module: Out<Handle>, data: In<u8>) -> Result {
    cuModuleLoadDataEx(module, data, 0, In::NULL, In::NULL)
}

#[call(2010)]
fn cuModuleLoadDataEx(
    module: Out<Handle>,
    data: In<u8>,
    count: u32,
    options: In<u32>,
    values: In<usize>,
) -> Result {
    load(module, &Logs::new(count, options, values)?, |logs| image::at(data, logs))
}

#[call(2000)]
fn cuModuleUnload(module: Handle) -> Result {
    handles::get::<Module>(module).map(|module| module.unload())
}

#[call(2000)]
fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: Text) -> Result {
    function.set(handles::get::<Module>(module)?.function(name.str()?)?.handle)
}

#[call(12040)]
fn cuModuleGetFunctionCount(count: Out<u32>, module: Handle) -> Result {
    count.set(handles::get::<Module>(module)?.code.kernel_names().count() as u32)
}

#[call(12040)]
fn cuModuleEnumerateFunctions(functions: Out<Handle>, room: u32, module: Handle) -> Result {
    let module = handles::get::<Module>(module)?;
    let mut names = module.code.kernel_names().take(room as usize).enumerate();
    names.try_for_each(|(index, name)| functions.set_nth(index, module.function(name)?.handle))
}

#[call(3020)]
fn cuModuleGetGlobal_v2(
    address: Out<Address>,
    bytes: Out<u64>,
    module: Handle,
    name: Text,
) -> Result {
    handles::get::<Module>(module)?.variable(name, address, bytes)
}

#[call(2000)]
fn cuModuleGetTexRef(reference: Out<Handle>, module: Handle, name: Text) -> Result {
    reference.set(handles::get::<Module>(module)?.reference(name.str()?, false)?)
}

#[call(3000)]
fn cuModuleGetSurfRef(reference: Out<Handle>, module: Handle, name: Text) -> Result {
    reference.set(handles::get::<Module>(module)?.reference(name.str()?, true)?)
}

#[call(11070)]
fn cuModuleGetLoadingMode(mode: Out<u32>) -> Result {
    const LAZY: u32 = 2;
    process()?;
    mode.set(LAZY)
}
