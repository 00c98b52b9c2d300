// Each kernel has a twin of its name in GLSL, with the same algorithm and blocks of 256 threads.
#include "../../corpus/prelude.h"

// Streaming, and little else.
KERNEL blend(const float *a, const float *b, float *out, u32 count) {
    u32 index = thread_in_grid();
    if (index < count) out[index] = 0.25f * a[index] + 0.75f * b[index];
}

// Shared memory and a barrier.
KERNEL transpose(const u32 *in, u32 *out, u32 side) {
    __shared__ u32 tile[16][17];
    u32 x = threadIdx.x % 16, y = threadIdx.x / 16;
    u32 left = blockIdx.x % (side / 16) * 16, top = blockIdx.x / (side / 16) * 16;
    tile[y][x] = in[(top + y) * side + left + x];
    __syncthreads();
    out[(left + y) * side + top + x] = tile[x][y];
}

// A loop of multiply-adds.
KERNEL filter(const float *signal, const float *taps, float *out, u32 tap_count) {
    u32 index = thread_in_grid();
    float sum = 0;
    for (u32 tap = 0; tap < tap_count; tap++) sum += taps[tap] * signal[index + tap];
    out[index] = sum;
}

// A divergent loop of dependent loads.
KERNEL search(const u32 *sorted, const u32 *keys, u32 *out, u32 count) {
    u32 key = keys[thread_in_grid()], low = 0, high = count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (sorted[middle] < key) low = middle + 1;
        else high = middle;
    }
    out[thread_in_grid()] = low;
}

// Barriers in a loop.
KERNEL scan(const u32 *in, u32 *out, u32 width) {
    __shared__ u32 sums[256];
    u32 sum = in[thread_in_grid()];
    for (u32 distance = 1; distance < width; distance *= 2) {
        sums[threadIdx.x] = sum;
        __syncthreads();
        if (threadIdx.x >= distance) sum += sums[threadIdx.x - distance];
        __syncthreads();
    }
    out[thread_in_grid()] = sum;
}

// Warp shuffles and an atomic. A block finds the greatest value of one row.
KERNEL row_max(const u32 *in, u32 *out, u32 width) {
    u32 greatest = 0;
    for (u32 column = threadIdx.x; column < width; column += 256)
        greatest = __builtin_elementwise_max(greatest, in[blockIdx.x * width + column]);
    for (u32 distance = 16; distance > 0; distance /= 2)
        greatest = __builtin_elementwise_max(greatest, (u32)__nvvm_shfl_sync_bfly_i32(ALL_LANES, greatest, distance, 31));
    if (lane() == 0) __nvvm_atom_max_gen_ui(&out[blockIdx.x], greatest);
}

// A prefix sum by shuffles, within each warp and then across the block's warps.
KERNEL warp_scan(const u32 *in, u32 *out, u32 width) {
    __shared__ u32 totals[8];
    u32 sum = in[thread_in_grid()];
    for (u32 distance = 1; distance < 32; distance *= 2) {
        u32 below = __nvvm_shfl_sync_up_i32(ALL_LANES, sum, distance, 0);
        if (lane() >= distance) sum += below;
    }
    if (lane() == 31) totals[threadIdx.x / 32] = sum;
    __syncthreads();
    for (u32 warp = 0; warp < threadIdx.x / 32; warp++) sum += totals[warp];
    out[thread_in_grid()] = sum;
}

// Two sums by shuffles. A block normalizes one row.
KERNEL layer_norm(const float *in, float *out, u32 width) {
    __shared__ float totals[2][8];
    float x = in[thread_in_grid()], sums[2] = {x, x * x};
    for (u32 power = 0; power < 2; power++) {
        for (u32 distance = 16; distance > 0; distance /= 2)
            sums[power] += __nvvm_shfl_sync_bfly_f32(ALL_LANES, sums[power], distance, 31);
        if (lane() == 0) totals[power][threadIdx.x / 32] = sums[power];
    }
    __syncthreads();
    float sum = 0, squares = 0;
    for (u32 warp = 0; warp < 8; warp++) sum += totals[0][warp], squares += totals[1][warp];
    out[thread_in_grid()] = (width * x - sum) / __builtin_sqrtf(width * squares - sum * sum);
}

// Tensor instructions, on bytes. A warp makes 32 by 32 elements of `a` times the transpose of `b`.
KERNEL matmul(const u32 *a, const u32 *b, u32 *out, u32 side) {
    u32 warp = thread_in_grid() / 32, group = lane() / 4, member = lane() % 4, words = side / 4;
    u32 top = warp / (side / 32) * 32, left = warp % (side / 32) * 32, sums[4][4][2] = {};
#pragma unroll 1
    for (u32 k = 0; k < words; k += 4) {
        u32 rows[4], columns[4];
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            rows[i] = a[(top + 8 * i + group) * words + k + member];
            columns[i] = b[(left + 8 * i + group) * words + k + member];
        }
#pragma unroll
        for (u32 i = 0; i < 16; i++)
            asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                         : "+r"(sums[i / 4][i % 4][0]), "+r"(sums[i / 4][i % 4][1])
                         : "r"(rows[i / 4]), "r"(columns[i % 4]));
    }
#pragma unroll
    for (u32 i = 0; i < 32; i++)
        out[(top + i / 8 * 8 + group) * side + left + i % 8 / 2 * 8 + 2 * member + i % 2] = sums[i / 8][i % 8 / 2][i % 2];
}
