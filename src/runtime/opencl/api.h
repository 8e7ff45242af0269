// The OpenCL loader, opened on first use.
#pragma once

#include <CL/cl.h>

#include <memory>
#include <string_view>

#include "support/error.h"

namespace veritune::opencl {

// clang-format off
#define VERITUNE_OPENCL_FUNCTIONS(X)                                                               \
  X(clBuildProgram) X(clCreateBuffer) X(clCreateCommandQueue) X(clCreateContext) X(clCreateKernel) \
  X(clCreateProgramWithSource) X(clEnqueueNDRangeKernel) X(clEnqueueReadBuffer)                    \
  X(clEnqueueWriteBuffer) X(clFinish) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clGetEventInfo)       \
  X(clGetEventProfilingInfo) X(clGetKernelWorkGroupInfo) X(clGetPlatformIDs) X(clGetPlatformInfo)  \
  X(clGetProgramBuildInfo) X(clReleaseCommandQueue) X(clReleaseContext) X(clReleaseEvent)          \
  X(clReleaseKernel) X(clReleaseMemObject) X(clReleaseProgram) X(clSetKernelArg) X(clWaitForEvents)
// clang-format on

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define VERITUNE_MEMBER(name) decltype(&::name) name = nullptr;
  VERITUNE_OPENCL_FUNCTIONS(VERITUNE_MEMBER)
#undef VERITUNE_MEMBER
};

bool is_installed();
/// Throws DeviceError if there is no loader, or in the child of a process that had opened it.
const Api& api();

/// A call, or the command that it queued, has failed.
class Failure : public DeviceError {
 public:
  Failure(cl_int status, std::string_view what);
  /// Whether memory ran out, which says nothing about any kernel.
  bool is_exhaustion() const;

 private:
  cl_int status_;
};

inline void check(cl_int status, std::string_view call) {
  if (status != CL_SUCCESS) throw Failure(status, call);
}

/// False in the child of a fork, where the driver's threads are gone and its locks may be held.
bool is_usable();

/// Takes over one reference to an object.
template <class Object>
std::shared_ptr<Object> own(Object* object, cl_int (*release)(Object*)) {
  return {object, [release](Object* held) {
            if (held != nullptr && is_usable()) release(held);
          }};
}

}  // namespace veritune::opencl
