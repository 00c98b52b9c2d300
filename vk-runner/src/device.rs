//! Choosing and opening a device.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use ash::vk;
use ptx2spv_translator::Target;

use crate::cache::{self, Cache};
use crate::vulkan::{Gpu, Instance, Physical};
use crate::{Batch, Error, probe};

/// Environment variables that start so may change what a driver does.
const DRIVER_SETTINGS: [&str; 13] = [
    "ACO_", "AMD_", "ANV_", "GALLIUM_", "GALLIVM_", "INTEL_", "LP_", "MESA_", "MVK_", "NIR_",
    "NVK_", "RADV_", "__GL_",
];

/// Which device to open, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeviceOptions {
    /// A device's number in [`Device::list`], or a part of its name. Without it, the best is taken.
    pub choice: Option<String>,
    /// Runs `spirv-val` on each module, and the validation layers on each call.
    pub validate: bool,
    /// A folder in which probes, translations and compiled pipelines are kept between runs.
    pub cache: Option<PathBuf>,
    /// Asked a few times a second by a thread that waits for a kernel. If it says yes, the wait ends with
    /// [`Error::Interrupted`].
    pub interrupt: Option<fn() -> bool>,
}

/// What a device says of itself.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its place in [`Device::list`].
    pub number: usize,
    /// Its name.
    pub name: String,
    /// `discrete`, `integrated`, `virtual`, `cpu` or `other`.
    pub kind: &'static str,
    /// Its driver's name and version.
    pub driver: String,
    /// The Vulkan version that it supports.
    pub vulkan: String,
    /// Why no kernel can run on it, if that is so.
    pub unusable: Option<String>,
}

/// The size of a device, for a program that lays out its work by it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Capacity {
    /// Bytes of its own memory.
    pub memory_bytes: u64,
    /// The longest side of an image with one, two and three axes.
    pub image_sides: [u32; 3],
    /// The most layers of an image, where a cube counts as six.
    pub image_layers: u32,
    /// The most texels of a texture in linear memory.
    pub linear_texels: u32,
    /// Whether it can have [`Memory::Host`](crate::Memory::Host).
    pub shares_host_memory: bool,
}

/// The kinds of device, from the most wanted.
const KINDS: [(vk::PhysicalDeviceType, &str); 4] = [
    (vk::PhysicalDeviceType::DISCRETE_GPU, "discrete"),
    (vk::PhysicalDeviceType::INTEGRATED_GPU, "integrated"),
    (vk::PhysicalDeviceType::VIRTUAL_GPU, "virtual"),
    (vk::PhysicalDeviceType::CPU, "cpu"),
];

fn best_first(validate: bool) -> Result<Vec<(DeviceInfo, Physical)>, Error> {
    let rank = |device: &Physical| {
        KINDS.iter().position(|&(kind, _)| kind == device.properties.device_type)
    };
    let mut devices = Physical::all(&Instance::new(validate)?)?;
    devices.sort_by_key(|device| (device.flaw().is_some(), rank(device).unwrap_or(KINDS.len())));
    let describe = |(number, device): (usize, Physical)| {
        let version = device.properties.api_version;
        let info = DeviceInfo {
            number,
            name: device.name(),
            kind: rank(&device).map_or("other", |rank| KINDS[rank].1),
            driver: device.driver.clone(),
            vulkan: format!(
                "{}.{}",
                vk::api_version_major(version),
                vk::api_version_minor(version)
            ),
            unusable: device.flaw(),
        };
        (info, device)
    };
    Ok(devices.into_iter().enumerate().map(describe).collect())
}

/// An open Vulkan device. Clones share it, also between threads.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<OpenDevice>);

pub(crate) struct OpenDevice {
    pub(crate) gpu: Arc<Gpu>,
    pub(crate) validate: bool,
    pub(crate) cache: Option<Cache>,
    /// Stands for the device, its driver and the driver's settings.
    pub(crate) identity: u128,
    /// Batches that are not in use.
    pub(crate) spare_batches: Mutex<Vec<Batch>>,
    /// Held for writing by a batch whose work may be undone, and for reading by all others.
    pub(crate) turn: Arc<RwLock<()>>,
    info: DeviceInfo,
    target: OnceLock<Result<Target, Error>>,
}

impl Device {
    /// The devices of this machine, the best first.
    pub fn list() -> Result<Vec<DeviceInfo>, Error> {
        Ok(best_first(false)?.into_iter().map(|(info, _)| info).collect())
    }

    /// Opens the best device: a GPU if there is one, else a driver that runs on the CPU.
    pub fn best() -> Result<Self, Error> {
        Self::open(&DeviceOptions::default())
    }

    /// Opens the device that `options` choose.
    pub fn open(options: &DeviceOptions) -> Result<Self, Error> {
        let devices = best_first(options.validate)?;
        let names: Vec<_> =
            devices.iter().map(|(info, _)| format!("{}: {}", info.number, info.name)).collect();
        let choice = options.choice.as_deref().unwrap_or("0");
        let is_chosen = |info: &DeviceInfo| match choice.parse::<usize>() {
            Ok(number) => info.number == number,
            Err(_) => info.name.to_lowercase().contains(&choice.to_lowercase()),
        };
        let (info, physical) =
            devices.into_iter().find(|(info, _)| is_chosen(info)).ok_or_else(|| {
                Error::NoDevice(format!("`{choice}` is none of {}", names.join(", ")))
            })?;
        Ok(Self(Arc::new(OpenDevice {
            identity: identity(&physical),
            gpu: Gpu::open(physical, options.interrupt)?,
            validate: options.validate,
            cache: options.cache.as_deref().and_then(Cache::new),
            spare_batches: Mutex::default(),
            turn: Arc::default(),
            info,
            target: OnceLock::new(),
        })))
    }

    /// What the device says of itself.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// The bytes that tell it from the machine's other devices.
    pub fn uuid(&self) -> [u8; 16] {
        self.0.gpu.physical.uuid
    }

    /// How much it can hold.
    pub fn capacity(&self) -> Capacity {
        let (gpu, limits) = (&self.0.gpu, self.0.gpu.limits());
        Capacity {
            memory_bytes: gpu.physical.memory_bytes(),
            image_sides: [
                limits.max_image_dimension1_d,
                limits.max_image_dimension2_d,
                limits.max_image_dimension3_d,
            ],
            image_layers: limits.max_image_array_layers,
            linear_texels: limits.max_texel_buffer_elements,
            shares_host_memory: gpu.imports_host_memory(),
        }
    }

    /// Whether it has been given up on, as after a timeout. Its driver may then still be at work.
    pub fn is_abandoned(&self) -> bool {
        self.0.gpu.is_abandoned()
    }

    /// All that a translation needs to know of the device. The first call runs small kernels to
    /// measure what Vulkan has no query for.
    pub fn target(&self) -> Result<&Target, Error> {
        let measure = || {
            cache::remember(self.0.cache.as_ref(), ("target", self.0.identity), || {
                probe::measure(self)
            })
        };
        self.0.target.get_or_init(measure).as_ref().map_err(Error::clone)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(self.info()).finish()
    }
}

fn identity(device: &Physical) -> u128 {
    let is_setting = |name: &str| DRIVER_SETTINGS.iter().any(|prefix| name.starts_with(prefix));
    let mut settings: Vec<_> =
        std::env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())).collect();
    settings.sort();
    let about = &device.properties;
    let numbers = [about.vendor_id, about.device_id, about.driver_version, about.api_version];
    cache::digest((
        device.name(),
        &device.driver,
        numbers,
        about.pipeline_cache_uuid,
        &device.features,
        settings,
    ))
}
