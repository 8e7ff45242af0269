#include "runtime/cpu/thread_pool.h"

#ifdef __linux__
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <climits>
#include <optional>
#include <system_error>

#include "support/clock.h"
#include "support/default_floats.h"
#include "support/error.h"

namespace veritune {
namespace {

/// Within a series, beyond this a wake-up costs nothing to speak of. After one, it is just enough
/// for a caller that starts the next at once.
constexpr double spin_seconds_in_series = 5e-3;
constexpr double spin_seconds = 1e-4;

constexpr uint64_t one_at_end = uint64_t{1} << 32;

/// Spins for a few microseconds. False if `done` has not come true by then.
template <class Done>
bool spin(Done done) {
  for (int i = 0; i < 512; ++i) {
    if (done()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("yield");
#endif
  }
  // Whoever is awaited may be waiting for this processor.
  std::this_thread::yield();
  return false;
}

// std::atomic::wait shares a table between all atomics, which a fork can leave inconsistent.
void sleep_while_equal(std::atomic<uint32_t>& word, uint32_t value) {
#ifdef __linux__
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
#else
  word.wait(value);
#endif
}

void wake_all(std::atomic<uint32_t>& word) {
#ifdef __linux__
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
#else
  word.notify_all();
#endif
}

std::optional<int64_t> take(std::atomic<uint64_t>& share, bool from_front) {
  uint64_t range = share.load(std::memory_order_relaxed);
  while (range % one_at_end < range / one_at_end) {
    if (share.compare_exchange_weak(range, from_front ? range + 1 : range - one_at_end,
                                    std::memory_order_acquire, std::memory_order_relaxed)) {
      return from_front ? range % one_at_end : range / one_at_end - 1;
    }
  }
  return std::nullopt;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    throw DeviceError("cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  stopping_ = true;
  ++generation_;
  wake_all(generation_);
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run_erased(int64_t count, const void* work, Call call) {
  for (int64_t task = 0; task < count; ++task) {
    if (task + 1 < count && !workers_.empty() && !has_loop_.load(std::memory_order_relaxed) &&
        !has_loop_.exchange(true, std::memory_order_acquire)) {
      run_with_workers(task, count, work, call);
      has_loop_.store(false, std::memory_order_release);
      return;
    }
    call(work, task, 0);
  }
}

void ThreadPool::run_with_workers(int64_t first, int64_t end, const void* work, Call call) {
  const int64_t count = end - first;
  work_ = work;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  for (int thread = 0; thread < threads(); ++thread) {
    const auto start_of = [&](int share) -> uint64_t {
      return first + (count * share + threads() - 1) / threads();
    };
    shares_[thread].range.store(start_of(thread) + start_of(thread + 1) * one_at_end,
                                std::memory_order_release);
  }
  ++generation_;
  if (sleepers_ > 0) wake_all(generation_);
  drain(0);
  while (!spin([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::drain(int thread) {
  int64_t finished = 0;
  for (int distance = 0; distance < threads(); ++distance) {
    Share& share = shares_[(thread + distance) % threads()];
    while (const std::optional<int64_t> task = take(share.range, distance == 0)) {
      call_(work_, *task, thread);
      ++finished;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::serve(int thread) {
  const DefaultFloats floats;
  for (uint32_t seen = 0;;) {
    const Stopwatch idle;
    while (!spin([&] { return generation_ != seen; })) {
      if (idle.seconds() < (series_ > 0 ? spin_seconds_in_series : spin_seconds)) continue;
      ++sleepers_;
      sleep_while_equal(generation_, seen);
      --sleepers_;
    }
    seen = generation_;
    if (stopping_) return;
    drain(thread);
  }
}

}  // namespace veritune
