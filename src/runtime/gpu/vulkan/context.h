// A logical device, and the objects that live in it.
#pragma once

#include <memory>
#include <mutex>

#include "runtime/gpu/vulkan/devices.h"

namespace veritune::vulkan {

/// Veritune runs on 64-bit systems only, where each of Vulkan's handles is a pointer.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

enum class Residence : uint8_t { device, host };

struct Memory {
  Owned<VkDeviceMemory> allocation;
  Owned<VkBuffer> buffer;
  std::shared_ptr<void> tally;
  std::byte* mapped = nullptr;  ///< if it resides on the host
};

class Context {
 public:
  explicit Context(Device device);

  const Device& device() const { return device_; }
  VkDevice handle() const { return handle_.get(); }

  /// The object keeps the logical device alive.
  template <class Info, class Handle>
  Owned<Handle> create(std::string_view call,
                       VkResult (*make)(VkDevice, const Info*, const VkAllocationCallbacks*,
                                        Handle*),
                       void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                       const std::type_identity_t<Info>& info) const {
    Handle object = VK_NULL_HANDLE;
    check(make(handle(), &info, nullptr, &object), call);
    return own(object, destroy);
  }

  template <class Handle>
  Owned<Handle> own(Handle object,
                    void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*)) const {
    return {object, [destroy, device = handle_](Handle held) {
              if (library().is_usable()) destroy(device.get(), held, nullptr);
            }};
  }

  Memory allocate(size_t bytes, Residence residence);

  /// To the device's one queue, from any thread.
  VkResult submit(VkCommandBuffer commands, VkFence done);

 private:
  uint32_t memory_type(uint32_t allowed, Residence residence) const;

  Device device_;
  Owned<VkDevice> handle_;
  VkQueue queue_ = VK_NULL_HANDLE;
  std::mutex queue_mutex_;
  std::shared_ptr<bool> tally_ = std::make_shared<bool>();  ///< each allocation holds a copy
};

}  // namespace veritune::vulkan
