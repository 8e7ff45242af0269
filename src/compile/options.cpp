#include "compile/options.h"

#include "support/text.h"

namespace veritune {

void require_known_target(const std::string& target) {
  if (target == "opencl" || target == "cuda" || target == "vulkan") {
    throw UnsupportedError("the {} target is not built yet; use cpu", target);
  }
  if (target != "cpu") throw InputError("unknown target {}; use cpu", quote(target));
}

}  // namespace veritune
