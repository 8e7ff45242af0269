#pragma once

#include "runtime/gpu/cuda/devices.h"
#include "runtime/gpu/queue.h"

namespace veritune::cuda {

/// A stream in the device's primary context, which other libraries in the process share. Several
/// dispatches are recorded as a graph. A kernel's fault spoils the context until the process ends.
std::unique_ptr<gpu::Queue> open_queue(const Device& device, gpu::Profiling profiling);

}  // namespace veritune::cuda
