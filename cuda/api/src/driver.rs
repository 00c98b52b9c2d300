//! The calls of whichever `libcuda.so.1` is installed, which is loaded when the first is made.
//!
//! Each keeps C's rules: a count says how many values its pointer has. One that is `unsafe` also follows
//! addresses that are given as numbers.

#![allow(unsafe_code, non_snake_case, clippy::too_many_arguments, clippy::missing_safety_doc)]

use std::sync::{LazyLock, OnceLock};

use libloading::Library;

use crate::types::*;
use crate::{In, Out, Result, Status, Text, has_per_thread_stream};

// SAFETY: the installed driver is trusted, and is never unloaded.
static LIBRARY: LazyLock<Result<Library, libloading::Error>> =
    LazyLock::new(|| unsafe { Library::new("libcuda.so.1") });

/// Loads the driver, or says why it cannot be.
pub fn load() -> Result<(), &'static libloading::Error> {
    LIBRARY.as_ref().map(drop)
}

/// A call's address, and that of its form for the thread's own stream.
pub struct Symbol {
    name: &'static str,
    found: [OnceLock<Result<usize>>; 2],
}

impl Symbol {
    pub const fn new(name: &'static str) -> Self {
        Self { name, found: [OnceLock::new(), OnceLock::new()] }
    }

    pub fn address(&self) -> Result<usize> {
        let is_per_thread = has_per_thread_stream();
        *self.found[usize::from(is_per_thread)].get_or_init(|| {
            let library = LIBRARY.as_ref().map_err(|_| Status::INSUFFICIENT_DRIVER)?;
            let suffixes = if is_per_thread { &["_ptsz", "_ptds", ""][..] } else { &[""] };
            let find = |suffix| {
                // SAFETY: only the symbol's address is taken.
                unsafe { library.get::<usize>(format!("{}{suffix}", self.name).as_bytes()) }.ok()
            };
            suffixes
                .iter()
                .find_map(find)
                .map(|symbol| *symbol)
                .ok_or(Status::CALL_REQUIRES_NEWER_DRIVER)
        })
    }
}

/// Declares calls of the driver.
#[macro_export]
macro_rules! driver_calls {
    ($([$($safety:tt)?] $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub $($safety)? fn $name($($argument: $type),*) -> $crate::Result {
            static SYMBOL: $crate::driver::Symbol = $crate::driver::Symbol::new(stringify!($name));
            let address = SYMBOL.address()?;
            // SAFETY: this is the signature that CUDA documents for that name.
            let call = unsafe { std::mem::transmute::<usize, extern "C" fn($($type),*) -> $crate::Status>(address) };
            call($($argument),*).result()
        }
    )*};
}

/// The one result of a call.
pub fn result<T: Default>(call: impl FnOnce(Out<T>) -> Result) -> Result<T> {
    let mut value = T::default();
    call(Out::from(&mut value))?;
    Ok(value)
}

