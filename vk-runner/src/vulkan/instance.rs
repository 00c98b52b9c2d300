//! The loader, the instance and the validation layers.

use std::ffi::{CStr, c_void};
use std::sync::{Arc, Mutex, PoisonError};

use ash::ext::debug_utils;
use ash::vk;

use super::failed;
use crate::Error;

const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

type Findings = Mutex<Vec<String>>;

/// A Vulkan instance, and what the validation layers have said about it.
pub(crate) struct Instance {
    pub(crate) raw: ash::Instance,
    messenger: Option<(debug_utils::Instance, vk::DebugUtilsMessengerEXT)>,
    findings: Arc<Findings>,
    _library: ash::Entry,
}

impl Instance {
    pub(crate) fn new(validate: bool) -> Result<Arc<Self>, Error> {
        let entry = load()?;
        // SAFETY: the call has no preconditions.
        let offered = unsafe { entry.enumerate_instance_extension_properties(None) }
            .map_err(failed("vkEnumerateInstanceExtensionProperties"))?;

        let (mut layers, mut extensions) = (Vec::new(), Vec::new());
        let application = vk::ApplicationInfo::default()
            .application_name(c"ptx2spv")
            .api_version(vk::API_VERSION_1_3);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        // Without this the loader hides MoltenVK.
        let portability = ash::khr::portability_enumeration::NAME;
        if offered.iter().any(|offer| offer.extension_name_as_c_str() == Ok(portability)) {
            extensions.push(portability.as_ptr());
            info = info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        let mut checks = vk::ValidationFeaturesEXT::default().enabled_validation_features(&[
            vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION,
        ]);
        if validate {
            layers.push(VALIDATION_LAYER.as_ptr());
            extensions
                .extend([debug_utils::NAME.as_ptr(), ash::ext::validation_features::NAME.as_ptr()]);
            info = info.push_next(&mut checks);
        }
        let info = info.enabled_layer_names(&layers).enabled_extension_names(&extensions);
        // SAFETY: `info` points only at locals and constants.
        let raw = unsafe { entry.create_instance(&info, None) }.map_err(|result| match result {
            vk::Result::ERROR_LAYER_NOT_PRESENT => {
                Error::MissingTool("the validation layers (Debian: vulkan-validationlayers)")
            }
            vk::Result::ERROR_INCOMPATIBLE_DRIVER => no_driver(),
            other => failed("vkCreateInstance")(other),
        })?;

        let mut instance = Self { raw, messenger: None, findings: Arc::default(), _library: entry };
        if validate {
            instance.listen()?;
        }
        Ok(Arc::new(instance))
    }

    fn listen(&mut self) -> Result<(), Error> {
        use vk::DebugUtilsMessageSeverityFlagsEXT as Severity;
        let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(Severity::ERROR | Severity::WARNING)
            .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
            .pfn_user_callback(Some(keep_finding))
            .user_data(Arc::as_ptr(&self.findings).cast_mut().cast());
        let functions = debug_utils::Instance::new(&self._library, &self.raw);
        // SAFETY: the extension is enabled, and `findings` outlives the messenger.
        let messenger = unsafe { functions.create_debug_utils_messenger(&info, None) }
            .map_err(failed("vkCreateDebugUtilsMessengerEXT"))?;
        self.messenger = Some((functions, messenger));
        Ok(())
    }

    pub(super) fn validates(&self) -> bool {
        self.messenger.is_some()
    }

    /// Fails with whatever the validation layers have said since the last call.
    pub(crate) fn take_findings(&self) -> Result<(), Error> {
        let findings =
            std::mem::take(&mut *self.findings.lock().unwrap_or_else(PoisonError::into_inner));
        if findings.is_empty() { Ok(()) } else { Err(Error::Validation(findings.join("\n"))) }
    }
}

/// Where a system keeps the loader that its own search does not find, and what installs it and a driver.
fn sources(system: &str) -> (&'static [&'static str], [&'static str; 2]) {
    match system {
        "macos" => (
            &["/usr/local/lib/libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib"],
            ["Homebrew: vulkan-loader", "MoltenVK 1.3 or later"],
        ),
        "windows" => (&[], ["it comes with the GPU's driver", "it comes from the GPU's maker"]),
        _ => (&[], ["Debian: libvulkan1", "Debian: mesa-vulkan-drivers"]),
    }
}

fn load() -> Result<ash::Entry, Error> {
    let (paths, [package, _]) = sources(std::env::consts::OS);
    // SAFETY: the system's Vulkan loader is trusted, and stays loaded as long as the instance.
    unsafe {
        ash::Entry::load().or_else(|error| {
            let found = paths.iter().find_map(|path| ash::Entry::load_from(path).ok());
            found.ok_or_else(|| {
                Error::NoDevice(format!("the Vulkan loader ({package}) is missing: {error}"))
            })
        })
    }
}

pub(super) fn no_driver() -> Error {
    Error::NoDevice(format!(
        "no Vulkan driver is installed ({})",
        sources(std::env::consts::OS).1[1]
    ))
}

unsafe extern "system" fn keep_finding(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    findings: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data, and the pointer that `listen` gave it.
    let (message, findings) =
        unsafe { ((*data).message_as_c_str(), &*findings.cast::<Findings>()) };
    let message = message.unwrap_or_default().to_string_lossy().into_owned();
    findings.lock().unwrap_or_else(PoisonError::into_inner).push(message);
    vk::FALSE
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: every device holds this instance, so none is left.
        unsafe {
            if let Some((functions, messenger)) = &self.messenger {
                functions.destroy_debug_utils_messenger(*messenger, None);
            }
            self.raw.destroy_instance(None);
        }
    }
}
