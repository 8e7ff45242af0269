#pragma once

#include <string>

#include "target/platform.h"

namespace veritune::codegen {

/// Links one object into a shared library with LLD, in this process. An undefined symbol,
/// such as a call that LLVM slipped in, is an error.
std::string link_library(const std::string& object, const Platform& platform);

}  // namespace veritune::codegen
