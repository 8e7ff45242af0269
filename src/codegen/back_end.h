// What the module that is built from llvm/ exports. Merely loading LLVM takes over 30 MB, which a
// process that only runs artifacts is spared.
#pragma once

#include <string_view>

#include "codegen/codegen.h"

namespace veritune::codegen {

struct BackEnd {
  std::string_view release;
  decltype(codegen::build_library)* build_library;
  decltype(codegen::print_assembly)* print_assembly;
  std::optional<Isa> (*look_up_cpu)(Isa baseline, const std::string& cpu);
};

}  // namespace veritune::codegen

extern "C" [[gnu::visibility("default")]] const veritune::codegen::BackEnd veritune_back_end;
