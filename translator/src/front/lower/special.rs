//! The special registers. A block has a multiprocessor to itself.

use super::{Lowering, Type};
use crate::error::Span;
use crate::ir::{Build, Input, Op, Symbol, Ty, Value};
use crate::manifest::Hidden;
use crate::{Feature, Problem};

/// How far a counted clock moves on at each read.
const TICKS_A_READ: u64 = 1 << 10;

/// The least `%nsmid`. A program may read it in a launch of one block, to size the scratch that a
/// larger launch then indexes by `%smid`.
const LEAST_MULTIPROCESSORS: u64 = 1024;

/// The shared memory that NVIDIA's own headers may use. Cooperative groups keep the barriers and
/// the partial results of tiles above 32 threads in the 288 bytes from the second offset on.
const RESERVED_SECOND_OFFSET: u32 = 32;
const RESERVED_BYTES: u32 = RESERVED_SECOND_OFFSET + 288;

/// Whether it is a special register of four elements.
pub(super) fn is_vector(name: &str) -> bool {
    matches!(
        name,
        "%tid"
            | "%ntid"
            | "%ctaid"
            | "%nctaid"
            | "%clusterid"
            | "%nclusterid"
            | "%cluster_ctaid"
            | "%cluster_nctaid"
    )
}

/// A type of the kind that a special register is declared with.
pub(super) fn type_of(name: &str) -> Type {
    let is_untyped = name.starts_with("%envreg") || name.starts_with("%reserved_smem");
    if is_untyped { Type::B32 } else { Type::U32 }
}

impl Lowering<'_, '_> {
    /// Reads a name that the PTX does not declare, or refuses it.
    pub(super) fn special_register(
        &mut self,
        name: &str,
        member: Option<&str>,
        span: Span,
    ) -> Option<Value> {
        let value = match member {
            None => self.scalar_register(name),
            Some("x" | "r" | "0") => self.vector_register(name, 0),
            Some("y" | "g" | "1") => self.vector_register(name, 1),
            Some("z" | "b" | "2") => self.vector_register(name, 2),
            Some("w" | "a" | "3") => self.vector_register(name, 3),
            Some(_) => None,
        };
        if value.is_none() {
            let problem = match name {
                "%current_graph_exec" => Problem::unsupported(
                    name,
                    Some("there are no graphs; launch each kernel from the host"),
                ),
                "%aggr_smem_size" => Problem::unsupported(name, Some("use `%total_smem_size`")),
                _ if is_vector(name) => {
                    Problem::invalid(format!("`{name}` needs an element: `.x`, `.y` or `.z`"))
                }
                _ => Problem::invalid(format!("`{name}` is not declared")),
            };
            self.refuse(problem, span);
        }
        value
    }

    fn vector_register(&mut self, name: &str, axis: usize) -> Option<Value> {
        let (kernel, b) = (&self.kernel, &mut self.b);
        Some(match (name, axis) {
            (_, 3) if is_vector(name) => b.word(0),
            ("%cluster_ctaid", _) => kernel.place_in_cluster(b, axis),
            ("%tid", _) => kernel.thread_id(b, axis),
            ("%ntid", _) => kernel.block_extent(b, axis),
            ("%ctaid" | "%clusterid" | "%nctaid" | "%nclusterid", _) => {
                let blocks = match name.starts_with("%n") {
                    true => b.input(Input::Hidden(Hidden::GridSize { axis: axis as u8 })),
                    false => kernel.block_id(b, axis as u8),
                };
                b.div_u(
                    blocks,
                    if name.contains("cluster") { kernel.cluster[axis].into() } else { 1 },
                )
            }
            ("%cluster_nctaid", _) => b.word(kernel.cluster[axis]),
            _ => return None,
        })
    }

