// What the test programs share: checks, and the declarations of the driver API that they use.
// The numbers and layouts are those of CUDA's manuals.
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Opaque *Handle;
typedef uint64_t Address;
typedef unsigned u32;

enum {
    INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, INVALID_DEVICE = 101, INVALID_CONTEXT = 201,
    NO_BINARY = 209, INVALID_PTX = 218, INVALID_HANDLE = 400, NOT_FOUND = 500, NOT_READY = 600,
    ILLEGAL_ADDRESS = 700, LAUNCH_TIMEOUT = 702, LAUNCH_FAILED = 719, TOO_LARGE = 720, NOT_PERMITTED = 800,
    NOT_SUPPORTED = 801, CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901, CAPTURE_UNJOINED = 904,
    UPDATE_FAILURE = 910,
};
enum { HOST = 1, DEVICE = 2, ARRAY = 3 };
enum { NON_BLOCKING = 1, FORMAT_U32 = 3, FORMAT_F32 = 0x20 };

typedef struct {
    size_t x, y, z, level;
    u32 type;
    const void *host;
    Address device;
    Handle array, reserved;
    size_t pitch, height;
} Side;
typedef struct { Side from, to; size_t width, height, depth; } Copy;
typedef struct { size_t width, height, depth; u32 format, channels, flags; } ArrayShape;
typedef struct { u32 kind; uint64_t of; u32 format, channels; size_t width, height, pitch, rest[12]; } Resource;
typedef struct { u32 address[3], filter, flags, anisotropy, mip_filter; float bias, least, most, border[4]; u32 rest[12]; } Sampler;
typedef struct { Handle function; u32 grid[3], block[3], shared; void **arguments, **extra; } KernelNode;

int cuInit(u32), cuDeviceGetAttribute(int *, int, int);
int cuDevicePrimaryCtxRetain(Handle *, int), cuDevicePrimaryCtxReset_v2(int);
int cuCtxSetCurrent(Handle), cuCtxGetCurrent(Handle *), cuCtxSynchronize(void);
int cuModuleLoad(Handle *, const char *), cuModuleGetFunction(Handle *, Handle, const char *);
int cuModuleGetGlobal_v2(Address *, size_t *, Handle, const char *);
int cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, void **, void **);
int cuMemAlloc_v2(Address *, size_t), cuMemAllocManaged(void *, size_t, u32), cuMemFree_v2(Address);
int cuMemAllocHost_v2(void *, size_t), cuMemGetInfo_v2(size_t *, size_t *);
int cuMemAllocAsync(Address *, size_t, Handle), cuMemFreeAsync(Address, Handle);
int cuMemcpyHtoD_v2(Address, const void *, size_t), cuMemcpyDtoH_v2(void *, Address, size_t);
int cuMemcpyAsync(Address, Address, size_t, Handle), cuMemcpy3D_v2(const Copy *);
int cuMemsetD32_v2(Address, u32, size_t), cuMemsetD32Async(Address, u32, size_t, Handle);
int cuArray3DCreate_v2(Handle *, const ArrayShape *);
int cuTexObjectCreate(uint64_t *, const Resource *, const Sampler *, void *), cuSurfObjectCreate(uint64_t *, const Resource *);
int cuStreamCreate(Handle *, u32), cuStreamSynchronize(Handle), cuStreamQuery(Handle), cuStreamDestroy_v2(Handle);
int cuStreamWaitEvent(Handle, Handle, u32), cuLaunchHostFunc(Handle, void (*)(void *), void *);
int cuEventCreate(Handle *, u32), cuEventRecord(Handle, Handle), cuEventSynchronize(Handle), cuEventQuery(Handle);

static inline void check(long long got, long long wanted, const char *text, int line) {
    if (got == wanted) return;
    fprintf(stderr, "line %d: %s is %lld, not %lld\n", line, text, got, wanted);
    _exit(1);
}

#define EQUAL(got, wanted) check((long long)(got), (long long)(wanted), #got, __LINE__)
#define TRUE(condition) check(!!(condition), 1, #condition, __LINE__)
#define OK(call) check(call, 0, #call, __LINE__)

__attribute__((unused)) static Handle context, module;

// Enters the primary context, and loads the kernels. A test that hangs ends by the alarm.
static inline void start(void) {
    alarm(120);
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuModuleLoad(&module, "kernels.ptx"));
}

static inline Handle kernel(const char *name) {
    Handle function;
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

// Launches one block of a kernel that takes a pointer and a number.
static inline int launch(Handle function, u32 threads, Handle stream, Address pointer, u32 number) {
    return cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, stream, (void *[]){&pointer, &number}, NULL);
}

static inline Address zeros(size_t words) {
    Address address;
    OK(cuMemAlloc_v2(&address, 4 * words));
    OK(cuMemsetD32_v2(address, 0, words));
    return address;
}

static inline u32 word_at(Address address) {
    u32 word;
    OK(cuMemcpyDtoH_v2(&word, address, sizeof word));
    return word;
}

static inline Handle new_stream(u32 flags) {
    Handle stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

static inline char *file_text(const char *path) {
    FILE *file = fopen(path, "r");
    char *text = calloc(1 << 16, 1);
    TRUE(file && fread(text, 1, (1 << 16) - 1, file) > 0);
    fclose(file);
    return text;
}

// A host function that holds up its stream until its flag is set.
static inline void hold(void *flag) {
    while (!*(_Atomic int *)flag) usleep(200);
}
