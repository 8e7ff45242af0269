#include "support/this_process.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "support/cgroup.h"

namespace veritune {

uint64_t fork_count() {
  static std::atomic<uint64_t> count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

int available_processors() {
  double count = std::thread::hardware_concurrency();
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    count = CPU_COUNT(&allowed);
  }
#endif
  // Threads beyond the quota would all be stopped for a part of each period.
  static const std::optional<double> quota = processor_quota();
  return std::max(1, static_cast<int>(std::min(count, quota.value_or(count))));
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::filesystem::path user_folder(const char* variable, const char* in_home) {
  const std::filesystem::path named = environment_variable(variable);
  const std::filesystem::path home = environment_variable("HOME");
  return (named.is_absolute() ? named : (home.empty() ? "/" : home) / in_home) / "veritune";
}

}  // namespace veritune
