// Launches with ever more heaps and shared memory, and then many of them, with allocations between.
#include "harness.h"

int cuMemHostRegister_v2(void *, size_t, u32), cuMemHostGetDevicePointer_v2(Address *, void *, u32);

static long resident_pages(void) {
    long pages = 0;
    char *text = file_text("/proc/self/statm");
    TRUE(sscanf(text, "%*d %ld", &pages) == 1);
    free(text);
    return pages;
}

int main(int count, char **arguments) {
    start();
    Address out = zeros(1);
    if (count > 1) {
        long before = 0, rounds = atol(arguments[1]);
        for (long round = 0; round < 2 * rounds; round++) {
            if (round == rounds) before = resident_pages();
            Address scratch;
            OK(cuMemAllocAsync(&scratch, 4096 + round % 1000 * 16, NULL));
            OK(launch(kernel("add"), 1, NULL, scratch, 1));
            for (int time = 0; time < 9; time++) OK(launch(kernel("add"), 1, NULL, out, 1));
            OK(cuMemFreeAsync(scratch, NULL));
        }
        EQUAL(word_at(out), 18 * rounds);
        printf("%ld %ld\n", before * getpagesize() >> 10, resident_pages() * getpagesize() >> 10);
        return 0;
    }
    for (u32 words = 8; words <= 4000; words += 40) {
        OK(cuLaunchKernel(kernel("relay"), 1, 1, 1, 2, 1, 1, 4 * words, NULL, (void *[]){&out, &words}, NULL));
        EQUAL(word_at(out), words);
    }
    // Each registration is a heap of its own.
    for (int heap = 0; heap < 40; heap++) {
        u32 *own = calloc(2048, 4);
        Address alias;
        OK(cuMemHostRegister_v2(own, 4, 2));
        OK(cuMemHostGetDevicePointer_v2(&alias, own, 0));
        OK(launch(kernel("add"), 3, NULL, alias, 1));
        OK(cuCtxSynchronize());
        EQUAL(*own, 3);
    }
}
