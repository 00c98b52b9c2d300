//! Writes a kernel `k` line by line, and gathers the buffers and arguments that it needs.

use std::fmt;

use fastrand::Rng;

use crate::case::{Arg, Buffer, Case, Launch};

/// Adds a formatted line to the kernel.
macro_rules! emit {
    ($w:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $w.line(&text)
    }};
}

/// Adds a formatted line in which `$` stands for a new register of so many bits, and gives that.
macro_rules! def {
    ($w:expr, $bits:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $w.define($bits, &text)
    }};
}

/// Threads in the largest block that has spare memory for each.
pub const MOST_THREADS: u32 = 64;

/// A register. A predicate has one bit.
#[derive(Clone, Copy)]
pub struct Reg {
    pub bits: u32,
    number: usize,
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let class = match self.bits {
            1 => "p",
            32 => "r",
            _ => "d",
        };
        write!(f, "%{class}{}", self.number)
    }
}

/// A kernel in the making. Its code finds `%tid.x` in `%thread`, and `%ctaid.x` in `%block`.
pub struct Writer {
    pub rng: Rng,
    pub buffers: Vec<Buffer>,
    /// Launches that come before the kernel's.
    pub earlier: Vec<Launch>,
    /// What stands before the kernel: variables, functions and other kernels.
    pub module: String,
    /// Whether all 32 lanes run the code that is being written. If not, each lane is on its own.
    pub whole_warp: bool,
    /// Whether values are moved as floats, where an instruction has the choice.
    pub floats: bool,
    seed: u64,
    names: usize,
    parameters: Vec<String>,
    args: Vec<Arg>,
    prologue: String,
    body: String,
    one: Option<Reg>,
    spare: Option<(usize, Reg)>,
}

