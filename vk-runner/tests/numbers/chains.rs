//! Seeded chains of arithmetic, whose operations share their checks for denormals.

use std::fmt::Write;

use fastrand::Rng;
use float_oracle::{F32, F64, Float, Form, Mode, Op};
use ptx2spv_runner::{Device, Launch, Options, Target};

const THREADS: usize = 256;
/// For each format.
const REGISTERS: usize = 6;
const STEPS: usize = 48;

struct Step {
    form: Form,
    to: usize,
    from: Vec<usize>,
    /// A store ends the run of operations before it.
    is_stored: bool,
}

fn float_of(register: usize) -> Float {
    if register < REGISTERS { F32 } else { F64 }
}

fn chain(rng: &mut Rng) -> Vec<Step> {
    let (mut first, spacing) = (0, rng.usize(3..2 * STEPS));
    let step = |_| {
        if rng.usize(..spacing) == 0 {
            first = REGISTERS - first;
        }
        let ops = [Op::Add, Op::Sub, Op::Mul, Op::Mul, Op::Fma, Op::Fma, Op::Div];
        let (op, float) = (rng.choice(ops).unwrap(), float_of(first));
        let form =
            Form { op, float, mode: Mode::Rn, ftz: rng.usize(..spacing) == 0 && float == F32 };
        let mut register = || first + rng.usize(..REGISTERS);
        let (to, from) = (register(), form.operand_bits().iter().map(|_| register()).collect());
        Step { form, to, from, is_stored: rng.usize(..spacing) == 0 }
    };
    (0..STEPS).map(step).collect()
}

/// Each thread has a word for each register, and then one for each step.
const WORDS: usize = 2 * REGISTERS + STEPS;

fn kernel(steps: &[Step]) -> String {
    let name = |register| format!("%{}_{}", float_of(register).name, register % REGISTERS);
    let store = |word: usize, register| {
        format!("st.global.{} [%at+{}], {};\n", float_of(register).name, 8 * word, name(register))
    };
    let mut text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry chain(.param .u64 words) {{\n\
         .reg .f32 %f32_<{REGISTERS}>;\n.reg .f64 %f64_<{REGISTERS}>;\n.reg .b32 %thread;\n.reg .b64 %at;\n\
         mov.u32 %thread, %tid.x;\nld.param.u64 %at, [words];\nmad.wide.u32 %at, %thread, {}, %at;\n",
        8 * WORDS
    );
    for register in 0..2 * REGISTERS {
        let ty = float_of(register).name;
        writeln!(text, "ld.global.{ty} {}, [%at+{}];", name(register), 8 * register).unwrap();
    }
    for (index, step) in steps.iter().enumerate() {
        let sources: Vec<_> = step.from.iter().map(|&register| name(register)).collect();
        writeln!(text, "{} {}, {};", step.form.instruction(), name(step.to), sources.join(", "))
            .unwrap();
        text.extend(step.is_stored.then(|| store(2 * REGISTERS + index, step.to)));
    }
    text.extend((0..2 * REGISTERS).map(|register| store(register, register)));
    text + "}\n"
}

/// A number near 1 or, one time in `rarity`, one that is denormal or whose square is.
fn operand(rng: &mut Rng, float: Float, rarity: usize) -> u64 {
    let bias = (1 << (float.exponent_bits - 1)) - 1;
    let small = rng.choice([0, 0, 1, bias / 2 - 4]).unwrap();
    let field = if rng.usize(..rarity) == 0 { small } else { bias };
    (rng.u64(..2) << float.exponent_bits | field) << float.mantissa_bits
        | rng.u64(..1 << float.mantissa_bits)
}

fn check(target: Option<&Target>) {
    let context = Device::best().unwrap().context_with(&Options::default(), target).unwrap();
    for seed in 0..8 {
        let rng = &mut Rng::with_seed(seed);
        let steps = chain(rng);
        let mut threads = vec![[0; WORDS]; THREADS];
        for (thread, words) in threads.iter_mut().enumerate() {
            (0..2 * REGISTERS)
                .for_each(|at| words[at] = operand(rng, float_of(at), 1 + thread / 8));
        }
        let buffer = context.buffer(threads.as_flattened()).unwrap();
        let launch = Launch::new("chain", [1, 1, 1], [THREADS as u32, 1, 1]).arg(&buffer);
        context.load_ptx(kernel(&steps)).unwrap().launch(&launch).unwrap();

        let results = buffer.read::<u64>().unwrap();
        for (thread, (mut words, got)) in threads.into_iter().zip(results.chunks(WORDS)).enumerate()
        {
            let mut floats: Vec<_> = (0..2 * REGISTERS).map(float_of).collect();
            for (index, step) in steps.iter().enumerate() {
                let operands = [0, 1, 2].map(|at| step.from.get(at).map_or(0, |&from| words[from]));
                words[step.to] = step.form.expected(operands);
                words[2 * REGISTERS + index] = if step.is_stored { words[step.to] } else { 0 };
                floats.push(step.form.float);
            }
            for (word, float) in floats.into_iter().enumerate() {
                let (got, want) = (got[word], words[word]);
                assert!(
                    got == want || (float.is_nan(got) && float.is_nan(want)),
                    "seed {seed}, thread {thread}, word {word}: {got:x}, not {want:x}"
                );
            }
        }
    }
}

#[test]
fn with_the_devices_own_target() {
    check(None);
}

#[test]
fn with_the_portable_target() {
    check(Some(&Target::default()));
}
