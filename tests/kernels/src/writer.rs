//! The state of a kernel that is being made up, and the parts that every function has.

use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;

use crate::code::{Action, Arg, Class, Guard, Label, Level, REGISTERS, Reg, Step};
use crate::host::{self, Thread};
use crate::{Kernel, SLICE_BYTES};

/// Bytes of each space that a thread has for itself.
pub(crate) const AREA_BYTES: u64 = 32;
pub(crate) const TABLE_BYTES: u64 = 256;

/// Registers 0 to 5 of each class hold data, two for each [`Level`].
const DATA_REGISTERS: usize = 6;
/// Sums up what a thread has seen, so that a value counts even if it is overwritten.
pub(crate) const HASH: Reg = Reg(Class::Word, 6);
/// Counts down at each backward branch, which is taken only while it is positive.
pub(crate) const FUEL: Reg = Reg(Class::Word, 7);
pub(crate) const THREAD: Reg = Reg(Class::Word, 8);
pub(crate) const LANE: Reg = Reg(Class::Word, 9);
/// How many more calls may nest.
pub(crate) const DEPTH: Reg = Reg(Class::Word, 10);
/// The lanes that entered the function together.
pub(crate) const MASK: Reg = Reg(Class::Word, 11);
/// Temporaries, which live within one statement.
pub(crate) const WORDS: [Reg; 3] =
    [Reg(Class::Word, 12), Reg(Class::Word, 13), Reg(Class::Word, 14)];
pub(crate) const TRUTHS: [Reg; 2] = [Reg(Class::Truth, 6), Reg(Class::Truth, 7)];
pub(crate) const ADDRESSES: [Reg; 2] = [Reg(Class::Address, 6), Reg(Class::Address, 7)];
const FIRST_FRESH: usize = 15;

/// The thread's areas, the table, and a generic pointer to any of the areas.
pub(crate) const GLOBAL: Reg = Reg(Class::Address, 0);
pub(crate) const SHARED: Reg = Reg(Class::Address, 1);
pub(crate) const LOCAL: Reg = Reg(Class::Address, 2);
pub(crate) const TABLE: Reg = Reg(Class::Address, 3);
pub(crate) const POINTER: Reg = Reg(Class::Address, 4);

/// What a callee gets, in registers of the same names, and what it gives back.
pub(crate) const PASSED: [Reg; 12] = [
    Reg(Class::Word, 0),
    Reg(Class::Word, 2),
    Reg(Class::Double, 4),
    HASH,
    THREAD,
    LANE,
    DEPTH,
    MASK,
    GLOBAL,
    SHARED,
    TABLE,
    POINTER,
];
pub(crate) const RETURNED: [Reg; 2] = [Reg(Class::Double, 4), HASH];

/// Stands where a line can be put to rule out the cheaper schemes.
pub(crate) const FORCING_LINE: &str = "// any scheme";

pub(crate) struct Writer {
    pub(crate) rng: Rng,
    pub(crate) kernel: Kernel,
    /// The function that is being written.
    pub(crate) function: usize,
    /// The guard of the steps that follow.
    pub(crate) guard: Guard,
    pub(crate) uses_memory: bool,
    /// Bytes that each thread has in the exchange buffer.
    pub(crate) exchange_bytes: u64,
    labels: usize,
    fresh: usize,
}

impl Writer {
    pub(crate) fn new(mut rng: Rng, block: [u32; 3]) -> Self {
        let mut noise = |bytes: usize| (0..bytes).map(|_| rng.u8(..)).collect::<Vec<u8>>();
        let blocks = 2;
        let kernel = Kernel {
            table: noise(TABLE_BYTES as usize),
            data: noise((blocks * block.iter().product::<u32>()) as usize * SLICE_BYTES),
            block,
            blocks,
            address_bits: if rng.u8(..6) == 0 { 32 } else { 64 },
            functions: vec![Vec::new()],
            optional: Vec::new(),
        };
        let (uses_memory, exchange_bytes) = (rng.u8(..3) > 0, 1 << rng.u8(..4));
        Self {
            rng,
            kernel,
            function: 0,
            guard: None,
            uses_memory,
            exchange_bytes,
            labels: 0,
            fresh: FIRST_FRESH,
        }
    }

