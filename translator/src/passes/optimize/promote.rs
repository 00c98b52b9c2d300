//! Turns local slots into values, where every access is at a known offset.
//!
//! Needs dead code gone, since any other use of a slot's address keeps it in memory. This is how
//! the `.param` variables of inlined calls disappear.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{simplify, vars_to_values};
use crate::ir::*;

/// One round frees the addresses that were stored in the slots of the round before.
const MAX_ROUNDS: usize = 4;

pub(crate) fn promote_slots(_kernel: &crate::front::Kernel, mut function: Function) -> Function {
    for _ in 0..MAX_ROUNDS {
        let Some(mut promoted) = Slots::survey(&function).promote(&function) else { break };
        vars_to_values(&mut promoted);
        function = simplify(promoted);
    }
    function
}

struct Slots {
    /// The slot and offset that a value is the address of.
    place: IdMap<Value, Option<(Slot, u32)>>,
    accessed: IdMap<Slot, bool>,
    escapes: IdMap<Slot, bool>,
    /// Aligned pairs of words that some access takes a part of.
    split: FxHashSet<(Slot, u32)>,
}

impl Slots {
    fn survey(function: &Function) -> Self {
        let mut slots = Self {
            place: function.insts.table(None),
            accessed: function.slots.table(false),
            escapes: function.slots.table(false),
            split: FxHashSet::default(),
        };
        for (value, inst) in function.insts.iter() {
            if let Op::Address(Symbol::Slot(slot)) = inst.op {
                slots.place[value] = Some((slot, 0));
            }
        }
        for block in Cfg::new(function).order {
            for &value in &function[block].insts {
                let understood = usize::from(slots.follow(function, value));
                slots.escape(function[value].args[understood..].iter().copied());
            }
            slots.escape(function[block].end.operands());
        }
        slots
    }

    fn escape(&mut self, values: impl Iterator<Item = Value>) {
        for (slot, _) in values.filter_map(|value| self.place[value]) {
            self.escapes[slot] = true;
        }
    }

    /// Whether the first operand is a slot's address, used in a way that allows promotion.
    fn follow(&mut self, function: &Function, value: Value) -> bool {
        let inst = &function[value];
        let Some((slot, offset)) = inst.args.first().and_then(|&first| self.place[first]) else {
            return false;
        };
        let step =
            match (inst.op, inst.args.get(1).and_then(|&second| function.as_constant(second))) {
                (Op::Scalar(Scalar::Add), Some(step))
                    if inst.ty.signed(step).unsigned_abs() < 1 << 30 =>
                {
                    step as u32
                }
                (Op::Scalar(Scalar::Pack), Some(0))
                | (Op::Scalar(Scalar::Low) | Op::ToGeneric(Space::Local), _) => 0,
                (Op::Load(access) | Op::Store(access), _) => {
                    self.accessed[slot] = true;
                    if access.bytes < 8 {
                        let pairs =
                            (0..access.size()).map(|byte| (slot, offset.wrapping_add(byte) & !7));
                        self.split.extend(pairs);
                    }
                    return matches!(access.space, Space::Local | Space::Generic)
                        && offset % u32::from(access.bytes) == 0
                        && offset.saturating_add(access.size()) <= function.slots[slot].size;
                }
                _ => return false,
            };
        self.place[value] = Some((slot, offset.wrapping_add(step)));
        true
    }

    fn promote(&self, function: &Function) -> Option<Function> {
        function.slots.ids().find(|&slot| self.accessed[slot] && !self.escapes[slot])?;
        let mut cells = Cells { split: &self.split, vars: FxHashMap::default() };
        Some(rewrite(function, |b, old, args| {
            let access = function[old].op.access()?;
            let (slot, start) =
                self.place[function[old].args[0]].filter(|&(slot, _)| !self.escapes[slot])?;
            let bytes = u32::from(access.bytes);
            let elements = (0..u32::from(access.count)).filter_map(|index| {
                let offset = start + index * bytes;
                match args.get(1 + index as usize) {
                    None => return Some(cells.read(b, slot, offset, bytes)),
                    Some(&element) => cells.write(b, slot, offset, bytes, element),
                }
                None
            });
            Some(elements.collect())
        }))
    }
}

/// A variable for each word of a slot, or for each pair of words that is only used whole.
struct Cells<'a> {
    split: &'a FxHashSet<(Slot, u32)>,
    vars: FxHashMap<(Slot, u32), Var>,
}

impl Cells<'_> {
    fn var(&mut self, b: &mut Builder, slot: Slot, offset: u32, bytes: u32) -> Var {
        *self.vars.entry((slot, offset & !3)).or_insert_with(|| b.add_var(Ty::holding(8 * bytes)))
    }

    fn read(&mut self, b: &mut Builder, slot: Slot, offset: u32, bytes: u32) -> Value {
        if bytes == 8 && self.split.contains(&(slot, offset)) {
            let [low, high] = [0, 4].map(|word| self.read(b, slot, offset + word, 4));
            return b.pack(low, high);
        }
        let var = self.var(b, slot, offset, bytes);
        let cell = b.get(var);
        b.field(cell, 8 * (offset % 4), 8 * bytes)
    }

    fn write(&mut self, b: &mut Builder, slot: Slot, offset: u32, bytes: u32, mut value: Value) {
        if bytes == 8 && self.split.contains(&(slot, offset)) {
            let (low, high) = (b.low(value), b.high(value));
            self.write(b, slot, offset, 4, low);
            return self.write(b, slot, offset + 4, 4, high);
        }
        let var = self.var(b, slot, offset, bytes);
        if bytes < 4 {
            let (cell, start) = (b.get(var), b.word(8 * (offset % 4)));
            value = b.insert_field(cell, start, 8 * bytes, value);
        }
        b.set(var, value);
    }
}
