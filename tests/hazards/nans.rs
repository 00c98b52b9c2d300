//! The NaN that f32 arithmetic makes has NVIDIA's bits wherever they can be seen, and a NaN that
//! is only moved keeps its own.

use random_kernels::seeds;

use crate::case::mode_of;
use crate::writer::{Reg, Writer};

const CANONICAL: u32 = 0x7fff_ffff;
/// Quiet and signalling NaNs of both signs.
const PAYLOADS: [u32; 4] = [0x7fc0_0000, 0xffc1_2345, 0x7f80_0001, 0xffa0_0bad];
const NUMBERS: [f32; 6] = [f32::INFINITY, f32::NEG_INFINITY, 0.0, -1.0, 4.0, 0.25];
const THREADS: usize = 32;
const PIECES: u32 = 5;

/// An exact instruction, its number of operands, and what it computes.
type Exact = (&'static str, usize, fn(&[f32]) -> f32);
const EXACT: [Exact; 11] = [
    ("add.f32", 2, |x| x[0] + x[1]),
    ("add.rn.ftz.f32", 2, |x| x[0] + x[1]),
    ("sub.rn.f32", 2, |x| x[0] - x[1]),
    ("mul.rn.f32", 2, |x| x[0] * x[1]),
    // Products of these numbers are exact, so the rounding mode changes only the code that runs.
    ("mul.rz.f32", 2, |x| x[0] * x[1]),
    ("fma.rn.f32", 3, |x| x[0].mul_add(x[1], x[2])),
    ("div.rn.f32", 2, |x| x[0] / x[1]),
    ("rcp.rn.f32", 1, |x| 1.0 / x[0]),
    ("sqrt.rn.f32", 1, |x| x[0].sqrt()),
    ("min.f32", 2, |x| if x[0].is_nan() || x[1] < x[0] { x[1] } else { x[0] }),
    ("max.f32", 2, |x| if x[0].is_nan() || x[1] > x[0] { x[1] } else { x[0] }),
];

/// Approximate instructions, each with an operand for which the ISA gives NaN.
const APPROXIMATE: [(&str, f32); 8] = [
    ("sqrt", -1.0),
    ("rsqrt", -4.0),
    ("lg2", -1.0),
    ("sin", f32::INFINITY),
    ("cos", f32::NEG_INFINITY),
    ("ex2", f32::NAN),
    ("rcp", f32::NAN),
    ("tanh", f32::NAN),
];

/// A register, and the bits that it must hold in each thread.
struct Value(Reg, Vec<u32>);

fn canonical(result: f32) -> u32 {
    if result.is_nan() { CANONICAL } else { result.to_bits() }
}

/// A constant or a loaded value, drawn from `choices` and the NaNs.
fn operand(w: &mut Writer, choices: &[f32]) -> Value {
    let draw = |w: &mut Writer| match choices.is_empty() || w.one_in(3) {
        true => w.pick(&PAYLOADS),
        false => w.pick(choices).to_bits(),
    };
    if w.one_in(5) {
        let bits = draw(w);
        return Value(def!(w, 32, "mov.b32 $, {bits:#x};"), vec![bits; THREADS]);
    }
    let words: Vec<u32> = (0..THREADS).map(|_| draw(w)).collect();
    let (_, base) = w.buffer(words.clone());
    let slot = w.element(base, 4);
    Value(def!(w, 32, "ld.global.f32 $, [{slot}];"), words)
}

fn exact(w: &mut Writer) -> Value {
    let (name, count, compute) = w.pick(&EXACT);
    let operands: Vec<Value> = (0..count).map(|_| operand(w, &NUMBERS)).collect();
    let names: Vec<String> = operands.iter().map(|value| value.0.to_string()).collect();
    let result = |thread: usize| {
        let inputs: Vec<f32> =
            operands.iter().map(|value| f32::from_bits(value.1[thread])).collect();
        canonical(compute(&inputs))
    };
    Value(def!(w, 32, "{name} $, {};", names.join(", ")), (0..THREADS).map(result).collect())
}

/// The sum that an atomic addition leaves in memory.
fn atomic_sum(w: &mut Writer) -> Value {
    let (Value(a, first), Value(b, second)) = (operand(w, &NUMBERS), operand(w, &NUMBERS));
    let space = w.pick(&["global", "shared"]);
    let base = if space == "global" {
        w.spare_words(THREADS)
    } else {
        let tile = w.array("shared", 4 * THREADS as u32);
        def!(w, 64, "mov.u64 $, {tile};")
    };
    let slot = w.element(base, 4);
    emit!(w, "st.{space}.f32 [{slot}], {a};");
    if w.rng.bool() {
        emit!(w, "red.{space}.add.f32 [{slot}], {b};");
    } else {
        def!(w, 32, "atom.{space}.add.f32 $, [{slot}], {b};");
    }
    let sums =
        first.iter().zip(second).map(|(&a, b)| canonical(f32::from_bits(a) + f32::from_bits(b)));
    Value(def!(w, 32, "ld.{space}.f32 $, [{slot}];"), sums.collect())
}

/// Adds one result, mixed with NaNs that are only moved. It gives a buffer and its right words.
fn piece(w: &mut Writer) -> (usize, Vec<u32>) {
    let Value(mut result, mut words) = match w.rng.u32(..6) {
        0 => atomic_sum(w),
        1 => {
            let (name, bad) = w.pick(&APPROXIMATE);
            let Value(x, _) = operand(w, &[bad]);
            Value(def!(w, 32, "{name}.approx.f32 $, {x};"), vec![CANONICAL; THREADS])
        }
        _ => exact(w),
    };
    let Value(moved, payloads) = operand(w, &[]);
    let routes = w.rng.u32(..=1);
    result = w.disguise(result, moved, routes);
    if w.rng.bool() {
        let is_late = def!(w, 1, "setp.ge.u32 $, %thread, 24;");
        result = def!(w, 32, "selp.f32 $, {moved}, {result}, {is_late};");
        words[24..].copy_from_slice(&payloads[24..]);
    }
    let routes = w.rng.u32(..=1);
    result = w.disguise(result, moved, routes);

    let (buffer, base) = w.buffer(vec![0; THREADS]);
    let slot = w.element(base, 4);
    let (seen, see): (Reg, fn(u32) -> u32) = match w.rng.u32(..5) {
        0 => (def!(w, 32, "popc.b32 $, {result};"), u32::count_ones),
        1 => (def!(w, 32, "set.lt.u32.s32 $, {result}, 0;"), |bits| ((bits as i32) >> 31) as u32),
        _ => (result, |bits| bits),
    };
    emit!(w, "st.global.{} [{slot}], {seen};", w.pick(&["f32", "u32"]));
    (buffer, words.into_iter().map(see).collect())
}

#[test]
fn arithmetic_makes_one_nan_and_moves_keep_any() {
    for seed in seeds(20) {
        let mut w = Writer::new(seed);
        w.floats = true;
        let pieces: Vec<_> = (0..PIECES).map(|_| piece(&mut w)).collect();
        let case = w.finish(1, THREADS as u32);
        let memory = case.run_apart(mode_of(seed));
        for (buffer, words) in &pieces {
            case.expect(&memory, *buffer, words);
        }
    }
}
