//! Runs every form of every float instruction on the device, and holds it to the oracle.

mod chains;

use std::fmt::Write;

use float_oracle::{F32, Form, Mode, Op, Sampler, TF32};
use ptx2spv_runner::translator::Feature;
use ptx2spv_runner::{Device, Launch, Options, Target};

const THREADS: usize = 2048;
/// Few enough for a driver to compile quickly.
const FORMS_IN_A_KERNEL: usize = 12;

#[derive(Clone, Copy)]
struct Trial {
    form: Form,
    /// An operand that the translator and the driver can see, and its bits.
    constant: Option<(usize, u64)>,
}

impl From<Form> for Trial {
    fn from(form: Form) -> Self {
        Self { form, constant: None }
    }
}

/// A register of the size that PTX wants for a value of `bits` bits.
fn register(name: &str, bits: u32) -> String {
    format!("%{name}{}", bits.next_power_of_two().max(8))
}

/// Computes `%d64` from `%a64`, `%b64` and `%c64`. Of a pair, the low element counts.
fn statements(form: Form) -> String {
    let instruction = form.instruction();
    let is_pair = instruction.split('.').skip(1).any(|modifier| modifier.ends_with("x2"));
    let size = |bits: u32| if is_pair && bits < 32 { 2 * bits } else { bits };
    let mut text = String::new();
    let mut sources = Vec::new();
    for (name, bits) in ["a", "b", "c"].into_iter().zip(form.operand_bits()) {
        let source = register(name, size(bits));
        if !source.ends_with("64") {
            writeln!(text, "cvt.u{}.u64 {source}, %{name}64;", &source[2..]).unwrap();
        }
        sources.push(source);
    }
    if is_pair && form.float == F32 {
        sources.insert(0, "0f00000000".into());
    }
    let sources = sources.join(", ");
    let bits = match (form.op, form.result_float()) {
        (Op::Compare(_), _) => {
            return format!("{text}{instruction} %p, {sources};\nselp.u64 %d64, 1, 0, %p;\n");
        }
        (Op::ToInteger(to), _) => to.bits,
        (_, float) => float.map_or(8, |float| float.bits()),
    };
    let result = register("r", size(bits));
    let unused_low_bits = if form.result_float() == Some(TF32) { 13 } else { 0 };
    let mask = u64::MAX >> (64 - bits);
    writeln!(text, "{instruction} {result}, {sources};\ncvt.u64.u{} %d64, {result};", &result[2..])
        .unwrap();
    text + &format!("shr.u64 %d64, %d64, {unused_low_bits};\nand.b64 %d64, %d64, {mask:#x};\n")
}

/// Each form has a row of `THREADS` words for each of three operands, and one for its result.
fn kernel(trials: &[Trial]) -> String {
    let mut text = String::from(
        ".version 9.2\n.target sm_100a\n.address_size 64\n.entry forms(.param .u64 rows) {\n\
         .reg .pred %p;\n.reg .b32 %thread, %block;\n.reg .b64 %at, %d64;\n",
    );
    for bits in [8, 16, 32, 64] {
        writeln!(text, ".reg .b{bits} %a{bits}, %b{bits}, %c{bits}, %r{bits};").unwrap();
    }
    text += "mov.u32 %thread, %tid.x;\nmov.u32 %block, %ctaid.x;\nmad.lo.u32 %thread, %block, 64, %thread;\n\
             ld.param.u64 %at, [rows];\nmad.wide.u32 %at, %thread, 8, %at;\n";
    for (index, &Trial { form, constant }) in trials.iter().enumerate() {
        let offset = |row: usize| (4 * index + row) * THREADS * 8;
        for (row, name) in ["a", "b", "c"][..form.operand_bits().len()].iter().enumerate() {
            match constant.filter(|&(operand, _)| operand == row) {
                Some((_, bits)) => writeln!(text, "mov.u64 %{name}64, {bits:#x};").unwrap(),
                None => writeln!(text, "ld.global.u64 %{name}64, [%at+{}];", offset(row)).unwrap(),
            }
        }
        writeln!(text, "{}st.global.u64 [%at+{}], %d64;", statements(form), offset(3)).unwrap();
    }
    text + "}\n"
}

