//! The addresses of variables, and address operands.

use super::{Binding, Home, Inst, Lowering, Modifier as M, Type};
use crate::Problem;
use crate::error::Span;
use crate::front::link::layout;
use crate::front::syntax::ast::{self, Linkage, Operand, OperandKind, Variable};
use crate::ir::{Build, Input, Known, Op, Space, Storage, Symbol, Ty, Value};

/// CUDA's own limit is 227 KB.
const MAX_SHARED_BYTES: u64 = 1 << 24;

impl Lowering<'_, '_> {
    /// The state space that an instruction's modifiers name.
    pub(crate) fn space_of(&self, inst: &Inst) -> Space {
        let param = if self.frame.exit.is_none() { Space::Param } else { Space::Local };
        let spaces = [
            (M::Global, Space::Global),
            (M::Const, Space::Global),
            (M::Shared, Space::Shared),
            (M::SharedCta, Space::Shared),
            (M::SharedCluster, Space::Shared),
            (M::Param, param),
            (M::ParamEntry, Space::Param),
            (M::ParamFunc, Space::Local),
            (M::Local, Space::Local),
        ];
        inst.choose(&spaces).unwrap_or(Space::Generic)
    }

    /// The space and the address that operand `index` of a load, a store or an atomic names.
    pub(crate) fn accessed(&mut self, inst: &Inst, index: usize) -> (Space, Value) {
        self.address(&inst.operands[index], self.space_of(inst))
    }

    /// The type of an address in a space.
    pub(crate) fn address_ty(&self, space: Space) -> Ty {
        if space.has_pointers() { self.kernel.pointer } else { Ty::B32 }
    }

    /// The space and the address of `[base+offset]` or `name[index]`, in an instruction that names
    /// `space`. A variable's name gives a generic access the variable's own space.
    pub(crate) fn address(
        &mut self,
        operand: &Operand,
        space: impl Into<Option<Space>>,
    ) -> (Space, Value) {
        let stated = space.into();
        let found = match &operand.kind {
            OperandKind::Address { base, offset } => {
                let base = match base {
                    Some(base) => self.base_address(base, stated),
                    None => stated.map(|space| (space, self.b.constant(self.address_ty(space), 0))),
                };
                base.map(|(space, base)| (space, self.add(base, *offset as u64)))
            }
            OperandKind::Element(parts) => self.element_address(&parts[0], &parts[1], stated),
            _ => self.bad_operand("an address in brackets", operand),
        };
        let space = stated.unwrap_or(Space::Generic);
        found.unwrap_or_else(|| (space, self.b.undef(self.address_ty(space))))
    }

    /// The shared address that an operand names, in an instruction that takes no other kind.
    pub(crate) fn shared_address(&mut self, operand: &Operand, space: Space) -> Value {
        match self.address(operand, space) {
            (Space::Shared, address) => address,
            (Space::Generic, generic) => {
                crate::ir::windows::from_generic(self, Space::Shared, generic)
            }
            _ => self.bad_operand("an address in shared memory", operand).unwrap_or(self.word(0)),
        }
    }

    fn base_address(&mut self, base: &Operand, stated: Option<Space>) -> Option<(Space, Value)> {
        let space = stated.unwrap_or(Space::Generic);
        let binding = match &base.kind {
            OperandKind::Name(name) => self.lookup(name),
            OperandKind::Element(_) => return Some(self.address(base, stated)),
            _ => None,
        };
        if let Some(Binding::Variable(variable, home)) = binding {
            let (own, address) = self.variable_address(variable, home, base.span)?;
            let is_parameter =
                variable.space == ast::Space::Param && matches!(space, Space::Param | Space::Local);
            if space != Space::Generic && space != own && !is_parameter {
                return self.bad_operand("an address in the instruction's state space", base);
            }
            return Some((own, address));
        }
        let width = self.register_type(base).filter(|ty| (16..=64).contains(&ty.bits));
        let address =
            self.read(base, width.unwrap_or(Type::of_bits(self.address_ty(space).bits())));
        Some((space, self.b.resize(address, self.address_ty(space))))
    }

