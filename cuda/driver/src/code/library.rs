//! Libraries: code that becomes a module in each context that uses it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cuda_api::types::{Address, Handle};
use cuda_api::{In, Out, Result, Status, Text, call};
use ptx2spv_runner::{self as runner, Memory, Source};

use super::{Code, Entry, Function, Logs, Module, image};
use crate::context::{self, Context};
use crate::handles::{self, NOBODY, Object};
use crate::process::process;
use crate::{locked, memory};

struct Library {
    handle: Handle,
    code: Arc<Code>,
    /// Managed variables have one address in all contexts.
    managed: Option<runner::Module>,
    /// By the id of their context.
    modules: Mutex<HashMap<Handle, Handle>>,
    kernels: Mutex<HashMap<String, Handle>>,
}

impl Object for Library {}

pub(super) struct Kernel {
    library: Arc<Library>,
    pub(super) entry: Arc<Entry>,
}

impl Object for Kernel {}

impl Library {
    fn module(&self, context: &Context) -> Result<Arc<Module>> {
        let mut modules = locked(&self.modules);
        if let Some(&handle) = modules.get(&context.id) {
            return handles::get(handle);
        }
        let loaded = self.managed.clone().map_or_else(|| self.code.load(Some(context)), Ok)?;
        let module = Module::create(context, self.code.clone(), loaded);
        modules.insert(context.id, module.handle);
        Ok(module)
    }

    fn kernel(self: &Arc<Self>, name: &str) -> Result<Handle> {
        let kernel = Kernel { library: self.clone(), entry: self.code.entry(name)? };
        Ok(*locked(&self.kernels)
            .entry(name.to_owned())
            .or_insert_with(|| handles::add(NOBODY, kernel)))
    }
}

impl Kernel {
    pub(super) fn function(&self, context: &Context) -> Result<Arc<Function>> {
        self.library.module(context)?.function(&self.entry.name)
    }
}

fn load(
    library: Out<Handle>,
    logs: &Logs,
    read: impl FnOnce(&Logs) -> Result<Vec<Source>>,
) -> Result {
    process()?;
    library.make(|| {
        let (handle, code) = (handles::fresh(), Code::link(read(logs)?, logs)?);
        let managed = (code.memory == Memory::Host).then(|| code.load(None)).transpose()?;
        let library =
            Library { handle, code, managed, modules: Mutex::default(), kernels: Mutex::default() };
        Ok(handles::put(handle, NOBODY, library.into()).handle)
    })
}

#[call(12000)]
fn cuLibraryLoadData(
    library: Out<Handle>,
    data: In<u8>,
    options: In<u32>,
    values: In<usize>,
    count: u32,
) -> Result {
    load(library, &Logs::new(count, options, values)?, |logs| image::at(data, logs))
}

#[call(12000)]
fn cuLibraryLoadFromFile(
    library: Out<Handle>,
    path: Text,
    options: In<u32>,
    values: In<usize>,
    count: u32,
) -> Result {
    load(library, &Logs::new(count, options, values)?, |logs| image::in_file(path, logs))
}

#[call(12000)]
fn cuLibraryUnload(library: Handle) -> Result {
    let library = handles::take::<Library>(library)?;
    handles::forget(locked(&library.kernels).values().copied());
    locked(&library.modules)
        .values()
        .flat_map(|&module| handles::get::<Module>(module))
        .for_each(|module| module.unload());
    library.managed.iter().for_each(|loaded| memory::remove(loaded.variables().address()));
    Ok(())
}

#[call(12000)]
fn cuLibraryGetKernel(kernel: Out<Handle>, library: Handle, name: Text) -> Result {
    kernel.set(handles::get::<Library>(library)?.kernel(name.str()?)?)
}

#[call(12040)]
fn cuLibraryGetKernelCount(count: Out<u32>, library: Handle) -> Result {
    count.set(handles::get::<Library>(library)?.code.kernel_names().count() as u32)
}

#[call(12040)]
fn cuLibraryEnumerateKernels(kernels: Out<Handle>, room: u32, library: Handle) -> Result {
    let library = handles::get::<Library>(library)?;
    let mut names = library.code.kernel_names().take(room as usize).enumerate();
    names.try_for_each(|(index, name)| kernels.set_nth(index, library.kernel(name)?))
}

#[call(12000)]
fn cuLibraryGetModule(module: Out<Handle>, library: Handle) -> Result {
    module.set(handles::get::<Library>(library)?.module(&*context::current()?)?.handle)
}

#[call(12000)]
fn cuLibraryGetGlobal(
    address: Out<Address>,
    bytes: Out<u64>,
    library: Handle,
    name: Text,
) -> Result {
    handles::get::<Library>(library)?.module(&*context::current()?)?.variable(name, address, bytes)
}

#[call(12000)]
fn cuLibraryGetManaged(
    address: Out<Address>,
    bytes: Out<u64>,
    library: Handle,
    name: Text,
) -> Result {
    let library = handles::get::<Library>(library)?;
    let variable =
        library.managed.as_ref().and_then(|loaded| loaded.variable(name.str().ok()?).ok());
    let variable = variable.ok_or(Status::NOT_FOUND)?;
    address.offer(variable.address());
    bytes.offer(variable.size());
    Ok(())
}

#[call(12000)]
fn cuKernelGetFunction(function: Out<Handle>, kernel: Handle) -> Result {
    function.set(handles::get::<Kernel>(kernel)?.function(&*context::current()?)?.handle)
}

#[call(12050)]
fn cuKernelGetLibrary(library: Out<Handle>, kernel: Handle) -> Result {
    library.set(handles::get::<Kernel>(kernel)?.library.handle)
}
