//! Functions, blocks and instructions.

use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::arena::id;
use super::{Access, Id, IdMap, IsValue, Known, Op, Scalar, Sites, Ty};

id!(
    /// An instruction, and its result.
    Value "v"
);
id!(Block "b");
id!(
    /// A mutable cell of one thread.
    Var "x"
);
id!(
    /// A piece of one thread's local memory.
    Slot "s"
);

impl IsValue for Value {}

impl Block {
    pub(crate) fn entry() -> Block {
        Block::new(0)
    }
}

pub(crate) type Values = SmallVec<[Value; 4]>;

#[derive(Clone, Debug)]
pub(crate) struct Inst {
    pub(crate) op: Op,
    pub(crate) ty: Ty,
    pub(crate) args: Values,
    /// Where in the sources the PTX instruction behind it starts.
    pub(crate) position: u32,
    pub(crate) known: Known,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BlockData {
    pub(crate) params: Vec<Value>,
    pub(crate) insts: Vec<Value>,
    pub(crate) end: Terminator,
    /// Where in the sources the last PTX instruction in it starts.
    pub(crate) position: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Terminator {
    /// In a kernel, the thread exits.
    #[default]
    Return,
    Jump(Edge),
    /// The edges for true and false.
    Branch(Value, [Edge; 2]),
}

#[derive(Clone, Debug)]
pub(crate) struct Edge {
    pub(crate) to: Block,
    pub(crate) args: Vec<Value>,
}

impl From<Block> for Edge {
    fn from(to: Block) -> Self {
        Self { to, args: Vec::new() }
    }
}

impl Terminator {
    pub(crate) fn edges(&self) -> &[Edge] {
        match self {
            Terminator::Return => &[],
            Terminator::Jump(edge) => std::slice::from_ref(edge),
            Terminator::Branch(_, edges) => edges,
        }
    }

    pub(crate) fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Terminator::Return => &mut [],
            Terminator::Jump(edge) => std::slice::from_mut(edge),
            Terminator::Branch(_, edges) => edges,
        }
    }

    pub(crate) fn condition(&self) -> Option<Value> {
        match self {
            Terminator::Branch(condition, _) => Some(*condition),
            _ => None,
        }
    }

    pub(crate) fn operands(&self) -> impl Iterator<Item = Value> {
        let args = self.edges().iter().flat_map(|edge| edge.args.iter().copied());
        self.condition().into_iter().chain(args)
    }

    pub(crate) fn map_operands(&mut self, mut map: impl FnMut(Value) -> Value) {
        if let Terminator::Branch(condition, _) = self {
            *condition = map(*condition);
        }
        for arg in self.edges_mut().iter_mut().flat_map(|edge| &mut edge.args) {
            *arg = map(*arg);
        }
    }
}

/// A named piece of shared or local memory.
#[derive(Clone, Debug)]
pub(crate) struct Storage {
    pub(crate) name: Arc<str>,
    pub(crate) size: u32,
    pub(crate) align: u32,
}

impl Storage {
    /// Places items one after another, and gives their offsets and the end.
    pub(crate) fn lay_out<'a>(items: impl Iterator<Item = Option<&'a Storage>>) -> (Vec<u32>, u64) {
        let mut end = 0u64;
        let place = |item: Option<&Storage>| {
            let Some(item) = item else { return 0 };
            let offset = end.next_multiple_of(item.align.into());
            end = offset + u64::from(item.size);
            offset as u32
        };
        (items.map(place).collect(), end)
    }
}

/// The shared memory that a kernel names.
#[derive(Clone, Debug, Default)]
pub(crate) struct SharedMemory {
    /// The static variables, by the index in `Symbol::Shared`.
    pub(crate) variables: Vec<Storage>,
    /// The alignment of dynamic shared memory, if the kernel names it.
    pub(crate) dynamic_align: Option<u32>,
    /// If other blocks of a cluster reach this memory, the variable for their barrier. It starts as zeros.
    pub(crate) cluster_counts: Option<u32>,
    /// The variable that `%reserved_smem_offset_*` point into.
    pub(crate) reserved: Option<u32>,
    pub(crate) has_tensor_memory: bool,
}

/// The first block is the entry, and no edge leads to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Function {
    pub(crate) insts: IdMap<Value, Inst>,
    pub(crate) blocks: IdMap<Block, BlockData>,
    pub(crate) vars: IdMap<Var, Ty>,
    pub(crate) slots: IdMap<Slot, Storage>,
    pub(crate) shared: SharedMemory,
    pub(crate) sites: Sites,
    /// Register names, with debug information.
    pub(crate) names: FxHashMap<Value, Arc<str>>,
}