    pub(crate) fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    pub(crate) fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    pub(crate) fn level(&mut self) -> Level {
        self.pick(&[Level::Block, Level::Warp, Level::Thread])
    }

    /// A data register of exactly this level.
    pub(crate) fn target(&mut self, class: Class, level: Level) -> Reg {
        Reg(class, 2 * level as usize + self.rng.usize(..2))
    }

    /// A data register on which at least the threads of `level` agree.
    pub(crate) fn source(&mut self, class: Class, level: Level) -> Reg {
        match self.one_in(3) {
            true => Reg(class, self.rng.usize(..2 * level as usize + 2)),
            false => self.target(class, level),
        }
    }

    /// A word register that nothing else uses.
    pub(crate) fn fresh(&mut self) -> Reg {
        self.fresh += 1;
        assert!(self.fresh <= REGISTERS);
        Reg(Class::Word, self.fresh - 1)
    }

    pub(crate) fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    pub(crate) fn push(&mut self, text: String, action: Action) {
        self.kernel.functions[self.function].push(Step { text, guard: self.guard, action });
    }

    pub(crate) fn place(&mut self, label: Label) {
        self.push(format!("{label}:"), Action::Label(label));
    }

    pub(crate) fn jump(&mut self, guard: Guard, label: Label) {
        self.guarded(guard, |w| {
            w.push(format!("bra {label};"), Action::Jump(0.into(), vec![label]))
        });
    }

    pub(crate) fn guarded(&mut self, guard: Guard, write: impl FnOnce(&mut Self)) {
        self.guard = guard;
        write(self);
        self.guard = None;
    }

    pub(crate) fn compute(&mut self, text: String, compute: impl Fn(&mut Thread) + 'static) {
        self.push(text, Action::Compute(Rc::new(compute)));
    }

    /// An instruction with one result. `.ptr` in its name stands for a pointer's unsigned type.
    pub(crate) fn op<const N: usize>(
        &mut self,
        name: &str,
        result: Reg,
        args: [Arg; N],
        meaning: impl Fn([u64; N]) -> u64 + 'static,
    ) {
        let name = name.replace(".ptr", &format!(".u{}", self.kernel.address_bits));
        let text = format!("{name} {result}, {};", args.map(|arg| arg.to_string()).join(", "));
        self.compute(text, move |t| t.set(result, meaning(args.map(|arg| t.get(arg)))));
    }

    /// An instruction that reads something other than a register.
    pub(crate) fn read(
        &mut self,
        name: &str,
        result: Reg,
        from: &str,
        value: impl Fn(&Thread) -> u64 + 'static,
    ) {
        let name = name.replace(".ptr", &format!(".u{}", self.kernel.address_bits));
        self.compute(format!("{name} {result}, {from};"), move |t| t.set(result, value(t)));
    }

    pub(crate) fn copy(&mut self, result: Reg, from: impl Into<Arg>) {
        let name = ["mov.pred", "mov.b32", "mov.b64", "mov.ptr"][result.0 as usize];
        self.op(name, result, [from.into()], |[a]| a);
    }

    pub(crate) fn add(&mut self, result: Reg, a: Reg, b: impl Into<Arg>) {
        let name = if result.0 == Class::Address { "add.ptr" } else { "add.s32" };
        self.op(name, result, [a.into(), b.into()], |[a, b]| a.wrapping_add(b));
    }

    pub(crate) fn and(&mut self, result: Reg, a: Reg, b: impl Into<Arg>) {
        self.op("and.b32", result, [a.into(), b.into()], |[a, b]| a & b);
    }

    pub(crate) fn less(&mut self, result: Reg, a: impl Into<Arg>, b: impl Into<Arg>) {
        self.op("setp.lt.s32", result, [a.into(), b.into()], |[a, b]| {
            u64::from((a as i32) < b as i32)
        });
    }

    pub(crate) fn select(&mut self, result: Reg, truth: Reg, yes: Arg, no: Arg) {
        let name = ["", "selp.b32", "selp.b64", "selp.ptr"][result.0 as usize];
        self.op(name, result, [yes, no, truth.into()], |[a, b, c]| if c == 1 { a } else { b });
    }