    fn element_address(
        &mut self,
        array: &Operand,
        index: &Operand,
        stated: Option<Space>,
    ) -> Option<(Space, Value)> {
        let OperandKind::Name(name) = &array.kind else {
            return self.bad_operand("an array", array);
        };
        let Some(Binding::Variable(variable, _)) = self.lookup(name) else {
            return self.bad_operand("an array", array);
        };
        let (space, start) = self.base_address(array, stated)?;
        let register =
            if let OperandKind::Offset(register, _) = &index.kind { register } else { index };
        let width = self.register_type(register).filter(|ty| ty.bits == 32).unwrap_or(Type::S64);
        let mut index = self.read(index, width);
        if width.bits == 32 {
            index = self.sign_extend(index);
        }
        let offset = self.mul(index, u64::from(layout::element_bytes(variable)));
        let offset = self.b.resize(offset, self.address_ty(space));
        Some((space, self.add(start, offset)))
    }

    /// What a name that is no register gives as an operand.
    pub(super) fn address_of(&mut self, binding: Binding, span: Span) -> Option<Value> {
        match binding {
            Binding::Variable(variable, Home::Argument(offset))
                if layout::is_reference(variable) =>
            {
                let handle = self.input(Input::Argument(offset));
                Some(self.pack(handle, 0))
            }
            Binding::Variable(variable, home) => {
                Some(self.variable_address(variable, home, span)?.1)
            }
            Binding::Reference(variable) => Some(self.reference_handle(variable)),
            Binding::Function(id) => {
                Some(self.b.constant(Ty::B64, id.function_address(&self.kernel.module.program)))
            }
            _ => None,
        }
    }

    pub(super) fn variable_address(
        &mut self,
        variable: &Variable,
        home: Home,
        span: Span,
    ) -> Option<(Space, Value)> {
        let (space, symbol, align) = match (home, variable.space) {
            (Home::Argument(offset), _) => return Some((Space::Param, self.word(offset))),
            (Home::Frame(offset), _) => return Some((Space::Local, self.frame_address(offset))),
            (Home::Slot(slot), _) => (Space::Local, Symbol::Slot(slot), 1),
            (Home::Static, ast::Space::Shared) => {
                let (symbol, align) = self.shared_symbol(variable);
                (Space::Shared, symbol, align)
            }
            (Home::Static, ast::Space::Global | ast::Space::Const) => {
                let Some(index) = self.kernel.module.globals.index_of(variable) else {
                    self.invalid(
                        format!(
                            "`{}` is declared, but defined in none of the files",
                            variable.name.text
                        ),
                        span,
                    );
                    return None;
                };
                (Space::Global, Symbol::Variable(index), 1)
            }
            // Before ISA 3.0 a module could have local variables of its own.
            (Home::Static, ast::Space::Local) => {
                let position = variable.name.span.start;
                let known = self.module_locals.get(&position).copied();
                let slot = known.unwrap_or_else(|| self.add_slot(variable));
                self.module_locals.insert(position, slot);
                (Space::Local, Symbol::Slot(slot), 1)
            }
            (Home::Static, _) => {
                let advice = "declare it inside a function";
                self.refuse(Problem::unsupported(variable.name.text.as_str(), Some(advice)), span);
                return None;
            }
        };
        let ty = self.address_ty(space);
        let address = self.push(Op::Address(symbol), ty, &[]);
        self.assume(address, Known::multiple_of(ty, align));
        Some((space, address))
    }

    fn shared_symbol(&mut self, variable: &Variable) -> (Symbol, u32) {
        let size = self.size_of(variable, MAX_SHARED_BYTES);
        let align = layout::alignment(variable).clamp(size.next_power_of_two().min(16), 1 << 16);
        if variable.linkage == Linkage::Extern || variable.dimensions.first() == Some(&None) {
            let dynamic = &mut self.function.shared.dynamic_align;
            *dynamic = Some(dynamic.unwrap_or(16).max(align));
            return (Symbol::DynamicShared, 16);
        }
        let index = *self.shared.entry(variable.name.span.start).or_insert_with(|| {
            let variables = &mut self.b.function.shared.variables;
            variables.push(Storage { name: variable.name.text.as_str().into(), size, align });
            variables.len() as u32 - 1
        });
        (Symbol::Shared(index), align)
    }
}
