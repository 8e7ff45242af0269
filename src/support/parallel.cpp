#include "support/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "support/log.h"
#include "support/process.h"

namespace veritune {

void parallel_for(size_t count, const std::function<void(size_t)>& work) {
  constexpr size_t most_threads = 8;  // bounds the memory that the work holds at once
  const size_t threads =
      std::min({count, most_threads, static_cast<size_t>(available_processors())});
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    try {
      for (size_t index = next++; index < count; index = next++) work(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  const auto help = [&] {
    std::vector<std::string> warnings;
    const WarningScope scope([&](const std::string& warning) { warnings.push_back(warning); });
    drain();
    return warnings;
  };
  std::vector<std::future<std::vector<std::string>>> helpers;
  for (size_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, help));
  drain();
  for (auto& helper : helpers) std::ranges::for_each(helper.get(), warn);
}

}  // namespace veritune
