//! Loads, stores, atomics, fences and barriers, with their scopes and semantics.

use smallvec::SmallVec;
use spirv::{Capability, MemoryAccess, MemorySemantics as Semantics, Op, StorageClass};

use super::arrays::storage_class;
use super::body::{Body, Emitted};
use super::writer::Id;
use crate::Feature;
use crate::ir::{Access, Area, AtomicOp, Combine, Order, Scope, Space, Ty, Value};

const ACQUIRE: Semantics = Semantics::ACQUIRE.union(Semantics::MAKE_VISIBLE);
const RELEASE: Semantics = Semantics::RELEASE.union(Semantics::MAKE_AVAILABLE);
const BOTH_WAYS: Semantics =
    Semantics::ACQUIRE_RELEASE.union(Semantics::MAKE_VISIBLE).union(Semantics::MAKE_AVAILABLE);

impl Body<'_, '_> {
    fn pointer(&mut self, access: Access, ty: Id, address: Value) -> Id {
        let (class, address) = (storage_class(access.space), self.bits(address));
        if let Space::Array(area) = access.space {
            return self.element(area, access, ty, address);
        }
        self.e.w.enable(Capability::PhysicalStorageBufferAddresses, Feature::BufferDeviceAddress);
        let pointer = self.e.w.pointer(class, ty);
        self.op(if self.has_pairs() { Op::Bitcast } else { Op::ConvertUToPtr }, pointer, &[address])
    }

    fn stored_ty(&mut self, access: Access) -> Id {
        let element = self.e.stored_integer(access);
        self.e.w.vector(element, access.count.into())
    }

    /// An ordered load or store is an atomic one where Vulkan has that.
    fn is_atomic(&self, access: Access) -> bool {
        let has_wide = || self.e.kernel.target.has(wide_atomics(access));
        access.order != Order::Weak
            && access.space != Space::Array(Area::Private)
            && (access.bytes == 4 || (access.bytes == 8 && has_wide()))
    }

    pub(super) fn load(&mut self, access: Access, address: Value) -> Id {
        let ty = self.stored_ty(access);
        let pointer = self.pointer(access, ty, address);
        if self.is_atomic(access) {
            return self.ordered(access, |body, scope, semantics| {
                body.op(Op::AtomicLoad, ty, &[pointer, scope, semantics])
            });
        }
        let flags = self.memory_operands(access, MemoryAccess::MAKE_POINTER_VISIBLE);
        let loaded = self.op(Op::Load, ty, &[&[pointer], &flags[..]].concat());
        if access.order == Order::Acquire {
            self.synchronize(access.scope, false);
        }
        if access.bytes >= 4 {
            return loaded;
        }
        let words = self.e.w.words(access.count.into());
        self.op(Op::UConvert, words, &[loaded])
    }

    pub(super) fn store(&mut self, access: Access, args: &[Value]) {
        let ty = self.stored_ty(access);
        let pointer = self.pointer(access, ty, args[0]);
        let elements: SmallVec<[Id; 4]> = args[1..].iter().map(|&arg| self.bits(arg)).collect();
        let mut value = elements[0];
        if access.count > 1 {
            let element = self.ty(access.ty());
            let vector = self.e.w.vector(element, access.count.into());
            value = self.op(Op::CompositeConstruct, vector, &elements);
        }
        if access.bytes < 4 {
            value = self.op(Op::UConvert, ty, &[value]);
        }
        if self.is_atomic(access) {
            return self.ordered(access, |body, scope, semantics| {
                body.code.put(Op::AtomicStore, &[&[pointer, scope, semantics, value]])
            });
        }
        if access.order == Order::Release {
            self.synchronize(access.scope, false);
        }
        let flags = self.memory_operands(access, MemoryAccess::MAKE_POINTER_AVAILABLE);
        self.code.put(Op::Store, &[&[pointer, value], &flags]);
    }

    /// `coherence` is what makes an ordered access reach other threads at once.
    fn memory_operands(&mut self, access: Access, coherence: MemoryAccess) -> SmallVec<[u32; 3]> {
        let mut operands = SmallVec::from_slice(&[0]);
        let mut flags = MemoryAccess::NON_PRIVATE_POINTER;
        match access.space {
            Space::Array(Area::Private) => return SmallVec::new(),
            Space::Array(area)
                if !matches!(area, Area::Surface(_)) && !self.e.bindings.may_change(area) =>
            {
                return SmallVec::new();
            }
            Space::Device => {
                flags |= MemoryAccess::ALIGNED;
                operands.push(access.size());
            }
            _ => {}
        }
        if access.order != Order::Weak {
            flags |= coherence | MemoryAccess::VOLATILE;
            operands.push(self.scope_of(access));
        }
        operands[0] = flags.bits();
        operands
    }

