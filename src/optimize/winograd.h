// Winograd's convolution, as contractions with small tables before and after one matrix product.
#pragma once

#include "optimize/stage_map.h"

namespace veritune {

/// None, unless the stage is a dense float32 convolution with stride 1 and enough channels.
std::vector<Alternative> winograd_alternatives(const StageMap& map, ValueId stage);

}  // namespace veritune
