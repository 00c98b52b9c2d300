//! Turns local slots into values, where every access is at a known offset.
//!
//! Needs dead code gone, since any other use of a slot's address keeps it in memory. This is how
//! the `.param` variables of inlined calls disappear.

use rustc_hash::{FxHashMap, FxHashSet};

use super::into_ssa;
use crate::analysis::addresses::Addresses;
use crate::front::Kernel;
use crate::ir::*;

/// One round frees the addresses that were stored in the slots of the round before.
const MAX_ROUNDS: usize = 4;

pub(crate) fn promote_slots(kernel: &Kernel, mut function: Function) -> Function {
    for _ in 0..MAX_ROUNDS {
        let has_slots =
            function.insts.iter().any(|(_, inst)| matches!(inst.op, Op::Address(Symbol::Slot(_))));
        let promoted = has_slots.then(|| Slots::survey(kernel, &function).promote(&function));
        let Some(promoted) = promoted.flatten() else { break };
        function = into_ssa(promoted);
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
    fn survey(kernel: &Kernel, function: &Function) -> Self {
        let addresses = Addresses::find(kernel, function);
        let mut slots = Self {
            place: function.insts.table(None),
            accessed: function.slots.table(false),
            escapes: function.slots.table(false),
            split: FxHashSet::default(),
        };
        for value in function.insts.ids() {
            if let Some((Symbol::Slot(slot), offset)) = addresses.of(value).exact() {
                slots.place[value] = Some((slot, offset));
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
        let (Op::Load(access) | Op::Store(access)) = inst.op else {
            // Arithmetic that gives another known place in the slot keeps it in sight.
            return self.place[value].is_some();
        };
        self.accessed[slot] = true;
        if access.bytes < 8 {
            self.split
                .extend((0..access.size()).map(|byte| (slot, offset.wrapping_add(byte) & !7)));
        }
        matches!(access.space, Space::Local | Space::Generic)
            && offset % u32::from(access.bytes) == 0
            && offset.saturating_add(access.size()) <= function.slots[slot].size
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
