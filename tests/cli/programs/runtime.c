// The runtime API, with the calls that a compiler would emit. MAJOR is its version.
#include "harness.h"

typedef struct { u32 x, y, z; } dim3;
typedef struct { int bits[4], kind; } Channels;
typedef struct { void *pointer; size_t pitch, width, height; } Pitched;
typedef struct { size_t width, height, depth; } Extent;
typedef struct { Handle array; size_t x, y, z; Pitched memory; } BoxSide;
typedef struct { BoxSide from, to; Extent extent; int kind; } BoxCopy;
typedef struct { int kind, id; } Location;

void **__cudaRegisterFatBinary(void *);
void __cudaRegisterFunction(void **, void *, const char *, const char *), __cudaUnregisterFatBinary(void **);
void __cudaRegisterVar(void **, void *, const char *, const char *);
int __cudaPushCallConfiguration(dim3, dim3, size_t, Handle), __cudaPopCallConfiguration(dim3 *, dim3 *, size_t *, Handle *);
int cudaLaunchKernel(void *, dim3, dim3, void **, size_t, Handle), cudaGetLastError(void), cudaDeviceSynchronize(void);
int cudaRuntimeGetVersion(int *), cudaGetDeviceProperties(void *, int), cudaDeviceReset(void), cudaFree(void *);
int cudaMalloc(void *, size_t), cudaMallocManaged(void *, size_t, u32), cudaMalloc3D(Pitched *, Extent);
int cudaMemcpy(void *, const void *, size_t, int), cudaMemcpyToSymbol(void *, const void *, size_t, size_t, int);
int cudaMemset3D(Pitched, int, Extent), cudaMemcpy3D(const BoxCopy *), cudaPointerGetAttributes(void *, const void *);
int cudaMallocArray(Handle *, const Channels *, size_t, size_t, u32);
int cudaMemcpyToArray(Handle, size_t, size_t, const void *, size_t, int), cudaStreamBeginCapture_ptsz(Handle, int);
int cudaMemsetAsync_ptsz(void *, int, size_t, Handle), cudaStreamEndCapture_ptsz(Handle, Handle *);
int cudaGraphAddKernelNode(Handle *, Handle, Handle *, size_t, KernelNode *), cudaGraphKernelNodeGetParams(Handle, KernelNode *);
int cudaGraphGetNodes(Handle, Handle *, size_t *), cudaGraphInstantiate(Handle *, Handle, uint64_t), cudaGraphLaunch(Handle, Handle);
const char *cudaGetErrorName(int);
#if MAJOR == 12
int cudaMemPrefetchAsync(const void *, size_t, int, Handle);
#define PREFETCH(pointer, device) cudaMemPrefetchAsync(pointer, 4, device, NULL)
enum { PROPERTIES_BYTES = 1032, MAJOR_AT = 360, OPT_IN_AT = 696 };
#else
int cudaMemPrefetchAsync(const void *, size_t, Location, u32, Handle);
#define PREFETCH(pointer, device) cudaMemPrefetchAsync(pointer, 4, (Location){1, device}, 0, NULL)
enum { PROPERTIES_BYTES = 1008, MAJOR_AT = 360, OPT_IN_AT = 672 };
#endif

enum { TO_DEVICE = 1, TO_HOST = 2, INVALID_CONFIGURATION = 9, INVALID_SYMBOL = 13, INVALID_FUNCTION = 98 };

static void **binary;
static u32 offset, *early;

// The host's side of the kernel.
static void iota(u32 *out, u32 step) {
    dim3 grid, block;
    size_t shared;
    Handle stream;
    OK(__cudaPopCallConfiguration(&grid, &block, &shared, &stream));
    cudaLaunchKernel(iota, grid, block, (void *[]){&out, &step}, shared, stream);
}

#define LAUNCH(threads) __cudaPushCallConfiguration((dim3){1, 1, 1}, (dim3){threads, 1, 1}, 0, NULL), iota

__attribute__((constructor)) static void before_main(void) {
    enum { TEXT_BYTES = 1 << 16 };
    // A fatbin's header, the header of one entry of PTX for sm_75, and the text.
    static uint64_t fatbin[10 + TEXT_BYTES / 8] = {0x00100001ba55ed50, 64 + TEXT_BYTES, 1 | 64ull << 32, TEXT_BYTES, 0, 75ull << 32};
    static struct { u32 magic, version; void *fatbin, *unused; } wrapper = {0x466243b1, 1, fatbin, NULL};
    strcpy((char *)(fatbin + 10), file_text("kernels.ptx"));
    binary = __cudaRegisterFatBinary(&wrapper);
    __cudaRegisterFunction(binary, iota, "iota", "iota");
    __cudaRegisterVar(binary, &offset, "offset", "offset");
    OK(cudaMalloc(&early, 16));
}

