//! Reads the text that `print.rs` writes, for the tests of the passes. It folds nothing.
//!
//! Lines `slot BYTES` and `shared BYTES` declare memory. An instruction's position is its line, from 1.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::numbers::{Arithmetic, Format, Operation, Relation, Routine};
use super::print::mnemonic;
use super::*;
use crate::manifest::Hidden;

/// The operations that tests can write, by their mnemonics.
static VOCABULARY: LazyLock<FxHashMap<String, Op>> = LazyLock::new(|| {
    use Scalar::*;
    let mut ops =
        vec![Op::Print, Op::Fault, Op::Clock, Op::Fence(Scope::Device), Op::Barrier(Scope::Block)];
    ops.extend(
        [Add, Sub, Mul, DivU, RemU, And, Or, Xor, Not, Shl, ShrU, MinU, Select].map(Op::Scalar),
    );
    ops.extend([Eq, Ne, LtU, LeU, LtS, Low, High, Pack, SignExtend].map(Op::Scalar));
    let natives = [Native::Add, Native::Mul, Native::Exp2, Native::FromSigned(Ty::B32)];
    ops.extend(natives.map(|op| Op::Scalar(Float(op))));
    let arithmetic = [Arithmetic::Add, Arithmetic::Mul, Arithmetic::Fma].map(Operation::Arithmetic);
    let floats = arithmetic.into_iter().chain([Operation::Compare(Relation::Less)]);
    ops.extend(floats.map(|operation| Op::Number(Routine::new(operation, Format::F32))));
    ops.extend((0..4).map(Op::Part));
    ops.extend([Space::Global, Space::Shared, Space::Local, Space::Param].map(Op::ToGeneric));
    ops.extend(
        [Input::ThreadIndex, Input::WorkgroupId(0), Input::Hidden(Hidden::Zero)].map(Op::Input),
    );
    ops.extend((0..32).step_by(4).map(|byte| Op::Input(Input::Argument(byte))));
    let symbols =
        [Symbol::Variable(0), Symbol::Shared(0), Symbol::DynamicShared, Symbol::Slot(Slot::new(0))];
    ops.extend(symbols.map(Op::Address));
    ops.extend(
        [BarrierKind::Sync, BarrierKind::Arrive]
            .map(|kind| Op::Collective(Collective::Barrier(kind))),
    );
    let warp = [WarpOp::Sync, WarpOp::Ballot, WarpOp::Exchange { words: 1, span: 1 }];
    ops.extend(warp.map(|op| Op::Collective(Collective::Warp(op, Convergence::Members))));
    let (global, add) = (Space::Bytes(Area::Heap(1)), AtomicOp::Combine(Combine::Add));
    let arrays = [Space::Array(Area::Private), Space::Array(Area::Heap(1)), Space::Device];
    for space in [Space::Generic, Space::Global, Space::Shared, Space::Local, global]
        .into_iter()
        .chain(arrays)
    {
        for (bytes, count) in [(1, 1), (4, 1), (4, 2), (8, 1), (8, 2)] {
            for order in [Order::Weak, Order::Relaxed] {
                let access = Access::of(space, bytes).times(count).ordered(order, Scope::Device);
                ops.extend([Op::Load(access), Op::Store(access)]);
                ops.extend(
                    [add, AtomicOp::Swap, AtomicOp::CompareSwap, AtomicOp::Increment]
                        .map(|op| Op::Atomic(access, op)),
                );
            }
        }
    }
    ops.into_iter().map(|op| (mnemonic(op), op)).collect()
});

fn op_named(name: &str) -> Op {
    *VOCABULARY.get(name).unwrap_or_else(|| panic!("the vocabulary lacks `{name}`"))
}

fn ty_named(name: &str) -> Ty {
    let named = [Ty::Bool, Ty::B32, Ty::B64].into_iter().find(|ty| format!("{ty:?}") == name);
    named.unwrap_or_else(|| panic!("`{name}` is no type"))
}

/// A parsed function, with the names that the text gave its values.
#[derive(Default)]
pub(crate) struct Parsed<'t> {
    pub(crate) function: Function,
    pub(crate) values: FxHashMap<&'t str, Value>,
    blocks: FxHashMap<&'t str, Block>,
}

