//! Long runs of like operations, which are rolled into loops. Each has a few steps that break the
//! pattern, and values that cross from one step to the next or outlive the run.

use random_kernels::seeds;

use crate::case::mode_of;
use crate::writer::{Reg, Writer};

const THREADS: usize = 32;
const STEPS: usize = 110;

/// A register, and what the host knows each thread to have in it.
#[derive(Clone)]
struct Word(Reg, Vec<u32>);

/// A number in a sequence that mostly rises in equal steps.
fn mostly(w: &mut Writer, regular: usize, limit: usize) -> usize {
    if w.one_in(40) { w.rng.usize(..limit) } else { regular % limit }
}

#[test]
fn rolled_code_does_what_the_unrolled_says() {
    for seed in seeds(6) {
        let mut w = Writer::new(seed);
        let input: Vec<u32> = (0..STEPS * THREADS).map(|_| w.rng.u32(..)).collect();
        let mut output = vec![7; 2 * STEPS * THREADS];
        let ((_, from), (buffer, to)) = (w.buffer(input.clone()), w.buffer(output.clone()));
        let (from, to) = (w.element(from, 4), w.element(to, 4));
        let [guards, shuffles, chains, counts, keeps] = [(); 5].map(|()| w.rng.bool());
        let mut last = Word(def!(w, 32, "mov.u32 $, %thread;"), (0..THREADS as u32).collect());
        let mut kept = Vec::new();
        for step in 0..STEPS {
            let row = mostly(&mut w, 3 * step, STEPS);
            let limit = if guards { mostly(&mut w, step, 48) } else { THREADS };
            let guard = match guards {
                true => format!("@{}", def!(w, 1, "setp.lt.u32 $, %thread, {limit};")),
                false => String::new(),
            };
            let own = |thread| if thread < limit { input[row * THREADS + thread] } else { 5 };
            let offset = 4 * row * THREADS;
            let loaded = def!(w, 32, "mov.u32 $, 5; {guard} ld.global.u32 $, [{from}+{offset}];");
            let mut word = Word(loaded, (0..THREADS).map(own).collect());
            if shuffles {
                let mask = mostly(&mut w, 9, THREADS);
                let got = def!(w, 32, "shfl.sync.bfly.b32 $, {loaded}, {mask}, 31, -1;");
                word = Word(got, (0..THREADS).map(|thread| word.1[thread ^ mask]).collect());
            }
            let result = match chains != w.one_in(60) {
                true => Word(
                    def!(w, 32, "xor.b32 $, {}, {};", word.0, last.0),
                    word.1.iter().zip(&last.1).map(|(a, b)| a ^ b).collect(),
                ),
                false => word.clone(),
            };
            let row = mostly(&mut w, step, STEPS);
            let cells = &mut output[row * THREADS..][..THREADS];
            let offset = 4 * row * THREADS;
            if counts {
                let old = def!(w, 32, "atom.global.add.u32 $, [{to}+{offset}], {};", result.0);
                last = Word(old, cells.to_vec());
                cells.iter_mut().zip(&result.1).for_each(|(cell, &x)| *cell = cell.wrapping_add(x));
            } else {
                emit!(w, "{guard} st.global.u32 [{to}+{offset}], {};", result.0);
                cells.iter_mut().zip(&result.1).take(limit).for_each(|(cell, &x)| *cell = x);
                last = word;
            }
            kept.extend((keeps || w.one_in(20)).then(|| last.clone()));
        }
        for (row, Word(register, words)) in (STEPS..).zip(kept) {
            emit!(w, "st.global.u32 [{to}+{}], {register};", 4 * row * THREADS);
            output[row * THREADS..][..THREADS].copy_from_slice(&words);
        }
        let case = w.finish(1, THREADS as u32);
        case.expect(&case.run_apart(mode_of(seed)), buffer, &output);
    }
}
