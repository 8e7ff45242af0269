#pragma once

#include <span>

#include "runtime/cpu/thread_pool.h"
#include "support/os/pages.h"
#include "target/machine.h"

namespace veritune::harness {

/// Puts the caches as a kernel finds them in a whole model. Timed back to back instead, it would
/// find its weights and its result in the nearest cache, and the wrong schedules would win.
class Caches {
 public:
  Caches(ThreadPool& pool, const Machine& machine);

  /// Fills each core's own caches with other data.
  void displace();

  /// Reads each thread's share, as if that thread had just written it.
  void warm(std::span<const std::byte> memory);

  /// Removes memory from every level.
  static void flush(std::span<const std::byte> memory);

 private:
  ThreadPool& pool_;
  Pages ballast_;
};

}  // namespace veritune::harness
