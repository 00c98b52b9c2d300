//! Arithmetic with a constant zero follows IEEE 754, even on a driver that folds `x * 0` to 0 and
//! `x + 0` to `x` wherever it can work out that an operand is zero.

use random_kernels::seeds;

use crate::case::mode_of;
use crate::writer::{Reg, Writer};

/// The other operand, in each thread.
const OPERANDS: [f64; 8] = [-3.0, f64::INFINITY, f64::NAN, -0.0, 0.0, 2.0, f64::NEG_INFINITY, 1.0];
const THREADS: u32 = 32;
const PIECES: u32 = 6;

/// An instruction on a zero `Z` and an operand `X`, and what it computes. With these operands no
/// product is rounded, so `fma` needs no fused model.
type Operation = (&'static str, &'static str, fn(f64, f64) -> f64);
const OPERATIONS: [Operation; 11] = [
    ("mul", "Z, X", |z, x| z * x),
    ("mul", "X, Z", |z, x| x * z),
    ("add", "Z, X", |z, x| z + x),
    ("add", "X, Z", |z, x| x + z),
    ("sub", "Z, X", |z, x| z - x),
    ("sub", "X, Z", |z, x| x - z),
    ("div", "Z, X", |z, x| z / x),
    ("div", "X, Z", |z, x| x / z),
    ("fma", "Z, X, X", |z, x| z * x + x),
    ("fma", "X, Z, Z", |z, x| x * z + z),
    ("fma", "X, X, Z", |z, x| x * x + z),
];

fn to_words(value: f64, bits: u32) -> Vec<u32> {
    match bits {
        32 => vec![(value as f32).to_bits()],
        _ => vec![value.to_bits() as u32, (value.to_bits() >> 32) as u32],
    }
}

fn from_words(words: &[u32]) -> f64 {
    match *words {
        [word] => f32::from_bits(word).into(),
        _ => f64::from_bits(u64::from(words[1]) << 32 | u64::from(words[0])),
    }
}

fn constant(w: &mut Writer, value: f64, bits: u32) -> Reg {
    match bits {
        32 => def!(w, 32, "mov.f32 $, 0f{:08X};", (value as f32).to_bits()),
        _ => def!(w, 64, "mov.f64 $, 0d{:016X};", value.to_bits()),
    }
}

/// An integer zero that a driver can work out.
fn integer_zero(w: &mut Writer) -> Reg {
    match w.rng.u32(..5) {
        0 => def!(w, 32, "mov.u32 $, 5; sub.u32 $, $, 5;"),
        1 => def!(w, 32, "{} $, %thread, %thread;", w.pick(&["xor.b32", "sub.u32"])),
        2 => def!(w, 32, "shl.b32 $, %thread, 4; and.b32 $, $, 15;"),
        _ => {
            let trips = w.short_trips();
            let left = def!(w, 32, "mov.u32 $, {};", trips.iter().product::<u32>());
            w.nest(&trips, &mut |w| emit!(w, "sub.u32 {left}, {left}, 1;"));
            left
        }
    }
}

/// A zero of either sign, made in a random way.
fn zero(w: &mut Writer, bits: u32) -> (Reg, f64) {
    let positive = match w.rng.u32(..7) {
        0 => {
            let integer = integer_zero(w);
            def!(w, bits, "cvt.rn.f{bits}.{} $, {integer};", w.pick(&["u32", "s32"]))
        }
        1 => {
            let integer = integer_zero(w);
            def!(w, bits, "cvt.u{bits}.u32 $, {integer};")
        }
        2 => {
            let (a, b) = (constant(w, 1.5, bits), constant(w, 1.5, bits));
            let a = w.route(a, a);
            def!(w, bits, "sub.rn.f{bits} $, {a}, {b};")
        }
        3 => {
            let quarter = constant(w, 0.25, bits);
            def!(w, bits, "cvt.rzi.f{bits}.f{bits} $, {quarter};")
        }
        4 => {
            let other = constant(w, 0.0, 96 - bits);
            def!(
                w,
                bits,
                "{} $, {other};",
                if bits == 32 { "cvt.rn.f32.f64" } else { "cvt.f64.f32" }
            )
        }
        _ => {
            let value = w.pick(&[0.0, 0.0, -0.0]);
            return (constant(w, value, bits), value);
        }
    };
    match w.rng.u32(..6) {
        0 => (def!(w, bits, "neg.f{bits} $, {positive};"), -0.0),
        1 => (def!(w, bits, "or.b{bits} $, {positive}, {:#x};", 1u64 << (bits - 1)), -0.0),
        _ => (positive, 0.0),
    }
}

/// Adds one use of a zero. It gives a buffer, the bits of its elements, and their right values.
fn piece(w: &mut Writer) -> (usize, u32, Vec<f64>) {
    let bits = w.pick(&[32, 32, 64]);
    let operands = || OPERANDS.into_iter().cycle().take(THREADS as usize);
    let (buffer, base) = w.buffer(operands().flat_map(|x| to_words(x, bits)).collect());
    let slot = w.element(base, bits / 8);
    let x = def!(w, bits, "ld.global.f{bits} $, [{slot}];");

    let (z, value) = zero(w, bits);
    let (decoy, routes) = (w.pick(&[z, x]), w.rng.u32(..=2));
    let z = w.disguise(z, decoy, routes);
    let (name, order, compute) = w.pick(&OPERATIONS);
    // In a loop the result takes the zero's place, as a sum or a product does that starts from 0.
    let trips = if w.one_in(3) { w.short_trips() } else { Vec::new() };
    let result = def!(w, bits, "mov.f{bits} $, {z};");
    let order = order.replace('Z', &result.to_string()).replace('X', &x.to_string());
    w.nest(&trips, &mut |w| emit!(w, "{name}.rn.f{bits} {result}, {order};"));
    emit!(w, "st.global.f{bits} [{slot}], {result};");

    let step = |z, x| from_words(&to_words(compute(z, x), bits));
    let expected = |x| (0..trips.iter().product()).fold(value, |z, _: u32| step(z, x));
    (buffer, bits, operands().map(expected).collect())
}

#[test]
fn a_zero_keeps_its_meaning_by_any_route() {
    for seed in seeds(30) {
        let mut w = Writer::new(seed);
        w.floats = true;
        let pieces: Vec<_> = (0..PIECES).map(|_| piece(&mut w)).collect();
        let case = w.finish(1, THREADS);
        let memory = case.run_apart(mode_of(seed));
        for (buffer, bits, expected) in pieces {
            let results = memory[buffer].chunks(bits as usize / 32).map(from_words);
            for (thread, (got, wanted)) in results.zip(expected).enumerate() {
                if got.to_bits() != wanted.to_bits() && !(got.is_nan() && wanted.is_nan()) {
                    case.fail(format!("element {thread} of b{buffer} is {got:?}, not {wanted:?}"));
                }
            }
        }
    }
}
