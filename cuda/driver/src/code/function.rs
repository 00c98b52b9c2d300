//! Kernels and functions, and their attributes.

use std::ffi::CString;
use std::sync::{Arc, Mutex, OnceLock};

use cuda_api::types::{Handle, Name};
use cuda_api::{Out, Result, Status, call, require, say};
use ptx2spv_runner::translator::manifest::Parameter;
use ptx2spv_runner::translator::{Attributes, Severity};
use ptx2spv_runner::{Error, Program};

use super::Module;
use super::library::Kernel;
use crate::context::{self, Context};
use crate::device::{self, MAX_BLOCK_THREADS, Multiprocessor, SHARED_BYTES};
use crate::handles::{self, Object};
use crate::process::Process;
use crate::{errors, locked};

/// No registers are allocated. This many would limit no block, and programs divide by the number.
const REGISTERS: i32 = 32;

/// An `.entry`, whatever the context.
pub struct Entry {
    pub process: &'static Process,
    program: Program,
    pub name: String,
    c_name: CString,
    pub parameters: Vec<Parameter>,
    attributes: OnceLock<Result<Attributes>>,
    warned: OnceLock<Result>,
    choices: Mutex<Choices>,
}

/// What a program has set.
#[derive(Default)]
struct Choices {
    max_dynamic_shared: Option<u32>,
    carveout: Option<i32>,
    cluster: Option<[u32; 3]>,
}

/// A kernel in a module.
pub struct Function {
    pub handle: Handle,
    pub module: Arc<Module>,
    pub entry: Arc<Entry>,
}

impl Object for Function {}

impl Function {
    /// What a handle stands for where CUDA takes either a function or a library's kernel.
    pub fn in_context(handle: Handle, context: &Context) -> Result<Arc<Self>> {
        match handles::get::<Self>(handle) {
            Ok(function) if function.module.owner == context.id => Ok(function),
            Ok(_) => Err(Status::INVALID_HANDLE),
            Err(_) => handles::get::<Kernel>(handle)?.function(context),
        }
    }
}

impl Entry {
    pub(super) fn new(
        process: &'static Process,
        program: &Program,
        name: &str,
    ) -> Result<Self, Error> {
        Ok(Self {
            process,
            parameters: program.parsed().parameters(name)?,
            program: program.clone(),
            name: name.to_owned(),
            c_name: CString::new(name).unwrap_or_default(),
            attributes: OnceLock::new(),
            warned: OnceLock::new(),
            choices: Mutex::default(),
        })
    }

    /// That of a function, or of a library's kernel.
    pub fn of(handle: Handle) -> Result<Arc<Self>> {
        let of_kernel = |_| Ok(handles::get::<Kernel>(handle)?.entry.clone());
        handles::get::<Function>(handle).map(|function| function.entry.clone()).or_else(of_kernel)
    }

    pub fn attributes(&self) -> Result<&Attributes> {
        let find =
            || self.process.space.attributes(&self.program, &self.name).map_err(errors::status);
        self.attributes.get_or_init(find).as_ref().map_err(|&status| status)
    }

    /// Shows, once, what NVIDIA's compiler would refuse. Under `--strict` that is an error.
    pub fn warn(&self) -> Result {
        *self.warned.get_or_init(|| {
            let (is_strict, warnings) =
                (self.process.settings.strict, self.program.parsed().warnings(&self.name));
            let severity = if is_strict { Severity::Error } else { Severity::Warning };
            warnings.iter().for_each(|doubt| {
                say(doubt.location.render(&doubt.file, severity, &doubt.message))
            });
            if is_strict && !warnings.is_empty() { Err(Status::INVALID_PTX) } else { Ok(()) }
        })
    }

    pub fn max_threads(&self) -> Result<u32> {
        Ok(self.attributes()?.max_threads.unwrap_or(u32::MAX).min(MAX_BLOCK_THREADS))
    }

    pub fn max_dynamic_shared(&self) -> Result<u32> {
        let usual = u64::from(SHARED_BYTES).saturating_sub(self.attributes()?.shared_bytes) as u32;
        Ok(locked(&self.choices).max_dynamic_shared.unwrap_or(usual))
    }

    /// The cluster of a launch that states none.
    pub fn preferred_cluster(&self) -> Option<[u32; 3]> {
        self.program.parsed().required_cluster(&self.name).or(locked(&self.choices).cluster)
    }

