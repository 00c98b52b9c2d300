//! Random kernels of particular kinds. Each generator works out its own result as it writes the code.

/// Adds a line of code.
macro_rules! emit {
    ($p:expr, $($line:tt)*) => {{
        let line = format!($($line)*);
        $p.code += &line;
        $p.code.push('\n');
    }};
}

/// Adds a line of code in which `$` stands for a new register, and gives that.
macro_rules! def {
    ($p:expr, $($line:tt)*) => {{
        let (line, register) = (format!($($line)*), $p.register());
        emit!($p, "{}", line.replace('$', &register));
        register
    }};
}

mod products;
mod roles;
mod unrolled;

use fastrand::Rng;

/// A kernel `k(data)` for one block, with its buffer before and after the launch.
pub struct Program {
    /// Threads in the block.
    pub threads: usize,
    /// Rows of one word for each thread.
    pub data: Vec<u32>,
    expected: Vec<u32>,
    code: String,
    registers: usize,
    rng: Rng,
}

impl Program {
    fn new(seed: u64, threads: &[usize]) -> Self {
        let mut rng = Rng::with_seed(seed);
        let threads = threads[rng.usize(..threads.len())];
        Self { threads, data: vec![], expected: vec![], code: String::new(), registers: 0, rng }
    }

    fn register(&mut self) -> String {
        self.registers += 1;
        format!("%r{}", self.registers)
    }

    fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    /// Adds a row to the buffer, and gives its number.
    fn add_row(&mut self, words: &[u32]) -> usize {
        self.data.extend(words);
        self.expected.extend(words);
        self.data.len() / self.threads - 1
    }

    /// The operand for the thread's word of a row.
    fn at(&self, row: usize) -> String {
        format!("[%own+{}]", 4 * row * self.threads)
    }

    fn load(&mut self, words: &[u32]) -> String {
        let row = self.add_row(words);
        def!(self, "ld.global.b32 $, {};", self.at(row))
    }

    /// Stores a register that must hold these words.
    fn store(&mut self, register: &str, words: &[u32]) {
        let row = self.add_row(&vec![0; self.threads]);
        self.expected[row * self.threads..].copy_from_slice(words);
        emit!(self, "st.global.b32 {}, {register};", self.at(row));
    }

    /// The module's text.
    pub fn ptx(&self) -> String {
        format!(
            ".version 8.0\n.target sm_90\n.address_size 64\n.entry k(.param .u64 data) {{\n\
             .reg .pred %p; .reg .b32 %thread, %r<{}>; .reg .b64 %own;\n\
             mov.u32 %thread, %tid.x; ld.param.u64 %own, [data]; mad.wide.u32 %own, %thread, 4, %own;\n\
             {}}}\n",
            self.registers + 1,
            self.code
        )
    }

    /// Takes the buffer after the launch.
    ///
    /// # Panics
    /// If there is none, or it differs from the host's result.
    pub fn check(&self, about: &str, outcome: Result<Vec<u32>, String>) {
        let wrong = |got: Vec<u32>| {
            let word = (0..self.expected.len()).find(|&word| got[word] != self.expected[word])?;
            Some(format!("row {} of thread {} is wrong", word / self.threads, word % self.threads))
        };
        if let Some(message) = outcome.map_or_else(Some, wrong) {
            panic!("{}\n{about}, {} threads: {message}", self.ptx(), self.threads);
        }
    }
}
