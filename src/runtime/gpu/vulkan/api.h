// The Vulkan loader and the one instance, both opened on first use.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string_view>

#include "runtime/gpu/library.h"
#include "runtime/gpu/queue.h"

namespace veritune::vulkan {

// clang-format off
#define VERITUNE_VULKAN_FUNCTIONS(X)                                                               \
  X(vkAllocateCommandBuffers) X(vkAllocateDescriptorSets) X(vkAllocateMemory)                      \
  X(vkBeginCommandBuffer) X(vkBindBufferMemory) X(vkCmdBindDescriptorSets) X(vkCmdBindPipeline)    \
  X(vkCmdCopyBuffer) X(vkCmdDispatch) X(vkCmdPipelineBarrier) X(vkCmdPushConstants)                \
  X(vkCmdResetQueryPool) X(vkCmdWriteTimestamp) X(vkCreateBuffer) X(vkCreateCommandPool)           \
  X(vkCreateComputePipelines) X(vkCreateDescriptorPool) X(vkCreateDescriptorSetLayout)             \
  X(vkCreateDevice) X(vkCreateFence) X(vkCreatePipelineLayout) X(vkCreateQueryPool)                \
  X(vkCreateShaderModule) X(vkDestroyBuffer) X(vkDestroyCommandPool) X(vkDestroyDescriptorPool)    \
  X(vkDestroyDescriptorSetLayout) X(vkDestroyDevice) X(vkDestroyFence) X(vkDestroyPipeline)        \
  X(vkDestroyPipelineLayout) X(vkDestroyQueryPool) X(vkDestroyShaderModule) X(vkEndCommandBuffer)  \
  X(vkEnumerateDeviceExtensionProperties) X(vkEnumeratePhysicalDevices) X(vkFreeCommandBuffers)    \
  X(vkFreeMemory) X(vkGetBufferMemoryRequirements) X(vkGetDeviceQueue)                             \
  X(vkGetPhysicalDeviceFeatures2) X(vkGetPhysicalDeviceMemoryProperties)                           \
  X(vkGetPhysicalDeviceProperties) X(vkGetPhysicalDeviceProperties2)                               \
  X(vkGetPhysicalDeviceQueueFamilyProperties) X(vkGetQueryPoolResults) X(vkMapMemory)              \
  X(vkQueueSubmit) X(vkResetFences) X(vkUpdateDescriptorSets) X(vkWaitForFences)
// clang-format on

struct Functions {
  VkInstance instance = VK_NULL_HANDLE;  ///< null, as all the rest, if the loader has no driver
#define VERITUNE_MEMBER(name) PFN_##name name = nullptr;
  VERITUNE_VULKAN_FUNCTIONS(VERITUNE_MEMBER)
#undef VERITUNE_MEMBER
};

const gpu::Library& library();
/// Throws DeviceError unless the library is usable.
const Functions& api();

gpu::Failure failure_of(VkResult status, std::string_view call);

inline void check(VkResult status, std::string_view call) {
  if (status != VK_SUCCESS) throw failure_of(status, call);
}

}  // namespace veritune::vulkan
