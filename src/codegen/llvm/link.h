#pragma once

#include <string>

namespace veritune::codegen {

/// Links one ELF object into a shared library with LLD, in this process. An undefined symbol,
/// such as a call that LLVM slipped in, is an error.
std::string link_library(const std::string& object);

}  // namespace veritune::codegen
