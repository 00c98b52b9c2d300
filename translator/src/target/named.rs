//! Targets for kinds of device. `docs/targets.md` gives the source of each fact.

use std::collections::BTreeSet;

use super::Feature::{self, *};
use super::{Arithmetic, DriverFaults, FloatBehaviour, Target};
use crate::images::ChannelType;

/// What every named target has.
const BASE: &[Feature] = &[
    ShaderInt8,
    ShaderInt16,
    ShaderFloat16,
    StorageBuffer8BitAccess,
    StorageBuffer16BitAccess,
    VulkanMemoryModel,
    VulkanMemoryModelDeviceScope,
    ShaderSignedZeroInfNanPreserveFloat32,
    ShaderRoundingModeRTEFloat32,
];

/// What all but phones add.
const COMPUTER: &[Feature] = &[
    ShaderInt64,
    BufferDeviceAddress,
    ShaderSignedZeroInfNanPreserveFloat16,
    ShaderRoundingModeRTEFloat16,
];

/// What NVIDIA's, AMD's and Intel's GPUs add to those.
const DESKTOP: &[Feature] = &[
    ShaderBufferInt64Atomics,
    WorkgroupMemoryExplicitLayout,
    WorkgroupMemoryExplicitLayout8BitAccess,
    WorkgroupMemoryExplicitLayout16BitAccess,
    ShaderSubgroupUniformControlFlow,
    ShaderSubgroupClock,
    ShaderDenormPreserveFloat16,
];

/// What NVIDIA's and AMD's GPUs, and lavapipe, have for 64 bits.
const WIDE: &[Feature] = &[
    ShaderFloat64,
    ShaderSignedZeroInfNanPreserveFloat64,
    ShaderRoundingModeRTEFloat64,
    ShaderBufferInt64Atomics,
    ShaderSharedInt64Atomics,
    ShaderDeviceClock,
];

const FLOAT_ATOMICS: &[Feature] = &[ShaderBufferFloat32AtomicAdd, ShaderSharedFloat32AtomicAdd];

impl Target {
    /// The names that [`named`](Self::named) knows.
    pub const NAMES: &[&str] =
        &["portable", "nvidia", "amd", "intel", "apple", "mobile", "lavapipe"];

    /// What all current devices of one kind offer.
    pub fn named(name: &str) -> Option<Self> {
        let target = match name {
            "portable" => return Some(Self::default()),
            "nvidia" => nvidia(),
            "amd" => amd(),
            "intel" => intel(),
            "apple" => apple(),
            "mobile" => mobile(),
            "lavapipe" => lavapipe(),
            _ => return None,
        };
        Some(Self { name: Some(name.into()), ..target })
    }
}

fn features(lists: &[&[Feature]]) -> BTreeSet<Feature> {
    lists.iter().copied().flatten().chain(BASE).copied().collect()
}

fn fused(keeps_denormals: bool) -> FloatBehaviour {
    FloatBehaviour { fused_fma: true, keeps_denormals, ..FloatBehaviour::default() }
}

fn desktop(more: &[&[Feature]], max_shared_bytes: u32, floats: FloatBehaviour) -> Target {
    Target {
        features: features(&[&[COMPUTER, DESKTOP], more].concat()),
        max_push_constant_bytes: 256,
        max_shared_bytes,
        max_storage_buffers: 1 << 20,
        subgroup_size: Some(32),
        arithmetic: Arithmetic {
            f32: floats,
            f64: floats,
            exact_f16_conversions: true,
            ..Arithmetic::default()
        },
        ..Target::default()
    }
}

fn nvidia() -> Target {
    let chains = [VulkanMemoryModelAvailabilityVisibilityChains];
    let mut target = desktop(&[WIDE, FLOAT_ATOMICS, &chains], 48 << 10, fused(false));
    target.arithmetic.accurate_approximations = true;
    target
}

fn amd() -> Target {
    let denormals = [ShaderDenormPreserveFloat32, ShaderDenormPreserveFloat64];
    let mut target = desktop(&[WIDE, &denormals], 32 << 10, fused(true));
    target.arithmetic.accurate_approximations = true;
    target
}

fn intel() -> Target {
    let more = [ShaderDenormPreserveFloat32, VulkanMemoryModelAvailabilityVisibilityChains];
    desktop(&[&more], 48 << 10, fused(true))
}

fn apple() -> Target {
    Target {
        features: features(&[COMPUTER, FLOAT_ATOMICS, &[ShaderSubgroupUniformControlFlow]]),
        max_push_constant_bytes: 4096,
        max_shared_bytes: 32 << 10,
        max_storage_buffers: 31,
        subgroup_size: Some(32),
        arithmetic: Arithmetic { f32: fused(false), ..Arithmetic::default() },
        faults: DriverFaults {
            loses_zero_products: true,
            drops_ordering: true,
            ..DriverFaults::default()
        },
        ..Target::default()
    }
}

fn mobile() -> Target {
    Target {
        features: features(&[]),
        max_storage_buffers: 12,
        max_invocations: 128,
        ..Target::default()
    }
}

/// What Mesa 22.3 and 26.2 both offer at 256 bits, with the faults of either.
fn lavapipe() -> Target {
    use ChannelType::*;
    let floats = FloatBehaviour { exact_div_sqrt: true, ..FloatBehaviour::default() };
    Target {
        features: features(&[COMPUTER, WIDE, FLOAT_ATOMICS, &[ShaderSubgroupClock]]),
        max_shared_bytes: 32 << 10,
        max_storage_buffers: 32,
        subgroup_size: Some(8),
        lockstep: true,
        arithmetic: Arithmetic {
            f32: floats,
            f64: floats,
            exact_f16_conversions: true,
            slow_f16_narrowing: true,
            accurate_approximations: false,
        },
        filtered_types: BTreeSet::from([U8, U16, S8, S16, F16, F32]),
        faults: DriverFaults {
            loop_cap: Some(65535),
            fence_is_barrier: true,
            folds_float_zero: true,
            loses_loop_results: true,
            miscounts_trips: true,
            loads_for_no_lane: true,
            ..DriverFaults::default()
        },
        ..Target::default()
    }
}
