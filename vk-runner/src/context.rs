//! An address space on a device, with the options that its kernels are translated under.

use std::fmt;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use bytemuck::Pod;
use ptx2spv_translator::{Attributes, FloatBehaviour, Options, Target, extract};

use crate::heaps::{self, Heaps};
use crate::images::HandleNumbers;
use crate::malloc::MallocHeap;
use crate::vulkan::Gpu;
use crate::{Addresses, Buffer, Device, Error, Memory, Module, Program, cache, locked};

/// Buffers and modules that work together. Clones share it, also between threads.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) device: Device,
    pub(crate) options: Options,
    pub(crate) target: Target,
    heaps: Mutex<Heaps>,
    /// Signals that a launch has ended, for which a free was waiting.
    pub(crate) memory_freed: Condvar,
    pub(crate) handle_numbers: Mutex<HandleNumbers>,
    pub(crate) launches_made: AtomicU32,
    pub(crate) malloc_heap: Mutex<MallocHeap>,
}

impl Device {
    /// A context with exact math and descriptor-bound memory.
    pub fn context(&self) -> Result<Context, Error> {
        self.context_with(&Options::default(), None)
    }

    /// A context that translates under `options`. With a `ceiling`, such as the portable
    /// `Target::default()`, kernels rely only on what both it and the device offer.
    pub fn context_with(
        &self,
        options: &Options,
        ceiling: Option<&Target>,
    ) -> Result<Context, Error> {
        self.context_in(Addresses::Private, options, ceiling)
    }

    /// The same, with a say in where its memory lies.
    pub fn context_in(
        &self,
        addresses: Addresses,
        options: &Options,
        ceiling: Option<&Target>,
    ) -> Result<Context, Error> {
        let own = self.target()?;
        let target = ceiling.map_or_else(|| own.clone(), |ceiling| common(own, ceiling));
        Context::with_addresses(self, addresses, options, target)
    }

    /// Bytes in the largest buffer that one descriptor reaches. While a context in descriptor mode has a
    /// larger one, its kernels need `bufferDeviceAddress`, and are slower.
    pub fn max_bound_buffer_bytes(&self) -> u64 {
        heaps::largest_bound_allocation(&self.0.gpu)
    }
}

impl Context {
    pub(crate) fn new(device: &Device, options: &Options, target: Target) -> Result<Self, Error> {
        Self::with_addresses(device, Addresses::Private, options, target)
    }

