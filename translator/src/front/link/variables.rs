//! Lays the `.global` and `.const` variables out in one allocation, with their initial bytes.

use rustc_hash::FxHashMap;

use super::layout::{alignment, element_type, is_reference, size};
use super::{Program, Type};
use crate::Problem;
use crate::error::Diagnostic;
use crate::front::syntax::ast::{
    InitialAddress, Initializer, Item, Linkage, Space, Statement, Variable,
};
use crate::manifest::{self, Relocation, Variables};

const MAX_BYTES: u64 = 1 << 31;
/// Initial bytes are held densely, so a sparse initializer of a huge array is refused.
const MAX_INITIAL_BYTES: u64 = 1 << 28;

#[derive(Debug, Default)]
pub(crate) struct Globals {
    pub(crate) layout: Variables,
    /// The index in the layout, by where the variable's name is declared.
    by_position: FxHashMap<u32, u32>,
}

impl Globals {
    pub(super) fn lay_out(program: &Program) -> Result<Self, Diagnostic> {
        let mut declared = Vec::new();
        for (id, item) in program.items().filter(|&(id, _)| program.prevails(id)) {
            match item {
                Item::Variable(variable) => declared.push((id.unit, variable)),
                Item::Function(function) => {
                    declared.extend(function.body.iter().flatten().filter_map(|statement| {
                        match statement {
                            Statement::Variable(variable) => Some((id.unit, &**variable)),
                            _ => None,
                        }
                    }));
                }
                Item::Alias { .. } => {}
            }
        }
        declared.retain(|(_, variable)| {
            matches!(variable.space, Space::Global | Space::Const)
                && !is_reference(variable)
                && variable.linkage != Linkage::Extern
        });
        // The constants lie together, so that `isspacep.const` tests one range.
        declared.sort_by_key(|(_, variable)| variable.space != Space::Const);
        let mut globals = Self::default();
        globals.layout.align = 16;
        for (_, variable) in &declared {
            globals.place(variable)?;
        }
        for (index, &(unit, variable)) in declared.iter().enumerate() {
            if let Some(initializer) = &variable.initializer {
                let mut filler = Filler::new(program, &globals, unit, variable);
                filler.fill(initializer, 0, 0)?;
                let Filler { bytes, relocations, .. } = filler;
                let item = &mut globals.layout.items[index];
                (item.initial, item.relocations) = (bytes, relocations);
            }
        }
        Ok(globals)
    }

    fn place(&mut self, variable: &Variable) -> Result<(), Diagnostic> {
        let size = size(variable, MAX_BYTES)?;
        // Hand-written PTX makes wide accesses to variables that it declares with less alignment.
        let align = alignment(variable).max(size.next_power_of_two().min(16) as u32);
        let offset = self.layout.size.next_multiple_of(align.into());
        self.layout.size = offset + size;
        self.layout.align = self.layout.align.max(align);
        if self.layout.size > MAX_BYTES {
            return Err(Problem::too_large(
                "the size in bytes of the module's variables",
                MAX_BYTES,
            )
            .at(variable.name.span));
        }
        self.by_position.insert(variable.name.span.start, self.layout.items.len() as u32);
        self.layout.items.push(manifest::Variable {
            name: variable.name.text.to_string(),
            constant: variable.space == Space::Const,
            offset,
            size,
            initial: Vec::new(),
            relocations: Vec::new(),
        });
        Ok(())
    }

    /// The variable's index in the layout, unless it is only declared.
    pub(crate) fn index_of(&self, variable: &Variable) -> Option<u32> {
        self.by_position.get(&variable.name.span.start).copied()
    }

    /// The bytes at the start of the allocation that `.const` variables take.
    pub(crate) fn constant_bytes(&self) -> u64 {
        self.layout
            .items
            .iter()
            .rfind(|item| item.constant)
            .map_or(0, |last| last.offset + last.size)
    }
}

