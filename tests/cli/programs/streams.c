// Streams that overlap, their order, events, host functions and threads.
#include <pthread.h>

#include "harness.h"

int cuEventElapsedTime(float *, Handle, Handle), cuStreamSynchronize_ptsz(Handle);
int cuStreamWaitValue32_v2(Handle, Address, u32, u32), cuStreamWriteValue32_v2(Handle, Address, u32, u32);

static Handle new_event(void) {
    Handle event;
    OK(cuEventCreate(&event, 0));
    return event;
}

static void order(void) {
    static _Atomic int released;
    Handle blocking = new_stream(0), unbound = new_stream(NON_BLOCKING), done = new_event(), append = kernel("append");
    Address number = zeros(1);
    // All is queued before any of it can run.
    OK(cuLaunchHostFunc(blocking, hold, (void *)&released));
    OK(launch(append, 1, blocking, number, 1));
    OK(launch(append, 1, NULL, number, 2));
    OK(launch(append, 1, blocking, number, 3));
    OK(cuEventRecord(done, blocking));
    OK(cuStreamWaitEvent(unbound, done, 0));
    OK(launch(append, 1, unbound, number, 4));
    OK(cuStreamDestroy_v2(blocking));
    EQUAL(cuEventQuery(done), NOT_READY);
    EQUAL(cuStreamQuery(NULL), NOT_READY);
    released = 1;
    OK(cuStreamSynchronize(unbound));
    OK(cuStreamQuery(unbound));
    EQUAL(word_at(number), 1234);
}

// In each part, the first stream can end only if the second runs while it does.
static void overlap(void) {
    Handle first = new_stream(NON_BLOCKING), second = new_stream(NON_BLOCKING);
    Address flags = zeros(2);
    OK(cuCtxSynchronize());
    OK(launch(kernel("await"), 1, first, flags, 3));
    for (int time = 0; time < 3; time++) {
        OK(launch(kernel("add"), 1, second, flags, 1));
        OK(cuStreamSynchronize(second));
    }
    OK(cuStreamSynchronize(first));
    EQUAL(word_at(flags + 4), 3);

    OK(cuStreamWaitValue32_v2(first, flags, 8, 1));
    OK(launch(kernel("append"), 1, first, flags, 1));
    OK(cuStreamWriteValue32_v2(second, flags, 8, 0));
    OK(cuStreamSynchronize(first));
    EQUAL(word_at(flags), 81);

    // Here it is the host that answers a running kernel.
    _Atomic u32 *mapped;
    OK(cuMemAllocHost_v2(&mapped, 8));
    mapped[0] = mapped[1] = 0;
    OK(launch(kernel("await"), 1, first, (Address)mapped, 6));
    usleep(20000);
    EQUAL(cuStreamQuery(first), NOT_READY);
    mapped[0] = 6;
    OK(cuStreamSynchronize(first));
    EQUAL(mapped[1], 6);
}

static void pause_and_try_to_wait(void *status) {
    usleep(30000);
    *(int *)status = cuCtxSetCurrent(context) ?: cuCtxSynchronize();
}

static void times(void) {
    Handle before = new_event(), after = new_event();
    int status = 0;
    float milliseconds;
    OK(cuEventRecord(before, NULL));
    EQUAL(cuEventElapsedTime(&milliseconds, before, after), INVALID_HANDLE);
    OK(cuLaunchHostFunc(NULL, pause_and_try_to_wait, &status));
    OK(cuEventRecord(after, NULL));
    OK(cuEventSynchronize(after));
    OK(cuStreamQuery(NULL));
    OK(cuEventElapsedTime(&milliseconds, before, after));
    TRUE(milliseconds >= 30);
    EQUAL(status, NOT_PERMITTED);
}

enum { THREADS = 4, ROUNDS = 200, TRIPS = 100000 };
static Address words;

// A long loop is undone and run again on some drivers, which must not undo the others' work in its allocation.
static void *work(void *number) {
    Handle own = (Handle)2;
    OK(cuCtxSetCurrent(context));
    for (int round = 0; round < ROUNDS; round++) {
        Address scratch;
        OK(cuMemAllocAsync(&scratch, 4096, own));
        OK(launch(kernel("add"), 32, own, words, 1));
        if (round % 50 == 0) OK(launch(kernel("churn"), 1, own, words + 4 * (size_t)number, TRIPS + round));
        OK(cuMemFreeAsync(scratch, own));
    }
    OK(cuStreamSynchronize_ptsz(NULL));
    OK(cuStreamQuery(own));
    return NULL;
}

static void threads(void) {
    pthread_t all[THREADS];
    u32 wanted = 0;
    words = zeros(1 + THREADS);
    for (size_t i = 0; i < THREADS; i++) OK(pthread_create(&all[i], NULL, work, (void *)(i + 1)));
    for (int i = 0; i < 4 * TRIPS + 50 + 100 + 150; i++) wanted = wanted * 5 + 1;
    for (int i = 0; i < THREADS; i++) OK(pthread_join(all[i], NULL));
    EQUAL(word_at(words), THREADS * ROUNDS * 32);
    for (int i = 1; i <= THREADS; i++) EQUAL(word_at(words + 4 * i), wanted);
}

int main(void) {
    start();
    order();
    overlap();
    times();
    threads();
}
