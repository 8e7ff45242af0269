#include "runtime/gpu/opencl/api.h"

#include <map>

namespace veritune::opencl {
namespace {

std::string status_name(cl_int status) {
#define VERITUNE_NAMED(code) {code, #code}
  const std::map<cl_int, std::string> names{
      VERITUNE_NAMED(CL_DEVICE_NOT_AVAILABLE),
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
  return names.contains(status) ? names.at(status) : fmt::format("status {}", status);
}

}  // namespace

const gpu::Library& library() {
  // For Linux, Android and macOS.
  static const gpu::Library opened(
      "OpenCL",
      {"libOpenCL.so.1", "libOpenCL.so", "/System/Library/Frameworks/OpenCL.framework/OpenCL"});
  return opened;
}

const Functions& api() {
  library().require_usable();
  static const Functions all = [] {
    Functions functions;
#define VERITUNE_LOOK_UP(name) library().look_up(functions.name, #name);
    VERITUNE_OPENCL_FUNCTIONS(VERITUNE_LOOK_UP)
#undef VERITUNE_LOOK_UP
    return functions;
  }();
  return all;
}

gpu::Failure failure_of(cl_int status, std::string_view call) {
  return {call, status_name(status),
          status == CL_OUT_OF_HOST_MEMORY || status == CL_MEM_OBJECT_ALLOCATION_FAILURE};
}

}  // namespace veritune::opencl
