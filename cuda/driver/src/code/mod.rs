//! Code: the images that programs load, and the modules, libraries and functions that come of them.

mod function;
mod image;
mod library;
mod link;
mod logs;
mod module;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cuda_api::{Result, Status};
use ptx2spv_runner::{Memory, Program, Source};

pub use self::function::{Entry, Function};
use self::logs::Logs;
pub use self::module::Module;
use crate::process::{Process, process};
use crate::{errors, locked};

/// Linked PTX, which belongs to no context.
pub struct Code {
    pub process: &'static Process,
    program: Program,
    /// Where its variables go. If any is `.managed`, they all are.
    memory: Memory,
    /// The names of its `.texref` and `.surfref` variables.
    references: Vec<String>,
    /// Its text, if launches are being recorded.
    pub sources: Vec<Source>,
    entries: Mutex<HashMap<String, Arc<Entry>>>,
}

impl Code {
    fn link(sources: Vec<Source>, logs: &Logs) -> Result<Arc<Self>> {
        let process = process()?;
        let is_managed = sources.iter().any(|source| source.text.contains(".managed"));
        let references = sources.iter().flat_map(|source| reference_names(&source.text)).collect();
        let kept = if process.recorder.is_some() { sources.clone() } else { Vec::new() };
        let program =
            Program::link(sources).map_err(|error| logs.refuse(&error, Status::INVALID_PTX))?;
        if program.parsed().address_bits() != 64 {
            return Err(logs.refuse(
                "error: a 64-bit program cannot load PTX with `.address_size 32`",
                Status::INVALID_PTX,
            ));
        }
        logs.succeed();
        Ok(Arc::new(Self {
            process,
            program,
            memory: if is_managed { Memory::Host } else { Memory::Device },
            references,
            sources: kept,
            entries: Mutex::default(),
        }))
    }

    fn entry(&self, name: &str) -> Result<Arc<Entry>> {
        let mut entries = locked(&self.entries);
        if let Some(entry) = entries.get(name) {
            return Ok(entry.clone());
        }
        let entry =
            Arc::new(Entry::new(self.process, &self.program, name).map_err(errors::status)?);
        entries.insert(name.to_owned(), entry.clone());
        Ok(entry)
    }

    fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.program.parsed().kernels()
    }
}

fn reference_names(ptx: &str) -> impl Iterator<Item = String> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_$%".contains(c);
    let declarations = [".texref", ".surfref"].into_iter().flat_map(|kind| ptx.split(kind).skip(1));
    let lists = declarations.filter_map(|rest| rest.split([';', '=', ')', '\n']).next());
    lists
        .flat_map(move |list| list.split(move |c| !is_in_name(c)))
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
}
