#pragma once

#include <string_view>

namespace veritune {

/// The release. Records are keyed by it, and the build reads it from this line.
inline constexpr std::string_view version = "0.1.0";

/// Rises when right code has to do more, or the check looks for more. Stored verdicts, probes,
/// answers and plans are keyed by it. Tuned schedules are not, since they are checked again.
inline constexpr int contract_version = 1;

}  // namespace veritune
