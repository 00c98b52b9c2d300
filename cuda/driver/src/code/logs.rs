//! The options of CUDA's just-in-time compiler. Those that ask for logs are served; the others tune machine
//! code, of which there is none.

use std::fmt::Display;
use std::time::Instant;

use cuda_api::{In, Out, Result, Status, lacks, require, say};

const WALL_TIME: u32 = 2;
const INFO_BUFFER: u32 = 3;
const ERROR_BUFFER: u32 = 5;
const SYMBOL_NAMES: u32 = 17;
const LAST_OPTION: u32 = 34;

/// Where a caller wants to hear of a compilation. It keeps those places until the compilation is over.
pub struct Logs {
    options: Vec<u32>,
    /// The address of the value of each option.
    values: usize,
    /// The values as they were given. Some are then overwritten with results.
    given: Vec<usize>,
    start: Instant,
}

impl Logs {
    pub fn new(count: u32, options: In<u32>, values: In<usize>) -> Result<Self> {
        let options = options.list(count as usize)?.to_vec();
        require(options.iter().all(|&option| option <= LAST_OPTION))?;
        if options.contains(&SYMBOL_NAMES) {
            return Err(lacks("CU_JIT_GLOBAL_SYMBOL_NAMES"));
        }
        let given = values.list(count as usize)?.to_vec();
        Ok(Self { options, values: values.address(), given, start: Instant::now() })
    }

    pub fn none() -> Self {
        Self { options: Vec::new(), values: 0, given: Vec::new(), start: Instant::now() }
    }

    fn position(&self, option: u32) -> Option<usize> {
        self.options.iter().position(|&other| other == option)
    }

    #[allow(unsafe_code)]
    fn set(&self, index: usize, value: usize) {
        // SAFETY: the caller gave an array with a value for each option, and keeps it.
        _ = unsafe { Out::at(self.values) }.set_nth(index, value);
    }

    /// Fills the buffer of this option, whose size is the next option, and gives back its length there.
    #[allow(unsafe_code)]
    fn write(&self, option: u32, text: &str) -> Option<()> {
        let (buffer, size) = (self.position(option)?, self.position(option + 1)?);
        // SAFETY: the caller gave a buffer of that size, and keeps it.
        let written = unsafe { Out::at(self.given[buffer]) }
            .set_text(text, self.given[size] as u32 as usize)
            .ok()?;
        self.set(size, if text.is_empty() { 0 } else { written });
        Some(())
    }

    pub fn succeed(&self) {
        self.write(INFO_BUFFER, "");
        self.write(ERROR_BUFFER, "");
        let milliseconds = self.start.elapsed().as_secs_f32() * 1e3;
        self.position(WALL_TIME)
            .into_iter()
            .for_each(|index| self.set(index, milliseconds.to_bits() as usize));
    }

    /// Puts the cause of a failure in the error log, or else on standard error. Gives `status` back.
    pub fn refuse(&self, cause: impl Display, status: Status) -> Status {
        self.write(INFO_BUFFER, "");
        if self.write(ERROR_BUFFER, &cause.to_string()).is_none()
            || status == Status::NO_BINARY_FOR_GPU
        {
            say(cause);
        }
        status
    }
}
