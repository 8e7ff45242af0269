#include "device/agent/caches.h"

#include <algorithm>

namespace veritune::agent {
namespace {

constexpr size_t line = 64 / sizeof(float);

void touch(std::span<const float> memory) {
  const volatile float* elements = memory.data();
  for (size_t i = 0; i < memory.size(); i += line) static_cast<void>(float{elements[i]});
}

}  // namespace

Caches::Caches(ThreadPool& pool, const Machine& machine) : pool_(pool), ballast_(2 * machine.l2) {
  // Pages that were never written would all be one page of zeros.
  std::ranges::fill(ballast_.bytes(), std::byte{1});
}

void Caches::displace() {
  pool_.run(pool_.threads(), [&](int64_t, int) {
    touch({reinterpret_cast<const float*>(ballast_.data()), ballast_.size() / sizeof(float)});
  });
}

void Caches::warm(std::span<const float> memory) {
  const size_t share = memory.size() / pool_.threads();
  pool_.run(pool_.threads(),
            [&](int64_t task, int) { touch(memory.subspan(task * share, share)); });
}

void Caches::flush(std::span<const float> memory) {
  for (size_t i = 0; i < memory.size(); i += line) {
#if defined(__x86_64__)
    __builtin_ia32_clflush(&memory[i]);
#else
    asm volatile("dc civac, %0" : : "r"(&memory[i]) : "memory");
#endif
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

}  // namespace veritune::agent
