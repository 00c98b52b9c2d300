//! Holds every routine to the oracle, on each kind of device.

mod machine;
mod runs;

use std::sync::Mutex;

use float_oracle::{Form, Mode, Op, Sampler};

use self::machine::{Batch, LANES, Machine, Recorder, Recording};
use super::*;
use crate::FloatBehaviour;
use crate::ir::{Native, low_mask};

/// Devices that between them take every path of every routine, worst first.
fn devices() -> [(&'static str, Device); 7] {
    let device = |fused_fma, keeps_denormals, exact_div_sqrt, has_f64| {
        let behaviour =
            FloatBehaviour { fused_fma, keeps_denormals, exact_div_sqrt, ..FloatBehaviour::IEEE };
        let arithmetic = crate::Arithmetic {
            f32: behaviour,
            f64: if has_f64 { behaviour } else { FloatBehaviour::IEEE },
            exact_f16_conversions: exact_div_sqrt,
            ..crate::Arithmetic::default()
        };
        Device { arithmetic, has_f64, fast: false }
    };
    [
        ("portable", device(false, false, false, true)),
        ("without f64", device(false, false, false, false)),
        ("fused, with inexact division", device(true, false, false, true)),
        ("a desktop GPU", device(true, true, false, true)),
        ("flushing", device(true, false, true, true)),
        ("unfused", device(false, true, true, true)),
        ("exact", Device::EXACT),
    ]
}

fn format(float: float_oracle::Float) -> Format {
    Format::named(float.name).unwrap()
}

fn routine(form: Form) -> Routine {
    let integer = |float_oracle::Integer { bits, signed }| Integer { bits, signed };
    let is_coarse = form.ftz && form.float == float_oracle::F64;
    let operation = match form.op {
        Op::Add => Operation::Arithmetic(Arithmetic::Add),
        Op::Sub => Operation::Arithmetic(Arithmetic::Sub),
        Op::Mul => Operation::Arithmetic(Arithmetic::Mul),
        Op::Fma => Operation::Arithmetic(Arithmetic::Fma),
        Op::Div | Op::Rcp => Operation::Arithmetic(Arithmetic::Div),
        Op::Sqrt => Operation::Arithmetic(Arithmetic::Sqrt),
        Op::MixedFma => Operation::AddShortProduct,
        Op::Min | Op::Max => Operation::Extremum { max: form.op == Op::Max },
        Op::Compare(name) => Operation::Compare(Relation::named(name).unwrap()),
        Op::Approx(name) => Operation::Approximate(match name {
            "ex2" => Approximation::Exp2,
            "lg2" => Approximation::Log2,
            "sin" => Approximation::Sin,
            "cos" => Approximation::Cos,
            "tanh" => Approximation::Tanh,
            "rcp" => Approximation::CoarseReciprocal,
            _ if is_coarse => Approximation::CoarseInverseSqrt,
            _ => Approximation::InverseSqrt,
        }),
        Op::ApproxDiv => Operation::Approximate(Approximation::Quotient),
        Op::Whole => Operation::Whole,
        Op::Convert { to, satfinite } => Operation::Convert { to: format(to), finite: satfinite },
        Op::ToInteger(to) => Operation::ToInteger(integer(to)),
        Op::FromInteger(from) => Operation::FromInteger(integer(from)),
        Op::ToScale { satfinite } => Operation::ToScale { finite: satfinite },
        Op::FromScale => Operation::FromScale,
    };
    let rounding = match form.mode {
        Mode::Rn => Rounding::Nearest,
        Mode::Rna => Rounding::NearestAway,
        Mode::Rz => Rounding::Zero,
        Mode::Rm => Rounding::Down,
        Mode::Rp => Rounding::Up,
        Mode::Rs => Rounding::Stochastic,
    };
    Routine { operation, format: format(form.float), rounding, flush: form.ftz }
}

/// The form's code for `device`, run with the flaws of `played`.
fn record(form: Form, device: Device, played: Device) -> Recording {
    Recorder::record(played, |b| {
        let widths = form.operand_bits().into_iter().enumerate();
        let mut operands: Vec<_> =
            widths.map(|(index, bits)| b.operand(index, Ty::holding(bits))).collect();
        let routine = routine(form);
        match form.op {
            Op::Rcp => operands.insert(0, b.constant(routine.result_ty(), routine.format.one())),
            Op::MixedFma => {
                for factor in &mut operands[..2] {
                    *factor =
                        Routine::convert(Format::F16, Format::F32).build(b, &device, &[*factor]);
                }
            }
            _ => {}
        }
        let result = routine.build(b, &device, &operands);
        assert_eq!(b.ty(result), routine.result_ty());
        result
    })
}

/// One form, in each way that it is computed, on the worst device that computes it so.
struct Bench {
    form: Form,
    machines: Vec<(&'static str, Machine)>,
}

impl Bench {
    fn new(form: Form) -> Self {
        let (mut ways, mut machines) = (Vec::new(), Vec::new());
        for (name, device) in devices() {
            let way = record(form, device, Device::EXACT);
            if !ways.contains(&way) {
                ways.push(way);
                machines.push((name, Machine::new(record(form, device, device))));
            }
        }
        Self { form, machines }
    }

    fn check(&mut self, batch: &Batch) {
        let expected = (!self.form.is_approximate()).then(|| self.form.expected_of_each(batch));
        self.check_against(batch, expected.as_ref());
    }

    /// The oracle is asked again only about results that differ from those `expected`.
    fn check_against(&mut self, batch: &Batch, expected: Option<&[u64; LANES]>) {
        let mut accepted = expected;
        for (device, machine) in &mut self.machines {
            let results = machine.run(batch);
            if accepted == Some(results) {
                continue;
            }
            for (lane, &got) in results.iter().enumerate() {
                let operands = [batch[0][lane], batch[1][lane], batch[2][lane]];
                assert!(
                    accepted.is_some_and(|accepted| accepted[lane] == got)
                        || self.form.accepts(operands, got),
                    "{} on {operands:x?} gives {got:x}, not {:x}, on the device that is {device}",
                    self.form.instruction(),
                    self.form.expected(operands),
                );
            }
            accepted = Some(results);
        }
    }

    fn check_every_input(&mut self) {
        let widths = self.form.operand_bits();
        let (last, last_mask) = (widths.len() - 1, low_mask(widths[widths.len() - 1]));
        let mut batch = [[0; LANES]; 3];
        let batches = (1u64 << widths.iter().sum::<u32>()).div_ceil(LANES as u64);
        // These compute mostly on the mantissa, so the machine has least to do if it changes last.
        let by_exponent = self.form.float == float_oracle::F32
            && matches!(self.form.op, Op::Sqrt | Op::Rcp | Op::Approx("lg2"));
        for number in 0..batches {
            let start = if by_exponent {
                ((number % 256) << 24) | (number / 256 * LANES as u64)
            } else {
                number * LANES as u64
            };
            if last > 0 && start & last_mask == 0 {
                batch[0].fill(start >> widths[last]);
            }
            for (lane, operand) in (0..).zip(&mut batch[last]) {
                *operand = (start + lane) & last_mask;
            }
            let [first, last] =
                [0, LANES - 1].map(|lane| batch.each_ref().map(|operand| operand[lane]));
            match self.form.expected_throughout(first, last) {
                Some(result) => self.check_against(&batch, Some(&[result; LANES])),
                None => self.check(&batch),
            }
        }
    }
}

fn next_batch(sampler: &mut Sampler) -> Batch {
    let mut batch = [[0; LANES]; 3];
    for (lane, operands) in sampler.take(LANES).enumerate() {
        [batch[0][lane], batch[1][lane], batch[2][lane]] = operands;
    }
    batch
}

/// Forms of one family share a sample.
fn check_sample(family: &mut [Bench], count: usize) {
    let mut sampler = Sampler::new(family[0].form, 0x5eed);
    for _ in 0..count.div_ceil(LANES) {
        let batch = next_batch(&mut sampler);
        family.iter_mut().for_each(|bench| bench.check(&batch));
    }
}

/// Checks each family, the forms that differ only in rounding and flushing, using every core.
fn for_each_family(forms: Vec<Form>, check: impl Fn(&mut [Bench]) + Sync) {
    let remaining = Mutex::new(forms);
    let next = || {
        let mut forms = remaining.lock().unwrap();
        let key = |form: &Form| (form.op, form.float, form.mode == Mode::Rs);
        let first = key(forms.first()?);
        Some(forms.extract_if(.., |form| key(form) == first).map(Bench::new).collect::<Vec<_>>())
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(|mut family| check(&mut family)));
        }
    });
}

