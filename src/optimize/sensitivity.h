#pragma once

#include "optimize/stage_map.h"

namespace veritune {

/// Whether what reads an image, up to the next contraction, can make much of a small absolute error
/// in it: a root of a zero that has become negative, a division by such a zero, or its sign.
/// `image` is [batch, height, width, channels].
bool needs_exact_zeros(const StageMap& map, ValueId image);

}  // namespace veritune