impl Index<Value> for Function {
    type Output = Inst;

    fn index(&self, value: Value) -> &Inst {
        &self.insts[value]
    }
}

impl Index<Block> for Function {
    type Output = BlockData;

    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block]
    }
}

impl Function {
    /// Makes an instruction that is in no block yet.
    pub(crate) fn create(&mut self, op: Op, ty: Ty, args: &[Value], position: u32) -> Value {
        let known = Known::of_result(self, op, ty, args);
        self.insts.push(Inst { op, ty, args: args.into(), position, known })
    }

    /// Makes an instruction a copy of another value, which the next rewrite folds away.
    pub(crate) fn make_copy(&mut self, value: Value, original: Value) {
        let inst = &mut self.insts[value];
        (inst.op, inst.args) = (Op::Scalar(Scalar::Or), Values::from_slice(&[original, original]));
    }

    /// Makes the parts of these operations copies of the values that are given for them.
    pub(crate) fn replace_parts(&mut self, results: &FxHashMap<Value, Values>) {
        for value in self.insts.ids() {
            if let Op::Part(part) = self[value].op
                && let Some(results) = results.get(&self[value].args[0])
            {
                self.make_copy(value, results[usize::from(part)]);
            }
        }
    }

    pub(crate) fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    /// Moves the entry's code to a new block, so that other code can run before it.
    pub(crate) fn vacate_entry(&mut self) -> Block {
        let code = std::mem::take(&mut self.blocks[Block::entry()]);
        self.blocks.push(code)
    }

    /// A variable that is zero, or false, at the entry.
    pub(crate) fn add_zeroed_var(&mut self, ty: Ty) -> Var {
        let (var, zero) = (self.vars.push(ty), self.create(Op::Const(0), ty, &[], 0));
        let start = self.create(Op::Set(var), Ty::Unit, &[zero], 0);
        self.blocks[Block::entry()].insts.insert(0, start);
        var
    }

    /// Makes each of these blocks that returns go to `exit` instead.
    pub(crate) fn redirect_returns(
        &mut self,
        blocks: impl IntoIterator<Item = Block>,
        exit: Block,
    ) {
        for block in blocks {
            if let end @ Terminator::Return = &mut self.blocks[block].end {
                *end = Terminator::Jump(exit.into());
            }
        }
    }

    /// The same blocks and edges, with no instructions.
    pub(crate) fn edges_alone(&self) -> Function {
        let mut graph = Function::default();
        for (_, block) in self.blocks.iter() {
            graph.blocks.push(BlockData { end: block.end.clone(), ..BlockData::default() });
        }
        graph
    }

    pub(crate) fn add_param(&mut self, block: Block, ty: Ty) -> Value {
        let param = self.create(Op::Param, ty, &[], 0);
        self.blocks[block].params.push(param);
        param
    }

    pub(crate) fn as_constant(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// The operands, if `value` is this operation.
    pub(crate) fn operands_of<const N: usize>(
        &self,
        value: Value,
        op: Scalar,
    ) -> Option<[Value; N]> {
        let inst = &self[value];
        (inst.op == Op::Scalar(op)).then(|| std::array::from_fn(|i| inst.args[i]))
    }

    /// The first operand and the constant second, if `value` is this operation and has one.
    pub(crate) fn with_constant(&self, value: Value, op: Scalar) -> Option<(Value, u64)> {
        let [first, second] = self.operands_of(value, op)?;
        Some((first, self.as_constant(second)?))
    }

    /// The instructions that are in blocks.
    pub(crate) fn placed(&self) -> impl Iterator<Item = (Value, &Inst)> {
        self.blocks.iter().flat_map(|(_, block)| &block.insts).map(|&value| (value, &self[value]))
    }

    /// The loads, stores and atomics.
    pub(crate) fn accesses(&self) -> impl Iterator<Item = (&Inst, Access)> {
        self.placed().filter_map(|(_, inst)| Some((inst, inst.op.access()?)))
    }

    /// For each block parameter, the values that edges give it.
    pub(crate) fn incoming(&self) -> IdMap<Value, Values> {
        let mut incoming = self.insts.table(Values::new());
        for edge in self.blocks.iter().flat_map(|(_, block)| block.end.edges()) {
            for (&param, &arg) in self[edge.to].params.iter().zip(&edge.args) {
                incoming[param].push(arg);
            }
        }
        incoming
    }
}
