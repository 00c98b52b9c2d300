//! Choosing and resetting the device, and making streams and events with no flags.

use cuda_api::driver::{self, result};
use cuda_api::types::Handle;
use cuda_api::{In, Out, Result, Status, call, require};

use crate::state::{clear_error, primary};

/// `cudaDeviceMapHost`, which always holds.
const MAP_HOST: u32 = 8;

pub fn check(device: i32) -> Result {
    result(|found| driver::cuDeviceGet(found, device)).map(drop)
}

#[call]
fn cudaSetDevice(device: i32) -> Result {
    check(device)?;
    driver::cuCtxSetCurrent(primary()?)
}

#[call]
fn cudaInitDevice(device: i32, device_flags: u32, has_flags: u32) -> Result {
    check(device).and(require(has_flags <= 1))?;
    if has_flags == 0 { Ok(()) } else { cudaSetDeviceFlags(device_flags) }
}

#[call]
fn cudaChooseDevice(device: Out<i32>, wishes: In<u8>) -> Result {
    wishes.get().and_then(|_| device.set(0))
}

#[call]
fn cudaSetValidDevices(devices: In<i32>, count: u32) -> Result {
    devices.list(count as usize)?.iter().try_for_each(|&device| check(device))
}

#[call]
fn cudaSetDeviceFlags(flags: u32) -> Result {
    driver::cuDevicePrimaryCtxSetFlags_v2(0, flags)
}

#[call]
fn cudaGetDeviceFlags(flags: Out<u32>) -> Result {
    flags.set(result(driver::cuCtxGetFlags)? | MAP_HOST)
}

#[cfg_attr(cuda = "12", call(cudaThreadExit))]
#[cfg_attr(cuda = "13", call)]
fn cudaDeviceReset() -> Result {
    driver::cuDevicePrimaryCtxReset_v2(0).map(|()| clear_error())
}

/// A device is not its own peer, and there is no other.
#[call(cudaDeviceDisablePeerAccess)]
fn cudaDeviceEnablePeerAccess() -> Result {
    Err(Status::INVALID_DEVICE)
}

#[call]
fn cudaStreamCreate(stream: Out<Handle>) -> Result {
    driver::cuStreamCreate(stream, 0)
}

#[call]
fn cudaEventCreate(event: Out<Handle>) -> Result {
    driver::cuEventCreate(event, 0)
}
