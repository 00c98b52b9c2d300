//! The memory of a recorded launch: its module's variables, and the allocations that pointers lead to.
//!
//! While a program is recorded its addresses are conspicuous, so any aligned word that points into an allocation
//! is taken for a pointer. The case lists those, and its files have zeros in their places.

use std::collections::BTreeMap;

use cuda_api::types::Address;
use ptx2spv_runner::Buffer;
use ptx2spv_runner::translator::manifest::Variable;
use serde_json::{Value, json};

use super::case::Tables;
use super::{Folder, Obstacle};
use crate::code::Module;
use crate::memory::Table;

pub(super) struct Objects<'a> {
    folder: &'a Folder,
    allocations: &'a Table,
    module: &'a Module,
    /// Those that the case has, in the order in which they were found.
    found: Vec<Object<'a>>,
    by_address: BTreeMap<Address, usize>,
    /// The variables as they were before the launch.
    variables: Vec<u8>,
}

struct Object<'a> {
    name: String,
    buffer: Buffer,
    variable: Option<&'a Variable>,
    before: Option<Value>,
}

/// Why the contents of some memory cannot be stated.
#[derive(Debug)]
struct PointsIntoMalloc;

impl std::fmt::Display for PointsIntoMalloc {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it is given memory that an earlier kernel got from `malloc`")
    }
}

impl std::error::Error for PointsIntoMalloc {}

/// The element type for bytes of unknown meaning.
pub(super) fn plain_type(bytes: usize) -> &'static str {
    if bytes.is_multiple_of(4) { "u32" } else { "u8" }
}

impl<'a> Objects<'a> {
    pub(super) fn new(
        folder: &'a Folder,
        allocations: &'a Table,
        module: &'a Module,
    ) -> Result<Self, Obstacle> {
        let variables = module.loaded.variables().read()?;
        let objects = Self {
            folder,
            allocations,
            module,
            found: Vec::new(),
            by_address: BTreeMap::new(),
            variables,
        };
        let numbers = module
            .code
            .sources
            .iter()
            .flat_map(|source| source.text.split(|c: char| !c.is_ascii_alphanumeric()));
        let number = |word: &str| {
            word.strip_prefix("0x")
                .map_or(word.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
        };
        if numbers
            .filter(|word| word.len() >= 14)
            .filter_map(number)
            .any(|address| objects.allocation(address).is_some())
        {
            return Err("its PTX has an address written into it".into());
        }
        Ok(objects)
    }

    /// The allocation that an address points into, or just past.
    fn allocation(&self, address: Address) -> Option<&'a Buffer> {
        let buffer = &self.allocations.range(..=address).next_back()?.1.buffer;
        (address.wrapping_sub(buffer.address()) <= buffer.size()).then_some(buffer)
    }

