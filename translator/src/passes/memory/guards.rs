//! Tests of global addresses that every launch gets, where the shape lists its pointers. An access that
//! fails one goes to a few spare bytes instead, so it does no harm.
//!
//! - An address with no base among those pointers, such as one that was loaded, must lie in a heap.
//!   Otherwise the launch ends with a fault: this is how null and host addresses are found.
//! - An access through its base's own binding must not leave that heap.
//! - A driver that caps loops makes the first run of a kernel an *attempt*, which goes on with wrong values
//!   after a cut and is then undone. By device address, all its accesses must lie in a heap. Its writes
//!   must stay in their bases' allocations, which are all that the runner saves; one that does not counts
//!   as a cut.

use std::collections::BTreeSet;

use super::findings::{Detail, Finding, Reported};
use super::heap_table;
use crate::MemoryMode;
use crate::analysis::addresses::{Addresses, Base};
use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::Resource;
use crate::manifest::status::FLAG_LOOP_CUT;
use crate::passes::optimize::into_ssa;
use crate::passes::reports::set_flag;

/// The only allocations that an attempt writes, if it is confined to some.
pub(crate) type Confinement = Option<Vec<Resource>>;

/// The binding of the buffer that a base points into.
pub(super) fn own_area(base: Base) -> Option<Area> {
    match base {
        Base::Argument(offset) | Base::Unmarked(offset) => Some(Area::Pointer(offset)),
        Base::Variables | Base::Symbol(Symbol::Variable(_)) => Some(Area::Variables),
        _ => None,
    }
}

/// The high word of the base that has this binding.
pub(super) fn own_heap(b: &mut Builder, area: Area) -> Value {
    match area {
        Area::Pointer(offset) => b.input(Input::Argument(offset + 4)),
        _ => b.input(Input::VariablesAddress(true)),
    }
}

/// Where an address must lie.
#[derive(Clone, Copy, PartialEq)]
enum Guard {
    AnyHeap,
    OwnHeap(Area),
    OwnAllocation(Area),
}

pub(super) struct Guards<'a> {
    kernel: &'a Kernel<'a>,
    /// By the access.
    guards: IdMap<Value, Option<Guard>>,
    written: Option<BTreeSet<Area>>,
    finding: Option<Finding>,
    /// Bulk copies have a finding of their own, for the thread's end. One thread issues them, amid loops that
    /// wait, and an exit there would tear its warp apart.
    late_finding: Option<Finding>,
    /// Whether the thread has tried to write outside an allocation.
    has_strayed: Option<Var>,
}

/// Whether the driver will see a loop, in the kernel as it is or from a later pass.
fn may_loop(kernel: &Kernel, function: &Function) -> bool {
    let expands_to_loop = |op: Op| match op {
        Op::Atomic(access, op) => {
            access.bytes < 4
                || matches!(op, AtomicOp::Increment | AtomicOp::Decrement | AtomicOp::Number { .. })
        }
        // Rounds are seldom cut. By descriptor, that only makes the runner save more.
        Op::Collective(_) => kernel.memory_mode() == MemoryMode::Address,
        _ => false,
    };
    function.placed().any(|(_, inst)| expands_to_loop(inst.op)) || Cfg::new(function).has_cycle()
}

impl<'a> Guards<'a> {
    /// `routes` has the binding of each address that goes through its base's own.
    pub(super) fn plan(
        kernel: &'a Kernel<'a>,
        function: &Function,
        addresses: &Addresses,
        routes: &IdMap<Value, Option<Area>>,
    ) -> Self {
        let mut this = Self {
            kernel,
            guards: function.insts.table(None),
            written: None,
            finding: None,
            late_finding: None,
            has_strayed: None,
        };
        if kernel.shape.pointers.is_none() {
            return this;
        }
        let global = || {
            function.placed().filter(|(_, inst)| {
                inst.op.access().is_some_and(|access| access.space == Space::Global)
            })
        };
        let writes = |inst: &Inst| !matches!(inst.op, Op::Load(_));
        let allocation = |inst: &Inst| {
            Some(addresses.of(inst.args[0]))
                .filter(|address| address.has_global_object())
                .and_then(|address| own_area(address.base))
        };
        let may_be_cut = kernel.target.faults.loop_cap.is_some() && may_loop(kernel, function);
        if may_be_cut && !kernel.shape.resumable && !kernel.options.check {
            this.written = global()
                .filter(|(_, inst)| writes(inst))
                .map(|(_, inst)| allocation(inst))
                .collect();
        }
        for (value, inst) in global() {
            let must_be_in_heap = match kernel.memory_mode() {
                MemoryMode::Descriptor => !addresses.of(inst.args[0]).has_global_object(),
                MemoryMode::Address => may_be_cut,
            };
            this.guards[value] = match (allocation(inst), routes[inst.args[0]]) {
                (Some(area), _) if this.written.is_some() && writes(inst) => {
                    Some(Guard::OwnAllocation(area))
                }
                (_, Some(area)) => Some(Guard::OwnHeap(area)),
                _ => (must_be_in_heap && !kernel.options.check).then_some(Guard::AnyHeap),
            };
        }
        this
    }

