//! Contexts: the owners of streams, modules and memory, which a fault ends together.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use cuda_api::types::Handle;
use cuda_api::{In, Out, Result, Status, call, lacks, require};
use ptx2spv_runner::{self as runner, Batch, Error, translator::manifest::malloc};

use crate::handles::{self, NOBODY, Object};
use crate::process::{Process, process};
use crate::stream::{self, Stream};
use crate::{device, errors, images, locked, memory, primary, system};

const ALL_FLAGS: u32 = 0xff;
const MALLOC_LIMIT: usize = 2;
/// Stack, `printf` buffer, `malloc`, two limits of launches from kernels, and two of the L2 cache.
const DEFAULT_LIMITS: [u64; 7] = [1024, 8 << 20, malloc::DEFAULT_LIMIT, 2, 2048, 64, 0];

pub struct Context {
    pub process: &'static Process,
    pub handle: Handle,
    /// Unlike its handle, this changes when the primary context is reset.
    pub id: Handle,
    pub legacy: Arc<Stream>,
    /// All its streams but the legacy one. Those that were destroyed stay until their work has ended.
    pub streams: Mutex<Vec<Arc<Stream>>>,
    per_thread: Mutex<HashMap<usize, Arc<Stream>>>,
    pub preferences: Mutex<Preferences>,
    pub was_used: AtomicBool,
    fault: OnceLock<Status>,
}

/// What a program can set and read back. Only the limit of `malloc` changes what kernels do.
pub struct Preferences {
    pub flags: u32,
    limits: [u64; 7],
    cache: u32,
    shared_banks: u32,
}

impl Object for Context {
    const MISSING: Status = Status::INVALID_CONTEXT;
}

