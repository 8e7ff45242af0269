#pragma once

#include <functional>
#include <string>

#include "support/on_exit.h"

namespace veritune {

using WarningHandler = std::function<void(const std::string&)>;

/// Writes to standard error. A full or closed one is no reason to stop the work.
void print_diagnostic(const std::string& text);

/// Reports something that the user should know and that does not stop the work.
void warn(const std::string& message);

/// While it lives, this thread's warnings go to `handler` instead of standard error.
struct WarningScope : OnExit {
  explicit WarningScope(WarningHandler handler);
};

}  // namespace veritune
