//! An access that names no memory ends the launch with its line, even without `--check`.

use ptx2spv_runner::MemoryMode::Descriptor;
use random_kernels::seeds;

use crate::case::{Arg, Case};
use crate::writer::{Reg, Writer};

/// Ends the line that must be blamed.
const MARK: &str = "// the bad access";
const THREADS: u32 = 32;
/// Null, and addresses that a Linux process has on its heap and its stack.
const BAD: [u64; 4] = [0, 0, 0x55d0_3a7c_1000, 0x7ffc_9e21_4f80];

#[track_caller]
fn expect_fault(case: &Case) {
    let line = 1 + case.ptx.lines().position(|line| line.ends_with(MARK)).unwrap();
    let ending = case.spawn(Descriptor);
    if ending.status != Some(3) || !ending.stderr.contains(&format!("k.ptx:{line}:")) {
        case.fail(format!("line {line} should have ended it: {}", ending.stderr));
    }
}

/// A pointer with this value, as an argument, in a struct or from memory.
fn pointer(w: &mut Writer, value: u64, source: u64) -> Reg {
    match source % 3 {
        0 => w.argument(Arg::U64(value)),
        1 => {
            let fields = w.parameter(Arg::Struct(vec![Arg::U32(1), Arg::U32(2), Arg::U64(value)]));
            def!(w, 64, "ld.param.u64 $, [{fields}+8];")
        }
        _ => {
            let (_, table) = w.buffer(vec![value as u32, (value >> 32) as u32]);
            def!(w, 64, "ld.global.u64 $, [{table}];")
        }
    }
}

/// A random access of up to 8 bytes, whose result is used.
fn access(w: &mut Writer, space: &str, at: Reg) {
    let word = def!(w, 32, "mov.u32 $, 1;");
    match w.rng.u32(..6) {
        0 => emit!(w, "ld{space}.{} {word}, [{at}]; {MARK}", w.pick(&["u8", "u16", "u32", "f32"])),
        1 => emit!(w, "ld{space}.v2.u32 {{{word}, {}}}, [{at}]; {MARK}", w.reg(32)),
        2 => emit!(w, "st{space}.{} [{at}], {word}; {MARK}", w.pick(&["u8", "u32"])),
        3 => emit!(w, "st.volatile{space}.u32 [{at}], {word}; {MARK}"),
        4 => emit!(w, "red{space}.add.u32 [{at}], 1; {MARK}"),
        _ => emit!(w, "atom{space}.cas.b32 {word}, [{at}], 0, 1; {MARK}"),
    }
    w.spare_store(word);
}

/// Looks for a key that no node has, and never asks whether the list has ended.
fn walk_list(w: &mut Writer, space: &str, end: u64) {
    let mut head = w.hidden_buffer(vec![end as u32, (end >> 32) as u32, 1, 0]);
    for _ in 0..w.rng.u32(..4) {
        let node = w.hidden_buffer(vec![0, 0, 1, 0]);
        w.buffers[node].pointers.push((0, head));
        head = node;
    }
    let node = w.argument(Arg::Buffer(head));
    emit!(w, "next:");
    let key = def!(w, 32, "ld{space}.u32 $, [{node}+8]; {MARK}");
    def!(w, 1, "setp.eq.u32 $, {key}, 9; @$ bra found;");
    emit!(w, "ld{space}.u64 {node}, [{node}]; bra next;");
    emit!(w, "found:");
    let low = def!(w, 32, "cvt.u32.u64 $, {node};");
    w.spare_store(low);
}

#[test]
fn an_access_outside_every_allocation_is_a_fault() {
    for seed in seeds(24) {
        let mut w = Writer::new(seed);
        let (value, space) = (w.pick(&BAD), w.pick(&["", ".global"]));
        if seed % 6 == 5 {
            walk_list(&mut w, space, value);
            expect_fault(&w.finish(1, THREADS));
            continue;
        }
        let (_, good) = w.buffer(vec![0; 2 * THREADS as usize]);
        let (bad, routes) = (pointer(&mut w, value, seed), w.rng.u32(..=2));
        let mut base = w.disguise(bad, good, routes);
        if w.one_in(3) {
            let is_unlucky = def!(w, 1, "setp.eq.u32 $, %thread, {};", w.rng.u32(..THREADS));
            base = def!(w, 64, "selp.b64 $, {base}, {good}, {is_unlucky};");
        }
        let at = w.element(base, 8);
        if seed % 6 == 4 {
            emit!(w, "spin:");
            let flag = def!(w, 32, "ld.volatile{space}.u32 $, [{at}]; {MARK}");
            def!(w, 1, "setp.eq.u32 $, {flag}, 0; @$ bra spin;");
        } else {
            access(&mut w, space, at);
        }
        expect_fault(&w.finish(1, THREADS));
    }
}

#[test]
fn a_bad_pointer_that_is_not_followed_is_harmless() {
    for seed in seeds(6) {
        let mut w = Writer::new(seed);
        let (value, space) = (w.pick(&BAD), w.pick(&["", ".global"]));
        let (buffer, good) = w.buffer(vec![0; THREADS as usize]);
        let (bad, routes) = (pointer(&mut w, value, seed), w.rng.u32(1..=2));
        // One access is skipped by a test of the pointer, and one only might have used it.
        let is_bad = def!(w, 1, "setp.eq.u64 $, {bad}, {value:#x};");
        if w.rng.bool() {
            emit!(w, "@!{is_bad} st{space}.u32 [{bad}], 1;");
        } else {
            emit!(w, "@{is_bad} bra skip;");
            access(&mut w, space, bad);
            emit!(w, "skip:");
        }
        let base = w.disguise(good, bad, routes);
        let at = w.element(base, 4);
        emit!(w, "st{space}.u32 [{at}], %thread;");
        let case = w.finish(1, THREADS);
        case.expect(&case.run_apart(Descriptor), buffer, &Vec::from_iter(0..THREADS));
    }
}

#[test]
fn dynamic_shared_memory_that_the_launch_did_not_give_is_a_fault() {
    for seed in seeds(4) {
        let mut w = Writer::new(seed);
        w.module += ".extern .shared .align 16 .b8 dynamic[];\n";
        let wanted = w.argument(Arg::U32(1));
        if w.rng.bool() {
            let tile = w.array("shared", 4 * THREADS);
            let base = def!(w, 64, "mov.u64 $, {tile};");
            let slot = w.element(base, 4);
            emit!(w, "st.shared.u32 [{slot}], %thread; bar.sync 0;");
            let word = def!(w, 32, "ld.shared.u32 $, [{tile}+4];");
            w.spare_store(word);
        }
        let (space, address_of) = w.pick(&[("", "cvta.shared"), (".shared", "mov")]);
        let base = def!(w, 64, "{address_of}.u64 $, dynamic;");
        let at = if w.one_in(3) { base } else { w.element(base, 8) };
        def!(w, 1, "setp.eq.u32 $, {wanted}, 0; @$ ret;");
        access(&mut w, space, at);
        let mut case = w.finish(1, THREADS);
        expect_fault(&case);

        // The kernel is right if it gets the memory, or if it does not come to the access.
        if seed % 2 == 0 {
            case.launches[0].shared = 8 * THREADS;
        } else {
            case.launches[0].args[0] = Arg::U32(0);
        }
        case.run_apart(Descriptor);
    }
}
