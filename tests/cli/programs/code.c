// Modules, libraries, the linker, attributes, occupancy and the forms of a launch.
#include "harness.h"

int cuModuleLoadDataEx(Handle *, const void *, u32, int *, void **), cuModuleUnload(Handle);
int cuLibraryLoadData(Handle *, const void *, void *, void *, u32, void *, void *, u32), cuLibraryUnload(Handle);
int cuLibraryGetKernel(Handle *, Handle, const char *), cuLibraryGetManaged(void *, size_t *, Handle, const char *);
int cuLinkCreate_v2(u32, int *, void **, Handle *), cuLinkComplete(Handle, void **, size_t *), cuLinkDestroy(Handle);
int cuLinkAddData_v2(Handle, int, const void *, size_t, const char *, u32, int *, void **);
int cuFuncGetAttribute(int *, int, Handle), cuFuncSetAttribute(Handle, int, int);
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *, Handle, int, size_t);
int cuLaunchCooperativeKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, void **);

#define HEADER ".version 7.8\n.target sm_75\n.address_size 64\n"

static int attribute(Handle function, int which) {
    int value;
    OK(cuFuncGetAttribute(&value, which, function));
    return value;
}

static void modules(Address out) {
    Handle second, function;
    Address offset;
    OK(cuModuleLoadDataEx(&second, file_text("kernels.ptx"), 0, NULL, NULL));
    OK(cuModuleGetGlobal_v2(&offset, NULL, second, "offset"));
    OK(cuMemsetD32_v2(offset, 100, 1));
    OK(cuModuleGetFunction(&function, second, "iota"));
    OK(launch(function, 4, NULL, out, 2));
    OK(cuModuleUnload(second));
    EQUAL(word_at(out + 12), 106);
    EQUAL(launch(function, 4, NULL, out, 2), INVALID_HANDLE);
    EQUAL(cuModuleGetFunction(&function, module, "absent"), NOT_FOUND);

    struct { Address out; u32 step; } packed = {out, 3};
    size_t size = sizeof packed;
    OK(cuLaunchKernel(kernel("iota"), 2, 1, 1, 2, 1, 1, 0, NULL, NULL, (void *[]){(void *)1, &packed, (void *)2, &size, NULL}));
    EQUAL(word_at(out + 12), 14);

    char log[200];
    EQUAL(cuModuleLoadDataEx(&second, HEADER ".entry k( {}", 2, (int[]){5, 6}, (void *[]){log, (void *)sizeof log}), INVALID_PTX);
    TRUE(strstr(log, ":4:"));
    // A fatbin whose one entry is machine code for sm_80.
    uint64_t fatbin[10] = {0x00100001ba55ed50, 64, 2 | 64ull << 32, 0, 0, 80ull << 32};
    EQUAL(cuModuleLoadDataEx(&second, fatbin, 0, NULL, NULL), NO_BINARY);
}

static void libraries(void) {
    Handle library, twice;
    u32 *counter;
    const char *ptx = HEADER ".visible .global .attribute(.managed) .u32 counter = 21;\n"
        ".visible .entry twice() { .reg .u32 %r; ld.global.u32 %r, [counter]; red.global.add.u32 [counter], %r; }";
    OK(cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&twice, library, "twice"));
    OK(cuLibraryGetManaged(&counter, NULL, library, "counter"));
    *counter += 1;
    OK(cuLaunchKernel(twice, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    OK(cuCtxSynchronize());
    EQUAL(*counter, 44);
    OK(cuLibraryUnload(library));
    EQUAL(cuLaunchKernel(twice, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL), INVALID_HANDLE);
}

static void linking(Address out) {
    const char *caller = HEADER ".extern .func (.reg .u32 %y) square(.reg .u32 %x);\n"
        ".visible .entry k(.param .u64 out, .param .u32 x) { .reg .u32 %v; .reg .u64 %at; ld.param.u32 %v, [x];"
        " call (%v), square, (%v); ld.param.u64 %at, [out]; st.global.u32 [%at], %v; }";
    const char *callee = HEADER ".visible .func (.reg .u32 %y) square(.reg .u32 %x) { mul.lo.u32 %y, %x, %x; ret; }";
    Handle linker, linked, function;
    void *image;
    size_t size;
    OK(cuLinkCreate_v2(0, NULL, NULL, &linker));
    OK(cuLinkAddData_v2(linker, 1, caller, strlen(caller) + 1, "caller", 0, NULL, NULL));
    TRUE(cuLinkComplete(linker, &image, &size) != 0);
    OK(cuLinkAddData_v2(linker, 1, callee, strlen(callee), "callee", 0, NULL, NULL));
    OK(cuLinkComplete(linker, &image, &size));
    image = memcpy(malloc(size), image, size);
    OK(cuLinkDestroy(linker));
    OK(cuModuleLoadDataEx(&linked, image, 0, NULL, NULL));
    OK(cuModuleGetFunction(&function, linked, "k"));
    OK(launch(function, 1, NULL, out, 12));
    EQUAL(word_at(out), 144);
}

static void limits(Address out) {
    Handle relay = kernel("relay");
    EQUAL(attribute(relay, 0), 64);
    EQUAL(attribute(relay, 1), 1024);
    EQUAL(attribute(relay, 5), 75);
    EQUAL(launch(relay, 65, NULL, out, 1), INVALID_VALUE);
    EQUAL(launch(kernel("add"), 0, NULL, out, 1), INVALID_VALUE);

    // Past 48 KB in all, a kernel must opt in.
    u32 words = 64 << 8;
    void *arguments[] = {&out, &words};
    EQUAL(cuLaunchKernel(relay, 1, 1, 1, 2, 1, 1, 4 * words, NULL, arguments, NULL), INVALID_VALUE);
    OK(cuFuncSetAttribute(relay, 8, 4 * words));
    OK(cuLaunchKernel(relay, 1, 1, 1, 2, 1, 1, 4 * words, NULL, arguments, NULL));
    EQUAL(word_at(out), words);

    // A multiprocessor of sm_89 has 100 KB and 1,536 threads, and takes 1 KB for each block.
    int resident, processors;
    OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&resident, relay, 64, 18 << 10));
    EQUAL(resident, 5);
    OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel("meet"), 512, 0));
    EQUAL(resident, 3);

    OK(cuDeviceGetAttribute(&processors, 16, 0));
    OK(cuMemsetD32_v2(out, 0, 1));
    words = 20;
    for (int time = 0; time < 2; time++) OK(cuLaunchCooperativeKernel(kernel("meet"), 20, 1, 1, 1, 1, 1, 0, NULL, arguments));
    EQUAL(word_at(out), 2 * 20 * 20);
    EQUAL(cuLaunchCooperativeKernel(kernel("meet"), 3 * processors + 1, 1, 1, 512, 1, 1, 0, NULL, arguments), TOO_LARGE);
}

int main(void) {
    start();
    Address out = zeros(4);
    modules(out);
    libraries();
    linking(out);
    limits(out);

    puts("before");
    OK(launch(kernel("say"), 1, NULL, 0, 7));
    puts("queued");
    OK(cuCtxSynchronize());
    puts("after");
}
