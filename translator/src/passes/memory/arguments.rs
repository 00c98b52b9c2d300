//! Reads the kernel's arguments as inputs, where the address is known.

use crate::front::Kernel;
use crate::ir::{Access, Build, Builder, Function, Input, Op, Space, Value, Values, rewrite};

pub(crate) fn read_arguments(kernel: &Kernel, function: &Function) -> Function {
    rewrite(function, |b, old, args| match function[old].op {
        Op::Load(access) if access.space == Space::Param => read(kernel, b, access, args[0]),
        _ => None,
    })
}

pub(super) fn read(
    kernel: &Kernel,
    b: &mut Builder,
    access: Access,
    address: Value,
) -> Option<Values> {
    let bytes = u32::from(access.bytes);
    let start = b.as_constant(address)?;
    if start + u64::from(access.size()) > kernel.argument_bytes().next_multiple_of(4).into()
        || start % u64::from(bytes.min(4)) != 0
    {
        return None;
    }
    let element = |index: u32| {
        let offset = start as u32 + index * bytes;
        let word = b.input(Input::Argument(offset & !3));
        if bytes < 8 {
            return b.field(word, 8 * (offset % 4), 8 * bytes);
        }
        let high = b.input(Input::Argument(offset + 4));
        b.pack(word, high)
    };
    Some((0..access.count.into()).map(element).collect())
}
