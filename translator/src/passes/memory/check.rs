//! `--check`: tests each access for its alignment and its bounds.
//!
//! The bounds are those of the variable that the address comes from, where that is plain. Otherwise
//! they are those of the allocation that holds a global address, or of the whole space.
//!
//! A thread notes its first bad access, and reports it when it next goes round a loop or ends. A branch
//! at each access would make large kernels take minutes to compile.

use crate::MemoryMode;
use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::Hidden;
use crate::manifest::status::SiteKind;
use crate::passes::optimize::{simplify, vars_to_values};

const PAGE_BITS: u64 = 12;

#[derive(Clone, Copy, PartialEq)]
enum Base {
    None,
    One(Symbol),
    Several,
}

/// A thread's first bad access: 1 + its site, or 0, and then the words of detail.
struct Finding([Var; 5]);

impl Finding {
    fn note(&self, b: &mut Builder, is_bad: Value, words: [Value; 5]) {
        let earlier = b.get(self.0[0]);
        let is_first = b.eq(earlier, 0);
        let is_new = b.and(is_bad, is_first);
        for (var, word) in self.0.into_iter().zip(words) {
            let kept = b.get(var);
            let kept = b.select(is_new, word, kept);
            b.set(var, kept);
        }
    }

    fn report(&self, b: &mut Builder) {
        let [number, low, high, misaligned, size] = self.0.map(|var| b.get(var));
        let args = [b.ne(number, 0), b.sub(number, 1), low, high, misaligned, size];
        b.push(Op::Fault, Ty::Unit, &args);
    }
}

pub(crate) fn add_checks(kernel: &Kernel, mut function: Function) -> Function {
    if !kernel.options.check {
        return function;
    }
    let bases = find_bases(&function);
    let finding = Finding([(); 5].map(|()| function.vars.push(Ty::B32)));
    let zero = function.create(Op::Const(0), Ty::B32, &[], 0);
    let starts = finding.0.map(|var| function.create(Op::Set(var), Ty::Unit, &[zero], 0));
    function.blocks[Block::entry()].insts.splice(0..0, starts);
    let checked = rewrite(&function, |b, old, args| {
        let op = function[old].op;
        if op == Op::Fault {
            finding.report(b);
        }
        let access = op.access().filter(|access| {
            matches!(access.space, Space::Global | Space::Shared | Space::Local | Space::Param)
        })?;
        let symbol = match bases[function[old].args[0]] {
            Base::One(symbol) if space_of(symbol) == access.space => Some(symbol),
            _ => None,
        };
        let (is_bad, words) = examine(kernel, b, op, access, symbol, args[0]);
        finding.note(b, is_bad, words);
        // Only an access by device address can do harm beyond the failed launch.
        (access.space == Space::Global && kernel.memory_mode() == MemoryMode::Address).then(|| {
            let results = if matches!(op, Op::Store(_)) { 0 } else { access.count.into() };
            b.fork(is_bad, |b, is_bad| match is_bad {
                true => Values::from_elem(b.constant(access.ty(), 0), results),
                false => b.memory(op, args[0], &args[1..]),
            })
        })
    });

    let cfg = Cfg::new(&checked);
    let mut b = Builder::resume(checked);
    for &block in &cfg.order {
        let edges = b.function[block].end.edges();
        if edges.is_empty() || edges.iter().any(|edge| cfg.place(edge.to) <= cfg.place(block)) {
            b.switch_to(block);
            finding.report(&mut b);
        }
    }
    vars_to_values(&mut b.function);
    simplify(b.function)
}

/// Whether the access is bad, and the words of its finding.
fn examine(
    kernel: &Kernel,
    b: &mut Builder,
    op: Op,
    access: Access,
    symbol: Option<Symbol>,
    address: Value,
) -> (Value, [Value; 5]) {
    let (outside, variable, place, size) = match bounds(kernel, b, access.space, symbol) {
        Some((start, size, variable)) => {
            let offset = b.sub(address, start);
            let limit = b.resize(size, b.ty(offset));
            let place = if b.ty(offset) == Ty::B32 { b.sign_extend(offset) } else { offset };
            (is_outside(b, offset, limit, access), variable, place, size)
        }
        None => {
            let address = b.resize(address, Ty::B64);
            (is_unallocated(b, address, access), None, address, b.word(0))
        }
    };
    let low = b.resize(address, Ty::B32);
    let remainder = b.and(low, u64::from(access.size() - 1));
    let misaligned = b.ne(remainder, 0);
    let space = format!("{:?}", access.space).to_lowercase();
    let kind = SiteKind::Access {
        space,
        variable,
        bytes: access.size(),
        writes: !matches!(op, Op::Load(_)),
    };
    let number = b.site(kind) + 1;
    (
        b.or(outside, misaligned),
        [b.word(number), b.low(place), b.high(place), b.resize(misaligned, Ty::B32), size],
    )
}