    /// Adds the variables that the guards need.
    pub(super) fn start(&mut self, function: &mut Function) {
        let guarded = self.guards.iter().filter_map(|(value, guard)| Some((value, (*guard)?)));
        let (confined, found): (Vec<_>, Vec<_>) =
            guarded.partition(|(_, guard)| matches!(guard, Guard::OwnAllocation(_)));
        let (late, early): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|&(value, _)| function.sites.is_bulk_copy(function[value].position));
        [self.finding, self.late_finding] =
            [early, late].map(|accesses| (!accesses.is_empty()).then(|| Finding::new(function)));
        self.has_strayed = (!confined.is_empty()).then(|| function.add_zeroed_var(Ty::Bool));
    }

    /// The address for the access `old` to use.
    pub(super) fn guard(&self, b: &mut Builder, old: Value, op: Op, address: Value) -> Value {
        let Some(guard) = self.guards[old] else { return address };
        let is_inside = match guard {
            Guard::AnyHeap if self.kernel.has_heap_table() => {
                heap_table::is_in_heap(self.kernel, b, address)
            }
            Guard::AnyHeap => (0..self.kernel.heaps()).fold(b.boolean(false), |others, entry| {
                let is_inside = within_entry(b, address, entry);
                b.or(is_inside, others)
            }),
            Guard::OwnHeap(area) => {
                let (own, heap) = (own_heap(b, area), b.high(address));
                b.eq(heap, own)
            }
            Guard::OwnAllocation(area) => {
                let pointers = self.kernel.shape.pointers.as_deref().unwrap_or_default();
                let index = pointers
                    .iter()
                    .position(|&offset| Area::Pointer(offset) == area)
                    .unwrap_or(pointers.len());
                // With one heap, the access itself looks at no more than the low word.
                let is_low_enough =
                    self.kernel.memory_mode() == MemoryMode::Descriptor && self.kernel.heaps() == 1;
                let tested = if is_low_enough { b.resize(address, Ty::B32) } else { address };
                within_entry(b, tested, self.kernel.heaps() + index as u32)
            }
        };
        let is_outside = b.not(is_inside);
        let finding = if b.function.sites.is_bulk_copy(b.position) {
            &self.late_finding
        } else {
            &self.finding
        };
        match (guard, self.has_strayed, finding) {
            (Guard::OwnAllocation(_), Some(has_strayed), _) => {
                let before = b.get(has_strayed);
                let now = b.or(before, is_outside);
                b.set(has_strayed, now);
            }
            (_, _, Some(finding)) => {
                let detail = Detail {
                    variable: None,
                    place: b.resize(address, Ty::B64),
                    is_misaligned: b.boolean(false),
                    size: b.word(0),
                };
                finding.note(b, is_outside, op, detail);
            }
            _ => unreachable!("the guards were started"),
        }
        let spare = match self.kernel.memory_mode() {
            MemoryMode::Descriptor => b.constant(self.kernel.pointer, 1 << 32),
            MemoryMode::Address => bound(b, 0, Ty::B64),
        };
        b.select(is_inside, address, spare)
    }

    pub(super) fn report(&self, b: &mut Builder) {
        self.finding.iter().for_each(|finding| finding.report(b));
    }

    /// Adds the reports. Leaves SSA.
    pub(super) fn finish(self, function: Function) -> (Function, Confinement) {
        let mut b = Builder::resume(function);
        let reports_at_exits = self.has_strayed.is_some() || self.late_finding.is_some();
        let blocks = if reports_at_exits { Cfg::new(&b.function).order } else { Vec::new() };
        for block in blocks {
            if b.function[block].end.edges().is_empty() {
                b.switch_to(block);
                if let Some(has_strayed) = self.has_strayed {
                    let has_strayed = b.get(has_strayed);
                    b.when(has_strayed, |b| set_flag(b, FLAG_LOOP_CUT));
                }
                self.late_finding.iter().for_each(|finding| finding.report(&mut b));
            }
        }
        let function = match self.finding {
            Some(finding) => finding.finish(b.function, Reported::InLoopsOnMemory),
            None if reports_at_exits => into_ssa(b.function),
            None => b.function,
        };
        let resource = |area| match area {
            Area::Pointer(argument_offset) => Resource::Pointer { argument_offset },
            _ => Resource::Variables,
        };
        (function, self.written.map(|areas| areas.into_iter().map(resource).collect()))
    }
}

/// The `u64` of the table of bounds that starts at this word, or its low word.
fn bound(b: &mut Builder, word: u32, ty: Ty) -> Value {
    let low = b.input(Input::Bound(word));
    if ty == Ty::B32 {
        return low;
    }
    let high = b.input(Input::Bound(word + 1));
    b.pack(low, high)
}

fn within_entry(b: &mut Builder, address: Value, entry: u32) -> Value {
    let ty = b.ty(address);
    let [start, bytes] = [0, 2].map(|word| bound(b, 4 * entry + word, ty));
    let offset = b.sub(address, start);
    b.lt_u(offset, bytes)
}
