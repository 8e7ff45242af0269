#pragma once

#include <optional>
#include <string>

#include "graph/kernel/kernel.h"
#include "target/accelerator.h"

namespace veritune {

/// Why the device cannot take the kernel under any schedule, if it cannot.
std::optional<std::string> obstacle_to(const Kernel& kernel, const Accelerator& device);

bool has_type(const OptionalTypes& has, DType dtype);

/// Whether one of the device's buffers holds so many elements.
bool fits_in_a_buffer(int64_t count, DType dtype, const Accelerator& device);

}  // namespace veritune
