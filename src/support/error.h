#pragma once

#include <fmt/core.h>

#include <source_location>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace veritune {

/// The base of everything Veritune throws. The subclass says whose fault it is.
class Error : public std::runtime_error {
 public:
  template <class... Arguments>
  explicit Error(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

/// The caller's mistake: a bad file, name, shape or option.
class InputError : public Error {
  using Error::Error;
};

/// A valid model that needs something Veritune does not have yet.
class UnsupportedError : public Error {
  using Error::Error;
};

/// The device, or the agent that drives it, failed.
class DeviceError : public Error {
  using Error::Error;
};

/// Compiled code gave a wrong result, and nothing could, or was allowed to, replace it.
class CheckError : public Error {
  using Error::Error;
};

/// A bug in Veritune.
class InternalError : public Error {
  using Error::Error;
};

/// States an invariant. It is checked in every build.
inline void ensure(bool holds, std::string_view invariant,
                   std::source_location where = std::source_location::current()) {
  if (!holds) {
    throw InternalError("internal error at {}:{}: expected that {}", where.file_name(),
                        where.line(), invariant);
  }
}

}  // namespace veritune
