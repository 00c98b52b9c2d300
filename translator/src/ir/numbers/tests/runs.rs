//! Holds the check of a run to the oracle, on a device that flushes.

use super::*;
use crate::ir::numbers::runs::{Run, Source};

/// Runs `first` on the batch, then `second` on that result and the same inputs. Gives the share of
/// the batch that passed the check.
fn check_pair(first: Form, second: Form, batch: &Batch) -> f64 {
    let device = devices().into_iter().find(|&(name, _)| name == "flushing").unwrap().1;
    let inputs = first.operand_bits().len();
    let reused = (1..second.operand_bits().len()).map(|index| Source::Input(index % inputs));
    let steps = vec![
        (routine(first), (0..inputs).map(Source::Input).collect()),
        (routine(second), std::iter::once(Source::Step(0)).chain(reused).collect()),
    ];
    let run = Run { steps };
    let mut machines = [0, 1, 2].map(|output| {
        Machine::new(Recorder::record(device, |b| {
            let inputs: Vec<_> =
                (0..inputs).map(|index| b.operand(index, format(first.float).ty())).collect();
            let (results, is_right) = run.attempt(b, &device, &inputs);
            [results[0], results[1], is_right][output]
        }))
    });
    let [middle, last, is_right] = machines.each_mut().map(|machine| machine.run(batch));
    let passed: Vec<_> = (0..LANES).filter(|&lane| is_right[lane] == 1).collect();
    for &lane in &passed {
        let operands = batch.each_ref().map(|operand| operand[lane]);
        let mut next = [first.expected(operands), operands[1 % inputs], operands[2 % inputs]];
        next[second.operand_bits().len()..].fill(0);
        assert!(
            first.accepts(operands, middle[lane]) && second.accepts(next, last[lane]),
            "{} then {} on {operands:x?}",
            first.instruction(),
            second.instruction()
        );
    }
    passed.len() as f64 / LANES as f64
}

#[test]
fn a_run_that_passes_its_check_is_right() {
    let ops = [Op::Add, Op::Sub, Op::Mul, Op::Fma, Op::Div];
    for float in [float_oracle::F32, float_oracle::F64] {
        let forms = ops.map(|op| Form { op, float, mode: Mode::Rn, ftz: false });
        for (first, second) in forms.iter().flat_map(|&first| forms.map(|second| (first, second))) {
            let share = check_pair(first, second, &next_batch(&mut Sampler::new(first, 0x5eed)));
            assert!((0.1..0.95).contains(&share), "{first:?} then {second:?}: {share}");
        }
    }
}

/// These cancel all but the last bit, which is the least that a sum can be without being zero.
#[test]
fn the_floors_hold_at_every_exponent() {
    for float in [float_oracle::F32, float_oracle::F64] {
        let [sub, mul, fma] =
            [Op::Sub, Op::Mul, Op::Fma].map(|op| Form { op, float, mode: Mode::Rn, ftz: false });
        let (sign, fields) = (format(float).sign_bit(), 1 << float.exponent_bits);
        for start in (0..fields).step_by(LANES) {
            let powers: [u64; LANES] =
                std::array::from_fn(|lane| ((start + lane as u64) % fields) << float.mantissa_bits);
            let above = powers.map(|power| power + 1);
            let squares = above.map(|x| mul.expected([x, x, 0]) ^ sign);
            check_pair(sub, sub, &[above, powers, [0; LANES]]);
            check_pair(fma, sub, &[above, above, squares]);
        }
    }
}

#[test]
fn zeros_pass_the_check() {
    let fma = Form { op: Op::Fma, float: float_oracle::F32, mode: Mode::Rn, ftz: false };
    assert_eq!(
        check_pair(fma, fma, &[[0; LANES], [0x3f80_0000; LANES], [0x8000_0000; LANES]]),
        1.0
    );
}
