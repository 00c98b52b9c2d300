//! Keeps a thread's variables from one dispatch to the next, in a slot of its local memory.

use crate::ir::{Access, Build, Builder, Op, Slot, Space, Storage, Symbol, Ty, Value, Var};

/// Some drivers take long to compile each access, so four words go at a time.
const QUAD: Access = Access::of(Space::Local, 4).times(4);

pub(super) struct State {
    vars: Vec<(Var, Ty)>,
    slot: Slot,
    quads: u32,
}

impl State {
    /// Makes room for all the variables that there are.
    pub(super) fn new(b: &mut Builder) -> Self {
        let vars: Vec<(Var, Ty)> = b.function.vars.iter().map(|(var, &ty)| (var, ty)).collect();
        let quads = vars.iter().map(|(_, ty)| ty.bits().div_ceil(32)).sum::<u32>().div_ceil(4);
        let slot = b.function.slots.push(Storage {
            name: "the saved state".into(),
            size: 16 * quads,
            align: 16,
        });
        Self { vars, slot, quads }
    }

    fn addresses(&self, b: &mut Builder) -> Vec<Value> {
        let start = b.push(Op::Address(Symbol::Slot(self.slot)), Ty::B32, &[]);
        (0..self.quads).map(|quad| b.add(start, 16 * u64::from(quad))).collect()
    }

    pub(super) fn save(&self, b: &mut Builder) {
        let mut words = Vec::new();
        for &(var, ty) in &self.vars {
            let value = b.get(var);
            words.push(b.resize(value, Ty::B32));
            words.extend((ty == Ty::B64).then(|| b.high(value)));
        }
        words.resize(4 * self.quads as usize, b.word(0));
        for (address, quad) in self.addresses(b).into_iter().zip(words.chunks(4)) {
            b.store(QUAD, address, quad);
        }
    }

    pub(super) fn restore(&self, b: &mut Builder) {
        let words: Vec<Value> =
            self.addresses(b).into_iter().flat_map(|address| b.load(QUAD, address)).collect();
        let mut next = 0;
        for &(var, ty) in &self.vars {
            let value = match ty {
                Ty::Bool => b.ne(words[next], 0),
                Ty::B64 => b.pack(words[next], words[next + 1]),
                _ => words[next],
            };
            next += ty.bits().div_ceil(32) as usize;
            b.set(var, value);
        }
    }
}
