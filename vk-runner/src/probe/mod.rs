//! Fills in a device's [`Target`]: by query where Vulkan has one, else by running small kernels.
//!
//! The kernels are translated for a flawless device. So they get its own operations, under the
//! modes that every other kernel declares, and whatever they get wrong is the driver's doing.

mod floats;
mod subgroups;

use ash::vk;
use bytemuck::Pod;
use ptx2spv_translator::{Feature, FloatBehaviour, Options, Problem, Target};

use crate::{Context, Device, Error, Launch, Module, images};

/// Threads in a probe's block: the most that every device allows.
const BLOCK: usize = 128;

/// The makers that state the accuracy of their GPUs' approximations.
const AMD: u32 = 0x1002;
const NVIDIA: u32 = 0x10de;

pub(crate) fn measure(device: &Device) -> Result<Target, Error> {
    let gpu = &device.0.gpu;
    let mut target = Target::default();
    target.features = gpu.physical.features.clone();
    target.max_push_constant_bytes = gpu.limits().max_push_constants_size;
    target.max_shared_bytes = gpu.limits().max_compute_shared_memory_size;
    target.max_storage_buffers = gpu.limits().max_per_stage_descriptor_storage_buffers;
    let limits = gpu.limits();
    target.max_invocations =
        limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]);
    target.faults.drops_ordering = gpu.physical.driver_id == vk::DriverId::MOLTENVK;
    target.filtered_types = images::filtered_types(gpu);
    target.subgroup_size = subgroups::true_size(device)?;
    // A crash cannot be probed for. Mesa 26's lavapipe has both, the second when it is set to 512 bits.
    let is_cpu = gpu.physical.is_cpu();
    target.faults.loads_for_no_lane = is_cpu;
    target.faults.crashes_joining_words = is_cpu && target.subgroup_size > Some(8);

    // A CPU runs a subgroup as vector instructions, and has no way to let its lanes drift apart.
    target.lockstep = is_cpu && target.subgroup_size.is_some();

    let context = Context::new(device, &Options::default(), flawless(target.clone()))?;
    context.reserve([1 << 20]);
    let probes = context.load_ptx(include_str!("probes.ptx"))?;
    target.faults.loop_cap = loop_cap(&probes)?;
    target.faults.fence_is_barrier = !target.faults.drops_ordering && fence_is_barrier(&probes)?;
    target.faults.loses_loop_results = loses_loop_results(&probes)?;
    target.faults.miscounts_trips = miscounts_trips(&probes)?;

    use Feature::*;
    let widths = [
        (true, [ShaderRoundingModeRTEFloat32, ShaderSignedZeroInfNanPreserveFloat32]),
        (
            target.has(ShaderFloat64) && target.has(ShaderInt64),
            [ShaderRoundingModeRTEFloat64, ShaderSignedZeroInfNanPreserveFloat64],
        ),
    ];
    let mut found = [FloatBehaviour::default(); 2];
    for (((exists, controls), probe), behaviour) in
        widths.into_iter().zip([floats::single, floats::double]).zip(&mut found)
    {
        let findings =
            if exists { if_supported(probe(&probes))? } else { None }.unwrap_or_default();
        target.faults.folds_float_zero |= findings.folds_zero;
        target.faults.loses_zero_products |= findings.loses_zero_products;
        *behaviour = findings.behaviour;
        // A sample cannot prove division exact. Where it passes on a CPU, the CPU's instructions ran.
        behaviour.exact_div_sqrt &= is_cpu;
        behaviour.needs_no_controls &= !controls.into_iter().all(|control| target.has(control));
    }
    [target.arithmetic.f32, target.arithmetic.f64] = found;
    target.arithmetic.accurate_approximations =
        !is_cpu && [AMD, NVIDIA].contains(&gpu.physical.properties.vendor_id);
    target.arithmetic.exact_f16_conversions =
        if_supported(floats::exact_half_conversions(&probes))?.unwrap_or(false);
    target.arithmetic.slow_f16_narrowing = is_cpu;
    Ok(target)
}

/// A probe's finding, unless it needs something that the device lacks.
fn if_supported<T>(finding: Result<T, Error>) -> Result<Option<T>, Error> {
    match finding {
        Err(Error::Translation(error)) if matches!(error.problem(), Problem::MissingFeature(_)) => {
            Ok(None)
        }
        finding => finding.map(Some),
    }
}

fn flawless(mut target: Target) -> Target {
    let mut exact = FloatBehaviour::default();
    (exact.fused_fma, exact.keeps_denormals, exact.exact_div_sqrt) = (true, true, true);
    exact.needs_no_controls = true;
    (target.arithmetic.f32, target.arithmetic.f64) = (exact, exact);
    target.arithmetic.exact_f16_conversions = true;
    target
}

/// Runs a kernel with a thread for each record, and gives what the records became.
fn run<T: Pod>(probes: &Module, kernel: &str, records: &[T]) -> Result<Vec<T>, Error> {
    let block = records.len().min(BLOCK);
    assert!(records.len().is_multiple_of(block));
    let buffer = probes.context.buffer(records)?;
    let (grid, block) = ((records.len() / block) as u32, block as u32);
    probes.launch(&Launch::new(kernel, [grid, 1, 1], [block, 1, 1]).arg(&buffer))?;
    buffer.read()
}

fn loop_cap(probes: &Module) -> Result<Option<u32>, Error> {
    const TRIPS: u32 = 1 << 21;
    let [trips, _] = run(probes, "count_trips", &[[TRIPS, 0]])?[0];
    // A loop whose budget is spent still runs its body once more.
    Ok((trips != TRIPS).then(|| trips.saturating_sub(1)))
}

/// Where a fence is a barrier, threads that pass more of them than others do are lost.
fn fence_is_barrier(probes: &Module) -> Result<bool, Error> {
    let fences: Vec<u32> =
        (0..BLOCK as u32).map(|thread| [1, 9, 5, 1][thread as usize / 32]).collect();
    Ok(run(probes, "pass_fences", &fences)?.iter().any(|&left| left != 0))
}

/// Lanes leave a loop after different numbers of trips, each with a value that it loaded there.
fn loses_loop_results(probes: &Module) -> Result<bool, Error> {
    let trips: Vec<u32> = (0..BLOCK as u32).map(|thread| 1 + thread % 5).collect();
    Ok(run(probes, "leave_apart", &trips)?.iter().any(|&loaded| loaded != 1))
}

fn miscounts_trips(probes: &Module) -> Result<bool, Error> {
    Ok(run(probes, "count_from_below_zero", &[-16])? != [4])
}
