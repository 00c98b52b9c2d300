//! The primary context, which the runtime API and libraries share. Its handle outlasts a reset.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use cuda_api::types::Handle;
use cuda_api::{Out, Result, Status, call};

use crate::context::{Context, check_flags};
use crate::{device, handles, locked};

static HANDLE: LazyLock<Handle> = LazyLock::new(handles::fresh);
static STATE: Mutex<State> = Mutex::new(State { users: 0, flags: 0 });

struct State {
    /// It exists while it has any.
    users: u64,
    flags: u32,
}

pub fn is_primary(handle: Handle) -> bool {
    handle == *HANDLE
}

fn destroy() -> Result {
    handles::get::<Context>(*HANDLE).map_or(Ok(()), |context| context.destroy())
}

#[call(7000)]
fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> Result {
    let (process, mut state) = (device::checked(device)?, locked(&STATE));
    context.set(*HANDLE)?;
    let context =
        handles::get(*HANDLE).unwrap_or_else(|_| Context::create(process, *HANDLE, state.flags));
    context.was_used.store(true, Relaxed);
    state.users += 1;
    Ok(())
}

#[call(11000, cuDevicePrimaryCtxRelease = 7000)]
fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Result {
    let (_, mut state) = (device::checked(device)?, locked(&STATE));
    state.users = state.users.checked_sub(1).ok_or(Status::INVALID_CONTEXT)?;
    if state.users == 0 { destroy() } else { Ok(()) }
}

#[call(11000, cuDevicePrimaryCtxReset = 7000)]
fn cuDevicePrimaryCtxReset_v2(device: i32) -> Result {
    let (process, mut state) = (device::checked(device)?, locked(&STATE));
    destroy()?;
    state.flags = 0;
    if state.users > 0 {
        Context::create(process, *HANDLE, 0);
    }
    Ok(())
}

#[call(11000, cuDevicePrimaryCtxSetFlags = 7000)]
fn cuDevicePrimaryCtxSetFlags_v2(device: i32, flags: u32) -> Result {
    device::checked(device).and(check_flags(flags))?;
    locked(&STATE).flags = flags;
    handles::get::<Context>(*HANDLE)
        .iter()
        .for_each(|context| locked(&context.preferences).flags = flags);
    Ok(())
}

#[call(7000)]
fn cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, is_active: Out<i32>) -> Result {
    device::checked(device)?;
    flags.set(locked(&STATE).flags)?;
    is_active.set(
        handles::get::<Context>(*HANDLE).is_ok_and(|context| context.was_used.load(Relaxed)).into(),
    )
}
