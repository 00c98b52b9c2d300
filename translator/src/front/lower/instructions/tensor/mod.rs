//! Tensor instructions. Products stay whole, and the rest become exchanges between a warp's lanes.
//!
//! A matrix is cut into tiles of 8 rows or columns. In a tile, the four lanes of a *group* share
//! one row (of B, one column), and take its registers in turn.

mod arithmetic;
mod bytes;
mod crew;
mod descriptor;
pub(super) mod memory;
mod movement;
mod product;
mod quads;
mod scaled;
mod sparse;
pub(in crate::front::lower) mod tensor_core;
pub(super) mod warpgroup;
mod wmma;

use crate::front::lower::{Inst, Lowering, Row, row};
use crate::front::syntax::ast::Name;
use crate::ir::{Build, Value};

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("mma", "sync aligned m8n8k4 row|col row|col f16 f16 f16 f16", 4, quads::multiply),
    row("mma", "sync aligned m8n8k4 row|col row|col f32 f16 f16 f16|f32", 4, quads::multiply),
    row("mma", "sync aligned m16n8k8|m16n8k16 row col f16|f32 f16 f16 f16|f32", 4, product::multiply),
    row("mma", "sync aligned m16n8k8|m16n8k16 row col f32 bf16 bf16 f32", 4, product::multiply),
    row("mma", "sync aligned m16n8k4|m16n8k8 row col f32 tf32 tf32 f32", 4, product::multiply),
    row("mma", "sync aligned m16n8k16|m16n8k32 row col f16|f32 e4m3|e5m2 e4m3|e5m2 f16|f32", 4, product::multiply),
    row("mma", "sync aligned m8n8k4|m16n8k4|m16n8k8|m16n8k16 row col [rn|rz|rm|rp] f64 f64 f64 f64", 4, product::multiply),
    row("mma", "sync aligned m8n8k16|m16n8k16|m16n8k32 row col [satfinite] s32 u8|s8 u8|s8 s32", 4, product::multiply),
    row("mma", "sync aligned m8n8k32|m16n8k32|m16n8k64 row col [satfinite] s32 u4|s4 u4|s4 s32", 4, product::multiply),
    row("mma", "sync aligned m8n8k128|m16n8k128|m16n8k256 row col s32 b1 b1 s32 xor|and popc", 4, product::multiply),

    row("mma", "sync aligned m16n8k32 row col kind::f8f6f4 f16|f32 $narrow $narrow f16|f32", 4, product::multiply),
    row("mma", "sync aligned m16n8k32 row col kind::mxf8f6f4 block_scale [scale_vec::1X] f32 $narrow $narrow f32 ue8m0", 8, scaled::multiply),
    row("mma", "sync aligned m16n8k64 row col kind::mxf4 block_scale [scale_vec::2X] f32 e2m1 e2m1 f32 ue8m0", 8, scaled::multiply),
    row("mma", "sync aligned m16n8k64 row col kind::mxf4nvf4 block_scale scale_vec::2X|scale_vec::4X f32 e2m1 e2m1 f32 ue8m0|ue4m3", 8, scaled::multiply),
    row("mma", "$sp sync aligned m16n8k16|m16n8k32 row col f16|f32 f16 f16 f16|f32", 6, sparse::multiply),
    row("mma", "$sp sync aligned m16n8k16|m16n8k32 row col f32 bf16 bf16 f32", 6, sparse::multiply),
    row("mma", "$sp sync aligned m16n8k8|m16n8k16 row col f32 tf32 tf32 f32", 6, sparse::multiply),
    row("mma", "$sp sync aligned m16n8k64 row col f16|f32 e4m3|e5m2 e4m3|e5m2 f16|f32", 6, sparse::multiply),
    row("mma", "$sp sync aligned m16n8k64 row col kind::f8f6f4 f16|f32 $narrow $narrow f16|f32", 6, sparse::multiply),
    row("mma", "$sp sync aligned m16n8k32|m16n8k64 row col [satfinite] s32 u8|s8 u8|s8 s32", 6, sparse::multiply),
    row("mma", "$sp sync aligned m16n8k64|m16n8k128 row col [satfinite] s32 u4|s4 u4|s4 s32", 6, sparse::multiply),
    row("wmma", "load a|b sync [aligned] row|col [global|shared|shared::cta] m16n16k16|m8n32k16|m32n8k16 f16|bf16|u8|s8", 2, wmma::load).up_to(3),
    row("wmma", "load a|b sync [aligned] row|col [global|shared|shared::cta] m16n16k8 tf32", 2, wmma::load).up_to(3),
    row("wmma", "load a|b|c sync [aligned] row|col [global|shared|shared::cta] m8n8k4 f64", 2, wmma::load).up_to(3),
    row("wmma", "load a|b sync [aligned] row|col [global|shared|shared::cta] m8n8k32 u4|s4", 2, wmma::load).up_to(3),
    row("wmma", "load a|b sync [aligned] row|col [global|shared|shared::cta] m8n8k128 b1", 2, wmma::load).up_to(3),
    row("wmma", "load c sync [aligned] row|col [global|shared|shared::cta] m16n16k16|m8n32k16|m32n8k16 f16|f32|s32", 2, wmma::load).up_to(3),
    row("wmma", "load c sync [aligned] row|col [global|shared|shared::cta] m16n16k8 f32", 2, wmma::load).up_to(3),
    row("wmma", "load c sync [aligned] row|col [global|shared|shared::cta] m8n8k32|m8n8k128 s32", 2, wmma::load).up_to(3),
    row("wmma", "store d sync [aligned] row|col [global|shared|shared::cta] m16n16k16|m8n32k16|m32n8k16 f16|f32|s32", 2, wmma::store).up_to(3),
    row("wmma", "store d sync [aligned] row|col [global|shared|shared::cta] m16n16k8 f32", 2, wmma::store).up_to(3),
    row("wmma", "store d sync [aligned] row|col [global|shared|shared::cta] m8n8k4 f64", 2, wmma::store).up_to(3),
    row("wmma", "store d sync [aligned] row|col [global|shared|shared::cta] m8n8k32|m8n8k128 s32", 2, wmma::store).up_to(3),
    row("wmma", "mma sync [aligned] row|col row|col m16n16k16|m8n32k16|m32n8k16 f16|f32 f16|f32 [satfinite]", 4, product::multiply),
    row("wmma", "mma sync [aligned] row|col row|col m16n16k16|m8n32k16|m32n8k16 f32 bf16 bf16 f32", 4, product::multiply),
    row("wmma", "mma sync [aligned] row|col row|col m16n16k16|m8n32k16|m32n8k16 s32 u8|s8 u8|s8 s32 [satfinite]", 4, product::multiply),
    row("wmma", "mma sync [aligned] row|col row|col m16n16k8 f32 tf32 tf32 f32", 4, product::multiply),
    row("wmma", "mma sync [aligned] row|col row|col m8n8k4 [rn|rz|rm|rp] f64 f64 f64 f64", 4, product::multiply),
    row("wmma", "mma sync [aligned] row col m8n8k32 s32 u4|s4 u4|s4 s32 [satfinite]", 4, product::multiply),
    row("wmma", "mma xor|and popc sync [aligned] row col m8n8k128 s32 b1 b1 s32", 4, product::multiply),

    row("ldmatrix", "sync aligned m8n8 x1|x2|x4 [trans] [shared|shared::cta] b16", 2, movement::load),
    row("stmatrix", "sync aligned m8n8 x1|x2|x4 [trans] [shared|shared::cta] b16", 2, movement::store),
    row("ldmatrix", "sync aligned m16n16 x1|x2 trans [shared|shared::cta] b8", 2, bytes::load),
    row("ldmatrix", "sync aligned m16n16 x1|x2 trans [shared|shared::cta] b8x16 b6x16_p32|b4x16_p64", 2, bytes::load),
    row("ldmatrix", "sync aligned m8n16 x1|x2|x4 [shared|shared::cta] b8x16 b6x16_p32|b4x16_p64", 2, bytes::load),
    row("stmatrix", "sync aligned m16n8 x1|x2|x4 trans [shared|shared::cta] b8", 2, bytes::store),
    row("movmatrix", "sync aligned m8n8 trans b16", 2, movement::transpose),
];

/// A is `m` by `k`, B is `k` by `n`, and C and D are `m` by `n`.
#[derive(Clone, Copy)]
struct Shape {
    m: usize,
    n: usize,
    k: usize,
}

impl Shape {
    fn of(inst: &Inst) -> Self {
        let parse = |modifier: &Name| {
            // A row's own `N` stands for the least.
            let sides = modifier.text.strip_prefix('m')?.replace('N', "8");
            let mut numbers = sides.split(['n', 'k']).map(|number| number.parse().ok());
            Some(Self { m: numbers.next()??, n: numbers.next()??, k: numbers.next()?? })
        };
        inst.syntax.modifiers.iter().find_map(parse).unwrap_or_else(|| inst.outside_its_row())
    }
}

impl Lowering<'_, '_> {
    /// The thread's group in its warp, and its place among the four there.
    fn group_and_member(&mut self) -> (Value, Value) {
        let lane = self.lane_id();
        (self.shr_u(lane, 2), self.and(lane, 3))
    }
}
