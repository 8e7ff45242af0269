#include "runtime/loaded_kernel.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <atomic>

#include "support/files.h"

namespace veritune {
namespace {

/// dlopen returns a loaded library again if it is given the same path, and descriptor numbers are
/// reused. Keeping a descriptor open per kernel would soon reach the process's limit, so each path
/// instead spells a new number in binary, with steps that lead nowhere.
std::string unique_path_to(const Descriptor& file) {
  static std::atomic<uint64_t> loads = 0;
  std::string path = "/proc/self/fd/";
  for (uint64_t bits = ++loads; bits != 0; bits /= 2) path += bits % 2 == 1 ? "./" : "/";
  return path + std::to_string(file.number());
}

void require_no_error(int32_t error) {
  if (error != 0) throw DeviceError("a kernel reported error {}", error);
}

}  // namespace

LoadedKernel::LoadedKernel(const format::CodeT& code) : tasks_(code.tasks) {
  const Descriptor file(memfd_create("veritune-kernel", MFD_CLOEXEC));
  if (!file || !write_all(file.number(), as_bytes(code.library))) {
    throw DeviceError("cannot stage a kernel in memory: {}", last_system_error());
  }
  void* library = dlopen(unique_path_to(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw DeviceError("cannot load a kernel: {}", dlerror());
  library_ = {library, dlclose};
  function_ = reinterpret_cast<veritune_kernel_function>(dlsym(library, VERITUNE_KERNEL_SYMBOL));
  if (function_ == nullptr) throw DeviceError("a kernel has no entry point");
}

void LoadedKernel::launch(ThreadPool& pool, void* const* buffers,
                          std::span<void* const> scratch) const {
  int32_t error = 0;
  pool.run(tasks_,
           [&](int64_t task, int thread) { function_(buffers, scratch[thread], task, &error); });
  require_no_error(error);
}

void LoadedKernel::launch_backwards(void* const* buffers, void* scratch) const {
  int32_t error = 0;
  for (int64_t task = tasks_; task-- > 0;) function_(buffers, scratch, task, &error);
  require_no_error(error);
}

}  // namespace veritune
