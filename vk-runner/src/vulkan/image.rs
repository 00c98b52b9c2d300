//! Images, their views and samplers. An image is always in the `GENERAL` layout.

use std::sync::Arc;

use ash::vk::{self, FormatFeatureFlags as Feature, ImageUsageFlags as Usage};

use super::pipeline::Contents;
use super::{Commands, Descriptor, Gpu, Owned, RawBuffer, Span, failed};
use crate::Error;

const LAYOUT: vk::ImageLayout = vk::ImageLayout::GENERAL;

/// All that an image is made from.
#[derive(Clone, Copy)]
pub(crate) struct ImageShape {
    pub(crate) view_type: vk::ImageViewType,
    pub(crate) format: vk::Format,
    pub(crate) texel_bytes: u64,
    pub(crate) size: [u32; 3],
    pub(crate) layers: u32,
    pub(crate) levels: u32,
}

impl ImageShape {
    fn extent(&self, level: u32) -> vk::Extent3D {
        let [width, height, depth] = self.size.map(|side| (side >> level).max(1));
        vk::Extent3D { width, height, depth }
    }

    /// Bytes in the first `levels` levels, without gaps.
    pub(crate) fn bytes(&self, levels: u32) -> u64 {
        let texels = |level| {
            let vk::Extent3D { width, height, depth } = self.extent(level);
            [width, height, depth, self.layers].map(u64::from).iter().product::<u64>()
        };
        (0..levels).map(texels).sum::<u64>() * self.texel_bytes
    }

    fn range(&self, levels: u32) -> vk::ImageSubresourceRange {
        let colours = vk::ImageSubresourceRange::default().aspect_mask(vk::ImageAspectFlags::COLOR);
        colours.level_count(levels).layer_count(self.layers)
    }

    /// All of one level.
    pub(crate) fn level(&self, level: u32) -> TexelBox {
        let vk::Extent3D { width, height, depth } = self.extent(level);
        TexelBox { level, origin: [0; 3], size: [width, height, depth * self.layers] }
    }

    fn region(&self, texels: TexelBox) -> vk::BufferImageCopy {
        let TexelBox { level, origin: [x, y, z], size: [width, height, depth] } = texels;
        let has_depth = self.view_type == vk::ImageViewType::TYPE_3D;
        let ([z, depth], [layer, layers]) =
            if has_depth { ([z, depth], [0, 1]) } else { ([0, 1], [z, depth]) };
        let colours =
            vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR);
        vk::BufferImageCopy::default()
            .image_subresource(colours.mip_level(level).base_array_layer(layer).layer_count(layers))
            .image_offset(vk::Offset3D { x: x as i32, y: y as i32, z: z as i32 })
            .image_extent(vk::Extent3D { width, height, depth })
    }
}

/// A box of texels in one level. Layers and faces lie along its third axis.
#[derive(Clone, Copy)]
pub(crate) struct TexelBox {
    pub(crate) level: u32,
    pub(crate) origin: [u32; 3],
    pub(crate) size: [u32; 3],
}

#[derive(Clone, Copy)]
pub(crate) enum Transfer {
    ToBuffer,
    FromBuffer,
}

/// A Vulkan image with memory of its own. Its views may have any format of its texels' size.
pub(crate) struct RawImage {
    image: Owned<vk::Image>,
    _memory: Owned<vk::DeviceMemory>,
    usage: Usage,
    pub(crate) shape: ImageShape,
}

impl Gpu {
    /// What images of this format can do.
    pub(crate) fn format_features(&self, format: vk::Format) -> Feature {
        let physical = &self.physical;
        // SAFETY: the handle is one of this instance's.
        unsafe {
            physical.instance.raw.get_physical_device_format_properties(physical.handle, format)
        }
        .optimal_tiling_features
    }

    fn check_image(&self, info: &vk::ImageCreateInfo) -> Result<(), Error> {
        let (instance, handle) = (&self.physical.instance.raw, self.physical.handle);
        let &vk::ImageCreateInfo { format, image_type, tiling, usage, flags, extent, .. } = info;
        // SAFETY: the handle is one of this instance's.
        let most = unsafe {
            instance.get_physical_device_image_format_properties(
                handle, format, image_type, tiling, usage, flags,
            )
        };
        let most = most.map_err(failed("vkGetPhysicalDeviceImageFormatProperties"))?;
        [
            (extent.width, "maxExtent.width", most.max_extent.width),
            (extent.height, "maxExtent.height", most.max_extent.height),
            (extent.depth, "maxExtent.depth", most.max_extent.depth),
            (info.array_layers, "maxArrayLayers", most.max_array_layers),
            (info.mip_levels, "maxMipLevels", most.max_mip_levels),
        ]
        .into_iter()
        .try_for_each(|(needed, name, limit)| Error::within("an image", needed, name, limit))
    }
}

