#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

#include "support/os/this_process.h"

namespace veritune {

/// Objects that one thread uses at a time, and that cost too much to make for each use. It keeps
/// one for each processor, or four, so a burst of callers does not hold its memory for ever. It
/// allocates nothing and takes no lock, so a fork may come at any moment.
template <class Object>
class ObjectPool {
  struct GiveBack {
    ObjectPool* pool = nullptr;
    void operator()(Object* object) const { pool->put(std::unique_ptr<Object>(object)); }
  };

 public:
  /// It returns the object to its pool, which outlives it.
  using Lease = std::unique_ptr<Object, GiveBack>;

  ObjectPool() : idle_(std::max(4, available_processors())) {}
  ObjectPool(const ObjectPool&) = delete;
  ObjectPool& operator=(const ObjectPool&) = delete;
  ~ObjectPool() {
    for (const std::atomic<Object*>& slot : idle_) delete slot.load();
  }

  /// An idle object, or else the `std::unique_ptr` that `make` returns, which may be null.
  template <class Make>
  Lease take(const Make& make) {
    for (std::atomic<Object*>& slot : idle_) {
      if (Object* object = slot.exchange(nullptr)) return Lease(object, {this});
    }
    return Lease(make().release(), {this});
  }

  void put(std::unique_ptr<Object> object) {
    Object* held = object.release();
    for (std::atomic<Object*>& slot : idle_) {
      if (Object* none = nullptr; slot.compare_exchange_strong(none, held)) return;
    }
    delete held;
  }

 private:
  std::vector<std::atomic<Object*>> idle_;
};

}  // namespace veritune
