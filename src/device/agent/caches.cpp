#include "device/agent/caches.h"

#include <algorithm>

namespace veritune::agent {
namespace {

constexpr size_t line = 64;

void touch(std::span<const std::byte> memory) {
  const volatile std::byte* elements = memory.data();
  for (size_t i = 0; i < memory.size(); i += line) static_cast<void>(std::byte{elements[i]});
}

}  // namespace

Caches::Caches(ThreadPool& pool, const Machine& machine) : pool_(pool), ballast_(2 * machine.l2) {
  // Pages that were never written would all be one page of zeros.
  std::ranges::fill(ballast_.bytes(), std::byte{1});
}

void Caches::displace() {
  pool_.run(pool_.threads(), [&](int64_t, int) { touch(ballast_.bytes()); });
}

void Caches::warm(std::span<const std::byte> memory) {
  const size_t share = memory.size() / pool_.threads();
  pool_.run(pool_.threads(),
            [&](int64_t task, int) { touch(memory.subspan(task * share, share)); });
}

void Caches::flush(std::span<const std::byte> memory) {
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