impl Writer {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            buffers: Vec::new(),
            earlier: Vec::new(),
            module: String::new(),
            whole_warp: true,
            floats: false,
            seed,
            names: 0,
            parameters: Vec::new(),
            args: Vec::new(),
            prologue: String::new(),
            body: String::new(),
            one: None,
            spare: None,
        }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    /// A new name for a label, a variable or a function.
    pub fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    pub fn reg(&mut self, bits: u32) -> Reg {
        self.names += 1;
        Reg { bits, number: self.names }
    }

    pub fn line(&mut self, text: &str) {
        self.body += &format!("  {text}\n");
    }

    pub fn define(&mut self, bits: u32, text: &str) -> Reg {
        let reg = self.reg(bits);
        self.line(&text.replace('$', &reg.to_string()));
        reg
    }

    /// Adds a parameter, and gives its name.
    pub fn parameter(&mut self, arg: Arg) -> String {
        let name = self.name("arg");
        self.parameters.push(match arg {
            Arg::Struct(_) => format!(".param .align 8 .b8 {name}[{}]", arg.bytes()),
            _ => format!(".param .u{} {name}", 8 * arg.bytes()),
        });
        self.args.push(arg);
        name
    }

    /// Adds a scalar or pointer parameter, which the kernel loads at its start.
    pub fn argument(&mut self, arg: Arg) -> Reg {
        let reg = self.reg(8 * arg.bytes());
        let name = self.parameter(arg);
        self.prologue += &format!("  ld.param.u{} {reg}, [{name}];\n", reg.bits);
        reg
    }

    /// Adds a buffer that is no argument, and gives its number.
    pub fn hidden_buffer(&mut self, words: Vec<u32>) -> usize {
        self.buffers.push(Buffer { words, pointers: Vec::new() });
        self.buffers.len() - 1
    }

    /// Adds a buffer as an argument, and gives its number and address.
    pub fn buffer(&mut self, words: Vec<u32>) -> (usize, Reg) {
        let number = self.hidden_buffer(words);
        (number, self.argument(Arg::Buffer(number)))
    }

    /// Adds a buffer that holds a pointer to another, and gives its address.
    pub fn table_of(&mut self, target: usize) -> Reg {
        let (table, address) = self.buffer(vec![0; 2]);
        self.buffers[table].pointers.push((0, target));
        address
    }

    /// The address of so many new, zeroed words in a buffer that nobody checks.
    pub fn spare_words(&mut self, count: usize) -> Reg {
        let (number, base) = self.spare.unwrap_or_else(|| self.buffer(Vec::new()));
        self.spare = Some((number, base));
        let start = self.buffers[number].words.len();
        self.buffers[number].words.resize(start + count, 0);
        def!(self, 64, "add.u64 $, {base}, {};", 4 * start)
    }

    /// Stores a word where it does no harm, which keeps a compiler from dropping the code around it.
    pub fn spare_store(&mut self, word: Reg) {
        let base = self.spare_words(MOST_THREADS as usize);
        let slot = self.element(base, 4);
        emit!(self, "st.global.u32 [{slot}], {word};");
    }

    /// Declares an array in `shared` or `local` memory, and gives its name.
    pub fn array(&mut self, space: &str, bytes: u32) -> String {
        let name = self.name(space);
        self.prologue += &format!("  .{space} .align 16 .b8 {name}[{bytes}];\n");
        name
    }

    /// The address of this thread's element of an array.
    pub fn element(&mut self, base: Reg, bytes: u32) -> Reg {
        def!(self, 64, "mad.wide.u32 $, %thread, {bytes}, {base};")
    }

    /// A word that no compiler can know.
    pub fn unknown(&mut self, value: u32) -> Reg {
        let one = self.one.unwrap_or_else(|| self.argument(Arg::U32(1)));
        self.one = Some(one);
        def!(self, 32, "xor.b32 $, {one}, {};", value ^ 1)
    }

    /// A word as an operand, which a compiler may or may not know.
    pub fn maybe_known(&mut self, value: u32) -> String {
        if self.rng.bool() { value.to_string() } else { self.unknown(value).to_string() }
    }

    /// A predicate that holds, for a reason that a compiler may or may not see.
    pub fn truth(&mut self) -> Reg {
        let limit = self.maybe_known(1024);
        match self.rng.bool() {
            true => def!(self, 1, "setp.lt.u32 $, %thread, {limit};"),
            false => def!(self, 1, "setp.ne.u32 $, {limit}, 0;"),
        }
    }

    /// A loop of at least one trip. The body gets the counter, which starts from 0.
    pub fn repeat(&mut self, trips: u32, body: impl FnOnce(&mut Self, Reg)) {
        let (limit, top) = (self.maybe_known(trips), self.name("again"));
        let counter = def!(self, 32, "mov.u32 $, 0;");
        emit!(self, "{top}:");
        body(self, counter);
        emit!(self, "add.u32 {counter}, {counter}, 1;");
        def!(self, 1, "setp.lt.u32 $, {counter}, {limit}; @$ bra {top};");
    }

    /// Loops of these trips, each inside the one before.
    pub fn nest(&mut self, trips: &[u32], body: &mut dyn FnMut(&mut Self)) {
        match trips.split_first() {
            Some((&outer, inner)) => self.repeat(outer, |w, _| w.nest(inner, body)),
            None => body(self),
        }
    }

    /// Trips for one to three short loops.
    pub fn short_trips(&mut self) -> Vec<u32> {
        (0..self.rng.u32(1..=3)).map(|_| self.rng.u32(2..=3)).collect()
    }

    /// Ends the kernel, and launches it with so many blocks and threads.
    pub fn finish(mut self, grid: u32, block: u32) -> Case {
        let count = self.names + 1;
        let ptx = format!(
            ".version 8.4\n.target sm_90\n.address_size 64\n{}.visible .entry k({}) {{\n  \
             .reg .pred %p<{count}>; .reg .b32 %r<{count}>, %thread, %block; .reg .b64 %d<{count}>;\n  \
             mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x;\n{}{}  ret;\n}}\n",
            self.module,
            self.parameters.join(", "),
            self.prologue,
            self.body
        );
        self.earlier.push(Launch { kernel: "k".into(), grid, block, shared: 0, args: self.args });
        Case { seed: self.seed, ptx, buffers: self.buffers, launches: self.earlier }
    }
}
