//! Long runs of like operations, which are rolled into loops. Each has a few steps that break the
//! pattern, and values that cross from one step to the next or outlive the run.

use super::Program;

const STEPS: usize = 110;

/// A register, and what the host knows each thread to have in it.
#[derive(Clone)]
struct Word(String, Vec<u32>);

impl Program {
    /// A number in a sequence that mostly rises in equal steps.
    fn mostly(&mut self, regular: usize, limit: usize) -> usize {
        if self.one_in(40) { self.rng.usize(..limit) } else { regular % limit }
    }

    /// Steps that each load a word, may shuffle it, and store it or add it to memory.
    pub fn unrolled(seed: u64) -> Self {
        let mut p = Program::new(seed, &[32, 64, 128]);
        let threads = p.threads;
        for _ in 0..2 * STEPS {
            let words: Vec<u32> = (0..threads).map(|_| p.rng.u32(..)).collect();
            p.add_row(&words);
        }
        let [guards, shuffles, chains, counts, keeps] = [(); 5].map(|()| p.rng.bool());
        if p.one_in(3) {
            // It makes the kernel a scheduled one.
            emit!(p, "bar.arrive 1, 256;");
        }
        let mut last = Word(def!(p, "mov.u32 $, %thread;"), (0..threads as u32).collect());
        let mut kept = Vec::new();
        for step in 0..STEPS {
            let row = p.mostly(3 * step, STEPS);
            let limit = if guards { p.mostly(step, 3 * threads / 2) } else { threads };
            if guards {
                emit!(p, "setp.lt.u32 %p, %thread, {limit};");
            }
            let guard = if guards { "@%p" } else { "" };
            let loaded = def!(p, "mov.u32 $, 5; {guard} ld.global.u32 $, {};", p.at(row));
            let own = |thread| if thread < limit { p.data[row * threads + thread] } else { 5 };
            let mut word = Word(loaded, (0..threads).map(own).collect());
            if shuffles {
                let mask = p.mostly(9, 32);
                let got = def!(p, "shfl.sync.bfly.b32 $, {}, {mask}, 31, -1;", word.0);
                word = Word(got, (0..threads).map(|thread| word.1[thread ^ mask]).collect());
            }
            let result = match chains != p.one_in(60) {
                true => Word(
                    def!(p, "xor.b32 $, {}, {};", word.0, last.0),
                    word.1.iter().zip(&last.1).map(|(a, b)| a ^ b).collect(),
                ),
                false => word.clone(),
            };
            let row = STEPS + p.mostly(step, STEPS);
            let cells = row * threads..(row + 1) * threads;
            if counts {
                let old = def!(p, "atom.global.add.u32 $, {}, {};", p.at(row), result.0);
                last = Word(old, p.expected[cells.clone()].to_vec());
                cells
                    .zip(&result.1)
                    .for_each(|(cell, &x)| p.expected[cell] = p.expected[cell].wrapping_add(x));
            } else {
                emit!(p, "{guard} st.global.u32 {}, {};", p.at(row), result.0);
                cells.zip(&result.1).take(limit).for_each(|(cell, &x)| p.expected[cell] = x);
                last = word;
            }
            kept.extend((keeps || p.one_in(20)).then(|| last.clone()));
        }
        kept.iter().for_each(|Word(register, words)| p.store(register, words));
        p
    }
}