driver_calls! {
    [] cuInit(flags: u32);
    [] cuGetProcAddress_v2(name: Text, address: Out<usize>, version: i32, flags: u64, outcome: Out<u32>);
    [] cuDeviceGet(device: Out<i32>, number: i32);
    [] cuDeviceGetCount(count: Out<i32>);
    [] cuDeviceGetName(name: Out<u8>, room: i32, device: i32);
    [] cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, device: i32);
    [] cuDeviceTotalMem_v2(bytes: Out<u64>, device: i32);
    [] cuDeviceGetAttribute(value: Out<i32>, attribute: u32, device: i32);
    [] cuDeviceGetTexture1DLinearMaxWidth(texels: Out<u64>, format: u32, channels: u32, device: i32);
    [] cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32);
    [] cuDevicePrimaryCtxReset_v2(device: i32);
    [] cuDevicePrimaryCtxSetFlags_v2(device: i32, flags: u32);
    [] cuCtxGetCurrent(context: Out<Handle>);
    [] cuCtxSetCurrent(context: Handle);
    [] cuCtxGetFlags(flags: Out<u32>);
    [] cuCtxSetLimit(limit: u32, value: u64);
    [] cuCtxSynchronize();

    [] cuModuleLoadDataEx(module: Out<Handle>, image: In<u8>, count: u32, options: In<u32>, values: Out<usize>);
    [] cuModuleGetFunction(function: Out<Handle>, module: Handle, name: Text);
    [] cuModuleGetGlobal_v2(address: Out<Address>, bytes: Out<u64>, module: Handle, name: Text);
    [] cuModuleGetTexRef(reference: Out<Handle>, module: Handle, name: Text);
    [] cuModuleGetSurfRef(reference: Out<Handle>, module: Handle, name: Text);
    [] cuLinkCreate_v2(count: u32, options: In<u32>, values: Out<usize>, linker: Out<Handle>);
    [] cuLinkAddData_v2(linker: Handle, kind: u32, data: In<u8>, size: usize, name: Text, count: u32, options: In<u32>, values: Out<usize>);
    [] cuLinkComplete(linker: Handle, image: Out<usize>, size: Out<usize>);
    [] cuLinkDestroy(linker: Handle);
    [] cuLibraryLoadData(library: Out<Handle>, image: In<u8>, options: In<u32>, values: Out<usize>, count: u32, own_options: In<u32>, own_values: In<usize>, own_count: u32);
    [] cuLibraryUnload(library: Handle);
    [] cuLibraryGetKernel(kernel: Out<Handle>, library: Handle, name: Text);
    [] cuLibraryGetGlobal(address: Out<Address>, bytes: Out<u64>, library: Handle, name: Text);
    [] cuKernelGetFunction(function: Out<Handle>, kernel: Handle);
    [] cuKernelSetAttribute(attribute: u32, value: i32, kernel: Handle, device: i32);
    [] cuFuncGetAttribute(value: Out<i32>, attribute: u32, function: Handle);
    [] cuFuncSetAttribute(function: Handle, attribute: u32, value: i32);
    [] cuFuncSetCacheConfig(function: Handle, config: u32);
    [] cuFuncSetSharedMemConfig(function: Handle, config: u32);
    [] cuFuncGetName(name: Out<Name>, function: Handle);
    [] cuFuncGetParamInfo(function: Handle, index: usize, offset: Out<usize>, size: Out<usize>);
    [] cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks: Out<i32>, function: Handle, threads: i32, shared: u64, flags: u32);
    [] cuOccupancyAvailableDynamicSMemPerBlock(bytes: Out<u64>, function: Handle, blocks: i32, threads: i32);
    [] cuOccupancyMaxActiveClusters(count: Out<i32>, function: Handle, config: In<LaunchConfig>);
    [] cuOccupancyMaxPotentialClusterSize(size: Out<i32>, function: Handle, config: In<LaunchConfig>);
    [] cuLaunchKernelEx(config: In<LaunchConfig>, function: Handle, arguments: Arguments, extra: In<usize>);

    [] cuMemAlloc_v2(address: Out<Address>, bytes: u64);
    [] cuMemAllocPitch_v2(address: Out<Address>, pitch: Out<u64>, width: u64, height: u64, element_bytes: u32);
    [] cuMemAllocManaged(address: Out<Address>, bytes: u64, flags: u32);
    [] cuPointerGetAttributes(count: u32, attributes: In<u32>, values: In<Out<u8>>, address: Address);
    [unsafe] cuMemcpy3D_v2(copy: In<Copy3D>);
    [unsafe] cuMemcpy3DAsync_v2(copy: In<Copy3D>, stream: Handle);
    [] cuMemsetD2D8_v2(address: Address, pitch: u64, value: u8, width: u64, height: u64);
    [] cuMemsetD2D8Async(address: Address, pitch: u64, value: u8, width: u64, height: u64, stream: Handle);

    [] cuArray3DCreate_v2(array: Out<Handle>, shape: In<ArrayShape>);
    [] cuArray3DGetDescriptor_v2(shape: Out<ArrayShape>, array: Handle);
    [] cuArrayDestroy(array: Handle);
    [] cuMipmappedArrayDestroy(mipmap: Handle);
    [] cuMipmappedArrayCreate(mipmap: Out<Handle>, shape: In<ArrayShape>, levels: u32);
    [] cuMipmappedArrayGetLevel(array: Out<Handle>, mipmap: Handle, level: u32);
    [] cuTexObjectCreate(texture: Out<u64>, resource: In<Resource>, sampler: In<Sampler>, view: In<u8>);
    [] cuTexObjectGetResourceDesc(resource: Out<Resource>, texture: u64);
    [] cuTexObjectGetTextureDesc(sampler: Out<Sampler>, texture: u64);
    [] cuSurfObjectCreate(surface: Out<u64>, resource: In<Resource>);
    [] cuSurfObjectGetResourceDesc(resource: Out<Resource>, surface: u64);
    [] cuTexRefSetArray(reference: Handle, array: Handle, flags: u32);
    [] cuTexRefSetMipmappedArray(reference: Handle, mipmap: Handle, flags: u32);
    [] cuTexRefSetAddress_v2(offset: Out<u64>, reference: Handle, address: Address, bytes: u64);
    [] cuTexRefSetFormat(reference: Handle, format: u32, channels: u32);
    [] cuTexRefSetAddressMode(reference: Handle, axis: u32, mode: u32);
    [] cuTexRefSetFilterMode(reference: Handle, filter: u32);
    [] cuTexRefSetMipmapFilterMode(reference: Handle, filter: u32);
    [] cuTexRefSetMipmapLevelClamp(reference: Handle, least: f32, most: f32);
    [] cuTexRefSetFlags(reference: Handle, flags: u32);
    [] cuSurfRefSetArray(reference: Handle, array: Handle, flags: u32);

    [] cuStreamCreate(stream: Out<Handle>, flags: u32);
    [] cuEventCreate(event: Out<Handle>, flags: u32);
    [] cuEventRecord(event: Handle, stream: Handle);
    [] cuEventQuery(event: Handle);
    [] cuEventDestroy_v2(event: Handle);
    [] cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle);

    [] cuGraphAddKernelNode(node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, kernel: In<KernelNode>);
    [] cuGraphKernelNodeGetParams(node: Handle, kernel: Out<KernelNode>);
    [] cuGraphKernelNodeSetParams(node: Handle, kernel: In<KernelNode>);
    [] cuGraphExecKernelNodeSetParams(executable: Handle, node: Handle, kernel: In<KernelNode>);
    [unsafe] cuGraphAddMemcpyNode(node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, copy: In<Copy3D>, context: Handle);
    [] cuGraphMemcpyNodeGetParams(node: Handle, copy: Out<Copy3D>);
    [unsafe] cuGraphMemcpyNodeSetParams(node: Handle, copy: In<Copy3D>);
    [unsafe] cuGraphExecMemcpyNodeSetParams(executable: Handle, node: Handle, copy: In<Copy3D>, context: Handle);
    [] cuGraphAddMemsetNode(node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, fill: In<Fill>, context: Handle);
    [] cuGraphExecMemsetNodeSetParams(executable: Handle, node: Handle, fill: In<Fill>, context: Handle);
    [unsafe] cuGraphAddNode_v2(node: Out<Handle>, graph: Handle, after: In<Handle>, edges: In<u64>, count: usize, any: Out<AnyNode>);
    [unsafe] cuGraphNodeSetParams(node: Handle, any: In<AnyNode>);
    [unsafe] cuGraphExecNodeSetParams(executable: Handle, node: Handle, any: In<AnyNode>);
}
