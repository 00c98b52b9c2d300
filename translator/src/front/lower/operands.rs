//! Reads and writes operands, and checks their sizes and kinds.
//!
//! A value narrower than 32 bits is read zero-extended, whatever its sign, and is cut to its type
//! when written.

use smallvec::smallvec;

use super::scope::Register;
use super::special;
use super::{Binding, Fit, Inst, Kind, Lowering, Type};
use crate::error::Span;
use crate::front::syntax::ast::{Constant, Name, Operand, OperandKind};
use crate::ir::{Build, Known, Ty, Value, Values, Var, low_mask};

/// One element of a register.
#[derive(Clone, Copy)]
struct Cell(Register, u8);

impl<'a> Lowering<'a, '_> {
    /// Operands 1 to `N`, all of one type.
    pub(crate) fn sources<const N: usize>(&mut self, inst: &Inst, ty: Type) -> [Value; N] {
        std::array::from_fn(|index| self.source(inst, index + 1, ty))
    }

    pub(crate) fn source(&mut self, inst: &Inst, index: usize, ty: Type) -> Value {
        self.read(&inst.operands[index], ty)
    }

    /// Writes operand 0.
    pub(crate) fn define(&mut self, inst: &Inst, ty: Type, value: Value) {
        self.write(&inst.operands[0], ty, value);
    }

    pub(crate) fn read(&mut self, operand: &Operand, ty: Type) -> Value {
        self.read_as(operand, ty, Fit::Exact)
    }

    pub(crate) fn write(&mut self, operand: &Operand, ty: Type, value: Value) {
        self.write_as(operand, ty, Fit::Exact, value);
    }

    pub(crate) fn read_as(&mut self, operand: &Operand, ty: Type, fit: Fit) -> Value {
        let value = match &operand.kind {
            OperandKind::Constant(constant) => match fit.constant(*constant, ty) {
                Some(bits) => Some(self.constant(ty.ty(), bits)),
                None => self.bad_operand(&ty.describe_constant(), operand),
            },
            OperandKind::Not(inner) if ty == Type::PRED => {
                let truth = self.read(inner, ty);
                Some(self.not(truth))
            }
            OperandKind::Offset(base, offset) if ty != Type::PRED => {
                let base = self.read_as(base, ty, fit.of_any_kind());
                let sum = self.add(base, *offset as u64);
                Some(self.and(sum, low_mask(ty.bits)))
            }
            OperandKind::Element(_) if ty.bits >= 32 && ty.kind != Kind::Float => {
                let address = self.address_of_element(operand);
                Some(self.resize(address, ty.ty()))
            }
            OperandKind::Name(name) => self.read_name(name, None, operand.span, ty, fit),
            OperandKind::Member(name, member) => {
                self.read_name(name, Some(member), operand.span, ty, fit)
            }
            _ => self.bad_operand("a register or a constant", operand),
        };
        value.unwrap_or_else(|| self.undef(ty.ty()))
    }

    /// Writes a register. One that is wider than a signed type gets the sign.
    pub(crate) fn write_as(&mut self, operand: &Operand, ty: Type, fit: Fit, value: Value) {
        let Some(cell) = self.cell_of(operand, ty, fit) else { return };
        let register = cell.0.ty;
        let mut value = self.resize(value, ty.ty());
        if ty.is_signed() && register.bits > ty.bits {
            value = self.signed_field(value, 0, ty.bits);
            if register.bits > 32 {
                value = self.sign_extend(value);
            }
        } else {
            value = self.and(value, low_mask(ty.bits));
        }
        let value = self.resize(value, register.ty());
        let value = self.and(value, low_mask(register.bits));
        if let (true, OperandKind::Name(name)) = (self.kernel.options.debug_info, &operand.kind) {
            self.function.names.entry(value).or_insert_with(|| name.as_str().into());
        }
        let var = self.var_of(cell, 0);
        self.assign(var, value);
        if register == Type::B128 {
            let high =
                if ty.is_signed() { self.shr_s(value, 63) } else { self.constant(Ty::B64, 0) };
            let var = self.var_of(cell, 1);
            self.assign(var, high);
        }
    }

    /// The halves of a `b128`, low first, or the one value of another type.
    pub(crate) fn read_parts(&mut self, operand: &Operand, ty: Type, fit: Fit) -> Values {
        if ty != Type::B128 {
            return smallvec![self.read_as(operand, ty, fit)];
        }
        if let OperandKind::Constant(Constant::Integer(low)) = operand.kind {
            return [low, 0].map(|half| self.constant(Ty::B64, half)).into_iter().collect();
        }
        let cell = self.cell_of(operand, ty, fit);
        (0..2)
            .map(|half| {
                cell.map(|cell| self.fetch_cell(cell, half)).unwrap_or_else(|| self.undef(Ty::B64))
            })
            .collect()
    }

    pub(crate) fn write_parts(&mut self, operand: &Operand, ty: Type, fit: Fit, parts: &[Value]) {
        if ty != Type::B128 {
            return self.write_as(operand, ty, fit, parts[0]);
        }
        let Some(cell) = self.cell_of(operand, ty, fit) else { return };
        for (half, &part) in (0..).zip(parts) {
            let var = self.var_of(cell, half);
            self.assign(var, part);
        }
    }

    /// The `count` elements of `{a, b}` or of a vector register. One element needs no braces.
    pub(crate) fn elements(&mut self, operand: &Operand, count: usize) -> Vec<Operand> {
        let element = |kind| Operand { kind, span: operand.span };
        match &operand.kind {
            OperandKind::Vector(elements) if elements.len() == count => return elements.clone(),
            OperandKind::Vector(_) => {}
            _ if count == 1 => return vec![operand.clone()],
            OperandKind::Name(name) if self.lanes_of(operand) == count => {
                let member = |lane: usize| Box::new(format!("{lane}").into());
                return (0..count)
                    .map(|lane| element(OperandKind::Member(name.clone(), member(lane))))
                    .collect();
            }
            _ => {}
        }
        self.bad_operand::<()>(&format!("a vector of {count}"), operand);
        vec![element(OperandKind::Sink); count]
    }

    /// How many elements an operand has.
    pub(crate) fn lanes_of(&self, operand: &Operand) -> usize {
        match &operand.kind {
            OperandKind::Vector(elements) => elements.len(),
            OperandKind::Name(name) => match self.lookup(name) {
                Some(Binding::Register(register)) => register.lanes.into(),
                None if special::is_vector(name) => 4,
                _ => 1,
            },
            _ => 1,
        }
    }

    /// The values of a vector; two for each `b128`.
    pub(crate) fn read_vector(
        &mut self,
        operand: &Operand,
        ty: Type,
        count: usize,
        fit: Fit,
    ) -> Vec<Value> {
        let (mut values, fit) = (Vec::new(), self.fit_of_elements(operand, ty, fit));
        for element in self.elements(operand, count) {
            match element.kind {
                OperandKind::Sink => {
                    values.extend(vec![self.undef(ty.ty()); ty.bits.div_ceil(64) as usize])
                }
                _ => values.extend(self.read_parts(&element, ty, fit)),
            }
        }
        values
    }

    pub(crate) fn write_vector(&mut self, operand: &Operand, ty: Type, fit: Fit, values: &[Value]) {
        let fit = self.fit_of_elements(operand, ty, fit);
        let parts = values.chunks(ty.bits.div_ceil(64) as usize);
        for (element, parts) in self.elements(operand, parts.len()).iter().zip(parts) {
            self.write_parts(element, ty, fit, parts);
        }
    }

    /// An operand that must be an integer constant.
    pub(crate) fn immediate(&mut self, operand: &Operand) -> u64 {
        match operand.kind {
            OperandKind::Constant(Constant::Integer(bits)) => bits,
            _ => self.bad_operand("an integer constant", operand).unwrap_or(0),
        }
    }

    /// Both sides of `d|p`, or the one operand.
    pub(crate) fn pair<'o>(&self, operand: &'o Operand) -> (&'o Operand, Option<&'o Operand>) {
        match &operand.kind {
            OperandKind::Pair(both) => (&both[0], Some(&both[1])),
            _ => (operand, None),
        }
    }

    /// The type that an operand's register was declared with.
    pub(crate) fn register_type(&self, operand: &Operand) -> Option<Type> {
        let (OperandKind::Name(name) | OperandKind::Member(name, _)) = &operand.kind else {
            return None;
        };
        match self.lookup(name)? {
            Binding::Register(register) => Some(register.ty),
            _ => None,
        }
    }

    /// Refuses an operand that is not what was `wanted`.
    pub(crate) fn bad_operand<T>(&mut self, wanted: &str, operand: &Operand) -> Option<T> {
        let message = match &operand.kind {
            OperandKind::Name(name) if self.lookup(name).is_none() => {
                format!("`{name}` is not declared; expected {wanted}")
            }
            OperandKind::Name(name) => format!("expected {wanted}, not `{name}`"),
            _ => format!("expected {wanted}"),
        };
        self.invalid(message, operand.span);
        None
    }

    pub(super) fn read_guard(&mut self, name: &Name) -> Value {
        self.read_name(&name.text, None, name.span, Type::PRED, Fit::Exact)
            .unwrap_or_else(|| self.undef(Ty::Bool))
    }

    fn read_name(
        &mut self,
        name: &str,
        member: Option<&str>,
        span: Span,
        ty: Type,
        fit: Fit,
    ) -> Option<Value> {
        let value = match (self.lookup(name), member) {
            (Some(Binding::Register(register)), _) => {
                let cell = self.cell(register, name, member, span, ty, fit)?;
                Some(self.fetch_cell(cell, 0))
            }
            (Some(binding), None) if fit.takes_kind(Type::U64, ty) => {
                self.address_of(binding, span)
            }
            (Some(_), _) => None,
            (None, _) => {
                let value = self.special_register(name, member, span)?;
                fit.takes_kind(special::type_of(name), ty).then_some(value)
            }
        };
        let Some(value) = value.filter(|&value| (self.ty(value) == Ty::Bool) == (ty == Type::PRED))
        else {
            self.invalid(format!("`{name}` is not a value of type `.{}`", ty.name), span);
            return None;
        };
        let value = self.resize(value, ty.ty());
        Some(self.and(value, low_mask(ty.bits)))
    }

    fn cell_of(&mut self, operand: &Operand, ty: Type, fit: Fit) -> Option<Cell> {
        let (name, member) = match &operand.kind {
            OperandKind::Sink => return None,
            OperandKind::Name(name) => (name, None),
            OperandKind::Member(name, member) => (name, Some(member.as_str())),
            OperandKind::Vector(only) if only.len() == 1 => return self.cell_of(&only[0], ty, fit),
            _ => return self.bad_operand("a register", operand),
        };
        match self.lookup(name) {
            Some(Binding::Register(register)) => {
                self.cell(register, name, member, operand.span, ty, fit)
            }
            _ => self.bad_operand("a register", operand),
        }
    }

    fn cell(
        &mut self,
        register: Register,
        name: &str,
        member: Option<&str>,
        span: Span,
        ty: Type,
        fit: Fit,
    ) -> Option<Cell> {
        let lane = match member {
            None => (register.lanes == 1).then_some(0),
            Some("x" | "r") => Some(0),
            Some("y" | "g") => Some(1),
            Some("z" | "b") => Some(2),
            Some("w" | "a") => Some(3),
            Some(number) => number.parse().ok(),
        };
        let declared = register.ty;
        let message = match lane.filter(|&lane| lane < register.lanes) {
            Some(lane) if fit.takes_register(declared, ty) => return Some(Cell(register, lane)),
            Some(_) => format!(
                "`{name}` is a `.{}` register, where `.{}` is needed",
                declared.name, ty.name
            ),
            None if member.is_some() => {
                format!("`{name}` has no element `.{}`", member.unwrap_or_default())
            }
            None => format!("`{name}` is a vector, where one element is needed"),
        };
        self.invalid(message, span);
        None
    }

    fn var_of(&mut self, Cell(register, lane): Cell, half: u8) -> Var {
        let key = (register.declaration, register.index, 2 * lane + half);
        *self.frame.registers.entry(key).or_insert_with(|| self.b.add_var(register.ty.ty()))
    }

    fn fetch_cell(&mut self, cell: Cell, half: u8) -> Value {
        let var = self.var_of(cell, half);
        let value = self.fetch(var);
        self.assume(value, Known::at_most(low_mask(cell.0.ty.bits)));
        value
    }
}
