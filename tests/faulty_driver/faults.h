#pragma once

#include <CL/cl_icd.h>

#include <functional>
#include <string>
#include <vector>

namespace faulty_driver {

/// The kind of a kernel's fault; empty if it has none.
std::string fault_of(const std::string& source, size_t local_size);

struct Launch {
  const cl_icd_dispatch& driver;
  cl_command_queue queue;
  std::vector<cl_mem> buffers;  ///< the result's is the last
  size_t groups;
  std::function<cl_int(size_t groups)> run;
};

/// For every kind but `refuse` and `event`, which strike elsewhere.
cl_int launch_with_fault(const std::string& fault, const Launch& launch);

}  // namespace faulty_driver
