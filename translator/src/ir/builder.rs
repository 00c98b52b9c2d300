//! Appends instructions to a function, folding them and sharing equal ones.

use std::hash::BuildHasher;

use hashbrown::hash_table::{Entry, HashTable};
use rustc_hash::FxBuildHasher;

use super::*;

pub(crate) struct Builder {
    pub(crate) function: Function,
    /// The source position that new instructions get.
    pub(crate) position: u32,
    pub(super) block: Block,
    computed: HashTable<Computed>,
    /// For each region, whether it dominates the current block.
    in_force: Vec<bool>,
    region: Region,
    pub(super) fold_depth: u32,
}

/// A stretch of code whose results can be reused while it is in force.
#[derive(Clone, Copy)]
pub(super) struct Region(u32);

/// A pure result. The instruction itself is the key, which keeps the table small enough for the cache.
struct Computed {
    hash: u32,
    value: Value,
    region: Region,
}

/// The table takes bits from both ends of a hash.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

const EVERYWHERE: Region = Region(0);

impl Builder {
    /// Starts a function, at its entry.
    pub(crate) fn new() -> Self {
        let mut function = Function::default();
        function.add_block();
        Self::resume(function)
    }

    /// Starts a function that has the variables, memory and sites of another.
    pub(crate) fn beside(other: &Function) -> Self {
        let mut b = Self::new();
        b.reserve(other.insts.len());
        b.function.vars = other.vars.clone();
        b.function.slots = other.slots.clone();
        b.function.shared = other.shared.clone();
        b.function.sites = other.sites.clone();
        b
    }

    /// Goes on with a function, at the end of its entry block.
    pub(crate) fn resume(function: Function) -> Self {
        Self {
            function,
            position: 0,
            block: Block::entry(),
            computed: HashTable::new(),
            in_force: vec![true, true],
            region: Region(1),
            fold_depth: 0,
        }
    }

    /// Makes room for about this many instructions.
    fn reserve(&mut self, insts: usize) {
        self.function.insts.reserve(insts);
        self.computed.reserve(insts, |other| spread(other.hash));
    }

    pub(crate) fn block(&self) -> Block {
        self.block
    }

    pub(crate) fn add_block(&mut self) -> Block {
        self.function.add_block()
    }

    /// Moves to a block that the current one need not dominate.
    pub(crate) fn switch_to(&mut self, block: Block) {
        self.close(self.region);
        self.enter_dominated(block);
    }

    /// Moves to a block that every region in force dominates, and opens a region for it.
    pub(super) fn enter_dominated(&mut self, block: Block) -> Region {
        self.block = block;
        self.region = Region(self.in_force.len() as u32);
        self.in_force.push(true);
        self.region
    }

    pub(super) fn close(&mut self, region: Region) {
        self.in_force[region.0 as usize] = false;
    }

    pub(crate) fn end(&mut self, end: Terminator) {
        let block = &mut self.function.blocks[self.block];
        (block.end, block.position) = (end, self.position);
    }

    pub(crate) fn jump(&mut self, to: Block, args: &[Value]) {
        self.end(Terminator::Jump(Edge { to, args: args.to_vec() }));
    }

    pub(crate) fn branch_to(
        &mut self,
        condition: Value,
        then: impl Into<Edge>,
        otherwise: impl Into<Edge>,
    ) {
        let edges = [then.into(), otherwise.into()];
        let end = match (
            self.as_constant(condition),
            self.function.operands_of(condition, Scalar::Not),
        ) {
            (Some(truth), _) => Terminator::Jump(edges[usize::from(truth == 0)].clone()),
            (_, Some([opposite])) => {
                let [then, otherwise] = edges;
                Terminator::Branch(opposite, [otherwise, then])
            }
            _ => Terminator::Branch(condition, edges),
        };
        self.end(end);
    }

    /// Jumps to `targets[index]`, or to the last one if there is none, by halving.
    pub(crate) fn jump_table(&mut self, index: Value, targets: &[Edge]) {
        let mut pending = vec![(self.block, 0..targets.len())];
        while let Some((block, range)) = pending.pop() {
            self.switch_to(block);
            if range.len() == 1 {
                self.end(Terminator::Jump(targets[range.start].clone()));
                continue;
            }
            let middle = range.start + range.len() / 2;
            let is_low = self.lt_u(index, middle as u64);
            let [low, high] = [range.start..middle, middle..range.end].map(|half| {
                if half.len() == 1 {
                    return targets[half.start].clone();
                }
                let block = self.add_block();
                pending.push((block, half));
                block.into()
            });
            self.branch_to(is_low, low, high);
        }
    }