thread_local! {
    // Neither has a destructor, so both can still be used after `main`.
    static CURRENT: Cell<Handle> = const { Cell::new(0) };
    static BELOW: ManuallyDrop<RefCell<Vec<Handle>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// The thread's context, even if it has had a fault.
pub fn current_as_it_is() -> Result<Arc<Context>> {
    let context = handles::get::<Context>(CURRENT.get()).map_err(|status| match status {
        Status::INVALID_CONTEXT if CURRENT.get() != 0 => Status::CONTEXT_IS_DESTROYED,
        other => other,
    })?;
    context.was_used.store(true, Relaxed);
    Ok(context)
}

/// The thread's context, if it can do work.
pub fn current() -> Result<Arc<Context>> {
    let context = current_as_it_is()?;
    context.check().map(|()| context)
}

/// The context with this handle, or the thread's for null.
pub fn named(handle: Handle) -> Result<Arc<Context>> {
    if handle == 0 { current_as_it_is() } else { handles::get(handle) }
}

impl Context {
    pub fn create(process: &'static Process, handle: Handle, flags: u32) -> Arc<Self> {
        let context = Arc::new_cyclic(|context| Self {
            process,
            handle,
            id: handles::fresh(),
            legacy: Stream::new(process, context, stream::LEGACY, 0, 0),
            streams: Mutex::default(),
            per_thread: Mutex::default(),
            preferences: Mutex::new(Preferences {
                flags,
                limits: DEFAULT_LIMITS,
                cache: 0,
                shared_banks: 1,
            }),
            was_used: AtomicBool::new(false),
            fault: OnceLock::new(),
        });
        handles::put(handle, NOBODY, context)
    }

    /// Waits for its work, and frees all that it owns.
    pub fn destroy(&self) -> Result {
        self.wait()?;
        handles::forget([self.handle]);
        handles::forget_those_of(self.id);
        images::destroy_views_of(self.id);
        memory::free_all_of(self.id);
        if handles::all::<Self>().is_empty() {
            self.process.space.reset_malloc(malloc::DEFAULT_LIMIT);
        }
        Ok(())
    }

    /// Fails with its first fault, if it has had one.
    pub fn check(&self) -> Result {
        self.fault.get().map_or(Ok(()), |&fault| Err(fault))
    }

    /// Ends it with a failure of its work. Gives the error that it will now always have.
    pub fn fail(&self, error: &Error) -> Status {
        *self.fault.get_or_init(|| {
            if let Error::Fault(fault) = error {
                self.process.hold(&fault.printed);
            }
            errors::report(error)
        })
    }

    /// Does queued work, unless there has been a fault.
    pub fn perform(
        &self,
        batch: &mut Batch,
        work: impl FnOnce(&mut Batch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match &self.process.recorder {
            _ if self.check().is_err() => Ok(()),
            Some(recorder) => recorder.alone(batch, work),
            None => work(batch),
        }
    }

    pub fn add_stream(self: &Arc<Self>, handle: Handle, flags: u32, priority: i32) -> Arc<Stream> {
        let stream = Stream::new(self.process, &Arc::downgrade(self), handle, flags, priority);
        let mut streams = locked(&self.streams);
        streams.retain(|stream| !stream.is_gone());
        streams.push(stream.clone());
        stream
    }

    pub fn own_stream(self: &Arc<Self>) -> Arc<Stream> {
        let mut streams = locked(&self.per_thread);
        streams
            .entry(system::this_thread())
            .or_insert_with(|| self.add_stream(stream::PER_THREAD, 0, 0))
            .clone()
    }

    pub fn all_streams(&self) -> Vec<Arc<Stream>> {
        locked(&self.streams).iter().chain([&self.legacy]).cloned().collect()
    }

    /// The end of what each of its streams has queued.
    pub fn ends(&self) -> Vec<runner::Event> {
        self.all_streams().iter().map(|stream| stream.queue.record()).collect()
    }

    fn wait(&self) -> Result {
        stream::may_wait()?;
        // A failure has been given to `fail` by the time that it is returned here.
        self.all_streams().iter().for_each(|stream| _ = stream.queue.synchronize());
        self.process.show_printed();
        Ok(())
    }

    pub fn synchronize(&self) -> Result {
        self.all_streams().iter().try_for_each(|stream| stream.forbid_capture())?;
        self.wait()?;
        self.check()
    }
}

pub fn check_flags(flags: u32) -> Result {
    require(flags & !ALL_FLAGS == 0 && (flags & 7).count_ones() <= 1)
}

#[call(3020, cuCtxCreate = 2000)]
fn cuCtxCreate_v2(context: Out<Handle>, flags: u32, device: i32) -> Result {
    let process = device::checked(device)?;
    check_flags(flags)?;
    context.make(|| Ok(Context::create(process, handles::fresh(), flags).handle))?;
    cuCtxPushCurrent_v2(context.get()?)
}

#[call(11040)]
fn cuCtxCreate_v3(
    context: Out<Handle>,
    _affinities: usize,
    count: i32,
    flags: u32,
    device: i32,
) -> Result {
    if count > 0 {
        Err(Status::UNSUPPORTED_EXEC_AFFINITY)
    } else {
        cuCtxCreate_v2(context, flags, device)
    }
}

#[call(12050)]
fn cuCtxCreate_v4(
    context: Out<Handle>,
    parameters: In<[usize; 3]>,
    flags: u32,
    device: i32,
) -> Result {
    match parameters.get().unwrap_or_default() {
        [affinities, count, 0] => cuCtxCreate_v3(context, affinities, count as i32, flags, device),
        _ => Err(lacks("a context that is shared with graphics")),
    }
}

#[call(4000, cuCtxDestroy = 2000, cuCtxDetach = 2000)]
fn cuCtxDestroy_v2(handle: Handle) -> Result {
    process().and(require(handle != 0))?;
    if primary::is_primary(handle) {
        return Err(Status::INVALID_CONTEXT);
    }
    handles::get::<Context>(handle)?.destroy()?;
    if CURRENT.get() == handle { cuCtxPopCurrent_v2(Out::NULL) } else { Ok(()) }
}

#[call(4000, cuCtxPushCurrent = 2000)]
fn cuCtxPushCurrent_v2(handle: Handle) -> Result {
    process().and(require(handle != 0))?;
    handles::get::<Context>(handle)?;
    match CURRENT.replace(handle) {
        0 => {}
        below => BELOW.with(|stack| stack.borrow_mut().push(below)),
    }
    Ok(())
}

#[call(4000, cuCtxPopCurrent = 2000)]
fn cuCtxPopCurrent_v2(popped: Out<Handle>) -> Result {
    process()?;
    let handle = CURRENT.replace(BELOW.with(|stack| stack.borrow_mut().pop()).unwrap_or(0));
    popped.offer(handle);
    if handle == 0 { Err(Status::INVALID_CONTEXT) } else { Ok(()) }
}

#[call(4000)]
fn cuCtxSetCurrent(handle: Handle) -> Result {
    process()?;
    if handle == 0 {
        _ = cuCtxPopCurrent_v2(Out::NULL);
    } else {
        CURRENT.set(handles::get::<Context>(handle)?.handle);
    }
    Ok(())
}

#[call(4000)]
fn cuCtxGetCurrent(handle: Out<Handle>) -> Result {
    process()?;
    handle.set(CURRENT.get())
}

#[call(2000)]
fn cuCtxGetDevice(device: Out<i32>) -> Result {
    cuCtxGetDevice_v2(device, 0)
}

#[call(13000)]
fn cuCtxGetDevice_v2(device: Out<i32>, context: Handle) -> Result {
    named(context)?;
    device.set(0)
}

#[call(2000)]
fn cuCtxSynchronize() -> Result {
    cuCtxSynchronize_v2(0)
}

#[call(13000)]
fn cuCtxSynchronize_v2(context: Handle) -> Result {
    named(context)?.synchronize()
}

#[call(12000)]
fn cuCtxGetId(context: Handle, id: Out<u64>) -> Result {
    id.set(named(context)?.id as u64)
}

#[call(3020)]
fn cuCtxGetApiVersion(context: Handle, version: Out<u32>) -> Result {
    named(context)?;
    version.set(3020)
}

#[call(7000)]
fn cuCtxGetFlags(flags: Out<u32>) -> Result {
    flags.set(locked(&current()?.preferences).flags)
}

#[call(12010)]
fn cuCtxSetFlags(flags: u32) -> Result {
    let context = current()?;
    check_flags(flags).map(|()| locked(&context.preferences).flags = flags)
}

#[call(3010)]
fn cuCtxGetLimit(value: Out<u64>, limit: u32) -> Result {
    value.set(
        *locked(&current()?.preferences)
            .limits
            .get(limit as usize)
            .ok_or(Status::UNSUPPORTED_LIMIT)?,
    )
}

#[call(3010)]
fn cuCtxSetLimit(limit: u32, value: u64) -> Result {
    let context = current()?;
    if limit as usize == MALLOC_LIMIT {
        // As in CUDA, it is fixed once a kernel has used it.
        require(context.process.space.malloc_range().is_none())?;
        context.process.space.reset_malloc(value);
    }
    *locked(&context.preferences)
        .limits
        .get_mut(limit as usize)
        .ok_or(Status::UNSUPPORTED_LIMIT)? = value;
    Ok(())
}

#[call(3020)]
fn cuCtxGetCacheConfig(config: Out<u32>) -> Result {
    config.set(locked(&current()?.preferences).cache)
}

#[call(3020)]
fn cuCtxSetCacheConfig(config: u32) -> Result {
    let context = current()?;
    require(config <= 3).map(|()| locked(&context.preferences).cache = config)
}

#[call(4020)]
fn cuCtxGetSharedMemConfig(config: Out<u32>) -> Result {
    config.set(locked(&current()?.preferences).shared_banks)
}

#[call(4020)]
fn cuCtxSetSharedMemConfig(config: u32) -> Result {
    let context = current()?;
    require(config <= 2).map(|()| locked(&context.preferences).shared_banks = config.max(1))
}

#[call(5050)]
fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) -> Result {
    current()?;
    least.offer(*stream::PRIORITIES.end());
    greatest.offer(*stream::PRIORITIES.start());
    Ok(())
}

/// No line of a cache is ever made to persist, and no profiler is attached: CUDA too does nothing then.
#[call(11000, cuProfilerStart = 4000, cuProfilerStop = 4000)]
fn cuCtxResetPersistingL2Cache() -> Result {
    current().map(drop)
}
