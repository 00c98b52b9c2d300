// Faults, timeouts, forks and exits. The argument names the scene.
#include <sys/wait.h>

#include "harness.h"

int cuStreamAddCallback(Handle, void (*)(Handle, int, void *), void *, u32);

static Address word;

static void keep_status(Handle stream, int status, void *into) { *(int *)into = stream ? status : -1; }

static void trap(void) {
    Handle stream = new_stream(NON_BLOCKING), other;
    int told = 0;
    static _Atomic int released;
    OK(cuLaunchHostFunc(stream, hold, (void *)&released));
    OK(launch(kernel("fail"), 1, stream, 0, 0));
    OK(cuStreamAddCallback(stream, keep_status, &told, 0));
    released = 1;
    EQUAL(cuCtxSynchronize(), LAUNCH_FAILED);
    EQUAL(told, LAUNCH_FAILED);
    EQUAL(cuStreamCreate(&other, 0), LAUNCH_FAILED);
    EQUAL(cuMemsetD32_v2(word, 0, 1), LAUNCH_FAILED);

    OK(cuDevicePrimaryCtxReset_v2(0));
    EQUAL(cuMemFree_v2(word), INVALID_VALUE);
    start();
    word = zeros(1);
    OK(launch(kernel("add"), 5, NULL, word, 1));
    EQUAL(word_at(word), 5);
}

static void forked(void) {
    OK(launch(kernel("add"), 5, NULL, word, 1));
    int status;
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        EQUAL(cuCtxSynchronize(), NOT_INITIALIZED);
        EQUAL(cuInit(0), NOT_INITIALIZED);
        exit(7);
    }
    TRUE(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
    EQUAL(word_at(word), 5);
}

// Only `--check=all` sees these.
static void misuse(const char *scene) {
    Address fresh, copy;
    OK(cuMemAlloc_v2(&fresh, 8));
    OK(cuMemAlloc_v2(&copy, 8));
    OK(cuMemsetD32_v2(fresh, 1, 1));
    OK(cuMemcpyAsync(copy, fresh, 8, NULL));
    OK(cuMemFree_v2(fresh));
    Address used = !strcmp(scene, "misuse-freed") ? fresh : !strcmp(scene, "misuse-unset") ? copy + 4 : copy;
    OK(launch(kernel("add"), 1, NULL, used, 1));
    cuCtxSynchronize();
    exit(0);
}

static void after_main(void) {
    OK(launch(kernel("add"), 1, NULL, word, 2));
    printf("%u\n", word_at(word));
    OK(cuMemFree_v2(word));
}

int main(int count, char **arguments) {
    const char *scene = arguments[count - 1];
    start();
    word = zeros(2);
    OK(cuCtxSynchronize());
    if (!strcmp(scene, "trap")) trap();
    if (!strncmp(scene, "misuse", 6)) misuse(scene);
    if (!strcmp(scene, "fork")) forked();
    if (!strcmp(scene, "null") || !strcmp(scene, "overrun")) {
        OK(launch(kernel("add"), 1, NULL, scene[0] == 'n' ? 0 : word + 12, 1));
        EQUAL(cuCtxSynchronize(), ILLEGAL_ADDRESS);
    }
    if (!strcmp(scene, "endless")) {
        OK(launch(kernel("await"), 1, NULL, word, 1));
        EQUAL(cuCtxSynchronize(), LAUNCH_TIMEOUT);
    }
    // The first launch of this kernel is still being compiled when `main` ends.
    if (!strcmp(scene, "exit")) {
        atexit(after_main);
        OK(launch(kernel("append"), 1, NULL, word, 4));
    }
    return 9;
}
