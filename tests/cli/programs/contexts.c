// The device, contexts, and finding calls by name.
#include "harness.h"

int cuDeviceGet(int *, int), cuDeviceGetCount(int *), cuDeviceGetName(char *, int, int);
int cuCtxCreate_v2(Handle *, u32, int), cuCtxDestroy_v2(Handle), cuCtxPopCurrent_v2(Handle *);
int cuCtxSetLimit(int, size_t), cuCtxGetLimit(size_t *, int), cuGetErrorName(int, const char **);
int cuGetProcAddress_v2(const char *, void **, int, uint64_t, int *), cuGetExportTable(void **, void *);
int cuCtxCreate_v4(void), cuMemsetD32_v2_ptds(void), cuIpcGetMemHandle(void *, Address);

static void *find(const char *name, int version, uint64_t flags) {
    void *address;
    OK(cuGetProcAddress_v2(name, &address, version, flags, NULL));
    return address;
}

int main(int count, char **arguments) {
    int number, major, minor;
    EQUAL(cuDeviceGetCount(&number), NOT_INITIALIZED);
    TRUE(find("cuCtxCreate", 11000, 0) == (void *)cuCtxCreate_v2);
    TRUE(find("cuCtxCreate", 13000, 0) == (void *)cuCtxCreate_v4);
    TRUE(find("cuMemsetD32", 13000, 2) == (void *)cuMemsetD32_v2_ptds);
    TRUE(!find("cuLibraryLoadData", 11080, 0) && !find("cuNothing", 13000, 0));
    OK(cuInit(0));
    EQUAL(cuCtxSynchronize(), INVALID_CONTEXT);
    EQUAL(cuDeviceGet(&number, 1), INVALID_DEVICE);
    EQUAL(cuDeviceGet(NULL, 0), INVALID_VALUE);

    char name[8];
    const char *text;
    OK(cuDeviceGetName(name, sizeof name, 0));
    OK(cuGetErrorName(NOT_READY, &text));
    TRUE(!strcmp(name, "ptx2spv") && !strcmp(text, "CUDA_ERROR_NOT_READY"));
    OK(cuDeviceGetAttribute(&major, 75, 0));
    OK(cuDeviceGetAttribute(&minor, 76, 0));
    EQUAL(10 * major + minor, count > 1 ? atoi(arguments[1]) : 89);

    // A second context shares the address space, and takes its own things with it.
    Handle other, current;
    start();
    Address kept = zeros(1);
    OK(cuCtxSynchronize());
    OK(cuCtxCreate_v2(&other, 0, 0));
    Address lost = zeros(1);
    Handle stream = new_stream(0);
    OK(cuMemsetD32_v2(kept, 7, 1));
    EQUAL(launch(kernel("add"), 1, NULL, kept, 1), INVALID_HANDLE);
    OK(cuCtxDestroy_v2(other));
    OK(cuCtxGetCurrent(&current));
    TRUE(current == context);
    EQUAL(word_at(kept), 7);
    EQUAL(cuMemFree_v2(lost), INVALID_VALUE);
    EQUAL(cuStreamQuery(stream), INVALID_HANDLE);
    EQUAL(cuStreamQuery((Handle)&number), INVALID_HANDLE);
    EQUAL(cuCtxSetCurrent(other), INVALID_CONTEXT);

    size_t limit;
    OK(cuCtxSetLimit(2, 1 << 20));
    OK(cuCtxGetLimit(&limit, 2));
    EQUAL(limit, 1 << 20);

    void *table;
    EQUAL(cuGetExportTable(&table, NULL), NOT_SUPPORTED);
    for (int time = 0; time < 2; time++) EQUAL(cuIpcGetMemHandle(name, kept), NOT_SUPPORTED);
    OK(cuCtxPopCurrent_v2(&current));
    EQUAL(cuCtxPopCurrent_v2(&current), INVALID_CONTEXT);
}
