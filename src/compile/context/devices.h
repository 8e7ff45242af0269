#pragma once

#include <string>
#include <vector>

#include "compile/context/options.h"
#include "graph/kernel/kernel.h"
#include "target/machine.h"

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

/// The processor of the machine that the options name, and then each of its accelerators.
std::vector<DeviceSurvey> survey_devices(const CompileOptions& options = {});

/// As an agent there sees them.
std::vector<Accelerator> list_accelerators(Api api, const CompileOptions& options);

/// In operations per second, as measured. A figure is 0 if there is none.
struct Peaks {
  double floats = 0;
  double bytes = 0;

  /// The one for the kernel's factors. Matrix units have none.
  double of(const Kernel& kernel) const;
};

/// Of the device that the options name.
Peaks measure_peaks(const CompileOptions& options);

/// What bounds a kernel's speed, as measured. A figure is 0 if that failed.
struct Roofs {
  std::string device;
  Peaks peaks;
  double cache = 0;   ///< in bytes per second, over `cache_bytes`
  double memory = 0;  ///< the same over `memory_bytes`

  static constexpr int64_t cache_bytes = int64_t{1} << 20;
  static constexpr int64_t memory_bytes = int64_t{128} << 20;
};

Roofs measure_roofs(const CompileOptions& options);

}  // namespace veritune
