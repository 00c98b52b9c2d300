//! `ld`, `ldu` and `st`.

use super::moves::{join, split};
use crate::front::lower::{Fit, Inst, Lowering, Modifier as M, Row, row};
use crate::ir::{
    Access, Build, Collective, Convergence, Op, Order, Scope, Space, Ty, Value, WarpOp,
};

pub(super) const ROWS: &[Row] = &[
    row(
        "ld",
        "[weak|volatile] [$space] [ca|cg|cs|lu|cv] [nc] [$l1] [$l2] [L2::cache_hint] [$prefetch] [v2|v4|v8] $data [unified]",
        2,
        load,
    ),
    row(
        "ld",
        "relaxed|acquire [mmio] $scope [$space] [$l1] [$l2] [L2::cache_hint] [$prefetch] [v2|v4|v8] $data [unified]",
        2,
        load,
    ),
    row("ldu", "[global] [v2|v4] $data", 2, load),
    row(
        "st",
        "[weak|volatile] [$space] [wb|cg|cs|wt] [$l1] [$l2] [L2::cache_hint] [v2|v4|v8] $data",
        2,
        store,
    ),
    row(
        "st",
        "relaxed|release [mmio] $scope [$space] [$l1] [$l2] [L2::cache_hint] [v2|v4|v8] $data",
        2,
        store,
    ),
];

/// The ordering and the scope that an instruction's modifiers name.
pub(super) fn ordering(l: &Lowering, inst: &Inst, default: Order) -> (Order, Scope) {
    use Order::*;
    let orders = [
        (M::Volatile, Volatile),
        (M::Relaxed, Relaxed),
        (M::Acquire, Acquire),
        (M::Release, Release),
        (M::AcqRel, AcquireRelease),
    ];
    let scopes = [(M::Cta, Scope::Block), (M::Cluster, l.kernel.cluster_scope())];
    (inst.choose(&orders).unwrap_or(default), inst.choose(&scopes).unwrap_or(Scope::Device))
}

/// How the bytes of one instruction are moved.
struct Transfer {
    /// What each access moves. Narrow elements go together as words.
    access: Access,
    addresses: Vec<Value>,
    element_bits: u32,
    /// Before `sm_70` a warp runs in lockstep, and code relies on that through `volatile`.
    in_lockstep: bool,
}

impl Transfer {
    fn new(l: &mut Lowering, inst: &Inst, operand: usize) -> Self {
        let (space, start) = l.accessed(inst, operand);
        // Code older than the memory model polls with `.cv` and `.cg`, which pass the L1 cache by.
        let polls = inst.has(M::Cv) || (inst.has(M::Cg) && !inst.has(M::Nc) && l.arch() < 70);
        let (mut order, scope) =
            ordering(l, inst, if polls { Order::Volatile } else { Order::Weak });
        if matches!(space, Space::Local | Space::Param) {
            order = Order::Weak;
        }
        let element = inst.ty().bytes().min(8);
        let total = inst.ty().bytes() * inst.lanes() as u32;
        let (bytes, size) = match order {
            Order::Weak => (element.max(total.min(4)), total.min(16)),
            _ => (total.min(8), total.min(16)),
        };
        Self {
            access: Access::of(space, bytes as u8)
                .times((size / bytes) as u8)
                .ordered(order, scope),
            addresses: (0..total / size)
                .map(|index| l.add(start, u64::from(index * size)))
                .collect(),
            element_bits: 8 * element,
            in_lockstep: inst.has(M::Volatile)
                && l.arch() < 70
                && matches!(space, Space::Shared | Space::Generic),
        }
    }

    fn elements_in_value(&self) -> usize {
        (8 * u32::from(self.access.bytes) / self.element_bits) as usize
    }

    fn keep_step(&self, l: &mut Lowering) {
        if self.in_lockstep {
            let all = l.word(u32::MAX);
            l.push(
                Op::Collective(Collective::Warp(WarpOp::Sync, Convergence::Converged)),
                Ty::Unit,
                &[all],
            );
        }
    }
}

fn load(l: &mut Lowering, inst: &Inst) {
    let transfer = Transfer::new(l, inst, 1);
    let mut elements = Vec::new();
    for &address in &transfer.addresses {
        for value in l.load(transfer.access, address) {
            elements.extend(split(l, value, transfer.element_bits, transfer.elements_in_value()));
        }
    }
    l.write_vector(&inst.operands[0], inst.ty(), Fit::OrWider, &elements);
}

pub(super) fn store(l: &mut Lowering, inst: &Inst) {
    let transfer = Transfer::new(l, inst, 0);
    if inst.has(M::Const) {
        l.invalid("`.const` memory cannot be written", inst.syntax.span());
    } else if transfer.access.space == Space::Param {
        l.invalid("a kernel's parameters cannot be written", inst.operands[0].span);
    }
    let elements = l.read_vector(&inst.operands[1], inst.ty(), inst.lanes(), Fit::OrWider);
    let values: Vec<Value> = elements
        .chunks(transfer.elements_in_value())
        .map(|chunk| join(l, chunk, transfer.element_bits))
        .collect();
    let stores = transfer.addresses.iter().zip(values.chunks(transfer.access.count.into()));
    transfer.keep_step(l);
    for (&address, values) in stores {
        l.store(transfer.access, address, values);
    }
    transfer.keep_step(l);
}
