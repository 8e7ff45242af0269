// Where a model's random numbers come from. Its graph computes them from one more input, which
// callers do not see. So a run is a function of its inputs, and is checked like any other.
#pragma once

#include <atomic>
#include <string_view>

#include "tensor/tensor.h"

namespace veritune {

/// Two uint64: the seed, and the number of the run.
inline constexpr std::string_view seed_input = "veritune.seed";

Tensor seed_tensor(uint64_t seed = 0, uint64_t run = 0);

/// That input for each run of one model. Threads may use it at once.
class Seeds {
 public:
  /// The runs from now on repeat those that followed the same seed before.
  void restart(uint64_t seed);
  /// Until there is a seed, each run gets its own from the system, also in the child of a fork.
  Tensor next();

 private:
  std::atomic<bool> is_seeded_ = false;
  std::atomic<uint64_t> seed_ = 0;
  std::atomic<uint64_t> runs_ = 0;
};

}  // namespace veritune