fn check(target: Option<&Target>, trials: Vec<impl Into<Trial>>) {
    let trials: Vec<Trial> = trials.into_iter().map(Into::into).collect();
    let context = Device::best().unwrap().context_with(&Options::default(), target).unwrap();
    let mut failures = Vec::new();
    for trials in trials.chunks(FORMS_IN_A_KERNEL) {
        let mut rows = vec![[[0u64; THREADS]; 4]; trials.len()];
        for (trial, rows) in trials.iter().zip(&mut rows) {
            for (thread, operands) in Sampler::new(trial.form, 0x5eed).take(THREADS).enumerate() {
                [rows[0][thread], rows[1][thread], rows[2][thread]] = operands;
            }
            if let Some((operand, bits)) = trial.constant {
                rows[operand].fill(bits);
            }
        }
        let buffer = context.buffer(rows.as_flattened().as_flattened()).unwrap();
        let launch = Launch::new("forms", [THREADS as u32 / 64, 1, 1], [64, 1, 1]).arg(&buffer);
        context.load_ptx(kernel(trials)).unwrap().launch(&launch).unwrap();

        let words = buffer.read::<u64>().unwrap();
        for ((Trial { form, .. }, rows), results) in
            trials.iter().zip(&rows).zip(words.chunks(THREADS).skip(3).step_by(4))
        {
            let mut outcomes = results
                .iter()
                .enumerate()
                .map(|(i, &got)| ([rows[0][i], rows[1][i], rows[2][i]], got));
            if let Some((operands, got)) =
                outcomes.find(|&(operands, got)| !form.accepts(operands, got))
            {
                let (name, want) = (form.instruction(), form.expected(operands));
                failures.push(format!("{name} on {operands:x?} gives {got:x}, not {want:x}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn with_the_devices_own_target() {
    check(None, Form::all());
}

#[test]
fn with_the_portable_target() {
    check(Some(&Target::default()), Form::all());
}

#[test]
fn f32_and_bf16_arithmetic_without_f64() {
    let mut target = Target::default();
    target.features.remove(&Feature::ShaderFloat64);
    let mut forms = Form::all();
    forms.retain(|form| {
        let is_arithmetic = matches!(form.op, Op::Add | Op::Mul | Op::Fma | Op::Div | Op::Sqrt);
        is_arithmetic && form.float.exponent_bits == 8 && form.mode != Mode::Rp
    });
    check(Some(&target), forms);
}

/// A driver may fold `x * 0` or `x + 0` as if floats were real numbers.
#[test]
fn with_a_constant_operand() {
    let mut trials = Vec::new();
    for form in Form::all() {
        let is_folded = matches!(
            form.op,
            Op::Add | Op::Sub | Op::Mul | Op::Fma | Op::Div | Op::Max | Op::Compare("le")
        );
        if !is_folded || form.mode != Mode::Rn || form.ftz {
            continue;
        }
        let (sign, infinity) = (1 << (form.float.bits() - 1), form.float.max + 1);
        let one = infinity >> 1 & infinity;
        for operand in 0..form.operand_bits().len() {
            let constants = [0, sign, 1, one, sign | one, infinity];
            trials.extend(constants.map(|bits| Trial { form, constant: Some((operand, bits)) }));
        }
    }
    // Apart, the uses of one routine are put in line, where more can be folded.
    trials.sort_by_key(|trial| trial.constant);
    check(None, trials);
}

/// The routines on f64 are full of what this work-around rewrites.
#[test]
fn on_a_driver_that_cannot_join_words() {
    let mut target = Target::default();
    target.faults.crashes_joining_words = true;
    let mut forms = Form::all();
    forms.retain(|form| form.float.bits() == 64 && form.mode == Mode::Rp);
    check(Some(&target), forms);
}
