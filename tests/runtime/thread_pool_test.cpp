#include "runtime/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <latch>
#include <numeric>
#include <optional>

#include "support/os/object_pool.h"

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

TEST(ThreadPool, SeveralCallersEachGetTheirOwnTasksDone) {
  ThreadPool pool(3);
  const auto call = [&] {
    const ThreadPool::Series series(pool);
    std::vector<int> counts(19);
    std::vector<int> by_thread(pool.threads());
    for (int round = 1; round <= 2000; ++round) {
      pool.run(std::ssize(counts), [&](int64_t task, int thread) {
        ++counts[task];
        ++by_thread[thread];
      });
      ASSERT_EQ(counts, std::vector(counts.size(), round));
    }
    EXPECT_EQ(std::reduce(by_thread.begin(), by_thread.end()), 19 * 2000);
  };
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) callers.emplace_back(call);
}

TEST(ThreadPool, ACallerWorksAloneWhileTheWorkersAreTakenAndGetsThemForTheRest) {
  ThreadPool pool(2);
  std::latch taken(2);
  std::latch release(1);
  std::thread other([&] {
    pool.run(2, [&](int64_t, int) {
      taken.count_down();
      release.wait();
    });
  });
  taken.wait();
  std::vector<int> threads(5, -1);
  std::latch both(2);
  pool.run(5, [&](int64_t task, int thread) {
    threads[task] = thread;
    if (task == 2) {
      release.count_down();
      other.join();
    }
    if (task > 2) both.arrive_and_wait();
  });
  EXPECT_EQ(threads, (std::vector{0, 0, 0, 0, 1}));
}

struct Tallied {
  explicit Tallied(std::atomic<int>& tally) : alive(tally) { ++alive; }
  Tallied(const Tallied&) = delete;
  Tallied& operator=(const Tallied&) = delete;
  ~Tallied() { --alive; }

  std::atomic<int>& alive;
  int user = 0;
};

TEST(ObjectPool, ALoneCallerGetsOneObjectAndABurstLeavesFew) {
  std::atomic<int> alive = 0;
  const auto make = [&] { return std::make_unique<Tallied>(alive); };
  {
    ObjectPool<Tallied> pool;
    for (int use = 0; use < 10; ++use) EXPECT_EQ(pool.take(make)->user++, use);
    std::vector<ObjectPool<Tallied>::Lease> burst(5000);
    for (auto& lease : burst) lease = pool.take(make);
    EXPECT_EQ(alive, 5000);
    burst.clear();
    EXPECT_EQ(alive, std::max(4, available_processors()));
  }
  EXPECT_EQ(alive, 0);
}

TEST(ObjectPool, LendsEachObjectToOneThreadAtATime) {
  std::atomic<int> alive = 0;
  ObjectPool<Tallied> pool;
  std::vector<std::jthread> users;
  for (int user = 0; user < 8; ++user) {
    users.emplace_back([&, user] {
      for (int use = 0; use < 500; ++use) {
        const auto lease = pool.take([&] { return std::make_unique<Tallied>(alive); });
        lease->user = user;
        std::this_thread::yield();
        ASSERT_EQ(lease->user, user);
      }
    });
  }
}

}  // namespace
}  // namespace veritune
