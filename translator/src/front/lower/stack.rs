//! The stack, for recursive functions and `alloca`. It is one slot of local memory, and grows up.

use super::Lowering;
use crate::ir::{Access, Block, Build, Builder, Op, Slot, Space, Storage, Symbol, Ty, Value, Var};
use crate::manifest::status::SiteKind;

/// The stack holds this many of the kernel's largest frames, within these bounds on its bytes.
const DEPTH: u32 = 1024;
const MIN_BYTES: u32 = 16 << 10;
const MAX_BYTES: u32 = 64 << 10;

pub(super) struct Stack {
    slot: Slot,
    /// The local addresses of its first free byte, and of its end.
    pub(super) top: Var,
    end: Var,
    /// The top as it was when the current function was called.
    pub(super) frame_base: Var,
    largest_frame: u32,
}

/// The frame of a recursive function.
#[derive(Default)]
pub(super) struct Activation {
    bytes: u32,
    /// The empty blocks before and after each of its calls, where registers are saved and restored.
    pub(super) calls: Vec<(Block, Block)>,
}

impl Activation {
    pub(super) fn reserve(&mut self, size: u32, align: u32) -> u32 {
        let offset = self.bytes.next_multiple_of(align.min(16));
        self.bytes = (offset + size).min(1 << 30);
        offset
    }
}

impl Stack {
    pub(super) fn new(b: &mut Builder) -> Self {
        let slot = b.function.slots.push(Storage {
            name: "the call stack".into(),
            size: MIN_BYTES,
            align: 16,
        });
        let [top, end, frame_base] = [(); 3].map(|()| b.add_var(Ty::B32));
        Self { slot, top, end, frame_base, largest_frame: 0 }
    }
}

impl Lowering<'_, '_> {
    pub(super) fn start_stack(&mut self) {
        let Stack { slot, top, end, largest_frame, .. } = self.stack;
        let size = largest_frame.saturating_mul(DEPTH).clamp(MIN_BYTES, MAX_BYTES);
        self.function.slots[slot].size = size;
        let bottom = self.push(Op::Address(Symbol::Slot(slot)), Ty::B32, &[]);
        let limit = self.add(bottom, u64::from(size));
        self.set(top, bottom);
        self.set(end, limit);
    }

    pub(super) fn frame_address(&mut self, offset: u32) -> Value {
        let base = self.b.get(self.stack.frame_base);
        self.add(base, u64::from(offset))
    }

    /// Takes `bytes` from the stack, and gives their address. The top stays a multiple of 16.
    pub(super) fn allocate_on_stack(&mut self, bytes: Value, align: u32) -> Value {
        let round_up = |b: &mut Builder, value, align: u32| {
            let over = b.add(value, u64::from(align - 1));
            b.and(over, u64::from(!(align - 1)))
        };
        let (top, end) = (self.b.get(self.stack.top), self.b.get(self.stack.end));
        let start = if align > 16 { round_up(self, top, align) } else { top };
        let bytes = self.min_u(bytes, 1 << 30);
        let bytes = round_up(self, bytes, 16);
        let new_top = self.add(start, bytes);
        let overflows = self.gt_u(new_top, end);
        self.fault_if(overflows, SiteKind::StackOverflow, &[]);
        self.b.set(self.stack.top, new_top);
        start
    }

    /// A function's prologue. It is built last, when the frame's size is known.
    pub(super) fn push_frame(&mut self) {
        let top = self.b.get(self.stack.top);
        self.b.set(self.stack.frame_base, top);
        let Some(activation) = self.frame.activation.take() else { return };
        let saved: Vec<Var> =
            self.frame.carried.iter().copied().filter(|&var| var != self.carry).collect();
        let sizes = saved.iter().map(|&var| self.function.vars[var].bits().div_ceil(32) * 4);
        let mut area = Activation::default();
        let cells: Vec<(u32, u32)> = sizes.map(|size| (area.reserve(size, size), size)).collect();
        let saved_bytes = area.bytes.next_multiple_of(16);
        self.stack.largest_frame = self.stack.largest_frame.max(activation.bytes + saved_bytes);
        let bytes = self.word(activation.bytes);
        self.allocate_on_stack(bytes, 16);

        let prologue = self.block();
        for (block, saves) in
            activation.calls.iter().flat_map(|&(before, after)| [(before, true), (after, false)])
        {
            self.enter(block);
            let bytes = self.word(saved_bytes);
            let start = if saves { self.allocate_on_stack(bytes, 16) } else { self.release(bytes) };
            for (&var, &(offset, size)) in saved.iter().zip(&cells) {
                let access = Access::of(Space::Local, size as u8);
                let address = self.add(start, u64::from(offset));
                if saves {
                    let value = self.get(var);
                    let value = self.resize(value, access.ty());
                    self.store(access, address, &[value]);
                } else {
                    let value = self.load(access, address)[0];
                    let value = if self.function.vars[var] == Ty::Bool {
                        self.b.ne(value, 0)
                    } else {
                        value
                    };
                    self.set(var, value);
                }
            }
        }
        self.enter(prologue);
    }

    pub(super) fn pop_frame(&mut self) {
        let base = self.b.get(self.stack.frame_base);
        self.b.set(self.stack.top, base);
    }

    /// Gives `bytes` back to the stack, and gives their address.
    fn release(&mut self, bytes: Value) -> Value {
        let top = self.b.get(self.stack.top);
        let start = self.sub(top, bytes);
        self.b.set(self.stack.top, start);
        start
    }
}
