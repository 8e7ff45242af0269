#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "runtime/thread_pool.h"
#include "support/pages.h"

namespace veritune {

/// The threads, and the memory that a run writes to. The variants of a model share one, and take
/// turns. The child of a fork has none of its parent's threads, and may find the mutex held by
/// one, so it abandons what there is and starts afresh.
class Workspace {
 public:
  struct State {
    explicit State(int threads);

    /// In words of 4 bytes. The mutex must be held.
    void reserve(int64_t arena_words, int64_t scratch_words);

    ThreadPool pool;
    uint64_t forks;
    std::mutex mutex;
    Pages arena;
    std::vector<Pages> scratch_pages;
    std::vector<void*> scratch;
    std::vector<void*> buffers;
  };

  /// 0 threads means one for each available processor. They start with the first run.
  explicit Workspace(int threads);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  int threads() const { return threads_; }
  State& state();

 private:
  int threads_;
  std::atomic<State*> state_ = nullptr;
};

}  // namespace veritune
