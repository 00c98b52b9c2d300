//! Vulkan's feature structures, and the place of each [`Feature`] in them.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_void};

use ash::{ext, khr, vk};
use ptx2spv_translator::Feature;

const SHADER_FMA: &CStr = c"VK_KHR_shader_fma";

/// The extensions that are enabled wherever they are offered.
pub(super) const EXTENSIONS: [&CStr; 8] = [
    ext::external_memory_host::NAME,
    ext::shader_atomic_float::NAME,
    ext::subgroup_size_control::NAME,
    khr::portability_subset::NAME,
    khr::shader_clock::NAME,
    khr::shader_subgroup_uniform_control_flow::NAME,
    khr::workgroup_memory_explicit_layout::NAME,
    SHADER_FMA,
];

/// `VkPhysicalDeviceShaderFmaFeaturesKHR`, which is newer than `ash`.
#[repr(C)]
struct FmaFeatures {
    s_type: vk::StructureType,
    p_next: *mut c_void,
    float16: vk::Bool32,
    float32: vk::Bool32,
    float64: vk::Bool32,
}

impl Default for FmaFeatures {
    fn default() -> Self {
        let s_type = vk::StructureType::from_raw(1_000_579_000);
        Self { s_type, p_next: std::ptr::null_mut(), float16: 0, float32: 0, float64: 0 }
    }
}

// SAFETY: it has the layout and the structure type that the specification gives.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for FmaFeatures {}

/// The feature structures that matter here: as a device offers them, or as they are asked for.
#[derive(Default)]
pub(super) struct Features {
    pub(super) core: vk::PhysicalDeviceFeatures,
    v11: vk::PhysicalDeviceVulkan11Features<'static>,
    v12: vk::PhysicalDeviceVulkan12Features<'static>,
    pub(super) size_control: vk::PhysicalDeviceSubgroupSizeControlFeatures<'static>,
    atomic_float: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'static>,
    clock: vk::PhysicalDeviceShaderClockFeaturesKHR<'static>,
    uniform_flow: vk::PhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR<'static>,
    layout: vk::PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR<'static>,
    fma: FmaFeatures,
    portability: vk::PhysicalDevicePortabilitySubsetFeaturesKHR<'static>,
}

