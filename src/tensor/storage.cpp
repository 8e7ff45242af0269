#include "tensor/storage.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <new>

namespace veritune {
namespace {

constexpr size_t least_recycled = size_t{128} << 10;
constexpr size_t most_kept = size_t{48} << 20;

class Bin {
 public:
  void open() { ++users_; }

  void close() {
    const std::scoped_lock lock(mutex_);
    if (--users_ == 0) keep_at_most(0);
  }

  void* take(size_t size) {
    if (recycles(size)) {
      const std::scoped_lock lock(mutex_);
      if (const auto found = std::ranges::find(blocks_, size, &Block::size);
          found != blocks_.end()) {
        void* start = found->start;
        kept_ -= size;
        blocks_.erase(found);
        return start;
      }
    }
    return ::operator new(size);
  }

  void give_back(void* start, size_t size) {
    if (!recycles(size)) return ::operator delete(start);
    const std::scoped_lock lock(mutex_);
    blocks_.push_front({start, size});
    kept_ += size;
    keep_at_most(users_ > 0 ? most_kept : 0);
  }

 private:
  struct Block {
    void* start;
    size_t size;
  };

  bool recycles(size_t size) const {
    return size >= least_recycled && size <= most_kept / 2 && users_ > 0;
  }

  void keep_at_most(size_t bytes) {
    for (; kept_ > bytes; blocks_.pop_back()) {
      kept_ -= blocks_.back().size;
      ::operator delete(blocks_.back().start);
    }
  }

  std::atomic<int> users_ = 0;
  std::mutex mutex_;
  std::list<Block> blocks_;  ///< the most recent first
  size_t kept_ = 0;
};

/// Never destroyed, since a tensor may outlive the other static objects.
Bin& bin() {
  static Bin* const only = new Bin;
  return *only;
}

}  // namespace

std::shared_ptr<std::byte> allocate_storage(size_t size) {
  // Over-allocating costs less than an aligned allocation, which fragments glibc's heap.
  constexpr size_t cache_line = 64;
  size_t room = size + cache_line;
  void* start = bin().take(room);
  const std::shared_ptr<void> block(start, [room](void* memory) { bin().give_back(memory, room); });
  return {block, static_cast<std::byte*>(std::align(cache_line, size, start, room))};
}

Recycling::Recycling() {
  bin().open();
}

Recycling::~Recycling() {
  bin().close();
}

}  // namespace veritune
