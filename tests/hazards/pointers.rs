//! A generic pointer still reaches its memory after a chain of operations that hide its origin.

use ptx2spv_runner::MemoryMode;
use random_kernels::seeds;

use crate::case::{Arg, Case, Launch, Memory, mode_of};
use crate::writer::{Reg, Writer};

const THREADS: u32 = 32;
/// More than some drivers let a loop make, so that they cut it and the launch is run again.
const LONG_TRIPS: u32 = 70_000;

/// Stores how far `to` is from `from`, in elements of `1 << shift` bytes. It traps if that does
/// not fit in `bits`, since the kernel that follows would then be wrong by its own fault.
const MEASURE: &str = "\
.visible .entry measure(.param .u64 from, .param .u64 to, .param .u64 out, .param .u32 shift, .param .u32 bits) {
  .reg .pred %p; .reg .b32 %r<2>; .reg .b64 %d<3>;
  ld.param.u64 %d0, [from]; ld.param.u64 %d1, [to]; ld.param.u32 %r0, [shift]; ld.param.u32 %r1, [bits];
  sub.s64 %d0, %d1, %d0; shr.s64 %d0, %d0, %r0;
  bfe.s64 %d1, %d0, 0, %r1; setp.ne.s64 %p, %d0, %d1; @%p trap;
  ld.param.u64 %d2, [out]; st.global.u64 [%d2], %d0;
  ret;
}
";

#[derive(Clone, Copy, PartialEq)]
enum Space {
    Global,
    Shared,
    Local,
    Param,
}

