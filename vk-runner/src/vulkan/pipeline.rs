//! Compute pipelines, and the descriptors that they run with.

use std::any::Any;
use std::ffi::CString;
use std::sync::{Arc, Mutex};

use ash::vk;

use super::{Gpu, Owned, Span, failed};
use crate::{Error, locked};

/// All that a pipeline is made from.
#[derive(Hash)]
pub(crate) struct Shader<'a> {
    pub(crate) spirv: &'a [u32],
    pub(crate) entry_point: &'a str,
    /// The number and kind of each descriptor.
    pub(crate) bindings: Vec<(u32, vk::DescriptorType)>,
    pub(crate) push_constant_bytes: u32,
    /// The `SpecId` and value of each specialization constant.
    pub(crate) constants: Vec<(u32, u32)>,
    /// Whether it needs full subgroups, of the size that the device's description gives.
    pub(crate) full_subgroups: bool,
}

/// A compute pipeline with one descriptor set.
pub(crate) struct Pipeline {
    pub(super) pipeline: Owned<vk::Pipeline>,
    pub(super) layout: Owned<vk::PipelineLayout>,
    set_layout: Owned<vk::DescriptorSetLayout>,
    cache: Owned<vk::PipelineCache>,
    /// Descriptor sets that no work uses, each in a pool of its own.
    spare_sets: Mutex<Vec<(Owned<vk::DescriptorPool>, vk::DescriptorSet)>>,
}

impl Pipeline {
    /// Compiles a valid shader. `compiled` is empty, or what [`Self::compiled`] once gave.
    pub(crate) fn new(
        gpu: &Arc<Gpu>,
        shader: &Shader,
        compiled: &[u8],
    ) -> Result<Arc<Self>, Error> {
        let (set_layout, layout) = layouts(gpu, shader)?;
        let entry = |(index, &(constant_id, _)): (u32, &(u32, u32))| vk::SpecializationMapEntry {
            constant_id,
            offset: index * 4,
            size: 4,
        };
        let entries: Vec<_> = (0u32..).zip(&shader.constants).map(entry).collect();
        let values: Vec<u32> = shader.constants.iter().map(|&(_, value)| value).collect();
        let constants = vk::SpecializationInfo::default()
            .map_entries(&entries)
            .data(bytemuck::cast_slice(&values));
        let name = CString::new(shader.entry_point).expect("an entry point's name has no NUL");

        let code = vk::ShaderModuleCreateInfo::default().code(shader.spirv);
        let cache = vk::PipelineCacheCreateInfo::default().initial_data(compiled);
        // SAFETY: the SPIR-V is the translator's, and the cache's data is the driver's own.
        let (module, cache) = unsafe {
            (
                gpu.own("vkCreateShaderModule", gpu.raw.create_shader_module(&code, None))?,
                gpu.own("vkCreatePipelineCache", gpu.raw.create_pipeline_cache(&cache, None))?,
            )
        };
        gpu.physical.instance.take_findings()?;
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module.handle)
            .name(&name)
            .specialization_info(&constants);
        let mut size = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(subgroups) = gpu.physical.subgroups.filter(|_| shader.full_subgroups) {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
            if subgroups.one_of_several {
                size.required_subgroup_size = subgroups.size;
                stage = stage.push_next(&mut size);
            }
        }
        let info = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout.handle)];
        // SAFETY: the layout matches the shader, whose needs the caller has checked.
        let made = unsafe { gpu.raw.create_compute_pipelines(cache.handle, &info, None) };
        let made = made.map(|pipelines| pipelines[0]).map_err(|(_, result)| result);
        let pipeline = gpu.own("vkCreateComputePipelines", made)?;
        Ok(Arc::new(Self { pipeline, layout, set_layout, cache, spare_sets: Mutex::default() }))
    }

    /// What the driver wants kept so as not to compile this pipeline again.
    pub(crate) fn compiled(&self) -> Result<Vec<u8>, Error> {
        // SAFETY: the cache is alive.
        unsafe { self.cache.gpu.raw.get_pipeline_cache_data(self.cache.handle) }
            .map_err(failed("vkGetPipelineCacheData"))
    }
}

fn layouts(
    gpu: &Arc<Gpu>,
    shader: &Shader,
) -> Result<(Owned<vk::DescriptorSetLayout>, Owned<vk::PipelineLayout>), Error> {
    let stage_flags = vk::ShaderStageFlags::COMPUTE;
    let binding = |&(number, kind)| {
        vk::DescriptorSetLayoutBinding::default()
            .binding(number)
            .descriptor_type(kind)
            .descriptor_count(1)
            .stage_flags(stage_flags)
    };
    let bindings: Vec<_> = shader.bindings.iter().map(binding).collect();
    let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
    // SAFETY: the bindings have distinct numbers.
    let set_layout = gpu.own("vkCreateDescriptorSetLayout", unsafe {
        gpu.raw.create_descriptor_set_layout(&info, None)
    })?;

    let range = vk::PushConstantRange { stage_flags, offset: 0, size: shader.push_constant_bytes };
    let (range, sets) = (Some(range).filter(|range| range.size > 0), [set_layout.handle]);
    let info = vk::PipelineLayoutCreateInfo::default()
        .set_layouts(&sets)
        .push_constant_ranges(range.as_slice());
    // SAFETY: the caller has checked the device's limits.
    let layout =
        gpu.own("vkCreatePipelineLayout", unsafe { gpu.raw.create_pipeline_layout(&info, None) })?;
    Ok((set_layout, layout))
}

