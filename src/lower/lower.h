#pragma once

#include <optional>
#include <vector>

#include "graph/kernel/kernel.h"
#include "loop/loop.h"
#include "schedule/nest.h"

namespace veritune {

struct Lowered {
  loop::Function function;
  std::vector<std::optional<Packing>> packings;  ///< for each argument
};

/// The one lowering: any kernel, under any of its schedules.
Lowered lower(const Kernel& kernel, const Schedule& schedule);

}  // namespace veritune
