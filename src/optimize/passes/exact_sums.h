#pragma once

#include <algorithm>
#include <bit>

#include "tensor/tensor.h"

namespace veritune {

/// Float32 weights as short as a box filter's give exact sums of small integers, which a rounding
/// or a cast may rely on. Scaling or transforming them would end that.
inline bool may_sum_exactly(const Tensor& weights) {
  return std::ranges::all_of(weights.elements<float>(),
                             [](float x) { return std::bit_cast<uint32_t>(x) % (1 << 12) == 0; });
}

}  // namespace veritune
