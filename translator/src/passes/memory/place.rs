//! Decides where shared, exchange and local memory and the fragments of products lie, and turns every
//! access into one of an array.
//!
//! Each has a place of its own on the device if it fits there, and else a part of the block's slice
//! of the scratch buffer. A resumable kernel keeps them all in scratch, since they must outlast
//! the dispatch. Vulkan checks the bounds of buffers alone, so other indices are clamped:
//!
//! ```text
//! the word at shared address a     becomes     shared[min(a / 4, last)]
//! ```

use std::collections::BTreeSet;

use smallvec::smallvec;

use super::atomics::expand_atomic;
use super::global::variable_address;
use super::reshape::{Elements, Limit, access_array};
use crate::error::Diagnostic;
use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::Memory;
use crate::{Feature, Problem};

/// Drivers take long to compile a larger private array, and some crash.
const MAX_PRIVATE_BYTES: u64 = 2 << 10;
const MAX_SCRATCH_BYTES: u64 = 1 << 30;

/// Where a block's memory lies: the arrays that the module declares, and the part in scratch.
pub(crate) struct Layout {
    pub(crate) shared: Workgroup,
    pub(crate) exchange: Workgroup,
    pub(crate) private_words: u32,
    pub(crate) memory: Memory,
    /// The dynamic shared bytes that scratch has room for, where the shape does not say.
    pub(crate) assumed_dynamic_shared: Option<u32>,
}

/// An array in workgroup memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Workgroup {
    pub(crate) bytes: u32,
    /// Whether the dynamic shared bytes, a specialization constant, come on top.
    pub(crate) grows: bool,
    /// The bytes and the count of its elements. Without them it has a view for each kind of access.
    pub(crate) element: Option<(u8, u8)>,
}

#[derive(Clone, Copy)]
enum Home {
    Own(Area, Elements),
    /// At this byte of the block's slice.
    Scratch(u32),
    /// Wherever a device address points.
    Device,
}

struct Placement {
    layout: Layout,
    shared_offsets: Vec<u32>,
    slot_offsets: IdMap<Slot, u32>,
    local_bytes: u32,
    shared: Home,
    exchange: Home,
    /// With its first byte there.
    fragments: (Home, u32),
    local: Home,
}

/// The memory of a block that earlier passes have asked for.
#[derive(Clone, Copy, Default)]
pub(crate) struct HiddenMemory {
    pub(crate) exchange_bytes: u32,
    pub(crate) fragment_bytes: u32,
}

pub(crate) fn place_memory(
    kernel: &Kernel,
    hidden: HiddenMemory,
    function: &Function,
) -> Result<(Function, Layout), Diagnostic> {
    let placement = Placement::choose(kernel, hidden, function)?;
    let placed = rewrite(function, |b, old, args| match function[old].op {
        Op::Address(symbol) => Some(smallvec![placement.address(kernel, b, symbol)]),
        op => placement.access(kernel, b, op, args),
    });
    Ok((placed, placement.layout))
}

/// OpenCL passes dynamic shared memory by pointer, and old compilers do not mark which.
fn may_use_dynamic_shared(kernel: &Kernel, shared: &SharedMemory) -> bool {
    shared.dynamic_align.is_some()
        || shared.variables.is_empty()
        || kernel
            .parameters
            .iter()
            .any(|parameter| parameter.points_to.as_deref() == Some("shared"))
}

