#pragma once

#include "cli/io/arguments.h"
#include "cli/io/report.h"

namespace veritune::cli {

/// Replaces this process with the Python package, which does the rest of the command.
[[noreturn]] void hand_to_python(const Arguments& arguments, Json request);

}  // namespace veritune::cli
