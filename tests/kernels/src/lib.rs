//! Makes up PTX kernels from a seed, and computes on the host what they must give.
//!
//! It shares no code with the translator. Every kernel is valid by the ISA, ends, and has one
//! right result whatever the order of its threads.

mod arithmetic;
mod code;
mod collectives;
mod graph;
mod host;
mod memory;
mod programs;
mod structured;
mod writer;

use std::fmt::Write;
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;

use crate::code::{Action, Class, Level, REGISTERS, Reg, Step};
use crate::graph::Style;
pub use crate::programs::Program;
use crate::structured::Structured;
use crate::writer::{AREA_BYTES, FORCING_LINE, PASSED, Writer};

/// Bytes of the data buffer for each thread.
const SLICE_BYTES: usize = 48;

/// A kernel `k(data, table)`, with its launch and the bytes of both buffers.
#[derive(Clone)]
pub struct Kernel {
    /// Threads in a block.
    pub block: [u32; 3],
    /// Blocks in the grid.
    pub blocks: u32,
    /// The first argument, which the kernel changes.
    pub data: Vec<u8>,
    /// The second, which it only reads.
    pub table: Vec<u8>,
    /// Bits in a pointer.
    pub address_bits: u32,
    /// The kernel, then its callees.
    functions: Vec<Vec<Step>>,
    /// Runs of steps, in a function, that can be left out.
    optional: Vec<(usize, Range<usize>)>,
}

/// Lines for a kernel's start that leave its result as it is, but rule out the cheaper schemes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Forcing {
    /// None.
    Nothing,
    /// An exit that some threads might take, and none does.
    Exit,
    /// A barrier whose number is not a constant.
    NamedBarrier,
    /// An arrival at a barrier that never completes. Warps that stay together are then scheduled whole.
    Arrival,
    /// A wait for another block, which is over at once. It makes a kernel resumable.
    Wait,
}

impl Forcing {
    fn lines(self) -> &'static str {
        match self {
            Forcing::Nothing => "",
            Forcing::Exit => "ld.global.u32 %r12, [%a0+36]; setp.eq.u32 %p6, %r12, 0; @%p6 exit;",
            Forcing::NamedBarrier => "and.b32 %r12, %r0, 1; bar.sync %r12;",
            Forcing::Arrival => "barrier.arrive 15, 1024;",
            Forcing::Wait => {
                "wait: ld.volatile.global.u32 %r12, [%a0+36]; setp.eq.u32 %p6, %r12, 0; @%p6 bra wait;"
            }
        }
    }
}

impl Kernel {
    /// A kernel of random control flow, whose threads never meet.
    pub fn with_branches(seed: u64) -> Self {
        Self::write(seed, &[[40, 1, 1], [64, 1, 1], [7, 3, 1]], |w| {
            if w.one_in(8) {
                let depth = w.pick(&[6, 12, 30, 100]);
                return w.nest(depth);
            }
            let blocks = w.rng.usize(4..24);
            w.graph(blocks, Style { collective: None, narrowest: Level::Thread });
        })
    }

    /// A kernel that mixes control flow with barriers and warp instructions.
    pub fn with_collectives(seed: u64) -> Self {
        let blocks = [
            [32, 1, 1],
            [64, 1, 1],
            [64, 1, 1],
            [96, 1, 1],
            [128, 1, 1],
            [8, 4, 2],
            [20, 1, 1],
            [48, 1, 1],
            [25, 3, 1],
        ];
        Self::write(seed, &blocks, |w| {
            w.uses_memory &= w.rng.bool();
            // For those who read the word of a thread that has exited.
            w.post();
            if !w.one_in(3) {
                return Structured::write(w);
            }
            let kind = if w.rng.bool() { w.barrier_kind() } else { w.warp_kind() };
            let (blocks, narrowest) = (w.rng.usize(3..12), w.level());
            w.graph(blocks, Style { collective: Some(kind), narrowest });
        })
    }

    fn write(seed: u64, blocks: &[[u32; 3]], body: impl FnOnce(&mut Writer)) -> Self {
        let mut rng = Rng::with_seed(seed);
        let block = blocks[rng.usize(..blocks.len())];
        let mut w = Writer::new(rng, block);
        // The word that a forcing line reads is never zero.
        w.kernel.data.chunks_mut(SLICE_BYTES).for_each(|slice| slice[36] |= 1);
        w.start_kernel();
        body(&mut w);
        w.end_function();
        w.kernel
    }

