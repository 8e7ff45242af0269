#pragma once

#include <atomic>
#include <vector>

#include "runtime/cpu/thread_pool.h"
#include "support/os/object_pool.h"
#include "support/os/pages.h"

namespace veritune {

/// The threads, and the memory that runs write to. The variants of a model share one. Runs that
/// overlap share the threads, and each has memory of its own.
class Workspace {
 public:
  struct Memory {
    Pages arena;
    std::vector<Pages> scratch_pages;
    std::vector<void*> scratch;  ///< for each thread
    std::vector<void*> buffers;
  };

  /// 0 threads means one for each available processor. They start with the first run.
  explicit Workspace(int threads);
  ~Workspace();

  int threads() const { return threads_; }
  ThreadPool& pool();

  /// With at least that many bytes, which hold anything.
  ObjectPool<Memory>::Lease memory(int64_t arena_size, int64_t scratch_size);

 private:
  /// The child of a fork has none of its parent's threads, so it abandons them and starts its own.
  struct Workers {
    explicit Workers(int threads) : pool(threads) {}

    ThreadPool pool;
    uint64_t forks = fork_count();
  };

  int threads_;
  std::atomic<Workers*> workers_ = nullptr;
  ObjectPool<Memory> memories_;
};

}  // namespace veritune
