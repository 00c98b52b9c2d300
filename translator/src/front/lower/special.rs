//! The special registers. A block is its own cluster, and runs alone on multiprocessor 0.

use super::Lowering;
use crate::Feature;
use crate::ir::{Build, Input, Op, Symbol, Ty, Value};
use crate::manifest::Hidden;

/// How far a counted clock moves on at each read.
const TICKS_A_READ: u64 = 1 << 10;

impl Lowering<'_, '_> {
    pub(super) fn special_register(&mut self, name: &str, member: Option<&str>) -> Option<Value> {
        match member {
            None => self.scalar_register(name),
            Some(member) => self.vector_register(
                name,
                ["x", "y", "z", "w"].iter().position(|&axis| axis == member)?,
            ),
        }
    }

    fn vector_register(&mut self, name: &str, axis: usize) -> Option<Value> {
        let (kernel, b) = (&self.kernel, &mut self.b);
        Some(match (name, axis) {
            ("%tid" | "%ntid" | "%ctaid" | "%nctaid", 3) | ("%cluster_ctaid", _) => b.word(0),
            ("%tid", _) => kernel.thread_id(b, axis),
            ("%ntid", _) => kernel.block_extent(b, axis),
            ("%ctaid" | "%clusterid", 0..3) => kernel.block_id(b, axis as u8),
            ("%nctaid" | "%nclusterid", 0..3) => {
                b.input(Input::Hidden(Hidden::GridSize { axis: axis as u8 }))
            }
            ("%cluster_nctaid", 0..3) => b.word(1),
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
            "%smid" | "%gridid" | "%cluster_ctarank" => self.word(0),
            "%nsmid" | "%cluster_nctarank" => self.word(1),
            "%is_explicit_cluster" => self.boolean(false),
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