    pub(super) fn atomic(&mut self, access: Access, op: AtomicOp, args: &[Value]) -> Emitted {
        let is_float = op == AtomicOp::NativeFloatAdd;
        let ty = if is_float { self.e.w.float(32) } else { self.stored_ty(access) };
        let pointer = self.pointer(access, ty, args[0]);
        let operands: SmallVec<[Id; 2]> = args[1..]
            .iter()
            .rev()
            .map(|&arg| if is_float { self.float(arg) } else { self.bits(arg) })
            .collect();
        let code = match op {
            AtomicOp::Combine(combine) => atomic_opcode(combine),
            AtomicOp::Swap => Op::AtomicExchange,
            AtomicOp::CompareSwap => Op::AtomicCompareExchange,
            AtomicOp::NativeFloatAdd => {
                let is_shared = storage_class(access.space) == StorageClass::Workgroup;
                let feature = if is_shared {
                    Feature::ShaderSharedFloat32AtomicAdd
                } else {
                    Feature::ShaderBufferFloat32AtomicAdd
                };
                self.e.w.enable(Capability::AtomicFloat32AddEXT, feature);
                self.e.w.extensions.insert("SPV_EXT_shader_atomic_float_add");
                Op::AtomicFAddEXT
            }
            other => unreachable!("placement replaces {other:?}"),
        };
        let id = self.ordered(access, |body, scope, semantics| {
            let mut all = vec![pointer, scope, semantics];
            if op == AtomicOp::CompareSwap {
                // A swap that fails is a load, and releases nothing.
                let acquires = matches!(access.order, Order::Acquire | Order::AcquireRelease)
                    && !body.e.kernel.target.faults.fence_is_barrier;
                all.push(body.semantics(if acquires { ACQUIRE } else { Semantics::RELAXED }));
            }
            all.extend(operands);
            body.op(code, ty, &all)
        });
        Emitted { id, is_float }
    }

    /// Emits an atomic, given the ids of its scope and semantics.
    fn ordered<R>(&mut self, access: Access, emit: impl FnOnce(&mut Self, Id, Id) -> R) -> R {
        if access.ty() == Ty::B64 {
            self.e.w.enable(Capability::Int64Atomics, wide_atomics(access));
        }
        let order = match access.order {
            Order::Acquire => ACQUIRE,
            Order::Release => RELEASE,
            Order::AcquireRelease => BOTH_WAYS,
            Order::Volatile => Semantics::VOLATILE,
            _ => Semantics::RELAXED,
        };
        let faults = &self.e.kernel.target.faults;
        let uses_fences =
            (faults.fence_is_barrier || faults.drops_ordering) && order.intersects(BOTH_WAYS);
        if uses_fences && order != ACQUIRE {
            self.synchronize(access.scope, false);
        }
        let (scope, semantics) = (
            self.scope_of(access),
            self.semantics(if uses_fences { Semantics::RELAXED } else { order }),
        );
        let result = emit(self, scope, semantics);
        if uses_fences && order != RELEASE {
            self.synchronize(access.scope, false);
        }
        result
    }

    /// A fence, or with `waits` a barrier.
    pub(super) fn synchronize(&mut self, scope: Scope, waits: bool) {
        let semantics = self.semantics(BOTH_WAYS);
        // Lanes in lockstep need not wait, and Mesa 26 would make the whole workgroup do so.
        if waits && !(scope == Scope::Subgroup && self.e.kernel.target.lockstep) {
            let reach = if self.e.barriers_reach_device { Scope::Device } else { scope };
            let scopes = [self.scope(scope), self.scope(reach)];
            return self.code.put(Op::ControlBarrier, &[&scopes, &[semantics]]);
        }
        let scope = self.scope(if self.e.kernel.target.faults.fence_is_barrier {
            Scope::Subgroup
        } else {
            scope
        });
        self.code.put(Op::MemoryBarrier, &[&[scope, semantics]]);
    }

    /// An ordering applies to every kind of memory.
    fn semantics(&mut self, order: Semantics) -> Id {
        let all_memory =
            Semantics::UNIFORM_MEMORY | Semantics::WORKGROUP_MEMORY | Semantics::IMAGE_MEMORY;
        self.e.w.word(if order.intersects(BOTH_WAYS) { order | all_memory } else { order }.bits())
    }

    /// A relaxed access to workgroup memory has nobody further off to be ordered with.
    fn scope_of(&mut self, access: Access) -> Id {
        let is_block_only = storage_class(access.space) == StorageClass::Workgroup
            && matches!(access.order, Order::Relaxed | Order::Volatile);
        self.scope(if is_block_only { Scope::Block } else { access.scope })
    }

    /// All work is on one queue, so its family is the whole device.
    pub(super) fn scope(&mut self, scope: Scope) -> Id {
        if scope == Scope::Subgroup {
            self.e.w.capabilities.insert(Capability::GroupNonUniformBallot);
        }
        self.e.w.word(match scope {
            Scope::Subgroup => spirv::Scope::Subgroup,
            Scope::Block => spirv::Scope::Workgroup,
            Scope::Device => spirv::Scope::QueueFamily,
        } as u32)
    }
}

fn wide_atomics(access: Access) -> Feature {
    match storage_class(access.space) {
        StorageClass::Workgroup => Feature::ShaderSharedInt64Atomics,
        _ => Feature::ShaderBufferInt64Atomics,
    }
}

pub(super) fn atomic_opcode(combine: Combine) -> Op {
    match combine {
        Combine::Add => Op::AtomicIAdd,
        Combine::MinU => Op::AtomicUMin,
        Combine::MinS => Op::AtomicSMin,
        Combine::MaxU => Op::AtomicUMax,
        Combine::MaxS => Op::AtomicSMax,
        Combine::And => Op::AtomicAnd,
        Combine::Or => Op::AtomicOr,
        Combine::Xor => Op::AtomicXor,
    }
}
