#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <optional>
#include <utility>

namespace veritune {

/// Blocks of memory that are kept for the next user of their size. The system would take them
/// back, and clear and map them again.
template <class Block>
class BufferCache {
 public:
  std::optional<Block> take(size_t size) {
    const auto found = std::ranges::find(blocks_, size, &std::pair<size_t, Block>::first);
    if (found == blocks_.end()) return std::nullopt;
    std::optional<Block> block = std::move(found->second);
    bytes_ -= size;
    blocks_.erase(found);
    return block;
  }

  void put(size_t size, Block block) {
    blocks_.emplace_front(size, std::move(block));
    bytes_ += size;
  }

  size_t bytes() const { return bytes_; }

  /// Frees those that have waited longest.
  void keep_at_most(size_t bytes) {
    for (; bytes_ > bytes; blocks_.pop_back()) bytes_ -= blocks_.back().first;
  }

 private:
  std::list<std::pair<size_t, Block>> blocks_;
  size_t bytes_ = 0;
};

}  // namespace veritune
