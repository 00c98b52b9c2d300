//! Flags that several commands share.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::{Args, FromArgMatches, ValueEnum};
use ptx2spv_runner::{Device, DeviceOptions, Findings, append_findings};
use ptx2spv_translator::{MathMode, MemoryMode, Options, Severity, Target, Warning};

use crate::case::Place;
use crate::failure::{Exit, Failure};
use crate::target_file;

/// A flag as the CUDA libraries read it: the end of its variable's name, and its value if it has one.
pub type Variable = (&'static str, Option<OsString>);

fn switch(name: &'static str, is_on: bool) -> Variable {
    (name, is_on.then(|| "1".into()))
}

fn choice(name: &'static str, value: impl ValueEnum) -> Variable {
    (name, value.to_possible_value().map(|value| value.get_name().into()))
}

/// The program may change its folder.
pub fn path(name: &'static str, path: Option<&PathBuf>) -> Variable {
    (name, path.and_then(|path| std::path::absolute(path).ok()).map(Into::into))
}

/// Which of a fatbin's alternatives to read.
#[derive(Args, Clone, Copy, Debug)]
pub struct InputFlags {
    /// Take the PTX for this architecture (sm_80, or 80), not the best that is supported
    #[arg(long, value_parser = parse_arch)]
    pub arch: Option<u32>,
}

pub fn parse_arch(text: &str) -> Result<u32, &'static str> {
    let number = text.trim_start_matches("sm_").trim_start_matches("compute_");
    number.trim_end_matches(['a', 'f']).parse().map_err(|_| "write it like sm_80")
}

/// How kernels are translated.
#[derive(Args, Clone, Debug)]
pub struct TranslationFlags {
    /// How kernels reach global memory
    #[arg(long, value_enum, default_value = "descriptor", env = "PTX2SPV_MEMORY")]
    memory: Memory,
    /// How float instructions are translated
    #[arg(long, value_enum, default_value = "exact", env = "PTX2SPV_MATH")]
    math: Math,
    /// Report accesses that are out of bounds or misaligned. With `all`, or a list of `memory`, `race`, `init` and `sync`, run on the host and look for those bugs
    #[arg(long, value_name = "CHECKS", env = "PTX2SPV_CHECK", value_parser = parse_checks)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    check: Option<String>,
    /// Leave out the findings at this line of this kernel, or of any (`*`)
    #[arg(long, value_name = "KERNEL:[FILE:]LINE", env = "PTX2SPV_SUPPRESS", value_delimiter = ',', value_parser = parse_rule)]
    suppress: Vec<String>,
    /// Write the findings to this file, a line of JSON for each
    #[arg(long, value_name = "FILE", env = "PTX2SPV_FINDINGS")]
    findings: Option<PathBuf>,
    /// Keep register names and PTX lines in the SPIR-V
    #[arg(short = 'g', long, env = "PTX2SPV_DEBUG_INFO", value_parser = FalseyValueParser::new())]
    debug_info: bool,
    /// Translate for portable, nvidia, amd, intel, apple, mobile or lavapipe, or for the target in a JSON file (see `devices --json`)
    #[arg(long, value_name = "TARGET", env = "PTX2SPV_TARGET")]
    target: Option<PathBuf>,
    /// Refuse what NVIDIA's tools refuse, where the default is to warn and go on
    #[arg(long, env = "PTX2SPV_STRICT", value_parser = FalseyValueParser::new())]
    strict: bool,
    /// Whether another process has given the warnings about that file.
    #[arg(skip)]
    pub has_warned: bool,
}

fn parse_checks(text: &str) -> Result<String, String> {
    Options::default().set_check(text).map(|()| text.into())
}

