//! All that a translation knows of a device.

mod named;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A device's features, limits and measured behaviour. The default is the portable target, which
/// relies on nothing that Vulkan 1.2 leaves open.
///
/// When one is read, a missing key takes its default, and an unknown key is ignored, since a later
/// release may have added it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Target {
    /// Its name, if it is one of the [named](Self::named) targets but the portable one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The features that a module may use.
    pub features: BTreeSet<Feature>,
    /// Bytes of push constants.
    pub max_push_constant_bytes: u32,
    /// Bytes of workgroup memory.
    pub max_shared_bytes: u32,
    /// Storage buffers in one pipeline.
    pub max_storage_buffers: u32,
    /// Invocations in a workgroup. In a known block of more threads, each invocation runs several.
    pub max_invocations: u32,
    /// Lanes in a subgroup, if pipelines can be given full subgroups of this size, with ballots,
    /// shuffles and arithmetic.
    pub subgroup_size: Option<u32>,
    /// A subgroup is one stream of instructions under a mask, so its lanes meet again after each branch.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lockstep: bool,
    /// What the device's own float operations can be trusted with.
    pub arithmetic: Arithmetic,
    /// The types that samplers filter with weights of 8 bits or more, integers as normalized.
    pub filtered_types: BTreeSet<crate::images::ChannelType>,
    /// Driver faults to work around.
    pub faults: DriverFaults,
}

impl Default for Target {
    fn default() -> Self {
        use Feature::*;
        Self {
            name: None,
            features: BTreeSet::from([
                ShaderInt64,
                ShaderFloat64,
                ShaderBufferInt64Atomics,
                StorageBuffer8BitAccess,
                StorageBuffer16BitAccess,
                BufferDeviceAddress,
                VulkanMemoryModel,
                VulkanMemoryModelDeviceScope,
                ShaderSignedZeroInfNanPreserveFloat32,
                ShaderSignedZeroInfNanPreserveFloat64,
                ShaderRoundingModeRTEFloat32,
                ShaderRoundingModeRTEFloat64,
            ]),
            max_push_constant_bytes: 128,
            max_shared_bytes: 16 << 10,
            max_storage_buffers: 16,
            max_invocations: 1024,
            subgroup_size: None,
            lockstep: false,
            arithmetic: Arithmetic::default(),
            filtered_types: BTreeSet::new(),
            faults: DriverFaults::default(),
        }
    }
}

impl Target {
    /// Whether a module may use `feature`.
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// Whether the device's own f64 can be used. Routines also take its bits apart as an integer.
    pub(crate) fn has_f64(&self) -> bool {
        use Feature::*;
        let has_controls = self.has(ShaderRoundingModeRTEFloat64)
            && self.has(ShaderSignedZeroInfNanPreserveFloat64);
        self.has(ShaderFloat64)
            && self.has(ShaderInt64)
            && (has_controls || self.arithmetic.f64.needs_no_controls)
    }

    /// Whether float controls make the device's conversions to and from f16 exact.
    pub(crate) fn controls_f16(&self) -> bool {
        use Feature::*;
        [
            ShaderFloat16,
            ShaderSignedZeroInfNanPreserveFloat16,
            ShaderRoundingModeRTEFloat16,
            ShaderDenormPreserveFloat16,
        ]
        .into_iter()
        .all(|feature| self.has(feature))
    }

    /// What the interpreter runs on: it follows IEEE 754, and has no limits.
    pub(crate) fn host() -> Self {
        Self {
            max_shared_bytes: u32::MAX,
            max_storage_buffers: u32::MAX,
            arithmetic: Arithmetic::IEEE,
            ..Self::default()
        }
    }
}

