// Where a rewrite that rounds otherwise could change a result by much.
#pragma once

#include "optimize/stage_map.h"

namespace veritune {

/// Float32 weights as short as a box filter's give exact sums of small integers, which a rounding
/// or a cast may rely on. Scaling or transforming them would end that.
bool may_sum_exactly(const Tensor& weights);

/// Whether what reads an image, up to the next contraction, can make much of a small absolute error
/// in it: a root of a zero that has become negative, a division by such a zero, or its sign.
/// `image` is [batch, height, width, channels].
bool needs_exact_zeros(const StageMap& map, ValueId image);

}  // namespace veritune