impl RawImage {
    /// An image of zeros. No number in `shape` is zero, and its levels exist.
    pub(crate) fn new(commands: &mut Commands, shape: ImageShape) -> Result<Arc<Self>, Error> {
        let gpu = &commands.gpu.clone();
        let mut usage = Usage::SAMPLED | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        if gpu.format_features(shape.format).contains(Feature::STORAGE_IMAGE) {
            usage |= Usage::STORAGE;
        }
        let info = vk::ImageCreateInfo::default()
            .flags(vk::ImageCreateFlags::MUTABLE_FORMAT)
            .image_type(match shape.view_type {
                vk::ImageViewType::TYPE_1D | vk::ImageViewType::TYPE_1D_ARRAY => {
                    vk::ImageType::TYPE_1D
                }
                vk::ImageViewType::TYPE_3D => vk::ImageType::TYPE_3D,
                _ => vk::ImageType::TYPE_2D,
            })
            .format(shape.format)
            .extent(shape.extent(0))
            .mip_levels(shape.levels)
            .array_layers(shape.layers)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(usage);
        gpu.check_image(&info)?;
        let most_bytes = gpu.physical.max_allocation_bytes;
        Error::within(
            "an image",
            shape.bytes(shape.levels),
            "maxMemoryAllocationSize",
            most_bytes,
        )?;
        // SAFETY: the image is within the device's limits, and the memory is made to its requirements.
        let image = unsafe {
            let image = gpu.own("vkCreateImage", gpu.raw.create_image(&info, None))?;
            let needs = gpu.raw.get_image_memory_requirements(image.handle);
            let local = vk::MemoryPropertyFlags::DEVICE_LOCAL;
            let (memory, _) = gpu.allocate(needs, Default::default(), local, None)?;
            gpu.raw
                .bind_image_memory(image.handle, memory.handle, 0)
                .map_err(failed("vkBindImageMemory"))?;
            Arc::new(Self { image, _memory: memory, usage, shape })
        };
        image.initialize(commands)?;
        Ok(image)
    }

    fn initialize(self: &Arc<Self>, commands: &mut Commands) -> Result<(), Error> {
        use vk::PipelineStageFlags as Stage;
        let (image, whole) = (self.image.handle, self.shape.range(self.shape.levels));
        let transition = vk::ImageMemoryBarrier::default()
            .dst_access_mask(vk::AccessFlags::TRANSFER_WRITE)
            .new_layout(LAYOUT)
            .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .image(image)
            .subresource_range(whole);
        let (step, raw) = (commands.step(self.clone())?, &commands.gpu.raw);
        // SAFETY: the command buffer is recording, and keeps the image alive.
        unsafe {
            let (before, after, flags) = (Stage::TOP_OF_PIPE, Stage::TRANSFER, Default::default());
            raw.cmd_pipeline_barrier(step, before, after, flags, &[], &[], &[transition]);
            raw.cmd_clear_color_image(step, image, LAYOUT, &Default::default(), &[whole]);
        }
        Ok(())
    }

    /// Copies between a box that lies in the image and the start of a buffer, where it has no gaps.
    pub(crate) fn copy(
        self: &Arc<Self>,
        commands: &mut Commands,
        transfer: Transfer,
        texels: TexelBox,
        span: &Span,
    ) -> Result<(), Error> {
        let bytes = texels.size.map(u64::from).iter().product::<u64>() * self.shape.texel_bytes;
        assert!(bytes <= span.size && span.offset == 0);
        let (step, regions) =
            (commands.step((self.clone(), span.clone()))?, [self.shape.region(texels)]);
        let (raw, image, buffer) =
            (&commands.gpu.raw, self.image.handle, span.buffer.buffer.handle);
        // SAFETY: the region lies within both, which the command buffer keeps alive.
        unsafe {
            match transfer {
                Transfer::ToBuffer => {
                    raw.cmd_copy_image_to_buffer(step, image, LAYOUT, buffer, &regions)
                }
                Transfer::FromBuffer => {
                    raw.cmd_copy_buffer_to_image(step, buffer, image, LAYOUT, &regions)
                }
            }
        }
        Ok(())
    }

