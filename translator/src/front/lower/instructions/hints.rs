//! Instructions that bear on speed alone, and so do nothing here. Their operands are read only to
//! check them.

use crate::front::lower::{Inst, Lowering, Row, Type, row};
use crate::ir::{Build, Ty};

pub(super) const ROWS: &[Row] = &[
    row("prefetch", "[global|local] L1|L2|L2::evict_last|L2::evict_normal", 1, on_memory),
    row("prefetch", "[const|param] tensormap", 1, on_memory),
    row("prefetchu", "L1", 1, on_memory),
    row("applypriority", "[global] L2::evict_normal", 2, on_memory),
    row("discard", "[global] L2", 2, on_memory),
    row("createpolicy", "range [global] $l2 [$l2] b64", 4, |l, inst| {
        l.accessed(inst, 1);
        for size in &inst.operands[2..] {
            l.read(size, Type::U32);
        }
        define_policy(l, inst);
    }),
    row("createpolicy", "fractional $l2 [$l2] b64", 1, |l, inst| {
        if let Some(fraction) = inst.operands.get(1) {
            l.read(fraction, Type::F32);
        }
        define_policy(l, inst);
    })
    .up_to(2),
    row("createpolicy", "cvt L2 b64", 2, |l, inst| {
        l.source(inst, 1, Type::B64);
        define_policy(l, inst);
    }),
    row("nanosleep", "u32", 1, |l, inst| {
        l.source(inst, 0, Type::U32);
    }),
    row("pmevent", "[mask]", 1, on_constant),
    row("setmaxnreg", "inc|dec sync aligned u32", 1, on_constant),
    // Launches run one after another.
    row("griddepcontrol", "launch_dependents|wait", 0, |_, _| {}),
];

/// Takes an address, and perhaps a size.
fn on_memory(l: &mut Lowering, inst: &Inst) {
    l.accessed(inst, 0);
    if let Some(size) = inst.operands.get(1) {
        l.immediate(size);
    }
}

pub(super) fn on_constant(l: &mut Lowering, inst: &Inst) {
    l.immediate(&inst.operands[0]);
}

fn define_policy(l: &mut Lowering, inst: &Inst) {
    let policy = l.constant(Ty::B64, 0);
    l.define(inst, Type::B64, policy);
}
