#pragma once

#include <string_view>

namespace veritune {

/// The release. Records are keyed by it, and the build reads it from this line.
inline constexpr std::string_view version = "0.1.0";

}  // namespace veritune
