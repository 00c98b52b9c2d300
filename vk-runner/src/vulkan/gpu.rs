//! An open device, and the ownership of its objects.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use ash::ext::external_memory_host;
use ash::prelude::VkResult;
use ash::vk;
use ptx2spv_translator::Feature;

use super::{Physical, failed};
use crate::Error;

const NEEDS_A_FEATURE: vk::MemoryPropertyFlags = vk::MemoryPropertyFlags::from_raw(
    vk::MemoryPropertyFlags::PROTECTED.as_raw()
        | vk::MemoryPropertyFlags::DEVICE_COHERENT_AMD.as_raw(),
);

/// A logical device with one queue, and every feature of use enabled.
pub(crate) struct Gpu {
    pub(crate) raw: ash::Device,
    pub(crate) physical: Physical,
    pub(super) queue: Mutex<vk::Queue>,
    pub(super) queue_family: u32,
    pub(super) timestamp_bits: u32,
    pub(super) host_memory: Option<external_memory_host::Device>,
    abandoned: AtomicBool,
    interrupt: Option<fn() -> bool>,
}

impl Gpu {
    pub(crate) fn open(
        physical: Physical,
        interrupt: Option<fn() -> bool>,
    ) -> Result<Arc<Self>, Error> {
        if let Some(flaw) = physical.flaw() {
            return Err(Error::NoDevice(format!("{}: {flaw}", physical.name())));
        }
        let (queue_family, timestamp_bits) = physical.queue.expect("a flawless device has a queue");
        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(queue_family)
            .queue_priorities(&[1.0])];
        let extensions: Vec<_> = physical.extensions.iter().map(|name| name.as_ptr()).collect();
        let mut wanted = physical.offered_features().wanted();
        let mut features = wanted.chain(&physical.extensions);
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .push_next(&mut features);
        // SAFETY: it asks only for what the device offers.
        let raw = unsafe { physical.instance.raw.create_device(physical.handle, &info, None) }
            .map_err(failed("vkCreateDevice"))?;
        // SAFETY: this queue was asked for above.
        let queue = Mutex::new(unsafe { raw.get_device_queue(queue_family, 0) });
        let host_memory = (physical.extensions.contains(&external_memory_host::NAME))
            .then(|| external_memory_host::Device::new(&physical.instance.raw, &raw));
        Ok(Arc::new(Self {
            raw,
            host_memory,
            physical,
            queue,
            queue_family,
            timestamp_bits,
            abandoned: false.into(),
            interrupt,
        }))
    }

    pub(crate) fn limits(&self) -> &vk::PhysicalDeviceLimits {
        &self.physical.properties.limits
    }

    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.physical.features.contains(&feature)
    }

    pub(crate) fn imports_host_memory(&self) -> bool {
        self.host_memory.is_some()
    }

    /// Takes charge of the object that `call` has just made on this device.
    pub(crate) fn own<T: Destroy>(
        self: &Arc<Self>,
        call: &'static str,
        made: VkResult<T>,
    ) -> Result<Owned<T>, Error> {
        Ok(Owned { gpu: self.clone(), handle: made.map_err(failed(call))? })
    }

    /// Allocates memory of a type that is `required`, and `preferred` too if one of those has room. Also gives
    /// all the properties of that type.
    pub(super) fn allocate(
        self: &Arc<Self>,
        needs: vk::MemoryRequirements,
        required: vk::MemoryPropertyFlags,
        preferred: vk::MemoryPropertyFlags,
        import: Option<vk::ImportMemoryHostPointerInfoEXT>,
    ) -> Result<(Owned<vk::DeviceMemory>, vk::MemoryPropertyFlags), Error> {
        Error::within(
            "memory",
            needs.size,
            "maxMemoryAllocationSize",
            self.physical.max_allocation_bytes,
        )?;
        let memory = &self.physical.memory;
        let mut types: Vec<_> = (0..).zip(memory.memory_types_as_slice()).collect();
        types.retain(|(number, ty)| {
            needs.memory_type_bits >> number & 1 != 0
                && ty.property_flags.contains(required)
                && !ty.property_flags.intersects(NEEDS_A_FEATURE)
        });
        types.sort_by_key(|(_, ty)| !ty.property_flags.contains(preferred));
        let mut failure = Error::NoDevice(format!("it has no memory that is {required:?}"));
        for (number, ty) in types {
            let made = match needs.size <= memory.memory_heaps[ty.heap_index as usize].size {
                true => self.allocate_of_type(needs.size, number, import),
                false => Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY),
            };
            match self.own("vkAllocateMemory", made) {
                Ok(memory) => return Ok((memory, ty.property_flags)),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn allocate_of_type(
        &self,
        size: u64,
        number: u32,
        mut import: Option<vk::ImportMemoryHostPointerInfoEXT>,
    ) -> VkResult<vk::DeviceMemory> {
        let mut flags = vk::MemoryAllocateFlagsInfo::default();
        if self.has(Feature::BufferDeviceAddress) {
            flags.flags = vk::MemoryAllocateFlags::DEVICE_ADDRESS;
        }
        let mut info = vk::MemoryAllocateInfo::default()
            .allocation_size(size)
            .memory_type_index(number)
            .push_next(&mut flags);
        if let Some(import) = &mut import {
            info = info.push_next(import);
        }
        // SAFETY: the type exists, the size is within the device's limit, and imported pages are mapped.
        unsafe { self.raw.allocate_memory(&info, None) }
    }

    /// Gives up on work that does not end. Vulkan cannot stop it, so nothing that it may use is
    /// ever destroyed.
    pub(super) fn abandon(self: &Arc<Self>) {
        self.abandoned.store(true, Ordering::SeqCst);
        std::mem::forget(self.clone());
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupt.is_some_and(|interrupt| interrupt())
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::SeqCst)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: every object holds the device, so none is left; all work was waited for.
        unsafe { self.raw.destroy_device(None) };
    }
}

/// A kind of Vulkan object that a device destroys.
pub(crate) trait Destroy: Copy {
    /// # Safety
    /// The object is this device's, and nothing uses it any more.
    unsafe fn destroy(self, device: &ash::Device);
}

macro_rules! destroyed_by {
    ($($object:ident: $function:ident,)*) => {$(
        impl Destroy for vk::$object {
            unsafe fn destroy(self, device: &ash::Device) {
                // SAFETY: the caller's promise.
                unsafe { device.$function(self, None) }
            }
        }
    )*};
}

destroyed_by! {
    Buffer: destroy_buffer,
    BufferView: destroy_buffer_view,
    CommandPool: destroy_command_pool,
    DescriptorPool: destroy_descriptor_pool,
    DescriptorSetLayout: destroy_descriptor_set_layout,
    DeviceMemory: free_memory,
    Fence: destroy_fence,
    Image: destroy_image,
    ImageView: destroy_image_view,
    Pipeline: destroy_pipeline,
    PipelineCache: destroy_pipeline_cache,
    PipelineLayout: destroy_pipeline_layout,
    QueryPool: destroy_query_pool,
    Sampler: destroy_sampler,
    ShaderModule: destroy_shader_module,
}

/// A Vulkan object that is destroyed when this is dropped.
pub(crate) struct Owned<T: Destroy> {
    pub(super) gpu: Arc<Gpu>,
    pub(super) handle: T,
}

impl<T: Destroy> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.gpu.is_abandoned() {
            // SAFETY: recorded work keeps its objects alive, and submitted work is waited for.
            unsafe { self.handle.destroy(&self.gpu.raw) };
        }
    }
}
