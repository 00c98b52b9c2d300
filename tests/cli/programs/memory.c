// Memory of each kind, pools, copies and fills.
#include "harness.h"

int cuMemHostRegister_v2(void *, size_t, u32), cuMemHostUnregister(void *), cuMemFreeHost(void *);
int cuMemHostGetDevicePointer_v2(Address *, void *, u32), cuPointerGetAttribute(void *, int, Address);
int cuMemcpyDtoD_v2(Address, Address, size_t), cuMemsetD2D16_v2(Address, size_t, uint16_t, size_t, size_t);
int cuMemsetD8_v2(Address, uint8_t, size_t), cuMemAdvise(Address, size_t, int, int);
int cuMemRangeGetAttribute(void *, size_t, int, Address, size_t);
int cuDeviceGetDefaultMemPool(Handle *, int), cuMemPoolGetAttribute(Handle, int, uint64_t *);
int cuMemPoolSetAttribute(Handle, int, uint64_t *), cuMemPoolTrimTo(Handle, size_t);

typedef struct Node { struct Node *next; u32 value; } Node;

static u32 type_of(const void *pointer) {
    u32 type = 0;
    cuPointerGetAttribute(&type, 2, (Address)pointer);
    return type;
}

// A kernel follows and rewrites the host's pointers, between managed and pinned memory.
static void shared_with_the_host(void) {
    Node **head, *managed, *pinned;
    OK(cuMemAllocManaged(&head, sizeof *head, 1));
    OK(cuMemAllocManaged(&managed, sizeof *managed, 1));
    OK(cuMemAllocHost_v2(&pinned, sizeof *pinned));
    *head = managed, *managed = (Node){pinned, 1}, *pinned = (Node){NULL, 2};
    OK(launch(kernel("reverse"), 1, NULL, (Address)head, 10));
    OK(cuCtxSynchronize());
    TRUE(*head == pinned && pinned->next == managed && !managed->next && pinned->value == 12 && managed->value == 11);
    TRUE(type_of(pinned) == HOST && type_of(managed) == DEVICE && type_of(&head) == 0);

    int is_read_mostly;
    OK(cuMemAdvise((Address)managed, 8, 1, 0));
    OK(cuMemRangeGetAttribute(&is_read_mostly, 4, 1, (Address)managed, 8));
    EQUAL(is_read_mostly, 1);
    EQUAL(cuMemFree_v2((Address)pinned), INVALID_VALUE);
    OK(cuMemFreeHost(pinned));

    // Registered memory need not be whole pages, and its neighbours stay as they are.
    u32 *own = calloc(3000, 4);
    Address alias;
    OK(cuMemHostRegister_v2(own + 1, 2000 * 4, 2));
    EQUAL(cuMemHostRegister_v2(own + 5, 4, 2), 712);
    OK(cuMemHostGetDevicePointer_v2(&alias, own + 2000, 0));
    OK(launch(kernel("add"), 3, NULL, alias, 1));
    OK(launch(kernel("add"), 2, NULL, (Address)(own + 1), 1));
    OK(cuMemHostUnregister(own + 1));
    TRUE(own[0] == 0 && own[1] == 2 && own[2000] == 3 && own[2001] == 0 && type_of(own + 1) == 0);
}