/// What one binding holds.
pub(crate) struct Descriptor {
    pub(crate) kind: vk::DescriptorType,
    pub(super) contents: Contents,
    /// The owner of the handles in `contents`.
    pub(super) _owner: Arc<dyn Any + Send + Sync>,
}

pub(super) enum Contents {
    Buffer(vk::DescriptorBufferInfo),
    Image(vk::DescriptorImageInfo),
    Texels(vk::BufferView),
}

impl Descriptor {
    /// A storage buffer: as much of `span` as one descriptor can hold.
    pub(crate) fn storage(span: &Span) -> Self {
        let buffer = &span.buffer.buffer;
        let range = span.size.min(buffer.gpu.limits().max_storage_buffer_range.into());
        let info = vk::DescriptorBufferInfo { buffer: buffer.handle, offset: span.offset, range };
        Self {
            kind: vk::DescriptorType::STORAGE_BUFFER,
            contents: Contents::Buffer(info),
            _owner: span.buffer.clone(),
        }
    }
}

/// A pipeline with something in each of its bindings.
pub(crate) struct DescriptorSet {
    pub(super) pipeline: Arc<Pipeline>,
    pub(super) handle: vk::DescriptorSet,
    /// It is taken only to be given back to the pipeline.
    pool: Option<Owned<vk::DescriptorPool>>,
    _descriptors: Vec<(u32, Descriptor)>,
}

impl DescriptorSet {
    /// Binds descriptors of the numbers and kinds that the pipeline was made for.
    pub(crate) fn new(
        pipeline: &Arc<Pipeline>,
        descriptors: Vec<(u32, Descriptor)>,
    ) -> Result<Arc<Self>, Error> {
        let gpu = &pipeline.pipeline.gpu;
        let spare = locked(&pipeline.spare_sets).pop();
        let (pool, handle) = spare.map_or_else(|| Self::allocate(pipeline, &descriptors), Ok)?;
        let writes = descriptors.iter().map(|(number, descriptor)| {
            let write = vk::WriteDescriptorSet::default()
                .dst_set(handle)
                .dst_binding(*number)
                .descriptor_type(descriptor.kind);
            match &descriptor.contents {
                Contents::Buffer(info) => write.buffer_info(std::slice::from_ref(info)),
                Contents::Image(info) => write.image_info(std::slice::from_ref(info)),
                Contents::Texels(view) => write.texel_buffer_view(std::slice::from_ref(view)),
            }
        });
        // SAFETY: the set is not in use, and it keeps what it names alive.
        unsafe { gpu.raw.update_descriptor_sets(&writes.collect::<Vec<_>>(), &[]) };
        Ok(Arc::new(Self {
            pipeline: pipeline.clone(),
            handle,
            pool: Some(pool),
            _descriptors: descriptors,
        }))
    }

    fn allocate(
        pipeline: &Pipeline,
        descriptors: &[(u32, Descriptor)],
    ) -> Result<(Owned<vk::DescriptorPool>, vk::DescriptorSet), Error> {
        let gpu = &pipeline.pipeline.gpu;
        // A pool may not be empty, though a set may.
        let kinds = descriptors
            .iter()
            .map(|(_, descriptor)| descriptor.kind)
            .chain([vk::DescriptorType::STORAGE_BUFFER]);
        let sizes: Vec<_> =
            kinds.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: 1 }).collect();
        let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
        // SAFETY: the structure is complete.
        let pool = gpu.own("vkCreateDescriptorPool", unsafe {
            gpu.raw.create_descriptor_pool(&info, None)
        })?;
        let layouts = [pipeline.set_layout.handle];
        let info = vk::DescriptorSetAllocateInfo::default()
            .descriptor_pool(pool.handle)
            .set_layouts(&layouts);
        // SAFETY: the pool has room for just this set.
        let handle = unsafe { gpu.raw.allocate_descriptor_sets(&info) }
            .map_err(failed("vkAllocateDescriptorSets"))?[0];
        Ok((pool, handle))
    }
}

impl Drop for DescriptorSet {
    fn drop(&mut self) {
        locked(&self.pipeline.spare_sets).extend(self.pool.take().map(|pool| (pool, self.handle)));
    }
}
