#include "support/os/this_process.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "support/os/cgroup.h"

#ifdef __GLIBC__
#include <link.h>
#endif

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

std::filesystem::path own_folder() {
  Dl_info symbol{};
  const char* file = nullptr;
#ifdef __GLIBC__
  // Of a program, dladdr gives only the name that it was called by.
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &symbol, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  if (object != nullptr) file = object->l_name;
#else
  if (dladdr(reinterpret_cast<void*>(&own_folder), &symbol) != 0) file = symbol.dli_fname;
#endif
  std::error_code ignored;
  return std::filesystem::weakly_canonical(
             file != nullptr && *file != '\0' ? file : "/proc/self/exe", ignored)
      .parent_path();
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
