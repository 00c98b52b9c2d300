//! The environment variables that stand for the flags of `exec`.

use std::path::PathBuf;
use std::time::Duration;

use ptx2spv_runner::{DeviceOptions, MathMode, MemoryMode, Options, Target};

const DEFAULT_ARCH: u32 = 89;

pub struct Settings {
    pub device: DeviceOptions,
    pub options: Options,
    pub target: Option<Target>,
    pub strict: bool,
    /// The file that findings are added to.
    pub findings: Option<PathBuf>,
    pub timeout: Option<Duration>,
    /// The compute capability, as 89 for 8.9.
    pub arch: u32,
}

/// The value of `PTX2SPV_NAME`, unless it is missing or empty.
pub fn variable<T>(name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>, String> {
    let name = format!("PTX2SPV_{name}");
    let Some(value) = std::env::var_os(&name).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    let parsed = value.to_str().and_then(parse);
    parsed.map(Some).ok_or_else(|| format!("{name} cannot be {value:?}; see `ptx2spv exec --help`"))
}

pub fn parsed<T: std::str::FromStr>(name: &str) -> Result<Option<T>, String> {
    variable(name, |text| text.parse().ok())
}

fn is_on(name: &str) -> Result<bool, String> {
    let is_true =
        |text: &str| Some(!["0", "false", "f", "no", "n", "off"].contains(&&*text.to_lowercase()));
    Ok(variable(name, is_true)?.unwrap_or(false))
}

fn choice<T: Copy + Default>(name: &str, choices: [(&str, T); 2]) -> Result<T, String> {
    let find = |text: &str| Some(choices.iter().find(|(word, _)| *word == text)?.1);
    Ok(variable(name, find)?.unwrap_or_default())
}

impl Settings {
    pub fn read() -> Result<Self, String> {
        let mut device = DeviceOptions::default();
        (device.choice, device.validate) = (parsed("DEVICE")?, is_on("VALIDATE")?);
        if !is_on("NO_CACHE")? {
            device.cache =
                parsed::<PathBuf>("CACHE")?.or_else(|| Some(dirs::cache_dir()?.join("ptx2spv")));
        }
        let mut options = Options::default();
        options.memory = choice(
            "MEMORY",
            [("descriptor", MemoryMode::Descriptor), ("address", MemoryMode::Address)],
        )?;
        options.math = choice("MATH", [("exact", MathMode::Exact), ("fast", MathMode::Fast)])?;
        variable("CHECK", |text| options.set_check(text).ok())?;
        options.suppressed =
            variable("SUPPRESS", |text| Some(text.split(',').map(Into::into).collect()))?
                .unwrap_or_default();
        options.debug_info = is_on("DEBUG_INFO")?;
        let seconds = |text: &str| {
            Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|time| !time.is_zero())
        };
        let arch = |text: &str| {
            let number = text.trim_start_matches("sm_").trim_start_matches("compute_");
            number
                .trim_end_matches(['a', 'f'])
                .parse()
                .ok()
                .filter(|arch| (10..1000).contains(arch))
        };
        Ok(Self {
            device,
            options,
            target: variable("TARGET", target)?,
            findings: parsed("FINDINGS")?,
            strict: is_on("STRICT")?,
            timeout: variable("TIMEOUT", seconds)?,
            arch: variable("ARCH", arch)?.unwrap_or(DEFAULT_ARCH),
        })
    }
}

/// A target alone, or that of the first device in the output of `devices --json`.
fn target(path: &str) -> Option<Target> {
    if let Some(target) = Target::named(path) {
        return Some(target);
    }
    let json: serde_json::Value = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
    let device = json.get(0).unwrap_or(&json);
    serde_json::from_value(device.get("target").unwrap_or(device).clone()).ok()
}
