#include "runtime/gpu/cuda/api.h"

namespace veritune::cuda {

const gpu::Library& library() {
  static const gpu::Library opened("CUDA", {"libcuda.so.1"});
  return opened;
}

const Functions& api() {
  library().require_usable();
  static const Functions all = [] {
    Functions functions;
#define VERITUNE_LOOK_UP(name, version, ...) library().look_up(functions.name, #name version);
    VERITUNE_CUDA_FUNCTIONS(VERITUNE_LOOK_UP)
#undef VERITUNE_LOOK_UP
    return functions;
  }();
  return all;
}

gpu::Failure failure_of(Status status, std::string_view call) {
  const char* name = nullptr;
  const bool is_named = api().cuGetErrorName(status, &name) == success && name != nullptr;
  return {call, is_named ? name : fmt::format("status {}", status), status == out_of_memory};
}

}  // namespace veritune::cuda
