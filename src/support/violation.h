#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "support/error.h"

namespace veritune {

/// Throws the error of a graph's requirement, unless the violation is 0. The lowest int64 stands
/// for a violating 0, and the violation takes the place of "{}" in the message.
inline void require_no_violation(int64_t violation, const std::string& origin,
                                 std::string message) {
  if (violation == 0) return;
  if (const size_t gap = message.find("{}"); gap != std::string::npos) {
    message.replace(
        gap, 2, std::to_string(violation == std::numeric_limits<int64_t>::min() ? 0 : violation));
  }
  throw InputError("{}{}{}", origin, origin.empty() ? "" : ": ", message);
}

}  // namespace veritune