fn parse_rule(text: &str) -> Result<String, &'static str> {
    let line = text.rsplit_once(':').and_then(|(_, line)| line.parse::<u32>().ok());
    line.map(|_| text.into()).ok_or("write it like reduce:12 or reduce:sum.cu:12")
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Memory {
    /// Storage buffers: an access out of bounds cannot crash the process
    Descriptor,
    /// Buffer device addresses: no limit on a buffer's size, and no protection
    Address,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Math {
    /// The bits that the PTX ISA defines
    Exact,
    /// The device's own operations
    Fast,
}

impl TranslationFlags {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.memory = match self.memory {
            Memory::Descriptor => MemoryMode::Descriptor,
            Memory::Address => MemoryMode::Address,
        };
        options.math = match self.math {
            Math::Exact => MathMode::Exact,
            Math::Fast => MathMode::Fast,
        };
        options.set_check(self.check.as_deref().unwrap_or_default()).expect("it was parsed before");
        options.suppressed = self.suppress.clone();
        options.debug_info = self.debug_info;
        options
    }

    pub fn variables(&self) -> [Variable; 8] {
        let name = self.target.as_ref().filter(|target| target_file::named(target).is_some());
        [
            choice("MEMORY", self.memory),
            choice("MATH", self.math),
            ("CHECK", self.check.as_ref().map(Into::into)),
            ("SUPPRESS", self.suppress.first().map(|_| self.suppress.join(",").into())),
            path("FINDINGS", self.findings.as_ref()),
            switch("DEBUG_INFO", self.debug_info),
            switch("STRICT", self.strict),
            name.map_or_else(
                || path("TARGET", self.target.as_ref()),
                |name| ("TARGET", Some(name.into())),
            ),
        ]
    }

    /// Empties the file of `--findings`, to which several processes may then add.
    pub fn start_findings(&self) -> Result<(), Failure> {
        self.findings.iter().try_for_each(|path| crate::files::write(path, ""))
    }

    pub fn save_findings(&self, findings: &Findings) -> Result<(), Failure> {
        let save = |path: &PathBuf| {
            append_findings(path, findings).map_err(|error| Failure::file(path, error))
        };
        self.findings.iter().try_for_each(save)
    }

    /// Shows what NVIDIA's tools would refuse. Under `--strict` that is a failure.
    pub fn warn(&self, doubts: impl IntoIterator<Item = Warning>) -> Result<(), Failure> {
        self.warnings(doubts)?.iter().for_each(|message| say!("{message}"));
        Ok(())
    }

    /// The same, for the caller to show.
    pub fn warnings(
        &self,
        doubts: impl IntoIterator<Item = Warning>,
    ) -> Result<Vec<String>, Failure> {
        let messages = doubts
            .into_iter()
            .map(|doubt| doubt.location.render(&doubt.file, self.severity(), &doubt.message));
        self.tolerate(messages.collect())
    }

    fn severity(&self) -> Severity {
        if self.strict { Severity::Error } else { Severity::Warning }
    }

    /// Shows what an NVIDIA GPU would refuse about a launch in a case file.
    pub(crate) fn warn_at(&self, place: &Place, doubts: Vec<String>) -> Result<(), Failure> {
        let messages = doubts.iter().map(|doubt| place.render(self.severity(), doubt));
        self.tolerate(messages.collect())?.iter().for_each(|message| say!("{message}"));
        Ok(())
    }

    /// Gives each message once, unless `--strict` makes them a failure.
    pub fn tolerate(&self, mut messages: Vec<String>) -> Result<Vec<String>, Failure> {
        // Kernels that share a function share its warnings.
        let mut seen = HashSet::new();
        messages.retain(|message| seen.insert(message.clone()));
        if self.strict && !messages.is_empty() {
            return Err(Failure { exit: Exit::BadInput, message: messages.join("\n") });
        }
        Ok(messages)
    }

    /// The target that `--target` names, if it was given.
    pub fn target(&self) -> Result<Option<Target>, Failure> {
        let Some(path) = &self.target else { return Ok(None) };
        let (target, warnings) = target_file::read(path)?;
        if !self.has_warned {
            warnings.iter().for_each(|warning| say!("{}: warning: {warning}", path.display()));
        }
        Ok(Some(target))
    }
}

/// Where probes, translations and compiled pipelines are kept.
#[derive(Args, Clone, Debug)]
pub struct CacheFlags {
    /// Keep the cache in this folder, not in the user's cache folder
    #[arg(long, value_name = "DIR", env = "PTX2SPV_CACHE")]
    cache: Option<PathBuf>,
    /// Neither read nor write the cache
    #[arg(long, env = "PTX2SPV_NO_CACHE", value_parser = FalseyValueParser::new())]
    no_cache: bool,
}

impl CacheFlags {
    /// The same flags, for another process.
    pub fn words(&self) -> Vec<OsString> {
        let folder = self.cache.iter().flat_map(|folder| ["--cache".into(), folder.into()]);
        folder.chain(self.no_cache.then(|| "--no-cache".into())).collect()
    }

    /// Options that open the device `choice` with this cache.
    pub fn device_options(&self, choice: Option<String>) -> DeviceOptions {
        let mut options = DeviceOptions::default();
        options.choice = choice;
        if !self.no_cache {
            options.cache = self.cache.clone().or_else(|| Some(dirs::cache_dir()?.join("ptx2spv")));
        }
        options
    }
}

/// Which device runs the kernels.
#[derive(Args, Clone, Debug)]
pub struct DeviceFlags {
    /// Run on this device: its number in `devices`, or a part of its name [default: the best]
    #[arg(long, env = "PTX2SPV_DEVICE")]
    device: Option<String>,
    /// Run spirv-val on each module, and the Vulkan validation layers on each call
    #[arg(long, env = "PTX2SPV_VALIDATE", value_parser = FalseyValueParser::new())]
    validate: bool,
    #[command(flatten)]
    cache: CacheFlags,
}

impl DeviceFlags {
    pub fn variables(&self) -> [Variable; 4] {
        [
            ("DEVICE", self.device.as_ref().map(Into::into)),
            switch("VALIDATE", self.validate),
            path("CACHE", self.cache.cache.as_ref()),
            switch("NO_CACHE", self.cache.no_cache),
        ]
    }

    pub fn options(&self) -> DeviceOptions {
        let mut options = self.cache.device_options(self.device.clone());
        options.validate = self.validate;
        options
    }

    pub fn open(&self) -> Result<Device, Failure> {
        Ok(Device::open(&self.options())?)
    }
}

/// How a case is run.
#[derive(Args, Clone, Debug)]
pub struct RunFlags {
    /// Give up on a launch after this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, env = "PTX2SPV_TIMEOUT")]
    pub timeout: Option<Duration>,
    /// Run through whichever libcuda.so.1 is installed, not on a Vulkan device
    #[arg(long)]
    pub native: bool,
    #[command(flatten, next_help_heading = "Translation")]
    pub translation: TranslationFlags,
    #[command(flatten)]
    pub input: InputFlags,
    #[command(flatten, next_help_heading = "Device")]
    pub device: DeviceFlags,
}

impl RunFlags {
    /// The flags that these words give, and for the rest, the environment.
    pub fn parse(words: &[String]) -> Result<Self, Failure> {
        let command = Self::augment_args(clap::Command::new("ptx2spv").no_binary_name(true));
        let flags =
            command.try_get_matches_from(words).and_then(|all| Self::from_arg_matches(&all));
        flags.map_err(|error| {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default();
            Failure { exit: Exit::BadInput, message: cause.to_owned() }
        })
    }
}

pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a number of seconds above 0")
}