    /// The value of a `CUfunction_attribute`.
    fn attribute(&self, attribute: u32) -> Result<i32> {
        let (own, variables) = (self.attributes()?, &self.program.parsed().variables().items);
        let reported = self.process.settings.arch;
        Ok(match attribute {
            0 => self.max_threads()? as i32,
            1 => own.shared_bytes as i32,
            2 => variables
                .iter()
                .filter(|variable| variable.constant)
                .map(|variable| variable.size as i32)
                .sum(),
            3 => own.local_bytes as i32,
            4 => REGISTERS,
            // `ptxVersion` is the `.target`, and `binaryVersion` what that was compiled for.
            5 => own.arch.unwrap_or(reported) as i32,
            6 => reported as i32,
            8 => self.max_dynamic_shared()? as i32,
            9 => locked(&self.choices).carveout.unwrap_or(-1),
            11..=13 => {
                self.preferred_cluster().map_or(0, |sides| sides[attribute as usize - 11] as i32)
            }
            // The cache mode, and the rest about clusters.
            7 | 10 | 14 | 15 => 0,
            _ => return Err(Status::INVALID_VALUE),
        })
    }

    fn set_attribute(&self, attribute: u32, value: i32) -> Result {
        match attribute {
            8 => {
                let most = Multiprocessor::of(self.process.settings.arch).block_shared_bytes();
                require(
                    value >= 0 && self.attributes()?.shared_bytes + value as u64 <= most.into(),
                )?;
                locked(&self.choices).max_dynamic_shared = Some(value as u32);
            }
            9 => require((-1..=100).contains(&value))
                .map(|()| locked(&self.choices).carveout = Some(value))?,
            11..=13 if value > 0 => {
                locked(&self.choices).cluster.get_or_insert([1; 3])[attribute as usize - 11] =
                    value as u32
            }
            _ => require((11..=15).contains(&attribute))?,
        }
        Ok(())
    }
}

#[call(2020)]
fn cuFuncGetAttribute(value: Out<i32>, attribute: u32, function: Handle) -> Result {
    value.set(Entry::of(function)?.attribute(attribute)?)
}

#[call(12000)]
fn cuKernelGetAttribute(value: Out<i32>, attribute: u32, kernel: Handle, device: i32) -> Result {
    device::checked(device)?;
    cuFuncGetAttribute(value, attribute, kernel)
}

#[call(9000)]
fn cuFuncSetAttribute(function: Handle, attribute: u32, value: i32) -> Result {
    Entry::of(function)?.set_attribute(attribute, value)
}

#[call(12000)]
fn cuKernelSetAttribute(attribute: u32, value: i32, kernel: Handle, device: i32) -> Result {
    device::checked(device)?;
    cuFuncSetAttribute(kernel, attribute, value)
}

/// A preference, which CUDA too is free to pass over.
#[call(3000, cuFuncSetSharedMemConfig = 4020)]
fn cuFuncSetCacheConfig(function: Handle, config: u32) -> Result {
    Entry::of(function).and(require(config <= 3))
}

#[call(12000)]
fn cuKernelSetCacheConfig(kernel: Handle, config: u32, device: i32) -> Result {
    device::checked(device)?;
    cuFuncSetCacheConfig(kernel, config)
}

#[call(12030, cuKernelGetName = 12030)]
fn cuFuncGetName(name: Out<Name>, function: Handle) -> Result {
    name.set(Entry::of(function)?.c_name.as_ptr())
}

#[call(12040, cuKernelGetParamInfo = 12040)]
fn cuFuncGetParamInfo(
    function: Handle,
    index: usize,
    offset: Out<usize>,
    size: Out<usize>,
) -> Result {
    let entry = Entry::of(function)?;
    let parameter = entry.parameters.get(index).ok_or(Status::INVALID_VALUE)?;
    size.offer(parameter.size as usize);
    offset.set(parameter.offset as usize)
}

#[call(11000)]
fn cuFuncGetModule(module: Out<Handle>, function: Handle) -> Result {
    module.set(handles::get::<Function>(function)?.module.handle)
}

#[call(12040)]
fn cuFuncLoad(function: Handle) -> Result {
    Function::in_context(function, &*context::current()?)?.entry.attributes().map(drop)
}

/// A function needs no loading before a launch.
#[call(12040)]
fn cuFuncIsLoaded(is_loaded: Out<u32>, function: Handle) -> Result {
    handles::get::<Function>(function)?;
    is_loaded.set(1)
}