impl Placement {
    fn choose(
        kernel: &Kernel,
        HiddenMemory { exchange_bytes, fragment_bytes }: HiddenMemory,
        function: &Function,
    ) -> Result<Self, Diagnostic> {
        let used: BTreeSet<Slot> = (function.insts.iter())
            .filter_map(|(_, inst)| {
                if let Op::Address(Symbol::Slot(slot)) = inst.op { Some(slot) } else { None }
            })
            .collect();
        let (offsets, local_bytes) = Storage::lay_out(
            function.slots.iter().map(|(slot, storage)| used.contains(&slot).then_some(storage)),
        );
        let mut slot_offsets = IdMap::default();
        offsets.into_iter().for_each(|offset| {
            slot_offsets.push(offset);
        });
        let local_bytes = local_bytes.max(1).next_multiple_of(16);
        let (shared_offsets, static_bytes) =
            Storage::lay_out(function.shared.variables.iter().map(Some));
        let dynamic_offset =
            static_bytes.next_multiple_of(function.shared.dynamic_align.unwrap_or(16).into());
        let shared_bytes = (dynamic_offset + u64::from(kernel.shape.dynamic_shared.unwrap_or(0)))
            .max(1)
            .next_multiple_of(16);

        let has_tensor_memory = function.shared.has_tensor_memory;
        let limit = match (has_tensor_memory, kernel.ranks()) {
            (true, _) => windows::TENSOR_MEMORY.start.into(),
            (false, 1) => u64::MAX,
            (false, _) => windows::IN_BLOCK,
        };
        if shared_bytes > limit {
            return Err(kernel
                .refuse(Problem::too_large("the shared memory of a block, in bytes,", limit), 0));
        }
        let shared_bytes =
            if has_tensor_memory { windows::TENSOR_MEMORY.end.into() } else { shared_bytes };

        let ops_in = |spaces: &[Space]| -> Vec<Op> {
            let own = function.accesses().filter(|(_, access)| spaces.contains(&access.space));
            own.map(|(inst, _)| inst.op).collect()
        };
        let (mut scratch, mut workgroup) = (0u64, 0u64);
        let mut in_scratch = |bytes: u64| {
            let start = scratch;
            scratch = start.saturating_add(bytes).min(2 * MAX_SCRATCH_BYTES).next_multiple_of(16);
            Home::Scratch(start as u32)
        };
        let mut in_workgroup = |area, spaces: &[Space], bytes: u64, may_view: bool| {
            let ops = ops_in(spaces);
            let bytes = if ops.is_empty() { 0 } else { bytes };
            let fits = workgroup + bytes <= kernel.target.max_shared_bytes.into()
                && !kernel.shape.resumable;
            let elements = Elements::for_workgroup(kernel, &ops, may_view)
                .filter(|_| fits || ops.is_empty())?;
            workgroup += bytes;
            Some((
                Home::Own(area, elements),
                Workgroup { bytes: bytes as u32, grows: false, element: elements.fixed() },
            ))
        };
        // Fragments follow the exchange buffer, but only where they push nothing else out to scratch.
        let fragments_start = exchange_bytes.next_multiple_of(16);
        let both_bytes = u64::from(fragments_start + fragment_bytes);
        let has_room = both_bytes + shared_bytes <= kernel.target.max_shared_bytes.into()
            && kernel.shape.dynamic_shared.is_some();
        let both = (fragment_bytes > 0 && has_room)
            .then(|| {
                in_workgroup(
                    Area::Exchange,
                    &[Space::Exchange, Space::Fragments],
                    both_bytes,
                    false,
                )
            })
            .flatten();
        let exchange = both.or_else(|| {
            in_workgroup(Area::Exchange, &[Space::Exchange], exchange_bytes.into(), false)
        });
        // A module whose workgroup memory has views can have no other workgroup variable.
        let may_view = exchange_bytes == 0 && both.is_none();
        // The blocks of a cluster can reach each other's memory only in scratch.
        let shared = (kernel.ranks() == 1)
            .then(|| in_workgroup(Area::Shared, &[Space::Shared], shared_bytes, may_view))
            .flatten();
        let is_dynamic = kernel.shape.dynamic_shared.is_none()
            && may_use_dynamic_shared(kernel, &function.shared);
        let assumed_dynamic_shared =
            (shared.is_none() && is_dynamic).then_some(ASSUMED_DYNAMIC_BYTES);
        let scratch_shared_bytes = shared_bytes + u64::from(assumed_dynamic_shared.unwrap_or(0));
        let (shared, mut shared_array) =
            shared.unwrap_or_else(|| (in_scratch(scratch_shared_bytes), Workgroup::default()));
        let (exchange, exchange_array) =
            exchange.unwrap_or_else(|| (in_scratch(exchange_bytes.into()), Workgroup::default()));
        let fragments = match both {
            Some(_) => (exchange, fragments_start),
            None => (in_scratch(fragment_bytes.into()), 0),
        };
        let local = match ops_in(&[Space::Local]).is_empty()
            || (local_bytes <= MAX_PRIVATE_BYTES && !kernel.shape.resumable)
        {
            true => Home::Own(Area::Private, Elements::Fixed(4, 1)),
            false => in_scratch(local_bytes.saturating_mul(kernel.max_threads().into())),
        };
        if scratch > MAX_SCRATCH_BYTES || dynamic_offset > MAX_SCRATCH_BYTES {
            return Err(kernel.refuse(
                Problem::too_large(
                    "the shared and local memory of a block, in bytes,",
                    MAX_SCRATCH_BYTES,
                ),
                0,
            ));
        }
        shared_array.grows = is_dynamic && shared_array.bytes > 0;
        let layout = Layout {
            shared: shared_array,
            exchange: exchange_array,
            private_words: local_bytes as u32 / 4,
            memory: Memory {
                dynamic_shared_offset: dynamic_offset as u32,
                workgroup_bytes: workgroup as u32,
                scratch_bytes: scratch as u32,
            },
            assumed_dynamic_shared,
        };
        Ok(Self {
            layout,
            shared_offsets,
            slot_offsets,
            local_bytes: local_bytes as u32,
            shared,
            exchange,
            fragments,
            local,
        })
    }

