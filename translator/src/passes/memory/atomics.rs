//! Makes the atomics that Vulkan lacks out of compare-and-swap.

use super::Layout;
use super::reshape::{Perform, word_and_shift};
use crate::front::Kernel;
use crate::ir::numbers::{Format, Routine};
use crate::ir::*;
use crate::passes::floats::with_canonical_nan;
use crate::{Feature, MathMode};

/// Gives the old value. `space` is where the memory really lies.
#[expect(clippy::too_many_arguments, reason = "an access is all of these")]
pub(super) fn expand_atomic(
    kernel: &Kernel,
    layout: &Layout,
    b: &mut Builder,
    access: Access,
    op: AtomicOp,
    space: Space,
    address: Value,
    operands: &[Value],
    perform: &mut Perform,
) -> Value {
    if space == Space::Array(Area::Private) {
        let old = perform(b, Op::Load(access), address, &[])[0];
        let new = apply(kernel, b, op, old, operands);
        let new = b.and(new, low_mask(8 * u32::from(access.bytes)));
        perform(b, Op::Store(access), address, &[new]);
        return old;
    }
    let is_native = match op {
        _ if access.bytes < 4 => b.boolean(false),
        AtomicOp::Increment | AtomicOp::Decrement => b.boolean(false),
        AtomicOp::Number { routine, .. } => {
            adds_natively(kernel, layout, b, routine, space, operands[0])
        }
        _ => b.boolean(true),
    };
    let is_float = matches!(op, AtomicOp::Number { .. });
    if b.as_constant(is_native) == Some(0) {
        return swap_until_done(kernel, b, access, op, address, operands, perform);
    }
    let native = Op::Atomic(access, if is_float { AtomicOp::NativeFloatAdd } else { op });
    let nan = b.constant(access.ty(), Format::F32.nan());
    let [old] = b.branch(is_native, |b| [perform(b, native, address, operands)[0]], |_| [nan]);
    if !is_float || kernel.options.math == MathMode::Fast {
        return old;
    }
    // Where the device has added to a NaN, it has chosen the result's bits. Adding -0 by the routine
    // mends them, so one loop serves both that case and the operands that the device cannot take.
    let (is_nan, minus_zero) = (b.native(Native::IsNan, &[old]), b.word(1 << 31));
    let redo = |b: &mut Builder| {
        let operand = b.select(is_native, minus_zero, operands[0]);
        let found = swap_until_done(kernel, b, access, op, address, &[operand], perform);
        [b.select(is_native, old, found)]
    };
    b.branch(is_nan, redo, |_| [old])[0]
}

fn swap_until_done(
    kernel: &Kernel,
    b: &mut Builder,
    access: Access,
    op: AtomicOp,
    address: Value,
    operands: &[Value],
    perform: &mut Perform,
) -> Value {
    let (bits, whole) =
        (8 * u32::from(access.bytes), Access { bytes: access.bytes.max(4), ..access });
    let (address, shift) =
        if access.bytes < 4 { word_and_shift(b, address) } else { (address, b.word(0)) };
    let field_of = |b: &mut Builder, word| {
        let shifted = b.shr_u(word, shift);
        b.and(shifted, low_mask(bits))
    };
    let first = perform(b, Op::Load(Access { order: Order::Relaxed, ..whole }), address, &[])[0];
    let [seen] = b.repeat([first], |b, [expected]| {
        let old = field_of(b, expected);
        let new = apply(kernel, b, op, old, operands);
        let replacement = b.insert_field(expected, shift, bits, new);
        let seen =
            perform(b, Op::Atomic(whole, AtomicOp::CompareSwap), address, &[expected, replacement])
                [0];
        ([seen], b.ne(seen, expected))
    });
    field_of(b, seen)
}

/// Whether the device's own f32 addition gives the routine's result, with this operand.
fn adds_natively(
    kernel: &Kernel,
    layout: &Layout,
    b: &mut Builder,
    routine: Routine,
    space: Space,
    operand: Value,
) -> Value {
    /// 2^-100. From there up, a denormal cannot change the sum, and the sum cannot be one.
    const FAR_FROM_DENORMALS: u64 = 27 << 23;
    let feature = match space {
        // It needs a view of floats.
        Space::Array(Area::Shared) if layout.shared.element.is_some() => {
            return b.boolean(false);
        }
        Space::Array(Area::Shared) => Feature::ShaderSharedFloat32AtomicAdd,
        _ => Feature::ShaderBufferFloat32AtomicAdd,
    };
    let [keeps, flushes] = [false, true].map(|flush| routine == Routine::atomic_add("f32", flush));
    if !(keeps || flushes) || !kernel.target.has(feature) {
        return b.boolean(false);
    }
    if kernel.options.math == MathMode::Fast {
        return b.boolean(true);
    }
    let least =
        if keeps && kernel.target.arithmetic.f32.keeps_denormals { 0 } else { FAR_FROM_DENORMALS };
    // A finite operand makes no NaN, whose bits the device would choose.
    let magnitude = b.and(operand, 0x7fff_ffff);
    let above_least = b.sub(magnitude, least);
    b.lt_u(above_least, Format::F32.infinity() - least)
}

/// The value that an atomic leaves in memory.
pub(super) fn apply(
    kernel: &Kernel,
    b: &mut Builder,
    op: AtomicOp,
    old: Value,
    operands: &[Value],
) -> Value {
    op.apply(b, old, operands, |b, routine, operands| {
        let result = b.number(routine, operands);
        with_canonical_nan(kernel, b, result)
    })
}
