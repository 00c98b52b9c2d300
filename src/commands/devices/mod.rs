//! `devices`: the Vulkan devices, and the target of each.

mod self_test;

use ptx2spv_runner::{Device, DeviceInfo, Target};
use ptx2spv_translator::{Feature, FloatBehaviour};

use crate::failure::{Exit, Failure};
use crate::flags::CacheFlags;
use crate::{Invocation, files};

const EXAMPLES: &str = "\
Examples:
  ptx2spv devices
  ptx2spv devices --self-test --device 1
  ptx2spv devices --json > mine.json && ptx2spv translate saxpy.ptx --target mine.json";

/// Lists the Vulkan devices, the best first, and what each can do
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Print JSON, with each device's whole target
    #[arg(long)]
    json: bool,
    /// Run a sample of kernels on a device, and say whether it can be trusted
    #[arg(long, conflicts_with = "json")]
    self_test: bool,
    /// The device to test: its number, or a part of its name [default: the best]
    #[arg(long, env = "PTX2SPV_DEVICE")]
    device: Option<String>,
    #[command(flatten)]
    cache: CacheFlags,
}

#[derive(serde::Serialize)]
struct Entry {
    #[serde(flatten)]
    info: DeviceInfo,
    target: Option<Target>,
}

pub fn execute(arguments: Arguments, invocation: &Invocation) -> Result<(), Failure> {
    if arguments.self_test {
        let device = Device::open(&arguments.cache.device_options(arguments.device))?;
        let entry = Entry { info: device.info().clone(), target: Some(device.target()?.clone()) };
        files::print(describe(&entry))?;
        return self_test::run(entry.info.number, &arguments.cache, invocation);
    }
    let probe = |mut info: DeviceInfo| {
        let options = arguments.cache.device_options(Some(info.number.to_string()));
        let target = Device::open(&options).and_then(|device| device.target().cloned());
        info.unusable = info.unusable.or(target.as_ref().err().map(ToString::to_string));
        Entry { info, target: target.ok() }
    };
    let entries: Vec<Entry> = Device::list()?.into_iter().map(probe).collect();
    if arguments.json {
        files::print(serde_json::to_string_pretty(&entries).map_err(Failure::input)? + "\n")?;
    } else {
        files::print(entries.iter().map(describe).collect::<String>())?;
    }
    if entries.iter().all(|entry| entry.target.is_none()) {
        return Err(Failure::new(Exit::Device, "no Vulkan device is usable"));
    }
    Ok(())
}

fn describe(Entry { info, target }: &Entry) -> String {
    let mut rows = vec![("driver", format!("{}, Vulkan {}", info.driver, info.vulkan))];
    rows.extend(info.unusable.clone().map(|reason| ("unusable", reason)));
    if let Some(target) = target {
        let faults = &target.faults;
        let faults = [
            faults.loop_cap.map(|trips| format!("loops end after {trips} trips")),
            faults.fence_is_barrier.then(|| "fences act as barriers".into()),
            faults.crashes_joining_words.then(|| "joining words crashes the compiler".into()),
            faults.loads_for_no_lane.then(|| "loads are made for no lane".into()),
            faults.folds_float_zero.then(|| "arithmetic on zero is folded".into()),
            faults.loses_zero_products.then(|| "products lose the sign of zero".into()),
            faults.drops_ordering.then(|| "ordering between blocks is refused".into()),
            faults.miscounts_trips.then(|| "some unrolled loops lose a trip".into()),
            faults
                .loses_loop_results
                .then(|| "lanes that leave a loop early lose its values".into()),
        ];
        let faults: Vec<String> = faults.into_iter().flatten().collect();
        rows.extend([
            (
                "subgroups",
                target.subgroup_size.map_or("not used".into(), |lanes| format!("{lanes} lanes")),
            ),
            ("shared memory", format!("{} bytes", target.max_shared_bytes)),
            ("f32", arithmetic(target.arithmetic.f32)),
            (
                "f64",
                if target.has(Feature::ShaderFloat64) {
                    arithmetic(target.arithmetic.f64)
                } else {
                    "emulated".into()
                },
            ),
            ("worked around", if faults.is_empty() { "nothing".into() } else { faults.join(", ") }),
        ]);
    }
    let rows: String =
        rows.iter().map(|(label, value)| format!("   {label:<14} {value}\n")).collect();
    format!("{}: {} ({})\n{rows}", info.number, info.name, info.kind)
}

fn arithmetic(behaviour: FloatBehaviour) -> String {
    [
        if behaviour.fused_fma { "fused fma" } else { "unfused fma" },
        if behaviour.keeps_denormals { "keeps denormals" } else { "flushes denormals" },
        if behaviour.exact_div_sqrt { "exact div and sqrt" } else { "inexact div and sqrt" },
    ]
    .join(", ")
}