    /// `result = base + index * stride`, for a signed index.
    pub(crate) fn element(&mut self, result: Reg, base: Reg, index: Reg, stride: u64) {
        let name = if self.kernel.address_bits == 64 { "mad.wide.s32" } else { "mad.lo.s32" };
        let args = [index.into(), stride.into(), base.into()];
        self.op(name, result, args, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c));
    }

    /// Mixes a data register into [`HASH`].
    pub(crate) fn observe(&mut self, reg: Reg) {
        let [low, high, _] = WORDS;
        let words = match reg.0 {
            Class::Truth => {
                self.select(low, reg, 5.into(), 3.into());
                vec![low]
            }
            Class::Double => {
                self.compute(format!("mov.b64 {{{low}, {high}}}, {reg};"), move |t| {
                    t.set(low, t.get(reg));
                    t.set(high, t.get(reg) >> 32);
                });
                vec![low, high]
            }
            _ => vec![reg],
        };
        for word in words {
            self.op(
                "mad.lo.u32",
                HASH,
                [HASH.into(), 1_000_003.into(), word.into()],
                |[a, b, c]| a * b + c,
            );
        }
    }

    /// Writes steps that the kernel stays valid without.
    pub(crate) fn optional(&mut self, write: impl FnOnce(&mut Self)) {
        let start = self.kernel.functions[self.function].len();
        write(self);
        let steps: Range<usize> = start..self.kernel.functions[self.function].len();
        self.kernel.optional.push((self.function, steps));
    }

    pub(crate) fn start_kernel(&mut self) {
        let [x, y, _] = self.kernel.block.map(|extent| extent as usize);
        let ([index, a, b], threads) = (WORDS, self.kernel.threads() as u64);
        self.read("mov.u32", THREAD, "%tid.x", move |t| (t.index % x) as u64);
        if x as u64 != threads {
            self.read("mov.u32", a, "%tid.y", move |t| (t.index / x % y) as u64);
            self.read("mov.u32", b, "%tid.z", move |t| (t.index / x / y) as u64);
            for (coordinate, stride) in [(a, x), (b, x * y)] {
                let args = [coordinate.into(), (stride as u64).into(), THREAD.into()];
                self.op("mad.lo.u32", THREAD, args, |[a, b, c]| a * b + c);
            }
        }
        self.read("mov.u32", LANE, "%laneid", |t| t.index as u64 % 32);
        let [by_block, by_warp] = [PASSED[0], PASSED[1]];
        self.read("mov.u32", by_block, "%ctaid.x", |t| t.block as u64);
        self.op("shr.u32", by_warp, [THREAD.into(), 5.into()], |[a, b]| a >> b);
        self.op(
            "mad.lo.u32",
            index,
            [by_block.into(), threads.into(), THREAD.into()],
            |[a, b, c]| a * b + c,
        );
        for (pointer, name, address) in
            [(GLOBAL, "[data]", host::DATA), (TABLE, "[table]", host::TABLE)]
        {
            self.read("ld.param.ptr", pointer, name, move |_| address);
            self.op("cvta.to.global.ptr", pointer, [pointer.into()], |[a]| a);
        }
        self.element(GLOBAL, GLOBAL, index, SLICE_BYTES as u64);
        self.read("mov.ptr", SHARED, "areas", |_| host::SHARED);
        self.element(SHARED, SHARED, THREAD, AREA_BYTES);
        self.op("cvta.global.ptr", POINTER, [GLOBAL.into()], |[a]| a);
        self.load("global", GLOBAL, 0, "u32", &[HASH]);
        self.load("global", GLOBAL, 8, "u64", &[PASSED[2]]);
        self.copy(DEPTH, 2);
        self.copy(MASK, u64::MAX);
        self.compute(FORCING_LINE.into(), |_| {});
        self.start_function();
        if self.uses_memory {
            self.fill_area("shared", SHARED);
        }
    }

    /// Gives a value to each register that the caller did not pass.
    pub(crate) fn start_function(&mut self) {
        let fuel = self.rng.u64(3..12);
        self.copy(FUEL, fuel);
        for index in 0..DATA_REGISTERS {
            let seed = [PASSED[0], PASSED[1], self.pick(&[THREAD, LANE, HASH])][index / 2];
            let [truth, word, double] =
                [Class::Truth, Class::Word, Class::Double].map(|class| Reg(class, index));
            let [factor, term] =
                [self.rng.u32(..), self.rng.u32(..)].map(|number| Arg::Number(number.into()));
            if index == 4 {
                self.copy(word, seed);
            } else if !PASSED.contains(&word) {
                self.op("mad.lo.u32", word, [seed.into(), factor, term], |[a, b, c]| a * b + c);
            }
            if !PASSED.contains(&double) {
                self.op("mul.wide.u32", double, [word.into(), factor], |[a, b]| a * b);
            }
            self.less(truth, word, 1);
        }
        if self.uses_memory {
            self.read("mov.ptr", LOCAL, "frame", |t| t.local());
            self.fill_area("local", LOCAL);
        }
    }

    fn fill_area(&mut self, space: &str, base: Reg) {
        for offset in (0..AREA_BYTES).step_by(16) {
            let values = [(); 2].map(|()| self.source(Class::Double, Level::Thread));
            self.store(space, base, offset, "u64", &values);
        }
    }

    /// Makes every register count, and returns.
    pub(crate) fn end_function(&mut self) {
        for class in [Class::Truth, Class::Word, Class::Double] {
            for index in 0..DATA_REGISTERS {
                if self.one_in(2) {
                    self.optional(|w| w.observe(Reg(class, index)));
                }
            }
        }
        self.leave(None, Action::Return);
    }

    /// Returns or exits, with what the thread has seen stored if it is its end.
    pub(crate) fn leave(&mut self, guard: Guard, how: Action) {
        let is_return = matches!(how, Action::Return);
        self.guarded(guard, |w| {
            if is_return && w.function > 0 {
                for (reg, ty, offset) in [(RETURNED[0], "b64", 0), (RETURNED[1], "b32", 8)] {
                    w.compute(format!("st.param.{ty} [result+{offset}], {reg};"), |_| {});
                }
            } else {
                w.store("global", GLOBAL, AREA_BYTES, "u32", &[HASH]);
            }
            w.push(if is_return { "ret;" } else { "exit;" }.into(), how);
        });
    }

    /// Writes another function, and gives its number.
    pub(crate) fn callee(&mut self, body: impl FnOnce(&mut Self)) -> usize {
        let callee = self.kernel.functions.len();
        self.kernel.functions.push(Vec::new());
        let caller = std::mem::replace(&mut self.function, callee);
        for (number, reg) in PASSED.into_iter().enumerate() {
            self.compute(
                format!("ld.param.b{} {reg}, [in{number}];", self.kernel.bits(reg)),
                |_| {},
            );
        }
        self.add(DEPTH, DEPTH, u64::MAX);
        self.start_function();
        body(self);
        self.end_function();
        self.function = caller;
        callee
    }

    /// Calls the function of this number, or the one that this register points to.
    pub(crate) fn call(&mut self, callee: Arg) {
        let mut text = String::from("{\n");
        for (number, reg) in PASSED.into_iter().enumerate() {
            let bits = self.kernel.bits(reg);
            text += &format!(
                "    .param .b{bits} out{number}; st.param.b{bits} [out{number}], {reg};\n"
            );
        }
        let list =
            Vec::from_iter((0..PASSED.len()).map(|number| format!("out{number}"))).join(", ");
        text += "    .param .align 8 .b8 back[16];\n";
        text += &match callee {
            Arg::Number(number) => format!("    call (back), f{number}, ({list});\n"),
            Arg::Reg(pointer) => format!(
                "    any: .callprototype {};\n    call (back), {pointer}, ({list}), any;\n",
                self.kernel.signature("_")
            ),
        };
        let [double, word] = RETURNED;
        text += &format!("    ld.param.b64 {double}, [back]; ld.param.b32 {word}, [back+8];\n  }}");
        self.push(text, Action::Call(callee));
    }
}