fn space_of(symbol: Symbol) -> Space {
    match symbol {
        Symbol::Variable(_) => Space::Global,
        Symbol::Shared(_) | Symbol::DynamicShared => Space::Shared,
        Symbol::Slot(_) | Symbol::LocalEnd => Space::Local,
    }
}

/// The start, the size and the name of what an address must lie in.
fn bounds(
    kernel: &Kernel,
    b: &mut Builder,
    space: Space,
    symbol: Option<Symbol>,
) -> Option<(Value, Value, Option<String>)> {
    let address = |b: &mut Builder, symbol| {
        b.push(
            Op::Address(symbol),
            if space == Space::Global { kernel.pointer } else { Ty::B32 },
            &[],
        )
    };
    let (size, name) = match (symbol, space) {
        (Some(Symbol::Variable(index)), _) => {
            let variable = &kernel.module.variables().items[index as usize];
            (b.word(variable.size as u32), Some(variable.name.clone()))
        }
        (Some(Symbol::Shared(index)), _) => (
            b.word(b.function.shared.variables[index as usize].size),
            Some(b.function.shared.variables[index as usize].name.to_string()),
        ),
        (Some(Symbol::Slot(slot)), _) => {
            (b.word(b.function.slots[slot].size), Some(b.function.slots[slot].name.to_string()))
        }
        (Some(_), _) => (kernel.dynamic_shared_bytes(b), Some("dynamic shared memory".to_owned())),
        (None, Space::Shared) => {
            let (fixed, dynamic) =
                (address(b, Symbol::DynamicShared), kernel.dynamic_shared_bytes(b));
            (b.add(fixed, dynamic), None)
        }
        (None, Space::Local) => (address(b, Symbol::LocalEnd), None),
        (None, Space::Param) => (b.word(kernel.argument_bytes()), None),
        (None, _) => return None,
    };
    let start = match symbol {
        Some(symbol) => address(b, symbol),
        None => b.word(0),
    };
    Some((start, size, name))
}

fn is_outside(b: &mut Builder, offset: Value, size: Value, access: Access) -> Value {
    let end = b.add(offset, u64::from(access.size()));
    let (starts_outside, ends_outside) = (b.ge_u(offset, size), b.gt_u(end, size));
    b.or(starts_outside, ends_outside)
}

fn is_unallocated(b: &mut Builder, address: Value, access: Access) -> Value {
    let page = b.shr_u(address, PAGE_BITS);
    let (page, entries) = (b.low(page), b.input(Input::Hidden(Hidden::AllocationEntries)));
    let entry = b.rem_u(page, entries);
    let range = b.load(Access::of(Space::Array(Area::Allocations), 8).times(2), entry);
    let (offset, size) = (b.sub(address, range[0]), b.sub(range[1], range[0]));
    is_outside(b, offset, size, access)
}

/// The symbol that each value is an offset from.
fn find_bases(function: &Function) -> IdMap<Value, Base> {
    let (cfg, incoming) = (Cfg::new(function), function.incoming());
    let mut bases = function.insts.table(None);
    for (value, inst) in function.insts.iter().filter(|(_, inst)| inst.op.is_unpinned()) {
        bases[value] =
            Some(if let Op::Address(symbol) = inst.op { Base::One(symbol) } else { Base::None });
    }
    let either = |a: Base, b: Base| if a == b { a } else { Base::Several };
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &value in cfg
            .order
            .iter()
            .flat_map(|&block| function[block].params.iter().chain(&function[block].insts))
        {
            let inst = &function[value];
            let operands: smallvec::SmallVec<[Base; 4]> =
                inst.args.iter().map(|&arg| bases[arg].unwrap_or(Base::None)).collect();
            let found = match (inst.op, &operands[..]) {
                (Op::Param, _) => incoming[value]
                    .iter()
                    .filter_map(|&arg| bases[arg])
                    .reduce(either)
                    .unwrap_or(Base::None),
                (Op::Scalar(Scalar::Select), &[_, a, b]) => either(a, b),
                (Op::Scalar(Scalar::Add), &[Base::None, only])
                | (Op::Scalar(Scalar::Add | Scalar::Sub | Scalar::Pack), &[only, Base::None])
                | (Op::Scalar(Scalar::Low) | Op::ToGeneric(_), &[only]) => only,
                (Op::Scalar(_), operands) if operands.iter().any(|&base| base != Base::None) => {
                    Base::Several
                }
                _ => Base::None,
            };
            let found = Some(bases[value].map_or(found, |old| either(old, found)));
            changed |= std::mem::replace(&mut bases[value], found) != found;
        }
    }
    let mut found = function.insts.table(Base::None);
    bases.iter().for_each(|(value, base)| found[value] = base.unwrap_or(Base::None));
    found
}
