#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "runtime/cpu/thread_pool.h"

namespace veritune::harness {

/// Shares the harness's own work among the threads that would else wait for the next launch.
class ParallelChunks {
 public:
  /// With no pool, the caller works alone.
  explicit ParallelChunks(ThreadPool* pool) : pool_(pool) {}

  /// Calls `work(share, first, count)` for consecutive shares of `items`, which make up `bytes`.
  /// It must not throw.
  template <class Work>
  void divide(size_t items, size_t bytes, const Work& work) const {
    constexpr size_t least_share = size_t{32} << 10;
    const size_t shares = std::min({size(), items, bytes / least_share});
    if (shares <= 1) return work(0, 0, items);
    pool_->run(static_cast<int64_t>(shares), [&](size_t share, int /*thread*/) {
      const size_t first = items * share / shares;
      work(share, first, items * (share + 1) / shares - first);
    });
  }

  /// The same, for `work(first, count)` that has results. Spare ones are as they were constructed.
  template <class Work>
  auto collect(size_t items, size_t bytes, const Work& work) const {
    std::vector<decltype(work(0, 0))> results(size());
    divide(items, bytes,
           [&](size_t share, size_t first, size_t count) { results[share] = work(first, count); });
    return results;
  }

 private:
  size_t size() const { return pool_ != nullptr ? pool_->threads() : 1; }

  ThreadPool* pool_;
};

}  // namespace veritune::harness
