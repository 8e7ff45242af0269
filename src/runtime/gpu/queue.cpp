#include "runtime/gpu/queue.h"

#include <limits>

#include "support/text.h"

namespace veritune::gpu {

BuildFailure::BuildFailure(std::string_view failure, std::string_view log)
    : DeviceError("{}{}", failure,
                  log.empty() ? "" : "; its log says " + quote(log.substr(0, 400))) {}

uint32_t elements_before(const Location& location) {
  const size_t count = location.offset / location.width;
  if (count > std::numeric_limits<uint32_t>::max() || location.offset % location.width != 0) {
    throw OverLimit("a tensor lies {} bytes into its buffer", location.offset);
  }
  return count;
}

}  // namespace veritune::gpu