    fn address(&self, kernel: &Kernel, b: &mut Builder, symbol: Symbol) -> Value {
        let offset = match symbol {
            Symbol::Variable(index) => return variable_address(kernel, b, index),
            Symbol::Shared(index) => self.shared_offsets[index as usize],
            Symbol::DynamicShared => self.layout.memory.dynamic_shared_offset,
            Symbol::Slot(slot) => self.slot_offsets[slot],
            Symbol::LocalEnd => self.local_bytes,
        };
        b.word(offset)
    }

    fn access(&self, kernel: &Kernel, b: &mut Builder, op: Op, args: &[Value]) -> Option<Values> {
        let access = op.access()?;
        let buffer = Elements::for_buffer(kernel);
        let (home, limit) = match access.space {
            Space::Array(_) => return None,
            Space::Bytes(area) => (Home::Own(area, buffer), Limit::None),
            Space::Param => (Home::Own(Area::Arguments, buffer), Limit::None),
            Space::Exchange => (self.exchange, Limit::None),
            Space::Fragments => (self.fragments.0, Limit::None),
            Space::Local => (self.local, Limit::Bytes(b.word(self.local_bytes))),
            Space::Shared if matches!(self.shared, Home::Scratch(_)) => (self.shared, Limit::None),
            Space::Shared => {
                let mut bytes = b.word(self.layout.shared.bytes);
                if self.layout.shared.grows {
                    let dynamic = kernel.dynamic_shared_bytes(b);
                    bytes = b.add(bytes, dynamic);
                }
                (self.shared, Limit::Bytes(bytes))
            }
            Space::Device => (Home::Device, Limit::None),
            Space::Generic | Space::Global => unreachable!("binding leaves no {access:?}"),
        };
        let address = match access.space {
            Space::Fragments => b.add(args[0], u64::from(self.fragments.1)),
            Space::Shared if kernel.ranks() > 1 => b.and(args[0], windows::IN_BLOCK),
            _ => args[0],
        };
        let (space, elements, address, limit) = match home {
            Home::Device => (Space::Device, buffer, address, limit),
            Home::Own(area, elements) => (Space::Array(area), elements, address, limit),
            Home::Scratch(offset) => {
                let rank = (access.space == Space::Shared && kernel.ranks() > 1)
                    .then(|| kernel.rank_of(b, args[0]));
                let mut start = scratch_slice(kernel, b, rank, self.layout.memory.scratch_bytes);
                if access.space == Space::Local {
                    let thread = kernel.thread_index(b);
                    let own = b.mul(thread, u64::from(self.local_bytes));
                    start = b.add(start, own);
                }
                let start = b.add(start, u64::from(offset));
                (Space::Array(Area::Scratch), buffer, b.add(start, address), Limit::None)
            }
        };
        let mut perform = |b: &mut Builder, op: Op, address, operands: &[Value]| {
            access_array(b, op, space, elements, limit, address, operands)
        };
        Some(match op {
            Op::Atomic(_, kind) => smallvec![expand_atomic(
                kernel,
                &self.layout,
                b,
                access,
                kind,
                space,
                address,
                &args[1..],
                &mut perform
            )],
            _ => perform(b, op, address, &args[1..]),
        })
    }
}

