//! Blocks of a cluster reach one another's shared memory in each way, with seeded sizes and partners.

use fastrand::Rng;

use crate::kernel::{AWAIT_GATE, Kernel, OPEN_GATE};
use crate::matrix::words;

const MEET: &str = "barrier.cluster.arrive; barrier.cluster.wait;";

#[test]
fn blocks_read_add_and_send() {
    let mut rng = Rng::with_seed(15);
    for blocks in [2, 3, 8, 16] {
        let (step, threads, all) = (rng.usize(1..blocks), 32, 2 * blocks * 32);
        // Shared memory has a row for each thread's own word, for a sum, and for what is sent to it.
        let body = format!(
            "mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, {threads}, %t;
            mad.wide.u32 %at, %r0, 4, %pa; ld.global.b32 %e0, [%at];
            mad.lo.u32 %r1, %t, 4, %room; st.shared.b32 [%r1], %e0; st.shared.b32 [%r1+128], 0;
            {OPEN_GATE} {MEET}
            mov.u32 %r2, %cluster_ctarank; add.u32 %r2, %r2, {step}; rem.u32 %r2, %r2, {blocks};
            mapa.shared::cluster.u32 %r3, %r1, %r2; ld.shared::cluster.b32 %d0, [%r3];
            mapa.shared::cluster.u32 %r4, %r1, 0; red.relaxed.cluster.shared::cluster.add.u32 [%r4+128], %e0;
            mov.u32 %r5, gate; mapa.shared::cluster.u32 %r5, %r5, %r2;
            st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r3+256], %e0, [%r5];
            @%first mbarrier.arrive.expect_tx.shared.b64 _, [gate], 128;
            {AWAIT_GATE} ld.shared.b32 %d1, [%r1+256];
            {MEET} ld.shared::cluster.b32 %d2, [%r4+128]; getctarank.shared::cluster.u32 %d3, %r3; {MEET}
            mad.wide.u32 %at, %r0, 16, %pd; st.global.v4.b32 [%at], {{%d0, %d1, %d2, %d3}};"
        );
        let inputs: Vec<u32> = (0..all).map(|_| rng.u32(..)).collect();
        let results = |index: usize| {
            let (cluster, rank) = (index / threads / blocks, index / threads % blocks);
            let of = |rank: usize| {
                inputs[(cluster * blocks + rank % blocks) * threads + index % threads]
            };
            let sum = (0..blocks).map(of).fold(0, u32::wrapping_add);
            [of(rank + step), of(rank + blocks - step), sum, ((rank + step) % blocks) as u32]
        };
        let (grid, cluster) = (2 * blocks as u32, blocks as u32);
        let kernel =
            Kernel { target: "sm_90a", grid, cluster, shared: 384, body: &body, ..Kernel::WARP };
        let wanted = words((0..all).flat_map(results));
        kernel.gives(&format!("{blocks} blocks"), [&words(inputs.clone()), &[], &[], &[]], &wanted);
    }
}
