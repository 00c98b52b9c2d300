// Graphs that are built node by node, and graphs that are captured.
#include "harness.h"

typedef struct { int result; Handle node, from; } Update;

int cuGraphCreate(Handle *, u32), cuGraphDestroy(Handle), cuGraphGetNodes(Handle, Handle *, size_t *);
int cuGraphAddKernelNode(Handle *, Handle, Handle *, size_t, KernelNode *), cuGraphKernelNodeGetParams(Handle, KernelNode *);
int cuGraphAddChildGraphNode(Handle *, Handle, Handle *, size_t, Handle), cuGraphAddDependencies(Handle, Handle *, Handle *, size_t);
int cuGraphGetEdges(Handle, Handle *, Handle *, size_t *), cuGraphClone(Handle *, Handle);
int cuGraphInstantiateWithFlags(Handle *, Handle, uint64_t), cuGraphLaunch(Handle, Handle), cuGraphExecDestroy(Handle);
int cuGraphExecKernelNodeSetParams(Handle, Handle, KernelNode *), cuGraphNodeSetEnabled(Handle, Handle, u32);
int cuGraphExecUpdate_v2(Handle, Handle, Update *), cuStreamBeginCapture_v2(Handle, int), cuStreamEndCapture(Handle, Handle *);
int cuUserObjectCreate(Handle *, void *, void (*)(void *), u32, u32), cuGraphRetainUserObject(Handle, Handle, u32, u32);

static Address number;
static u32 digit;
static KernelNode append;

static u32 run(Handle executable) {
    OK(cuMemsetD32_v2(number, 0, 1));
    OK(cuGraphLaunch(executable, NULL));
    return word_at(number);
}

static Handle add_digit(Handle graph, u32 value) {
    Handle node;
    digit = value;
    OK(cuGraphAddKernelNode(&node, graph, NULL, 0, &append));
    return node;
}

static void count_call(void *count) { ++*(int *)count; }

static void built(void) {
    Handle graph, inner, child, executable, clone, object;
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphCreate(&inner, 0));
    // The edges run against the order in which the nodes are added.
    Handle last = add_digit(graph, 1), first = add_digit(graph, 2);
    add_digit(inner, 3);
    OK(cuGraphAddChildGraphNode(&child, graph, &first, 1, inner));
    OK(cuGraphDestroy(inner));
    OK(cuGraphAddDependencies(graph, &child, &last, 1));
    int destroyed = 0;
    OK(cuUserObjectCreate(&object, &destroyed, count_call, 1, 1));
    OK(cuGraphRetainUserObject(graph, object, 1, 1));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    EQUAL(run(executable), 231);

    KernelNode read;
    OK(cuGraphKernelNodeGetParams(first, &read));
    TRUE(read.function == append.function && *(u32 *)read.arguments[1] == 2);
    digit = 9;
    OK(cuGraphExecKernelNodeSetParams(executable, first, &append));
    OK(cuGraphNodeSetEnabled(executable, last, 0));
    EQUAL(run(executable), 93);

    Update update;
    OK(cuGraphClone(&clone, graph));
    OK(cuGraphExecUpdate_v2(executable, clone, &update));
    EQUAL(run(executable), 23);
    add_digit(clone, 4);
    EQUAL(cuGraphExecUpdate_v2(executable, clone, &update), UPDATE_FAILURE);
    EQUAL(update.result, 2);
    OK(cuGraphDestroy(clone));

    OK(cuGraphAddDependencies(graph, &last, &first, 1));
    EQUAL(cuGraphInstantiateWithFlags(&clone, graph, 0), INVALID_VALUE);
    OK(cuGraphDestroy(graph));
    EQUAL(cuGraphKernelNodeGetParams(first, &read), INVALID_VALUE);
    EQUAL(destroyed, 0);
    OK(cuGraphExecDestroy(executable));
    EQUAL(destroyed, 1);
}

static void captured(void) {
    Handle origin = new_stream(0), other = new_stream(0), event, graph, executable;
    Address scratch;
    u32 start = 0;
    int calls = 0;
    OK(cuEventCreate(&event, 2));
    OK(cuStreamBeginCapture_v2(origin, 0));
    OK(cuMemAllocAsync(&scratch, 4, origin));
    OK(cuMemcpyAsync(scratch, (Address)&start, 4, origin));
    OK(cuEventRecord(event, origin));
    OK(cuStreamWaitEvent(other, event, 0));
    OK(launch(append.function, 1, other, scratch, 7));
    OK(cuLaunchHostFunc(origin, count_call, &calls));
    OK(cuEventRecord(event, other));
    OK(cuStreamWaitEvent(origin, event, 0));
    OK(cuMemcpyAsync(number, scratch, 4, origin));
    OK(cuMemFreeAsync(scratch, origin));
    OK(cuStreamEndCapture(origin, &graph));

    size_t nodes, edges;
    OK(cuGraphGetNodes(graph, NULL, &nodes));
    OK(cuGraphGetEdges(graph, NULL, NULL, &edges));
    TRUE(nodes == 6 && edges == 6 && calls == 0);
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    // The host's memory is read at each launch.
    for (start = 1; start < 3; start++) EQUAL(run(executable), 10 * start + 7);
    EQUAL(calls, 2);

    OK(cuStreamBeginCapture_v2(origin, 0));
    OK(cuEventRecord(event, origin));
    OK(cuStreamWaitEvent(other, event, 0));
    OK(launch(append.function, 1, other, number, 7));
    EQUAL(cuStreamEndCapture(origin, &graph), CAPTURE_UNJOINED);

    OK(cuStreamBeginCapture_v2(origin, 0));
    EQUAL(cuMemAlloc_v2(&scratch, 4), CAPTURE_UNSUPPORTED);
    EQUAL(launch(append.function, 1, origin, number, 7), CAPTURE_INVALIDATED);
    EQUAL(cuStreamEndCapture(origin, &graph), CAPTURE_INVALIDATED);
    EQUAL(word_at(number), 27);
}

int main(void) {
    start();
    number = zeros(1);
    append = (KernelNode){kernel("append"), {1, 1, 1}, {1, 1, 1}, 0, (void *[]){&number, &digit}, NULL};
    built();
    captured();
}
