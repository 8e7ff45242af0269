#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace veritune {

/// Why code is rejected. These names are stored in records and printed in reports.
namespace rejection {
inline constexpr std::string_view wrong_output = "wrong-output";
inline constexpr std::string_view stray_write = "stray-write";
inline constexpr std::string_view input_modified = "input-modified";
inline constexpr std::string_view too_fast = "too-fast";
inline constexpr std::string_view crash = "crash";
inline constexpr std::string_view timeout = "timeout";
inline constexpr std::string_view build_failed = "build-failed";
inline constexpr std::string_view launch_failed = "launch-failed";
inline constexpr std::string_view over_limit = "over-limit";
}  // namespace rejection

struct KernelVerdict {
  static constexpr std::string_view passing = "passed";

  std::string outcome = std::string(passing);  ///< or one of the rejections
  std::string detail;
  /// Where the fault was first seen. The records do not keep these.
  int64_t probe = 0;
  int64_t element = 0;

  static KernelVerdict rejected(std::string_view reason, std::string detail) {
    return {std::string(reason), std::move(detail)};
  }
  bool passed() const { return outcome == passing; }

  /// Whether some compiler is at fault: a driver's, or ours.
  bool is_miscompile() const {
    return !passed() && is_lasting() && outcome != rejection::over_limit;
  }
  /// False for what a busy machine can cause.
  bool is_lasting() const {
    return outcome != rejection::timeout && outcome != rejection::too_fast;
  }
};

}  // namespace veritune
