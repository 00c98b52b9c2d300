//! Launching kernels, and asking about them.

#![allow(unsafe_code, non_snake_case)]

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use cuda_api::driver::{self, result};
use cuda_api::types::{Arguments, Handle, LaunchAttribute, LaunchConfig, Name};
use cuda_api::{In, Out, Result, Status, call};

use crate::registry::kernel;
use crate::state::without_context;

#[repr(C)]
#[derive(Clone, Copy)]
struct Dim3([u32; 3]);

/// `cudaLaunchConfig_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Config<'a> {
    grid: Dim3,
    block: Dim3,
    shared: u64,
    stream: Handle,
    attributes: In<'a, LaunchAttribute>,
    attribute_count: u32,
}

/// `cudaFuncAttributes`, up to the fields that all versions have.
#[repr(C)]
#[derive(Clone, Copy)]
struct Attributes {
    sizes: [u64; 3],
    numbers: [i32; 13],
}

thread_local! {
    /// What stands between `<<<` and `>>>`, while the arguments are worked out. Those may launch kernels too.
    /// It has no destructor, so that kernels can be launched after `main`.
    static CONFIGS: ManuallyDrop<RefCell<Vec<Config<'static>>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

impl<'a> Config<'a> {
    fn for_driver(self) -> LaunchConfig<'a> {
        let Self {
            grid: Dim3(grid),
            block: Dim3(block),
            shared,
            stream,
            attributes,
            attribute_count,
        } = self;
        LaunchConfig {
            grid,
            block,
            shared: shared.try_into().unwrap_or(u32::MAX),
            stream,
            attributes,
            attribute_count,
        }
    }

    fn plain(grid: Dim3, block: Dim3, shared: u64, stream: Handle) -> Self {
        Self { grid, block, shared, stream, attributes: In::NULL, attribute_count: 0 }
    }
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPushCallConfiguration(
    grid: Dim3,
    block: Dim3,
    shared: u64,
    stream: Handle,
) -> Status {
    CONFIGS.with(|configs| configs.borrow_mut().push(Config::plain(grid, block, shared, stream)));
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPopCallConfiguration(
    grid: Out<Dim3>,
    block: Out<Dim3>,
    shared: Out<u64>,
    stream: Out<Handle>,
) -> Status {
    without_context(|| {
        let config = CONFIGS
            .with(|configs| configs.borrow_mut().pop())
            .ok_or(Status::MISSING_CONFIGURATION)?;
        grid.set(config.grid)
            .and(block.set(config.block))
            .and(shared.set(config.shared))
            .and(stream.set(config.stream))
    })
}

/// Whether a grid and a block are ones that no kernel could have. The driver has no code of its own for that.
fn is_impossible(grid: [u32; 3], block: [u32; 3]) -> bool {
    let limit = |attribute| {
        result(|value| driver::cuDeviceGetAttribute(value, attribute, 0)).unwrap_or(0) as u64
    };
    let threads = block.iter().fold(1, |threads, &side| u64::from(side).saturating_mul(threads));
    // The attributes are in this order, from 1.
    let mut sizes =
        (1..).zip([threads].into_iter().chain(block.into_iter().chain(grid).map(u64::from)));
    sizes.any(|(attribute, size)| size == 0 || size > limit(attribute))
}

#[call(ptsz)]
fn cudaLaunchKernelExC(config: In<Config>, function: usize, arguments: Arguments) -> Result {
    let config @ LaunchConfig { grid, block, .. } = config.get()?.for_driver();
    match driver::cuLaunchKernelEx(In::from(&config), kernel(function)?, arguments, In::NULL) {
        Err(Status::INVALID_VALUE) if is_impossible(grid, block) => {
            Err(Status::INVALID_CONFIGURATION)
        }
        outcome => outcome,
    }
}

#[call(ptsz, __cudaLaunchKernel)]
fn cudaLaunchKernel(
    function: usize,
    grid: Dim3,
    block: Dim3,
    arguments: Arguments,
    shared: u64,
    stream: Handle,
) -> Result {
    cudaLaunchKernelExC(In::from(&Config::plain(grid, block, shared, stream)), function, arguments)
}

#[call(ptsz)]
fn cudaLaunchCooperativeKernel(
    function: usize,
    grid: Dim3,
    block: Dim3,
    arguments: Arguments,
    shared: u64,
    stream: Handle,
) -> Result {
    let cooperative = LaunchAttribute { id: LaunchAttribute::COOPERATIVE, value: [1; 8] };
    let config = Config {
        attributes: In::from(&cooperative),
        attribute_count: 1,
        ..Config::plain(grid, block, shared, stream)
    };
    cudaLaunchKernelExC(In::from(&config), function, arguments)
}

#[call]
fn cudaGetKernel(handle: Out<Handle>, function: usize) -> Result {
    handle.set(kernel(function)?)
}

#[call]
fn cudaGetFuncBySymbol(handle: Out<Handle>, function: usize) -> Result {
    driver::cuKernelGetFunction(handle, kernel(function)?)
}

#[call]
fn cudaFuncGetAttributes(attributes: Out<Attributes>, function: usize) -> Result {
    let (kernel, mut values) = (kernel(function)?, [0; 16]);
    (0..)
        .zip(&mut values)
        .try_for_each(|(which, value)| driver::cuFuncGetAttribute(value.into(), which, kernel))?;
    let sizes = [1, 2, 3].map(|which| values[which] as u64);
    attributes.set(Attributes {
        sizes,
        numbers: [0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 14].map(|which| values[which]),
    })
}

#[call]
fn cudaFuncSetAttribute(function: usize, attribute: u32, value: i32) -> Result {
    driver::cuFuncSetAttribute(kernel(function)?, attribute, value)
}

#[call]
fn cudaKernelSetAttributeForDevice(
    kernel: Handle,
    attribute: u32,
    value: i32,
    device: i32,
) -> Result {
    driver::cuKernelSetAttribute(attribute, value, kernel, device)
}

#[call]
fn cudaFuncSetCacheConfig(function: usize, config: u32) -> Result {
    driver::cuFuncSetCacheConfig(kernel(function)?, config)
}

#[call]
fn cudaFuncSetSharedMemConfig(function: usize, config: u32) -> Result {
    driver::cuFuncSetSharedMemConfig(kernel(function)?, config)
}

#[call]
fn cudaFuncGetName(name: Out<Name>, function: usize) -> Result {
    driver::cuFuncGetName(name, kernel(function)?)
}

#[call]
fn cudaFuncGetParamInfo(
    function: usize,
    index: usize,
    offset: Out<usize>,
    size: Out<usize>,
) -> Result {
    driver::cuFuncGetParamInfo(kernel(function)?, index, offset, size)
}

#[call]
fn cudaOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Out<i32>,
    function: usize,
    threads: i32,
    shared: u64,
) -> Result {
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared, 0)
}

#[call]
fn cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    blocks: Out<i32>,
    function: usize,
    threads: i32,
    shared: u64,
    flags: u32,
) -> Result {
    driver::cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        blocks,
        kernel(function)?,
        threads,
        shared,
        flags,
    )
}

#[call]
fn cudaOccupancyAvailableDynamicSMemPerBlock(
    bytes: Out<u64>,
    function: usize,
    blocks: i32,
    threads: i32,
) -> Result {
    driver::cuOccupancyAvailableDynamicSMemPerBlock(bytes, kernel(function)?, blocks, threads)
}

#[call]
fn cudaOccupancyMaxActiveClusters(count: Out<i32>, function: usize, config: In<Config>) -> Result {
    driver::cuOccupancyMaxActiveClusters(
        count,
        kernel(function)?,
        In::from(&config.get()?.for_driver()),
    )
}

#[call]
fn cudaOccupancyMaxPotentialClusterSize(
    size: Out<i32>,
    function: usize,
    config: In<Config>,
) -> Result {
    driver::cuOccupancyMaxPotentialClusterSize(
        size,
        kernel(function)?,
        In::from(&config.get()?.for_driver()),
    )
}
