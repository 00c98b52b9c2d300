//! Float controls: the execution modes that say how a device rounds, and which values it keeps.

use spirv::{Capability, ExecutionMode, Op};

use super::Emitter;
use super::writer::{Id, Section};
use crate::Feature::*;
use crate::MathMode;

impl Emitter<'_> {
    pub(super) fn declare_float_controls(&mut self, main: Id, modes: &mut Section) {
        let (target, is_exact) = (self.kernel.target, self.kernel.options.math == MathMode::Exact);
        let controls = [
            (
                ExecutionMode::SignedZeroInfNanPreserve,
                Capability::SignedZeroInfNanPreserve,
                [
                    ShaderSignedZeroInfNanPreserveFloat16,
                    ShaderSignedZeroInfNanPreserveFloat32,
                    ShaderSignedZeroInfNanPreserveFloat64,
                ],
            ),
            (
                ExecutionMode::RoundingModeRTE,
                Capability::RoundingModeRTE,
                [
                    ShaderRoundingModeRTEFloat16,
                    ShaderRoundingModeRTEFloat32,
                    ShaderRoundingModeRTEFloat64,
                ],
            ),
            (
                ExecutionMode::DenormPreserve,
                Capability::DenormPreserve,
                [
                    ShaderDenormPreserveFloat16,
                    ShaderDenormPreserveFloat32,
                    ShaderDenormPreserveFloat64,
                ],
            ),
        ];
        for (mode, capability, features) in controls {
            let is_about_denormals = mode == ExecutionMode::DenormPreserve;
            for (bits, feature) in [16, 32, 64].into_iter().zip(features) {
                let floats = if bits == 64 { target.arithmetic.f64 } else { target.arithmetic.f32 };
                let is_needed =
                    is_exact && bits > 16 && !is_about_denormals && !floats.needs_no_controls;
                // Keeping f32's denormals doubles some instructions on AMD's GPUs; the others are free.
                let costs = !is_exact && bits == 32 && is_about_denormals;
                if self.w.has_float(bits) && (is_needed || (target.has(feature) && !costs)) {
                    self.w.enable(capability, feature);
                    modes.put(Op::ExecutionMode, &[&[main, mode as u32, bits]]);
                }
            }
        }
    }
}