impl Features {
    /// Links the structures that a device with these extensions knows. Call it only once.
    pub(super) fn chain(&mut self, extensions: &[&CStr]) -> vk::PhysicalDeviceFeatures2<'_> {
        let optional: [(_, &mut dyn vk::ExtendsPhysicalDeviceFeatures2); 7] = [
            (ext::subgroup_size_control::NAME, &mut self.size_control),
            (ext::shader_atomic_float::NAME, &mut self.atomic_float),
            (khr::shader_clock::NAME, &mut self.clock),
            (khr::shader_subgroup_uniform_control_flow::NAME, &mut self.uniform_flow),
            (khr::workgroup_memory_explicit_layout::NAME, &mut self.layout),
            (SHADER_FMA, &mut self.fma),
            (khr::portability_subset::NAME, &mut self.portability),
        ];
        let head = vk::PhysicalDeviceFeatures2::default().features(self.core);
        let head = head.push_next(&mut self.v11).push_next(&mut self.v12);
        let known = optional.into_iter().filter(|(name, _)| extensions.contains(name));
        known.fold(head, |head, (_, structure)| head.push_next(structure))
    }

    /// The flags to enable wherever they are offered, each with the translator's name for it.
    fn flags(&mut self) -> Vec<(Option<Feature>, &mut vk::Bool32)> {
        use Feature::*;
        let Self {
            core,
            v11,
            v12,
            size_control,
            atomic_float,
            clock,
            uniform_flow,
            layout,
            fma,
            portability,
        } = self;
        vec![
            (None, &mut core.robust_buffer_access),
            (None, &mut core.shader_storage_image_extended_formats),
            (None, &mut core.shader_image_gather_extended),
            (None, &mut v12.shader_subgroup_extended_types),
            (None, &mut size_control.subgroup_size_control),
            (None, &mut size_control.compute_full_subgroups),
            (None, &mut portability.image_view_format_reinterpretation),
            (None, &mut portability.image_view_format_swizzle),
            (
                Some(VulkanMemoryModelAvailabilityVisibilityChains),
                &mut v12.vulkan_memory_model_availability_visibility_chains,
            ),
            (Some(ShaderInt8), &mut v12.shader_int8),
            (Some(ShaderInt16), &mut core.shader_int16),
            (Some(ShaderInt64), &mut core.shader_int64),
            (Some(ShaderFloat16), &mut v12.shader_float16),
            (Some(ShaderFloat64), &mut core.shader_float64),
            (Some(StorageBuffer8BitAccess), &mut v12.storage_buffer8_bit_access),
            (Some(StorageBuffer16BitAccess), &mut v11.storage_buffer16_bit_access),
            (Some(ShaderBufferInt64Atomics), &mut v12.shader_buffer_int64_atomics),
            (Some(ShaderSharedInt64Atomics), &mut v12.shader_shared_int64_atomics),
            (
                Some(ShaderBufferFloat32AtomicAdd),
                &mut atomic_float.shader_buffer_float32_atomic_add,
            ),
            (
                Some(ShaderSharedFloat32AtomicAdd),
                &mut atomic_float.shader_shared_float32_atomic_add,
            ),
            (Some(BufferDeviceAddress), &mut v12.buffer_device_address),
            (Some(VulkanMemoryModel), &mut v12.vulkan_memory_model),
            (Some(VulkanMemoryModelDeviceScope), &mut v12.vulkan_memory_model_device_scope),
            (Some(WorkgroupMemoryExplicitLayout), &mut layout.workgroup_memory_explicit_layout),
            (
                Some(WorkgroupMemoryExplicitLayout8BitAccess),
                &mut layout.workgroup_memory_explicit_layout8_bit_access,
            ),
            (
                Some(WorkgroupMemoryExplicitLayout16BitAccess),
                &mut layout.workgroup_memory_explicit_layout16_bit_access,
            ),
            (
                Some(ShaderSubgroupUniformControlFlow),
                &mut uniform_flow.shader_subgroup_uniform_control_flow,
            ),
            (Some(ShaderSubgroupClock), &mut clock.shader_subgroup_clock),
            (Some(ShaderDeviceClock), &mut clock.shader_device_clock),
            (Some(ShaderFmaFloat32), &mut fma.float32),
            (Some(ShaderFmaFloat64), &mut fma.float64),
        ]
    }

    /// Structures that ask for each flag of use that is set here, and for nothing else.
    pub(super) fn wanted(&mut self) -> Self {
        let mut wanted = Self::default();
        for ((_, want), (_, offer)) in wanted.flags().into_iter().zip(self.flags()) {
            *want = *offer;
        }
        wanted
    }

    /// The flags that are set here or among the float controls, by the translator's names.
    pub(super) fn named(
        &mut self,
        floats: &vk::PhysicalDeviceFloatControlsProperties,
    ) -> BTreeSet<Feature> {
        use Feature::*;
        let controls = [
            (
                ShaderSignedZeroInfNanPreserveFloat16,
                floats.shader_signed_zero_inf_nan_preserve_float16,
            ),
            (
                ShaderSignedZeroInfNanPreserveFloat32,
                floats.shader_signed_zero_inf_nan_preserve_float32,
            ),
            (
                ShaderSignedZeroInfNanPreserveFloat64,
                floats.shader_signed_zero_inf_nan_preserve_float64,
            ),
            (ShaderRoundingModeRTEFloat16, floats.shader_rounding_mode_rte_float16),
            (ShaderRoundingModeRTEFloat32, floats.shader_rounding_mode_rte_float32),
            (ShaderRoundingModeRTEFloat64, floats.shader_rounding_mode_rte_float64),
            (ShaderDenormPreserveFloat16, floats.shader_denorm_preserve_float16),
            (ShaderDenormPreserveFloat32, floats.shader_denorm_preserve_float32),
            (ShaderDenormPreserveFloat64, floats.shader_denorm_preserve_float64),
        ];
        let flags = self.flags().into_iter().filter_map(|(name, flag)| Some((name?, *flag)));
        let mut named: BTreeSet<_> =
            flags.chain(controls).filter(|&(_, flag)| flag != 0).map(|(name, _)| name).collect();
        // `--math fast` keeps the denormals of the other widths, and leaves those of f32 open.
        if floats.denorm_behavior_independence == vk::ShaderFloatControlsIndependence::NONE {
            named.remove(&ShaderDenormPreserveFloat16);
        }
        named
    }
}
