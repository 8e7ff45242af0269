#include "runtime/opencl/api.h"

#include <dlfcn.h>

#include <array>
#include <optional>

#include "support/this_process.h"

namespace veritune::opencl {
namespace {

struct Loader {
  std::optional<Api> functions;
  uint64_t forks = fork_count();
};

std::optional<Api> open_loader() {
  void* library = nullptr;
  // For Linux, Android and macOS.
  for (const char* name :
       {"libOpenCL.so.1", "libOpenCL.so", "/System/Library/Frameworks/OpenCL.framework/OpenCL"}) {
    if (library == nullptr) library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  }
  if (library == nullptr) return std::nullopt;
  Api functions;
#define VERITUNE_LOOK_UP(name)                                                        \
  functions.name = reinterpret_cast<decltype(functions.name)>(dlsym(library, #name)); \
  if (functions.name == nullptr) throw DeviceError("the OpenCL library lacks " #name);
  VERITUNE_OPENCL_FUNCTIONS(VERITUNE_LOOK_UP)
#undef VERITUNE_LOOK_UP
  return functions;
}

const Loader& loader() {
  static const Loader opened{open_loader()};
  return opened;
}

std::string status_name(cl_int status) {
#define VERITUNE_NAMED(code) std::pair<cl_int, std::string_view>(code, #code)
  constexpr std::array names{VERITUNE_NAMED(CL_DEVICE_NOT_AVAILABLE),
                             VERITUNE_NAMED(CL_COMPILER_NOT_AVAILABLE),
                             VERITUNE_NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
                             VERITUNE_NAMED(CL_OUT_OF_RESOURCES),
                             VERITUNE_NAMED(CL_OUT_OF_HOST_MEMORY),
                             VERITUNE_NAMED(CL_BUILD_PROGRAM_FAILURE),
                             VERITUNE_NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
                             VERITUNE_NAMED(CL_INVALID_VALUE),
                             VERITUNE_NAMED(CL_INVALID_COMMAND_QUEUE),
                             VERITUNE_NAMED(CL_INVALID_WORK_GROUP_SIZE),
                             VERITUNE_NAMED(CL_INVALID_BUFFER_SIZE)};
#undef VERITUNE_NAMED
  for (const auto& [code, name] : names) {
    if (code == status) return std::string(name);
  }
  return fmt::format("status {}", status);
}

}  // namespace

bool is_installed() {
  return loader().functions.has_value();
}

bool is_usable() {
  return loader().forks == fork_count();
}

const Api& api() {
  const std::optional<Api>& functions = loader().functions;
  if (!functions) throw DeviceError("OpenCL is not installed: there is no libOpenCL.so.1");
  if (!is_usable()) {
    throw DeviceError(
        "OpenCL cannot be used in the child of a process that has used it; start the child by "
        "spawning, not by forking");
  }
  return *functions;
}

Failure::Failure(cl_int status, std::string_view what)
    : DeviceError("{} failed with {}", what, status_name(status)), status_(status) {}

bool Failure::is_exhaustion() const {
  return status_ == CL_OUT_OF_HOST_MEMORY || status_ == CL_MEM_OBJECT_ALLOCATION_FAILURE;
}

}  // namespace veritune::opencl
