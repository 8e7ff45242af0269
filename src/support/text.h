#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace veritune {

/// In double quotes, with quotes, backslashes and control characters escaped as \xNN.
std::string quote(std::string_view text);

/// "3 nodes", or "1 node".
std::string counted(int64_t count, std::string_view noun);

template <class Range, class Show>
std::string join(const Range& items, std::string_view separator, Show show) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += show(item);
    first = false;
  }
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  return join(items, separator, [](const auto& item) { return fmt::format("{}", item); });
}

}  // namespace veritune
