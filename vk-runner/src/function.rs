//! One kernel of a module, and the translations of it that launches have needed.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

use ptx2spv_translator::Shape;
use ptx2spv_translator::check::Interpreter;
use ptx2spv_translator::manifest::Parameter;

use crate::kernel::Kernel;
use crate::{Error, Module, locked};

/// So many long launches are remembered. Each one that is not costs an attempt in vain.
const LONG_LAUNCHES: usize = 1024;
/// The least room for dynamic shared memory, once launches differ in it. As much is left free of a device's
/// shared memory, for what a translation keeps there itself.
const SHARED_STEP: u32 = 4096;

pub(crate) struct Function {
    name: String,
    pub(crate) parameters: Vec<Parameter>,
    kernels: Mutex<HashMap<Shape, Arc<Kernel>>>,
    interpreters: Mutex<HashMap<Shape, Arc<Interpreter>>>,
    /// The bytes of dynamic shared memory in the first translation that had any, and where they start.
    first_shared: OnceLock<(u32, u32)>,
    /// Digests of the launches in which the driver has cut a loop short.
    long_launches: Mutex<HashSet<u128>>,
}

impl Function {
    pub(crate) fn new(name: &str, parameters: Vec<Parameter>) -> Self {
        Self {
            name: name.to_owned(),
            parameters,
            kernels: Mutex::default(),
            interpreters: Mutex::default(),
            first_shared: OnceLock::new(),
            long_launches: Mutex::default(),
        }
    }

    /// The translation for this shape. Threads that need it at once wait for the first to make it.
    pub(crate) fn kernel(&self, module: &Module, shape: &Shape) -> Result<Arc<Kernel>, Error> {
        let mut kernels = locked(&self.kernels);
        if let Some(kernel) = kernels.get(shape) {
            return Ok(kernel.clone());
        }
        let kernel = Arc::new(Kernel::translate(module, &self.name, shape)?);
        if let Some(bytes @ 1..) = shape.dynamic_shared {
            self.first_shared.get_or_init(|| (bytes, kernel.manifest.memory.dynamic_shared_offset));
        }
        kernels.insert(shape.clone(), kernel.clone());
        Ok(kernel)
    }

    pub(crate) fn interpreter(
        &self,
        module: &Module,
        shape: &Shape,
    ) -> Result<Arc<Interpreter>, Error> {
        let mut known = locked(&self.interpreters);
        if !known.contains_key(shape) {
            let made = module.program.parsed().interpreter(&self.name, &module.options, shape)?;
            known.insert(shape.clone(), made.into());
        }
        Ok(known[shape].clone())
    }

    /// The dynamic shared memory to translate for, in a launch that asks for so many bytes.
    ///
    /// Most kernels are only ever launched with one size, which they get exactly. Other sizes are rounded
    /// up so as to share translations, unless the kernel or a check could tell.
    pub(crate) fn room_for(&self, module: &Module, bytes: u32) -> u32 {
        let context = &module.context.0;
        let can_tell = bytes == 0
            || module.options.check
            || module.options.checks.any()
            || module.program.asks_shared_size;
        let Some(&(_, start)) =
            self.first_shared.get().filter(|first| first.0 != bytes && !can_tell)
        else {
            return bytes;
        };
        let rounded = bytes.max(SHARED_STEP).checked_next_power_of_two().unwrap_or(bytes);
        // What fits in the device's shared memory is not rounded out of it.
        let fitting =
            context.target.max_shared_bytes.saturating_sub(start.saturating_add(SHARED_STEP));
        if bytes <= fitting { rounded.min(fitting) } else { rounded }
    }

    pub(crate) fn is_long(&self, launch: u128) -> bool {
        locked(&self.long_launches).contains(&launch)
    }

    pub(crate) fn note_long(&self, launch: u128) {
        let mut known = locked(&self.long_launches);
        if known.len() == LONG_LAUNCHES {
            known.clear();
        }
        known.insert(launch);
    }
}
