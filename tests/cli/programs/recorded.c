// Launches that are hard to record: a list of pointers, numbers that look like some, a variable, and images.
#include "harness.h"

int main(void) {
    start();
    Address head = zeros(2), nodes = zeros(8), numbers = zeros(4), offset;
    // The last node's value and padding would be a pointer into the first heap of a replay.
    Address list[] = {nodes + 16, 1, 0, 0x100000100};
    OK(cuMemcpyHtoD_v2(nodes, list, sizeof list));
    OK(cuMemcpyHtoD_v2(head, &nodes, sizeof nodes));
    OK(launch(kernel("reverse"), 1, NULL, head, 10));

    OK(cuModuleGetGlobal_v2(&offset, NULL, module, "offset"));
    for (int time = 0; time < 2; time++) OK(launch(kernel("add"), 4, NULL, offset, 1));
    OK(launch(kernel("iota"), 3, NULL, numbers + 4, 2));
    OK(launch(kernel("say"), 1, NULL, 0, 7));

    Handle array;
    uint64_t line, surface;
    OK(cuArray3DCreate_v2(&array, &(ArrayShape){4, 2, 0, FORMAT_U32, 1, 2}));
    OK(cuSurfObjectCreate(&surface, &(Resource){.of = (uint64_t)array}));
    OK(cuTexObjectCreate(&line, &(Resource){2, numbers, FORMAT_U32, 1, .width = 16}, &(Sampler){.flags = 1}, NULL));
    OK(cuLaunchKernel(kernel("paint"), 1, 1, 1, 4, 1, 1, 0, NULL, (void *[]){&line, &surface, &(u32){1}}, NULL));
    EQUAL(word_at(numbers + 12), 17);
}
