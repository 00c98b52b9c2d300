//! What each value points into, if it is an address: a *base*, and a bound on the offset from it.
//!
//! A PTX pointer is an integer, so this follows arithmetic forward. A base survives adding a number,
//! aligning, and merging with itself. Any other way of computing a value as wide as a pointer may give
//! a pointer to any space.
//!
//! | value                    | base         | offset         | space of a generic access |
//! | ------------------------ | ------------ | -------------- | ------------------------- |
//! | `cvta.local(frame) + 8`  | `frame`      | 8              | local                     |
//! | `p + 4 * (int) i`        | argument `p` | within 2³⁴     | global                    |
//! | `p + *distance`          | argument `p` | anything       | any                       |
//! | `high << 32 \| low`      | none known   |                | any                       |
//!
//! The spaces lie at least 2⁶² apart, so an offset that is *near*, a sum of words with small factors,
//! cannot lead from one to another. It can lead to another buffer.

use crate::front::Kernel;
use crate::ir::{Cfg, Function, IdMap, Input, Op, Scalar, Space, Symbol, Ty, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Base {
    /// There is none: the value is an index or a size, and all offset.
    Number,
    /// The argument at this byte, of which nothing says whether it is a pointer or a number.
    Unmarked(u32),
    /// A pointer or a number, as anything loaded is.
    Opaque,
    /// The pointer at this byte of the arguments.
    Argument(u32),
    Symbol(Symbol),
    /// One of the module's variables.
    Variables,
    /// One of several arguments or symbols.
    Several,
    /// Made from pointers in some other way, so that no sum with it has a base either.
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Offset {
    Exact(i64),
    /// A sum of terms that each fit in this many bits, beside their signs.
    Within(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Address {
    pub(crate) base: Base,
    offset: Offset,
    /// The space of the base, if it is a generic pointer, and not an address in a space of its own.
    space: Option<Space>,
    /// Whether the base may be null instead.
    may_be_null: bool,
}

use Base::*;
use Offset::*;

impl Offset {
    fn bits(self) -> u32 {
        match self {
            Exact(offset) => 64 - offset.unsigned_abs().leading_zeros(),
            Within(bits) => bits,
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Exact(a), Exact(b)) => Exact(a.wrapping_add(b)),
            _ => Within(self.bits().max(other.bits())),
        }
    }
}

impl Base {
    fn is_variable(self) -> bool {
        matches!(self, Variables | Symbol(Symbol::Variable(_)))
    }

    fn is_object(self) -> bool {
        matches!(self, Argument(_) | Symbol(_) | Variables | Several)
    }

    fn is_pointer(self) -> bool {
        self.is_object() || self == Mixed
    }
}

impl Address {
    const NULL: Self = Self::number(Exact(0));

    const fn number(offset: Offset) -> Self {
        Self { base: Number, offset, space: None, may_be_null: false }
    }

    const fn unknown(base: Base) -> Self {
        Self { base, ..Self::number(Within(64)) }
    }

    const fn global(base: Base) -> Self {
        Self { base, space: Some(Space::Global), ..Self::NULL }
    }

    /// The symbol that it is an offset from.
    pub(crate) fn symbol(self) -> Option<Symbol> {
        match self.base {
            Symbol(symbol) if !self.may_be_null => Some(symbol),
            _ => None,
        }
    }

    /// The symbol and the offset, if that is a constant.
    pub(crate) fn exact(self) -> Option<(Symbol, u32)> {
        let Exact(offset) = self.offset else { return None };
        Some((self.symbol()?, offset.try_into().ok()?))
    }

    /// Whether its base is sure to point into global memory that the launch was given.
    pub(crate) fn has_global_object(self) -> bool {
        self.base.is_object() && self.space == Some(Space::Global) && !self.may_be_null
    }

    /// A shared or local address that is not generic, which is a small number too.
    fn is_own_space(self) -> bool {
        self.base.is_object() && self.space.is_none()
    }

    /// Its size as a term of a sum.
    fn as_offset(self) -> Offset {
        match self.base {
            Number => self.offset,
            _ if self.is_own_space() => self.offset.plus(Within(32)),
            _ => Within(64),
        }
    }

    fn moved(self, by: Offset) -> Self {
        Self { offset: self.offset.plus(by), ..self }
    }

    fn plus(self, other: Self) -> Self {
        // The term that is surer to be the pointer gives the base.
        let rank = |term: Self| match term.base {
            Number => 0,
            Unmarked(_) | Opaque => 1,
            _ if term.is_own_space() => 2,
            _ => 3,
        };
        let (first, second) = if rank(self) >= rank(other) { (self, other) } else { (other, self) };
        match (rank(first), rank(second)) {
            (1, 1) => Self::unknown(Opaque),
            (2, 2) | (3, 3) => Self::unknown(Mixed),
            _ => first.moved(second.as_offset()),
        }
    }

    fn minus(self, other: Self) -> Self {
        let distance = Within(self.offset.bits().max(other.offset.bits()));
        let is_one =
            matches!(self.base, Argument(_) | Symbol(_)) && !self.may_be_null && !other.may_be_null;
        match (self.base, other.base, other.offset) {
            (_, Number, Exact(offset)) => self.moved(Exact(offset.wrapping_neg())),
            (_, Number, offset) => self.moved(offset),
            (a, b, _) if a == b && is_one && self.space == other.space => Self::number(distance),
            (a, b, _) if a.is_pointer() || b.is_pointer() => Self::unknown(Mixed),
            _ => Self::unknown(Opaque),
        }
    }

    fn either(self, other: Self) -> Self {
        if let (Self::NULL, only) | (only, Self::NULL) = (self, other)
            && only.base != Number
        {
            return Self { may_be_null: true, ..only };
        }
        let is_same_space = self.space == other.space;
        let base = match (self.base, other.base) {
            (a, b) if a == b && (is_same_space || !a.is_object()) => a,
            (a, b) if a.is_variable() && b.is_variable() => Variables,
            (a, b) if a.is_object() && b.is_object() && is_same_space => Several,
            (a, b) if a.is_pointer() || b.is_pointer() => Mixed,
            _ => Opaque,
        };
        // Bounds are rounded up, so that a loop settles in few sweeps.
        let bits = self.offset.bits().max(other.offset.bits()).next_multiple_of(16);
        Self {
            base,
            offset: if self.offset == other.offset { self.offset } else { Within(bits) },
            space: self.space.filter(|_| is_same_space),
            may_be_null: self.may_be_null || other.may_be_null,
        }
    }
}

pub(crate) struct Addresses<'a> {
    kernel: &'a Kernel<'a>,
    function: &'a Function,
    /// The arguments that the kernel converts to global addresses.
    marked: Vec<u32>,
    /// Nothing, for a value that is undefined or that no sweep has reached.
    found: IdMap<Value, Option<Address>>,
}

impl<'a> Addresses<'a> {
    /// Needs SSA.
    pub(crate) fn find(kernel: &'a Kernel<'a>, function: &'a Function) -> Self {
        let mut this =
            Self { kernel, function, marked: Vec::new(), found: function.insts.table(None) };
        let converted =
            function.placed().filter(|(_, inst)| inst.op == Op::ToGeneric(Space::Global));
        this.marked = converted.filter_map(|(_, inst)| this.argument(inst.args[0])).collect();
        for (value, inst) in function.insts.iter() {
            if inst.op.is_unpinned() && inst.op != Op::Undef {
                this.found[value] = Some(this.of_result(value));
            }
        }
        let (cfg, incoming) = (Cfg::new(function), function.incoming());
        let mut is_stale = function.insts.table(true);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &cfg.order {
                for &param in &function[block].params {
                    let given =
                        incoming[param].iter().chain([&param]).filter_map(|&arg| this.found[arg]);
                    let merged = given.reduce(Address::either);
                    is_stale[param] = std::mem::replace(&mut this.found[param], merged) != merged;
                    changed |= is_stale[param];
                }
                for &value in &function[block].insts {
                    let is_fresh = |&arg: &Value| function[arg].op.is_unpinned() || !is_stale[arg];
                    let is_settled =
                        this.found[value].is_some() && function[value].args.iter().all(is_fresh);
                    let found =
                        if is_settled { this.found[value] } else { Some(this.of_result(value)) };
                    is_stale[value] = std::mem::replace(&mut this.found[value], found) != found;
                }
            }
        }
        this
    }

    pub(crate) fn of(&self, value: Value) -> Address {
        self.found[value].unwrap_or(Address::NULL)
    }

    /// Whether the offset is too small to lead into another space.
    pub(crate) fn is_near(&self, value: Value) -> bool {
        self.of(value).offset.bits() <= self.near_bits()
    }

    /// The space that a generic pointer is sure to be in, unless it is null.
    pub(crate) fn space(&self, value: Value) -> Option<Space> {
        let address = self.of(value);
        let is_null_for_window = address.may_be_null && address.space != Some(Space::Global);
        address.space.filter(|_| self.is_near(value) && !is_null_for_window)
    }

    fn near_bits(&self) -> u32 {
        self.kernel.pointer.bits() - 8
    }

    /// The byte of the arguments that a value is, if it is as wide as a pointer.
    fn argument(&self, value: Value) -> Option<u32> {
        let word = |value: Value| match self.function[value].op {
            Op::Input(Input::Argument(offset)) => Some(offset),
            _ => None,
        };
        if self.kernel.pointer == Ty::B32 {
            return word(value);
        }
        let [low, high] = self.function.operands_of(value, Scalar::Pack)?;
        word(low).filter(|&low| word(high) == Some(low + 4))
    }

    fn of_argument(&self, offset: u32) -> Address {
        let parameter = self.kernel.parameters.iter().find(|parameter| parameter.offset == offset);
        let declared = parameter.and_then(|parameter| parameter.points_to.as_deref());
        let is_marked = matches!(declared, Some("global" | "const" | "generic"))
            || self.marked.contains(&offset);
        // The host has no pointer into any other space to pass.
        match &self.kernel.shape.pointers {
            Some(pointers) if pointers.contains(&offset) => Address::global(Argument(offset)),
            Some(_) => Address::global(Opaque),
            None if is_marked => Address::global(Argument(offset)),
            None => Address::global(Unmarked(offset)),
        }
    }

    fn of_result(&self, value: Value) -> Address {
        let (inst, pointer) = (&self.function[value], self.kernel.pointer);
        let operand = |index: usize| self.of(inst.args[index]);
        let known_bits = 64 - inst.known.max.leading_zeros();
        let found = match (inst.op, self.argument(value)) {
            (_, Some(offset)) => return self.of_argument(offset),
            (Op::Const(bits), _) => return Address::number(Exact(inst.ty.signed(bits))),
            (Op::Address(symbol @ Symbol::Variable(_)), _) => {
                return Address::global(Symbol(symbol));
            }
            (Op::Address(symbol), _) => return Address { base: Symbol(symbol), ..Address::NULL },
            (Op::Input(Input::VariablesAddress(_)), _) if pointer == Ty::B32 => {
                Address::global(Variables)
            }
            (Op::ToGeneric(space), _) => return self.converted(operand(0), space),
            (Op::Scalar(op), _) => self.of_scalar(op, value),
            _ => Address::unknown(Opaque),
        };
        let is_small = inst.ty != pointer || known_bits <= pointer.bits() / 2;
        let keeps_base = found.is_own_space() || (found.base == Mixed && known_bits > 16);
        match found.base {
            Number if found.offset.bits() <= known_bits => found,
            Number => Address::number(Within(known_bits)),
            _ if is_small && !keeps_base => Address::number(Within(known_bits)),
            _ => found,
        }
    }

    /// `cvta` states the space, whatever else is known.
    fn converted(&self, address: Address, space: Space) -> Address {
        let near = Within(self.near_bits());
        let stated = Address { space: Some(space), offset: near, ..Address::unknown(Mixed) };
        match (address.base, space) {
            (Unmarked(offset), Space::Global) => Address { base: Argument(offset), ..address },
            (base, Space::Global) if base.is_object() && !address.is_own_space() => address,
            (Symbol(_), Space::Shared | Space::Local)
                if address.is_own_space() && !address.may_be_null =>
            {
                let is_near = address.offset.bits() <= self.near_bits();
                Address {
                    base: address.base,
                    offset: if is_near { address.offset } else { near },
                    ..stated
                }
            }
            _ => stated,
        }
    }

    fn of_scalar(&self, op: Scalar, value: Value) -> Address {
        use Scalar::*;
        let inst = &self.function[value];
        let (first, last) = (inst.args[0], inst.args[inst.args.len() - 1]);
        let (a, b) = (self.of(first), self.of(last));
        let constant = self.function.as_constant(last);
        let is_near_number = |term: Address| term.base == Number && term.offset.bits() <= 32;
        let operands = || inst.args.iter().map(|&arg| self.of(arg).base);
        match (op, constant) {
            (Add, _) => a.plus(b),
            (Sub, _) => a.minus(b),
            (Select, _) => self.of(inst.args[1]).either(b),
            (MinU | MaxU | MinS | MaxS, _) => a.either(b),
            // Aligning down clears some low bits, and a tag or a swizzle changes some.
            (And, Some(mask)) if inst.ty.signed(mask) < 0 && is_near_number(b) => {
                a.moved(Within(b.offset.bits()))
            }
            (Or | Xor, _)
                if self.function[last].known.max <= u32::MAX.into() && b.base == Number =>
            {
                a.moved(Within(b.offset.bits()))
            }
            (Low, _) => match (a.base, a.space) {
                (Symbol(_), None | Some(Space::Shared | Space::Local)) => {
                    Address { space: None, ..a }
                }
                (Mixed, None) => a,
                _ => Address::number(Within(32)),
            },
            (Pack, Some(0)) | (SignExtend, _) if a.base.is_pointer() => a,
            (Pack, Some(0)) | (SignExtend, _) => Address::number(Within(32)),
            (Pack, _)
                if [first, last].map(|word| self.function[word].op)
                    == [false, true].map(|high| Op::Input(Input::VariablesAddress(high))) =>
            {
                Address::global(Variables)
            }
            _ if operands().any(Base::is_pointer) => Address::unknown(Mixed),
            // A pointer can be put together from words, or shifted down and up again.
            (Pack, _) | (Shl, None | Some(32..)) => Address::unknown(Opaque),
            (Mul, Some(_)) if b.offset.bits() > 32 => Address::unknown(Opaque),
            (Shl | Mul, _) if operands().all(|base| base != Opaque) => {
                let factor =
                    if op == Shl { constant.unwrap_or(64) as u32 } else { b.as_offset().bits() };
                Address::number(Within((a.as_offset().bits() + factor).min(64)))
            }
            _ if operands().all(|base| base == Number) => Address::number(Within(64)),
            _ => Address::unknown(Opaque),
        }
    }
}
