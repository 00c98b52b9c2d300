//! Ordered and atomic accesses of 16 bytes happen all at once. Scans that keep a status beside a
//! 64-bit sum rely on that.

use random_kernels::seeds;

use crate::case::mode_of;
use crate::writer::{Reg, Writer};

const THREADS: u32 = 32;

fn split(w: &mut Writer, double: Reg) -> [Reg; 2] {
    let (low, high) = (w.reg(32), w.reg(32));
    emit!(w, "mov.b64 {{{low}, {high}}}, {double};");
    [low, high]
}

/// A random one of the orders and types that an access can have. `b128` cannot be volatile.
fn form(w: &mut Writer, strongest: &'static str) -> (&'static str, &'static str) {
    let kind = w.pick(&["v2.u64", "v4.u32", "b128"]);
    let orders = ["relaxed.gpu", "relaxed.sys", strongest, "volatile"];
    (w.pick(&orders[..if kind == "b128" { 3 } else { 4 }]), kind)
}

/// Stores four copies of a word.
fn store(w: &mut Writer, cell: Reg, word: Reg) {
    let ((order, kind), space) = (form(w, "release.gpu"), w.pick(&["", ".global"]));
    let half = def!(w, 64, "mov.b64 $, {{{word}, {word}}};");
    let value = match kind {
        "v2.u64" => format!("{{{half}, {half}}}"),
        "v4.u32" => format!("{{{word}, {word}, {word}, {word}}}"),
        _ => {
            emit!(w, "mov.b128 %q0, {{{half}, {half}}};");
            "%q0".into()
        }
    };
    emit!(w, "st.{order}{space}.{kind} [{cell}], {value};");
}

fn load(w: &mut Writer, cell: Reg) -> Vec<Reg> {
    let ((order, kind), space) = (form(w, "acquire.gpu"), w.pick(&["", ".global"]));
    if kind == "v4.u32" {
        let [a, b, c, d] = [(); 4].map(|_| w.reg(32));
        emit!(w, "ld.{order}{space}.v4.u32 {{{a}, {b}, {c}, {d}}}, [{cell}];");
        return vec![a, b, c, d];
    }
    let (low, high) = (w.reg(64), w.reg(64));
    match kind {
        "v2.u64" => emit!(w, "ld.{order}{space}.v2.u64 {{{low}, {high}}}, [{cell}];"),
        _ => emit!(w, "ld.{order}{space}.b128 %q0, [{cell}]; mov.b128 {{{low}, {high}}}, %q0;"),
    }
    [split(w, low), split(w, high)].concat()
}

fn writer(seed: u64) -> Writer {
    let mut w = Writer::new(seed);
    emit!(w, ".reg .b128 %q<3>;");
    w
}

#[test]
fn an_ordered_access_does_not_tear() {
    const BLOCKS: u32 = 8;
    const TRIPS: u32 = 8000;
    for seed in seeds(6) {
        let mut w = writer(seed);
        let (_, cells) = w.buffer(vec![0; 4 * THREADS as usize]);
        let (out, counts) = w.buffer(vec![0; 2]);
        let cell = w.element(cells, 16);
        let (whole, torn) = (def!(w, 32, "mov.u32 $, 0;"), def!(w, 32, "mov.u32 $, 0;"));
        // Each block both writes and reads, so any two that run at once race with each other.
        w.repeat(TRIPS, |w, trip| {
            let word = def!(w, 32, "mad.lo.u32 $, {trip}, {BLOCKS}, %block;");
            store(w, cell, word);
            let words = load(w, cell);
            let same = def!(w, 1, "setp.eq.u32 $, {}, {};", words[0], words[1]);
            for other in &words[2..] {
                emit!(w, "setp.eq.and.u32 {same}, {}, {other}, {same};", words[0]);
            }
            emit!(w, "@{same} add.u32 {whole}, {whole}, 1; @!{same} add.u32 {torn}, {torn}, 1;");
        });
        emit!(
            w,
            "red.global.add.u32 [{counts}], {torn}; red.global.add.u32 [{counts}+4], {whole};"
        );
        let case = w.finish(BLOCKS, THREADS);
        case.expect(&case.run_apart(mode_of(seed)), out, &[0, BLOCKS * THREADS * TRIPS]);
    }
}

fn to_words(value: u128) -> [u32; 4] {
    [0, 32, 64, 96].map(|shift| (value >> shift) as u32)
}

fn from_words(words: &[u32]) -> u128 {
    words.iter().rev().fold(0, |value, &word| value << 32 | u128::from(word))
}

/// One 16-byte cell that all threads of a launch fight over.
struct Contended {
    /// The instruction's start, up to the operation.
    atom: String,
    address: Reg,
    blocks: u32,
    /// The buffer that has the cell's last value.
    buffer: usize,
}

