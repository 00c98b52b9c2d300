//! An address space on a device, with the options that its kernels are translated under.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

use bytemuck::Pod;
use ptx2spv_translator::manifest::malloc;
use ptx2spv_translator::{FloatBehaviour, Options, Target, extract};

use crate::heaps::{self, Heaps, Place};
use crate::vulkan::Commands;
use crate::{Buffer, Device, Error, Module, Program};

/// Buffers and modules that work together. It belongs to one thread; a [`Device`] can have many.
#[derive(Clone)]
pub struct Context(pub(crate) Rc<Shared>);

pub(crate) struct Shared {
    pub(crate) device: Device,
    pub(crate) options: Options,
    pub(crate) target: Target,
    pub(crate) commands: Commands,
    pub(crate) heaps: RefCell<Heaps>,
    pub(crate) handles_made: Cell<u32>,
    pub(crate) launches_made: Cell<u32>,
    /// The memory for `malloc`, once a kernel has needed it, and the bytes that it is to offer.
    pub(crate) malloc_heap: RefCell<Option<Place>>,
    pub(crate) malloc_limit: Cell<u64>,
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
        let own = self.target()?;
        Context::new(
            self,
            options,
            ceiling.map_or_else(|| own.clone(), |ceiling| common(own, ceiling)),
        )
    }

    /// Bytes in the largest buffer of a context in descriptor mode. Address mode lifts this limit.
    pub fn max_bound_buffer_bytes(&self) -> u64 {
        heaps::largest_bound_allocation(&self.0.gpu)
    }
}

impl Context {
    pub(crate) fn new(device: &Device, options: &Options, target: Target) -> Result<Self, Error> {
        Ok(Self(Rc::new(Shared {
            device: device.clone(),
            options: options.clone(),
            target,
            commands: Commands::new(&device.0.gpu)?,
            heaps: RefCell::new(Heaps::new(&device.0.gpu, options)),
            handles_made: Cell::new(0),
            launches_made: Cell::new(0),
            malloc_heap: RefCell::new(None),
            malloc_limit: Cell::new(malloc::DEFAULT_LIMIT),
        })))
    }

    /// Says that allocations of these sizes will follow, so that they are kept together and no
    /// more memory is taken than they need. It is optional.
    pub fn reserve(&self, sizes: impl IntoIterator<Item = u64>) {
        self.0.heaps.borrow_mut().reserve(sizes.into_iter());
    }

    /// A buffer that holds `values`.
    pub fn buffer<T: Pod>(&self, values: &[T]) -> Result<Buffer, Error> {
        let buffer = self.zeroed(size_of_val(values) as u64)?;
        buffer.write(0, values)?;
        Ok(buffer)
    }

    /// A buffer of so many bytes, all zero.
    pub fn zeroed(&self, bytes: u64) -> Result<Buffer, Error> {
        Buffer::allocate(self, bytes, 1)
    }

    /// Loads a module from PTX text, or from the bytes of any file that holds it.
    pub fn load_ptx(&self, ptx: impl AsRef<[u8]>) -> Result<Module, Error> {
        self.load(&Program::link(extract("<ptx>", ptx.as_ref(), None)?)?)
    }

    /// Gives a program's variables their memory. Each kernel is translated when it is first launched.
    pub fn load(&self, program: &Program) -> Result<Module, Error> {
        Module::load(self, program)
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
    };
    let mut both = device.clone();
    both.features = &device.features & &ceiling.features;
    both.filtered_types = &device.filtered_types & &ceiling.filtered_types;
    both.max_push_constant_bytes =
        device.max_push_constant_bytes.min(ceiling.max_push_constant_bytes);
    both.max_shared_bytes = device.max_shared_bytes.min(ceiling.max_shared_bytes);
    both.max_storage_buffers = device.max_storage_buffers.min(ceiling.max_storage_buffers);
    both.subgroup_size = device.subgroup_size.filter(|&size| Some(size) == ceiling.subgroup_size);
    both.lockstep = device.lockstep && ceiling.lockstep;
    lower(&mut both.arithmetic.f32, ceiling.arithmetic.f32);
    lower(&mut both.arithmetic.f64, ceiling.arithmetic.f64);
    both.arithmetic.exact_f16_conversions &= ceiling.arithmetic.exact_f16_conversions;
    both.arithmetic.slow_f16_narrowing |= ceiling.arithmetic.slow_f16_narrowing;
    both.faults.loop_cap = device.faults.loop_cap.into_iter().chain(ceiling.faults.loop_cap).min();
    both.faults.fence_is_barrier |= ceiling.faults.fence_is_barrier;
    both.faults.folds_float_zero |= ceiling.faults.folds_float_zero;
    both.faults.crashes_joining_words |= ceiling.faults.crashes_joining_words;
    both.faults.loads_for_no_lane |= ceiling.faults.loads_for_no_lane;
    both.faults.loses_loop_results |= ceiling.faults.loses_loop_results;
    both.faults.miscounts_trips |= ceiling.faults.miscounts_trips;
    both
}
