#pragma once

#include <vector>

#include "runtime/gpu/vulkan/api.h"
#include "target/accelerator.h"

namespace veritune::vulkan {

struct Device {
  VkPhysicalDevice id;
  Accelerator description;
  std::vector<const char*> extensions;  ///< those of use that it has
  uint32_t queue_family = 0;
  uint32_t timestamp_bits = 0;
  double tick = 0;  ///< in seconds
  int64_t most_allocations = 0;
};

/// The features that make up the optional types, chained as Vulkan takes them.
class Features {
 public:
  /// Structures that the device does not know are left out.
  explicit Features(const Device& device);
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;
  ~Features() = default;

  VkPhysicalDeviceFeatures2* chain() { return &core_; }
  OptionalTypes types() const;
  void ask_for(const OptionalTypes& types);

 private:
  VkPhysicalDeviceFeatures2 core_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDevice16BitStorageFeatures shorts_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES};
  VkPhysicalDevice8BitStorageFeatures bytes_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES};
  VkPhysicalDeviceShaderFloat16Int8Features arithmetic_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES};
};

/// None if Vulkan is not installed. One that cannot be told to round float32 to nearest, and to
/// keep NaN and infinities, costs a warning.
std::vector<Device> list_devices();

}  // namespace veritune::vulkan
