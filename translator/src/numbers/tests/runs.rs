//! Holds the check of a run to the oracle, on a device that flushes.

use super::*;
use crate::numbers::runs::{Run, Source};

/// Runs `first` on its sample, then `second` on that result and the same inputs. Gives the share of
/// the sample that passed the check.
fn check_pair(first: Form, second: Form) -> f64 {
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
    let batch = next_batch(&mut Sampler::new(first, 0x5eed));
    let [middle, last, is_right] = machines.each_mut().map(|machine| machine.run(&batch));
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
    let ops = [Op::Add, Op::Sub, Op::Mul, Op::Fma, Op::Div, Op::Sqrt];
    for float in [float_oracle::F32, float_oracle::F64] {
        let forms = ops.map(|op| Form { op, float, mode: Mode::Rn, ftz: false });
        for (first, second) in forms.iter().flat_map(|&first| forms.map(|second| (first, second))) {
            let share = check_pair(first, second);
            assert!((0.1..0.95).contains(&share), "{first:?} then {second:?}: {share}");
        }
    }
}
