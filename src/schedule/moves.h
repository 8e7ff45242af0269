// What changing one decision of a schedule can give. Space sifts the results.
#pragma once

#include <vector>

#include "schedule/nest.h"
#include "support/machine.h"

namespace veritune {

struct MoveContext {
  const Kernel& kernel;
  const std::vector<Stage>& stages;
  const Machine& machine;
};

/// One kind of device's decisions. Those of a stage take its position.
struct Moves {
  std::vector<Schedule> (*tiles)(const MoveContext&, const Schedule&, size_t stage);
  std::vector<Schedule> (*loops)(const MoveContext&, const Schedule&, size_t stage);
  std::vector<Schedule> (*blocks)(const MoveContext&, const Schedule&);
};

/// For a processor with vector registers and caches: large blocks, each walked by one thread.
extern const Moves processor_moves;
/// For a GPU: small tiles, and a work-item for each.
extern const Moves gpu_moves;

/// The sizes of the group, and of what it stages, for the same block.
std::vector<Schedule> group_moves(const MoveContext& context, const Schedule& schedule);

}  // namespace veritune
