// Weights that are linear combinations of others, as Winograd's are of a filter's taps.
#pragma once

#include <span>
#include <vector>

#include "tensor/tensor.h"

namespace veritune {

/// Plane p of `mixed` is the sum over t of table[p][t] times plane t of `planes`, of which there
/// are `count`. It is summed in float64 and rounded once, and has the same bits on any processor.
void mix_planes(std::span<const float> planes, int64_t count, std::span<const double> table,
                std::span<float> mixed);

/// Where mixed planes came from: the planes are what these strides walk through in `source`.
struct Mixture {
  Tensor source;
  Shape extents;
  Shape strides;
  int64_t offset = 0;
  int64_t count = 0;
  std::vector<double> table = {};
};

}  // namespace veritune
