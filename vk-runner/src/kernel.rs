//! One kernel, translated for one shape of launch, and its pipeline.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use ash::vk::DescriptorType;
use ptx2spv_translator::manifest::{Resource, SpecializationKind};
use ptx2spv_translator::{Manifest, Shape};

use crate::images::LaunchImages;
use crate::launch::Pace;
use crate::vulkan::{Gpu, Pipeline, Shader};
use crate::{Device, Error, Module, cache};

pub(crate) struct Kernel {
    /// It lacks the variables, which are the same for all kernels of a program, and may be large.
    pub(crate) manifest: Manifest,
    pub(crate) pace: Pace,
    spirv: Vec<u32>,
    block: [u32; 3],
    dynamic_shared: u32,
    pipeline: OnceLock<Result<Arc<Pipeline>, Error>>,
}

impl Kernel {
    pub(crate) fn translate(
        Module { context, program, options, .. }: &Module,
        name: &str,
        shape: &Shape,
    ) -> Result<Self, Error> {
        let target = &context.0.target;
        let key = ("kernel", program.digest, name, options, target, shape);
        let (spirv, manifest) = cache::remember(context.0.device.0.cache.as_ref(), key, || {
            let mut translation = program.parsed().translate(name, options, target, shape)?;
            translation.manifest.variables = Default::default();
            Ok::<_, Error>((translation.spirv, translation.manifest))
        })?;
        let block = shape.block.expect("a launch fixes its block");
        let dynamic_shared = shape.dynamic_shared.expect("a launch fixes its shared memory");
        Ok(Self {
            manifest,
            pace: Pace::default(),
            spirv,
            block,
            dynamic_shared,
            pipeline: OnceLock::new(),
        })
    }

    /// The pipeline, for a launch with these images. It is compiled on the first call.
    pub(crate) fn pipeline(
        &self,
        device: &Device,
        images: &LaunchImages,
    ) -> Result<&Arc<Pipeline>, Error> {
        let make = || {
            let shader = self.shader(images);
            self.check_limits(&device.0.gpu, &shader)?;
            compile(device, &shader)
        };
        self.pipeline.get_or_init(make).as_ref().map_err(Error::clone)
    }

    fn invocations(&self) -> u32 {
        let (threads, workgroup) = (self.block.iter().product::<u32>(), &self.manifest.workgroup);
        threads
            .div_ceil(workgroup.threads_per_invocation.unwrap_or(1))
            .next_multiple_of(workgroup.multiple_of)
    }

    fn shader(&self, images: &LaunchImages) -> Shader<'_> {
        let manifest = &self.manifest;
        let value = |kind| match kind {
            SpecializationKind::Invocations => self.invocations(),
            SpecializationKind::BlockX => self.block[0],
            SpecializationKind::BlockY => self.block[1],
            SpecializationKind::BlockZ => self.block[2],
            SpecializationKind::DynamicSharedBytes => self.dynamic_shared,
            other => unreachable!("the translator of this release has no {other:?}"),
        };
        let kind = |resource: &Resource| match resource {
            Resource::Image { slot, view } => images.kind(slot, *view),
            _ => DescriptorType::STORAGE_BUFFER,
        };
        Shader {
            spirv: &self.spirv,
            entry_point: &manifest.entry_point,
            bindings: (manifest.bindings.iter())
                .map(|binding| (binding.binding, kind(&binding.resource)))
                .collect(),
            push_constant_bytes: manifest.push_constant_bytes.next_multiple_of(4),
            constants: manifest
                .specialization
                .iter()
                .map(|constant| (constant.id, value(constant.kind)))
                .collect(),
            full_subgroups: manifest.assumptions.subgroup_size.is_some(),
        }
    }

    /// Drivers do not check their own limits, and past one anything may happen.
    fn check_limits(&self, gpu: &Gpu, shader: &Shader) -> Result<(), Error> {
        use DescriptorType as Kind;
        if let Some(&feature) = self.manifest.features.iter().find(|&&feature| !gpu.has(feature)) {
            return Err(Error::MissingFeature(feature));
        }
        let limits = gpu.limits();
        let count = |kinds: &[Kind]| {
            shader.bindings.iter().filter(|(_, kind)| kinds.contains(kind)).count() as u32
        };
        let sampled =
            count(&[Kind::SAMPLED_IMAGE, Kind::COMBINED_IMAGE_SAMPLER, Kind::UNIFORM_TEXEL_BUFFER]);
        [
            (
                self.invocations(),
                "maxComputeWorkGroupInvocations",
                limits.max_compute_work_group_invocations,
            ),
            (
                self.invocations(),
                "maxComputeWorkGroupSize[0]",
                limits.max_compute_work_group_size[0],
            ),
            (
                self.manifest.memory.workgroup_bytes,
                "maxComputeSharedMemorySize",
                limits.max_compute_shared_memory_size,
            ),
            (shader.push_constant_bytes, "maxPushConstantsSize", limits.max_push_constants_size),
            (
                count(&[Kind::STORAGE_BUFFER]),
                "maxPerStageDescriptorStorageBuffers",
                limits.max_per_stage_descriptor_storage_buffers,
            ),
            (
                count(&[Kind::STORAGE_IMAGE]),
                "maxPerStageDescriptorStorageImages",
                limits.max_per_stage_descriptor_storage_images,
            ),
            (
                count(&[Kind::COMBINED_IMAGE_SAMPLER]),
                "maxPerStageDescriptorSamplers",
                limits.max_per_stage_descriptor_samplers,
            ),
            (
                sampled,
                "maxPerStageDescriptorSampledImages",
                limits.max_per_stage_descriptor_sampled_images,
            ),
        ]
        .into_iter()
        .try_for_each(|(needed, name, limit)| Error::within("the launch", needed, name, limit))
    }
}

/// Makes a pipeline, with the help of what the driver left in the cache.
pub(crate) fn compile(device: &Device, shader: &Shader) -> Result<Arc<Pipeline>, Error> {
    if device.0.validate {
        validate(shader.spirv)?;
    }
    let Some(cache) = &device.0.cache else { return Pipeline::new(&device.0.gpu, shader, &[]) };
    let key = ("pipeline", device.0.identity, shader);
    let kept = cache.load(key);
    let pipeline = Pipeline::new(&device.0.gpu, shader, kept.as_deref().unwrap_or_default())?;
    if kept.is_none() {
        cache.store(key, &pipeline.compiled()?);
    }
    Ok(pipeline)
}

fn validate(spirv: &[u32]) -> Result<(), Error> {
    let run = || {
        let mut validator = Command::new("spirv-val")
            .args(["--target-env", "vulkan1.2", "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        validator.stdin.take().expect("it is piped").write_all(bytemuck::cast_slice(spirv))?;
        validator.wait_with_output()
    };
    let verdict = run()
        .map_err(|_: std::io::Error| Error::MissingTool("`spirv-val` (Debian: spirv-tools)"))?;
    if verdict.status.success() {
        return Ok(());
    }
    Err(Error::Validation(format!(
        "spirv-val: {}",
        String::from_utf8_lossy(&verdict.stderr).trim_end()
    )))
}
