//! What one translation is given: a kernel, the options, the target and the launch's shape.
//!
//! Nothing here changes while the passes run. What a pass learns, it returns.

use super::link::{ItemId, Linked, layout};
use super::syntax::ast;
use crate::error::{Diagnostic, Span};
use crate::ir::{Build, Builder, Input, Known, Scope, Ty, Value, windows};
use crate::manifest::{Hidden, Parameter, SpecializationKind, Variable, malloc};
use crate::{Error, MemoryMode, Options, Problem, Shape, Target};

/// The most threads in a block, as in CUDA.
pub(crate) const MAX_THREADS: u32 = 1024;

/// The most blocks in a cluster, as on an H100.
const MAX_RANKS: u32 = 16;

pub(crate) struct Kernel<'a> {
    pub(crate) module: &'a Linked,
    pub(crate) options: &'a Options,
    pub(crate) target: &'a Target,
    pub(crate) shape: &'a Shape,
    pub(crate) id: ItemId,
    pub(crate) syntax: &'a ast::Function,
    pub(crate) parameters: Vec<Parameter>,
    /// The type of a global or generic address.
    pub(crate) pointer: Ty,
    /// The block's extents, where the shape or the kernel fixes them.
    pub(crate) block: Option<[u32; 3]>,
    /// The blocks of a cluster, on each axis.
    pub(crate) cluster: [u32; 3],
    /// Whether it is for the checks' interpreter, not for a device.
    pub(crate) is_interpreted: bool,
}

impl<'a> Kernel<'a> {
    pub(crate) fn new(
        module: &'a Linked,
        name: &str,
        options: &'a Options,
        target: &'a Target,
        shape: &'a Shape,
    ) -> Result<Self, Error> {
        let id = module.kernel(name)?;
        let (kernel, error) =
            (module.program.function(id), |refusal| module.sources.error(refusal));
        let block = shape.block.or(extents(kernel, "reqntid"));
        if let Some(block) = block {
            let threads = block.iter().fold(1, |all: u32, &extent| all.saturating_mul(extent));
            if threads == 0 {
                return Err(error(Problem::invalid("a block has no threads").at(kernel.name.span)));
            } else if threads > MAX_THREADS {
                return Err(error(
                    Problem::too_large("the number of threads in a block", MAX_THREADS.into())
                        .at(kernel.name.span),
                ));
            }
        }
        let cluster = shape.cluster.or(extents(kernel, "reqnctapercluster")).unwrap_or([1; 3]);
        if !(1..=MAX_RANKS).contains(&cluster.into_iter().fold(1, u32::saturating_mul)) {
            let problem =
                Problem::invalid(format!("a cluster has 1 to {MAX_RANKS} blocks, not {cluster:?}"));
            return Err(error(problem.at(kernel.name.span)));
        }
        Ok(Self {
            cluster,
            is_interpreted: false,
            module,
            options,
            target,
            shape,
            id,
            syntax: kernel,
            parameters: layout::parameters(kernel).map_err(error)?,
            pointer: Ty::holding(module.address_bits()),
            block,
        })
    }

    pub(crate) fn memory_mode(&self) -> MemoryMode {
        if self.pointer == Ty::B32 { MemoryMode::Descriptor } else { self.options.memory }
    }

    /// The heaps that a pointer may name.
    pub(crate) fn heaps(&self) -> u32 {
        self.shape.heaps.filter(|_| self.pointer == Ty::B64).unwrap_or(1).max(1)
    }

    /// Whether heaps are reached by the device addresses in a table, not by descriptors.
    pub(crate) fn has_heap_table(&self) -> bool {
        let Shape { heap_table, pointers, .. } = self.shape;
        *heap_table
            && pointers.is_some()
            && self.pointer == Ty::B64
            && self.options.memory == MemoryMode::Descriptor
    }

    /// Whether two bindings of global memory may reach the same bytes.
    pub(crate) fn buffers_may_overlap(&self) -> bool {
        self.shape.pointers.is_some()
    }

    /// The variable that holds the memory for `malloc`, if the module may call that and the loader gives none.
    pub(crate) fn malloc_variable(&self) -> Option<Variable> {
        let is_needed = !self.shape.gives_malloc_heap && self.module.names_allocator;
        let size = malloc::heap_bytes(malloc::DEFAULT_LIMIT);
        is_needed.then(|| Variable {
            name: "the memory of malloc".into(),
            constant: false,
            offset: self.module.variables().size.next_multiple_of(16),
            size: size.into(),
            initial: size.to_le_bytes().to_vec(),
            relocations: Vec::new(),
        })
    }

    pub(crate) fn argument_bytes(&self) -> u32 {
        self.parameters.last().map_or(0, |last| last.offset + last.size)
    }

    pub(crate) fn required_block(&self) -> Option<[u32; 3]> {
        extents(self.syntax, "reqntid")
    }

    /// The product of the kernel's `.maxntid`.
    pub(crate) fn declared_max_threads(&self) -> Option<u32> {
        extents(self.syntax, "maxntid")
            .map(|extents| extents.into_iter().fold(1, u32::saturating_mul))
    }

