//! What the checks need to know of a kernel's text before it runs.

use rustc_hash::FxHashSet;

use crate::analysis::addresses::{Addresses, Base};
use crate::front::Kernel;
use crate::ir::*;

/// What an address must stay within.
#[derive(Clone, Copy, Default)]
pub(super) enum Provenance<V = Value> {
    #[default]
    Unknown,
    Symbol(Symbol),
    /// The allocation of the pointer at this byte of the arguments.
    Argument(u32),
    /// The allocation of a pointer that was loaded.
    Loaded(V),
}

pub(super) struct Survey<'a> {
    function: &'a Function,
    addresses: Addresses<'a>,
    /// The values that a branch depends on.
    steering: IdMap<Value, bool>,
    /// The addresses of compare-and-swaps.
    swapped: FxHashSet<Value>,
}

impl<'a> Survey<'a> {
    pub(super) fn new(kernel: &'a Kernel<'a>, function: &'a Function) -> Self {
        let (mut steering, incoming) = (function.insts.table(false), function.incoming());
        let mut pending: Vec<Value> =
            function.blocks.iter().filter_map(|(_, block)| block.end.condition()).collect();
        while let Some(value) = pending.pop() {
            if !std::mem::replace(&mut steering[value], true) {
                pending.extend(function[value].args.iter().chain(&incoming[value]));
            }
        }
        let swaps = function
            .placed()
            .filter(|(_, inst)| matches!(inst.op, Op::Atomic(_, AtomicOp::CompareSwap)));
        let swapped = swaps.map(|(_, inst)| plain(function, inst.args[0])).collect();
        Self { function, addresses: Addresses::find(kernel, function), steering, swapped }
    }

    pub(super) fn steers(&self, load: Value) -> bool {
        self.steering[load]
    }

    /// Whether a load reads the first guess of a compare-and-swap loop, which does no harm if it is stale.
    pub(super) fn is_guess(&self, load: &Inst) -> bool {
        self.swapped.contains(&plain(self.function, load.args[0]))
    }

    pub(super) fn provenance(&self, address: Value, space: Space) -> Provenance {
        let found = self.addresses.of(address);
        match (found.symbol(), found.base, space) {
            (Some(symbol @ (Symbol::Shared(_) | Symbol::DynamicShared)), _, Space::Shared)
            | (Some(symbol @ Symbol::Slot(_)), _, Space::Local)
            | (Some(symbol @ Symbol::Variable(_)), _, Space::Global) => Provenance::Symbol(symbol),
            (_, Base::Argument(offset) | Base::Unmarked(offset), Space::Global) => {
                Provenance::Argument(offset)
            }
            (_, _, Space::Global) => {
                self.loaded(address, 8).map_or(Provenance::Unknown, Provenance::Loaded)
            }
            _ => Provenance::Unknown,
        }
    }

    /// The one term of a sum that is a pointer from memory.
    fn loaded(&self, address: Value, depth: u32) -> Option<Value> {
        let address = plain(self.function, address);
        let inst = &self.function[address];
        match inst.op {
            Op::Load(_) | Op::Part(_) if inst.ty == Ty::B64 => Some(address),
            Op::Scalar(Scalar::Add) if depth > 0 => {
                match [0, 1].map(|term| self.loaded(inst.args[term], depth - 1)) {
                    [Some(only), None] | [None, Some(only)] => Some(only),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

fn plain(function: &Function, mut address: Value) -> Value {
    while function[address].op == Op::ToGeneric(Space::Global) {
        address = function[address].args[0];
    }
    address
}
