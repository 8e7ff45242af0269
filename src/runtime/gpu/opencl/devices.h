#pragma once

#include <vector>

#include "runtime/gpu/opencl/api.h"
#include "target/accelerator.h"

namespace veritune::opencl {

struct Device {
  cl_device_id id;
  Accelerator description;
};

/// Those that are available and have a compiler; none if OpenCL is not installed. A driver that
/// cannot describe a device costs a warning, not the other drivers' devices.
std::vector<Device> list_devices();

/// What a device's kernels are built with.
std::string build_options(const Accelerator& device);

}  // namespace veritune::opencl
