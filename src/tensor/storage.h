// The memory behind tensors.
#pragma once

#include <cstddef>
#include <memory>

namespace veritune {

/// Undefined bytes that start on a cache line.
std::shared_ptr<std::byte> allocate_storage(size_t size);

/// While any of these lives, large blocks are kept for the next tensor of their size.
class Recycling {
 public:
  Recycling();
  Recycling(const Recycling&) = delete;
  Recycling& operator=(const Recycling&) = delete;
  ~Recycling();
};

}  // namespace veritune
