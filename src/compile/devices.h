#pragma once

#include <string>
#include <vector>

#include "support/machine.h"

namespace veritune {

struct DeviceSurvey {
  std::string target;
  Machine machine;
  double peak = 0;          ///< measured, in float32 operations per second; 0 if that failed
  bool is_default = false;  ///< for its target

  const std::string& name() const {
    return machine.accelerator ? machine.accelerator->name : machine.name;
  }
};

/// The processor, and then every OpenCL device.
std::vector<DeviceSurvey> survey_devices(int threads = 0);

}  // namespace veritune