    pub(crate) fn threads(&self) -> Option<u32> {
        self.block.map(|block| block.iter().product())
    }

    /// The threads that each invocation must run for the block to fit in a workgroup.
    pub(crate) fn folded_threads(&self) -> u32 {
        self.threads().map_or(1, |threads| threads.div_ceil(self.target.max_invocations.max(1)))
    }

    pub(crate) fn max_threads(&self) -> u32 {
        self.threads().or(self.declared_max_threads()).unwrap_or(MAX_THREADS).clamp(1, MAX_THREADS)
    }

    pub(crate) fn max_warps(&self) -> u32 {
        self.max_threads().div_ceil(32)
    }

    /// A refusal at the instruction that starts at `position`.
    pub(crate) fn refuse(&self, problem: Problem, position: u32) -> Diagnostic {
        problem.at(if position == 0 {
            self.syntax.name.span
        } else {
            Span { start: position, end: position }
        })
    }

    /// The thread's linear number in its block.
    pub(crate) fn thread_index(&self, b: &mut Builder) -> Value {
        if self.max_threads() == 1 {
            return b.word(0);
        }
        bounded_input(b, Input::ThreadIndex, self.max_threads() - 1)
    }

    pub(crate) fn thread_count(&self, b: &mut Builder) -> Value {
        match self.threads() {
            Some(threads) => b.word(threads),
            None => bounded_input(
                b,
                Input::Specialization(SpecializationKind::Invocations),
                self.max_threads(),
            ),
        }
    }

    /// `%ntid`.
    pub(crate) fn block_extent(&self, b: &mut Builder, axis: usize) -> Value {
        use SpecializationKind::{BlockX, BlockY, BlockZ};
        match self.block {
            Some(block) => b.word(block[axis]),
            None => bounded_input(
                b,
                Input::Specialization([BlockX, BlockY, BlockZ][axis]),
                self.max_threads(),
            ),
        }
    }

    /// `%tid`.
    pub(crate) fn thread_id(&self, b: &mut Builder, axis: usize) -> Value {
        let mut index = self.thread_index(b);
        for faster in 0..axis {
            let extent = self.block_extent(b, faster);
            index = b.div_u(index, extent);
        }
        let extent = self.block_extent(b, axis);
        if axis == 2 { index } else { b.rem_u(index, extent) }
    }

    /// `%ctaid`.
    pub(crate) fn block_id(&self, b: &mut Builder, axis: u8) -> Value {
        let (within, base) = (
            b.input(Input::WorkgroupId(axis)),
            b.input(Input::Hidden(Hidden::DispatchBase { axis })),
        );
        b.add(within, base)
    }

    /// `%cluster_nctarank`.
    pub(crate) fn ranks(&self) -> u32 {
        self.cluster.iter().product()
    }

    /// The narrowest scope that holds a whole cluster.
    pub(crate) fn cluster_scope(&self) -> Scope {
        if self.ranks() > 1 { Scope::Device } else { Scope::Block }
    }

    /// `%cluster_ctaid`. A dispatch holds whole clusters.
    pub(crate) fn place_in_cluster(&self, b: &mut Builder, axis: usize) -> Value {
        if self.cluster[axis] == 1 {
            return b.word(0);
        }
        let id = b.input(Input::WorkgroupId(axis as u8));
        b.rem_u(id, u64::from(self.cluster[axis]))
    }

    /// `%cluster_ctarank`.
    pub(crate) fn rank(&self, b: &mut Builder) -> Value {
        (0..3).rfold(b.word(0), |rank, axis| {
            let (slower, own) =
                (b.mul(rank, u64::from(self.cluster[axis])), self.place_in_cluster(b, axis));
            b.add(slower, own)
        })
    }

    /// The rank of the block that a shared address lies in.
    pub(crate) fn rank_of(&self, b: &mut Builder, address: Value) -> Value {
        let (tag, own) = (b.shr_u(address, windows::RANK_SHIFT), self.rank(b));
        let named = b.sub(tag, 1);
        let is_named = b.lt_u(named, u64::from(self.ranks()));
        b.select(is_named, named, own)
    }

    pub(crate) fn dynamic_shared_bytes(&self, b: &mut Builder) -> Value {
        match self.shape.dynamic_shared {
            Some(bytes) => b.word(bytes),
            None => b.input(Input::Specialization(SpecializationKind::DynamicSharedBytes)),
        }
    }
}

fn bounded_input(b: &mut Builder, input: Input, max: u32) -> Value {
    let value = b.input(input);
    b.assume(value, Known::at_most(max.into()));
    value
}

/// The values of a directive such as `.reqntid`, with 1 for those left out.
pub(crate) fn extents(kernel: &ast::Function, directive: &str) -> Option<[u32; 3]> {
    let found = kernel.directives.iter().find(|found| found.name.text == directive)?;
    Some(std::array::from_fn(|axis| found.values.get(axis).copied().unwrap_or(1)))
}
