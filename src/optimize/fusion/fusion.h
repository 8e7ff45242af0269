// Which stages are worth a kernel together.
#pragma once

#include "optimize/fusion/stage_map.h"

namespace veritune {

/// The stages of each kernel, in order.
using Partition = std::vector<Stages>;

/// Ways to compute `last` together with stages that nothing else needs. All cover the same stages,
/// and the last way has a kernel for each.
std::vector<Partition> fusions_ending_at(const StageMap& map, ValueId last);

}  // namespace veritune
