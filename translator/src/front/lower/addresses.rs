//! The addresses of variables, and address operands.

use super::{Binding, Home, Inst, Lowering, Modifier as M, Type};
use crate::Problem;
use crate::error::Span;
use crate::front::link::layout;
use crate::front::syntax::ast::{self, Linkage, Operand, OperandKind, Variable};
use crate::ir::{Build, Input, Known, Op, Space, Storage, Symbol, Ty, Value, windows};

/// CUDA's own limit is 227 KB.
const MAX_SHARED_BYTES: u64 = 1 << 24;

/// The state space that an instruction names. The IR counts `.const` memory as global.
#[derive(Clone, Copy)]
struct Stated {
    space: Space,
    is_constant: bool,
}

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
        let stated = Stated { space: self.space_of(inst), is_constant: inst.has(M::Const) };
        self.locate(&inst.operands[index], Some(stated))
    }

    /// The type of an address in a space.
    pub(crate) fn address_ty(&self, space: Space) -> Ty {
        if space.has_pointers() { self.kernel.pointer } else { Ty::B32 }
    }

    /// The space and the address of `[base+offset]` or `name[index]`, in an instruction that names
    /// `space`. A variable's name gives a generic access the variable's own space.
    pub(crate) fn address(&mut self, operand: &Operand, space: Space) -> (Space, Value) {
        self.locate(operand, Some(Stated { space, is_constant: false }))
    }

    /// What `name[index]` gives as a value: the address in the variable's own space.
    pub(super) fn address_of_element(&mut self, operand: &Operand) -> Value {
        self.locate(operand, None).1
    }

    fn locate(&mut self, operand: &Operand, stated: Option<Stated>) -> (Space, Value) {
        let space = stated.map_or(Space::Generic, |stated| stated.space);
        let found = match &operand.kind {
            OperandKind::Address { base, offset } => {
                let base = match base {
                    Some(base) => self.base_address(base, stated),
                    None => Some((space, self.b.constant(self.address_ty(space), 0))),
                };
                base.map(|(space, base)| (space, self.add(base, *offset as u64)))
            }
            OperandKind::Element(parts) => self.element_address(&parts[0], &parts[1], stated),
            _ => self.bad_operand("an address in brackets", operand),
        };
        found.unwrap_or_else(|| (space, self.b.undef(self.address_ty(space))))
    }

    /// The pointer for an address in `.const` memory. A compiler may keep only the low word of
    /// one, which then counts from the low word of the pointer to the module's variables.
    pub(crate) fn constant_pointer(&mut self, address: Value) -> Value {
        let pointer = self.kernel.pointer;
        let address = self.resize(address, pointer);
        if pointer == Ty::B32 {
            return address;
        }
        let high = self.high(address);
        if self.as_constant(high) != Some(0) {
            return address;
        }
        let variables = windows::variables_address(self, pointer);
        let (short, start) = (self.low(address), self.low(variables));
        let offset = self.sub(short, start);
        let offset = self.sign_extend(offset);
        self.add(variables, offset)
    }

    /// Refuses a variable, given by name as a value, that does not lie in the space of `cvta` or
    /// the like.
    pub(crate) fn check_space_of_value(
        &mut self,
        operand: &Operand,
        space: Space,
        is_constant: bool,
    ) {
        let base = match &operand.kind {
            OperandKind::Offset(base, _) => {
                return self.check_space_of_value(base, space, is_constant);
            }
            OperandKind::Element(parts) => &parts[0],
            _ => operand,
        };
        if let OperandKind::Name(name) = &base.kind
            && let Some(Binding::Variable(variable, home)) = self.lookup(name)
        {
            self.check_space(variable, home, Stated { space, is_constant }, base.span);
        }
    }

    fn check_space(
        &mut self,
        variable: &Variable,
        home: Home,
        stated: Stated,
        span: Span,
    ) -> Option<()> {
        let fits = match (variable.space, stated.space) {
            (ast::Space::Const, _) => stated.is_constant,
            _ if stated.is_constant => false,
            (ast::Space::Global | ast::Space::Shared | ast::Space::Local, Space::Generic) => true,
            (ast::Space::Global, Space::Global) | (ast::Space::Shared, Space::Shared) => true,
            (ast::Space::Local, Space::Local) | (ast::Space::Param, Space::Param) => true,
            // The parameters of a function lie in local memory.
            (ast::Space::Param, Space::Local | Space::Generic) => {
                !matches!(home, Home::Argument(_))
            }
            _ => false,
        };
        if !fits {
            let (name, own) = (&variable.name.text, format!("{:?}", variable.space).to_lowercase());
            let message = format!(
                "`{name}` lies in `.{own}` memory, which is not the instruction's state space"
            );
            self.invalid(message, span);
        }
        fits.then_some(())
    }

    /// The space and the address of a tensor map, which an operand gives as a generic pointer or by name.
    pub(crate) fn tensor_map(&mut self, operand: &Operand) -> (Space, Value) {
        let (base, offset) = match &operand.kind {
            OperandKind::Offset(base, offset) => (&**base, *offset),
            _ => (operand, 0),
        };
        let found = self
            .base_address(base, None)
            .map(|(space, base)| (space, self.add(base, offset as u64)));
        found.unwrap_or_else(|| (Space::Generic, self.b.undef(self.kernel.pointer)))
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

    fn base_address(&mut self, base: &Operand, stated: Option<Stated>) -> Option<(Space, Value)> {
        let space = stated.map_or(Space::Generic, |stated| stated.space);
        let binding = match &base.kind {
            OperandKind::Name(name) | OperandKind::Member(name, _) => self.lookup(name),
            OperandKind::Element(_) => return Some(self.locate(base, stated)),
            _ => None,
        };
        let bits = match binding {
            Some(Binding::Variable(variable, home))
                if matches!(base.kind, OperandKind::Name(_)) =>
            {
                if let Some(stated) = stated {
                    self.check_space(variable, home, stated, base.span)?;
                }
                return self.variable_address(variable, home, base.span);
            }
            Some(Binding::Register(register)) if (8..=64).contains(&register.ty.bits) => {
                register.ty.bits
            }
            Some(Binding::Function(_)) => return self.bad_operand("the address of data", base),
            _ => self.address_ty(space).bits(),
        };
        let mut address = self.read(base, Type::unsigned(bits));
        if stated.is_some_and(|stated| stated.is_constant) {
            address = self.constant_pointer(address);
        }
        Some((space, self.b.resize(address, self.address_ty(space))))
    }

    fn element_address(
        &mut self,
        array: &Operand,
        index: &Operand,
        stated: Option<Stated>,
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
        let width = match self.register_type(register).map(|ty| ty.bits) {
            Some(16) => Type::S16,
            Some(32) => Type::S32,
            _ => Type::S64,
        };
        let mut index = self.read(index, width);
        if width.bits < 64 {
            index = self.signed_field(index, 0, width.bits);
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
        let position = variable.name.span.start;
        let known = self.shared.get(&position).copied();
        let index = known.unwrap_or_else(|| self.add_shared(&variable.name.text, size, align));
        self.shared.insert(position, index);
        (Symbol::Shared(index), align)
    }

    /// Gives the index of a new shared variable.
    pub(super) fn add_shared(&mut self, name: &str, size: u32, align: u32) -> u32 {
        let variables = &mut self.b.function.shared.variables;
        variables.push(Storage { name: name.into(), size, align });
        variables.len() as u32 - 1
    }
}
