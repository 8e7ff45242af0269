#include "runtime/harness/caches.h"

#include <algorithm>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace veritune::harness {
namespace {

constexpr size_t line = 64;

void touch(std::span<const std::byte> memory) {
  const volatile std::byte* elements = memory.data();
  for (size_t i = 0; i < memory.size(); i += line) static_cast<void>(std::byte{elements[i]});
}

void evict(const std::byte& address) {
#ifdef __x86_64__
  // Intel's processors wait for each plain flush to end before they begin the next.
  static const bool can_overlap = [] {
    unsigned int unused = 0;
    unsigned int features = 0;
    __get_cpuid_count(7, 0, &unused, &features, &unused, &unused);
    return (features & bit_CLFLUSHOPT) != 0;
  }();
  if (can_overlap) {
    asm volatile("clflushopt %0" : : "m"(address) : "memory");
  } else {
    __builtin_ia32_clflush(&address);
  }
#else
  asm volatile("dc civac, %0" : : "r"(&address) : "memory");
#endif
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
  for (size_t i = 0; i < memory.size(); i += line) evict(memory[i]);
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

}  // namespace veritune::harness