struct Filler<'a> {
    program: &'a Program,
    globals: &'a Globals,
    unit: u32,
    variable: &'a Variable,
    ty: Type,
    /// The array's extents, then the vector's.
    extents: Vec<u64>,
    bytes: Vec<u8>,
    relocations: Vec<Relocation>,
}

impl<'a> Filler<'a> {
    fn new(program: &'a Program, globals: &'a Globals, unit: u32, variable: &'a Variable) -> Self {
        let dimensions = variable.dimensions.iter().map(|extent| extent.unwrap_or(0));
        let extents = dimensions.chain([variable.lanes.into()]).collect();
        let ty = element_type(variable);
        Self {
            program,
            globals,
            unit,
            variable,
            ty,
            extents,
            bytes: Vec::new(),
            relocations: Vec::new(),
        }
    }

    fn invalid(&self, what: &str) -> Diagnostic {
        let name = &self.variable.name;
        Problem::invalid(format!("the initializer of `{}` {what}", name.text)).at(name.span)
    }

    /// Fills the part `depth` levels down that starts at this element. The parser bounds the depth.
    fn fill(
        &mut self,
        initializer: &Initializer,
        depth: usize,
        element: u64,
    ) -> Result<(), Diagnostic> {
        let elements_at = |depth: usize| {
            self.extents.iter().skip(depth).fold(1, |all: u64, &extent| all.saturating_mul(extent))
        };
        match initializer {
            Initializer::List(items) => {
                let (end, stride) = (element + elements_at(depth), elements_at(depth + 1));
                let mut next = element;
                for item in items {
                    let step = if matches!(item, Initializer::List(_)) { stride } else { 1 };
                    if next.saturating_add(step) > end {
                        return Err(self.invalid("is longer than the variable"));
                    }
                    self.fill(item, depth + 1, next)?;
                    next += step;
                }
                Ok(())
            }
            Initializer::Constant(constant) => match self.ty.encode(*constant) {
                Some(bits) if self.ty.admits(*constant) => self.write(element, bits),
                _ => Err(self.invalid(&format!("needs {}", self.ty.describe_constant()))),
            },
            Initializer::Address(address) => self.write_address(element, address),
            Initializer::Fields(_) => Err(self.invalid("has fields, which only references take")),
        }
    }

    fn write(&mut self, element: u64, bits: u64) -> Result<(), Diagnostic> {
        let size = self.ty.bytes() as usize;
        let start = element as usize * size;
        if start as u64 > MAX_INITIAL_BYTES {
            return Err(Problem::too_large(
                "the size in bytes of an initializer",
                MAX_INITIAL_BYTES,
            )
            .at(self.variable.name.span));
        }
        self.bytes.resize(self.bytes.len().max(start + size), 0);
        self.bytes[start..start + size].copy_from_slice(&u128::from(bits).to_le_bytes()[..size]);
        Ok(())
    }

    fn write_address(&mut self, element: u64, address: &InitialAddress) -> Result<(), Diagnostic> {
        let symbol = &address.symbol;
        let shift = 8 * u32::from(address.byte.unwrap_or(0));
        let index = match self.program.resolve(self.unit, &symbol.text) {
            Some((id, Item::Function(_))) => {
                let bits =
                    id.function_address(self.program).wrapping_add_signed(address.offset) >> shift;
                return self
                    .write(element, if address.byte.is_some() { bits & 0xff } else { bits });
            }
            Some((_, Item::Variable(variable))) => self.globals.index_of(variable),
            _ => None,
        };
        let Some(index) = index else {
            let message =
                format!("`{}` is not a defined `.global` or `.const` variable", symbol.text);
            return Err(Problem::invalid(message).at(symbol.span));
        };
        self.relocations.push(Relocation {
            at: element * u64::from(self.ty.bytes()),
            size: if address.byte.is_some() { 1 } else { self.ty.bytes().min(8) },
            target: (self.globals.layout.items[index as usize].offset as i64)
                .wrapping_add(address.offset),
            shift,
        });
        self.write(element, 0)
    }
}