/// What dynamic shared memory gets in scratch when the shape does not say: CUDA's most.
const ASSUMED_DYNAMIC_BYTES: u32 = 227 << 10;

/// The first byte of this block's slice of the scratch buffer, or of that of another rank in its cluster.
fn scratch_slice(kernel: &Kernel, b: &mut Builder, rank: Option<Value>, slice_bytes: u32) -> Value {
    let index = (0..3).rfold(b.word(0), |slower, axis| {
        let mut within = b.input(Input::WorkgroupId(axis as u8));
        if let Some(rank) = rank {
            let (own, faster) =
                (kernel.place_in_cluster(b, axis), kernel.cluster[..axis].iter().product::<u32>());
            let (first, steps) = (b.sub(within, own), b.div_u(rank, u64::from(faster)));
            let theirs = b.rem_u(steps, u64::from(kernel.cluster[axis]));
            within = b.add(first, theirs);
        }
        if axis == 2 {
            return within;
        }
        let count = b.input(Input::WorkgroupCount(axis as u8));
        let whole = b.mul(slower, count);
        b.add(whole, within)
    });
    b.mul(index, u64::from(slice_bytes))
}

fn widest_element(kernel: &Kernel) -> u8 {
    if kernel.target.has(Feature::ShaderInt64) { 8 } else { 4 }
}

impl Elements {
    fn for_buffer(kernel: &Kernel) -> Self {
        let has = |feature| kernel.target.has(feature);
        let narrowest = if !has(Feature::StorageBuffer16BitAccess) {
            4
        } else if has(Feature::StorageBuffer8BitAccess) {
            1
        } else {
            2
        };
        Elements::Any { narrowest, widest: widest_element(kernel) }
    }

    /// The elements that suit these operations, if workgroup memory can serve them.
    fn for_workgroup(kernel: &Kernel, ops: &[Op], may_view: bool) -> Option<Self> {
        let has = |feature| kernel.target.has(feature);
        let accesses = || ops.iter().filter_map(|op| op.access());
        let is_atomic = |access: Access| access.order != Order::Weak;
        // Without any 64-bit atomics, such accesses are under a lock by now.
        let has_wide_atomics = has(Feature::ShaderBufferInt64Atomics)
            && accesses().any(|access| is_atomic(access) && access.bytes == 8);
        if has_wide_atomics && !has(Feature::ShaderSharedInt64Atomics) {
            return None;
        }
        let shapes: BTreeSet<(u8, u8)> =
            accesses().map(|access| (access.bytes, access.count)).collect();
        let has_narrow_atomics =
            ops.iter().any(|op| matches!(op, Op::Atomic(access, _) if access.bytes < 4));
        let is_storable = |bytes| {
            (4..=widest_element(kernel)).contains(&bytes)
                || (bytes < 4
                    && !has_narrow_atomics
                    && has(if bytes == 1 { Feature::ShaderInt8 } else { Feature::ShaderInt16 }))
        };
        let can_view = may_view && has(Feature::WorkgroupMemoryExplicitLayout);
        let adds_floats = ops.iter().any(|op| matches!(op, Op::Atomic(_, AtomicOp::Number { .. })));
        let is_alike = shapes.len() == 1 && !(can_view && adds_floats);
        match shapes.first() {
            Some(&(bytes, count)) if is_alike && is_storable(bytes) => {
                Some(Elements::Fixed(bytes, count))
            }
            Some(_) if can_view => {
                let has_narrow = has(Feature::WorkgroupMemoryExplicitLayout8BitAccess)
                    && has(Feature::WorkgroupMemoryExplicitLayout16BitAccess);
                Some(Elements::Any {
                    narrowest: if has_narrow { 1 } else { 4 },
                    widest: widest_element(kernel),
                })
            }
            _ if has_wide_atomics => None,
            _ => {
                // Elements of four words make each narrower access two operations longer.
                let quads = accesses().filter(|access| access.size() == 16).count();
                Some(Elements::Fixed(4, if 8 * quads > ops.len() { 4 } else { 1 }))
            }
        }
    }
}
