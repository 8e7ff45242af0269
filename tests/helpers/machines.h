// Devices that schedules are made for, and that need not exist.
#pragma once

#include "support/machine.h"

namespace veritune::testing {

inline Machine small_gpu(Family family, int64_t largest_group = 256, int64_t local_memory = 32768,
                         OptionalTypes has = {}) {
  return {.accelerator = Accelerator{.family = family,
                                     .units = 8,
                                     .lanes = 8,
                                     .largest_group = largest_group,
                                     .local_memory = local_memory,
                                     .largest_allocation = 1 << 28,
                                     .most_operands = 64,
                                     .has = has}};
}

}  // namespace veritune::testing
