//! The code, kernels and variables that compilers register before `main`. A program names each by the address of
//! something on the host. Nothing is loaded until it is used.

#![allow(unsafe_code, non_snake_case)]

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use cuda_api::driver::{self, result};
use cuda_api::types::{Address, Handle};
use cuda_api::{In, Out, Result, Status, Text, catching};

use crate::enter;

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { binaries: BTreeMap::new(), symbols: BTreeMap::new() });

struct Registry {
    /// By their own addresses, which are their handles.
    binaries: BTreeMap<usize, Arc<Binary>>,
    symbols: BTreeMap<usize, Arc<Symbol>>,
}

#[repr(C)]
struct Binary {
    /// The address of the compiler's wrapper of a fatbin.
    wrapper: usize,
    library: OnceLock<Result<Handle>>,
}

struct Symbol {
    binary: Arc<Binary>,
    name: CString,
    kind: Kind,
}

enum Kind {
    Kernel(OnceLock<Result<Handle>>),
    Variable,
    /// The host has a pointer to it, which must be set.
    Managed,
}

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Binary {
    fn library(&self) -> Result<Handle> {
        // SAFETY: the wrapper is a constant of the program's, which stays until it is unregistered.
        let image = unsafe { In::at(self.wrapper) };
        let load = |library: Out<_>| {
            driver::cuLibraryLoadData(library, image, In::NULL, Out::NULL, 0, In::NULL, In::NULL, 0)
        };
        *self.library.get_or_init(|| result(load))
    }
}

impl Symbol {
    fn kernel(&self) -> Result<Handle> {
        let Kind::Kernel(kernel) = &self.kind else { return Err(Status::INVALID_DEVICE_FUNCTION) };
        *kernel.get_or_init(|| {
            let library = self.binary.library()?;
            result(|kernel| driver::cuLibraryGetKernel(kernel, library, (&*self.name).into()))
                .or(Err(Status::INVALID_DEVICE_FUNCTION))
        })
    }

    fn variable(&self) -> Result<(Address, u64)> {
        let (library, mut address, mut bytes) = (self.binary.library()?, 0, 0);
        let found = driver::cuLibraryGetGlobal(
            (&mut address).into(),
            (&mut bytes).into(),
            library,
            (&*self.name).into(),
        );
        found.map(|()| (address, bytes)).map_err(|status| {
            if status == Status::NOT_FOUND { Status::INVALID_SYMBOL } else { status }
        })
    }
}

/// The kernel that a function of the host stands for. The runtime also takes a kernel's own handle there.
pub fn kernel(function: usize) -> Result<Handle> {
    let symbol = registry().symbols.get(&function).cloned();
    match symbol {
        Some(symbol) => symbol.kernel(),
        None if driver::cuFuncGetName(Out::from(&mut std::ptr::null()), function).is_ok() => {
            Ok(function)
        }
        None => Err(Status::INVALID_DEVICE_FUNCTION),
    }
}

/// The function of the host that stands for one of the driver's, or else that one itself.
pub fn host_function(function: Handle) -> usize {
    let is_loaded_as = |symbol: &Symbol| {
        let Kind::Kernel(kernel) = &symbol.kind else { return false };
        matches!(kernel.get(), Some(&Ok(kernel)) if result(|own| driver::cuKernelGetFunction(own, kernel)) == Ok(function))
    };
    registry()
        .symbols
        .iter()
        .find(|(_, symbol)| is_loaded_as(symbol))
        .map_or(function, |(&host, _)| host)
}

/// The address and the size of the variable that one of the host's stands for.
pub fn variable(host: usize) -> Result<(Address, u64)> {
    let known = registry().symbols.get(&host).cloned();
    if let Some(symbol) = known {
        return symbol.variable();
    }
    // A managed variable is named by its real address.
    let managed = Vec::from_iter(
        registry().symbols.values().filter(|symbol| matches!(symbol.kind, Kind::Managed)).cloned(),
    );
    managed
        .iter()
        .flat_map(|symbol| symbol.variable())
        .find(|&(address, _)| address == host as Address)
        .ok_or(Status::INVALID_SYMBOL)
}

fn register(binary: usize, host: usize, name: Text, kind: Kind) {
    catching(|| {
        let mut registry = registry();
        let binary = registry.binaries.get(&binary).ok_or(Status::INVALID_HANDLE)?.clone();
        // The units that instantiate one template all register its one function. The first is kept.
        let symbol = Symbol { binary, name: name.c_str()?.to_owned(), kind };
        registry.symbols.entry(host).or_insert(symbol.into());
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(wrapper: usize) -> usize {
    let binary = Arc::new(Binary { wrapper, library: OnceLock::new() });
    let handle = Arc::as_ptr(&binary) as usize;
    registry().binaries.insert(handle, binary);
    handle
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinaryEnd(_binary: usize) {}

#[unsafe(no_mangle)]
extern "C" fn __cudaUnregisterFatBinary(handle: usize) {
    catching(|| {
        // In a forked child the lock may be held by a thread that is not there. The driver knows of forks.
        if crate::state::has_started() {
            result(driver::cuCtxGetCurrent)?;
        }
        let mut registry = registry();
        let binary = registry.binaries.remove(&handle).ok_or(Status::INVALID_HANDLE)?;
        registry.symbols.retain(|_, symbol| !Arc::ptr_eq(&symbol.binary, &binary));
        binary.library.get().map_or(Ok(()), |&library| driver::cuLibraryUnload(library?))
    });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFunction(binary: usize, host: usize, _device: usize, name: Text) {
    register(binary, host, name, Kind::Kernel(OnceLock::new()));
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterVar(binary: usize, host: usize, _device: usize, name: Text) {
    register(binary, host, name, Kind::Variable);
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterManagedVar(binary: usize, pointer: usize, _device: usize, name: Text) {
    register(binary, pointer, name, Kind::Managed);
}

/// Comes before the host's first use of a managed variable. Says whether their pointers are now set.
#[unsafe(no_mangle)]
extern "C" fn __cudaInitModule(binary: usize) -> bool {
    let is_own = |symbol: &Symbol| {
        matches!(symbol.kind, Kind::Managed) && Arc::as_ptr(&symbol.binary) as usize == binary
    };
    let set_pointers = || {
        let managed = Vec::from_iter(
            registry()
                .symbols
                .iter()
                .filter(|(_, symbol)| is_own(symbol))
                .map(|(&at, symbol)| (at, symbol.clone())),
        );
        managed.iter().try_for_each(|(pointer, symbol)| {
            // SAFETY: the compiler gave the address of the pointer, which stays until it is unregistered.
            unsafe { Out::at(*pointer) }.set(symbol.variable()?.0)
        })
    };
    enter(set_pointers) == Status::SUCCESS
}

/// nvcc's code asks once and keeps the answer, even after an error. So the host's function is its own handle,
/// and each launch looks it up.
#[unsafe(no_mangle)]
extern "C" fn __cudaGetKernel(kernel: Out<usize>, function: usize) -> Status {
    catching(|| kernel.set(function))
}
