#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "support/on_exit.h"

namespace veritune {

/// Persistent workers for short parallel loops. They spin between the loops of a Series, so an
/// inference wakes them once, and sleep soon after it.
///
/// Each thread starts on its own contiguous share of the tasks, which keeps it on the data it
/// wrote in the loop before, and then steals from the far end of the others'. A loop waits for
/// its tasks, never for a thread, so a worker that gets no processor delays nothing.
///
/// The workers serve one loop at a time. Meanwhile any other caller works through its own tasks,
/// until they are free for the rest. So no caller waits for another, and no thread is added.
class ThreadPool {
 public:
  /// The caller of `run` is one of the `threads`.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  /// While one exists, the next loop is worth waiting for.
  struct Series : OnExit {
    explicit Series(ThreadPool& pool) : OnExit([&pool] { --pool.series_; }) { ++pool.series_; }
  };

  int threads() const { return static_cast<int>(shares_.size()); }

  /// Calls `work(task, thread)` for each task below `count`, which is below 2^32. It allocates
  /// nothing. Each caller is thread 0 of its own loop, and `work` does not throw.
  template <class Work>
  void run(int64_t count, const Work& work) {
    run_erased(count, &work, [](const void* erased, int64_t task, int thread) {
      (*static_cast<const Work*>(erased))(task, thread);
    });
  }

 private:
  using Call = void (*)(const void*, int64_t, int);

  /// The tasks not yet taken, with the first in the low half and the end in the high half.
  struct alignas(64) Share {
    std::atomic<uint64_t> range = 0;
  };

  void run_erased(int64_t count, const void* work, Call call);
  void run_with_workers(int64_t first, int64_t end, const void* work, Call call);
  void drain(int thread);
  void serve(int thread);
  void stop();

  std::vector<Share> shares_;
  // A worker reads these only while it holds a task, which keeps the loop from ending.
  const void* work_ = nullptr;
  Call call_ = nullptr;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> series_ = 0;
  std::vector<std::thread> workers_;
  alignas(64) std::atomic<uint32_t> generation_ = 0;
  std::atomic<int> sleepers_ = 0;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) std::atomic<bool> has_loop_ = false;
};

}  // namespace veritune
