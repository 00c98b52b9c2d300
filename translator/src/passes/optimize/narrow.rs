//! Computes in 32 bits whatever is only used for its low word: above all, addresses.
//!
//! The low word of a sum, product, left shift or bitwise result depends only on the low words of
//! its operands, so the truncation moves up through them, and round loops.

use smallvec::smallvec;

use crate::ir::{
    Build, Builder, Function, IdMap, Op, Rewrite, Scalar, Ty, Value, Values, rewrite_with,
};

pub(crate) fn narrow_to_words(function: &Function) -> Function {
    let incoming = function.incoming();
    let needs_whole_operands = |value: Value| {
        function[value].op != Op::Scalar(Scalar::Low) && !can_narrow(function, value)
    };
    let mut pending: Vec<Value> = function
        .placed()
        .filter(|&(value, _)| needs_whole_operands(value))
        .flat_map(|(_, inst)| inst.args.iter().copied())
        .collect();
    let mut whole = function.insts.table(false);
    while let Some(value) = pending.pop() {
        if can_narrow(function, value) && !std::mem::replace(&mut whole[value], true) {
            pending.extend(function[value].args.iter().chain(&incoming[value]));
        }
    }
    rewrite_with(function, &mut Narrowing { function, whole })
}

fn can_narrow(function: &Function, value: Value) -> bool {
    use Scalar::*;
    let inst = &function[value];
    inst.ty == Ty::B64
        && match inst.op {
            Op::Param | Op::Scalar(Add | Sub | Mul | And | Or | Xor | Not | Select) => true,
            Op::Scalar(Shl) => function[inst.args[1]].known.max < 32,
            _ => false,
        }
}

struct Narrowing<'a> {
    function: &'a Function,
    /// Whether the high word is used.
    whole: IdMap<Value, bool>,
}

impl Narrowing<'_> {
    fn narrows(&self, value: Value) -> bool {
        can_narrow(self.function, value) && !self.whole[value]
    }
}

impl Rewrite for Narrowing<'_> {
    fn replace(&mut self, b: &mut Builder, old: Value, args: &[Value]) -> Option<Values> {
        match self.function[old].op {
            Op::Scalar(Scalar::Low) => Some(smallvec![b.resize(args[0], Ty::B32)]),
            Op::Scalar(op) if self.narrows(old) => {
                let words: Values = args
                    .iter()
                    .map(|&arg| if b.ty(arg) == Ty::B64 { b.low(arg) } else { arg })
                    .collect();
                Some(smallvec![b.scalar(op, &words)])
            }
            _ => None,
        }
    }

    fn param_ty(&self, param: Value, old: Ty) -> Ty {
        if self.narrows(param) { Ty::B32 } else { old }
    }
}
