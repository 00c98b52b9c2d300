//! Parsed and linked PTX, from which kernels are translated.

mod address_size;
pub(crate) mod layout;
mod program;
mod types;
mod variables;

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

pub(crate) use self::program::{ItemId, Program};
pub(crate) use self::types::{Kind, Type};
use self::variables::Globals;

use crate::front::syntax;
use crate::front::syntax::ast::{Item, Text};
use crate::manifest::Variables;
use crate::source::SourceMap;
use crate::{Error, Problem, Source};

const ALLOCATOR: [&str; 3] = ["malloc", "free", "__cuda_syscall_aligned_malloc"];

/// One or more translation units, parsed and linked.
#[derive(Debug)]
pub(crate) struct Linked {
    name: String,
    address_bits: u32,
    pub(crate) sources: SourceMap,
    pub(crate) program: Program,
    pub(crate) globals: Globals,
    /// Whether a unit declares `malloc` or its like, and does not define it.
    pub(crate) names_allocator: bool,
    variables_in_use: OnceLock<Variables>,
    kernels: Vec<ItemId>,
    kernels_by_name: FxHashMap<Text, ItemId>,
}

impl Linked {
    /// Parses the sources, and links them together.
    pub(crate) fn new(sources: impl IntoIterator<Item = Source>) -> Result<Self, Error> {
        let mut map = SourceMap::default();
        let mut units: Vec<syntax::ast::Unit> = Vec::new();
        let (mut first_name, mut address_bits) = (None, None);
        for source in sources {
            let (name, base) = (source.name.clone(), map.end());
            if u64::from(base) + source.text.len() as u64 > crate::limits::TEXT_BYTES {
                return Err(Error::new(
                    &name,
                    None,
                    Problem::too_large("the size in bytes of the PTX", crate::limits::TEXT_BYTES),
                ));
            }
            let unit = syntax::parse(&source.text, base);
            map.add(source);
            let unit = unit.map_err(|diagnostic| map.error(diagnostic))?;
            if address_size::of_unit(&unit)
                .is_some_and(|bits| bits != *address_bits.get_or_insert(bits))
            {
                let problem = Problem::invalid(
                    "its `.address_size` differs from that of the files before it",
                );
                return Err(Error::new(&name, None, problem));
            }
            units.push(unit);
            first_name.get_or_insert(name);
        }
        let address_bits = address_bits.unwrap_or_else(|| address_size::by_parameters(&units));
        let program = Program::link(units).map_err(|diagnostic| map.error(diagnostic))?;
        let globals = Globals::lay_out(&program).map_err(|diagnostic| map.error(diagnostic))?;
        let (mut kernels, mut kernels_by_name) = (Vec::new(), FxHashMap::default());
        for (id, item) in program.items() {
            if let Item::Function(function) = item
                && function.is_kernel
                && function.body.is_some()
                && *kernels_by_name.entry(function.name.text.clone()).or_insert(id) == id
            {
                kernels.push(id);
            }
        }
        let names_allocator = program.items().any(|(id, item)| {
            let Item::Function(function) = item else { return false };
            function.body.is_none()
                && ALLOCATOR.contains(&&*function.name.text)
                && program.prevails(id)
        });
        Ok(Self {
            names_allocator,
            variables_in_use: OnceLock::new(),
            name: first_name.unwrap_or_default(),
            address_bits,
            sources: map,
            program,
            globals,
            kernels,
            kernels_by_name,
        })
    }

    /// The names of the kernels, in the order of their definitions.
    pub(crate) fn kernels(&self) -> impl Iterator<Item = &str> {
        self.kernels.iter().map(|&id| &*self.program.function(id).name.text)
    }

    /// Bits in a pointer: 32 or 64.
    pub(crate) fn address_bits(&self) -> u32 {
        self.address_bits
    }

    /// The layout of the `.global` and `.const` variables.
    /// The variables, less the large ones whose names stand nowhere but in their definitions. Those are left
    /// out whole, so that a loader which asks for one fails, and does not get zeros.
    pub(crate) fn variables_in_use(&self) -> &Variables {
        const LARGE: usize = 4 << 10;
        self.variables_in_use.get_or_init(|| {
            let mut variables = self.variables().clone();
            variables.items.retain(|variable| {
                let mut mentions =
                    self.sources.texts().flat_map(|text| text.matches(&variable.name));
                variable.initial.len() < LARGE || mentions.nth(1).is_some()
            });
            variables
        })
    }

    pub(crate) fn variables(&self) -> &Variables {
        &self.globals.layout
    }

    /// The kernel of this name.
    pub(crate) fn kernel(&self, name: &str) -> Result<ItemId, Error> {
        let missing = || {
            Error::new(&self.name, None, Problem::invalid(format!("there is no kernel `{name}`")))
        };
        self.kernels_by_name.get(name).copied().ok_or_else(missing)
    }
}
