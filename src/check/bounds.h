// Evaluates a kernel in float64, and bounds how far a right float32 result can be from that,
// whatever its order of summation and its use of FMA. Where no step can round, the bound is zero.
#pragma once

#include <optional>
#include <span>

#include "graph/graph.h"
#include "support/accelerator.h"

namespace veritune {

struct Bounded {
  Tensor value;
  /// For each element; infinite where anything goes. Absent if all are zero.
  std::optional<Tensor> error;
};

/// One float32 node other than an Input.
Bounded evaluate_bounded(const Node& node, std::span<const Bounded> operands,
                         const Accuracy& accuracy = {});

}  // namespace veritune
