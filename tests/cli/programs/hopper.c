// A map that the driver encodes, and a cluster whose size the launch gives.
#include "harness.h"

typedef struct { _Alignas(64) char bytes[128]; } TensorMap;
typedef struct { u32 id, padding, value[16]; } Attribute;
typedef struct { u32 grid[3], block[3], shared; Handle stream; Attribute *attributes; u32 count; } Config;
enum { TYPE_U32 = 2, CLUSTER_DIMENSION = 4, COMPUTE_CAPABILITY_MAJOR = 75 };

int cuModuleLoadData(Handle *, const void *), cuLaunchKernelEx(const Config *, Handle, void **, void **);
int cuTensorMapEncodeTiled(TensorMap *, int, u32, Address, const uint64_t *, const uint64_t *, const u32 *, const u32 *,
                           int, int, int, int);

// Each block stores its cluster's size and its rank in a row of its own.
static const char PTX[] =
    ".version 8.0 .target sm_90a .address_size 64\n"
    ".entry mark(.param .align 64 .b8 map[128]) {\n"
    "  .shared .align 128 .b32 row[4]; .reg .b32 %size, %rank, %block; .reg .b64 %map;\n"
    "  mov.u32 %size, %cluster_nctarank; mov.u32 %rank, %cluster_ctarank; mov.u32 %block, %ctaid.x;\n"
    "  st.shared.v4.b32 [row], {%size, %rank, 9, 9}; fence.proxy.async;\n"
    "  mov.u64 %map, map; cvta.param.u64 %map, %map;\n"
    "  cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {0, %block}], [row];\n"
    "  cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;\n"
    "}";

int main(void) {
    start();
    int major;
    OK(cuDeviceGetAttribute(&major, COMPUTE_CAPABILITY_MAJOR, 0));
    EQUAL(major, 9);

    // Six rows of three words, 32 bytes apart.
    Address tensor = zeros(48);
    TensorMap map;
    const uint64_t size[] = {3, 6}, good[] = {32}, odd[] = {24};
    const u32 box[] = {4, 1}, steps[] = {1, 1};
    EQUAL(cuTensorMapEncodeTiled(&map, TYPE_U32, 2, tensor, size, odd, box, steps, 0, 0, 0, 0), INVALID_VALUE);
    OK(cuTensorMapEncodeTiled(&map, TYPE_U32, 2, tensor, size, good, box, steps, 0, 0, 0, 0));

    OK(cuModuleLoadData(&module, PTX));
    Attribute cluster = {CLUSTER_DIMENSION, 0, {3, 1, 1}};
    Config config = {{6, 1, 1}, {1, 1, 1}, 0, NULL, &cluster, 1};
    OK(cuLaunchKernelEx(&config, kernel("mark"), (void *[]){&map}, NULL));
    for (u32 block = 0; block < 6; block++) {
        const u32 wanted[] = {3, block % 3, 9, 0};
        for (u32 column = 0; column < 4; column++) EQUAL(word_at(tensor + 32 * block + 4 * column), wanted[column]);
    }
    config.grid[0] = 4;
    TRUE(cuLaunchKernelEx(&config, kernel("mark"), (void *[]){&map}, NULL));
}