/// A Vulkan feature or float-control property. It is serialized under its Vulkan name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is Vulkan's feature of that name")]
pub enum Feature {
    ShaderInt8,
    ShaderInt16,
    ShaderInt64,
    ShaderFloat16,
    ShaderFloat64,
    StorageBuffer8BitAccess,
    StorageBuffer16BitAccess,
    ShaderBufferInt64Atomics,
    ShaderSharedInt64Atomics,
    ShaderBufferFloat32AtomicAdd,
    ShaderSharedFloat32AtomicAdd,
    BufferDeviceAddress,
    VulkanMemoryModel,
    VulkanMemoryModelDeviceScope,
    WorkgroupMemoryExplicitLayout,
    WorkgroupMemoryExplicitLayout8BitAccess,
    WorkgroupMemoryExplicitLayout16BitAccess,
    ShaderSubgroupUniformControlFlow,
    ShaderSubgroupClock,
    ShaderDeviceClock,
    ShaderFmaFloat32,
    ShaderFmaFloat64,
    ShaderSignedZeroInfNanPreserveFloat16,
    ShaderSignedZeroInfNanPreserveFloat32,
    ShaderSignedZeroInfNanPreserveFloat64,
    ShaderRoundingModeRTEFloat16,
    ShaderRoundingModeRTEFloat32,
    ShaderRoundingModeRTEFloat64,
    ShaderDenormPreserveFloat16,
    ShaderDenormPreserveFloat32,
    ShaderDenormPreserveFloat64,
    VulkanMemoryModelAvailabilityVisibilityChains,
}

impl std::fmt::Display for Feature {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = format!("{self:?}");
        write!(f, "{}{}", name[..1].to_lowercase(), &name[1..])
    }
}

/// What a device's own float operations do. The default trusts none of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Arithmetic {
    /// On 32-bit floats.
    pub f32: FloatBehaviour,
    /// On 64-bit floats.
    pub f64: FloatBehaviour,
    /// Conversions between f16 and f32 keep denormals, and round to nearest even.
    pub exact_f16_conversions: bool,
    /// The driver converts f32 to f16 by a long routine, so a short one of ours is used.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub slow_f16_narrowing: bool,
    /// On f32, the device's estimates of `1 / x`, roots, `2^x` and `log2` keep to the ISA's bounds.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub accurate_approximations: bool,
}

impl Arithmetic {
    /// That of a device that follows IEEE 754, as the host does.
    pub(crate) const IEEE: Self = Self {
        f32: FloatBehaviour::IEEE,
        f64: FloatBehaviour::IEEE,
        exact_f16_conversions: true,
        slow_f16_narrowing: false,
        accurate_approximations: false,
    };
}

/// What a device's own operations do at one width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FloatBehaviour {
    /// `Fma` rounds once.
    pub fused_fma: bool,
    /// Denormal operands and results are kept.
    pub keeps_denormals: bool,
    /// Division and square root are correctly rounded, denormals aside.
    pub exact_div_sqrt: bool,
    /// The device lacks float controls, but rounds to nearest and keeps special values all the same.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_no_controls: bool,
}

impl FloatBehaviour {
    pub(crate) const IEEE: Self = Self {
        fused_fma: true,
        keeps_denormals: true,
        exact_div_sqrt: true,
        needs_no_controls: false,
    };
}

/// Ways in which a driver runs valid modules wrongly. The default has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DriverFaults {
    /// A subgroup's loops end silently after this many trips in all.
    pub loop_cap: Option<u32>,
    /// A fence wider than a subgroup, or an ordered atomic, acts as a barrier.
    pub fence_is_barrier: bool,
    /// Arithmetic on a constant zero is folded away, losing NaN and the sign of zero.
    pub folds_float_zero: bool,
    /// A value from inside a loop is wrong after it, in lanes that left before others.
    pub loses_loop_results: bool,
    /// A loop whose unsigned counter starts below zero loses its last trip.
    pub miscounts_trips: bool,
    /// The compiler overruns its stack on making a 64-bit value of two words.
    pub crashes_joining_words: bool,
    /// A load from a device address that a subgroup's lanes share is made even if none is active.
    // Release 1's readers refuse a key that they do not know.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub loads_for_no_lane: bool,
    /// A product that should be -0 is +0.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub loses_zero_products: bool,
    /// Every atomic is relaxed, and nothing orders memory between workgroups.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drops_ordering: bool,
}
