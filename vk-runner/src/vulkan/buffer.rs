//! Buffers in the device's memory, and buffers that the host can reach.

use std::ptr::NonNull;
use std::sync::Arc;

use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Memory};
use ptx2spv_translator::Feature;

use super::{Gpu, Owned, Pages, failed};
use crate::Error;

const HOST_ALLOCATION: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;
const COHERENT: Memory =
    Memory::from_raw(Memory::HOST_VISIBLE.as_raw() | Memory::HOST_COHERENT.as_raw());

/// Who reads a buffer most, which decides the type of its memory.
#[derive(Clone, Copy)]
pub(crate) enum Residence {
    /// The device. The host reaches it only if it is as fast as the host's own memory.
    Device,
    /// The device, after the host has written it.
    Constants,
    /// The host.
    Host,
}

/// A Vulkan buffer with memory of its own.
pub(crate) struct RawBuffer {
    pub(super) buffer: Owned<vk::Buffer>,
    _memory: Owned<vk::DeviceMemory>,
    /// Imported pages, which go after the memory that is made of them.
    pages: Option<Pages>,
    mapping: Option<NonNull<u8>>,
    pub(crate) size: u64,
}

// SAFETY: the mapping is plain memory, which is only ever copied from and to.
unsafe impl Send for RawBuffer {}
// SAFETY: as above.
unsafe impl Sync for RawBuffer {}

impl RawBuffer {
    /// A buffer with undefined contents.
    pub(crate) fn new(gpu: &Arc<Gpu>, size: u64, residence: Residence) -> Result<Arc<Self>, Error> {
        // Robust access may treat a last, partial vector as out of bounds.
        let size = size.max(1).next_multiple_of(16);
        let (buffer, needs) = unbound(gpu, size, None)?;
        let (required, preferred) = match residence {
            Residence::Device => (Memory::empty(), Memory::DEVICE_LOCAL),
            Residence::Constants => (COHERENT, Memory::DEVICE_LOCAL),
            Residence::Host => (COHERENT, Memory::HOST_CACHED),
        };
        let (memory, properties) = gpu.allocate(needs, required, preferred, None)?;
        // Under validation, copies take the way that they do on a discrete GPU, where the layers see them.
        let is_direct = properties.contains(COHERENT | Memory::HOST_CACHED)
            && !gpu.physical.instance.validates();
        let map = || {
            let flags = vk::MemoryMapFlags::empty();
            // SAFETY: the memory is host-visible, and not yet mapped.
            unsafe { gpu.raw.map_memory(memory.handle, 0, vk::WHOLE_SIZE, flags) }
        };
        let mapping = (is_direct || required == COHERENT).then(map).transpose();
        let mapping = mapping.map_err(failed("vkMapMemory"))?.and_then(NonNull::new);
        Self { buffer, _memory: memory, pages: None, mapping: mapping.map(NonNull::cast), size }
            .bind()
    }

    /// A buffer whose memory is these pages of the host.
    pub(crate) fn import(gpu: &Arc<Gpu>, pages: Pages) -> Result<Arc<Self>, Error> {
        let Some(functions) = &gpu.host_memory else {
            return Err(Error::NoDevice(
                "it lacks VK_EXT_external_memory_host, which memory that the host shares needs"
                    .into(),
            ));
        };
        let (start, size) = (pages.start(), pages.size());
        let (buffer, mut needs) = unbound(gpu, size, Some(HOST_ALLOCATION))?;
        let mut about = vk::MemoryHostPointerPropertiesEXT::default();
        let query = functions.fp().get_memory_host_pointer_properties_ext;
        // SAFETY: the pages are mapped, and aligned as the device asks.
        unsafe { query(gpu.raw.handle(), HOST_ALLOCATION, start.as_ptr().cast(), &mut about) }
            .result()
            .map_err(failed("vkGetMemoryHostPointerPropertiesEXT"))?;
        needs.memory_type_bits &= about.memory_type_bits;
        needs.size = size;
        let import = vk::ImportMemoryHostPointerInfoEXT::default()
            .handle_type(HOST_ALLOCATION)
            .host_pointer(start.as_ptr().cast());
        let (memory, _) = gpu.allocate(needs, COHERENT, Memory::HOST_CACHED, Some(import))?;
        Self { buffer, _memory: memory, pages: Some(pages), mapping: Some(start), size }.bind()
    }

    fn bind(self) -> Result<Arc<Self>, Error> {
        // SAFETY: the memory was made to the buffer's requirements, and neither is bound.
        unsafe {
            self.buffer.gpu.raw.bind_buffer_memory(self.buffer.handle, self._memory.handle, 0)
        }
        .map_err(failed("vkBindBufferMemory"))?;
        Ok(Arc::new(self))
    }