/// `SAMPLES` may ask for more inputs to each form.
#[test]
fn a_sample_of_hard_inputs() {
    let wanted = std::env::var("SAMPLES").ok().map(|count| count.parse().unwrap());
    for_each_family(Form::all(), |family| {
        let is_arithmetic = matches!(routine(family[0].form).operation, Operation::Arithmetic(_));
        check_sample(family, wanted.unwrap_or(if is_arithmetic { 2048 } else { 512 }));
    });
}

/// `FORMS` may hold beginnings of instructions, such as `fma.rn sqrt`, to check only those.
#[test]
#[ignore = "takes long, and needs a release build"]
fn every_input_or_a_hundred_million() {
    let wanted = std::env::var("FORMS").unwrap_or_default();
    let mut forms = Form::all();
    forms.retain(|form| wanted.split(' ').any(|start| form.instruction().starts_with(start)));
    for_each_family(forms, |family| {
        let bits: u32 = family[0].form.operand_bits().iter().sum();
        if bits > 32 {
            check_sample(family, 100_000_000);
        }
        for bench in family {
            if bits <= 32 {
                bench.check_every_input();
            }
            let inputs = if bits > 32 { "10^8".into() } else { format!("all 2^{bits}") };
            println!(
                "{}: right on {inputs} inputs; ways: {}",
                bench.form.instruction(),
                bench.machines.len()
            );
        }
    });
}

