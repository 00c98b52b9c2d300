//! What a device says of itself, before it is opened.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::sync::Arc;

use ash::vk;
use ptx2spv_translator::Feature;

use super::features::{EXTENSIONS, Features};
use super::instance::no_driver;
use super::{Instance, failed};
use crate::Error;

/// A physical device, and the answers to its queries.
pub(crate) struct Physical {
    pub(crate) instance: Arc<Instance>,
    pub(crate) handle: vk::PhysicalDevice,
    pub(crate) properties: vk::PhysicalDeviceProperties,
    pub(crate) memory: vk::PhysicalDeviceMemoryProperties,
    pub(crate) features: BTreeSet<Feature>,
    /// The driver's name and version.
    pub(crate) driver: String,
    pub(crate) driver_id: vk::DriverId,
    pub(crate) max_allocation_bytes: u64,
    /// Memory that is imported from the host starts and ends at a multiple of this.
    pub(crate) import_alignment: u64,
    pub(crate) uuid: [u8; 16],
    pub(crate) subgroups: Option<Subgroups>,
    /// The number of a queue family that computes, and the valid bits of its timestamps.
    pub(super) queue: Option<(u32, u32)>,
    pub(super) extensions: Vec<&'static CStr>,
}

/// The full subgroups that pipelines can ask for.
#[derive(Clone, Copy)]
pub(crate) struct Subgroups {
    /// Of the sizes that can be had, the nearest to a warp's.
    pub(crate) size: u32,
    /// Whether the device has other sizes, so that a pipeline must name this one.
    pub(super) one_of_several: bool,
}

impl Physical {
    pub(crate) fn all(instance: &Arc<Instance>) -> Result<Vec<Self>, Error> {
        // SAFETY: the instance is alive.
        match unsafe { instance.raw.enumerate_physical_devices() } {
            Ok(handles) if handles.is_empty() => Err(no_driver()),
            Ok(handles) => {
                handles.into_iter().map(|handle| Self::query(instance, handle)).collect()
            }
            Err(vk::Result::ERROR_INITIALIZATION_FAILED) => Err(no_driver()),
            Err(other) => Err(failed("vkEnumeratePhysicalDevices")(other)),
        }
    }

    fn query(instance: &Arc<Instance>, handle: vk::PhysicalDevice) -> Result<Self, Error> {
        let raw = &instance.raw;
        // SAFETY: the handle is one of this instance's.
        let (properties, memory, families, offered) = unsafe {
            (
                raw.get_physical_device_properties(handle),
                raw.get_physical_device_memory_properties(handle),
                raw.get_physical_device_queue_family_properties(handle),
                raw.enumerate_device_extension_properties(handle),
            )
        };
        let offered = offered.map_err(failed("vkEnumerateDeviceExtensionProperties"))?;
        let is_offered =
            |name: &&CStr| offered.iter().any(|offer| offer.extension_name_as_c_str() == Ok(name));
        let queue = (0..)
            .zip(families)
            .find(|(_, family)| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
        let mut physical = Self {
            instance: instance.clone(),
            handle,
            properties,
            memory,
            features: BTreeSet::new(),
            driver: String::new(),
            driver_id: vk::DriverId::default(),
            max_allocation_bytes: 0,
            import_alignment: 4096,
            uuid: [0; 16],
            subgroups: None,
            queue: queue.map(|(number, family)| (number, family.timestamp_valid_bits)),
            extensions: EXTENSIONS.into_iter().filter(is_offered).collect(),
        };
        if properties.api_version >= vk::API_VERSION_1_2 {
            physical.query_vulkan_1_2();
        }
        Ok(physical)
    }

    fn query_vulkan_1_2(&mut self) {
        let mut v11 = vk::PhysicalDeviceVulkan11Properties::default();
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        let mut floats = vk::PhysicalDeviceFloatControlsProperties::default();
        let mut sizes = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        let mut imports = vk::PhysicalDeviceExternalMemoryHostPropertiesEXT::default();
        let mut all = vk::PhysicalDeviceProperties2::default()
            .push_next(&mut v11)
            .push_next(&mut driver)
            .push_next(&mut floats);
        if self.extensions.contains(&ash::ext::subgroup_size_control::NAME) {
            all = all.push_next(&mut sizes);
        }
        if self.extensions.contains(&ash::ext::external_memory_host::NAME) {
            all = all.push_next(&mut imports);
        }
        // SAFETY: the device knows every structure in the chain.
        unsafe { self.instance.raw.get_physical_device_properties2(self.handle, &mut all) };

        let mut offered = self.offered_features();
        self.features = offered.named(&floats);
        self.max_allocation_bytes = v11.max_memory_allocation_size;
        self.import_alignment =
            self.import_alignment.max(imports.min_imported_host_pointer_alignment);
        (self.uuid, self.driver_id) = (v11.device_uuid, driver.driver_id);
        let words = [driver.driver_name_as_c_str(), driver.driver_info_as_c_str()];
        self.driver = words.map(|text| text.unwrap_or_default().to_string_lossy()).join(" ");
        self.subgroups = Subgroups::offered(&offered.size_control, &sizes, &v11);
    }

    pub(super) fn offered_features(&self) -> Features {
        let mut features = Features::default();
        let mut chain = features.chain(&self.extensions);
        // SAFETY: the device knows every structure in the chain.
        unsafe { self.instance.raw.get_physical_device_features2(self.handle, &mut chain) };
        features.core = chain.features;
        features
    }

    pub(crate) fn name(&self) -> String {
        self.properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn is_cpu(&self) -> bool {
        self.properties.device_type == vk::PhysicalDeviceType::CPU
    }

    /// Bytes in the largest of its own memories.
    pub(crate) fn memory_bytes(&self) -> u64 {
        let heaps = self.memory.memory_heaps_as_slice().iter();
        let own = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        own.map(|heap| heap.size).max().unwrap_or(0)
    }

    /// What the device lacks that every kernel needs.
    pub(crate) fn flaw(&self) -> Option<String> {
        if self.properties.api_version < vk::API_VERSION_1_2 {
            Some("it lacks Vulkan 1.2".into())
        } else if self.queue.is_none() {
            Some("it has no compute queue".into())
        } else if !self.features.contains(&Feature::VulkanMemoryModel) {
            Some(format!("it lacks the feature `{}`", Feature::VulkanMemoryModel))
        } else {
            None
        }
    }
}

impl Subgroups {
    fn offered(
        control: &vk::PhysicalDeviceSubgroupSizeControlFeatures,
        sizes: &vk::PhysicalDeviceSubgroupSizeControlProperties,
        v11: &vk::PhysicalDeviceVulkan11Properties,
    ) -> Option<Self> {
        use vk::SubgroupFeatureFlags as Operations;
        const WARP: u32 = 32;
        let operations = Operations::BASIC
            | Operations::VOTE
            | Operations::BALLOT
            | Operations::SHUFFLE
            | Operations::ARITHMETIC;
        let one_of_several = sizes.min_subgroup_size != sizes.max_subgroup_size;
        let can_choose = control.subgroup_size_control != 0
            && sizes.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE);
        let usable = control.compute_full_subgroups != 0
            && v11.subgroup_supported_operations.contains(operations);
        // A pipeline that neither names a size nor lets it vary gets the default.
        let nearest = WARP.max(sizes.min_subgroup_size).min(sizes.max_subgroup_size);
        let size = if can_choose { nearest } else { v11.subgroup_size };
        usable.then_some(Self { size, one_of_several: one_of_several && can_choose })
    }
}
