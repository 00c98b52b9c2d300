//! The operations. The earlier passes see the high-level ones, and replace them as they go;
//! `phase.rs` says how long each may stay.

use super::image::{ImageOp, TexelOp};
use super::numbers::{Arithmetic, Operation, Routine};
use super::{Product, Scalar, Slot, Var};
use crate::manifest::{Hidden, SpecializationKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Const(u64),
    /// Any value will do: a register that was never written.
    Undef,
    Input(Input),
    /// The address of a symbol in its own space: `B32`, but a pointer for a module variable.
    Address(Symbol),
    /// A parameter of a block.
    Param,
    Scalar(Scalar),
    /// An exact float operation, kept whole until late.
    Number(Routine),
    /// One result of an operation that has several.
    Part(u8),
    Get(Var),
    Set(Var),
    /// The generic pointer for an address in this space. For `Global` it is the same number,
    /// and says that the operand is a pointer.
    ToGeneric(Space),
    /// Takes an address; gives a value, or parts if the access has several elements.
    Load(Access),
    /// Takes an address, then each element.
    Store(Access),
    /// Takes an address and an operand (for `CompareSwap`, the expected value and the new one);
    /// gives the old value. A swap of 16 bytes has two elements for each of those.
    Atomic(Access, AtomicOp),
    Fence(Scope),
    /// `vprintf`: takes generic pointers to the format and the arguments.
    Print,
    /// Takes a `Bool`, a site's number, then words of detail. If it is true, reports the site and
    /// ends the thread.
    Fault,
    /// A `B64` counter that never goes back.
    Clock,
    Product(Product),
    /// Only in a kernel that is interpreted.
    Event(Event),
    Collective(Collective),

    /// A collective that the whole block reaches together. After its own operands it takes a `Bool`:
    /// whether this thread really takes part.
    Predicated(Collective),
    /// Takes words, and puts them in the exchange buffer for the shuffles after it to read.
    Post,
    /// The end of a trip round a loop in a scheduled kernel, which costs this much fuel. Takes a `Bool`:
    /// whether the next trip is sure to repeat this one unless another thread of the block acts.
    Yield {
        pace: Pace,
        weight: u32,
    },
    /// Takes nothing. Orders all memory among the threads that wait.
    Barrier(Scope),
    Subgroup(SubgroupOp),
    Image(ImageOp),
    /// A Vulkan operation on the kernel's image descriptor with this number.
    Texel(TexelOp, u32),
}

impl Op {
    /// Whether the value stands in no block, and can be used anywhere.
    pub(crate) fn is_unpinned(self) -> bool {
        matches!(self, Op::Const(_) | Op::Undef | Op::Input(_) | Op::Address(_))
    }

    /// Whether the result depends on the operands alone.
    pub(crate) fn is_pure(self) -> bool {
        self.is_unpinned()
            || matches!(self, Op::Texel(op, _) if op.is_query())
            || matches!(self, Op::Scalar(_) | Op::Number(_) | Op::Part(_) | Op::ToGeneric(_))
    }

    /// Whether the operation must stay even if nothing uses its result.
    pub(crate) fn has_effect(self) -> bool {
        match self {
            Op::Load(access) => access.order != Order::Weak,
            Op::Image(op) => matches!(op, ImageOp::Surface(_)),
            Op::Texel(op, _) => op.writes(),
            Op::Param | Op::Get(_) | Op::Clock | Op::Subgroup(_) => false,
            _ => !self.is_pure(),
        }
    }

    /// Whether its two operands can change places. Which NaN a routine gives is left open.
    pub(crate) fn is_commutative(self) -> bool {
        match self {
            Op::Scalar(op) => op.is_commutative(),
            Op::Number(routine) => matches!(
                routine.operation,
                Operation::Arithmetic(Arithmetic::Add | Arithmetic::Mul)
                    | Operation::Extremum { .. }
            ),
            _ => false,
        }
    }

    pub(crate) fn access(self) -> Option<Access> {
        match self {
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => Some(access),
            _ => None,
        }
    }

    /// The same memory operation with another access.
    pub(crate) fn with_access(self, access: Access) -> Op {
        match self {
            Op::Load(_) => Op::Load(access),
            Op::Store(_) => Op::Store(access),
            Op::Atomic(_, op) => Op::Atomic(access, op),
            other => unreachable!("{other:?} is no access"),
        }
    }