/// A word for each thread, in one space.
struct Cells {
    space: Space,
    /// The generic address of this thread's word.
    pointer: Reg,
    /// The space and address by which the word is read with no disguise, if there is a way.
    plain: Option<(&'static str, Reg)>,
    /// The host's model of the words.
    words: Vec<u32>,
    buffer: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum LongLoop {
    None,
    Before,
    After,
    /// The pointer is right only if the loop makes all its trips.
    Decides,
}

struct Kernel {
    w: Writer,
    mode: MemoryMode,
    heaps: usize,
    /// Buffers, and the words that they must end with.
    expected: Vec<(usize, Vec<u32>)>,
}

impl Kernel {
    /// Stores a register, which must hold these values in the threads.
    fn show(&mut self, value: Reg, expected: Vec<u32>) {
        let (buffer, base) = self.w.buffer(vec![0; THREADS as usize]);
        let slot = self.w.element(base, 4);
        emit!(self.w, "st.global.u32 [{slot}], {value};");
        self.expected.push((buffer, expected));
    }

    fn cells(&mut self, space: Space) -> Cells {
        let first = self.w.rng.u32(1..1 << 30);
        let mut words: Vec<u32> = (first..first + THREADS).collect();
        let w = &mut self.w;
        let (name, address) = match space {
            Space::Global => return self.global_cells(words),
            Space::Shared => {
                let tile = w.array("shared", 4 * THREADS);
                let base = def!(w, 64, "mov.u64 $, {tile};");
                ("shared", w.element(base, 4))
            }
            Space::Local => {
                let frame = w.array("local", 16);
                ("local", def!(w, 64, "mov.u64 $, {frame}; add.u64 $, $, 8;"))
            }
            Space::Param => {
                let table =
                    w.parameter(Arg::Struct(words[..4].iter().copied().map(Arg::U32).collect()));
                words = (0..THREADS).map(|thread| first + thread % 4).collect();
                let index = def!(w, 32, "and.b32 $, %thread, 3;");
                let base = def!(w, 64, "mov.u64 $, {table}; cvta.param.u64 $, $;");
                let pointer = def!(w, 64, "mad.wide.u32 $, {index}, 4, {base};");
                return Cells { space, pointer, plain: None, words, buffer: None };
            }
        };
        def!(w, 32, "add.u32 $, %thread, {first}; st.{name}.u32 [{address}], $;");
        let pointer = def!(w, 64, "cvta.{name}.u64 $, {address};");
        Cells { space, pointer, plain: Some((name, address)), words, buffer: None }
    }

    fn global_cells(&mut self, words: Vec<u32>) -> Cells {
        let buffer = self.w.hidden_buffer(words.clone());
        let own = self.w.rng.bool().then(|| self.w.argument(Arg::Buffer(buffer)));
        let base = match own {
            Some(own) if self.w.rng.bool() => own,
            None if self.w.one_in(4) => {
                let table = self.w.table_of(buffer);
                def!(self.w, 64, "ld.global.u64 $, [{table}];")
            }
            _ => self.by_stored_distance(buffer),
        };
        let plain = own.map(|own| ("global", self.w.element(own, 4)));
        let pointer = self.w.element(base, 4);
        Cells { space: Space::Global, pointer, plain, words, buffer: Some(buffer) }
    }

    /// A buffer's address, as that of another plus a distance that an earlier launch has stored.
    fn by_stored_distance(&mut self, target: usize) -> Reg {
        let w = &mut self.w;
        let shift = w.pick(&[0, 2, 3, 4]);
        // Heaps may lie 4 GB apart, and device addresses anywhere.
        let is_near = self.heaps == 1
            || self.mode == MemoryMode::Descriptor
                && (self.heaps as u64) << 32 <= 1 << (31 + shift);
        let bits = if is_near && w.rng.bool() { 32 } else { 64 };
        let (from, base) = w.buffer(vec![0; THREADS as usize]);
        let (stored, address) = w.buffer(vec![0; 2]);
        self.expected.push((from, vec![0; THREADS as usize]));
        if w.earlier.is_empty() {
            w.module += MEASURE;
        }
        let mut args = [from, target, stored].map(Arg::Buffer).to_vec();
        args.extend([shift, bits].map(Arg::U32));
        w.earlier.push(Launch { kernel: "measure".into(), grid: 1, block: 1, shared: 0, args });

        let base = if w.rng.bool() { base } else { def!(w, 64, "cvta.to.global.u64 $, {base};") };
        let distance = def!(w, bits, "ld.global.u{bits} $, [{address}];");
        if bits == 32 && w.rng.bool() {
            return def!(w, 64, "mad.wide.s32 $, {distance}, {}, {base};", 1 << shift);
        }
        def!(w, 64, "cvt.s64.s{bits} $, {distance}; shl.b64 $, $, {shift}; add.s64 $, {base}, $;")
    }

    /// One more disguise: a route that suits any value, or one that only suits a pointer.
    fn disguise(&mut self, pointer: Reg, decoy: Reg) -> Reg {
        let w = &mut self.w;
        match w.rng.u32(..12) {
            0 => def!(w, 64, "add.u64 $, {pointer}, 3; and.b64 $, $, -4;"),
            1 => {
                let (op, step) = w.pick(&[("min.u64", 64), ("max.u64", -64), ("max.s64", -4)]);
                def!(w, 64, "add.s64 $, {pointer}, {step}; {op} $, $, {pointer};")
            }
            2 => {
                let (_, base) = w.buffer(vec![0; 2]);
                let distance = def!(w, 64, "sub.s64 $, {pointer}, {base};");
                let routes = w.rng.u32(..2);
                let distance = w.disguise(distance, decoy, routes);
                def!(w, 64, "add.s64 $, {base}, {distance};")
            }
            _ => w.route(pointer, decoy),
        }
    }

    /// Runs a long loop, whose body gets the counter. It gives the difference between the loop's
    /// result and the right one, which is zero unless the loop is cut.
    fn long_loop(&mut self, body: impl FnOnce(&mut Writer, Reg)) -> Reg {
        let start = self.w.rng.u32(1..);
        let state = self.w.unknown(start);
        self.w.repeat(LONG_TRIPS, |w, trip| {
            def!(w, 32, "shr.u32 $, {state}, 7; mad.lo.u32 {state}, {state}, 3, $;");
            body(w, trip);
        });
        let end = (0..LONG_TRIPS).fold(start, |x, _| x.wrapping_mul(3).wrapping_add(x >> 7));
        self.show(state, vec![end; THREADS as usize]);
        def!(self.w, 32, "xor.b32 $, {state}, {end};")
    }

    /// The same pointer if a long loop runs to its end, and a wild or null one if it is cut.
    fn after_all_trips(&mut self, pointer: Reg) -> Reg {
        let is_last =
            |w: &mut Writer, trip| def!(w, 1, "setp.eq.u32 $, {trip}, {};", LONG_TRIPS - 1);
        match self.w.rng.u32(..3) {
            0 => {
                let error = self.long_loop(|_, _| {});
                def!(self.w, 64, "mad.wide.u32 $, {error}, 64, {pointer};")
            }
            1 => {
                let result = def!(self.w, 64, "mov.u64 $, 0;");
                self.long_loop(|w, trip| {
                    let last = is_last(w, trip);
                    emit!(w, "selp.b64 {result}, {pointer}, {result}, {last};");
                });
                result
            }
            _ => {
                let table = self.w.spare_words(2 * THREADS as usize);
                let slot = self.w.element(table, 8);
                self.long_loop(|w, trip| {
                    let last = is_last(w, trip);
                    emit!(w, "@{last} st.global.u64 [{slot}], {pointer};");
                });
                def!(self.w, 64, "ld.global.u64 $, [{slot}];")
            }
        }
    }

    /// Accesses the word of `cells[thread % cells.len()]`, and changes the model likewise.
    fn access(&mut self, mut pointer: Reg, cells: &mut [Cells]) {
        let has = |space| cells.iter().any(|cells| cells.space == space);
        let kinds = if has(Space::Param) {
            1
        } else if has(Space::Local) {
            3
        } else {
            4
        };
        let w = &mut self.w;
        let mut space = String::new();
        if let [Cells { plain: Some((name, _)), .. }] = cells
            && w.one_in(3)
        {
            pointer = def!(w, 64, "cvta.to.{name}.u64 $, {pointer};");
            space = format!(".{name}");
        }
        // The updates give another result if they are made twice, as a badly restored launch does.
        let (old, update): (_, fn(u32) -> u32) = match w.rng.u32(..kinds) {
            0 => (Some(def!(w, 32, "ld{space}.u32 $, [{pointer}];")), |old| old),
            1 => {
                emit!(w, "st{space}.u32 [{pointer}], 77;");
                (None, |_| 77)
            }
            2 => {
                let old = def!(w, 32, "ld{space}.u32 $, [{pointer}];");
                def!(w, 32, "mad.lo.u32 $, {old}, 3, 1; st{space}.u32 [{pointer}], $;");
                (Some(old), |old| 3 * old + 1)
            }
            _ => (Some(def!(w, 32, "atom{space}.add.u32 $, [{pointer}], 5;")), |old| old + 5),
        };
        let mut before = Vec::new();
        for thread in 0..THREADS as usize {
            let word = &mut cells[thread % cells.len()].words[thread];
            before.push(std::mem::replace(word, update(*word)));
        }
        if let Some(old) = old {
            self.show(old, before);
        }
    }

    fn write(&mut self) {
        use Space::*;
        let spaces = [Global, Global, Global, Shared, Shared, Local, Param];
        let (first, second) = (self.w.pick(&spaces), self.w.pick(&spaces));
        let mut cells = vec![self.cells(first)];
        let decoy = if self.w.one_in(4) {
            def!(self.w, 64, "mov.u64 $, 0;")
        } else {
            cells.push(self.cells(second));
            cells[1].pointer
        };
        let long = self.w.pick(&[
            LongLoop::None,
            LongLoop::None,
            LongLoop::Before,
            LongLoop::After,
            LongLoop::Decides,
        ]);
        if long == LongLoop::Before {
            self.long_loop(|_, _| {});
        }
        let mut pointer = cells[0].pointer;
        for _ in 0..self.w.rng.u32(..=3) {
            pointer = self.disguise(pointer, decoy);
        }
        let reached = self.w.rng.usize(1..=cells.len());
        if reached == 2 {
            let low = def!(self.w, 32, "and.b32 $, %thread, 1;");
            let is_even = def!(self.w, 1, "setp.eq.u32 $, {low}, 0;");
            pointer = def!(self.w, 64, "selp.b64 $, {pointer}, {decoy}, {is_even};");
        }
        if long == LongLoop::Decides {
            pointer = self.after_all_trips(pointer);
        }
        self.access(pointer, &mut cells[..reached]);
        if long == LongLoop::After {
            self.long_loop(|_, _| {});
        }
        for Cells { plain, words, buffer, .. } in cells {
            if let Some((space, address)) = plain {
                let word = def!(self.w, 32, "ld.{space}.u32 $, [{address}];");
                self.show(word, words.clone());
            }
            self.expected.extend(buffer.map(|buffer| (buffer, words)));
        }
    }
}

fn check(seed: u64, heaps: usize, run: impl Fn(&Case, MemoryMode) -> Memory) {
    let mode = mode_of(seed);
    let mut kernel = Kernel { w: Writer::new(seed), mode, heaps, expected: Vec::new() };
    kernel.write();
    let case = kernel.w.finish(1, THREADS);
    let memory = run(&case, mode);
    for (buffer, words) in &kernel.expected {
        case.expect(&memory, *buffer, words);
    }
}

#[test]
fn a_disguised_pointer_reaches_its_memory() {
    for seed in seeds(66) {
        check(seed, 1, Case::run_apart);
    }
}

#[test]
fn a_disguised_pointer_reaches_another_heap() {
    for seed in seeds(32) {
        let heaps = [2, 4, 6, 3][seed as usize % 4];
        check(seed, heaps, |case, mode| {
            if mode == MemoryMode::Address {
                // A wrong device address would kill every test, so another process goes first.
                case.run_apart(mode);
            }
            case.run_here(mode, heaps).0
        });
    }
}
