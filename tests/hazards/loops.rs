//! Loops that are not waits: endless ones do not end, and finite ones keep the cheapest scheme.

use ptx2spv_runner::translator::manifest::SchemeKind;
use random_kernels::seeds;

use crate::case::mode_of;
use crate::writer::Writer;

fn endless_loop(w: &mut Writer, kind: u64) {
    let top = w.name("forever");
    let (odd, truth) = (w.maybe_known(1001), w.truth());
    let counter = def!(w, 32, "mov.u32 $, 0;");
    emit!(w, "{top}:");
    match w.rng.u32(..5) {
        0 => w.spare_store(counter),
        1 => w.repeat(2, |_, _| {}),
        _ => {}
    }
    match kind % 4 {
        0 => emit!(w, "bra {top};"),
        1 => emit!(w, "@{truth} bra {top};"),
        // An even counter steps over an odd limit, also when it wraps.
        2 => {
            emit!(w, "add.u32 {counter}, {counter}, {};", w.pick(&[2, 6, -4]));
            def!(w, 1, "setp.ne.u32 $, {counter}, {odd}; @$ bra {top};");
        }
        // The counter wraps before it reaches the limit.
        _ => {
            emit!(w, "add.u32 {counter}, {counter}, 1; and.b32 {counter}, {counter}, 255;");
            def!(w, 1, "setp.lt.u32 $, {counter}, {odd}; @$ bra {top};");
        }
    }
}

#[test]
fn an_endless_loop_never_succeeds() {
    for seed in seeds(4) {
        let mut w = Writer::new(seed);
        let (_, out) = w.buffer(vec![0]);
        let (test, thread) = (w.pick(&["ne", "lt", "gt"]), w.rng.u32(..32));
        def!(w, 1, "setp.{test}.u32 $, %thread, {thread}; @$ bra after;");
        endless_loop(&mut w, seed);
        emit!(w, "after: red.global.add.u32 [{out}], 1;");
        let case = w.finish(1, 32);
        // Either a time-out or a deadlock is right, so a slow machine cannot fail this.
        let ending = case.spawn_for(mode_of(seed), 1);
        if ending.status != Some(3) {
            case.fail(ending.stderr);
        }
    }
}

const THREADS: u32 = 64;
const BLOCKS: u32 = 3;

/// Adds a loop with atomics that waits for nobody. It gives a buffer, and the words it must end with.
fn finite_loop(w: &mut Writer, kind: u64) -> (usize, Vec<u32>) {
    let (top, done, step) = (w.name("again"), w.name("done"), w.rng.u32(1..100));
    let space = w.pick(&["", ".global"]);
    match kind % 3 {
        // A compare-and-swap fails only because another thread has made progress.
        0 => {
            let (buffer, sum) = w.buffer(vec![0]);
            let old =
                def!(w, 32, "ld{}{space}.u32 $, [{sum}];", w.pick(&[".volatile", ".relaxed.gpu"]));
            emit!(w, "{top}:");
            let new = def!(w, 32, "add.u32 $, {old}, {step};");
            let seen = def!(w, 32, "atom{space}.cas.b32 $, [{sum}], {old}, {new};");
            def!(w, 1, "setp.ne.u32 $, {seen}, {old}; mov.u32 {old}, {seen}; @$ bra {top};");
            (buffer, vec![step * THREADS * BLOCKS])
        }
        1 => {
            let ((buffer, sum), trips) = (w.buffer(vec![0; 2]), w.short_trips());
            let other = w.pick(&["or.b32", "max.u32", "exch.b32"]);
            w.nest(&trips, &mut |w| {
                def!(w, 32, "atom{space}.add.u32 $, [{sum}], {step};");
                def!(w, 32, "atom{space}.{other} $, [{sum}+4], {step};");
            });
            (buffer, vec![step * trips.iter().product::<u32>() * THREADS * BLOCKS, step])
        }
        // A queue of work, from which each trip takes an item.
        _ => {
            let items = w.rng.u32(100..600);
            let ((_, next), (buffer, work)) =
                (w.buffer(vec![0]), w.buffer(vec![0; items as usize]));
            let limit = w.maybe_known(items);
            emit!(w, "{top}:");
            let item = def!(w, 32, "atom{space}.add.u32 $, [{next}], 1;");
            def!(w, 1, "setp.ge.u32 $, {item}, {limit}; @$ bra {done};");
            def!(w, 64, "mad.wide.u32 $, {item}, 4, {work}; red.global.add.u32 [$], {step};");
            emit!(w, "bra {top};");
            emit!(w, "{done}:");
            (buffer, vec![step; items as usize])
        }
    }
}

#[test]
fn a_finite_loop_with_atomics_stays_direct() {
    for seed in seeds(12) {
        let mut w = Writer::new(seed);
        let mut expected = vec![finite_loop(&mut w, seed)];
        if w.rng.bool() {
            let kind = w.rng.u64(..);
            expected.push(finite_loop(&mut w, kind));
        }
        let case = w.finish(BLOCKS, THREADS);
        let (memory, manifest) = case.run_here(mode_of(seed / 3), 1);
        for (buffer, words) in &expected {
            case.expect(&memory, *buffer, words);
        }
        if manifest.scheme.kind != SchemeKind::Direct {
            case.fail(format!("it got {:?}", manifest.scheme));
        }
    }
}