    /// The collective, predicated or not.
    pub(crate) fn collective(self) -> Option<Collective> {
        match self {
            Op::Collective(collective) | Op::Predicated(collective) => Some(collective),
            _ => None,
        }
    }
}

/// What does asynchronous work on a thread's behalf. A translation does all such work at once, but the
/// checks must know that it may be done later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Agent {
    /// `cp.async`.
    Copy,
    /// A bulk copy that ends by signalling an `mbarrier`.
    SignallingCopy,
    /// The two halves of a bulk copy that ends with its group.
    BulkRead,
    BulkWrite,
    /// `wgmma`.
    Product,
    /// `tcgen05`.
    TensorCore,
}

impl Agent {
    /// Whether it sees a thread's stores only after a proxy fence.
    pub(crate) fn has_own_proxy(self) -> bool {
        self != Agent::Copy
    }
}

/// A step that orders asynchronous work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Event {
    /// Closes a group.
    Commit(Agent),
    /// Takes the number of groups that may stay open.
    Wait(Agent),
    /// Takes an `mbarrier`'s address. Its phase ends after the thread's work so far, and the agent's.
    Arrive(Option<Agent>),
    /// Takes an `mbarrier`'s address.
    EndPhase,
    /// Takes an `mbarrier`'s address, and whether the thread has seen its phase end.
    SeePhase,
    ProxyFence,
    /// Takes a sum of a `wgmma`, and gives it back. It must not be used before its wait.
    Issue,
}

/// A `B32` that stays the same while a thread runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    /// The thread's linear number in its block. Its low five bits are the lane. Once warps are packed,
    /// it is that of the invocation's first thread.
    ThreadIndex,
    /// Zero, though the driver must take it to differ between the lanes of a subgroup.
    DivergentZero,

    /// The workgroup's place in this dispatch, on one axis.
    WorkgroupId(u8),
    /// The word at this byte of the arguments.
    Argument(u32),
    Hidden(Hidden),
    /// A word of [`Hidden::VariablesAddress`]: the high one if true.
    VariablesAddress(bool),
    Specialization(SpecializationKind),
    /// Workgroups in this dispatch, on one axis.
    WorkgroupCount(u8),
    /// The length of the status buffer, and the word at which its records start.
    StatusWords,
    RecordsStart,
    /// The word of the status buffer at which its locks start.
    LocksStart,
    /// This word of `Area::Bounds`.
    Bound(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Symbol {
    /// An index into the module's variables.
    Variable(u32),
    /// An index into the kernel's static shared variables.
    Shared(u32),
    DynamicShared,
    Slot(Slot),
    /// The first byte after all slots.
    LocalEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    /// The address is a pointer, as it is for `Global`. In the other spaces it is `B32`.
    Generic,
    /// `.global` and `.const`.
    Global,
    Shared,
    Local,
    /// The kernel's arguments.
    Param,
    /// Memory of the block through which collectives pass values.
    Exchange,
    /// Memory of the block in which its warps keep the factors of matrix products.
    Fragments,
    /// A buffer. The address counts bytes.
    Bytes(Area),
    /// Real storage. The address counts whole accesses, not bytes.
    Array(Area),
    /// The address is a `B64` device address.
    Device,
}

impl Space {
    /// Whether an address here is as wide as the module's pointers.
    pub(crate) fn has_pointers(self) -> bool {
        matches!(self, Space::Generic | Space::Global)
    }
}

/// Something that a SPIR-V variable holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Area {
    /// The buffer that the pointer at this byte of the arguments points into.
    Pointer(u32),
    Variables,
    Heap(u32),
    Arguments,
    Scratch,
    Status,
    Allocations,
    Bounds,
    /// The texels of the surface whose image descriptor has this number.
    Surface(u32),
    /// Workgroup memory for `Space::Shared`.
    Shared,
    /// Workgroup memory for `Space::Exchange`, and then `Space::Fragments`.
    Exchange,
    /// The thread's own array.
    Private,
}

impl Area {
    /// Whether it is global memory, which the kernel's own pointers reach.
    pub(crate) fn is_global(self) -> bool {
        matches!(self, Area::Pointer(_) | Area::Variables | Area::Heap(_))
    }
}

