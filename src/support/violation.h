#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "support/error.h"

namespace veritune {

/// Throws the error of a graph's requirement, unless the offence is 0. The lowest int64 stands for
/// an offending 0, and the offence takes the place of "{}" in the message.
inline void require_no_offence(int64_t offence, const std::string& origin, std::string message) {
  if (offence == 0) return;
  if (const size_t gap = message.find("{}"); gap != std::string::npos) {
    message.replace(gap, 2,
                    std::to_string(offence == std::numeric_limits<int64_t>::min() ? 0 : offence));
  }
  throw InputError("{}{}{}", origin, origin.empty() ? "" : ": ", message);
}

}  // namespace veritune