pub(crate) fn parse(text: &str) -> Function {
    Parsed::new(text).function
}

impl<'t> Parsed<'t> {
    pub(crate) fn new(text: &'t str) -> Self {
        let (mut this, mut block) = (Self::default(), Block::entry());
        for (position, line) in (1..).zip(text.trim().lines()) {
            let words = Vec::from_iter(
                line.split([' ', ',', ':', '(', ')']).filter(|word| !word.is_empty()),
            );
            match words[..] {
                [kind @ ("slot" | "shared"), bytes] => {
                    let storage =
                        Storage { name: kind.into(), size: bytes.parse().unwrap(), align: 16 };
                    match kind {
                        "slot" => drop(this.function.slots.push(storage)),
                        _ => this.function.shared.variables.push(storage),
                    }
                }
                [name, ref params @ ..] if line.ends_with(':') => {
                    block = this.block(name);
                    for param in params.chunks(2) {
                        this.values
                            .insert(param[0], this.function.add_param(block, ty_named(param[1])));
                    }
                }
                ["return"] => {}
                ["jump", ref edge @ ..] => {
                    this.function.blocks[block].end = Terminator::Jump(this.edge(edge))
                }
                ["branch", condition, ref edges @ ..] => {
                    let second = edges.iter().rposition(|word| word.starts_with('b')).unwrap();
                    let edges = [&edges[..second], &edges[second..]].map(|edge| this.edge(edge));
                    this.function.blocks[block].end =
                        Terminator::Branch(this.operand(condition), edges);
                }
                [name, ty, "=", ref rest @ ..] => {
                    this.inst(block, name, ty_named(ty), rest, position)
                }
                [name, "=", ref rest @ ..] => this.inst(block, name, Ty::Unit, rest, position),
                ref rest => this.inst(block, "_", Ty::Unit, rest, position),
            }
        }
        this
    }

    fn block(&mut self, name: &'t str) -> Block {
        *self.blocks.entry(name).or_insert_with(|| self.function.add_block())
    }

    fn edge(&mut self, words: &[&'t str]) -> Edge {
        Edge {
            to: self.block(words[0]),
            args: words[1..].iter().map(|word| self.operand(word)).collect(),
        }
    }

    fn inst(&mut self, block: Block, name: &'t str, ty: Ty, words: &[&'t str], position: u32) {
        let args: Values = words[1..].iter().map(|word| self.operand(word)).collect();
        let op = op_named(words[0]);
        let value = self.function.create(op, ty, &args, position);
        self.function.blocks[block].insts.push(value);
        self.values.insert(name, value);
    }

    fn operand(&mut self, word: &'t str) -> Value {
        if let Some(&value) = self.values.get(word) {
            return value;
        }
        let (digits, ty) =
            word.strip_suffix('L').map_or((word, Ty::B32), |digits| (digits, Ty::B64));
        let (op, ty) = match word.as_bytes()[0] {
            _ if word == "&Variable.0" => (op_named(word), Ty::B64),
            b'%' | b'&' => (op_named(word), Ty::B32),
            b't' | b'f' => (Op::Const(word.parse::<bool>().unwrap().into()), Ty::Bool),
            _ => {
                let bits = digits
                    .strip_prefix("0x")
                    .map_or(digits.parse(), |hex| u64::from_str_radix(hex, 16));
                (Op::Const(bits.unwrap_or_else(|_| panic!("`{word}` is not defined"))), ty)
            }
        };
        let value = self.function.create(op, ty, &[], 0);
        self.values.insert(word, value);
        value
    }
}

#[test]
fn what_is_printed_is_read_back() {
    let text = "\
b0:
    v0 = Load.Shared.4x2.Relaxed &DynamicShared
    v1: B32 = Part.1 v0
    jump b1(v1, 0x100000000L)
b1(v2: B32, v3: B64):
    v4: Bool = LtU v2, %ThreadIndex
    Store.Global.4 v3, v2
    branch v4, b1(7, v3), b2
b2:
    return
";
    assert_eq!(parse(text).to_string(), text);
}
