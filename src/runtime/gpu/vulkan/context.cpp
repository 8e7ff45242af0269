#include "runtime/gpu/vulkan/context.h"

#include <array>

#include "support/arithmetic.h"
#include "support/text.h"

namespace veritune::vulkan {

Context::Context(Device device) : device_(std::move(device)) {
  Features features(device_);
  features.ask_for(device_.description.has);
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = device_.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo wanted{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = features.chain(),
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<uint32_t>(device_.extensions.size()),
      .ppEnabledExtensionNames = device_.extensions.data()};
  VkDevice made = VK_NULL_HANDLE;
  check(api().vkCreateDevice(device_.id, &wanted, nullptr, &made), "vkCreateDevice");
  handle_ = {made, [](VkDevice held) {
               if (library().is_usable()) api().vkDestroyDevice(held, nullptr);
             }};
  api().vkGetDeviceQueue(made, device_.queue_family, 0, &queue_);
}

VkResult Context::submit(VkCommandBuffer commands, VkFence done) {
  const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands};
  const std::scoped_lock lock(queue_mutex_);
  return api().vkQueueSubmit(queue_, 1, &work, done);
}

uint32_t Context::memory_type(uint32_t allowed, Residence residence) const {
  VkPhysicalDeviceMemoryProperties memory{};
  api().vkGetPhysicalDeviceMemoryProperties(device_.id, &memory);
  // Any buffer may have the second of each pair. Reading what the host does not cache is slow.
  constexpr VkFlags visible =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  constexpr VkFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  for (const VkFlags wanted :
       residence == Residence::host
           ? std::array{visible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, visible}
           : std::array{local, local}) {
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      if ((allowed >> type & 1) != 0 &&
          (memory.memoryTypes[type].propertyFlags & wanted) == wanted) {
        return type;
      }
    }
  }
  throw DeviceError("{} has no memory for a buffer", quote(device_.description.name));
}

Memory Context::allocate(size_t bytes, Residence residence) {
  const Accelerator& limits = device_.description;
  const int64_t size = round_up(static_cast<int64_t>(bytes), 4);
  if (size > limits.largest_allocation || tally_.use_count() > device_.most_allocations) {
    throw DeviceError("cannot allocate {} bytes on {}: it takes {} buffers of up to {}", bytes,
                      quote(limits.name), device_.most_allocations, limits.largest_allocation);
  }
  Memory memory{.tally = tally_};
  memory.buffer =
      create("vkCreateBuffer", api().vkCreateBuffer, api().vkDestroyBuffer,
             {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
              .size = static_cast<VkDeviceSize>(size),
              .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                       VK_BUFFER_USAGE_TRANSFER_DST_BIT});
  VkMemoryRequirements needs{};
  api().vkGetBufferMemoryRequirements(handle(), memory.buffer.get(), &needs);
  memory.allocation = create(fmt::format("allocating {} bytes on {}", bytes, quote(limits.name)),
                             api().vkAllocateMemory, api().vkFreeMemory,
                             {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                              .allocationSize = needs.size,
                              .memoryTypeIndex = memory_type(needs.memoryTypeBits, residence)});
  check(api().vkBindBufferMemory(handle(), memory.buffer.get(), memory.allocation.get(), 0),
        "vkBindBufferMemory");
  if (residence == Residence::host) {
    void* mapped = nullptr;
    check(api().vkMapMemory(handle(), memory.allocation.get(), 0, VK_WHOLE_SIZE, 0, &mapped),
          "vkMapMemory");
    memory.mapped = static_cast<std::byte*>(mapped);
  }
  return memory;
}

}  // namespace veritune::vulkan