    /// Builds `body` in `block`, then comes back to where it was.
    pub(crate) fn within<R>(&mut self, block: Block, body: impl FnOnce(&mut Self) -> R) -> R {
        let outer = (self.block, self.region);
        self.enter_dominated(block);
        let result = body(self);
        self.close(self.region);
        (self.block, self.region) = outer;
        result
    }

    /// Leaves by `edge` if `condition` holds, and goes on in a new block otherwise.
    pub(crate) fn leave_if(&mut self, condition: Value, edge: Edge) {
        let next = self.add_block();
        self.branch_to(condition, edge, next);
        self.block = next;
    }

    /// Goes on in a new block. Gives the old one and the new.
    pub(crate) fn split(&mut self) -> (Block, Block) {
        let next = self.add_block();
        self.jump(next, &[]);
        (std::mem::replace(&mut self.block, next), next)
    }

    /// Appends any operation.
    pub(crate) fn push(&mut self, op: Op, ty: Ty, args: &[Value]) -> Value {
        match op {
            Op::Scalar(op) => self.scalar(op, args),
            Op::Number(routine) => self.number(routine, args),
            Op::Part(part) if let Some(word) = self.exchanged_constant(args[0], part) => word,
            _ if op.is_pure() => self.pure(op, ty, args),
            _ => self.append(op, ty, args),
        }
    }

    /// An exchange among lanes that came together gives a constant back as it is.
    fn exchanged_constant(&self, whole: Value, part: u8) -> Option<Value> {
        let Inst { op, args, .. } = &self.function[whole];
        let Op::Collective(Collective::Warp(WarpOp::Exchange { words, span }, _)) = *op else {
            return None;
        };
        let present = Op::Collective(Collective::Warp(WarpOp::Ballot, Convergence::Converged));
        let word = args[1 + usize::from(part / span % words)];
        (self.function[args[0]].op == present && self.as_constant(word).is_some()).then_some(word)
    }

    /// Appends an instruction that exists already, and stands in no block.
    pub(crate) fn place(&mut self, value: Value) {
        self.function.blocks[self.block].insts.push(value);
    }

    fn append(&mut self, op: Op, ty: Ty, args: &[Value]) -> Value {
        let value = self.function.create(op, ty, args, self.position);
        if !op.is_unpinned() {
            self.place(value);
        }
        value
    }

    fn pure(&mut self, op: Op, ty: Ty, args: &[Value]) -> Value {
        let hash = FxBuildHasher.hash_one((op, args)) as u32;
        let is_same = |other: &Computed| {
            let inst = || &self.function[other.value];
            other.hash == hash && inst().op == op && inst().ty == ty && inst().args[..] == *args
        };
        let entry = self.computed.entry(spread(hash), is_same, |other| spread(other.hash));
        if let Entry::Occupied(found) = &entry
            && self.in_force[found.get().region.0 as usize]
        {
            return found.get().value;
        }
        let value = Value::new(self.function.insts.len());
        entry.insert(Computed {
            hash,
            value,
            region: if op.is_unpinned() { EVERYWHERE } else { self.region },
        });
        self.append(op, ty, args)
    }

    pub(crate) fn as_constant(&self, value: Value) -> Option<u64> {
        self.function.as_constant(value)
    }

    pub(crate) fn known(&self, value: Value) -> Known {
        self.function[value].known
    }

    /// Records a fact that holds wherever `value` is used.
    pub(crate) fn assume(&mut self, value: Value, known: Known) {
        self.function.insts[value].known = self.known(value).both(known);
    }

    pub(crate) fn undef(&mut self, ty: Ty) -> Value {
        self.pure(Op::Undef, ty, &[])
    }

    pub(crate) fn input(&mut self, input: Input) -> Value {
        self.pure(Op::Input(input), Ty::B32, &[])
    }

    /// The thread's lane in its warp.
    pub(crate) fn lane(&mut self) -> Value {
        let thread = self.input(Input::ThreadIndex);
        self.and(thread, 31)
    }

