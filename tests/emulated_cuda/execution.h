#pragma once

#include "api.h"
#include "kernel.h"

namespace emulated_cuda {

/// Runs the blocks one after another, and returns a fault as an error. One call at a time.
CUresult execute(Kernel& kernel, unsigned blocks, unsigned threads, void* const* arguments);

}  // namespace emulated_cuda
