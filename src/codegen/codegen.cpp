#include "codegen/codegen.h"

#include <dlfcn.h>

#include "codegen/back_end.h"
#include "support/process.h"
#include "support/text.h"
#include "support/version.h"

namespace veritune::codegen {
namespace {

const BackEnd& load_back_end() {
  const std::string path = companion_file("libveritune-llvm.so");
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  const auto* found =
      static_cast<const BackEnd*>(module != nullptr ? dlsym(module, "veritune_back_end") : nullptr);
  if (found == nullptr) throw DeviceError("cannot load the code generator: {}", dlerror());
  if (found->release != version) {
    throw DeviceError("{} is of release {}, not {}", quote(path), found->release, version);
  }
  return *found;
}

const BackEnd& back_end() {
  static const BackEnd& loaded = load_back_end();
  return loaded;
}

}  // namespace

std::string build_library(const loop::Function& function, Isa isa) {
  return back_end().build_library(function, isa);
}

std::string print_assembly(const loop::Function& function, Isa isa) {
  return back_end().print_assembly(function, isa);
}

}  // namespace veritune::codegen