    pub(crate) fn number(&mut self, routine: crate::ir::numbers::Routine, args: &[Value]) -> Value {
        let constants: Option<smallvec::SmallVec<[u64; 3]>> =
            args.iter().map(|&arg| self.as_constant(arg)).collect();
        match constants.and_then(|constants| routine.fold(&constants)) {
            Some(bits) => self.constant(routine.result_ty(), bits),
            None => self.pure(Op::Number(routine), routine.result_ty(), args),
        }
    }

    /// Appends an operation with `count` results of type `ty`.
    pub(crate) fn push_parts(&mut self, op: Op, args: &[Value], ty: Ty, count: usize) -> Values {
        let whole = self.push(op, Ty::Unit, args);
        (0..count).map(|part| self.pure(Op::Part(part as u8), ty, &[whole])).collect()
    }

    pub(crate) fn barrier(&mut self, scope: Scope) -> Value {
        self.append(Op::Barrier(scope), Ty::Unit, &[])
    }

    /// The lanes of a subgroup of at most 32 in which `truth` holds.
    pub(crate) fn subgroup_ballot(&mut self, truth: Value) -> Value {
        self.push_parts(Op::Subgroup(SubgroupOp::Ballot), &[truth], Ty::B32, 1)[0]
    }

    pub(crate) fn add_var(&mut self, ty: Ty) -> Var {
        self.function.vars.push(ty)
    }

    pub(crate) fn get(&mut self, var: Var) -> Value {
        self.append(Op::Get(var), self.function.vars[var], &[])
    }

    pub(crate) fn set(&mut self, var: Var, value: Value) {
        self.append(Op::Set(var), Ty::Unit, &[value]);
    }

    /// Each element of the access.
    pub(crate) fn load(&mut self, access: Access, address: Value) -> Values {
        match access.count {
            1 => smallvec::smallvec![self.append(Op::Load(access), access.ty(), &[address])],
            count => self.push_parts(Op::Load(access), &[address], access.ty(), count.into()),
        }
    }

    pub(crate) fn store(&mut self, access: Access, address: Value, elements: &[Value]) {
        let args: Values = std::iter::once(address).chain(elements.iter().copied()).collect();
        self.append(Op::Store(access), Ty::Unit, &args);
    }

    pub(crate) fn atomic(
        &mut self,
        access: Access,
        op: AtomicOp,
        address: Value,
        operand: Value,
    ) -> Value {
        self.append(Op::Atomic(access, op), access.ty(), &[address, operand])
    }

    /// Appends a load, store or atomic, and gives its results.
    pub(crate) fn memory(&mut self, op: Op, address: Value, operands: &[Value]) -> Values {
        let args: Values = std::iter::once(address).chain(operands.iter().copied()).collect();
        match op {
            Op::Load(access) => self.load(access, address),
            Op::Atomic(access, _) if access.count > 1 => {
                self.push_parts(op, &args, access.ty(), access.count.into())
            }
            Op::Atomic(access, _) => smallvec::smallvec![self.append(op, access.ty(), &args)],
            Op::Store(_) => {
                self.append(op, Ty::Unit, &args);
                Values::new()
            }
            other => unreachable!("{other:?} is no access"),
        }
    }
}

impl Build for Builder {
    type Value = Value;

    fn ty(&self, value: Value) -> Ty {
        self.function[value].ty
    }

    fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        self.pure(Op::Const(bits & ty.mask()), ty, &[])
    }

    fn scalar(&mut self, op: Scalar, operands: &[Value]) -> Value {
        let mut args = Values::from_slice(operands);
        if op.is_commutative() && self.as_constant(args[0]).is_some() {
            args.swap(0, 1);
        }
        let ty = op.result_ty(self.ty(args[0]), self.ty(args[args.len() - 1]));
        self.fold(op, ty, &args).unwrap_or_else(|| self.pure(Op::Scalar(op), ty, &args))
    }

    fn branch<const N: usize>(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> [Value; N],
        otherwise: impl FnOnce(&mut Self) -> [Value; N],
    ) -> [Value; N] {
        let (mut then, mut otherwise) = (Some(then), Some(otherwise));
        let results = self.fork(condition, |b, truth| {
            let results = match truth {
                true => then.take().map(|arm| arm(b)),
                false => otherwise.take().map(|arm| arm(b)),
            };
            results.into_iter().flatten().collect()
        });
        std::array::from_fn(|i| results[i])
    }
}
