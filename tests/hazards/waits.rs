//! A thread that waits for a flag lets the thread that sets it run, however the wait is written.

use random_kernels::seeds;

use crate::case::mode_of;
use crate::writer::{Reg, Writer};

const FLAG: u32 = 7;
const MESSAGE: u32 = 0xC0FFEE;
const FLAGS: u32 = 4;

/// Who sets the flag. A CPU driver runs each of these after the thread that waits.
#[derive(Clone, Copy, PartialEq)]
enum Setter {
    LaterWarp,
    SameWarp,
    NextBlock,
}

/// An array of flags, of which one will be set.
struct Flags {
    /// The space in an instruction's name: none for a generic address.
    space: &'static str,
    base: Reg,
    /// A buffer that holds the array's address.
    table: Option<Reg>,
    set: u32,
}

/// The address to look at on this trip. It is that of the right flag at least now and then.
fn address(w: &mut Writer, flags: &Flags, trip: Reg) -> Reg {
    let mut base = flags.base;
    if let Some(table) = flags.table {
        base = def!(w, 64, "ld.global.u64 $, [{table}];");
    } else if w.one_in(4) {
        base = w.route(base, base);
    }
    let index = match w.rng.u32(..5) {
        0 => def!(w, 32, "and.b32 $, {trip}, 1; xor.b32 $, $, {};", flags.set),
        1 => def!(w, 32, "rem.u32 $, {trip}, {FLAGS};"),
        2 => {
            let zero = w.unknown(0);
            def!(w, 32, "mad.lo.u32 $, {trip}, {zero}, {};", flags.set)
        }
        _ => def!(w, 32, "mov.u32 $, {};", flags.set),
    };
    def!(w, 64, "mad.wide.u32 $, {index}, 4, {base};")
}

/// Reads a flag, and counts the trip.
fn poll(w: &mut Writer, flags: &Flags, trip: Reg) -> Reg {
    let (at, space) = (address(w, flags, trip), flags.space);
    emit!(w, "add.u32 {trip}, {trip}, 1;");
    // A read that clears the flag would hide it from the other lanes.
    let kinds = if w.whole_warp { 7 } else { 9 };
    let zero = w.maybe_known(0);
    match w.rng.u32(..kinds) {
        0..=2 => {
            let order = w.pick(&["volatile", "relaxed.gpu", "acquire.gpu", "acquire.sys"]);
            if !w.one_in(4) {
                return def!(w, 32, "ld.{order}{space}.u32 $, [{at}];");
            }
            let function = w.name("read");
            w.module += &format!(
                ".func (.reg .b32 %r) {function}(.reg .b64 %at) {{ ld.{order}{space}.u32 %r, [%at]; ret; }}\n"
            );
            def!(w, 32, "call ($), {function}, ({at});")
        }
        3 => def!(w, 32, "atom{space}.add.u32 $, [{at}], {zero};"),
        4 => {
            let op = w.pick(&["or.b32", "xor.b32", "max.u32"]);
            def!(w, 32, "atom{space}.{op} $, [{at}], {zero};")
        }
        5 => def!(w, 32, "atom{space}.cas.b32 $, [{at}], {FLAG}, {FLAG};"),
        // The flag never holds -1, so the value that changes with each trip is never stored.
        6 => def!(w, 32, "atom{space}.cas.b32 $, [{at}], -1, {trip};"),
        7 => def!(w, 32, "atom{space}.cas.b32 $, [{at}], {FLAG}, {zero};"),
        _ => def!(w, 32, "atom{space}.exch.b32 $, [{at}], {zero};"),
    }
}

/// Whether a flag was seen, by way of some detours. It is the same in all lanes that wait.
fn decide(w: &mut Writer, seen: Reg) -> Reg {
    let (zero, routes) = (def!(w, 32, "mov.u32 $, 0;"), w.rng.u32(..=2));
    let mut seen = w.disguise(seen, zero, routes);
    if w.one_in(4) {
        // From here on, the exit depends on the flag through control flow alone.
        let (join, copy) = (w.name("join"), def!(w, 32, "mov.u32 $, 0;"));
        def!(w, 1, "setp.eq.u32 $, {seen}, 0; @$ bra {join};");
        emit!(w, "mov.u32 {copy}, 1;");
        w.spare_store(copy);
        emit!(w, "{join}:");
        seen = copy;
    }
    let is_set = def!(w, 1, "setp.ne.u32 $, {seen}, 0;");
    if !w.whole_warp && !w.one_in(4) {
        return is_set;
    }
    let members = w.members();
    def!(w, 1, "vote.sync.any.pred $, {is_set}, {members};")
}

