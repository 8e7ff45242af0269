#pragma once

#include <map>
#include <string>

#include "runtime/rig/launcher.h"

namespace veritune::rig {

/// Launches OpenCL code on an accelerator.
class Driver {
 public:
  explicit Driver(const opencl::Device& device);

  opencl::Queue& queue() { return queue_; }
  /// `code` outlives the launcher.
  Launcher load(const format::CodeT& code);

 private:
  opencl::Queue queue_;
  double round_trip_ = 0;
  std::map<std::string, opencl::Program> programs_;  ///< by source; an incumbent races many times
};

}  // namespace veritune::rig