    pub(crate) fn device_address(&self) -> Result<u64, Error> {
        let gpu = &self.buffer.gpu;
        if !gpu.has(Feature::BufferDeviceAddress) {
            return Err(Error::MissingFeature(Feature::BufferDeviceAddress));
        }
        let info = vk::BufferDeviceAddressInfo::default().buffer(self.buffer.handle);
        // SAFETY: with this feature, every buffer and its memory are made addressable.
        Ok(unsafe { gpu.raw.get_buffer_device_address(&info) })
    }

    /// Whether the program reaches it too, by pointers of its own.
    pub(crate) fn is_imported(&self) -> bool {
        self.pages.is_some()
    }

    /// So many bytes, from `offset` on.
    pub(crate) fn span(self: &Arc<Self>, offset: u64, size: u64) -> Span {
        assert!(offset + size <= self.size);
        Span { buffer: self.clone(), offset, size }
    }

    pub(crate) fn whole(self: &Arc<Self>) -> Span {
        self.span(0, self.size)
    }
}

impl Drop for RawBuffer {
    fn drop(&mut self) {
        if self.buffer.gpu.is_abandoned() {
            // The kernel that did not end may still write them.
            std::mem::forget(self.pages.take());
        }
    }
}

fn unbound(
    gpu: &Arc<Gpu>,
    size: u64,
    external: Option<vk::ExternalMemoryHandleTypeFlags>,
) -> Result<(Owned<vk::Buffer>, vk::MemoryRequirements), Error> {
    Error::within("a buffer", size, "maxMemoryAllocationSize", gpu.physical.max_allocation_bytes)?;
    let mut usage = Usage::STORAGE_BUFFER
        | Usage::UNIFORM_TEXEL_BUFFER
        | Usage::TRANSFER_SRC
        | Usage::TRANSFER_DST;
    if gpu.has(Feature::BufferDeviceAddress) {
        usage |= Usage::SHADER_DEVICE_ADDRESS;
    }
    let mut info = vk::BufferCreateInfo::default().size(size).usage(usage);
    let mut external =
        external.map(|types| vk::ExternalMemoryBufferCreateInfo::default().handle_types(types));
    if let Some(external) = &mut external {
        info = info.push_next(external);
    }
    // SAFETY: the size is not zero, and is within the device's limit.
    unsafe {
        let buffer = gpu.own("vkCreateBuffer", gpu.raw.create_buffer(&info, None))?;
        let needs = gpu.raw.get_buffer_memory_requirements(buffer.handle);
        Ok((buffer, needs))
    }
}

/// A range of a buffer.
///
/// The host copies bytes from and to a mapped one, and never holds a reference into it. So a copy that
/// races with a kernel gets stale bytes, as it would in CUDA, and does no other harm.
#[derive(Clone)]
pub(crate) struct Span {
    pub(crate) buffer: Arc<RawBuffer>,
    pub(crate) offset: u64,
    pub(crate) size: u64,
}

impl Span {
    pub(crate) fn part(&self, start: u64, size: u64) -> Self {
        assert!(start + size <= self.size);
        self.buffer.span(self.offset + start, size)
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer)
            && self.offset < other.offset + other.size
            && other.offset < self.offset + self.size
    }

    pub(crate) fn is_mapped(&self) -> bool {
        self.buffer.mapping.is_some()
    }

    fn pointer(&self, start: u64, length: usize) -> *mut u8 {
        assert!(start + length as u64 <= self.size);
        let mapping = self.buffer.mapping.expect("the host reaches only what is mapped");
        mapping.as_ptr().wrapping_add((self.offset + start) as usize)
    }

    pub(crate) fn write(&self, start: u64, bytes: &[u8]) {
        // SAFETY: the range is in the mapping, which lives as long as the buffer.
        unsafe { self.pointer(start, bytes.len()).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    pub(crate) fn read(&self, start: u64, bytes: &mut [u8]) {
        // SAFETY: as in `write`.
        unsafe { self.pointer(start, bytes.len()).copy_to(bytes.as_mut_ptr(), bytes.len()) }
    }

    pub(crate) fn clear(&self) {
        // SAFETY: as in `write`.
        unsafe { self.pointer(0, self.size as usize).write_bytes(0, self.size as usize) }
    }

    /// Its first so many words.
    pub(crate) fn words(&self, count: usize) -> Vec<u32> {
        let mut words = vec![0; count];
        self.read(0, bytemuck::cast_slice_mut(&mut words));
        words
    }
}
