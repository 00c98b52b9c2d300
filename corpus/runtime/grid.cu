// Barriers across a cooperative launch, and the number of a launch.
#include "../prelude.h"

// Numba calls these, which NVIDIA keeps in its device runtime library.
extern "C" __device__ u64 cudaCGGetIntrinsicHandle(u32 scope);
extern "C" __device__ u32 cudaCGSynchronize(u64 handle, u32 flags);
const u32 GRID_SCOPE = 1;

// A cooperative launch gets a zeroed workspace. Its second word is free for a barrier's counter.
INLINE u32 *workspace() {
    u32 high, low;
    asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
    return (u32 *)((u64)high << 32 | low);
}

// The counter only grows, so this ends at the right time only if it started from zero.
INLINE void meet_in_workspace(u32 meetings_so_far) {
    __syncthreads();
    if (threadIdx.x == 0) {
        u32 *counter = workspace() + 1;
        __nvvm_membar_gl();
        atomic_add(counter, 1);
        while (*(volatile u32 *)counter < (meetings_so_far + 1) * gridDim.x) {}
        __nvvm_membar_gl();
    }
    __syncthreads();
}

// In each round, every block adds the next block's value to twice its own. One thread reads and
// another writes, so the barrier must hold back whole blocks.
template <class Meet> INLINE void mix(u32 *values, u32 rounds, Meet meet) {
    __shared__ u32 sum;
#pragma nounroll
    for (u32 round = 0; round < rounds; round++) {
        if (threadIdx.x == 1) sum = 2 * values[blockIdx.x] + values[(blockIdx.x + 1) % gridDim.x];
        meet(2 * round);
        if (threadIdx.x == blockDim.x - 1) values[blockIdx.x] = sum;
        meet(2 * round + 1);
    }
}

KERNEL by_workspace(u32 *values, u32 rounds) {
    mix(values, rounds, [](u32 meetings) { meet_in_workspace(meetings); });
}

KERNEL by_calls(u32 *values, u32 rounds, u32 *errors) {
    u64 handle = cudaCGGetIntrinsicHandle(GRID_SCOPE);
    mix(values, rounds, [=](u32) {
        if (cudaCGSynchronize(handle, 0) != 0) atomic_add(errors, 1);
    });
}

INLINE u64 grid_id() {
    u64 id;
    asm volatile("mov.u64 %0, %%gridid;" : "=l"(id));
    return id;
}

KERNEL note_launch(u64 *ids) {
    if (threadIdx.x == 0) ids[blockIdx.x] = grid_id();
}

// The blocks of the earlier launch agree on its number, and this launch has another.
KERNEL compare_launch(u64 *ids, u32 *verdicts) {
    verdicts[0] = ids[0] == ids[1] && ids[1] == ids[2];
    verdicts[1] = ids[0] != grid_id();
}