/// Writes `body` around a cell in global or shared memory that starts as `initial`.
fn contend(
    w: &mut Writer,
    is_shared: bool,
    initial: u128,
    body: impl FnOnce(&mut Writer, &Contended),
) -> Contended {
    let (buffer, global) = w.buffer(to_words(initial).to_vec());
    let order = w.pick(&["", ".relaxed.gpu", ".acq_rel.gpu", ".acquire.sys"]);
    if !is_shared {
        let atom = format!("atom{order}{}", w.pick(&["", ".global"]));
        let cell = Contended { atom, address: global, blocks: 6, buffer };
        body(w, &cell);
        return cell;
    }
    let (tile, is_first) = (w.array("shared", 16), def!(w, 1, "setp.eq.u32 $, %thread, 0;"));
    let pair = format!("{{{}, {}}}", w.reg(64), w.reg(64));
    emit!(
        w,
        "@{is_first} ld.global.v2.u64 {pair}, [{global}]; @{is_first} st.shared.v2.u64 [{tile}], {pair};"
    );
    emit!(w, "bar.sync 0;");
    let (space, address_of) = w.pick(&[("", "cvta.shared"), (".shared", "mov")]);
    let address = def!(w, 64, "{address_of}.u64 $, {tile};");
    let cell = Contended { atom: format!("atom{order}{space}"), address, blocks: 1, buffer };
    body(w, &cell);
    emit!(w, "bar.sync 0;");
    emit!(
        w,
        "@{is_first} ld.shared.v2.u64 {pair}, [{tile}]; @{is_first} st.global.v2.u64 [{global}], {pair};"
    );
    cell
}

#[test]
fn compare_and_swap_loses_no_step_of_a_wide_counter() {
    for seed in seeds(4) {
        let mut w = writer(seed);
        // A step with no low half leaves only the high half to tell two values apart.
        let step = if w.one_in(3) { w.rng.u128(..) << 64 } else { w.rng.u128(..) };
        let (initial, trips) = (w.rng.u128(..), w.rng.u32(10..30));
        let cell = contend(
            &mut w,
            seed % 2 == 1,
            initial,
            |w, Contended { atom, address, .. }| {
                let (low, high) = (def!(w, 64, "mov.u64 $, 0;"), def!(w, 64, "mov.u64 $, 0;"));
                w.repeat(trips, |w, _| {
                emit!(w, "retry: mov.b128 %q0, {{{low}, {high}}};");
                let new_low = def!(w, 64, "add.cc.u64 $, {low}, {:#x};", step as u64);
                let new_high = def!(w, 64, "addc.u64 $, {high}, {:#x};", step >> 64);
                emit!(w, "mov.b128 %q1, {{{new_low}, {new_high}}};");
                emit!(w, "{atom}.cas.b128 %q2, [{address}], %q0, %q1;");
                let (seen_low, seen_high) = (w.reg(64), w.reg(64));
                emit!(w, "mov.b128 {{{seen_low}, {seen_high}}}, %q2;");
                let failed = def!(w, 1, "setp.ne.u64 $, {seen_low}, {low}; setp.ne.or.u64 $, {seen_high}, {high}, $;");
                emit!(w, "mov.u64 {low}, {seen_low}; mov.u64 {high}, {seen_high}; @{failed} bra retry;");
            });
            },
        );
        let case = w.finish(cell.blocks, 2 * THREADS);
        let total =
            step.wrapping_mul((cell.blocks * 2 * THREADS * trips).into()).wrapping_add(initial);
        case.expect(&case.run_apart(mode_of(seed / 2)), cell.buffer, &to_words(total));
    }
}

#[test]
fn exchanges_hand_each_wide_value_on_once() {
    for seed in seeds(4) {
        let mut w = writer(seed);
        let (key, trips, mut taken) = (w.rng.u64(..), w.rng.u32(50..100), 0);
        let token = |number: u32| u128::from(u64::from(number) ^ key) << 64 | u128::from(number);
        let cell = contend(
            &mut w,
            seed % 2 == 1,
            token(0),
            |w, Contended { atom, address, blocks, .. }| {
                let (buffer, log) = w.buffer(vec![0; (4 * blocks * 2 * THREADS * trips) as usize]);
                taken = buffer;
                w.repeat(trips, |w, trip| {
                    let index = def!(
                        w,
                        32,
                        "mad.lo.u32 $, %block, {}, %thread; mad.lo.u32 $, $, {trips}, {trip};",
                        2 * THREADS
                    );
                    let low = def!(w, 64, "cvt.u64.u32 $, {index}; add.u64 $, $, 1;");
                    let high = def!(w, 64, "xor.b64 $, {low}, {key:#x};");
                    emit!(
                        w,
                        "mov.b128 %q0, {{{low}, {high}}}; {atom}.exch.b128 %q1, [{address}], %q0;"
                    );
                    def!(w, 64, "mad.wide.u32 $, {index}, 16, {log}; st.global.b128 [$], %q1;");
                });
            },
        );
        let case = w.finish(cell.blocks, 2 * THREADS);
        let memory = case.run_apart(mode_of(seed / 2));
        // Each token that went in is either in some thread's log, or still in the cell.
        let mut tokens: Vec<u128> =
            memory[taken].chunks(4).chain(memory[cell.buffer].chunks(4)).map(from_words).collect();
        tokens.sort_by_key(|&token| token as u64);
        if let Some((number, got)) = (0..).zip(tokens).find(|&(number, got)| got != token(number)) {
            case.fail(format!("found {got:#x} in place of token {number}"));
        }
    }
}
