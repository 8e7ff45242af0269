// Evaluates a kernel in float64, and bounds how far a right result can be from that, with or
// without FMA, in any order that graph/summation.h allows. Where no step can round, the bound is
// zero.
#pragma once

#include <optional>
#include <span>

#include "graph/graph.h"
#include "target/accelerator.h"

namespace veritune {

struct Bounded {
  Tensor value;  ///< as the wide reference holds it
  /// In float64, for each element; infinite where anything goes. Absent if all are zero. Integers
  /// and 16-bit floats have no error in between.
  std::optional<Tensor> error;
};

/// One node of a kernel, other than an Input. An exact factor of a Contraction may stay float32.
Bounded evaluate_bounded(const Node& node, std::span<const Bounded> operands,
                         const Accuracy& accuracy = {});

}  // namespace veritune