static u32 last_word(void) {
    u32 word;
    OK(cudaMemcpy(&word, early + 3, 4, TO_HOST));
    return word;
}

static void launches_and_errors(void) {
    LAUNCH(4)(early, 2);
    EQUAL(last_word(), 11);
    OK(cudaMemcpyToSymbol(&offset, &(u32){100}, 4, 0, TO_DEVICE));
    LAUNCH(4)(early, 2);
    EQUAL(last_word(), 106);
    EQUAL(cudaMemcpyToSymbol(&early, &offset, 4, 0, TO_DEVICE), INVALID_SYMBOL);
    LAUNCH(2000)(early, 2);
    OK(cudaFree(NULL));
    EQUAL(cudaGetLastError(), INVALID_CONFIGURATION);
    OK(cudaGetLastError());
    TRUE(!strcmp(cudaGetErrorName(2), "cudaErrorMemoryAllocation"));
}

static void versions(void) {
    int version, *managed, attributes[22];
    OK(cudaRuntimeGetVersion(&version));
    EQUAL(version / 1000, MAJOR);
    union { uint8_t bytes[1040]; int words[260]; } properties;
    memset(&properties, 0xee, sizeof properties);
    OK(cudaGetDeviceProperties(&properties, 0));
    TRUE(properties.bytes[PROPERTIES_BYTES - 1] == 0 && properties.bytes[PROPERTIES_BYTES] == 0xee);
    EQUAL(properties.words[MAJOR_AT / 4], 8);
    EQUAL(properties.words[OPT_IN_AT / 4], 99 << 10);
    OK(cudaMallocManaged(&managed, 4, 1));
    OK(cudaPointerGetAttributes(attributes, managed));
    EQUAL(attributes[0], 3);
    OK(PREFETCH(managed, 0));
    EQUAL(PREFETCH(managed, 1), INVALID_DEVICE);
}

static void boxes(void) {
    Pitched volume;
    Handle array;
    uint16_t got[2][3] = {0};
    OK(cudaMalloc3D(&volume, (Extent){6, 2, 2}));
    OK(cudaMemset3D(volume, 1, (Extent){6, 2, 2}));
    // These five texels run on into the second row. With an array, a box counts texels.
    OK(cudaMallocArray(&array, &(Channels){{16}, 1}, 3, 2, 0));
    OK(cudaMemcpyToArray(array, 2, 0, (uint16_t[]){2, 3, 4, 5, 6}, 10, TO_DEVICE));
    OK(cudaMemcpy3D(&(BoxCopy){{array, .x = 1}, {.z = 1, .memory = volume}, {2, 2, 1}, 3}));
    OK(cudaMemcpy3D(&(BoxCopy){{.z = 1, .memory = volume}, {.memory = {got, 6, 6, 2}}, {6, 2, 1}, TO_HOST}));
    TRUE(!memcmp(got, (uint16_t[]){2, 3, 0x101, 5, 6, 0x101}, sizeof got));
}

static void graphs(void) {
    Handle graph, fill, node, executable;
    KernelNode given = {(Handle)iota, {1, 1, 1}, {3, 1, 1}, 0, (void *[]){&early, &(u32){1}}, NULL}, read;
    OK(cudaStreamBeginCapture_ptsz(NULL, 0));
    OK(cudaMemsetAsync_ptsz(early, 0xff, 16, NULL));
    OK(cudaStreamEndCapture_ptsz(NULL, &graph));
    OK(cudaGraphGetNodes(graph, &fill, &(size_t){1}));
    OK(cudaGraphAddKernelNode(&node, graph, &fill, 1, &given));
    OK(cudaGraphKernelNodeGetParams(node, &read));
    TRUE(read.function == (Handle)iota);
    OK(cudaGraphInstantiate(&executable, graph, 0));
    OK(cudaGraphLaunch(executable, NULL));
    u32 got[4];
    OK(cudaMemcpy(got, early, sizeof got, 4));
    TRUE(!memcmp(got, (u32[]){100, 101, 102, -1}, sizeof got));
}

int main(void) {
    launches_and_errors();
    versions();
    boxes();
    graphs();

    // A fault stays until a reset, which also gives the variables their first values.
    LAUNCH(4)(NULL, 2);
    EQUAL(cudaDeviceSynchronize(), ILLEGAL_ADDRESS);
    for (int time = 0; time < 2; time++) EQUAL(cudaGetLastError(), ILLEGAL_ADDRESS);
    OK(cudaDeviceReset());
    OK(cudaMalloc(&early, 16));
    LAUNCH(4)(early, 2);
    EQUAL(last_word(), 11);
    __cudaUnregisterFatBinary(binary);
    LAUNCH(4)(early, 2);
    EQUAL(cudaGetLastError(), INVALID_FUNCTION);
}