    fn threads(&self) -> usize {
        self.block.iter().product::<u32>() as usize
    }

    fn bits(&self, reg: Reg) -> u32 {
        match reg.0 {
            Class::Address => self.address_bits,
            Class::Double => 64,
            _ => 32,
        }
    }

    fn signature(&self, name: &str) -> String {
        let parameter = |(number, reg)| format!(".param .b{} in{number}", self.bits(reg));
        let parameters: Vec<String> = PASSED.into_iter().enumerate().map(parameter).collect();
        format!("(.param .align 8 .b8 result[16]) {name} ({})", parameters.join(", "))
    }

    /// The module's text.
    pub fn ptx(&self, forcing: Forcing) -> String {
        let (bits, threads) = (self.address_bits, self.threads() as u64);
        let mut text = format!(
            ".version 8.0\n.target sm_90\n.address_size {bits}\n\
             .shared .align 16 .b8 areas[{}];\n.shared .align 8 .b8 exchange[{}];\n",
            threads * AREA_BYTES,
            threads * 8
        );
        let head = |number| match number {
            0 => format!(".entry k(.param .u{bits} data, .param .u{bits} table)"),
            _ => format!(".func {}", self.signature(&format!("f{number}"))),
        };
        (1..self.functions.len()).for_each(|number| text += &format!("{};\n", head(number)));
        for (number, steps) in self.functions.iter().enumerate() {
            let _ = writeln!(
                text,
                "{} {{\n  .reg .pred %p<8>; .reg .b32 %r<{REGISTERS}>; .reg .b64 %d<6>; .reg .b{bits} %a<8>;\n  \
                 .local .align 16 .b8 frame[{AREA_BYTES}];",
                head(number)
            );
            for step in steps.iter().filter(|step| !step.text.is_empty()) {
                let guard = step
                    .guard
                    .map(|(reg, truth)| format!("@{}{reg} ", if truth { "" } else { "!" }));
                let _ = writeln!(text, "  {}{}", guard.unwrap_or_default(), step.text);
            }
            text += "}\n";
        }
        text.replace(FORCING_LINE, forcing.lines())
    }

    /// The data buffer after the launch.
    pub fn expected(&self) -> Vec<u8> {
        host::evaluate(self)
    }

    /// Runs a kernel by `run`, which gives the data buffer after it.
    ///
    /// # Panics
    /// If that fails or differs from the host's result, with the least of the kernel that still does.
    pub fn check(
        &self,
        about: &str,
        forcing: Forcing,
        mut run: impl FnMut(&Self, &str) -> Result<Vec<u8>, String>,
    ) {
        let mut failure = |kernel: &Self| match run(kernel, &kernel.ptx(forcing)) {
            Ok(got) => {
                let expected = kernel.expected();
                let byte = (0..expected.len()).find(|&byte| got[byte] != expected[byte])?;
                Some(format!(
                    "byte {} of thread {} is wrong",
                    byte % SLICE_BYTES,
                    byte / SLICE_BYTES
                ))
            }
            Err(error) => Some(error),
        };
        let Some(mut message) = failure(self) else { return };
        eprintln!("{about}: {message}; cutting it down");
        let mut least = self.clone();
        // An outer run comes after those inside it.
        for (function, steps) in self.optional.iter().rev() {
            if least.functions[*function][steps.clone()].iter().all(|step| step.text.is_empty()) {
                continue;
            }
            let mut smaller = least.clone();
            let nothing =
                Step { text: String::new(), guard: None, action: Action::Compute(Rc::new(|_| {})) };
            smaller.functions[*function][steps.clone()].fill(nothing);
            if let Some(still) = failure(&smaller) {
                (least, message) = (smaller, still);
            }
        }
        panic!("{}\n{about}, block {:?}: {message}", least.ptx(forcing), self.block);
    }
}

/// The seeds of a test: the first `quick`, or those that `PTX2SPV_SEEDS` names, as in `100..5000`.
pub fn seeds(quick: u64) -> Range<u64> {
    let Ok(text) = std::env::var("PTX2SPV_SEEDS") else { return 0..quick };
    let parse = || {
        let (start, end) = text.split_once("..")?;
        Some(start.parse().ok()?..end.parse().ok()?)
    };
    parse().expect("PTX2SPV_SEEDS is a range, such as 100..5000")
}
