#pragma once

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
}  // namespace rejection

struct Verdict {
  static constexpr std::string_view passing = "passed";

  std::string outcome = std::string(passing);  ///< or one of the rejections
  std::string detail;

  static Verdict rejected(std::string_view reason, std::string detail) {
    return {std::string(reason), std::move(detail)};
  }
  bool passed() const { return outcome == passing; }

  /// False for what a busy machine can cause.
  bool is_lasting() const {
    return outcome != rejection::timeout && outcome != rejection::too_fast;
  }
};

}  // namespace veritune