fn wait(w: &mut Writer, flags: &Flags) {
    let (top, done) = (w.name("wait"), w.name("done"));
    let trip = def!(w, 32, "mov.u32 $, 0;");
    let look = |w: &mut Writer| {
        let seen = poll(w, flags, trip);
        let is_set = decide(w, seen);
        emit!(w, "@{is_set} bra {done};");
    };
    match w.rng.u32(..7) {
        // The exit leaves an inner, counted loop too.
        0 => {
            emit!(w, "{top}:");
            w.repeat(3, |w, _| look(w));
        }
        // An inner loop reads, and the outer one decides.
        1 => {
            emit!(w, "{top}:");
            let any = def!(w, 32, "mov.u32 $, 0;");
            w.repeat(3, |w, _| {
                let seen = poll(w, flags, trip);
                emit!(w, "or.b32 {any}, {any}, {seen};");
            });
            let is_set = decide(w, any);
            emit!(w, "@{is_set} bra {done};");
        }
        // The loop has two entries.
        2 => {
            let (middle, one) = (w.name("middle"), w.unknown(1));
            def!(w, 1, "setp.eq.u32 $, {one}, {}; @$ bra {middle};", w.rng.u32(..2));
            emit!(w, "{top}:");
            emit!(w, "nanosleep.u32 20;");
            w.spare_store(trip);
            emit!(w, "{middle}:");
            look(w);
        }
        // The loop gives up, but only after centuries.
        3 => {
            let count = def!(w, 64, "mov.u64 $, 0;");
            emit!(w, "{top}:");
            look(w);
            emit!(w, "add.u64 {count}, {count}, 1;");
            def!(w, 1, "setp.ge.u64 $, {count}, 0x4000000000000000; @$ bra {done};");
        }
        // The same with a counter of 32 bits, which takes minutes.
        4 => {
            w.repeat(u32::MAX, |w, _| look(w));
            emit!(w, "{top}: trap;");
        }
        // What one trip reads decides on the next.
        5 => {
            let earlier = def!(w, 32, "mov.u32 $, 0;");
            emit!(w, "{top}:");
            let is_set = decide(w, earlier);
            emit!(w, "@{is_set} bra {done};");
            let seen = poll(w, flags, trip);
            emit!(w, "mov.u32 {earlier}, {seen};");
        }
        _ => {
            emit!(w, "{top}:");
            look(w);
        }
    }
    emit!(w, "bra {top};");
    emit!(w, "{done}:");
}

fn flags(w: &mut Writer, setter: Setter) -> Flags {
    let set = w.rng.u32(..FLAGS);
    if setter == Setter::NextBlock || w.rng.bool() {
        let (buffer, base) = w.buffer(vec![0; FLAGS as usize]);
        let table = w.one_in(3).then(|| w.table_of(buffer));
        return Flags { space: w.pick(&["", ".global"]), base, table, set };
    }
    let array = w.array("shared", 4 * FLAGS);
    def!(w, 1, "setp.eq.u32 $, %thread, 0; @$ st.shared.v4.u32 [{array}], {{0, 0, 0, 0}};");
    emit!(w, "bar.sync 0;");
    let (space, address_of) = w.pick(&[("", "cvta.shared"), (".shared", "mov")]);
    Flags { space, base: def!(w, 64, "{address_of}.u64 $, {array};"), table: None, set }
}

#[test]
fn a_wait_ends_when_its_flag_is_set() {
    for seed in seeds(30) {
        let mut w = Writer::new(seed);
        let setter = w.pick(&[Setter::LaterWarp, Setter::SameWarp, Setter::NextBlock]);
        // A CPU driver gives each of its threads a run of blocks, so in a grid of many, the second
        // block comes after the first.
        let (grid, setter_index) = match setter {
            Setter::LaterWarp => (1, w.rng.u32(32..64)),
            Setter::SameWarp => (1, w.pick(&[1, 5, 8, 31])),
            Setter::NextBlock => (64, w.rng.u32(64..128)),
        };
        w.whole_warp = setter != Setter::SameWarp && w.one_in(3);
        let waiters = if w.whole_warp { 32 } else { 1 };
        let flags = flags(&mut w, setter);
        let (_, message) = w.buffer(vec![0]);
        let (out, received) = w.buffer(vec![0; waiters]);

        let index = def!(w, 32, "mad.lo.u32 $, %block, 64, %thread;");
        def!(w, 1, "setp.eq.u32 $, {index}, {setter_index}; @$ bra signal;");
        def!(w, 1, "setp.ge.u32 $, {index}, {waiters}; @$ ret;");
        wait(&mut w, &flags);
        emit!(w, "fence.acq_rel.gpu;");
        if w.whole_warp {
            // Only one lane may have seen the flag, and this orders the others after it.
            emit!(w, "bar.warp.sync -1;");
        }
        let slot = w.element(received, 4);
        def!(w, 32, "ld.global.u32 $, [{message}]; st.global.u32 [{slot}], $; ret;");

        emit!(w, "signal: st.global.u32 [{message}], {MESSAGE};");
        let store =
            w.pick(&["st.release.gpu", "membar.gl; st.volatile", "fence.sc.gpu; st.relaxed.gpu"]);
        emit!(w, "{store}{}.u32 [{}+{}], {FLAG};", flags.space, flags.base, 4 * flags.set);

        let case = w.finish(grid, 64);
        case.expect(&case.run_apart(mode_of(seed)), out, &vec![MESSAGE; waiters]);
    }
}
