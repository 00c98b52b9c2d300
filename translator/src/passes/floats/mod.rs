//! Expands float operations for the target. A small or single one goes in line; each other kind
//! becomes a function, which its `Op::Number` then calls.

mod nans;
mod runs;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

pub(crate) use self::nans::{canonicalize_nans, with_canonical_nan};
pub(crate) use self::runs::check_in_runs;
use crate::MathMode;
use crate::front::Kernel;
use crate::ir::numbers::{Arithmetic, Device, Format, Routine};
use crate::ir::*;
use crate::passes::optimize::tidy;

const MAX_INLINE_OPERATIONS: usize = 12;

/// A routine as a function. It takes the parameters of its entry, and gives the variable `result`.
pub(crate) struct Callee<Body = Function> {
    pub(crate) routine: Routine,
    pub(crate) body: Body,
    pub(crate) result: Var,
}

pub(crate) fn emulates_fma(kernel: &Kernel, function: &Function) -> bool {
    let floats = kernel.target.arithmetic;
    let is_emulated = |op| match op {
        Op::Number(routine) => {
            [(Format::F32, floats.f32), (Format::F64, floats.f64)].iter().any(|(format, native)| {
                !native.fused_fma
                    && Routine { flush: false, ..routine }
                        == Routine::arithmetic(Arithmetic::Fma, *format)
            })
        }
        _ => false,
    };
    kernel.options.math == MathMode::Exact
        && function.placed().any(|(_, inst)| is_emulated(inst.op))
}

pub(crate) fn expand_routines(kernel: &Kernel, function: &Function) -> (Function, Vec<Callee>) {
    let device = Device::new(kernel.target, kernel.options.math);

    let mut uses: FxHashMap<Routine, usize> = FxHashMap::default();
    let mut callees = Vec::new();
    for (_, inst) in function.placed() {
        let Op::Number(routine) = inst.op else { continue };
        let count = uses.entry(routine).or_default();
        *count += 1;
        // The way round that fault reaches only the kernel's own function.
        if *count == 2 && !kernel.target.faults.crashes_joining_words {
            let callee =
                build_callee(&device, routine, inst.args.iter().map(|&arg| function[arg].ty));
            callees.extend(
                Some(callee).filter(|callee| callee.body.placed().count() > MAX_INLINE_OPERATIONS),
            );
        }
    }
    let expanded = rewrite(function, |b, old, args| match function[old].op {
        Op::Number(routine) if callees.iter().all(|callee| callee.routine != routine) => {
            Some(smallvec![routine.build(b, &device, args)])
        }
        _ => None,
    });
    (tidy(expanded), callees)
}

fn build_callee(device: &Device, routine: Routine, operands: impl Iterator<Item = Ty>) -> Callee {
    let mut b = Builder::new();
    let operands: Values = operands.map(|ty| b.function.add_param(Block::entry(), ty)).collect();
    let (value, result) =
        (routine.build(&mut b, device, &operands), b.add_var(routine.result_ty()));
    b.set(result, value);
    Callee { routine, body: b.function, result }
}
