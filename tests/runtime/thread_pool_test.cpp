#include "runtime/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <latch>
#include <numeric>
#include <optional>

namespace veritune {
namespace {

TEST(ThreadPool, RunsEachTaskOnceAndPublishesItsWrites) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    std::vector<int> counts(37);
    std::vector<int> expected(counts.size());
    std::vector<int64_t> by_thread(threads);
    for (int round = 0; round < 3000; ++round) {
      const int tasks = round % 38;
      // Nothing here is atomic, so ThreadSanitizer sees any missing ordering.
      pool.run(tasks, [&](int64_t task, int thread) {
        ++counts[task];
        ++by_thread[thread];
      });
      for (int task = 0; task < tasks; ++task) ++expected[task];
      ASSERT_EQ(counts, expected);
    }
    EXPECT_EQ(std::reduce(by_thread.begin(), by_thread.end()),
              std::reduce(counts.begin(), counts.end()));
  }
}

TEST(ThreadPool, WakesEveryWorkerThatHasGoneToSleepInASeriesOrOutside) {
  ThreadPool pool(3);
  for (int round = 0; round < 10; ++round) {
    std::optional<ThreadPool::Series> series;
    if (round % 2 == 1) series.emplace(pool);
    std::this_thread::sleep_for(std::chrono::milliseconds(round));
    std::latch everyone(3);
    std::vector<int> seen(3);
    pool.run(3, [&](int64_t, int thread) {
      ++seen[thread];
      everyone.arrive_and_wait();
    });
    EXPECT_EQ(seen, std::vector(3, 1));
  }
}

TEST(ThreadPool, OthersTakeOverTheShareOfAStalledThread) {
  ThreadPool pool(2);
  constexpr int tasks = 20;
  std::latch rest(tasks - 1);
  std::atomic<int> stalled = -1;
  std::vector<int> by_thread(2);
  pool.run(tasks, [&](int64_t, int thread) {
    ++by_thread[thread];
    int nobody = -1;
    stalled.compare_exchange_strong(nobody, thread) ? rest.wait() : rest.count_down();
  });
  EXPECT_EQ(by_thread[stalled], 1);
  EXPECT_EQ(by_thread[1 - stalled], tasks - 1);
}

}  // namespace
}  // namespace veritune
