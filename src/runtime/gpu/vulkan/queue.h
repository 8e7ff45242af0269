#pragma once

#include "runtime/gpu/vulkan/devices.h"

namespace veritune::vulkan {

/// A recording is one command buffer. The queue waits for whatever it submits, so no object is ever
/// destroyed while the device uses it.
std::unique_ptr<gpu::Queue> open_queue(const Device& device, gpu::Profiling profiling);

}  // namespace veritune::vulkan
