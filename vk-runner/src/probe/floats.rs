//! Compares the device's float operations with the host's.

use ptx2spv_translator::FloatBehaviour;

use super::{BLOCK, run};
use crate::{Error, Module, cache};

const RANDOM_SAMPLES: usize = 8 * BLOCK;

#[derive(Default)]
pub(super) struct Findings {
    pub(super) behaviour: FloatBehaviour,
    pub(super) folds_zero: bool,
    pub(super) loses_zero_products: bool,
}

macro_rules! arithmetic_probe {
    ($name:ident, $float:ident, $kernel:literal, $conversions:expr) => {
        pub(super) fn $name(probes: &Module) -> Result<Findings, Error> {
            let (least, near_one) = ($float::MIN_POSITIVE, 1.0 + $float::EPSILON);
            // The low bits of this product survive only if the sum is fused.
            let fused = [near_one, near_one, -(near_one * near_one)];
            let denormal = [
                [least / 4.0, 8.0, 0.0],
                [least, 0.25, 0.0],
                [least / 2.0, least / 4.0, least / 8.0],
            ];
            let zeros = [$float::NAN, $float::INFINITY, -0.0, 0.0].map(|x| [x, -1.0, 0.0]);
            let (most, infinity) = ($float::MAX, $float::INFINITY);
            let extremes = [
                [most, 2.0, -most],
                [most, most, 1.0],
                [infinity, 0.0, 1.0],
                [infinity, -infinity, infinity],
                [1.0, $float::NAN, 1.0],
                [1.0, 1.0, $float::NAN],
                [-0.0, -0.0, -0.0],
                [-0.0, 1.0, -0.0],
            ];
            let random = |seed: (usize, u8)| {
                let bits = cache::digest(seed);
                (1.0 + bits as u64 as $float / u64::MAX as $float)
                    * (2.0 as $float).powi(i32::from((bits >> 64) as i8) / 4)
            };
            let chosen = [fused].into_iter().chain(denormal).chain(zeros).chain(extremes);
            let inputs = chosen
                .chain((0..).map(|sample| [0, 1, 2].map(|operand| random((sample, operand)))));
            let records: Vec<[$float; 8]> = inputs
                .take(RANDOM_SAMPLES)
                .map(|[x, y, z]| [x, y, z, 0.0, 0.0, 0.0, 0.0, 0.0])
                .collect();
            let results = run(probes, $kernel, &records)?;

            let right = |samples: std::ops::Range<usize>, operations: &[usize]| {
                samples.into_iter().all(|sample| {
                    let [x, y, z, ..] = records[sample];
                    let wanted = [
                        x.mul_add(y, z),
                        x * y,
                        x + y,
                        x / y,
                        x.sqrt(),
                        x * 0.0 + 0.0 / y,
                        x + 0.0,
                        0.0 - x,
                    ];
                    let same = |got: $float, want: $float| {
                        got.to_bits() == want.to_bits() || (got.is_nan() && want.is_nan())
                    };
                    operations
                        .iter()
                        .all(|&operation| same(results[sample][operation], wanted[operation]))
                })
            };
            let (fma, multiply_and_add, divide_and_root, with_zero) =
                ([0], [1, 2], [3, 4], [5, 6, 7]);
            let mut behaviour = FloatBehaviour::default();
            behaviour.fused_fma = right(0..1, &fma) && right(4..RANDOM_SAMPLES, &fma);
            behaviour.keeps_denormals = right(1..4, &fma) && right(1..4, &multiply_and_add);
            behaviour.exact_div_sqrt = right(4..RANDOM_SAMPLES, &divide_and_root);
            behaviour.needs_no_controls = right(4..RANDOM_SAMPLES, &multiply_and_add)
                && converts_to_nearest(probes, $conversions)?;
            let loses_zero_products = !right(6..8, &multiply_and_add[..1]);
            Ok(Findings { behaviour, folds_zero: !right(4..8, &with_zero), loses_zero_products })
        }
    };
}

arithmetic_probe!(
    single,
    f32,
    "arithmetic_f32",
    ("from_word", |n| (n as i32 as f32).to_bits().into())
);
arithmetic_probe!(
    double,
    f64,
    "arithmetic_f64",
    ("through_double", |n| (n as i64 as f64 as f32).to_bits().into())
);

/// Runs a kernel that converts an integer to an f32, beside the host's way to do so.
fn converts_to_nearest(
    probes: &Module,
    (kernel, wanted): (&str, fn(u64) -> u64),
) -> Result<bool, Error> {
    let ties = [(1 << 24) + 1, (1 << 24) + 3, (1 << 60) + (1 << 36) + 1, i32::MAX as u64, u64::MAX];
    let random = (0..).map(|sample| cache::digest(sample) as u64);
    let integers: Vec<u64> = ties.into_iter().chain(random).take(BLOCK).collect();
    Ok(run(probes, kernel, &integers)?.into_iter().eq(integers.into_iter().map(wanted)))
}

pub(super) fn exact_half_conversions(probes: &Module) -> Result<bool, Error> {
    let (step, least) = (2f32.powi(-10), 2f32.powi(-24));
    // Two factors, and their product as an f16: its bits, then its value.
    let samples: [([f32; 2], u32, f32); 15] = [
        ([1.0 + step / 2.0, 1.0], 0x3c00, 1.0),
        ([1.0 + step * 1.5, 1.0], 0x3c02, 1.0 + step * 2.0),
        ([1.0 + step * 0.75, -1.0], 0xbc01, -1.0 - step),
        ([least, 1.0], 0x0001, least),
        ([least, 2.5], 0x0002, least * 2.0),
        ([least, 0.75], 0x0001, least),
        ([65519.0, 1.0], 0x7bff, 65504.0),
        ([65520.0, 1.0], 0x7c00, f32::INFINITY),
        ([1e5, 1.0], 0x7c00, f32::INFINITY),
        ([1e10, -1.0], 0xfc00, f32::NEG_INFINITY),
        ([f32::MAX, 1.0], 0x7c00, f32::INFINITY),
        ([f32::INFINITY, -1.0], 0xfc00, f32::NEG_INFINITY),
        ([1e-30, -1.0], 0x8000, -0.0),
        ([f32::NAN, 1.0], 0x7fff, f32::NAN),
        // This is a tie only if the product is first rounded to f32.
        ([1.0 + f32::EPSILON, 1.0 + step / 2.0 - f32::EPSILON], 0x3c00, 1.0),
    ];
    let results =
        run(probes, "half_conversions", &samples.map(|(factors, ..)| factors.map(f32::to_bits)))?;
    Ok(results.into_iter().zip(samples).all(|([half, single], (_, bits, value))| {
        match value.is_nan() {
            true => (0x7c01..0x8000).contains(&(half & !0x8000)) && f32::from_bits(single).is_nan(),
            false => [half, single] == [bits, value.to_bits()],
        }
    }))
}
