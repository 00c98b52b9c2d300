/* Has a driver compile modules, and prints what each spills.
 *
 * Each line of the input has a module's path, its bytes of push constants, and the type of each descriptor.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define TRY(call) \
    if ((call) != VK_SUCCESS) fprintf(stderr, "%s failed\n", #call), exit(1)

static VkDevice open_device(void) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo wanted = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance instance;
    TRY(vkCreateInstance(&wanted, NULL, &instance));
    VkPhysicalDevice physical;
    TRY(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical));

    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR};
    VkPhysicalDeviceFeatures2 features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &statistics};
    vkGetPhysicalDeviceFeatures2(physical, &features);
    VkDeviceQueueCreateInfo queue = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}};
    const char *extension = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .pNext = &features,
                               .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = 1, .ppEnabledExtensionNames = &extension};
    VkDevice device;
    TRY(vkCreateDevice(physical, &info, NULL, &device));
    return device;
}

static VkShaderModule read_module(VkDevice device, const char *path) {
    static uint32_t words[1 << 22];
    FILE *file = fopen(path, "rb");
    VkShaderModuleCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = fread(words, 1, sizeof words, file), .pCode = words};
    fclose(file);
    VkShaderModule module;
    TRY(vkCreateShaderModule(device, &info, NULL, &module));
    return module;
}

/* Reads the rest of the line that `strtok` has begun. */
static VkPipelineLayout read_layout(VkDevice device) {
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, atoi(strtok(NULL, " \n"))};
    VkDescriptorSetLayoutBinding bindings[256];
    uint32_t count = 0;
    for (char *type; (type = strtok(NULL, " \n")); count++)
        bindings[count] = (VkDescriptorSetLayoutBinding){count, atoi(type), 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo set_info = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = count, .pBindings = bindings};
    VkDescriptorSetLayout set;
    TRY(vkCreateDescriptorSetLayout(device, &set_info, NULL, &set));
    VkPipelineLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       .setLayoutCount = 1, .pSetLayouts = &set,
                                       .pushConstantRangeCount = range.size > 0, .pPushConstantRanges = &range};
    VkPipelineLayout layout;
    TRY(vkCreatePipelineLayout(device, &info, NULL, &layout));
    return layout;
}

static void print_spills(VkDevice device, VkPipeline pipeline, const char *path) {
    VkPipelineExecutableInfoKHR info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, .pipeline = pipeline};
    VkPipelineExecutableStatisticKHR all[64];
    uint32_t count = 64;
    for (uint32_t at = 0; at < count; at++)
        all[at] = (VkPipelineExecutableStatisticKHR){.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
    PFN_vkVoidFunction query = vkGetDeviceProcAddr(device, "vkGetPipelineExecutableStatisticsKHR");
    TRY(((PFN_vkGetPipelineExecutableStatisticsKHR)query)(device, &info, &count, all));
    for (uint32_t at = 0; at < count; at++)
        if (strcmp(all[at].name, "Spilled VGPRs") == 0) printf("%lu %s\n", (unsigned long)all[at].value.u64, path);
}

int main(void) {
    VkDevice device = open_device();
    for (char line[4096]; fgets(line, sizeof line, stdin);) {
        const char *path = strtok(line, " ");
        VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size = {
            .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
            .requiredSubgroupSize = 32};
        VkComputePipelineCreateInfo info = {
            .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
            .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR,
            .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .pNext = &size,
                      .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = read_module(device, path), .pName = "main"},
            .layout = read_layout(device)};
        VkPipeline pipeline;
        TRY(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
        print_spills(device, pipeline, path);
    }
}