static void copies_and_fills(void) {
    enum { SIZE = 4096 };
    uint8_t wanted[SIZE], got[SIZE];
    Address memory = zeros(SIZE / 4);
    for (int i = 0; i < SIZE; i++) wanted[i] = i * 7 + i / 256;
    OK(cuMemcpyHtoD_v2(memory, wanted, SIZE));

    OK(cuMemsetD8_v2(memory + 3, 0xab, 10));
    memset(wanted + 3, 0xab, 10);
    OK(cuMemsetD2D16_v2(memory + 102, 18, 0x1234, 4, 3));
    for (int i = 0; i < 12; i++) memcpy(wanted + 102 + i / 4 * 18 + i % 4 * 2, "\x34\x12", 2);
    OK(cuMemcpyDtoD_v2(memory + 205, memory + 200, 50));
    memmove(wanted + 205, wanted + 200, 50);
    Side from = {1, 2, 1, .type = DEVICE, .device = memory + 1024, .pitch = 16, .height = 8};
    Side to = {3, 0, 0, .type = DEVICE, .device = memory + 2048, .pitch = 11, .height = 4};
    OK(cuMemcpy3D_v2(&(Copy){from, to, 5, 3, 2}));
    for (int z = 0; z < 2; z++)
        for (int y = 0; y < 3; y++) memcpy(wanted + 2051 + (4 * z + y) * 11, wanted + 1025 + (8 * (z + 1) + y + 2) * 16, 5);
    OK(cuMemcpyDtoH_v2(got, memory, SIZE));
    TRUE(!memcmp(got, wanted, SIZE));

    EQUAL(cuMemcpy3D_v2(&(Copy){from, to, 9, 3, 2}), INVALID_VALUE);
    EQUAL(cuMemcpyDtoH_v2(got, memory + 1, SIZE), INVALID_VALUE);
    EQUAL(cuMemsetD32_v2(memory + 2, 0, 1), INVALID_VALUE);
    OK(cuMemFree_v2(memory));
    EQUAL(cuMemcpyAsync((Address)got, memory, 4, NULL), INVALID_VALUE);
    EQUAL(cuMemFree_v2(memory), INVALID_VALUE);
    EQUAL(cuMemAlloc_v2(&memory, (size_t)1 << 50), OUT_OF_MEMORY);
}

// Lavapipe's descriptors reach 128 MB.
static void larger_than_a_descriptor(void) {
    enum { SIZE = 200 << 20, COPIED = 20 << 20 };
    Address large, head = zeros(2);
    size_t before, during, after;
    OK(cuMemGetInfo_v2(&before, NULL));
    OK(cuMemAlloc_v2(&large, SIZE));
    OK(cuMemGetInfo_v2(&during, NULL));
    Address node = large + SIZE - sizeof(Node);
    u32 *words = calloc(COPIED, 1);
    words[0] = 1, words[COPIED / 4 - 2] = 30;
    OK(cuMemcpyHtoD_v2(large + SIZE - COPIED, words, COPIED));
    OK(cuMemcpyHtoD_v2(head, &node, sizeof node));
    OK(launch(kernel("reverse"), 1, NULL, head, 4));
    OK(launch(kernel("append"), 1, NULL, large + SIZE - COPIED, 2));
    OK(cuMemcpyDtoH_v2(words, large + SIZE - COPIED, COPIED));
    TRUE(words[0] == 12 && words[COPIED / 4 - 2] == 34);
    OK(cuMemFree_v2(large));
    OK(cuMemGetInfo_v2(&after, NULL));
    TRUE(during == before - SIZE && after == before);
}

// Memory that is freed behind a stream that is held up is not given out again before the stream has used it.
static void pools(void) {
    static _Atomic int released;
    Handle held = new_stream(NON_BLOCKING), pool;
    Address first, second, result = zeros(1);
    uint64_t threshold = -1, used, reserved;
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    OK(cuMemPoolSetAttribute(pool, 4, &threshold));
    OK(cuMemAllocAsync(&first, 400, held));
    OK(cuMemsetD32Async(first, 4, 1, held));
    OK(cuStreamSynchronize(held));
    OK(cuLaunchHostFunc(held, hold, (void *)&released));
    OK(launch(kernel("append"), 1, held, first, 2));
    OK(cuMemFreeAsync(first, held));
    OK(cuMemAllocAsync(&second, 400, NULL));
    OK(cuMemsetD32_v2(second, 9, 1));
    OK(cuMemcpyDtoD_v2(result, second, 4));
    EQUAL(word_at(result), 9);
    released = 1;
    OK(cuStreamSynchronize(held));
    EQUAL(word_at(second), 9);

    OK(cuMemFreeAsync(second, NULL));
    OK(cuMemPoolGetAttribute(pool, 7, &used));
    OK(cuMemPoolGetAttribute(pool, 5, &reserved));
    TRUE(used == 0 && reserved >= 400);
    OK(cuMemPoolTrimTo(pool, 0));
    OK(cuMemPoolGetAttribute(pool, 5, &reserved));
    EQUAL(reserved, 0);
}

int main(void) {
    start();
    copies_and_fills();
    pools();
    shared_with_the_host();
    larger_than_a_descriptor();
}