    /// A sampled image; with a sampler, a combined one in a format that suits it.
    pub(crate) fn sampled(
        self: &Arc<Self>,
        sampler: Option<(vk::Format, &vk::SamplerCreateInfo)>,
    ) -> Result<Descriptor, Error> {
        let Some((format, info)) = sampler else {
            return self.descriptor(vk::DescriptorType::SAMPLED_IMAGE, self.shape.format, None);
        };
        let gpu = &self.image.gpu;
        // SAFETY: the structure is complete, and asks for no optional feature.
        let sampler = gpu.own("vkCreateSampler", unsafe { gpu.raw.create_sampler(info, None) })?;
        self.descriptor(vk::DescriptorType::COMBINED_IMAGE_SAMPLER, format, Some(sampler))
    }

    /// A storage image of the first level.
    pub(crate) fn storage(self: &Arc<Self>) -> Result<Descriptor, Error> {
        if !self.usage.contains(Usage::STORAGE) {
            return Err(Error::NoDevice(format!(
                "it has no storage images of the format {:?}",
                self.shape.format
            )));
        }
        self.descriptor(vk::DescriptorType::STORAGE_IMAGE, self.shape.format, None)
    }

    fn descriptor(
        self: &Arc<Self>,
        kind: vk::DescriptorType,
        format: vk::Format,
        sampler: Option<Owned<vk::Sampler>>,
    ) -> Result<Descriptor, Error> {
        let is_storage = kind == vk::DescriptorType::STORAGE_IMAGE;
        let (usage, levels) =
            if is_storage { (Usage::STORAGE, 1) } else { (Usage::SAMPLED, self.shape.levels) };
        let mut usage = vk::ImageViewUsageCreateInfo::default().usage(usage);
        let info = vk::ImageViewCreateInfo::default()
            .image(self.image.handle)
            .view_type(self.shape.view_type)
            .format(format)
            .subresource_range(self.shape.range(levels))
            .push_next(&mut usage);
        let gpu = &self.image.gpu;
        // SAFETY: the image has this usage, and the format has its texels' size.
        let view =
            gpu.own("vkCreateImageView", unsafe { gpu.raw.create_image_view(&info, None) })?;
        let contents = Contents::Image(vk::DescriptorImageInfo {
            sampler: sampler.as_ref().map_or(vk::Sampler::null(), |sampler| sampler.handle),
            image_view: view.handle,
            image_layout: LAYOUT,
        });
        Ok(Descriptor { kind, contents, _owner: Arc::new((view, sampler, self.clone())) })
    }
}

impl RawBuffer {
    /// A uniform texel buffer of `count` texels from byte `offset` on, in a format that has
    /// `texel_bytes` bytes and that every device offers.
    pub(crate) fn texels(
        self: &Arc<Self>,
        offset: u64,
        count: u64,
        format: vk::Format,
        texel_bytes: u64,
    ) -> Result<Descriptor, Error> {
        let gpu: &Arc<Gpu> = &self.buffer.gpu;
        let (limits, range) = (gpu.limits(), count * texel_bytes);
        assert!(count > 0 && offset + range <= self.size);
        Error::within(
            "a texture in linear memory",
            count,
            "maxTexelBufferElements",
            limits.max_texel_buffer_elements,
        )?;
        let alignment = limits.min_texel_buffer_offset_alignment;
        if !offset.is_multiple_of(alignment) {
            return Err(Error::Invalid(format!(
                "the memory of a texture must be aligned to {alignment} bytes"
            )));
        }
        let info = vk::BufferViewCreateInfo::default()
            .buffer(self.buffer.handle)
            .format(format)
            .offset(offset)
            .range(range);
        // SAFETY: the range is aligned, in bounds and within the device's limit.
        let view =
            gpu.own("vkCreateBufferView", unsafe { gpu.raw.create_buffer_view(&info, None) })?;
        let (kind, contents) =
            (vk::DescriptorType::UNIFORM_TEXEL_BUFFER, Contents::Texels(view.handle));
        Ok(Descriptor { kind, contents, _owner: Arc::new((view, self.clone())) })
    }
}