/// `count` neighbouring elements of `bytes` bytes each, aligned to their whole size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub(crate) space: Space,
    /// 1, 2, 4 or 8.
    pub(crate) bytes: u8,
    /// 1, 2 or 4.
    pub(crate) count: u8,
    pub(crate) order: Order,
    /// Whom an access that is not weak is ordered with.
    pub(crate) scope: Scope,
}

impl Access {
    /// A weak access to one element.
    pub(crate) const fn of(space: Space, bytes: u8) -> Self {
        Self { space, bytes, count: 1, order: Order::Weak, scope: Scope::Device }
    }

    pub(crate) const fn times(self, count: u8) -> Self {
        Self { count, ..self }
    }

    pub(crate) const fn ordered(self, order: Order, scope: Scope) -> Self {
        Self { order, scope, ..self }
    }

    pub(crate) const fn size(self) -> u32 {
        self.bytes as u32 * self.count as u32
    }

    /// The type of one element.
    pub(crate) const fn ty(self) -> super::Ty {
        super::Ty::holding(self.bytes as u32 * 8)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    Weak,
    Volatile,
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scope {
    Subgroup,
    Block,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AtomicOp {
    Combine(Combine),
    Swap,
    CompareSwap,
    /// Counts up, from the operand round to zero.
    Increment,
    /// Counts down, from zero round to the operand.
    Decrement,
    /// A routine of the old value and the operand; of each half of them, if `packed`.
    Number {
        routine: Routine,
        packed: bool,
    },
    /// The device's own f32 addition.
    NativeFloatAdd,
}

/// An associative and commutative operation on integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Combine {
    Add,
    MinU,
    MinS,
    MaxU,
    MaxS,
    And,
    Or,
    Xor,
}

impl Combine {
    pub(crate) fn scalar(self) -> Scalar {
        match self {
            Combine::Add => Scalar::Add,
            Combine::MinU => Scalar::MinU,
            Combine::MinS => Scalar::MinS,
            Combine::MaxU => Scalar::MaxU,
            Combine::MaxS => Scalar::MaxS,
            Combine::And => Scalar::And,
            Combine::Or => Scalar::Or,
            Combine::Xor => Scalar::Xor,
        }
    }

    /// The `B32` that changes nothing.
    pub(crate) fn identity(self) -> u32 {
        match self {
            Combine::Add | Combine::MaxU | Combine::Or | Combine::Xor => 0,
            Combine::MinU | Combine::And => u32::MAX,
            Combine::MinS => i32::MAX as u32,
            Combine::MaxS => i32::MIN as u32,
        }
    }
}

/// An operation that several threads do together, each waiting for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Collective {
    /// Takes the barrier's number, the thread count (0 for all), and a `Bool` if it counts.
    Barrier(BarrierKind),
    /// Takes the mask of member lanes, then the operation's own operands.
    Warp(WarpOp, Convergence),
}

/// How often a loop of a scheduled kernel lets other threads run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pace {
    /// Only when its fuel is spent, since it waits for nobody.
    Never,
    /// On every trip, since it reads one place again and again.
    Always,
    /// Every few trips, since it may wait but seldom does, as when it probes a hash table.
    Sometimes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum BarrierKind {
    Sync,
    /// Does not wait.
    Arrive,
    /// Gives the number of threads whose operand is true.
    Count,
    /// Gives whether any thread's operand is true.
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WarpOp {
    /// Orders memory among the members.
    Sync,
    /// Takes a `Bool`; gives the members for which it is true.
    Ballot,
    /// Takes a word; gives the combination of the members' words.
    Reduce(Combine),
    /// Takes `words` words to publish, then lanes to read. For each lane in turn, and each word,
    /// it gives as parts that word of the `span` lanes from there on. `span` is 1 or 4, and
    /// divides the lane.
    Exchange { words: u8, span: u8 },
}

/// Which lanes must have converged for a warp operation to complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Convergence {
    /// The members that have not exited, at any instruction of the same kind.
    Members,
    /// The same, but they promise to be at this instruction.
    Aligned,
    /// Whichever lanes came here together.
    Converged,
}

/// A Vulkan subgroup operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SubgroupOp {
    /// Takes a word, and the subgroup lane to read.
    Shuffle,
    /// Takes a `Bool`; gives four words as parts.
    Ballot,
    Reduce(Combine),
}