#[test]
fn constants_fold_to_what_the_oracle_allows() {
    for form in Form::all().into_iter().filter(|form| !matches!(form.op, Op::Rcp | Op::MixedFma)) {
        for operands in Sampler::new(form, 1).take(32) {
            match routine(form).fold(&operands[..form.operand_bits().len()]) {
                Some(got) => {
                    assert!(form.accepts(operands, got), "{} on {operands:x?}", form.instruction())
                }
                None => assert_eq!(form.op, Op::Approx("tanh")),
            }
        }
    }
}

#[test]
fn arithmetic_is_one_operation_on_an_exact_device_and_under_fast_math() {
    let fast = Device::new(&crate::Target::default(), crate::MathMode::Fast);
    let natives = [
        (Op::Add, Native::Add),
        (Op::Fma, Native::Fma),
        (Op::Div, Native::Div),
        (Op::Sqrt, Native::Sqrt),
    ];
    for (op, native) in natives {
        for (device, float) in [
            (Device::EXACT, float_oracle::F32),
            (Device::EXACT, float_oracle::F64),
            (fast, float_oracle::F32),
        ] {
            let form = Form { op, float, mode: Mode::Rn, ftz: false };
            let plain = Recorder::record(device, |b| {
                let operands: Vec<_> = (0..form.operand_bits().len())
                    .map(|i| b.operand(i, format(float).ty()))
                    .collect();
                b.native(native, &operands)
            });
            assert!(record(form, device, device) == plain, "{}", form.instruction());
        }
    }
}
