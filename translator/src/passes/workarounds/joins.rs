//! Keeps a driver from joining two words into 64 bits, where that would crash it.
//!
//! The driver also makes joins of its own, out of logic with a 64-bit constant. Both are rewritten
//! around a zero that it cannot see:
//!
//! ```text
//! pack(low, high)     becomes     low + (high << (zero + 32))
//! ```

use smallvec::smallvec;

use crate::Feature;
use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::Hidden;

pub(crate) fn avoid_joining_words(kernel: &Kernel, function: Function) -> Function {
    if !kernel.target.faults.crashes_joining_words || !kernel.target.has(Feature::ShaderInt64) {
        return function;
    }
    rewrite(&function, |b, old, args| {
        let Op::Scalar(op) = function[old].op else { return None };
        let constant = b.as_constant(*args.get(1)?);
        let hide = |b: &mut Builder, bits: u64, ty: Ty| {
            let zero = b.input(Input::Hidden(Hidden::Zero));
            let zero = b.resize(zero, ty);
            b.add(zero, bits)
        };
        let result = match (op, constant) {
            (Scalar::Pack, Some(0)) => return None,
            (Scalar::Pack, _) => {
                let [low, high] = [args[0], args[1]].map(|word| b.resize(word, Ty::B64));
                let word_bits = hide(b, 32, Ty::B32);
                let raised = b.shl(high, word_bits);
                b.add(low, raised)
            }
            (Scalar::And | Scalar::Or | Scalar::Xor, Some(bits)) if function[old].ty == Ty::B64 => {
                let hidden = hide(b, bits, Ty::B64);
                b.scalar(op, &[args[0], hidden])
            }
            _ => return None,
        };
        Some(smallvec![result])
    })
}
