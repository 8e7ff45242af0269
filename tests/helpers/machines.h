// What the tests may ask of a device, and a device that need not exist.
#pragma once

#include "target/machine.h"

namespace veritune::testing {

/// What a GPU's API lets it get wrong, and the check allows for. Drivers for the CPU get no excuse.
inline Accuracy accuracy_of(const Machine& machine) {
  return machine.accelerator && machine.accelerator->is_gpu ? machine.accelerator->accuracy
                                                            : Accuracy();
}

/// The same for the types that it may lack.
inline OptionalTypes types_of(const Machine& machine) {
  return machine.accelerator && machine.accelerator->is_gpu ? machine.accelerator->has
                                                            : OptionalTypes();
}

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

inline bool host_supports(Isa isa) {
  return includes(host_platform().isa, isa);
}

}  // namespace veritune::testing
