#include "compile/options.h"

#include "support/machine.h"
#include "support/text.h"

namespace veritune {

void require_known_target(const std::string& target) {
  if (target == "cuda" || target == "vulkan") {
    throw UnsupportedError("the {} target is not built yet; use cpu or opencl", target);
  }
  if (target != "cpu" && target != "opencl") {
    throw InputError("unknown target {}; use cpu or opencl", quote(target));
  }
}

void require_valid(const CompileOptions& options) {
  require_known_target(options.target);
  if (options.target == "cpu" && options.device != default_device &&
      options.device != host_machine(1).name) {
    throw InputError(
        "the cpu target has no device {}; for an OpenCL device, ask for the opencl target too",
        quote(options.device));
  }
}

}  // namespace veritune