    fn declared(&self) -> &'a [Variable] {
        &self.module.loaded.program().parsed().variables().items
    }

    /// The keys `buffer` and `offset` for a word, if it is a pointer. The case then has what it points into.
    pub(super) fn pointer(&mut self, address: Address) -> Result<Option<Value>, Obstacle> {
        let Some(mut buffer) = self.allocation(address).cloned() else { return Ok(None) };
        let mut variable = None;
        if buffer.address() == self.module.loaded.variables().address() {
            variable = self
                .declared()
                .iter()
                .rfind(|variable| buffer.address() + variable.offset <= address);
            let Some(variable) = variable else { return Ok(None) };
            buffer = buffer.part(variable.offset, variable.size)?;
        }
        let offset = address - buffer.address();
        let name = self.add(buffer, variable)?;
        Ok(Some(if offset == 0 {
            json!({ "buffer": name })
        } else {
            json!({ "buffer": name, "offset": offset })
        }))
    }

    fn add(&mut self, buffer: Buffer, variable: Option<&'a Variable>) -> Result<&str, Obstacle> {
        let number = *self.by_address.entry(buffer.address()).or_insert(self.found.len());
        if number == self.found.len() {
            let name = variable
                .map_or_else(|| format!("buffer{number}"), |variable| variable.name.clone());
            if variable.is_some()
                && self.declared().iter().filter(|other| other.name == name).count() > 1
            {
                return Err(format!("its module has two variables named `{name}`").into());
            }
            self.found.push(Object { name, buffer, variable, before: None });
        }
        Ok(&self.found[number].name)
    }

    /// Adds the variables that do not have their initial values in `bytes`. Strings and tables are so left to
    /// the PTX, where a change to them shows.
    fn add_changed_variables(&mut self, bytes: &[u8]) -> Result<(), Obstacle> {
        for variable in self.declared() {
            let (start, rest) = bytes[variable.offset as usize..][..variable.size as usize]
                .split_at(variable.initial.len());
            if start != variable.initial || rest.iter().any(|&byte| byte != 0) {
                self.add(
                    self.module.loaded.variables().part(variable.offset, variable.size)?,
                    Some(variable),
                )?;
            }
        }
        Ok(())
    }

    /// The keys `file` and `pointers` for some bytes.
    fn contents(&mut self, mut bytes: Vec<u8>, start: Address) -> Result<Value, Obstacle> {
        let (mut pointers, skipped) = (Vec::new(), (start.wrapping_neg() % 8) as usize);
        let (space, words) = (
            &self.module.code.process.space,
            bytes.get_mut(skipped..).unwrap_or_default().as_chunks_mut().0,
        );
        let (malloc, ends) = (
            space.malloc_range().unwrap_or_default(),
            self.allocations.values().map(|known| known.buffer.address()),
        );
        let lowest = ends.min().unwrap_or(0);
        for (at, word) in (skipped..).step_by(8).zip(words) {
            let address = u64::from_le_bytes(*word);
            if malloc.contains(&address) {
                return Err(PointsIntoMalloc.into());
            } else if (lowest..1 << 47).contains(&address)
                && let Some(mut pointer) = self.pointer(address)?
            {
                (*word, pointer["at"]) = ([0; 8], at.into());
                pointers.push(pointer);
            }
        }
        Ok(
            json!({ "file": self.folder.store("data/", "bin", &bytes)?, "pointers": (!pointers.is_empty()).then_some(pointers) }),
        )
    }

    /// Takes the contents of all that has been found, and of all that those lead to.
    pub(super) fn take_reachable(&mut self) -> Result<(), Obstacle> {
        self.add_changed_variables(&self.variables.clone())?;
        self.take_new(|object| Ok(object.read()?))
    }

    fn take_new(
        &mut self,
        read: impl Fn(&Buffer) -> Result<Vec<u8>, Obstacle>,
    ) -> Result<(), Obstacle> {
        for number in 0.. {
            let Some(object) = self.found.get(number) else { break };
            let bytes = match object.variable {
                _ if object.before.is_some() => continue,
                Some(variable) => {
                    self.variables[variable.offset as usize..][..variable.size as usize].to_vec()
                }
                None => read(&object.buffer)?,
            };
            self.found[number].before =
                Some(self.contents(bytes, self.found[number].buffer.address())?);
        }
        Ok(())
    }

    /// Writes what each object held before the launch, and what it holds now.
    pub(super) fn write(
        mut self,
        tables: &mut Tables,
        expectations: &mut Tables,
    ) -> Result<(), Obstacle> {
        self.add_changed_variables(&self.module.loaded.variables().read()?)?;
        for number in 0.. {
            let Some(Object { name, buffer, .. }) = self.found.get(number) else { break };
            let name = name.clone();
            match self.contents(buffer.read()?, buffer.address()) {
                // Which block a thread gets from `malloc` is not certain.
                Err(obstacle) if obstacle.is::<PointsIntoMalloc>() => {}
                now => expectations.add("expect", &name, now?)?,
            }
        }
        self.take_new(|_| Err("it made a pointer to memory that it was not given".into()))?;
        for Object { name, buffer, variable, before } in self.found {
            let mut keys = before.unwrap_or_default();
            keys["type"] = plain_type(buffer.size() as usize).into();
            tables.add(if variable.is_some() { "variables" } else { "buffers" }, &name, keys)?;
        }
        Ok(())
    }
}
