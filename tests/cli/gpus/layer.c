/* A Vulkan layer that makes lavapipe look like a lesser GPU. The environment says how:
 *
 *   LESSER_INVOCATIONS   the most invocations in a workgroup
 *   LESSER_NO_64_BITS    if set, there are no 64-bit integers or floats
 *   LESSER_ALLOCATIONS   the most allocations at once
 *   LESSER_FULL_MEMORY   if set, a first memory type is added, which never has room
 *   LESSER_WATCHDOG      the device is a discrete GPU, and is lost by a dispatch of more blocks
 *   LESSER_MICROSECONDS  the time that each block takes
 */
#define _DEFAULT_SOURCE
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vk_layer.h>

static PFN_vkGetInstanceProcAddr next_of_instance;
static PFN_vkGetDeviceProcAddr next_of_device;
static unsigned long allocations, blocks;

/* The next layer's functions. They are looked up at once: later, the loader may answer with ours. */
#define OF_INSTANCE(X) \
    X(CreateDevice) X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties)
#define OF_DEVICE(X) X(GetBufferMemoryRequirements) X(AllocateMemory) X(FreeMemory) X(CmdDispatch) X(QueueSubmit)
#define DECLARE(name) static PFN_vk##name next_vk##name;
#define FIND_IN_INSTANCE(name) next_vk##name = (PFN_vk##name)next_of_instance(*instance, "vk" #name);
#define FIND_IN_DEVICE(name) next_vk##name = (PFN_vk##name)next_of_device(*device, "vk" #name);
#define NEXT(name) next_##name
OF_INSTANCE(DECLARE)
OF_DEVICE(DECLARE)

static unsigned long setting(const char *name) {
    return getenv(name) ? strtoul(getenv(name), NULL, 10) : 0;
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *host,
                               VkInstance *instance) {
    VkLayerInstanceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO)
        link = (void *)link->pNext;
    next_of_instance = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result = ((PFN_vkCreateInstance)next_of_instance(NULL, "vkCreateInstance"))(info, host, instance);
    OF_INSTANCE(FIND_IN_INSTANCE)
    return result;
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *host, VkDevice *device) {
    VkLayerDeviceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO)
        link = (void *)link->pNext;
    next_of_device = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result = NEXT(vkCreateDevice)(physical, info, host, device);
    OF_DEVICE(FIND_IN_DEVICE)
    return result;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *about) {
    NEXT(vkGetPhysicalDeviceProperties)(physical, about);
    if (setting("LESSER_INVOCATIONS")) about->limits.maxComputeWorkGroupInvocations = setting("LESSER_INVOCATIONS");
    if (setting("LESSER_WATCHDOG")) about->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2 *all) {
    NEXT(vkGetPhysicalDeviceFeatures2)(physical, all);
    if (setting("LESSER_NO_64_BITS")) all->features.shaderInt64 = all->features.shaderFloat64 = VK_FALSE;
}

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *all) {
    NEXT(vkGetPhysicalDeviceMemoryProperties)(physical, all);
    if (setting("LESSER_FULL_MEMORY")) all->memoryTypes[all->memoryTypeCount++] = all->memoryTypes[0];
}

static void GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *needs) {
    NEXT(vkGetBufferMemoryRequirements)(device, buffer, needs);
    if (setting("LESSER_FULL_MEMORY")) needs->memoryTypeBits = 3;
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info, const VkAllocationCallbacks *host,
                               VkDeviceMemory *memory) {
    VkMemoryAllocateInfo real = *info;
    if (setting("LESSER_FULL_MEMORY") && real.memoryTypeIndex-- == 0) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    if (setting("LESSER_ALLOCATIONS") && allocations == setting("LESSER_ALLOCATIONS")) return VK_ERROR_TOO_MANY_OBJECTS;
    allocations++;
    return NEXT(vkAllocateMemory)(device, &real, host, memory);
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *host) {
    allocations--;
    NEXT(vkFreeMemory)(device, memory, host);
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    blocks += (unsigned long)x * y * z;
    NEXT(vkCmdDispatch)(commands, x, y, z);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *work, VkFence fence) {
    if (setting("LESSER_WATCHDOG") && blocks > setting("LESSER_WATCHDOG")) return VK_ERROR_DEVICE_LOST;
    usleep(blocks * setting("LESSER_MICROSECONDS"));
    blocks = 0;
    return NEXT(vkQueueSubmit)(queue, count, work, fence);
}

#define REPLACE(function) \
    if (strcmp(name, "vk" #function) == 0) return (PFN_vkVoidFunction)function;

PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
    REPLACE(GetDeviceProcAddr)
    OF_DEVICE(REPLACE)
    return next_of_device(device, name);
}

PFN_vkVoidFunction GetInstanceProcAddr(VkInstance instance, const char *name) {
    REPLACE(GetInstanceProcAddr)
    REPLACE(GetDeviceProcAddr)
    REPLACE(CreateInstance)
    OF_INSTANCE(REPLACE)
    return next_of_instance ? next_of_instance(instance, name) : NULL;
}
