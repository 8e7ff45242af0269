// The analytic model for GPUs. Its figures are rough proportions for each family,
// not measurements, so they give a sound place to start and tuning does the rest.
#pragma once

#include "schedule/nest.h"
#include "target/machine.h"

namespace veritune {

struct GpuTraits {
  int64_t wave;       ///< items that run in lockstep
  int64_t registers;  ///< floats that an item can hold while its unit stays full
  int64_t largest_group;
  double waves_wanted;  ///< on each unit, to hide the latency of memory
  /// In cycles of one wave, each for up to 16 bytes an item.
  double global_load;
  double local_load;  ///< 0 if local memory is only a name for global memory
  double barrier;
  double cycles_per_byte;  ///< that a unit fetches from beyond its own cache
};

const GpuTraits& traits_of(Family family);

/// The largest work-group worth trying that the machine's accelerator allows.
int64_t largest_group(const Machine& machine);

/// These two take a machine that has an accelerator.
bool fits_in_gpu_registers(const Stage& stage, const Nest& nest, const Machine& machine);

double estimate_gpu_cycles(const Kernel& kernel, const std::vector<Stage>& stages,
                           const Tiling& tiling, const Machine& machine);

}  // namespace veritune
