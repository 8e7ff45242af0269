// The memory behind tensors.
#pragma once

#include <cstddef>
#include <memory>

#include "support/on_exit.h"

namespace veritune {

/// Undefined bytes that start on a cache line.
std::shared_ptr<std::byte> allocate_storage(size_t size);

/// While any of these lives, large blocks are kept for the next tensor of their size.
struct Recycling : OnExit {
  Recycling();
};

/// A few bytes of a model can ask for a constant of any size.
inline constexpr size_t max_constant_bytes = 1'400'000'000;

/// While it lives, tensors of more than that in all are an UnsupportedError on this thread.
struct ConstantLimit : OnExit {
  ConstantLimit();
};

}  // namespace veritune
