#pragma once

#include <vector>

#include "graph/kernel/kernel.h"
#include "schedule/space/moves.h"

namespace veritune {

/// The schedules of one kernel that are worth trying on one device. All that it returns are
/// effective schedules, so different ones give different code.
class Space {
 public:
  Space(Kernel kernel, Machine machine);

  /// The last resort: one element at a time. On a CPU that is one task, and on an accelerator one
  /// work-item for each element.
  Schedule scalar() const;
  /// The analytic model's choice, found by coordinate descent on its estimate.
  Schedule best_guess() const;
  /// What to fall back on if that choice fails, each simpler than the one before.
  std::vector<Schedule> fallback_schedules() const;
  /// What changing one decision of `schedule` can give, grouped by decision: the block, each
  /// stage's tile, each stage's loops, and on an accelerator the group.
  std::vector<std::vector<Schedule>> moves(const Schedule& schedule) const;
  std::vector<Schedule> block_moves(const Schedule& schedule) const;
  /// Infinite for a schedule that the device does not admit.
  double estimate(const Schedule& schedule) const;
  /// Whether it has this kernel's number of stages and axes, and keeps to the device's limits.
  /// Where no schedule does, those above are not admitted either.
  bool admits(const Schedule& schedule) const;
  Schedule effective(const Schedule& schedule) const;
  const std::vector<Stage>& stages() const { return stages_; }
  double error_factor() const { return policy_.error_factor; }

 private:
  MoveContext context() const { return {kernel_, stages_, machine_}; }
  Schedule one_tile_each(const StageSchedule& tile) const;
  bool is_within_limits(const Tiling& tiling) const;
  /// They fit in the registers, and their code is not too long.
  bool has_modest_tiles(const Tiling& tiling) const;
  std::vector<Schedule> settled(const std::vector<Schedule>& schedules) const;
  Schedule cheapest(Schedule best, const std::vector<Schedule>& others) const;
  Schedule descend(Schedule schedule) const;

  Kernel kernel_;
  Machine machine_;
  std::vector<Stage> stages_;
  const SchedulePolicy& policy_;
  bool has_obstacle_;  ///< then no schedule is admitted
};

}  // namespace veritune
