#pragma once

#include <string>

#include "loop/loop.h"

namespace veritune::codegen {

/// OpenCL C 1.2 for the kernel `veritune_kernel`. It takes a buffer and an offset in elements (a
/// uint) for each argument, and then for the result. A task is a work-group of one dimension.
std::string print_opencl(const loop::Function& function);

}  // namespace veritune::codegen