    fn scalar_register(&mut self, name: &str) -> Option<Value> {
        let numbered = |prefix: &str, count: u8| {
            name.strip_prefix(prefix)?.parse().ok().filter(|&index| index < count)
        };
        if let Some(index) = numbered("%envreg", 32) {
            return Some(self.input(Input::Hidden(Hidden::Envreg { index })));
        }
        if let Some(relation) = name.strip_prefix("%lanemask_") {
            return self.lane_mask(relation);
        }
        Some(match name {
            "WARP_SZ" => self.word(32),
            "%laneid" => self.lane_id(),
            "%warpid" => {
                let thread = self.kernel.thread_index(&mut self.b);
                self.shr_u(thread, 5)
            }
            "%nwarpid" => self.word(64),
            "%smid" => self.linear_block_id().0,
            "%nsmid" => {
                let blocks = self.linear_block_id().1;
                self.max_u(blocks, LEAST_MULTIPROCESSORS)
            }
            "%gridid" => self.grid_id(),
            "%cluster_ctarank" => self.kernel.rank(&mut self.b),
            "%cluster_nctarank" => self.b.word(self.kernel.ranks()),
            "%reserved_smem_offset_begin" | "%reserved_smem_offset_0" => self.reserved_address(0),
            "%reserved_smem_offset_1" => self.reserved_address(RESERVED_SECOND_OFFSET),
            "%reserved_smem_offset_end" => self.reserved_address(RESERVED_BYTES),
            "%reserved_smem_offset_cap" => self.word(RESERVED_BYTES),
            "%is_explicit_cluster" => {
                let required = crate::front::extents(self.kernel.syntax, "reqnctapercluster");
                self.b.boolean(self.kernel.shape.cluster.or(required).is_some())
            }
            "%dynamic_smem_size" => self.kernel.dynamic_shared_bytes(&mut self.b),
            "%total_smem_size" => {
                let fixed = self.push(Op::Address(Symbol::DynamicShared), Ty::B32, &[]);
                let dynamic = self.kernel.dynamic_shared_bytes(&mut self.b);
                self.add(fixed, dynamic)
            }
            "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo" => self.clock(),
            "%clock_hi" | "%globaltimer_hi" => {
                let clock = self.clock();
                self.high(clock)
            }
            _ => {
                name.strip_suffix("_64")
                    .unwrap_or(name)
                    .strip_prefix("%pm")?
                    .parse::<u8>()
                    .ok()
                    .filter(|&index| index < 8)?;
                self.word(0)
            }
        })
    }

    /// The number of the launch, a `B64`.
    fn grid_id(&mut self) -> Value {
        let number = match self.kernel.shape.counts_launches {
            true => self.input(Input::Hidden(Hidden::GridId)),
            false => self.word(0),
        };
        self.pack(number, 0)
    }

    /// The block's linear number in the grid, and the number of blocks. Vulkan does not say which
    /// blocks run at once, so only this number is sure to tell them apart.
    fn linear_block_id(&mut self) -> (Value, Value) {
        let (mut number, mut blocks) = (self.word(0), self.word(1));
        for axis in 0..3 {
            let id = self.kernel.block_id(&mut self.b, axis);
            let (before, extent) =
                (self.mul(id, blocks), self.input(Input::Hidden(Hidden::GridSize { axis })));
            (number, blocks) = (self.add(number, before), self.mul(blocks, extent));
        }
        (number, blocks)
    }

    fn reserved_address(&mut self, offset: u32) -> Value {
        let known = self.function.shared.reserved;
        let index = known
            .unwrap_or_else(|| self.add_shared("the reserved shared memory", RESERVED_BYTES, 16));
        self.function.shared.reserved = Some(index);
        let start = self.push(Op::Address(Symbol::Shared(index)), Ty::B32, &[]);
        self.add(start, u64::from(offset))
    }

    /// The thread's lane in its warp.
    pub(crate) fn lane_id(&mut self) -> Value {
        let thread = self.kernel.thread_index(&mut self.b);
        self.and(thread, 31)
    }

    fn lane_mask(&mut self, relation: &str) -> Option<Value> {
        let (lane, one) = (self.lane_id(), self.word(1));
        let own = self.shl(one, lane);
        let below = self.sub(own, 1);
        let up_to = self.or(below, own);
        Some(match relation {
            "eq" => own,
            "lt" => below,
            "le" => up_to,
            "ge" => self.not(below),
            "gt" => self.not(up_to),
            _ => return None,
        })
    }

    fn clock(&mut self) -> Value {
        if self.kernel.target.has(Feature::ShaderDeviceClock) {
            return self.push(Op::Clock, Ty::B64, &[]);
        }
        let ticks = self.ticks;
        let before = self.get(ticks);
        let now = self.add(before, TICKS_A_READ);
        self.set(ticks, now);
        now
    }
}
