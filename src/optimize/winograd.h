// Winograd's convolution, as contractions with small tables before and after one matrix product.
#pragma once

#include "optimize/stage_map.h"

namespace veritune {

/// None, unless the stage is a dense float32 convolution with stride 1 and enough channels. An
/// output's error grows with the largest input of its tile, so there are none either if what
/// follows `needs_exact_zeros`.
std::vector<Alternative> winograd_alternatives(const StageMap& map, ValueId stage);

}  // namespace veritune
