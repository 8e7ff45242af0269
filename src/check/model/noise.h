// Runs of the reference that are right, and that round differently.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "reference/reference.h"

namespace veritune {

/// Moves the inputs and each inexact result by about an ULP. That stands for other orders of
/// summation: two sums that agree to the last bit here need not do so in compiled code.
reference::Interception jitter(const Graph& model, size_t seed);

/// Moves each inexact result by `shake_ulps`, to flip every comparison and rounding that compiled
/// code could flip. Seeds 2k and 2k + 1 move them in opposite directions.
reference::Interception shake(size_t seed);
inline constexpr double shake_ulps = 32;

/// For each value, whether two right runs can disagree about it.
std::vector<bool> noisy_values(const Graph& model);

/// Whether the model has anything for `shake` to flip.
bool can_jump(const Graph& model);

/// Whether the reference can run it many times, and no one would notice.
bool is_cheap_to_evaluate(const Graph& model);

}  // namespace veritune
