// `malloc` and `free` on the device. Results count what is right, since addresses are not fixed.
#include "../prelude.h"

extern "C" __device__ void *malloc(unsigned long size);
extern "C" __device__ void free(void *pointer);
extern "C" __device__ void *__cuda_syscall_aligned_malloc(unsigned long size, unsigned long align);

// The compiler may drop an allocation whose address nothing sees, and assumes that it is aligned.
template <class T> INLINE T *hidden(T *pointer) {
    asm volatile("" : "+l"(pointer)::"memory");
    return pointer;
}

INLINE u32 size_of(u32 thread) { return 1 + thread * thread % 701; }
INLINE u8 byte_of(u32 thread, u32 index) { return thread * 7 + index; }

// Each thread fills an allocation of its own size, and leaves it for a later launch.
KERNEL keep(u8 **kept, u32 *aligned) {
    u32 thread = thread_in_grid();
    u8 *bytes = kept[thread] = hidden((u8 *)malloc(size_of(thread)));
    if (!bytes) return;
    if ((u64)bytes % 16 == 0) atomic_add(aligned, 1);
#pragma nounroll
    for (u32 index = 0; index < size_of(thread); index++) bytes[index] = byte_of(thread, index);
}

// Each thread checks and frees what a thread of another block has left. Overlapping allocations
// would have spoilt each other's bytes.
KERNEL release(u8 **kept, u32 first, u32 step, u32 *intact) {
    u32 owner = gridDim.x * blockDim.x - 1 - thread_in_grid();
    if (owner % step != first) return;
    bool is_intact = true;
#pragma nounroll
    for (u32 index = 0; index < size_of(owner); index++) is_intact &= kept[owner][index] == byte_of(owner, index);
    if (is_intact) atomic_add(intact, 1);
    free(kept[owner]);
}

// Allocates and frees again and again. Far more is asked for in all than the heap holds.
KERNEL churn(u32 trips, u32 bytes, u32 *served) {
#pragma nounroll
    for (u32 trip = 0; trip < trips; trip++) {
        u32 words = bytes / 4 - trip % 3 * 64, tag = thread_in_grid() * trips + trip;
        u32 *block = hidden((u32 *)malloc(words * 4));
        if (!block) continue;
        block[0] = tag;
        block[words - 1] = ~tag;
        block = hidden(block);
        if (block[0] == tag && block[words - 1] == ~tag) atomic_add(served, 1);
        free(block);
    }
}

// A request that cannot be met gives null, freeing null does nothing, and the heap still works.
KERNEL refuse(u64 *sizes, u32 *is_null) {
    free(hidden((void *)0));
    void *block = hidden(malloc(sizes[threadIdx.x]));
    is_null[threadIdx.x] = block == 0;
    free(block);
}

// Thread `n` asks for an alignment of 2 to the `n`.
KERNEL align(u32 *is_right) {
    u64 alignment = 1ull << threadIdx.x;
    u32 *block = hidden((u32 *)__cuda_syscall_aligned_malloc(100, alignment));
    if (block) block[0] = block[24] = threadIdx.x;
    __syncthreads();
    is_right[threadIdx.x] = block && (u64)block % alignment == 0 && block[0] == threadIdx.x && block[24] == threadIdx.x;
    free(block);
}
