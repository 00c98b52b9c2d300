//! Gives the NaN that f32 arithmetic makes NVIDIA's bits, 0x7fffffff, wherever they can be seen.
//!
//! A device makes any NaN that it likes. That shows only where a result is stored, or taken as an
//! integer, so only there is it replaced; a chain of arithmetic pays once, at its end:
//!
//! ```text
//! t = a * b; s = t + c; *p = s     becomes     t = a * b; s = t + c; *p = isnan(s) ? 0x7fffffff : s
//! ```
//!
//! A NaN that is only moved keeps its bits. So where a result merges with a value that is no result, it
//! is replaced before the merge.

use crate::MathMode;
use crate::front::Kernel;
use crate::ir::numbers::{Device, Format, Operation};
use crate::ir::*;

/// Whether the operation is f32 arithmetic, whose NaN does not depend on its operands' bits.
fn makes_nan(inst: &Inst) -> bool {
    use Operation::*;
    let Op::Number(routine) = inst.op else {
        // Matrix products and filters use the device's own operations.
        return inst.ty == Ty::B32
            && matches!(
                inst.op,
                Op::Scalar(Scalar::Float(Native::Add | Native::Mul | Native::Fma))
            );
    };
    match routine.operation {
        Arithmetic(_)
        | AddShortProduct
        | Approximate(_)
        | Negate
        | Abs
        | Extremum { .. }
        | Whole => routine.format == Format::F32,
        Convert { to, .. } => (routine.format, to) == (Format::F16, Format::F32),
        _ => false,
    }
}

/// Whether the operation treats all f32 NaNs alike.
fn ignores_nan_bits(inst: &Inst, device: &Device) -> bool {
    let Op::Number(routine) = inst.op else { return makes_nan(inst) };
    routine.format == Format::F32
        && (makes_nan(inst)
            || routine.narrows_to_one_nan(device)
            || matches!(routine.operation, Operation::Compare(_) | Operation::ToInteger(_)))
}

/// For a result of arithmetic that is made after [`canonicalize_nans`] has run.
pub(crate) fn with_canonical_nan(kernel: &Kernel, b: &mut Builder, value: Value) -> Value {
    if kernel.options.math == MathMode::Fast || !makes_nan(&b.function[value]) {
        return value;
    }
    let (is_nan, nan) = (b.native(Native::IsNan, &[value]), b.constant(Ty::B32, Format::F32.nan()));
    b.select(is_nan, nan, value)
}

pub(crate) fn canonicalize_nans(kernel: &Kernel, mut function: Function) -> Function {
    if kernel.options.math == MathMode::Fast || !function.placed().any(|(_, inst)| makes_nan(inst))
    {
        return function;
    }
    let flow = Flow::new(&function, Device::new(kernel.target, kernel.options.math));
    for block in function.blocks.ids() {
        let mut insts = Vec::new();
        let replace = |function: &mut Function, insts: &mut Vec<Value>, value: Value| {
            let position = function[value].position;
            let nan = function.create(Op::Const(Format::F32.nan()), Ty::B32, &[], 0);
            let is_nan = function.create(
                Op::Scalar(Scalar::Float(Native::IsNan)),
                Ty::Bool,
                &[value],
                position,
            );
            let replaced = function.create(
                Op::Scalar(Scalar::Select),
                Ty::B32,
                &[is_nan, nan, value],
                position,
            );
            insts.extend([is_nan, replaced]);
            replaced
        };
        for value in std::mem::take(&mut function.blocks[block].insts) {
            for index in 0..function[value].args.len() {
                let arg = function[value].args[index];
                if flow.is_result(arg) && flow.needs_bits(&function, value) {
                    function.insts[value].args[index] = replace(&mut function, &mut insts, arg);
                }
            }
            insts.push(value);
        }
        let mut end = std::mem::take(&mut function.blocks[block].end);
        for edge in end.edges_mut() {
            for (arg, param) in edge.args.iter_mut().zip(function[edge.to].params.clone()) {
                if flow.is_result(*arg) && flow.needs_bits(&function, param) {
                    *arg = replace(&mut function, &mut insts, *arg);
                }
            }
        }
        (function.blocks[block].insts, function.blocks[block].end) = (insts, end);
    }
    function
}

/// How results flow through merges: block parameters and selects.
struct Flow {
    device: Device,
    /// Whether a value may be a result of arithmetic.
    may_be_result: IdMap<Value, bool>,
    /// Whether it may be a NaN from anywhere else.
    may_be_other: IdMap<Value, bool>,
    /// Whether anything looks at its bits.
    is_seen: IdMap<Value, bool>,
}

fn is_merge(op: Op) -> bool {
    matches!(op, Op::Param | Op::Scalar(Scalar::Select))
}

/// The values that can be reached from `pending`.
fn closure(mut pending: Vec<Value>, edges: &IdMap<Value, Values>) -> IdMap<Value, bool> {
    let mut reached = edges.table(false);
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut reached[value], true) {
            pending.extend(&edges[value]);
        }
    }
    reached
}

impl Flow {
    fn new(function: &Function, device: Device) -> Self {
        let (mut sources, mut merges) = (function.incoming(), function.insts.table(Values::new()));
        let (mut results, mut others, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        for (value, inst) in function.insts.iter() {
            match inst.op {
                Op::Scalar(Scalar::Select) => sources[value].extend_from_slice(&inst.args[1..]),
                Op::Param | Op::Undef => {}
                Op::Const(bits)
                    if !f32::from_bits(bits as u32).is_nan() || bits == Format::F32.nan() => {}
                _ if makes_nan(inst) => results.push(value),
                _ => others.push(value),
            }
            sources[value].iter().for_each(|&source| merges[source].push(value));
            if !is_merge(inst.op) && !ignores_nan_bits(inst, &device) {
                seen.extend(&inst.args);
            }
        }
        Self {
            device,
            may_be_result: closure(results, &merges),
            may_be_other: closure(others, &merges),
            is_seen: closure(seen, &sources),
        }
    }

    /// Whether every NaN that the value can be is one to replace.
    fn is_result(&self, value: Value) -> bool {
        self.may_be_result[value] && !self.may_be_other[value]
    }

    /// Whether `user` must be given the right bits.
    fn needs_bits(&self, function: &Function, user: Value) -> bool {
        if is_merge(function[user].op) {
            self.may_be_other[user] && self.is_seen[user]
        } else {
            !ignores_nan_bits(&function[user], &self.device)
        }
    }
}
