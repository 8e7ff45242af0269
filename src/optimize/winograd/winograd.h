// Winograd's convolution, as contractions with small tables before and after one matrix product.
#pragma once

#include "optimize/fusion/stage_map.h"

namespace veritune {

/// None, unless the stage is a dense float32 convolution with stride 1 and enough channels. Each
/// starts with the guard of optimize/winograd/guard.h, and ends with the direct convolution, which
/// runs in its place when the guard fails.
std::vector<Alternative> winograd_alternatives(const StageMap& map, ValueId stage);

}  // namespace veritune
