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

std::string build_library(const loop::Function& function, Isa isa, System system) {
  return back_end().build_library(function, isa, system);
}

std::string print_assembly(const loop::Function& function, Isa isa, System system) {
  return back_end().print_assembly(function, isa, system);
}

Isa isa_of_cpu(Isa baseline, const std::string& cpu) {
  std::optional<Isa> isa = isa_named(cpu);
  if (!isa) isa = back_end().look_up_cpu(baseline, cpu);
  if (!isa || !includes(*isa, baseline)) {
    throw InputError("there is no {} processor {}; try {}", traits_of(baseline).architecture,
                     quote(cpu),
                     baseline == Isa::neon ? "generic, cortex-a76 or apple-m1"
                                           : "x86-64-v3, znver3 or icelake-server");
  }
  return *isa;
}

}  // namespace veritune::codegen
