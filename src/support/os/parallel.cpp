#include "support/os/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "support/cancellation.h"
#include "support/log.h"
#include "support/os/this_process.h"

namespace veritune {

void parallel_for(size_t count, const std::function<void(size_t)>& work) {
  constexpr size_t most_threads = 8;  // bounds the memory that the work holds at once
  const size_t threads =
      std::min({count, most_threads, static_cast<size_t>(available_processors())});
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    try {
      for (size_t index = next++; index < count; index = next++) {
        stop_if_cancelled();
        work(index);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<Background> helpers;
  for (size_t i = 1; i < threads; ++i) helpers.emplace_back(drain);
  drain();
  std::ranges::for_each(helpers, &Background::wait);
}

Background::Background(std::function<void()> work)
    : warnings_(std::async(std::launch::async, [work = std::move(work),
                                                flag = CancellationScope::current()] {
        const CancellationScope cancellation(flag);
        std::vector<std::string> warnings;
        const WarningScope scope([&](const std::string& warning) { warnings.push_back(warning); });
        work();
        return warnings;
      })) {}

bool Background::has_ended() const {
  return !warnings_.valid() ||
         warnings_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void Background::wait() {
  if (warnings_.valid()) std::ranges::for_each(warnings_.get(), warn);
}

}  // namespace veritune