    fn with_addresses(
        device: &Device,
        addresses: Addresses,
        options: &Options,
        target: Target,
    ) -> Result<Self, Error> {
        Ok(Self(Arc::new(Shared {
            device: device.clone(),
            options: options.clone(),
            heaps: Mutex::new(Heaps::new(&device.0.gpu, addresses, options, &target)?),
            target,
            memory_freed: Condvar::new(),
            handle_numbers: Mutex::default(),
            launches_made: AtomicU32::new(0),
            malloc_heap: Mutex::default(),
        })))
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    pub(crate) fn gpu(&self) -> &Arc<Gpu> {
        &self.0.device.0.gpu
    }

    /// No buffer may be dropped while this is held.
    pub(crate) fn heaps(&self) -> MutexGuard<'_, Heaps> {
        locked(&self.0.heaps)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Says that allocations of these sizes will follow, so that they are kept together and no
    /// more memory is taken than they need. It is optional.
    pub fn reserve(&self, sizes: impl IntoIterator<Item = u64>) {
        self.heaps().reserve(sizes.into_iter());
    }

    /// A buffer that holds `values`.
    pub fn buffer<T: Pod>(&self, values: &[T]) -> Result<Buffer, Error> {
        let buffer = Buffer::allocate(self, size_of_val(values) as u64, 1, Memory::Device)?;
        buffer.initialize(bytemuck::cast_slice(values))?;
        Ok(buffer)
    }

    /// A buffer of so many bytes, all zero.
    pub fn zeroed(&self, bytes: u64) -> Result<Buffer, Error> {
        let buffer = Buffer::allocate(self, bytes, 1, Memory::Device)?;
        buffer.initialize(&[])?;
        Ok(buffer)
    }

    /// A buffer of so many bytes, which hold whatever they last did.
    pub fn allocate(&self, bytes: u64, memory: Memory) -> Result<Buffer, Error> {
        // CUDA promises 256 bytes, but programs have come to rely on what NVIDIA's driver gives.
        let buffer = Buffer::allocate(self, bytes, if bytes < 4096 { 512 } else { 4096 }, memory)?;
        // The host writes its own memory unseen.
        if memory == Memory::Device {
            buffer.forget();
        }
        Ok(buffer)
    }

    /// Loads a module from PTX text, or from the bytes of any file that holds it.
    pub fn load_ptx(&self, ptx: impl AsRef<[u8]>) -> Result<Module, Error> {
        self.load(&Program::link(extract("<ptx>", ptx.as_ref(), None)?)?)
    }

    /// Gives a program's variables their memory. Each kernel is translated when it is first launched.
    pub fn load(&self, program: &Program) -> Result<Module, Error> {
        self.load_in(program, Memory::Device)
    }

    /// The same, with the variables in this kind of memory.
    pub fn load_in(&self, program: &Program, memory: Memory) -> Result<Module, Error> {
        Module::load(self, program, memory, &self.0.options)
    }

    /// Loads a program whose kernels are translated under options of their own. A context lays out its
    /// memory by its options, so these must have its memory mode, and can check only if it does.
    pub fn load_with(&self, program: &Program, options: &Options) -> Result<Module, Error> {
        let own = &self.0.options;
        if options.memory != own.memory
            || ((options.check || options.checks.any()) && !(own.check || own.checks.any()))
        {
            return Err(Error::Invalid("the context's memory does not suit these options".into()));
        }
        Module::load(self, program, Memory::Device, options)
    }

    /// What a kernel of a program declares and takes. The answer is kept in the device's cache.
    pub fn attributes(&self, program: &Program, kernel: &str) -> Result<Attributes, Error> {
        let (cache, key) = (self.device().0.cache.as_ref(), ("attributes", program.digest, kernel));
        Ok(cache::remember(cache, key, || program.parsed().attributes(kernel))?)
    }

    /// Whether an address lies in its memory, allocated or not.
    pub fn owns(&self, address: u64) -> bool {
        let layout = self.heaps().layout();
        layout.ranges.iter().any(|&[start, bytes]| address.wrapping_sub(start) < bytes)
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("device", &self.0.device)
            .field("options", &self.0.options)
            .finish()
    }
}

/// What both targets offer, with the faults of either.
fn common(device: &Target, ceiling: &Target) -> Target {
    let lower = |own: &mut FloatBehaviour, other: FloatBehaviour| {
        own.fused_fma &= other.fused_fma;
        own.keeps_denormals &= other.keeps_denormals;
        own.exact_div_sqrt &= other.exact_div_sqrt;
        own.needs_no_controls |= other.needs_no_controls;
    };
    let mut both = device.clone();
    both.features = &device.features & &ceiling.features;
    both.filtered_types = &device.filtered_types & &ceiling.filtered_types;
    both.max_push_constant_bytes =
        device.max_push_constant_bytes.min(ceiling.max_push_constant_bytes);
    both.max_shared_bytes = device.max_shared_bytes.min(ceiling.max_shared_bytes);
    both.max_storage_buffers = device.max_storage_buffers.min(ceiling.max_storage_buffers);
    both.max_invocations = device.max_invocations.min(ceiling.max_invocations);
    both.subgroup_size = device.subgroup_size.filter(|&size| Some(size) == ceiling.subgroup_size);
    both.lockstep = device.lockstep && ceiling.lockstep;
    lower(&mut both.arithmetic.f32, ceiling.arithmetic.f32);
    lower(&mut both.arithmetic.f64, ceiling.arithmetic.f64);
    both.arithmetic.exact_f16_conversions &= ceiling.arithmetic.exact_f16_conversions;
    both.arithmetic.slow_f16_narrowing |= ceiling.arithmetic.slow_f16_narrowing;
    both.arithmetic.accurate_approximations &= ceiling.arithmetic.accurate_approximations;
    both.faults.loses_zero_products |= ceiling.faults.loses_zero_products;
    both.faults.drops_ordering |= ceiling.faults.drops_ordering;
    both.faults.loop_cap = device.faults.loop_cap.into_iter().chain(ceiling.faults.loop_cap).min();
    both.faults.fence_is_barrier |= ceiling.faults.fence_is_barrier;
    both.faults.folds_float_zero |= ceiling.faults.folds_float_zero;
    both.faults.crashes_joining_words |= ceiling.faults.crashes_joining_words;
    both.faults.loads_for_no_lane |= ceiling.faults.loads_for_no_lane;
    both.faults.loses_loop_results |= ceiling.faults.loses_loop_results;
    both.faults.miscounts_trips |= ceiling.faults.miscounts_trips;
    both
}
