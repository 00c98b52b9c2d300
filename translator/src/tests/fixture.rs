//! A kernel for tests that write their own IR.

use crate::front::Kernel;
use crate::{Module, Options, Shape, Source, Target};

/// Its arguments are four 64-bit values, of which only the first says that it is a pointer.
const PTX: &str = ".version 8.0
    .target sm_80
    .address_size 64
    .global .b8 text[4] = {37, 115, 10, 0};
    .entry k(.param .u64 .ptr .global a, .param .u64 b, .param .u64 c, .param .u64 d) { ret; }";

pub(super) struct Fixture {
    module: Module,
    pub(super) options: Options,
    pub(super) target: Target,
    pub(super) shape: Shape,
}

impl Fixture {
    /// For another program to load, with a block of two warps.
    pub(super) fn exported() -> Self {
        let module = Module::link([Source::new("k.ptx", PTX)]).unwrap();
        let shape = Shape { block: Some([64, 1, 1]), ..Shape::default() };
        Self { module, options: Options::default(), target: Target::default(), shape }
    }

    /// As the runner would translate it, with pointers in the first two arguments.
    pub(super) fn launched(heaps: u32) -> Self {
        let mut this = Self::exported();
        (this.shape.heaps, this.shape.pointers) = (Some(heaps), Some(vec![0, 8]));
        this
    }

    pub(super) fn kernel(&self) -> Kernel<'_> {
        Kernel::new(&self.module.0, "k", &self.options, &self.target, &self.shape).unwrap()
    }
}
