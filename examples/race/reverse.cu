#include "../../corpus/prelude.h"

// `ptx2spv run reverse.toml --check=all` finds the barrier that this lacks.
KERNEL reverse(u32 *data) {
    __shared__ u32 tile[64];
    tile[threadIdx.x] = data[threadIdx.x];
    data[threadIdx.x] = tile[63 - threadIdx.x];
}
