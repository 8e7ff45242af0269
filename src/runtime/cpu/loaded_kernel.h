#pragma once

#include <memory>
#include <span>

#include "runtime/cpu/thread_pool.h"
#include "runtime/format/format.h"
#include "runtime/format/kernel_abi.h"

namespace veritune {

/// A kernel's code, mapped into this process.
class LoadedKernel {
 public:
  explicit LoadedKernel(const format::CodeT& code);

  /// Runs every task, with one scratch buffer for each of the pool's threads. Throws DeviceError
  /// if a task reports an error, and Cancelled between tasks.
  void launch(ThreadPool& pool, void* const* buffers, std::span<void* const> scratch) const;

  /// The same on this thread alone, from the last task to the first.
  void launch_backwards(void* const* buffers, void* scratch) const;

 private:
  std::shared_ptr<void> library_;
  veritune_kernel_function function_ = nullptr;
  int64_t tasks_;
};

}  // namespace veritune
