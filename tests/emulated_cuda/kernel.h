// What a compiled kernel and the driver know of each other. This is part of every kernel's source,
// and so includes nothing.
#pragma once

namespace emulated_cuda {

/// Each kernel's shared object exports one, as `emulated_kernel`.
struct Kernel {
  const char* name;
  int parameters;
  unsigned most_threads;
  bool has_barrier;
  char* shared_begin;
  char* shared_end;
  void (*run_thread)(void* const* arguments);

  // The driver sets the rest.
  unsigned block;
  unsigned thread;
  void (*wait_at)(int barrier);
};

}  // namespace emulated_cuda
