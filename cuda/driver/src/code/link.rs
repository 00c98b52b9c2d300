//! The linker. It checks that its inputs make a program, and gives them back as one image.

use std::sync::{Mutex, OnceLock};

use cuda_api::types::Handle;
use cuda_api::{In, Out, Result, Status, Text, call, lacks, require};
use ptx2spv_runner::Source;
use ptx2spv_runner::translator::{ErrorKind, link_groups};

use super::{Code, Logs, image};
use crate::handles::{self, NOBODY, Object};
use crate::locked;
use crate::process::process;

const PTX: u32 = 1;
const LIBRARY: u32 = 4;
const NVVM: u32 = 5;

struct Linker {
    logs: Logs,
    /// Each unit, and whether it is from a library, which lends only what the others need.
    units: Mutex<Vec<(Source, bool)>>,
    image: OnceLock<Vec<u8>>,
}

impl Object for Linker {}

impl Linker {
    fn add(&self, kind: u32, name: &str, bytes: &[u8]) -> Result {
        require(kind <= NVVM)?;
        if kind == NVVM {
            return Err(lacks("linking NVVM's intermediate form"));
        }
        // The device runtime is for launches from kernels. Its other calls are built into the translator.
        if kind == LIBRARY
            && bytes.windows(DEVICE_RUNTIME.len()).any(|window| window == DEVICE_RUNTIME)
        {
            return Ok(());
        }
        let end = bytes.iter().position(|&byte| kind == PTX && byte == 0).unwrap_or(bytes.len());
        let sources =
            image::in_bytes(name, &bytes[..end], &self.logs).map_err(|status| match status {
                Status::INVALID_IMAGE if kind == PTX => Status::INVALID_PTX,
                other => other,
            })?;
        locked(&self.units).extend(sources.into_iter().map(|source| (source, kind == LIBRARY)));
        Ok(())
    }

    fn link(&self) -> Result<Vec<u8>> {
        let (all, is_optional): (Vec<_>, Vec<_>) = locked(&self.units).iter().cloned().unzip();
        let needed = link_groups(&all)
            .into_iter()
            .filter(|group| group.iter().any(|&unit| !is_optional[unit]));
        let sources: Vec<_> = needed.flatten().map(|unit| all[unit].clone()).collect();
        let image = image::linked_image(&sources);
        let code = Code::link(sources, &self.logs)?;
        // What is valid but not supported is refused when it is launched, so that other kernels can be.
        let mut refusals =
            code.kernel_names().flat_map(|kernel| code.program.parsed().refusals(kernel));
        match refusals.find(|error| error.kind() == ErrorKind::InvalidPtx) {
            Some(error) => Err(self.logs.refuse(error, Status::INVALID_PTX)),
            None => Ok(image),
        }
    }
}

/// The name of the one member of `libcudadevrt.a`.
const DEVICE_RUNTIME: &[u8] = b"cuda_device_runtime.o";

#[call(6050, cuLinkCreate = 5050)]
fn cuLinkCreate_v2(count: u32, options: In<u32>, values: In<usize>, linker: Out<Handle>) -> Result {
    process()?;
    let logs = Logs::new(count, options, values)?;
    linker.make(|| {
        Ok(handles::add(NOBODY, Linker { logs, units: Mutex::default(), image: OnceLock::new() }))
    })
}

#[call(6050, cuLinkAddData = 5050)]
fn cuLinkAddData_v2(linker: Handle, kind: u32, data: In<u8>, size: usize, name: Text) -> Result {
    handles::get::<Linker>(linker)?.add(kind, name.str().unwrap_or("<input>"), data.list(size)?)
}

#[call(6050, cuLinkAddFile = 5050)]
fn cuLinkAddFile_v2(linker: Handle, kind: u32, path: Text) -> Result {
    let (linker, path) = (handles::get::<Linker>(linker)?, path.str()?);
    linker.add(kind, path, &std::fs::read(path).map_err(|_| Status::FILE_NOT_FOUND)?)
}

#[call(5050)]
fn cuLinkComplete(linker: Handle, image: Out<*const u8>, size: Out<usize>) -> Result {
    let linker = handles::get::<Linker>(linker)?;
    let linked = linker.link()?;
    let kept = linker.image.get_or_init(|| linked);
    size.offer(kept.len());
    image.set(kept.as_ptr())
}

#[call(5050)]
fn cuLinkDestroy(linker: Handle) -> Result {
    handles::take::<Linker>(linker).map(drop)
}
