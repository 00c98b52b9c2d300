//! Instructions that bear on speed alone, and so do nothing here.

use crate::front::lower::{Inst, Lowering, Row, Type, row};
use crate::ir::{Build, Ty};

pub(super) const ROWS: &[Row] = &[
    row("prefetch", "[global|local] L1|L2|L2::evict_last|L2::evict_normal", 1, ignore),
    row("prefetchu", "L1", 1, ignore),
    row("applypriority", "[global] L2::evict_normal", 2, ignore),
    row("discard", "[global] L2", 2, ignore),
    row("createpolicy", "range [global] $l2 [$l2] b64", 4, create_policy),
    row("createpolicy", "fractional $l2 [$l2] b64", 1, create_policy).up_to(2),
    row("createpolicy", "cvt L2 b64", 2, create_policy),
    row("nanosleep", "u32", 1, ignore),
    row("pmevent", "[mask]", 1, ignore),
    row("setmaxnreg", "inc|dec sync aligned u32", 1, ignore),
    // Launches run one after another.
    row("griddepcontrol", "launch_dependents|wait", 0, ignore),
];

fn ignore(_: &mut Lowering, _: &Inst) {}

fn create_policy(l: &mut Lowering, inst: &Inst) {
    let policy = l.constant(Ty::B64, 0);
    l.define(inst, Type::B64, policy);
}
