//! Turns each `Fault` into a jump to one block, which records the launch's first fault and exits. A refusal
//! is recorded where it stands.

use super::{ATOMIC_WORD, WORD, set_bits};
use crate::front::Kernel;
use crate::ir::{AtomicOp, Build, Builder, Edge, Function, Op, Ty, Value, Values, rewrite};
use crate::manifest::status::{
    FAULT_BLOCK, FAULT_DETAIL, FAULT_SITE, FAULT_THREAD, SiteKind, WAITING_SITES,
};

pub(crate) fn expand_faults(kernel: &Kernel, function: Function) -> Function {
    let widths = function
        .placed()
        .filter(|(_, inst)| inst.op == Op::Fault)
        .map(|(_, inst)| inst.args.len() - 1);
    let Some(width) = widths.max() else { return function };
    let mut report = None;
    let expanded = rewrite(&function, |b, old, args| {
        let mut words = (function[old].op == Op::Fault).then(|| args[1..].to_vec())?;
        let site =
            b.as_constant(words[0]).and_then(|site| function.sites.list().get(site as usize));
        if let Some((SiteKind::Refused { .. }, _)) = site {
            b.when(args[0], |b| report_fault(kernel, b, words[0], &[]));
            return Some(Values::new());
        }
        words.resize(width, b.word(0));
        let to = *report.get_or_insert_with(|| b.add_block());
        b.leave_if(args[0], Edge { to, args: words });
        Some(Values::new())
    });
    let mut b = Builder::resume(expanded);
    if let Some(report) = report {
        b.switch_to(report);
        let words: Vec<Value> = (0..width).map(|_| b.function.add_param(report, Ty::B32)).collect();
        report_fault(kernel, &mut b, words[0], &words[1..]);
    }
    b.function
}

/// Records that the thread waits for ever at this site.
pub(crate) fn report_deadlock(kernel: &Kernel, b: &mut Builder, site: Value) {
    let (word, place, one) = (b.shr_u(site, 5), b.and(site, 31), b.word(1));
    let (word, bit) = (b.add(word, u64::from(WAITING_SITES)), b.shl(one, place));
    set_bits(b, word, bit);
    report_fault(kernel, b, site, &[]);
}

/// Records a fault at this site, unless one has been.
fn report_fault(kernel: &Kernel, b: &mut Builder, site: Value, detail: &[Value]) {
    let (word, none, number) = (b.word(FAULT_SITE), b.word(0), b.add(site, 1));
    let earlier =
        b.memory(Op::Atomic(ATOMIC_WORD, AtomicOp::CompareSwap), word, &[none, number])[0];
    let is_first = b.eq(earlier, 0);
    b.when(is_first, |b| {
        let (block, thread) = (
            [0, 1, 2].map(|axis| kernel.block_id(b, axis)),
            [0, 1, 2].map(|axis| kernel.thread_id(b, axis)),
        );
        for (start, values) in
            [(FAULT_BLOCK, &block[..]), (FAULT_THREAD, &thread), (FAULT_DETAIL, detail)]
        {
            for (index, &value) in (start..).zip(values) {
                let index = b.word(index);
                b.store(WORD, index, &[value]);
            }
        }
    });
}
