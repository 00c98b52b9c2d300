//! Barriers across a grid whose blocks need more scratch memory than one dispatch is given.

use random_kernels::seeds;

use crate::case::mode_of;
use crate::writer::{Reg, Writer};

/// The scratch memory of one dispatch.
const SCRATCH_BYTES: u32 = 128 << 20;

/// The first thread of each block counts it in, and waits until the count is `goal`.
fn barrier(w: &mut Writer, counter: Reg, goal: Reg) {
    let (wait, join) = (w.name("wait"), w.name("join"));
    emit!(w, "bar.sync 0;");
    def!(w, 1, "setp.ne.u32 $, %thread, 0; @$ bra {join};");
    emit!(w, "{}.global.add.u32 [{counter}], 1;", w.pick(&["red.release.gpu", "membar.gl; red"]));
    emit!(w, "{wait}:");
    let seen = match w.rng.u32(..3) {
        0 => def!(w, 32, "ld.acquire.gpu.global.u32 $, [{counter}];"),
        1 => def!(w, 32, "ld.volatile.global.u32 $, [{counter}]; membar.gl;"),
        _ => def!(w, 32, "atom.acquire.gpu.global.add.u32 $, [{counter}], 0;"),
    };
    def!(w, 1, "setp.lt.u32 $, {seen}, {goal}; @$ bra {wait};");
    emit!(w, "{join}: bar.sync 0;");
}

#[test]
fn every_block_passes_each_barrier_with_its_own_memory() {
    for seed in seeds(2) {
        let mut w = Writer::new(seed);
        let (threads, frame_bytes) = w.pick(&[(64, 64 << 10), (128, 32 << 10), (256, 16 << 10)]);
        let blocks = SCRATCH_BYTES / (threads * frame_bytes) + w.rng.u32(1..12);
        let (rounds, stride, all) = (w.rng.u32(2..=4), w.rng.u32(1..blocks), blocks * threads);
        let (_, counter) = w.buffer(vec![0]);
        // Each round has a row of its own, so that one barrier a round is enough.
        let (_, board) = w.buffer(vec![0; (rounds * all) as usize]);
        let (out, results) = w.buffer(vec![0; all as usize]);

        // A thread keeps its value at an index that needs the whole frame to be in memory.
        let frame = w.array("local", frame_bytes);
        let own = def!(w, 32, "mad.lo.u32 $, %block, {threads}, %thread;");
        let other = def!(w, 32, "add.u32 $, {own}, {}; rem.u32 $, $, {all};", stride * threads);
        let factor = w.unknown(37);
        let index =
            def!(w, 32, "mul.lo.u32 $, {own}, {factor}; rem.u32 $, $, {};", frame_bytes / 4);
        let kept = def!(w, 64, "mov.u64 $, {frame}; mad.wide.u32 $, {index}, 4, $;");
        emit!(w, "st.local.u32 [{kept}], {own};");

        let round = |w: &mut Writer, round: Reg| {
            let row = def!(w, 64, "mad.wide.u32 $, {round}, {}, {board};", 4 * all);
            let value = def!(w, 32, "ld.local.u32 $, [{kept}];");
            def!(w, 64, "mad.wide.u32 $, {own}, 4, {row}; st.global.u32 [$], {value};");
            let goal = def!(w, 32, "mad.lo.u32 $, {round}, {blocks}, {blocks};");
            barrier(w, counter, goal);
            let posted = def!(w, 64, "mad.wide.u32 $, {other}, 4, {row};");
            let posted = def!(w, 32, "ld.global.u32 $, [{posted}];");
            def!(
                w,
                32,
                "ld.local.u32 $, [{kept}]; mad.lo.u32 $, $, 3, {posted}; st.local.u32 [{kept}], $;"
            );
        };
        if seed % 2 == 0 {
            w.repeat(rounds, round);
        } else {
            for number in 0..rounds {
                let number = def!(w, 32, "mov.u32 $, {number};");
                round(&mut w, number);
            }
        }
        let value = def!(w, 32, "ld.local.u32 $, [{kept}];");
        def!(w, 64, "mad.wide.u32 $, {own}, 4, {results}; st.global.u32 [$], {value};");

        let mut expected: Vec<u32> = (0..all).collect();
        for _ in 0..rounds {
            let mut posted = expected.clone();
            posted.rotate_left((stride * threads) as usize);
            expected.iter_mut().zip(posted).for_each(|(own, other)| *own = 3 * *own + other);
        }
        let case = w.finish(blocks, threads);
        case.expect(&case.run_apart(mode_of(seed)), out, &expected);
    }
}
